"""A served model file: its queue of suggestions, and its queue of items to learn."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from tagjax.core.memory import release_free_memory
from tagjax.errors import TagjaxError
from tagjax.io.files import FilePath, resolve_path
from tagjax.server import schemas, translation
from tagjax.server.batcher import BackendError, Batcher
from tagjax.server.compiled_tagger import CompiledTagger, SuggestJob
from tagjax.server.translation import Prediction
from tagjax.tagging.journal import sync_directory
from tagjax.tagging.learn import check_learnable, learn
from tagjax.tagging.tagger import Tagger, load

_MAX_SUGGEST_JOBS, _MAX_LEARN_JOBS = 32, 64

type LearnJob = Sequence[schemas.IndexedDocument]


class Project:
    """A model file with its tagger. Its methods may be called from any thread.

    Args:
        path: the model file.
        embedder: as for `tagjax.load`.

    Attributes:
        id: the file's stem.
        path: the model file.
    """

    def __init__(self, path: FilePath, embedder: str | None = None) -> None:
        self._embedder = embedder
        self.path = Path(path)
        self.id = self.path.stem
        self._file_status, tagger = self._load_file()
        self._current = CompiledTagger(tagger)
        self._suggestions = Batcher(self._suggest_batch, _MAX_SUGGEST_JOBS)
        self._learning = Batcher(self._learn_batch, _MAX_LEARN_JOBS)
        self._compiler = ThreadPoolExecutor(1, "tagjax-compiler")
        self._is_closed = threading.Event()

    @property
    def tagger(self) -> Tagger:
        """The current tagger. Learning replaces it."""
        return self._current.tagger

    def compile(self) -> None:
        """Compile every program that a request can need."""
        self._current.compile_all()
        release_free_memory()

    def describe(self) -> schemas.ProjectInfo:
        """Return the project as Annif describes one."""
        encoder = self.tagger.encoder
        label_language, languages = translation.get_languages(encoder)
        tag_count = len(encoder.vocabulary or encoder.tag_names)
        return {
            "project_id": self.id,
            "name": self.id,
            "language": label_language,
            "backend": {"backend_id": self.tagger.name},
            "vocab": {
                "vocab_id": self.id,
                "languages": languages,
                "size": tag_count,
                "loaded": True,
            },
            "vocab_language": label_language,
            "is_trained": True,
            "modification_time": datetime.fromtimestamp(self._file_status.st_mtime, UTC),
        }

    def suggest(
        self, queries: Sequence[schemas.Query], options: schemas.SuggestOptions
    ) -> Future[list[Prediction]]:
        """Queue `queries`. The future has a prediction for each, or the error of `Batcher`."""
        return self._suggestions.submit(SuggestJob(queries, options))

    def learn(self, documents: LearnJob) -> Future[None]:
        """Queue `documents`. The future completes once the new model is on disk and in use."""
        return self._learning.submit(documents)

    def close(self) -> None:
        """Finish the queued requests, and stop the threads."""
        self._is_closed.set()
        self._learning.close()
        self._suggestions.close()
        self._compiler.shutdown()

    def _suggest_batch(self, jobs: Sequence[SuggestJob]) -> list[list[Prediction]]:
        return self._current.suggest(jobs)

    def _learn_batch(self, jobs: Sequence[LearnJob]) -> list[None]:
        documents = [document for job in jobs for document in job]
        while not self._try_learning(documents):
            pass
        return [None] * len(jobs)

    def _try_learning(self, documents: LearnJob) -> bool:
        """Return False, having changed nothing, if another process replaced the file meanwhile."""
        with self._wrap_file_errors():
            status, tagger = self._file_status, self.tagger
            if self._is_file_replaced(status):
                status, tagger = self._load_file()
            check_learnable(tagger)
        items = translation.convert_examples(tagger.encoder, documents)
        if not items:
            return True
        learned = learn(tagger, translation.build_dataset(tagger.encoder, items))
        compiled = CompiledTagger(learned, self._current)
        compiled.compile_essential()
        with self._wrap_file_errors():
            if self._is_file_replaced(status):
                return False
            learned.save(self.path)
            sync_directory(resolve_path(self.path).parent)
            self._file_status = resolve_path(self.path).stat()
        self._current = compiled
        self._compiler.submit(self._finish_compiling, compiled)
        return True

    def _finish_compiling(self, compiled: CompiledTagger) -> None:
        def is_obsolete() -> bool:
            return self._is_closed.is_set() or self._current is not compiled

        compiled.compile_remaining(is_obsolete)
        release_free_memory()

    def _load_file(self) -> tuple[os.stat_result, Tagger]:
        tagger = load(self.path, self._embedder)
        return resolve_path(self.path).stat(), tagger

    def _is_file_replaced(self, status: os.stat_result) -> bool:
        current = resolve_path(self.path).stat()
        return (current.st_ino, current.st_mtime_ns) != (status.st_ino, status.st_mtime_ns)

    @contextmanager
    def _wrap_file_errors(self) -> Iterator[None]:
        """A fault of the model or its file is the server's, and not the request's."""
        try:
            yield
        except (OSError, TagjaxError) as error:
            raise BackendError(f"Project {self.id!r} has learned nothing. {error}") from error


def load_projects(paths: Sequence[FilePath], embedder: str | None = None) -> dict[str, Project]:
    """Return a `Project` for each of `paths`, by id, or raise a `TagjaxError` if ids collide."""
    if not paths:
        raise TagjaxError("Give at least one model file to serve.")
    stems = [Path(path).stem for path in paths]
    for stem in stems:
        if stems.count(stem) > 1:
            raise TagjaxError(f"Two model files have the project id {stem!r}. Rename one of them.")
    return {stem: Project(path, embedder) for stem, path in zip(stems, paths, strict=True)}
