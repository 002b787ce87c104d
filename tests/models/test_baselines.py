import jax
import numpy as np
import pytest
from scipy import sparse

import tagjax
from tagjax import Dataset, TagjaxError
from tagjax.data.batch import Encoded
from tagjax.inference.metrics import compute_selection_score
from tagjax.models import EASE, KNN

KEY = jax.random.key(0)
X = (np.random.default_rng(0).random((150, 30)) < 0.25).astype(np.float32)
DATA = Encoded(sparse.csr_array(X))


@pytest.mark.parametrize(("c", "beta", "gamma"), [(0.0, 0.0, 0.0), (0.3, 0.5, 0.2)])
def test_ease_is_a_ridge_regression_of_each_tag_on_the_others(c, beta, gamma):
    model = EASE(penalty=4, frequency_penalty=c, length_weight=beta, popularity_discount=gamma)
    weights = model.score(model.fit(KEY, DATA)[0], Encoded(sparse.eye_array(30).tocsr()).batch())
    rows = X.sum(axis=1, dtype=float) ** -beta
    rows *= X.sum() / (rows @ X.sum(axis=1))
    for tag in (0, 17):
        others = np.delete(X, tag, axis=1) * np.sqrt(rows)[:, None]
        penalty = np.diag(4 + c * (others**2).sum(axis=0))
        expected = (
            np.linalg.solve(others.T @ others + penalty, others.T @ (X[:, tag] * np.sqrt(rows)))
            / (1 + X[:, tag].sum()) ** gamma
        )
        np.testing.assert_allclose(weights[:, tag], np.insert(expected, tag, 0), atol=1e-5)


def test_ease_selects_the_best_discount():
    def train_ease(discount):
        return tagjax.train(
            tagjax.datasets.sample(), "ease", penalty=9, popularity_discount=discount
        )

    best = max(
        map(train_ease, (0.0, 0.1, 0.2)),
        key=lambda tagger: compute_selection_score(tagger.quality.model),
    )
    assert (train_ease(None).model, train_ease(None).quality) == (best.model, best.quality)


def test_ease_refuses_a_vocabulary_that_would_not_fit():
    data = Encoded(sparse.eye_array(2_000_000, format="csr", dtype=np.float32))
    with pytest.raises(TagjaxError, match=r"2,000,000 tags needs about .* GB.*--min-tag-count"):
        EASE().fit(KEY, data)


def test_ease_rejects_a_singular_gram_matrix():
    with pytest.raises(TagjaxError, match="not positive definite"):
        EASE.preset("plain").prepare_solver(sparse.csr_array(np.ones((3, 4), np.float32)))(1e-9)


def test_knn_equals_a_dense_search():
    model, queries = KNN(neighbours=150, sharpness=2), DATA.take(slice(0, 9))
    actual = jax.jit(model.score)(model.fit(KEY, DATA)[0], queries.batch(12, {"tags": 256}))[:9]
    vectors = X * np.log(151 / (0.5 + X.sum(axis=0)))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    votes = (vectors[:9] @ vectors.T) ** 2
    np.testing.assert_allclose(actual, votes @ X / votes.sum(axis=1, keepdims=True), atol=1e-5)


def test_knn_reads_the_rarest_terms_first():
    tags = [["common", "other"]] * 500 + [["common", "rare", "target"]]
    tagger = tagjax.train(Dataset.from_lists(tags), "knn", budget=32, neighbours=1)
    assert tagger.suggest(["common", "rare"], k=1).tags == ["target"]


@pytest.mark.parametrize("name", ["knn", "clare"])
def test_model_suggests_from_features_alone(name):
    rng = np.random.default_rng(0)
    classes = np.arange(150) % 3
    features = (100 + np.eye(3)[classes] + 0.1 * rng.normal(size=(150, 3))).astype(np.float32)
    features[:5] = np.nan
    data = Dataset.from_lists(
        [[f"t{k}"] for k in classes], features=features, labels=map(str, classes)
    )
    tagger = tagjax.train(data, name)
    result = tagger.suggest(features=[100, 101, 100], k=1)
    assert (result.tags, result.basis) == (["t1"], ["features"])
    with pytest.raises(TagjaxError, match="trained on 3 features"):
        tagger.suggest(features=[1, 2])
