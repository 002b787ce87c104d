"""The terms of words, and how much a word counts towards each."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

# How much one word counts towards its prefix, its stem and its exact form.
LEVEL_WEIGHTS = np.array([1, 0.5, 0.5], np.float32)


class WordTerms(NamedTuple):
    """The terms of W distinct words. A term is a string that can be a column of a text vector.

    Attributes:
        terms: the distinct terms.
        level_ids: int32[W, 3], the index in `terms` of each word's prefix, stem and exact form, or
            -1. Each level subdivides the words of the level before it.
        ngram_ids: int32[n-grams], the terms of the unspaced runs and emoji, which have no levels.
        ngram_offsets: int[W + 1], each word's first entry in `ngram_ids`.
        stems: each word's stem.
    """

    terms: list[str]
    level_ids: np.ndarray
    ngram_ids: np.ndarray
    ngram_offsets: np.ndarray
    stems: list[str]

    def list_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the word, the term and the weight of each term of each word."""
        rows, levels = (self.level_ids >= 0).nonzero()
        ngram_rows = np.arange(len(self.level_ids)).repeat(np.diff(self.ngram_offsets))
        return (
            np.concatenate([rows, ngram_rows]),
            np.concatenate([self.level_ids[rows, levels], self.ngram_ids]),
            np.concatenate([LEVEL_WEIGHTS[levels], np.ones(len(ngram_rows), np.float32)]),
        )

    def build_matrix(self) -> sparse.csr_array:
        """Return float32[W, terms], how much each word counts towards each of its own terms."""
        rows, term_ids, weights = self.list_entries()
        shape = (len(self.level_ids), len(self.terms))
        return sparse.csr_array((weights, (rows.astype(np.int32), term_ids)), shape)

    def select_roots(self) -> Self:
        """Return these terms without the stems and forms: only the prefixes and n-grams."""
        return self._replace(level_ids=self.level_ids[:, :1])
