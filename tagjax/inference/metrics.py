"""Validation metrics: how well ranked tags match the hidden ones. They run on the host."""

import numpy as np
from jax.typing import ArrayLike
from scipy import sparse

from tagjax.data.splits import HeldOut
from tagjax.inference.scoring import FittedModel, Ranking, rank_tags
from tagjax.ops.metrics import DEFAULT_METRICS, METRICS

_VALIDATION_K = 5


def compute_hits(ids: np.ndarray, hidden: sparse.csr_array) -> np.ndarray:
    """Find which ranked tags are hidden tags.

    Args:
        ids: int[items, k], with -1 for an empty rank.
        hidden: binary [items, N].

    Returns:
        bool[items, k].
    """
    rows = np.repeat(np.arange(len(ids)), ids.shape[1])
    entries = hidden[rows, np.maximum(ids, 0).ravel()].reshape(ids.shape)
    return (entries > 0) & (ids >= 0)


def compute_item_metrics(ids: np.ndarray, hidden: sparse.csr_array) -> dict[str, np.ndarray]:
    """Compute Recall, Precision, NDCG and MAP for each item at every cut-off.

    Args:
        ids: int[items, k], best first.
        hidden: binary [items, N].

    Returns:
        float32[items, k] for each metric.
    """
    hits = compute_hits(ids, hidden).astype(np.float32)
    hidden_counts = np.diff(hidden.indptr).astype(np.float32)
    return {name: METRICS[name](hits, hidden_counts) for name in DEFAULT_METRICS}


def compute_mean_metrics(ranking: Ranking, held_out: HeldOut) -> dict[str, float]:
    """Average the metrics of a top-5 ranking over the items.

    Args:
        ranking: the ranking of `held_out.queries`.
        held_out: the hidden tags and labels.

    Returns:
        Each metric under a name such as "recall@5", "precision@1", and "accuracy" if labels are
        predicted.
    """
    metrics = compute_item_metrics(ranking.ids, held_out.hidden)
    means = {
        f"{name}@{_VALIDATION_K}": float(values[:, -1].mean()) for name, values in metrics.items()
    }
    means["precision@1"] = float(metrics["precision"][:, 0].mean())
    if ranking.labels is not None and held_out.labels is not None:
        is_correct = (ranking.labels == held_out.labels)[held_out.labels >= 0]
        if is_correct.size:
            means["accuracy"] = float(is_correct.mean())
    return means


def evaluate_model(fitted: FittedModel, held_out: HeldOut) -> dict[str, float]:
    """Rank `held_out.queries` with `fitted`, and return their `compute_mean_metrics`."""
    return compute_mean_metrics(rank_tags(fitted, held_out.queries, _VALIDATION_K), held_out)


def evaluate_popularity(popularity: ArrayLike, held_out: HeldOut) -> dict[str, float]:
    """Return the `compute_mean_metrics` of the most popular tags that each query does not have.

    Args:
        popularity: float[N], -inf at tags that are never suggested.
        held_out: the queries and their hidden tags.

    Returns:
        The metrics by name.
    """
    popularity, known = np.asarray(popularity), held_out.queries.tags
    max_known = int(held_out.queries.tags_per_item.max(initial=0))
    order = np.argsort(-popularity, kind="stable")[: _VALIDATION_K + max_known]
    order = order[popularity[order] > -np.inf]
    is_unknown = ~known[:, order].astype(bool).toarray()
    ranks = is_unknown.cumsum(axis=1, dtype=np.int32) - 1
    rows, positions = np.nonzero(is_unknown & (ranks < _VALIDATION_K))
    ids = np.full((len(held_out), _VALIDATION_K), -1, np.int32)
    ids[rows, ranks[rows, positions]] = order[positions]
    ranking = Ranking(ids, popularity[ids], None, np.zeros(len(ids), bool))
    return compute_mean_metrics(ranking, held_out)


def compute_selection_score(metrics: dict[str, float]) -> float:
    """Return Recall@5 + NDCG@5 + accuracy, by which settings and stopping points are selected.

    Recall alone ignores order, and is 1 for any model that has only a few tags.
    """
    return metrics["recall@5"] + metrics["ndcg@5"] + metrics.get("accuracy", 0.0)
