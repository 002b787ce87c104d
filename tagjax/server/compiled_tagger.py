"""A tagger with its compiled programs."""

import gc
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any, NamedTuple

from tagjax.core.model import Explainer
from tagjax.data.dataset import Dataset
from tagjax.inference import scoring
from tagjax.inference.programs import PROCESS_CACHE, ProgramCache
from tagjax.inference.shapes import MAX_SMALL_CALL_SIZE
from tagjax.server import translation
from tagjax.server.schemas import Query, SuggestOptions
from tagjax.server.translation import Prediction
from tagjax.tagging.results import Result
from tagjax.tagging.tagger import Tagger

_COMPILATION_THREAD_COUNT = 4
# Limits up to this one share a call. A larger limit shares it only with similar ones.
_SHARED_LIMIT = 31
_MIN_POSITIVE_SCORE = 1e-37
# It has markup, an accent and an unknown word, each of which builds a table on first use.
_WARM_UP_TEXT = "<p>A naïve example, zzqxvwk.</p>"


class SuggestJob(NamedTuple):
    """The `queries` of one request, and its `options`."""

    queries: Sequence[Query]
    options: SuggestOptions


class CompiledTagger:
    """Answers requests with one tagger, using only the shapes that it has compiled.

    Args:
        tagger: the model.
        previous: the tagger that it replaces, whose programs are kept if all shapes are equal.

    Attributes:
        tagger: the model.
    """

    def __init__(self, tagger: Tagger, previous: "CompiledTagger | None" = None) -> None:
        self.tagger = tagger
        self._empty_query = tagger.encoder.encode(Dataset.from_lists([[]]))
        self._shapes: Any = scoring.describe_shapes(tagger.fitted, self._empty_query)
        # The first tagger reuses the trace that loading made.
        self._programs = PROCESS_CACHE if previous is None else ProgramCache()
        self._call_size = 1
        if previous is not None and previous._shapes == self._shapes:
            self._programs, self._call_size = previous._programs, previous._call_size

    def compile_all(self) -> None:
        """Compile every program that a request can need, concurrently."""
        with ThreadPoolExecutor(_COMPILATION_THREAD_COUNT) as pool:
            list(pool.map(lambda compile_program: compile_program(), self._list_compilations()))
        if self.tagger.encoder.embedder is not None:
            self.tagger.encoder.embedder.warm_up()
        self._call_size = MAX_SMALL_CALL_SIZE
        self.compile_essential()

    def compile_essential(self) -> None:
        """Compile the programs for one item at a time, and build the encoder's lookup tables."""
        encoder = self.tagger.encoder
        query = Query(text=_WARM_UP_TEXT, title=_WARM_UP_TEXT, tags=encoder.tag_names[0][:100])
        for language in translation.get_languages(encoder)[1]:
            self.suggest([SuggestJob([query], SuggestOptions(explain=True, language=language))])

    def compile_remaining(self, is_cancelled: Callable[[], bool]) -> None:
        """Compile the other programs one by one, unless `is_cancelled` returns true in between."""
        if self._call_size == MAX_SMALL_CALL_SIZE:
            return
        for compile_program in self._list_compilations():
            if is_cancelled():
                return
            compile_program()
        self._call_size = MAX_SMALL_CALL_SIZE
        gc.collect()  # the replaced programs are in reference cycles

    def suggest(self, jobs: Sequence[SuggestJob]) -> list[list[Prediction]]:
        """Answer requests. Those with similar options are scored together.

        Args:
            jobs: the requests.

        Returns:
            For each job, the prediction for each of its queries.

        Raises:
            TagjaxError: a job is invalid for this model.
        """
        indices_by_call = defaultdict(list)
        for index, (_, options) in enumerate(jobs):
            language = translation.resolve_language(self.tagger.encoder, options.language)
            limit_class = max(options.limit, _SHARED_LIMIT).bit_length()
            indices_by_call[language, options.explain, limit_class].append(index)

        predictions: list[list[Prediction]] = [[] for _ in jobs]
        for (language, explain, _), indices in indices_by_call.items():
            job_indices = [index for index in indices for _ in jobs[index].queries]
            items = [
                translation.convert_query(self.tagger.encoder, query)
                for index in indices
                for query in jobs[index].queries
            ]
            k = max(1, *(jobs[index].options.limit for index in indices))
            results = self._score_items(items, k, explain, language)
            for index, item, result in zip(job_indices, items, results, strict=True):
                predictions[index].append(Prediction(self.tagger, item, result))
        return predictions

    def _score_items(
        self, items: Sequence[translation.Item], k: int, explain: bool, language: str | None
    ) -> list[Result]:
        tagger = self.tagger
        parts = (
            translation.build_dataset(tagger.encoder, part)
            for part in batched(items, self._call_size)
        )
        explain = explain and isinstance(tagger.model, Explainer)
        min_score = None if tagger.model.scores_are_logits else _MIN_POSITIVE_SCORE
        with self._programs.activate():
            return list(tagger.suggest_all(parts, k, explain, min_score, language=language))

    def _list_compilations(self) -> list[Callable[[], Any]]:
        with self._programs.activate():
            return scoring.list_compilations(self.tagger.fitted, self._empty_query)
