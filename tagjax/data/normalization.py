"""Normalization: which spellings denote the same tag."""

import unicodedata
from collections.abc import Sequence

import numpy as np

_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"


def trim_spelling(spelling: str) -> str:
    """Remove whitespace and zero-width characters from both ends of `spelling`."""
    return spelling.strip().strip(_INVISIBLE).strip()


def normalize_key(spelling: str) -> str:
    """Return a key that is independent of the case, outer space and Unicode form of `spelling`."""
    if spelling.isascii():
        return spelling.strip().lower()
    return unicodedata.normalize(
        "NFKC", unicodedata.normalize("NFKC", trim_spelling(spelling)).casefold()
    )


def merge_variants(spellings: Sequence[str], counts: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Merge the spellings that have the same key, and name each group by its most frequent one.

    Args:
        spellings: S strings.
        counts: int[S], how often each occurs.

    Returns:
        The names, and int32[S], each spelling's index among them or -1 if it is blank. The names
        are sorted by key, so that a tie between scores does not favour frequent tags.
    """
    trimmed = [trim_spelling(spelling) for spelling in spellings]
    total_counts: dict[str, int] = {}
    for spelling, count in zip(trimmed, counts.tolist(), strict=True):
        total_counts[spelling] = total_counts.get(spelling, 0) + count
    keys = {spelling: normalize_key(spelling) for spelling in total_counts}
    names: dict[str, str] = {}
    for spelling, key in keys.items():
        if key and (key not in names or total_counts[spelling] > total_counts[names[key]]):
            names[key] = spelling
    key_indices = {key: index for index, key in enumerate(sorted(names))}
    indices = np.array([key_indices.get(keys[spelling], -1) for spelling in trimmed], np.int32)
    return [names[key] for key in key_indices], indices
