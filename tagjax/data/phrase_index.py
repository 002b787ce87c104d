"""Finding many phrases in tokenized text at once."""

from typing import NamedTuple

import numpy as np

from tagjax.data.csr import compute_offsets, expand_rows
from tagjax.data.string_hashes import (
    HASH_BASE,
    HashedStrings,
    HashFilter,
    HashIndex,
    enumerate_ranges,
)
from tagjax.data.text import Tokens


class PhraseMatches(NamedTuple):
    """The index of the first and of the last token, and the key, of each match."""

    first_tokens: np.ndarray
    last_tokens: np.ndarray
    keys: np.ndarray


class PhraseIndex:
    """Maps P phrases to values. A phrase's key is its words, joined without spaces.

    A match is extended by one word at a time while it is a prefix of some key. Strings are compared
    by a polynomial hash, so each extension is a few array operations on all matches.

    Args:
        words: the distinct words of the phrases.
        word_ids: int[tokens], the words of all phrases, in order.
        offsets: int[P + 1], each phrase's first entry in `word_ids`.
        values: int[P].
    """

    def __init__(
        self, words: HashedStrings, word_ids: np.ndarray, offsets: np.ndarray, values: np.ndarray
    ) -> None:
        phrases = words.join(word_ids, offsets)
        nonempty = np.flatnonzero(phrases.lengths)
        order = nonempty[np.argsort(phrases.hashes[nonempty], kind="stable")]
        key_hashes, counts = np.unique(phrases.hashes[order], return_counts=True)
        self._key_hashes, self._keys = key_hashes, HashIndex(key_hashes)
        self._values, self._value_offsets = values[order], compute_offsets(counts)
        rows, lengths = enumerate_ranges(np.ones_like(phrases.lengths), phrases.lengths)
        self._prefixes = HashFilter(phrases.hash_prefixes(rows, lengths))

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "PhraseIndex":
        """Rebuild an index from the result of `to_arrays`."""
        index = cls.__new__(cls)
        index._key_hashes, index._keys = arrays["keys"], HashIndex(arrays["keys"])
        index._values, index._value_offsets = arrays["values"], arrays["value_offsets"]
        index._prefixes = HashFilter.from_bits(arrays["prefixes"])
        return index

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that a model file stores."""
        return {
            "keys": self._key_hashes,
            "values": self._values,
            "value_offsets": self._value_offsets,
            "prefixes": self._prefixes.to_bits(),
        }

    def find_keys(self, hashes: np.ndarray) -> np.ndarray:
        """Return int32[hashes], the key with each hash, or -1."""
        return self._keys.find_indices(hashes)

    def list_values(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of all of `keys`, and int[keys + 1], each key's first value."""
        return expand_rows(keys, np.arange(len(keys) + 1), self._values, self._value_offsets)

    def match_phrases(
        self, strings: HashedStrings, tokens: Tokens, max_words: int
    ) -> PhraseMatches:
        """Find every sequence of two or more tokens within one field that equals a key.

        Args:
            strings: the string to match for each of `tokens.words`.
            tokens: the text.
            max_words: the most tokens in a match.

        Returns:
            The matches.
        """
        word_powers = HASH_BASE ** strings.lengths.view(np.uint64)
        has_next = np.ones(len(tokens.ids) + 1, bool)
        has_next[tokens.offsets - 1] = False
        starts_key = self._prefixes.check_hashes(strings.hashes)
        (first,) = (starts_key[tokens.ids] & has_next[:-1]).nonzero()
        first_words = tokens.ids[first]
        hashes, powers = strings.hashes[first_words], word_powers[first_words]
        steps = [(first[:0], first[:0], hashes[:0])]
        for distance in range(1, max_words):
            if not len(first):
                break
            last = first + distance
            next_words = tokens.ids[last]
            hashes = hashes + powers * strings.hashes[next_words]
            steps.append((first, last, hashes))
            (active,) = (self._prefixes.check_hashes(hashes) & has_next[last]).nonzero()
            first, hashes = first[active], hashes[active]
            powers = powers[active] * word_powers[next_words[active]]
        first, last, hashes = map(np.concatenate, zip(*steps, strict=True))
        keys = self.find_keys(hashes)
        (found,) = (keys >= 0).nonzero()
        return PhraseMatches(first[found], last[found], keys[found])
