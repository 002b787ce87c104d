"""Each scorer's leave-one-out result equals a float64 refit without the item."""

import jax
import numpy as np
import pytest
from scipy import sparse

from tagjax.data.batch import Encoded
from tagjax.models import knn
from tagjax.models.blend import scorers
from tagjax.models.blend.query import LeaveOneOutItem, Query, QueryBatch, TrainingSet
from tagjax.models.blend.scorers.cooccurrence import estimate_probabilities
from tests.support import as_sparse

RNG = np.random.default_rng(0)
TAGS = np.float32(RNG.random((40, 12)) < 0.35)
WORDS = np.float32(RNG.random((40, 9)) * (RNG.random((40, 9)) < 0.6) + np.eye(9)[np.arange(40) % 9])
ITEMS = Encoded(sparse.csr_array(TAGS), words=sparse.csr_array(WORDS), features=WORDS)
SEARCH_SPACE = knn.fit_search_space(ITEMS)
TRAINING_SET = TrainingSet(ITEMS, ITEMS.tags, ITEMS.encode_labels_one_hot(), SEARCH_SPACE)
FIRST_ITEM = LeaveOneOutItem(np.array([0]), np.array([-1]))


def predict_first_item(scorer, known_tags, hidden_tags):
    @jax.jit
    def predict(params, search_space, batch, known, hidden):
        search = knn.build_search_queries(search_space, batch, 128)
        return scorer.prepare_batch(params, QueryBatch(batch, search, FIRST_ITEM, known, hidden))

    hidden = None if hidden_tags is None else as_sparse(hidden_tags)
    arguments = (SEARCH_SPACE, ITEMS.take(slice(1)).batch(), as_sparse(known_tags), hidden)
    return np.asarray(predict(scorer.fit(TRAINING_SET), *arguments)["tags"])


@pytest.mark.parametrize("hidden_count", [2, 0])
def test_tag_regression_equals_a_refit(hidden_count):
    hidden = np.isin(np.arange(12), np.flatnonzero(TAGS[0])[:hidden_count])[None]
    known = (TAGS[:1] > 0) & ~hidden
    scorer = scorers.TagRegression()
    weighted = TAGS * np.float64(scorer.fit(TRAINING_SET)["item_weights"])[:, None]
    penalty = np.diag(10 + 0.4 * np.diag(TAGS.T @ weighted))
    inverse = np.linalg.inv(TAGS[1:].T @ weighted[1:] + penalty)
    expected = known @ (-inverse / np.diag(inverse))
    actual = predict_first_item(scorer, known, hidden if hidden_count else None)
    np.testing.assert_allclose(actual[~known], expected[~known], atol=1e-3)


def test_word_regression_equals_a_refit():
    x = np.float64(WORDS[1:])
    expected = WORDS[:1] @ np.linalg.solve(x.T @ x + 1.5 * np.eye(9), x.T @ TAGS[1:])
    actual = predict_first_item(scorers.WordRegression(), 0 * TAGS[:1], TAGS[:1])
    np.testing.assert_allclose(actual, expected, atol=2e-3)


@pytest.mark.parametrize("uses_kernel", [True, False])
def test_feature_regression_equals_a_refit(uses_kernel):
    x = np.float64(WORDS) - WORDS.mean(axis=0)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    gram, penalty = (np.expm1(x @ x.T) / np.expm1(1), 0.5) if uses_kernel else (x @ x.T, 1)
    expected = gram[:1, 1:] @ np.linalg.solve(gram[1:, 1:] + penalty * np.eye(39), TAGS[1:])
    scorer = scorers.FeatureRegression(max_kernel_items=100 * uses_kernel)
    actual = predict_first_item(scorer, 0 * TAGS[:1], TAGS[:1])
    np.testing.assert_allclose(actual, expected, atol=5e-3)


def make_first_item_query(**fields):
    empty = Query(*[None] * len(Query._fields))
    return empty._replace(hidden_mask=TAGS[0], tag_counts=TAGS.sum(axis=0), **fields)


def test_pair_counts_exclude_the_item():
    words = np.float32(WORDS > 0)
    params = jax.device_put(scorers.Cooccurrence().fit(TRAINING_SET))
    sources, query = 12 + np.arange(9), make_first_item_query()
    actual = estimate_probabilities(params, query, sources, words[0], np.arange(12)).conditional
    expected = words[1:].T @ TAGS[1:] / (words[1:].sum(axis=0)[:, None] + 1)
    assert np.isclose(actual, expected).mean() > 0.95  # a full bucket drops pairs
    assert (np.isclose(actual, expected) | (actual == 0)).all()
