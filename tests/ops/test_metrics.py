import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, ndcg_score, recall_score

from tagjax.ops import metrics, ranking_metrics
from tests.support import as_sparse

ALL_NAMES = tuple(metrics.METRICS)


@given(st.permutations(range(15)), st.sets(st.integers(0, 14), min_size=1), st.integers(1, 10))
def test_metrics_match_definitions_for_sparse_dense_and_numpy_input(order, hidden, k):
    labels, ranked = np.isin(range(15), list(hidden))[None], np.array([order[:10]])
    hit_ranks = [rank for rank, tag in enumerate(order[:k], 1) if tag in hidden]
    predicted = np.isin(range(15), order[:k])
    expected = {
        "recall": len(hit_ranks) / min(k, len(hidden)),
        "precision": len(hit_ranks) / k,
        "ndcg": ndcg_score(labels, -np.argsort(order)[None], k=k),
        "map": sum(n / rank for n, rank in enumerate(hit_ranks, 1)) / min(k, len(hidden)),
        "standard_recall": recall_score(labels[0], predicted),
        "f1": f1_score(labels[0], predicted),
    }
    results = [
        ranking_metrics(ranked, as_sparse(labels, 16 - len(hidden)), ALL_NAMES),
        ranking_metrics(ranked, labels, ALL_NAMES),
        {name: f(labels[0, ranked], labels.sum(1)) for name, f in metrics.METRICS.items()},
    ]
    for result in results:
        actual = {name: float(np.asarray(values)[0, k - 1]) for name, values in result.items()}
        assert actual == pytest.approx(expected, abs=1e-6)


def test_ranking_metrics_returns_four_metrics_by_default():
    labels = as_sparse([[0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0]])
    actual = jax.device_get(ranking_metrics(np.arange(10)[None], labels))
    assert set(actual) == {"recall", "precision", "ndcg", "map"}
    assert (actual["precision"][0, 9], actual["recall"][0, 9]) == pytest.approx((0.2, 1))


def test_dense_labels_allow_batch_axes_padding_and_empty_items():
    labels = np.float32([[[0, 0, 1], [0, 0, 0]]] * 4)
    ranked = np.array([[[-1, 2], [0, 7]]] * 4)
    batched = jax.device_get(ranking_metrics(ranked, labels, ALL_NAMES))
    mapped = jax.vmap(jax.vmap(ranking_metrics))(ranked, labels)
    assert batched["recall"][3].tolist() == [[0, 1], [0, 0]]
    assert all(not values[:, 1].any() for values in batched.values())
    np.testing.assert_allclose(mapped["ndcg"], batched["ndcg"], rtol=1e-6)


@pytest.mark.parametrize(
    ("ranked", "hidden"),
    [
        (np.zeros((3, 2), int), np.ones((2, 5))),
        (np.zeros((3, 2), int), as_sparse(np.ones((2, 5)))),
        (np.zeros((2, 5), np.float32), np.ones((2, 5))),
    ],
)
def test_ranking_metrics_rejects_mismatched_shapes_and_scores(ranked, hidden):
    with pytest.raises(AssertionError):
        ranking_metrics(ranked, hidden)


def test_propensity_scored_precision_matches_formula():
    counts = np.array([0, 1, 500])
    scale = (np.log(1000) - 1) * 2.5**0.55
    expected = 1 / (1 + scale * np.exp(-0.55 * np.log(counts + 1.5)))
    propensities = metrics.estimate_propensities(counts, 1000)
    np.testing.assert_allclose(propensities, expected)
    assert propensities[1] == pytest.approx(1 / np.log(1000))
    actual = metrics.propensity_scored_precision(np.array([0.0, 1, 1]), propensities)
    np.testing.assert_allclose(actual, [0, 1 / expected[1] / 2, (1 / expected[1:]).sum() / 3])
