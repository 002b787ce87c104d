"""The `Tagger`: a trained model that takes and returns strings."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np

from tagjax.core.fork import check_not_forked
from tagjax.core.model import Explainer, Model, Sampler
from tagjax.core.persistence import StoredModel, open_model, save_model
from tagjax.core.run import Run
from tagjax.core.types import Params
from tagjax.data.dataset import Dataset
from tagjax.data.embedder import TextEmbedder
from tagjax.data.encoder import Encoder
from tagjax.data.item_ids import redact_ids
from tagjax.data.read_options import InputSchema
from tagjax.datasets.resolve import resolve_parts
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.inference import scoring
from tagjax.inference.scoring import FittedModel
from tagjax.io.files import FilePath
from tagjax.io.model_file import wrap_load_errors
from tagjax.models.registry import MODELS
from tagjax.tagging.learning.rejections import RejectionFilter
from tagjax.tagging.learning.state import LearningState
from tagjax.tagging.notices import InputNotices, log_fallbacks
from tagjax.tagging.query import build_query, check_count, check_min_score
from tagjax.tagging.results import Result
from tagjax.tagging.suggest import accumulate_progress, generate_results
from tagjax.training.fit import Quality

_KIND = "tagger"


@dataclass(frozen=True, eq=False, repr=False)
class Tagger:
    """A trained model with its encoder. `train`, `load` and `Tagger.from_params` create one.

    Attributes:
        fitted: the model, its parameters and the tags' popularity.
        encoder: converts strings to the model's ids.
        quality: metrics on validation items; None if there were too few items.
        columns: for each role, the headers of the training files' columns.
        separators: the tag separators of the training files.
        item_ids_json: the ids of the tagged training items as a JSON list, if explanations refer
            to them. It is parsed only when an explanation is requested.
        info: the diagnostics of the fit. They are not saved.
        learning_state: what `tagjax.learn` needs beside the parameters; None except for blend.
    """

    fitted: FittedModel
    encoder: Encoder
    quality: Quality | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    separators: Sequence[str] = ()
    item_ids_json: bytes = b""
    info: dict[str, Any] = field(default_factory=dict)
    learning_state: LearningState | None = None

    @classmethod
    def from_params(cls, model: Model, params: Params, encoder: Encoder) -> Self:
        """Create a tagger from parameters that your own training loop produced.

        Args:
            model: the model whose `score` takes `params`.
            params: nested, string-keyed dicts of arrays.
            encoder: the result of `Encoder.fit` on the training items.

        Returns:
            A tagger that can suggest and be saved. Its `quality` is None.

        Raises:
            TagjaxError: `model.score` cannot score the encoder's tags with `params`.
        """
        check_not_forked()
        fitted = FittedModel(MODELS.resolve(model), *jax.device_put((params, encoder.popularity)))
        try:
            _check_shapes(fitted, encoder)
        except (AssertionError, LookupError, TypeError, ValueError) as error:
            raise TagjaxError(
                f"params does not match {MODELS.get_name(fitted.model)} with the encoder's "
                f"{format_count(len(encoder.tag_names), 'tag')}: {error}"
            ) from error
        return cls(fitted, encoder)

    @property
    def model(self) -> Model:
        """The model, with the settings that training selected."""
        return self.fitted.model

    @property
    def params(self) -> Params:
        """The model's parameters."""
        return self.fitted.params

    @property
    def name(self) -> str:
        """The registered name of the model."""
        return MODELS.get_name(self.model)

    @property
    def input_schema(self) -> InputSchema:
        """The argument with which `tagjax.read` reads queries as it read the training data."""
        return InputSchema(self.columns, self.separators, frozenset(self.encoder.tag_index))

    @cached_property
    def thresholds(self) -> dict[str, float | None] | None:
        """The minimum score that `tagjax.apply` adds, under the keys "untagged" and "tagged".

        A value is None if no score was precise enough. The result is None if the model's scores
        are not probabilities. The "tagged" value is for the scores of `apply`, which, unlike those
        of `suggest`, allow for an item that lacks no tag.
        """
        return scoring.get_thresholds(scoring.allow_complete_items(self.fitted))

    @cached_property
    def rejections(self) -> RejectionFilter | None:
        """The filter for the rejected tags that `tagjax.learn` has recorded, if there are any."""
        state = self.learning_state
        if state is None or not any(review.rejected for review in state.feedback.reviews):
            return None
        return RejectionFilter(state.feedback, self.encoder)

    def __repr__(self) -> str:
        return f"<Tagger {self.name}: {format_count(len(self.encoder.tag_names), 'tag')}>"

    def suggest(
        self,
        tags: str | Sequence[str] | None = (),
        title: str | None = None,
        text: str | None = None,
        label: str | None = None,
        features: Any = None,
        k: int = 5,
        explain: bool = False,
        min_score: float | None = None,
        language: str | None = None,
    ) -> Result:
        """Suggest tags for one item.

        Args:
            tags: the tags that the item has, as a list or as one string such as "a, b".
            title: the item's title.
            text: the item's text, which may be HTML.
            label: the item's category.
            features: the item's feature vector, float[D].
            k: the maximum number of suggestions.
            explain: whether to fill `Result.because`.
            min_score: suggestions that score less are omitted.
            language: the language of each suggestion's `name`, if there is a vocabulary.

        Returns:
            The best tags that the item does not have, best first.

        Raises:
            TagjaxError: an argument is invalid.
        """
        # The index of a large vocabulary is slow to build, and only splits a string of tags.
        known_keys = self.encoder.tag_index if isinstance(tags, str) and tags else ()
        item = build_query(known_keys, tags, title, text, label, features)
        (result,) = self._generate_results([item], k, explain, min_score, Run(), language)
        if result.is_fallback and self.model.inputs:
            inputs = " or ".join(name for name in self.model.inputs if name != "label")
            outcome = "These are only popular tags" if result else "There are no suggestions"
            logger.warning(f"{outcome}: {self.name} found no {inputs} that it knows.")
        return replace(result, id=None)

    def suggest_all(
        self,
        data: Any,
        k: int = 5,
        explain: bool = False,
        min_score: float | None = None,
        run: Run = Run(),
        language: str | None = None,
        **options: Any,
    ) -> Iterator[Result]:
        """Suggest tags for many items.

        Args:
            data: a `Dataset`, a data set's name, anything that `tagjax.read` accepts, or an
                iterator of `Dataset`s. A large file, and "-", are read as results are consumed.
            k: the maximum number of suggestions for one item.
            explain: whether to fill `Result.because`.
            min_score: suggestions that score less are omitted.
            run: the progress callback and the devices.
            language: the language of each suggestion's `name`, if there is a vocabulary.
            **options: the column options of `tagjax.read`.

        Returns:
            An iterator of one result for each item, in order.
        """
        if isinstance(data, Dataset):
            data = [data]
        elif not isinstance(data, Iterator):
            data = resolve_parts(data, self.input_schema, **options)
        results = self._generate_results(data, k, explain, min_score, run, language)
        return log_fallbacks(results, self.name) if self.model.inputs else results

    def sample(self, n: int = 5, k: int = 8, seed: int = 0) -> list[list[str]]:
        """Generate tag sets from the prior of a generative model, such as tr-aae.

        Args:
            n: the number of tag sets.
            k: the number of tags in each.
            seed: the random seed.

        Returns:
            `n` lists of tags, the likeliest first.
        """
        if not isinstance(self.model, Sampler):
            raise TagjaxError(f"{self.name} cannot sample tag sets. Train tr-aae.")
        probabilities = np.asarray(self.model.sample(self.params, jax.random.key(seed), n))
        suggestible_ids = np.flatnonzero(np.isfinite(self.encoder.popularity))
        tag_ids = suggestible_ids[np.argsort(-probabilities[:, suggestible_ids])[:, :k]]
        return [[self.encoder.tag_names[tag_id] for tag_id in row] for row in tag_ids]

    def save(self, path: FilePath, inputs: Sequence[FilePath] = ()) -> None:
        """Write one model file, atomically. It holds everything but an embedder's own files.

        Args:
            path: the output file. An existing file is replaced only if it is a model file.
            inputs: the training files, if the model file is to be no more readable than they are.
        """
        encoder_metadata, encoder_arrays = self.encoder.to_stored()
        metadata = {
            "encoder": encoder_metadata,
            "quality": self.quality and asdict(self.quality),
            "columns": self.columns,
            "separators": self.separators,
        }
        # A tagger that was loaded from format 1 may still have readable ids.
        item_ids = json.loads(self.item_ids_json or b"[]")
        item_ids = redact_ids(item_ids, range(1, len(item_ids) + 1))
        arrays = {
            "popularity": self.fitted.popularity,
            "encoder": encoder_arrays,
            "items": np.frombuffer(json.dumps(item_ids).encode(), np.uint8),
        }
        if self.learning_state is not None:
            metadata["learning"], arrays["learning"] = self.learning_state.to_stored()
        stored = StoredModel(self.model, self.params, metadata, arrays)
        save_model(path, _KIND, MODELS, stored, inputs)

    @cached_property
    def _item_ids(self) -> Sequence[str]:
        return json.loads(self.item_ids_json or b"[]")

    def _generate_results(
        self,
        parts: Iterable[Dataset],
        k: int,
        explain: bool,
        min_score: float | None,
        run: Run,
        language: str | None,
    ) -> Iterator[Result]:
        check_not_forked()
        check_count("k", k)
        if min_score is not None:
            check_min_score(min_score, is_probability=self.thresholds is not None)
        if explain and not isinstance(self.model, Explainer):
            raise TagjaxError(f"{self.name} cannot explain its suggestions; blend and clare can.")
        item_ids = self._item_ids if explain else None
        self.encoder.get_display_names(language)  # validates it before any input is read

        def generate() -> Iterator[Result]:
            notices = InputNotices(self.encoder)
            for data, part_run in accumulate_progress(parts, run):
                yield from generate_results(
                    self.fitted,
                    self.encoder,
                    data,
                    k,
                    min_score,
                    part_run,
                    item_ids,
                    language,
                    notices,
                    self.rejections,
                )
            notices.log_totals()

        return generate()


def load(path: FilePath, embedder: Any = None) -> Tagger:
    """Load a model file that any release of `Tagger.save` wrote.

    Args:
        path: the model file.
        embedder: where the embedder that the model was trained with is now: a directory, a name
            on the hub, which is downloaded if it is not cached, or an `Embedder`.

    Returns:
        The tagger.

    Raises:
        TagjaxError: the file is missing, corrupt, or of a newer format; or its embedder is
            missing or has another checksum.
    """
    tagger = read_tagger(path, embedder)
    with wrap_load_errors(path):
        _check_shapes(tagger.fitted, tagger.encoder)
    return tagger


def read_tagger(path: FilePath, embedder: Any = None) -> Tagger:
    """Do what `load` does, but skip the check of the shapes, which traces the scoring program."""
    check_not_forked()
    with open_model(path, _KIND, MODELS) as (model, params, metadata, arrays):
        popularity = arrays["popularity"]
        embedder = _restore_embedder(metadata["encoder"].get("embedder"), embedder)
        encoder = Encoder.from_stored(
            metadata["encoder"], arrays.get("encoder", {}), popularity, embedder
        )
        fitted = FittedModel(model, *jax.device_put((params, popularity)))
        learning_state = None
        if "learning" in metadata:
            learning_state = LearningState.from_stored(metadata["learning"], arrays["learning"])
        return Tagger(
            fitted,
            encoder,
            quality=metadata["quality"] and Quality(**metadata["quality"]),
            columns=metadata["columns"],
            separators=metadata["separators"],
            item_ids_json=arrays["items"].tobytes(),
            learning_state=learning_state,
        )


def _restore_embedder(stored: dict[str, Any] | None, location: Any) -> TextEmbedder | None:
    if stored is None:
        if location is not None:
            logger.warning("The model was trained without an embedder, so it ignores this one.")
        return None
    from tagjax.embedding.restore import restore_embedder  # it imports Flax

    return restore_embedder(stored, location)


def _check_shapes(fitted: FittedModel, encoder: Encoder) -> None:
    scoring.check_shapes(fitted, encoder.encode(Dataset.from_lists([[]])))
