"""Ranking metrics, as functions of dense arrays over the last axis.

Each metric takes `hits`, [..., K], which is 1 where the tag at rank r is relevant, and `n_hidden`,
int[...], the number |H| of relevant tags. It returns float[..., K], its value at every cut-off
from 1 to K, so `metric(hits, n_hidden)[..., 4]` is the metric at 5. An item with no relevant tag
scores 0. The metrics compose with `jit` and `vmap`. Given NumPy arrays they return NumPy arrays
and compile nothing.
"""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.data.batch import Sparse
from tagjax.ops.platform import jit

# The parameters that Jain, Prabhu and Varma (2016) give for data sets in general.
PROPENSITY_EXPONENT, PROPENSITY_OFFSET = 0.55, 1.5


def recall[A: (Array, np.ndarray)](hits: A, n_hidden: A) -> A:
    """Compute Recall@k = hits@k / min(k, |H|).

    A perfect ranking scores 1 at every k. Most libraries divide by |H| instead, which gives lower
    values when |H| > k; that is `standard_recall`.

    Args:
        hits: [..., K], 1 where the tag at that rank is relevant and 0 elsewhere.
        n_hidden: int[...], the number of relevant tags.

    Returns:
        float[..., K], the metric at each cut-off.
    """
    return hits.cumsum(-1) / _count_attainable_hits(hits, n_hidden)


def standard_recall[A: (Array, np.ndarray)](hits: A, n_hidden: A) -> A:
    """Compute hits@k / |H|, the usual definition of Recall@k.

    Args:
        hits: [..., K], 1 where the tag at that rank is relevant and 0 elsewhere.
        n_hidden: int[...], the number of relevant tags.

    Returns:
        float[..., K], the metric at each cut-off.
    """
    return hits.cumsum(-1) / _expand_counts(hits, n_hidden)


def precision[A: (Array, np.ndarray)](hits: A, n_hidden: A) -> A:
    """Compute P@k = hits@k / k.

    Args:
        hits: [..., K], 1 where the tag at that rank is relevant and 0 elsewhere.
        n_hidden: unused; all metrics share one signature.

    Returns:
        float[..., K], the metric at each cut-off.
    """
    return hits.cumsum(-1) / _make_ranks(hits)


def f1[A: (Array, np.ndarray)](hits: A, n_hidden: A) -> A:
    """Compute F1@k = 2 · hits@k / (k + |H|), the harmonic mean of P@k and hits@k / |H|.

    Args:
        hits: [..., K], 1 where the tag at that rank is relevant and 0 elsewhere.
        n_hidden: int[...], the number of relevant tags.

    Returns:
        float[..., K], the metric at each cut-off.
    """
    return 2 * hits.cumsum(-1) / (_expand_counts(hits, n_hidden) + _make_ranks(hits))


def ndcg[A: (Array, np.ndarray)](hits: A, n_hidden: A) -> A:
    """Compute NDCG@k = Σ_{r ≤ k} rel(r) / log2(r + 1), divided by that sum for a perfect ranking.

    Args:
        hits: [..., K], 1 where the tag at that rank is relevant and 0 elsewhere.
        n_hidden: int[...], the number of relevant tags.

    Returns:
        float[..., K], the metric at each cut-off.
    """
    ranks = _make_ranks(hits)
    discounts = 1 / np.log2(ranks + 1)
    ideal_hits = _expand_counts(hits, n_hidden) >= ranks
    return (hits * discounts).cumsum(-1) / (ideal_hits * discounts).cumsum(-1)


def average_precision[A: (Array, np.ndarray)](hits: A, n_hidden: A) -> A:
    """Compute AP@k = Σ_{r ≤ k} P@r · rel(r) / min(k, |H|). Its mean over items is MAP@k.

    Args:
        hits: [..., K], 1 where the tag at that rank is relevant and 0 elsewhere.
        n_hidden: int[...], the number of relevant tags.

    Returns:
        float[..., K], the metric at each cut-off.
    """
    precision_at_hits = precision(hits, n_hidden) * hits
    return precision_at_hits.cumsum(-1) / _count_attainable_hits(hits, n_hidden)


def propensity_scored_precision[A: (Array, np.ndarray)](hits: A, propensities: A) -> A:
    """Compute PSP@k = (1 / k) · Σ_{r ≤ k} rel(r) / p(r), which gives rare tags more weight.

    The value is not normalized. Published figures, and `tagjax.evaluate`, divide its mean over
    items by the mean for a perfect ranking.

    Args:
        hits: [..., K], 1 where the tag at that rank is relevant and 0 elsewhere.
        propensities: float[..., K], p(r) > 0 for the tag at each rank; see `estimate_propensities`.

    Returns:
        float[..., K], the metric at each cut-off.
    """
    chex.assert_equal_shape([hits, propensities])
    return (hits / propensities).cumsum(-1) / _make_ranks(hits)


def estimate_propensities[A: (Array, np.ndarray)](items_per_tag: A, n_items: int) -> A:
    """Estimate the probability that a relevant tag is observed, from the tag's frequency.

    p = 1 / (1 + C · (n + B)^−A), with C = (ln M − 1) · (B + 1)^A, A = 0.55 and B = 1.5. This is
    the model of Jain, Prabhu and Varma (KDD 2016).

    Args:
        items_per_tag: int[N], the number n of training items that have each tag.
        n_items: the number M of training items.

    Returns:
        float[N], in (0, 1].
    """
    scale = max(np.log(n_items) - 1, 0) * (PROPENSITY_OFFSET + 1) ** PROPENSITY_EXPONENT
    return 1 / (1 + scale * (items_per_tag + PROPENSITY_OFFSET) ** -PROPENSITY_EXPONENT)


METRICS = {
    "recall": recall,
    "precision": precision,
    "ndcg": ndcg,
    "map": average_precision,
    "standard_recall": standard_recall,
    "f1": f1,
}
DEFAULT_METRICS = ("recall", "precision", "ndcg", "map")


def find_hits(ranked: Array, hidden: Sparse | Array) -> tuple[Array, Array]:
    """Compare ranked tag ids with the relevant tags, giving the arguments of every metric.

    Args:
        ranked: int[..., K], tag ids, best first. A negative id is padding.
        hidden: the relevant tags: dense labels [..., N] that are positive at each relevant tag, or
            a binary `Sparse` [B, N] if `ranked` is [B, K].

    Returns:
        `hits`, float32[..., K], and `n_hidden`, int32[...].
    """
    chex.assert_type(ranked, int)
    if isinstance(hidden, Sparse):
        chex.assert_shape(ranked, (hidden.n_items, None))
        matches = (ranked[hidden.row] == hidden.col[:, None]) & (hidden.value[:, None] > 0)
        # An integer sum is exact in any order, unlike a float scatter-add on GPU.
        match_counts = jax.ops.segment_sum(
            matches.astype(jnp.int32), hidden.row, hidden.n_items, indices_are_sorted=True
        )
        return match_counts.astype(jnp.float32), hidden.lengths
    chex.assert_shape(ranked, (*hidden.shape[:-1], None))
    is_relevant = hidden > 0
    hits = jnp.take_along_axis(is_relevant, ranked, axis=-1, mode="fill", fill_value=False)
    return (hits & (ranked >= 0)).astype(jnp.float32), is_relevant.sum(-1, dtype=jnp.int32)


@partial(jit, static_argnames="names")
def ranking_metrics(
    ranked: Array, hidden: Sparse | Array, names: tuple[str, ...] = DEFAULT_METRICS
) -> dict[str, Array]:
    """Compute several metrics of ranked tag ids at every cut-off.

    For example, `ranking_metrics(top_k(scores, 10)[1], labels)["ndcg"][..., 4]` is each item's
    NDCG@5. "recall" divides by min(k, |H|), and "standard_recall" by |H|.

    Args:
        ranked: int[..., K], tag ids, best first. A negative id is padding.
        hidden: the relevant tags: dense labels [..., N] that are positive at each relevant tag, or
            a binary `Sparse` [B, N] if `ranked` is [B, K].
        names: any of "recall", "precision", "ndcg", "map", "standard_recall" and "f1".

    Returns:
        For each name, float32[..., K].
    """
    hits, n_hidden = find_hits(ranked, hidden)
    return {name: METRICS[name](hits, n_hidden) for name in names}


def _make_ranks(hits: Array | np.ndarray) -> np.ndarray:
    return np.arange(1, hits.shape[-1] + 1, dtype=np.float32)


def _expand_counts[A: (Array, np.ndarray)](hits: A, n_hidden: A) -> A:
    """[..., 1]: `n_hidden`, with 1 in place of 0 to avoid 0 / 0."""
    chex.assert_shape(n_hidden, hits.shape[:-1])
    return n_hidden[..., None].clip(min=1)


def _count_attainable_hits[A: (Array, np.ndarray)](hits: A, n_hidden: A) -> A:
    return _expand_counts(hits, n_hidden).clip(max=_make_ranks(hits))
