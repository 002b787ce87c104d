"""Validating the arguments of `Tagger.suggest`, and building a one-item `Dataset` from them."""

import math
import re
from collections.abc import Container, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from tagjax.data.dataset import Dataset
from tagjax.data.normalization import normalize_key
from tagjax.errors import TagjaxError

_DELIMITER = re.compile(r"([,;|，；、])")
_MAX_DELIMITERS_PER_TAG = 4


def build_query(
    known_keys: Container[str], tags: Any, title: Any, text: Any, label: Any, features: Any
) -> Dataset:
    """Build the item that `Tagger.suggest` scores.

    Args:
        known_keys: the model's normalized tag names.
        tags: a string of delimited tags, or an iterable of tags.
        title: a string. Like every other argument, it is missing if None or NaN.
        text: a string.
        label: a string or an integer.
        features: a sequence of finite numbers.

    Returns:
        A `Dataset` of one item.

    Raises:
        TagjaxError: an argument has another type.
    """
    return Dataset.from_lists(
        [parse_tags(tags, known_keys)],
        titles=[_parse_string("title", title)],
        texts=[_parse_string("text", text)],
        labels=[_parse_string("label", label)],
        features=None if _is_missing(features) else _parse_features(features),
    )


def check_count(name: str, value: Any) -> None:
    """Raise a `TagjaxError` unless `value`, the argument `name`, is a positive integer."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise TagjaxError(f"{name} must be an integer of at least 1, not {value!r}.")


def check_min_score(min_score: Any, is_probability: bool) -> None:
    """Validate a `min_score` argument.

    Args:
        min_score: None or a finite number.
        is_probability: whether the model's scores are probabilities, which lie in [0, 1].

    Raises:
        TagjaxError: `min_score` is invalid.
    """
    if min_score is None:
        return
    if isinstance(min_score, bool) or not (
        isinstance(min_score, Real) and math.isfinite(min_score)
    ):
        raise TagjaxError(f"min_score must be a finite number, not {min_score!r}.")
    if is_probability and not 0 <= float(min_score) <= 1:
        raise TagjaxError(f"min_score must be a probability, between 0 and 1, not {min_score}.")


def _is_missing(value: Any) -> bool:
    """pandas represents an empty cell as NaN or as `pandas.NA`."""
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ == "NAType"


def _parse_string(name: str, value: Any) -> str:
    if _is_missing(value):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)  # pandas stores an integer column that has empty cells as floats
    if isinstance(value, str | Real):
        return str(value)
    raise TagjaxError(f"{name} must be a string, not the {type(value).__name__} {value!r:.60}.")


def parse_tags(tags: Any, known_keys: Container[str]) -> list[str]:
    """Return the list that `tags` gives; it and `known_keys` are as in `build_query`."""
    if _is_missing(tags):
        return []
    if isinstance(tags, str):
        return _split_tags(tags, known_keys)
    if isinstance(tags, bytes | Mapping) or not isinstance(tags, Iterable):
        raise TagjaxError(
            "tags must be a list of strings or one comma-separated string, not the "
            f"{type(tags).__name__} {tags!r:.60}."
        )
    return [_parse_string("Each element of tags", tag) for tag in tags]


def _split_tags(text: str, known_keys: Container[str]) -> list[str]:
    """Split at commas, semicolons and bars, except inside a known tag such as "Smith, John"."""
    parts = _DELIMITER.split(text)  # the delimiters are at the odd indices
    tags, start = [], 0
    while start < len(parts):
        end = min(start + 2 * _MAX_DELIMITERS_PER_TAG + 1, len(parts))
        while end > start + 1 and normalize_key("".join(parts[start:end])) not in known_keys:
            end -= 2
        tags.append("".join(parts[start:end]))
        start = end + 1
    return tags


def _parse_features(features: Any) -> np.ndarray:
    try:
        with np.errstate(over="ignore"):
            vector = np.asarray(features, np.float32).reshape(1, -1)
    except (TypeError, ValueError):
        raise TagjaxError(f"features must be a list of numbers, not {features!r:.60}.") from None
    if not np.isfinite(vector).all():
        raise TagjaxError("features contains NaN or infinity. Give finite numbers.")
    return vector
