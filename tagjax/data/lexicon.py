"""A table of hashed words and affixes, in which the parts of other words are looked up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from zlib import crc32

import numpy as np

PREFIX_LENGTHS = (4, 5)
SUFFIX_LENGTH = 6
MIN_TYPO_LENGTH = 6
# An affix stands for its most frequent word if that has at least this fraction of its occurrences.
_MIN_AFFIX_PURITY = 0.25
_MAX_CORRECTION_COUNT = 10_000


@dataclass(frozen=True, eq=False)
class Lexicon:
    """Maps L keys to known words. It stores the CRC-32 of each key, not the key.

    A key is a folded word, a prefix such as "rech-", a suffix such as "-chnung", or a word without
    one letter, such as "~rechnng".

    Attributes:
        hashes: uint32[L], distinct.
        values: int32[L, ...], what each key's word maps to.
        frequencies: int32[L], the number of items with that word.
    """

    hashes: np.ndarray
    values: np.ndarray
    frequencies: np.ndarray

    @classmethod
    def build(cls, words: Sequence[str], values: np.ndarray, frequencies: np.ndarray) -> Self:
        """Index words, their affixes, and the deletions of the 10,000 most frequent ones.

        Args:
            words: W folded words. Of equal ones, the most frequent is kept.
            values: int32[W, ...], what each word maps to.
            frequencies: int[W], at least 1.

        Returns:
            The lexicon.
        """
        # In descending order of frequency, so that the first row with a key is the one to keep.
        rows_by_word: dict[str, int] = {}
        for row in np.argsort(-frequencies, kind="stable").tolist():
            rows_by_word.setdefault(words[row], row)
        entries = list(rows_by_word.items())
        correctable = [entry for entry in entries if len(entry[0]) >= MIN_TYPO_LENGTH]
        entries += _select_affixes(entries, frequencies.tolist())
        for word, row in correctable[:_MAX_CORRECTION_COUNT]:
            entries += [("~" + deletion, row) for deletion in _list_deletions(word)]
        hashes = np.array([crc32(key.encode()) for key, _ in entries], np.uint32)
        _, first = np.unique(hashes, return_index=True)
        rows = np.array([row for _, row in entries], np.int64)[first]
        return cls(hashes[first], values[rows], frequencies[rows].astype(np.int32))

    def merge(self, other: "Lexicon") -> "Lexicon":
        """Return this lexicon with the keys of `other` that it lacks."""
        is_new = ~np.isin(other.hashes, self.hashes, assume_unique=True)
        return Lexicon(
            np.concatenate([self.hashes, other.hashes[is_new]]),
            np.concatenate([self.values, other.values[is_new]]),
            np.concatenate([self.frequencies, other.frequencies[is_new]]),
        )

    def find_entry(self, key: str) -> int:
        """Return the index of `key`, or -1."""
        return self._entries.get(crc32(key.encode()), -1)

    def get_frequency(self, entry: int) -> int:
        """Return the frequency of the word of `entry`, and 0 for -1."""
        return self.frequencies.item(entry) if entry >= 0 else 0

    def find_correction(self, word: str) -> int:
        """Find the most frequent word that equals `word` after at most one deletion from each.

        That covers an inserted, omitted or replaced letter, and two transposed letters.

        Args:
            word: a folded word of at least `MIN_TYPO_LENGTH` letters. Its first letter is kept.

        Returns:
            The entry, or -1.
        """
        deletions = _list_deletions(word)
        keys = ["~" + word, *deletions, *["~" + deletion for deletion in deletions]]
        entries = map(self._entries.get, map(crc32, map(str.encode, keys)))
        return max([e for e in entries if e is not None], key=self.get_frequency, default=-1)

    @cached_property
    def _entries(self) -> dict[int, int]:
        return dict(zip(self.hashes.tolist(), range(len(self.hashes)), strict=True))


def _list_deletions(word: str) -> list[str]:
    return [word[:index] + word[index + 1 :] for index in range(1, len(word))]


def _select_affixes(
    entries: list[tuple[str, int]], frequencies: list[int]
) -> list[tuple[str, int]]:
    """The prefixes and suffixes in which one word dominates, each with that word's row."""
    affixes = [("-" + word[-SUFFIX_LENGTH:], row) for word, row in entries if word[SUFFIX_LENGTH:]]
    for length in PREFIX_LENGTHS:
        affixes += [(word[:length] + "-", row) for word, row in entries if word[length:]]
    first_rows = dict(reversed(affixes))
    totals = dict.fromkeys(first_rows, 0)
    for affix, row in affixes:
        totals[affix] += frequencies[row]
    return [
        (affix, row)
        for affix, row in first_rows.items()
        if frequencies[row] >= _MIN_AFFIX_PURITY * totals[affix]
    ]
