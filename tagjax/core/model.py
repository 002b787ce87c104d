"""The model protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import jax
from jax import Array
from jax.typing import ArrayLike

from tagjax.core.run import Run
from tagjax.core.settings import MissingMethodError, Settings
from tagjax.core.types import Candidates, PaddedSparseRows, Params
from tagjax.data.batch import Batch, Encoded, Sparse

Info = dict[str, Any]
Space = dict[str, Sequence[Any]]

VALIDATION_FRACTION = 0.1

# An exported scorer takes a `Batch`, and can be serialized only if its types have names.
jax.export.register_namedtuple_serialization(Batch, serialized_name="tagjax.Batch")
jax.export.register_namedtuple_serialization(Sparse, serialized_name="tagjax.Sparse")


@dataclass(frozen=True, kw_only=True)
class Model(Settings):
    """A frozen dataclass of settings with the methods `fit` and `score`.

    A model is a pytree whose leaves are its float settings; see `Settings`. The other methods are
    optional, as are those of the protocols `Explainer` and `Sampler`. In the shapes below, B is the
    batch size and N the number of tags.

    Attributes:
        inputs: which of "tags", "text", "features" and "label" the model uses. An item that has
            none of them gets popular tags.
        space: the values of each setting that `tune` searches.
        needs_labels: whether training requires labelled items.
        names_items: whether explanations refer to training items, whose ids are then saved.
        suggests_unused_tags: whether the model can suggest a vocabulary entry that no training
            item has. If not, it is given only the entries that have examples.
        uses_embeddings: whether the model reads `Batch.embeddings`, so that it accepts an embedder.
        scores_are_logits: whether the REST API, whose scores lie in [0, 1], applies a sigmoid.
        can_learn: whether `tagjax.learn` can extend the model. It requires the parameters of blend.
        shortlist: the largest k for which `candidates` replaces `score`; 0 never calls it.
        popularity_tie_break: a weight w > 0 declares that `score` is max(the candidate's score,
            w · popularity) at each tag. `candidates` then replaces `score` for every k.
        validation: the fraction of items that is held out for validation. With 0, `fit` receives
            all items and may return its own `Quality` in `info["quality"]`.
        refit: whether to fit again on all items after validation.
    """

    inputs: ClassVar[tuple[str, ...]] = ("tags",)
    space: ClassVar[Space] = {}
    needs_labels: ClassVar[bool] = False
    names_items: ClassVar[bool] = False
    can_learn: ClassVar[bool] = False
    suggests_unused_tags: ClassVar[bool] = False
    uses_embeddings: ClassVar[bool] = False
    scores_are_logits: ClassVar[bool] = False
    shortlist: ClassVar[int] = 0
    popularity_tie_break: ClassVar[float | None] = None
    # Not annotated, so that a subclass can override each with a constant or with a field.
    validation = VALIDATION_FRACTION
    refit = True

    def fit(self, key: Array, data: Encoded, run: Run = Run()) -> tuple[Params, Info]:
        """Learn the parameters.

        Args:
            key: the PRNG key.
            data: the training items.
            run: the validation items, the progress callback and the devices.

        Returns:
            The parameters, as nested string-keyed dicts of arrays, and a dict of diagnostics.
            Settings that were selected on `run.validation` are returned in `info["chosen"]`.
        """
        raise MissingMethodError(self, "fit(key, data, run)")

    def score(self, params: Params, batch: Batch) -> Array:
        """Score every tag for every item. It must be pure, because it runs under `jit`.

        Args:
            params: the result of `fit`.
            batch: the items.

        Returns:
            float32[B, N], higher for a likelier tag.
        """
        raise MissingMethodError(self, "score(params, batch)")

    def score_labels(self, params: Params, batch: Batch) -> Array | None:
        """Return float32[B, labels], higher for a likelier label, or None to predict no labels."""
        return None

    def candidates(self, params: Params, batch: Batch) -> Candidates:
        """Return a scored subset of the tags. It is required if `shortlist` is positive."""
        raise MissingMethodError(self, "candidates(params, batch)")

    def thresholds(self, params: Params, precision: float = 0.75) -> ArrayLike | None:
        """Return the minimum probabilities that `tagjax.apply` adds.

        Args:
            params: the result of `fit` or of `allow_complete_items`.
            precision: the required fraction of correct tags. It is passed only if the user gave it.

        Returns:
            float32[2], for untagged and for tagged items, or None if the scores are not calibrated
            probabilities.
        """
        return None

    def allow_complete_items(self, params: Params) -> Params:
        """Return `params` changed so that scores allow for a tagged item that lacks no tag."""
        return params

    def uses_validation(self) -> bool:
        """Return whether `fit` selects a setting or a stopping point on `run.validation`."""
        settings = self.get_settings()
        return "validation" in settings or any(value is None for value in settings.values())

    def strip_training_settings(self) -> Self:
        """Return a copy in which static settings that no compiled program reads are constant.

        Models that differ only in such settings, for example `epochs`, then share their programs.
        """
        return self


@runtime_checkable
class Explainer(Protocol):
    """A model that attributes its suggestions to an item's inputs."""

    def explain(self, params: Params, batch: Batch, tags: Array) -> dict[str, PaddedSparseRows]:
        """Find the inputs that contribute most to each suggestion.

        Args:
            params: the result of `fit`.
            batch: the items.
            tags: int32[B, k], the suggested tag ids.

        Returns:
            Ids and weights of shape [B, k, n], under any of the keys "tag", "word" and "item". An
            item's id is its row index among the tagged training items.
        """
        ...


@runtime_checkable
class Sampler(Protocol):
    """A generative model."""

    def sample(self, params: Params, key: Array, n: int) -> Array:
        """Return float32[n, N], the tag distributions of `n` new items."""
        ...
