"""A label distribution data set: features X and, for each row, degrees Y that sum to 1."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from tagjax.errors import TagjaxError

# Wide enough for degrees that were rounded to three or four decimals.
SUM_TOLERANCE = 2e-3


@dataclass(frozen=True, eq=False)
class System:
    """Features with a label distribution for each row, validated on construction.

    Attributes:
        features: float32[rows, features]. Any dense or sparse array is converted.
        degrees: float32[rows, labels]. Each row must be non-negative and sum to 1 within 0.002; it
            is then normalised exactly.
        label_names: one name for each label; "1", "2", ... by default.
        feature_names: the features' column headers, by which `Predictor.predict` finds them in a
            table. Empty if the features are known only by position.
        name: the name of the source, for messages.
    """

    features: np.ndarray
    degrees: np.ndarray
    label_names: Sequence[str] = ()
    feature_names: Sequence[str] = ()
    name: str = "data"

    def __post_init__(self) -> None:
        features, degrees = to_matrix(self.features, "features"), to_matrix(self.degrees, "degrees")
        if len(features) != len(degrees):
            raise TagjaxError(
                f"features has {len(features):,} rows, but degrees has {len(degrees):,}."
            )
        default_names = range(1, degrees.shape[1] + 1)
        label_names = [str(name) for name in list(self.label_names) or default_names]
        feature_names = [str(name) for name in self.feature_names]
        _validate_names("label_names", label_names, degrees.shape[1])
        if feature_names:
            _validate_names("feature_names", feature_names, features.shape[1])
        _validate_non_negative(degrees, label_names)
        sums = degrees.sum(axis=1, keepdims=True)
        invalid_rows = np.flatnonzero(np.abs(sums - 1) > SUM_TOLERANCE)
        if invalid_rows.size:
            row = invalid_rows[0]
            raise TagjaxError(
                f"The degrees of row {row + 1} sum to {sums[row, 0]:g}, not 1. To divide each row "
                "by its sum, use --normalise, or System.from_counts in Python."
            )
        object.__setattr__(self, "features", features)
        object.__setattr__(self, "degrees", degrees / sums)
        object.__setattr__(self, "label_names", label_names)
        object.__setattr__(self, "feature_names", feature_names)

    @classmethod
    def from_counts(
        cls,
        features: Any,
        counts: Any,
        label_names: Sequence[str] = (),
        feature_names: Sequence[str] = (),
        name: str = "data",
    ) -> Self:
        """Create a system by dividing each row of `counts` by its sum.

        Args:
            features: [rows, features].
            counts: non-negative [rows, labels], such as the number of votes for each label.
            label_names: see `System`.
            feature_names: see `System`.
            name: see `System`.

        Returns:
            The system.

        Raises:
            TagjaxError: if a count is negative, or a row has only zeros.
        """
        counts = to_matrix(counts, "counts")
        _validate_non_negative(counts, label_names)
        sums = counts.sum(axis=1, keepdims=True)
        if not sums.all():
            raise TagjaxError(
                f"The counts of row {sums.argmin() + 1} are all zero, so it has no distribution. "
                "Remove the row."
            )
        return cls(features, counts / sums, label_names, feature_names, name)

    def __len__(self) -> int:
        return len(self.degrees)


def to_matrix(values: Any, name: str) -> np.ndarray:
    """Convert to a finite, non-empty float32 matrix.

    Args:
        values: a dense or sparse array, or a list of rows.
        name: the parameter's name, for messages.

    Returns:
        float32[rows, columns].
    """
    try:
        with np.errstate(over="ignore"):
            matrix = np.asarray(values.toarray() if sparse.issparse(values) else values, np.float32)
    except (ValueError, TypeError) as error:
        raise TagjaxError(f"{name} must be a rectangular array of numbers: {error}") from error
    if matrix.ndim != 2 or not matrix.size:
        raise TagjaxError(f"{name} must be a non-empty [rows, columns] array, not {matrix.shape}.")
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise TagjaxError(
            f"Row {row + 1}, column {column + 1} of {name} is {matrix[row, column]} in float32. "
            "Every value must be finite."
        )
    return matrix


def _validate_names(parameter: str, names: Sequence[str], column_count: int) -> None:
    if len(names) != column_count:
        raise TagjaxError(f"{parameter} has {len(names)} names for {column_count} columns.")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise TagjaxError(f"{parameter} must be distinct, but {count} columns are called {name!r}.")


def _validate_non_negative(degrees: np.ndarray, label_names: Sequence[str]) -> None:
    if (degrees < 0).any():
        row, column = np.argwhere(degrees < 0)[0].tolist()
        label = label_names[column] if column < len(label_names) else str(column + 1)
        raise TagjaxError(
            f"Row {row + 1} has the negative degree {degrees[row, column]:g} for the label "
            f"{label!r}. Degrees must be at least 0."
        )
