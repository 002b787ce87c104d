"""The columns of words, and a table of them for the training words, which most queries repeat."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from tagjax.data.csr import compute_offsets
from tagjax.data.string_hashes import HashIndex, enumerate_ranges
from tagjax.data.text import hash_stems

# A word with more entries is a run of an unspaced script, which may be a whole sentence.
_MAX_ENTRIES_PER_WORD = 8


class WordMap(NamedTuple):
    """How W distinct words count towards the V columns.

    Attributes:
        columns: int32[entries], the columns of all words, in order of word.
        weights: float32[entries], the count that one occurrence of the word adds to the column.
        offsets: int[W + 1], each word's first entry.
        unknown_counts: int[W], 1 for a word whose prefix is unknown, unless it is a compound of
            known words, and for an unspaced run the number of its unknown n-grams.
    """

    columns: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    unknown_counts: np.ndarray

    def list_entries(self, word_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index into `word_ids` and the entry, for each entry of each of those words."""
        return enumerate_ranges(self.offsets[word_ids], self.offsets[word_ids + 1])


@dataclass(frozen=True, eq=False)
class WordTable:
    """The `WordMap` rows of K known words, so that a query analyses only its other words.

    Attributes:
        hashes: uint64[K], the sorted results of `hash_stems`.
        columns: int32[entries].
        weights: float32[entries].
        offsets: int[K + 1], each word's first entry.
    """

    hashes: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def build(cls, words: list[str], word_map: WordMap, mask: np.ndarray) -> Self:
        """Keep the rows of `word_map` for the known `words` that bool[W] `mask` selects."""
        entry_counts = np.diff(word_map.offsets)
        mask = mask & (word_map.unknown_counts == 0) & (entry_counts <= _MAX_ENTRIES_PER_WORD)
        hashes = hash_stems(compress(words, mask.tolist()))
        order = np.argsort(hashes)
        word_ids = np.flatnonzero(mask)[order]
        _, entries = word_map.list_entries(word_ids)
        offsets = compute_offsets(entry_counts[word_ids])
        return cls(hashes[order], word_map.columns[entries], word_map.weights[entries], offsets)

    def map_words(self, words: list[str], analyze: Callable[[list[str]], WordMap]) -> WordMap:
        """Return `analyze(words)`, calling it only for the `words` that the table lacks."""
        indices = self._index.find_indices(hash_stems(words))
        # For the index -1, the range is from the last offset to the first, and so is empty.
        rows, entries = enumerate_ranges(self.offsets[indices], self.offsets[indices + 1])
        columns, weights = self.columns[entries], self.weights[entries]
        unknown_counts = np.zeros(len(words), np.int64)
        (missing,) = (indices < 0).nonzero()
        if len(missing):
            analyzed = analyze([words[index] for index in missing.tolist()])
            unknown_counts[missing] = analyzed.unknown_counts
            rows = np.concatenate([rows, missing.repeat(np.diff(analyzed.offsets))])
            order = rows.argsort(kind="stable")
            rows = rows[order]
            columns = np.concatenate([columns, analyzed.columns])[order]
            weights = np.concatenate([weights, analyzed.weights])[order]
        offsets = rows.searchsorted(np.arange(len(words) + 1))
        return WordMap(columns, weights, offsets, unknown_counts)

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self.hashes)
