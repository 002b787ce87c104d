"""Each scorer's update agrees with a fit on the same items."""

import zlib
from dataclasses import replace
from unittest import mock

import jax
import numpy as np
import pytest
from scipy import sparse

import tagjax
from tagjax import Dataset
from tagjax.data.batch import Encoded
from tagjax.data.dataset import stack_datasets
from tagjax.models.blend.query import ItemChanges, TrainingSet
from tagjax.models.blend.scorers import SCORERS, Priors, incremental
from tagjax.ops.inverted_index import build_inverted_index

RNG = np.random.default_rng(0)
X = np.float32(RNG.random((40, 9)) * (RNG.random((40, 9)) < 0.6))
Y = np.float32(RNG.random((40, 6)) < 0.4)
# The previous items are 0 to 34. Of them, 0 to 2 are removed, and 35 to 39 are added.
OLD, NEW = slice(35), slice(3, None)


class RandomEmbedder:
    def embed_labels(self, labels, progress=None):
        vectors = [np.random.default_rng(zlib.crc32(s.encode())).normal(size=8) for s in labels]
        return np.float32(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    def embed_items(self, titles, texts, progress=None, store=True):
        return self.embed_labels(texts)


def make_items(ids, topics, seed):
    rng = np.random.default_rng(seed)
    tags = [[f"{topic}{i}" for i in rng.choice(4, 2, replace=False)] for topic in topics]
    texts = [
        f"{own[0]} {topic} w{rng.integers(9)}" for own, topic in zip(tags, topics, strict=True)
    ]
    texts = [f"{text} n{item_id}" for text, item_id in zip(texts, ids, strict=True)]
    features = np.float32(rng.normal(size=(len(ids), 5)))
    return Dataset.from_lists(tags, map(str, ids), texts=texts, labels=topics, features=features)


@pytest.fixture(scope="module")
def updates():
    """For each scorer's name, the training set and the result of one update."""
    old = make_items(range(60), ["bread", "code", "music"] * 20, seed=0)
    new = make_items(range(60, 66), ["space", "space", "code"] * 2, seed=1)
    edited = replace(old.take([0]), tags=old.tags[[1]])
    with mock.patch("tagjax.embedding.restore.resolve_embedder", lambda embedder: embedder):
        tagger = tagjax.train(old, embedder=RandomEmbedder())
    tagger = tagjax.learn(tagger, new.take([0]))  # the second update starts from padded arrays
    with mock.patch.object(Priors, "update", autospec=True, side_effect=Priors.update) as spy:
        tagger = tagjax.learn(tagger, stack_datasets([new, edited]))
    assert tagger.info["learning"][:2] == (5, 1)
    return spy.call_args.args[2], jax.device_get(tagger.params["scorers"])


@pytest.mark.parametrize("scorer", SCORERS, ids=lambda scorer: scorer.name)
def test_update_approximates_a_fit(scorer, updates):
    data, params = updates
    actual_leaves = dict(jax.tree.leaves_with_path(params[scorer.name]))
    for path, expected in jax.tree.leaves_with_path(scorer.fit(data)):
        actual, expected = np.float64(actual_leaves[path]), np.float64(expected)
        if path[-1].key == "leverages":  # only those of the added items are computed again
            actual, expected = actual[59:66], expected[59:66]
        common = tuple(map(slice, np.minimum(actual.shape, expected.shape)))
        actual, expected = actual[common], expected[common]
        if path[-1].key == "ids":  # the order of equal weights may differ
            actual, expected = np.sort(actual, axis=None), np.sort(expected, axis=None)
        assert np.linalg.norm(actual - expected) <= 0.05 * np.linalg.norm(expected), path


def make_changes():
    def select(rows):
        tags, words = sparse.csr_array(Y[rows]), sparse.csr_array(X[rows])
        return TrainingSet(Encoded(tags, words), tags, None, {})

    return ItemChanges(np.arange(3, 35), select(slice(35, None)), select(slice(3)))


def test_update_ridge_equals_a_float64_refit():
    def solve(x, y):
        inverse = np.linalg.inv(np.float64(x).T @ x + 1.5 * np.eye(9))
        return inverse @ x.T @ y, np.sum(x @ inverse * x, axis=1)

    weights, leverages = solve(X[OLD], Y[OLD])
    params = {"weights": {"tags": np.float16(weights)}, "leverages": np.float32(leverages)}
    gram = incremental.estimate_gram_matrix(sparse.csr_array(X[NEW]), 32)
    actual = incremental.update_ridge(params, gram, 1.5, lambda s: s.items.words, make_changes())
    weights, leverages = solve(X[NEW], Y[NEW])
    np.testing.assert_allclose(actual["weights"]["tags"], weights, atol=1e-3)
    np.testing.assert_allclose(actual["leverages"][32:37], leverages[32:], atol=1e-5)


def test_update_ease_equals_a_float64_refit():
    def solve(tags):
        inverse = np.linalg.inv(np.float64(tags).T @ tags + 10 * np.eye(6))
        return {"weights": np.eye(6) - inverse / np.diag(inverse), "diagonal": np.diag(inverse)}

    changed = sparse.csr_array(np.vstack([Y[35:], Y[:3]]))
    actual = incremental.update_ease(solve(Y[OLD]), changed, np.repeat([1, -1], [5, 3]), np.ones(6))
    for name, expected in solve(Y[NEW]).items():
        np.testing.assert_allclose(actual[name], expected, atol=3e-4)


def test_update_postings_equals_a_new_index():
    index, changes = build_inverted_index(sparse.csr_array(X[OLD].T)), make_changes()
    actual = incremental.update_postings(index, changes.added.items.words, changes)
    for name, expected in build_inverted_index(sparse.csr_array(X[NEW].T)).items():
        np.testing.assert_array_equal(actual[name], expected[: len(actual[name])])


def test_estimated_gram_matrix_has_the_exact_diagonal(monkeypatch):
    monkeypatch.setattr(incremental, "_MAX_GRAM_SAMPLE", 20)
    x = np.column_stack([X, np.arange(40) == 2]).astype(np.float32)  # a column that is not sampled
    actual, expected = incremental.estimate_gram_matrix(sparse.csr_array(x), 35), x.T @ x
    assert np.diag(actual) == pytest.approx(np.diag(expected), rel=1e-5)
    assert np.linalg.norm(actual - expected) < 0.25 * np.linalg.norm(expected)
