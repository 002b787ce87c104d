from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special
from scipy.spatial import distance

import tagjax
from tagjax import TagjaxError, distributions
from tagjax.distributions import LEARNERS, MEASURES, MaxEnt, System, cross_validate

X = np.random.default_rng(0).normal(size=(150, 5))
LINEAR = System(X * [1, 1e3, 1e-3, 1, 0] + 7, special.softmax(X[:, :3], axis=1))
NONLINEAR = System(X, special.softmax(X[:, :1] * X[:, 1:2] * [1, 0, -1], axis=1))


@cache
def compute_cross_validated_kl(name):
    return cross_validate(NONLINEAR, name)["kl"]


def test_measures_match_scipy_and_handle_zero_degrees():
    d, p = np.array([0.5, 0.5, 0, 0]), np.array([0.25, 0.5, 0.25, 0])
    expected = {
        "chebyshev": distance.chebyshev(d, p),
        "clark": (1 / 9 + 1) ** 0.5,
        "canberra": distance.canberra(d, p),
        "kl": 0.5 * np.log(2),
        "cosine": 1 - distance.cosine(d, p),
        "intersection": 0.75,
    }
    actual = {name: float(measure(d, p)) for name, measure in MEASURES.items()}
    assert actual == pytest.approx(expected)


def test_measures_have_finite_gradients_at_zero_degrees_and_exact_predictions():
    d = jnp.array([0.5, 0.5, 0.0])
    predictions = jnp.array([[0.2, 0.7, 0.1], d])
    for name, measure in MEASURES.items():
        gradients = jax.jit(jax.vmap(jax.grad(measure, argnums=1), (None, 0)))(d, predictions)
        assert np.isfinite(gradients).all(), name


def test_maxent_matches_float64_scipy_optimum():
    x, y = (X[:, :4] - X[:, :4].mean(0)) / X[:, :4].std(0), LINEAR.degrees

    def predict_degrees(flat):
        return special.softmax(x @ flat[:12].reshape(4, 3) + flat[12:], axis=1)

    def compute_loss(flat):
        cross_entropy = -np.sum(y * np.log(predict_degrees(flat))) / len(x)
        return cross_entropy + 0.05 / 2 * flat[:12] @ flat[:12]

    actual = distributions.train(LINEAR, "maxent", penalty=0.05).predict(LINEAR.features)
    expected = predict_degrees(optimize.minimize(compute_loss, np.zeros(15)).x)
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_maxent_vmaps_over_penalty():
    def fit_and_predict(penalty):
        learner = MaxEnt(penalty=penalty)
        params = learner.fit_rows(jax.random.key(0), LINEAR.features, LINEAR.degrees, np.ones(150))
        return learner.score(params, LINEAR.features)

    penalties = [0.05, 1.0]
    actual = jax.jit(jax.vmap(fit_and_predict))(np.float32(penalties))
    for predictions, penalty in zip(actual, penalties, strict=True):
        expected = distributions.train(LINEAR, "maxent", penalty=penalty).predict(LINEAR.features)
        np.testing.assert_allclose(predictions, expected, atol=1e-3)


def test_knn_predicts_mean_of_nearest_rows():
    standardised = (X - X.mean(0)) / X.std(0)
    nearest_rows = np.argsort(distance.cdist(standardised[:9], standardised), axis=1)[:, :4]
    actual = distributions.train(NONLINEAR, "knn", neighbours=4).predict(X[:9])
    np.testing.assert_allclose(actual, NONLINEAR.degrees[nearest_rows].mean(1), atol=1e-5)


def test_kernel_fits_nonlinear_data_better_than_maxent():
    assert compute_cross_validated_kl("kernel") < 0.25 * compute_cross_validated_kl("maxent")
    assert compute_cross_validated_kl("knn") < compute_cross_validated_kl("mean")
    assert cross_validate(LINEAR, "maxent")["kl"] < 1e-3


@pytest.mark.parametrize("name", ["maxent", "knn", "mean"])
def test_fit_rows_ignores_targets_of_masked_rows(name):
    learner, row_mask = LEARNERS.create(name), np.float32(np.arange(150) >= 30)

    @jax.jit
    def predict_masked_rows(y):
        return learner.score(learner.fit_rows(jax.random.key(0), X, y, row_mask), X[:30])

    changed = np.where(row_mask[:, None], NONLINEAR.degrees, NONLINEAR.degrees[::-1])
    expected = predict_masked_rows(NONLINEAR.degrees)
    np.testing.assert_allclose(predict_masked_rows(changed), expected, atol=1e-6)


@pytest.mark.parametrize("name", LEARNERS.list_names())
def test_score_composes_with_vmap_and_grad(name):
    predictor = distributions.train(System(X[:9], NONLINEAR.degrees[:9]), name)

    def predict_first_degree(params, row):
        return predictor.learner.score(params, row[None])[0, 0]

    rows = np.float32(X[[0, 20, 21]])  # the first is a training row, at a distance of 0
    compute = jax.vmap(jax.value_and_grad(predict_first_degree, argnums=1), (None, 0))
    values, gradients = jax.jit(compute)(predictor.params, rows)
    np.testing.assert_allclose(values, predictor.predict(rows)[:, 0], atol=1e-4)
    step = 1e-2 * np.eye(5)[0]
    differences = predictor.predict(rows + step) - predictor.predict(rows - step)
    assert np.isfinite(gradients).all()
    np.testing.assert_allclose(gradients[1:, 0], differences[1:, 0] / 2e-2, atol=1e-3)


@pytest.mark.parametrize("name", LEARNERS.list_names())
def test_predictor_for_three_one_hot_rows_survives_save_and_load(name, tmp_path):
    predictor = distributions.train(System(X[:3], [[1, 0, 0], [0, 1, 0], [1, 0, 0]], "abc"), name)
    predictor.save(tmp_path / "model")
    actual = distributions.load(tmp_path / "model").predict(X[:5])
    np.testing.assert_array_equal(actual, predictor.predict(X[:5]))
    assert actual.min() > 9e-7 and actual.sum(1) == pytest.approx(1)
    with pytest.raises(TagjaxError, match="label distribution learner, not a tagger"):
        tagjax.load(tmp_path / "model")


def test_custom_learner_is_saved_only_once_registered(tmp_path, monkeypatch):
    class Custom(distributions.Mean):
        pass

    monkeypatch.setattr(LEARNERS, "_registered", {})
    predictor = distributions.train(LINEAR, Custom())
    with pytest.raises(TagjaxError, match="Register the model Custom"):
        predictor.save(tmp_path / "model")
    LEARNERS.register("custom", Custom)
    predictor.save(tmp_path / "model")
    assert type(distributions.load(tmp_path / "model").learner) is Custom
