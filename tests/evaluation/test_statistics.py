import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from tagjax.evaluation import statistics

VALUES, UNITS = np.random.default_rng(0).normal(0.08, 1, 400), np.arange(400)


def test_interval_and_p_value_agree_with_t_test():
    expected = stats.ttest_1samp(VALUES, 0)
    (interval,) = statistics.compute_bootstrap_intervals(VALUES[:, None], UNITS)
    np.testing.assert_allclose(interval, expected.confidence_interval(), atol=0.012)
    p_value = statistics.compute_paired_p_value(VALUES, UNITS)
    assert p_value == pytest.approx(expected.pvalue, abs=0.04)


def test_repeated_items_add_no_evidence():
    repeated = statistics.compute_paired_p_value(np.tile(VALUES, 3), np.tile(UNITS, 3))
    assert repeated == statistics.compute_paired_p_value(VALUES, UNITS)


def test_holm_correction_matches_hand_computed_values():
    actual = statistics.apply_holm_correction({"a": 0.01, "b": 0.04, "c": 0.03})
    assert actual == pytest.approx({"a": 0.03, "b": 0.06, "c": 0.06})


def test_macro_f1_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels, predicted = rng.integers(0, 4, 50), rng.integers(1, 5, 50)
    expected = f1_score(labels, predicted, average="macro")
    assert statistics.compute_macro_f1(labels, predicted) == pytest.approx(expected)
