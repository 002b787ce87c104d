"""Per-item metrics of ranked tags: the built-in ones, and the interface for a user's own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tagjax.errors import TagjaxError
from tagjax.inference.metrics import compute_hits
from tagjax.ops import metrics as ops

MAX_K = 1_000
METRIC_TITLES = {
    "recall": "Recall",
    "precision": "P",
    "ndcg": "NDCG",
    "map": "MAP",
    "standard_recall": "std Recall",
    "f1": "F1",
    "psp": "PSP",
}
RECALL_NOTE = "Recall@K is hits / min(K, hidden tags); std Recall@K is hits / hidden tags."


@dataclass(frozen=True, eq=False)
class RankedTags:
    """A model's top k tags for each test item, with the answers. A metric receives one.

    Attributes:
        ids: int[items, k], indices into `tag_names`, best first; -1 is padding.
        scores: float[items, k], the model's scores of those tags.
        hidden: binary [items, N or more], the hidden tags. Columns past N are tags that the model
            does not know.
        tag_names: the N tags that the model knows.
        items_per_tag: int[N or more], the number of training items that have each tag of `hidden`.
        n_training_items: the number of tagged training items.
    """

    ids: np.ndarray
    scores: np.ndarray
    hidden: sparse.csr_array
    tag_names: Sequence[str]
    items_per_tag: np.ndarray
    n_training_items: int

    @cached_property
    def hits(self) -> np.ndarray:
        """bool[items, k]: whether the tag at each rank is a hidden tag."""
        return compute_hits(self.ids, self.hidden)

    @property
    def n_hidden(self) -> np.ndarray:
        """int[items]: the number of hidden tags."""
        return np.diff(self.hidden.indptr)

    def take(self, rows: np.ndarray) -> Self:
        """Return the items at the integer indices `rows`."""
        return replace(self, ids=self.ids[rows], scores=self.scores[rows], hidden=self.hidden[rows])

    def truncate(self, k: int) -> Self:
        """Return the first `k` ranks of each item."""
        return replace(self, ids=self.ids[:, :k], scores=self.scores[:, :k])


Metric = Callable[[RankedTags], ArrayLike]
"""A user's metric: it returns float[items], where higher is better."""


def parse_cutoffs(ks: int | Sequence[int]) -> list[int]:
    """Return the distinct cut-offs in order, or raise a `TagjaxError` if one is invalid."""
    cutoffs = list(ks) if np.iterable(ks) else [ks]  # type: ignore[arg-type]
    if not cutoffs or not all(isinstance(k, int | np.integer) and 1 <= k <= MAX_K for k in cutoffs):
        raise TagjaxError(f"The cut-offs ks must be integers from 1 to {MAX_K:,}, not {ks!r}.")
    return list(dict.fromkeys(int(k) for k in np.ravel(cutoffs)))


def check_user_metrics(metrics: Mapping[str, Metric]) -> None:
    """Raise a `TagjaxError` unless `metrics` maps names that are not built in to functions."""
    if not isinstance(metrics, Mapping) or not all(map(callable, metrics.values())):
        raise TagjaxError('metrics must map names to functions, as in {"hit_rate": hit_rate}.')
    for name in metrics:
        if name in METRIC_TITLES:
            raise TagjaxError(f"{name!r} is a built-in metric. Give yours another name.")


def compute_metric_curves(ranked: RankedTags) -> dict[str, np.ndarray]:
    """Compute every built-in metric of every item at every cut-off.

    Args:
        ranked: the rankings and answers.

    Returns:
        float[items, k] for each key of `METRIC_TITLES`. "psp" is divided by its mean for a perfect
        ranking of these items, so its mean is the normalized PSP@k of published benchmarks.
    """
    hits = ranked.hits.astype(float)
    curves = {name: metric(hits, ranked.n_hidden) for name, metric in ops.METRICS.items()}
    return curves | {"psp": _compute_normalized_psp(ranked)}


def compute_user_metric(name: str, metric: Metric, ranked: RankedTags) -> np.ndarray:
    """Call a user's metric and validate its result.

    Args:
        name: the metric's name, for error messages.
        metric: the function.
        ranked: its argument.

    Returns:
        float[items].
    """
    values = np.asarray(metric(ranked), float)
    if values.shape != (len(ranked.ids),):
        raise TagjaxError(
            f"The metric {name!r} must return one value for each item, shape ({len(ranked.ids)},), "
            f"not shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise TagjaxError(f"The metric {name!r} returned NaN or infinity. Return finite values.")
    return values


def _compute_normalized_psp(ranked: RankedTags) -> np.ndarray:
    propensities = ops.estimate_propensities(ranked.items_per_tag, ranked.n_training_items)
    actual = ops.propensity_scored_precision(ranked.hits, propensities[ranked.ids])

    # A perfect ranking lists each item's hidden tags from the rarest to the most frequent.
    hidden = ranked.hidden
    rows = np.repeat(np.arange(hidden.shape[0]), ranked.n_hidden)
    ideal_order = hidden.indices[np.lexsort((propensities[hidden.indices], rows))]
    ranks = np.arange(ranked.ids.shape[1])
    ideal_hits = ranks < ranked.n_hidden[:, None]
    ideal_ids = ideal_order.take(hidden.indptr[:-1, None] + ranks, mode="clip")
    ideal = ops.propensity_scored_precision(ideal_hits, propensities[ideal_ids])
    return actual / ideal.mean(axis=0)
