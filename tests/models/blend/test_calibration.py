import numpy as np
from scipy import optimize
from sklearn.linear_model import LogisticRegression

from tagjax.models.blend import calibration
from tagjax.models.blend.rebalancing import compute_drop_rates


def test_logistic_regression_matches_scikit_learn():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(300, 4))
    targets = inputs @ [2, -1, 0, 0.5] + rng.logistic(size=300) > 0
    expected = LogisticRegression(alpha=3.0, fit_intercept=False, tol=1e-8).fit(inputs, targets)
    actual = calibration.fit_logistic_regression(inputs, targets, np.zeros(4), penalty=3)
    np.testing.assert_allclose(actual, expected.coef_[0], atol=1e-3)


def test_thresholds_match_an_exhaustive_search():
    rng = np.random.default_rng(0)
    scores = np.float32(0.9 * rng.random((100, 2)))
    hits = rng.random((100, 2)) < scores
    actual = calibration.compute_thresholds(scores, hits, np.arange(100))

    def find_lower_bound(mask):
        count = mask.sum() + 30
        estimate = (hits[mask].sum() + 30 * scores[mask].mean(dtype=float)) / count
        return optimize.brentq(
            lambda p: estimate - p - 1.28 * np.sqrt(p * (1 - p) / count), 0, estimate
        )

    bounds = {score: find_lower_bound(scores >= score) for score in np.sort(scores.ravel())[:-9]}
    for precision, threshold in zip(calibration.PRECISIONS, actual, strict=True):
        precise = [score for score, bound in bounds.items() if bound >= precision]
        lower_bound = max(2 * precision / 3, 2 * precision - 1)
        assert threshold == np.float32(max(min(precise, default=np.inf), lower_bound))
    assert actual[-1] >= 1


def test_repeated_queries_of_an_item_are_no_further_evidence():
    scores, hits = np.full((40, 1), 0.9), np.ones((40, 1), bool)
    assert np.isinf(calibration.compute_thresholds(scores, hits, np.arange(40) // 8)).all()
    assert calibration.compute_thresholds(scores, hits, np.arange(40))[74] == np.float32(0.9)


def test_only_tags_outside_the_long_tail_are_rebalanced():
    counts = np.repeat([1, 2, 3, 4, 5, 20, 500], [100, 50, 30, 20, 10, 6, 1])
    rates = dict(zip(counts, compute_drop_rates(counts), strict=True))
    assert [rates[count] for count in (1, 2, 3, 4)] == [0] * 4
    np.testing.assert_allclose([rates[20], rates[500]], [1 / 20, 1 / 500])
