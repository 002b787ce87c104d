"""Confidence intervals and paired tests over test items.

An item can be tested several times, in different splits or with different tags hidden. Those
results are not independent, so they are resampled together: `units` gives each result's item,
numbered from 0 without gaps.
"""

from collections.abc import Iterator, Mapping

import numpy as np

_RESAMPLE_COUNT = 2_000
MIN_P_VALUE = 1 / (_RESAMPLE_COUNT + 1)
_MAX_CHUNK_ELEMENTS = 2**22
_CALIBRATION_BIN_COUNT = 10


def compute_bootstrap_intervals(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Compute 95% percentile bootstrap intervals of column means, resampling whole units.

    All columns share one matrix product, which is faster than `scipy.stats.bootstrap`.

    Args:
        values: float[results, metrics].
        units: int[results].

    Returns:
        float[metrics, 2], the lower and upper bounds.
    """
    unit_sizes = np.bincount(units)
    unit_sums = np.stack([np.bincount(units, column) for column in values.T], axis=1)
    unit_count = len(unit_sizes)
    rng = np.random.default_rng(0)
    means = []
    for chunk_size in _iterate_chunk_sizes(unit_count):
        draws = rng.integers(0, unit_count, (chunk_size, unit_count))
        flat_draws = draws + unit_count * np.arange(chunk_size)[:, None]
        draw_counts = np.bincount(flat_draws.ravel(), minlength=draws.size)
        weights = draw_counts.reshape(draws.shape).astype(float)
        means.append(weights @ unit_sums / (weights @ unit_sizes)[:, None])
    return np.quantile(np.concatenate(means), [0.025, 0.975], axis=0).T


def compute_paired_p_value(differences: np.ndarray, units: np.ndarray) -> float:
    """Test whether the mean difference is 0, by flipping the signs of whole units at random.

    Args:
        differences: float[results], one model's metric minus another's.
        units: int[results].

    Returns:
        The two-sided p-value, at least `MIN_P_VALUE`.
    """
    unit_sums = np.bincount(units, differences)
    observed = abs(unit_sums.sum()) - 1e-9  # a tie counts as extreme despite rounding
    rng = np.random.default_rng(0)
    extreme_count = 0
    for chunk_size in _iterate_chunk_sizes(len(unit_sums)):
        signs = rng.integers(0, 2, (chunk_size, len(unit_sums))) * 2.0 - 1
        extreme_count += int(np.sum(np.abs(signs @ unit_sums) >= observed))
    return (extreme_count + 1) / (_RESAMPLE_COUNT + 1)


def apply_holm_correction(p_values: Mapping[str, float]) -> dict[str, float]:
    """Correct p-values for multiple comparisons with Holm's step-down method.

    Args:
        p_values: the uncorrected p-value of each hypothesis.

    Returns:
        The corrected values. The i-th smallest of m, counted from 0, is multiplied by m − i.
    """
    corrected = {}
    running_maximum = 0.0
    for index, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        scaled = min(1.0, (len(p_values) - index) * p_values[name])
        running_maximum = max(running_maximum, scaled)
        corrected[name] = running_maximum
    return corrected


def compute_macro_f1(expected: np.ndarray, predicted: np.ndarray) -> float:
    """Compute the mean F1 over the labels that occur in either argument.

    Args:
        expected: int[items], the true labels.
        predicted: int[items].

    Returns:
        The mean over labels of 2 · true positives / (true count + predicted count).
    """
    labels, indices = np.unique(np.concatenate([expected, predicted]), return_inverse=True)
    correct_indices = indices[: len(expected)][expected == predicted]
    true_positives = np.bincount(correct_indices, minlength=len(labels))
    return float(np.mean(2 * true_positives / np.bincount(indices)))


def compute_calibration_error(scores: np.ndarray, hits: np.ndarray) -> float:
    """Compute the expected calibration error (ECE) over ten score bins of equal width.

    Args:
        scores: float[n], predicted probabilities.
        hits: bool[n], the outcomes.

    Returns:
        The sum over bins of |Σ hits − Σ scores|, divided by n.
    """
    bins = np.minimum((scores * _CALIBRATION_BIN_COUNT).astype(int), _CALIBRATION_BIN_COUNT - 1)
    return float(np.abs(np.bincount(bins, hits - scores)).sum() / max(len(scores), 1))


def _iterate_chunk_sizes(unit_count: int) -> Iterator[int]:
    """Split the resamples into chunks, to bound memory."""
    size = max(_MAX_CHUNK_ELEMENTS // unit_count, 1)
    return (min(size, _RESAMPLE_COUNT - start) for start in range(0, _RESAMPLE_COUNT, size))
