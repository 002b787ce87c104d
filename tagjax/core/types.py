"""Types that models and operations exchange."""

from typing import Any, NamedTuple

from jax import Array

Params = dict[str, Any]


class PaddedSparseRows(NamedTuple):
    """Sparse rows of a fixed width, for code that is written for one item.

    Attributes:
        ids: int32[..., width], the column indices.
        weights: float32[..., width], the values; 0 for padding.
    """

    ids: Array
    weights: Array


class Candidates(NamedTuple):
    """The C tags that a model proposes for each of B items.

    Attributes:
        ids: int32[B, C], the tag ids; -1 for padding.
        scores: float32[B, C].
        labels: float32[B, labels], the label scores of a model that predicts labels.
        informed: bool[B], false for an item that has no usable input.
    """

    ids: Array
    scores: Array
    labels: Array | None = None
    informed: Array | bool = True
