"""Limiting the influence of extreme feature values."""

from typing import NamedTuple, Self

import numpy as np

_MAX_SAMPLE_SIZE = 500
# The largest deviations that are ignored when a column's spread is estimated: this fraction of
# its distinct values, as long as they belong to at most _MAX_OUTLIER_FRACTION of the items.
_TRIMMED_FRACTION = 0.02
_MAX_OUTLIER_FRACTION = 0.1
_MAX_SPREADS = 4
# Outside 2^±20, sums of squares in float32 approach overflow or underflow.
_MAX_EXPONENT = 20


class FeatureScaler(NamedTuple):
    """Clips each feature to its median ± 4 spreads, and rescales features of extreme magnitude.

    A column's spread is its largest absolute deviation from the median once the most extreme
    values are ignored. It is about 2.3 standard deviations for a normal column and 1 for a binary
    one, so ordinary features pass through unchanged.

    Attributes:
        lower: float32[D], the minimum of each feature.
        upper: float32[D], the maximum of each feature.
        scale: float32[], a power of two that multiplies the clipped features; normally 1.
    """

    lower: np.ndarray
    upper: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> Self | None:
        """Estimate the bounds from at most 500 items.

        Args:
            features: float32[M, D]. A row of NaN or of zeros is missing.

        Returns:
            The scaler, or None if no item has features.
        """
        rows = np.flatnonzero(np.isfinite(features).all(axis=1) & features.any(axis=1))
        if not len(rows):
            return None
        sample = features[np.random.default_rng(0).permutation(rows)[:_MAX_SAMPLE_SIZE]]
        columns = np.array(sample.T, np.float64, order="C")
        medians = np.quantile(columns, 0.5, axis=1, method="lower")
        spreads = _estimate_spreads(np.abs(columns - medians[:, None]))
        _, exponent = np.frexp(np.max(np.abs(medians) + spreads))
        scale = 2.0 ** -np.clip(exponent, -126, 126) if abs(exponent) > _MAX_EXPONENT else 1.0
        limit = np.finfo(np.float32).max
        bounds = medians + np.outer([-_MAX_SPREADS, _MAX_SPREADS], spreads)
        lower, upper = np.clip(bounds, -limit, limit).astype(np.float32)
        return cls(lower, upper, np.array(scale, np.float32))

    def transform(self, features: np.ndarray) -> np.ndarray:
        """Clip and scale features.

        Args:
            features: float32[items, D], NaN where missing.

        Returns:
            A new float32[items, D], in which rows of zeros and NaN values are unchanged.
        """
        clipped = np.clip(features, self.lower, self.upper)
        clipped[~features.any(axis=1)] = 0
        if self.scale != 1:
            clipped *= self.scale
        return clipped


def _estimate_spreads(deviations: np.ndarray) -> np.ndarray:
    """float[D], from the absolute deviations [D, items]."""
    descending = np.sort(deviations, axis=1)[:, ::-1]
    item_count = descending.shape[1]
    # Ranking distinct values makes a repeated sentinel such as 999999 count as one outlier.
    is_new_value = descending[:, 1:] < descending[:, :-1]
    distinct_ranks = np.cumulative_sum(is_new_value, axis=1, dtype=np.int32, include_initial=True)
    trimmed_ranks = np.ceil(_TRIMMED_FRACTION * distinct_ranks[:, -1:])
    trimmed_counts = np.minimum(
        (distinct_ranks < trimmed_ranks).sum(axis=1), int(_MAX_OUTLIER_FRACTION * item_count)
    )
    spreads = descending[np.arange(len(descending)), trimmed_counts]

    # A column that is nearly constant has no spread of its own. A rare binary feature and a lone
    # outlier differ only in their size relative to the other columns.
    largest = descending[:, 0]
    is_rare = np.count_nonzero(descending, axis=1) <= max(_TRIMMED_FRACTION * item_count, 1)
    spreads = np.where(is_rare, 0, np.where(spreads > 0, spreads, largest))
    typical_largest = np.quantile(largest[largest > 0], 0.5, method="lower") if largest.any() else 1
    return np.where(is_rare, spreads.max() or typical_largest, spreads)
