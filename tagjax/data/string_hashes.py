"""Polynomial hashes, with which many substrings are looked up in a few array operations."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from tagjax.data.csr import compute_offsets, expand_rows

HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
_INVERSE_BASE = np.uint64(pow(int(HASH_BASE), -1, 2**64))
# A `HashFilter` has at least 2 ** this many slots for each hash.
_FILTER_EXTRA_BITS = 4


class HashedStrings:
    """S strings with C characters in all. The hash of a string is Σ character[i] · BASE^i mod 2⁶⁴.

    Args:
        characters: uint32[C], the code points.
        offsets: int[S + 1], the position of each string's first character.

    Attributes:
        lengths: int[S].
        hashes: uint64[S].
    """

    def __init__(self, characters: np.ndarray, offsets: np.ndarray) -> None:
        self.characters, self.offsets, self.lengths = (
            characters,
            offsets,
            offsets[1:] - offsets[:-1],
        )
        count = len(self.characters)
        self._inverse_powers = _compute_powers(count + 1, _INVERSE_BASE)
        terms = self.characters * _compute_powers(count)
        self._sums = np.zeros(count + 1, np.uint64)
        terms.cumsum(out=self._sums[1:])
        self.hashes = self.hash_spans(self.offsets[:-1], self.offsets[1:])

    @classmethod
    def from_strings(cls, strings: Sequence[str]) -> Self:
        """Hash `strings`."""
        return cls(*encode_strings(strings))

    def join(self, rows: np.ndarray, offsets: np.ndarray) -> "HashedStrings":
        """Return strings of which the i-th joins the strings `rows[offsets[i]:offsets[i + 1]]`."""
        return HashedStrings(*expand_rows(rows, offsets, self.characters, self.offsets))

    def hash_spans(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return the hash of the characters from each of `starts` up to each of `ends`."""
        return (self._sums[ends] - self._sums[starts]) * self._inverse_powers[starts]

    def hash_prefixes(self, rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the hash of the first `lengths` characters of the strings `rows`."""
        starts = self.offsets[rows]
        return self.hash_spans(starts, starts + lengths)


class HashFilter:
    """A Bloom filter with one hash function. About 5% of absent hashes pass it.

    Args:
        hashes: uint64[H].
    """

    def __init__(self, hashes: np.ndarray) -> None:
        bit_count = len(hashes).bit_length() + _FILTER_EXTRA_BITS
        self._shift = np.uint64(64 - bit_count)
        self._slots = np.zeros(2**bit_count, bool)
        self._slots[self._compute_slots(hashes)] = True

    @classmethod
    def from_bits(cls, bits: np.ndarray) -> "HashFilter":
        """Rebuild a filter from the result of `to_bits`."""
        restored = cls.__new__(cls)
        restored._slots = np.unpackbits(bits).view(bool)
        restored._shift = np.uint64(65 - len(restored._slots).bit_length())
        return restored

    def to_bits(self) -> np.ndarray:
        """Return uint8[slots / 8], the packed slots."""
        return np.packbits(self._slots)

    def check_hashes(self, hashes: np.ndarray) -> np.ndarray:
        """Return bool[hashes], which is False only for hashes that are absent."""
        return self._slots[self._compute_slots(hashes)]

    def _compute_slots(self, hashes: np.ndarray) -> np.ndarray:
        return ((hashes * HASH_BASE) >> self._shift).view(np.int64)


class HashIndex:
    """Finds hashes in a sorted array. A filter rejects most absent ones without a search.

    Args:
        hashes: uint64[H], sorted and distinct.
    """

    def __init__(self, hashes: np.ndarray) -> None:
        self._hashes, self._filter = hashes, HashFilter(hashes)

    def find_indices(self, hashes: np.ndarray) -> np.ndarray:
        """Return int32[hashes], the index of each of the uint64 `hashes`, or -1 if it is absent."""
        (candidates,) = self._filter.check_hashes(hashes).nonzero()
        positions = self._hashes.searchsorted(hashes[candidates])
        is_equal = self._hashes.take(positions, mode="clip") == hashes[candidates]
        indices = np.full(len(hashes), -1, np.int32)
        indices[candidates[is_equal]] = positions[is_equal]
        return indices


def encode_strings(strings: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the code points of all `strings`, uint32[C], and each one's offset, int[S + 1]."""
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    encoded = bytearray("".join(strings), "utf-32-le", "surrogatepass")
    return np.frombuffer(encoded, np.uint32), compute_offsets(lengths)


def _compute_powers(count: int, base: np.uint64 = HASH_BASE) -> np.ndarray:
    """uint64[count], base⁰, base¹, ... mod 2⁶⁴."""
    factors = np.full(count, base)
    factors[:1] = 1
    return factors.cumprod()


def enumerate_ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every pair (i, j) with `starts[i] <= j < ends[i]`, in order, as two arrays."""
    counts = np.maximum(ends - starts, 0)
    rows = np.arange(len(counts)).repeat(counts)
    return rows, np.arange(len(rows)) + (starts + counts - counts.cumsum())[rows]
