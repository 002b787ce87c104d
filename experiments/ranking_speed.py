"""Ranking and all four metrics for 2,000 citeulike-a items, against NumPy's argpartition."""

from functools import partial

import jax
import numpy as np

import tagjax
from experiments.common import print_markdown_table, time_interleaved
from tagjax.data.batch import Sparse
from tagjax.data.splits import mask_tags
from tagjax.ops.metrics import ranking_metrics
from tagjax.ops.ranking import select_top_k_excluding

K, ITEM_COUNT = 10, 2_000


def compute_numpy_metrics(scores, known_indices, is_hidden, hidden_counts):
    """Return each metric at the cutoffs 1 to K, [items, K]. `scores` is overwritten."""
    scores[known_indices] = -np.inf
    unsorted_ids = np.argpartition(scores, -K, axis=1)[:, -K:]
    order = np.argsort(-np.take_along_axis(scores, unsorted_ids, axis=1), axis=1)
    hits = np.take_along_axis(is_hidden, np.take_along_axis(unsorted_ids, order, axis=1), axis=1)
    ranks = np.arange(1, K + 1)
    hit_counts = hits.cumsum(axis=1)
    max_hit_counts = np.minimum(hidden_counts[:, None], ranks)
    discounts = 1 / np.log2(ranks + 1)
    return {
        "recall": hit_counts / max_hit_counts,
        "precision": hit_counts / ranks,
        "ndcg": (hits * discounts).cumsum(axis=1) / discounts.cumsum()[max_hit_counts - 1],
        "map": (hits * hit_counts / ranks).cumsum(axis=1) / max_hit_counts,
    }


@jax.jit
def compute_tagjax_metrics(scores, known, hidden):
    _, top_ids = select_top_k_excluding(scores, known, K)
    return ranking_metrics(top_ids, hidden)


def main():
    rng = np.random.default_rng(0)
    _, data = tagjax.Encoder.fit(tagjax.datasets.load("citeulike-a"), ["tags"])
    held_out = mask_tags(data.take(rng.permutation(len(data))[:ITEM_COUNT]), rng)
    known, hidden = held_out.queries.tags, held_out.hidden
    is_hidden = hidden.toarray() > 0
    scores = (rng.normal(size=is_hidden.shape) + 3 * is_hidden).astype(np.float32)
    device_inputs = jax.device_put((scores.copy(), Sparse.from_csr(known), Sparse.from_csr(hidden)))
    host_inputs = (scores, known.nonzero(), is_hidden, is_hidden.sum(axis=1))
    implementations = {
        "tagjax": lambda: jax.device_get(compute_tagjax_metrics(*device_inputs)),
        "NumPy": partial(compute_numpy_metrics, *host_inputs),
    }
    actual, expected = (compute_metrics() for compute_metrics in implementations.values())
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name].mean(axis=0), values.mean(axis=0), atol=1e-4)
    times = time_interleaved(implementations, rounds=15)
    rows = [
        [name, f"{1e3 * seconds:.1f}", f"{times['NumPy'] / seconds:.2f}×"]
        for name, seconds in times.items()
    ]
    print_markdown_table([["ranking and metrics", "ms", "speed-up"], *rows])


if __name__ == "__main__":
    main()
