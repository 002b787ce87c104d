"""Tf-idf vectors over hashed terms."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from tagjax.data.csr import build_summed_csr, compute_squared_norms, move_columns, normalize_rows
from tagjax.data.lexicon import Lexicon
from tagjax.data.string_hashes import HashIndex
from tagjax.data.subwords import build_lexicon, find_related_words
from tagjax.data.term_selection import (
    MAX_TERM_COUNT,
    find_uninformative_terms,
    get_min_count,
    select_terms,
)
from tagjax.data.text import TextAnalyzer, Tokens, hash_stems
from tagjax.data.word_table import WordMap, WordTable
from tagjax.data.word_terms import LEVEL_WEIGHTS, WordTerms

# The least frequency of a required word in the lexicon, which omits some words of a single item.
_LABEL_FREQUENCY = 2


class TextVectors(NamedTuple):
    """The text of some items.

    Attributes:
        words: float32[items, V], the tf-idf of the known terms, at unit length.
        known_fractions: float32[items], the known terms' part of the squared length that the vector
            would have if each unknown word had the highest idf. It is 1 for an empty text.
    """

    words: sparse.csr_array
    known_fractions: np.ndarray


@dataclass(frozen=True, eq=False)
class TfidfVectorizer:
    """Maps tokens to log(1 + count) · idf at unit length, where idf = 1 + log((1 + M) / (1 + df)).

    M is the number of training items, and df the number of them that contain the term.

    Attributes:
        analyzer: how text is split into terms.
        stem_hashes: uint64[V], the hash of each column's term. The terms are not kept.
        idf: float32[V].
        lexicon: the hashed training words, whose values are the columns of their prefix and stem;
            None if the analyzer has no `subwords`.
        word_table: the columns of the words that several training items have; None in format 1.
    """

    analyzer: TextAnalyzer
    stem_hashes: np.ndarray
    idf: np.ndarray
    lexicon: Lexicon | None = None
    word_table: WordTable | None = None

    @classmethod
    def fit(
        cls,
        analyzer: TextAnalyzer,
        tokens: Tokens,
        tags: sparse.csr_array | None = None,
        required_words: Sequence[str] = (),
    ) -> tuple[Self, TextVectors]:
        """Select the terms of the training items and compute their idf.

        Args:
            analyzer: the analyzer that produced `tokens`.
            tokens: the training items.
            tags: binary [items, N]. If given, a frequent stem or form gets a column only if it
                predicts other tags than the other words with its prefix.
            required_words: case-folded words whose prefixes and n-grams get columns even if no
                item has them.

        Returns:
            The vectorizer, and the vectors of the training items.
        """
        words = list(dict.fromkeys([*tokens.words, *required_words]))
        is_required = np.fromiter(map(set(required_words).__contains__, words), bool, len(words))
        terms = analyzer.list_terms(words)
        word_counts = _count_words(analyzer, tokens._replace(words=words))
        term_counts = word_counts @ terms.build_matrix()
        item_count, min_count = word_counts.shape[0], get_min_count(word_counts.shape[0])
        frequencies = np.bincount(term_counts.indices, minlength=len(terms.terms))
        is_selected = select_terms(terms, frequencies, min_count, analyzer.stem_length)
        if tags is not None:
            is_selected &= ~find_uninformative_terms(terms, term_counts, tags, is_selected)
        is_selected[terms.select_roots().build_matrix()[is_required].indices] = True

        empty = cls(analyzer, np.empty(0, np.uint64), np.empty(0, np.float32))
        term_columns = np.full(len(terms.terms), -1, np.int32)
        idf = compute_idf(frequencies, item_count)
        vectorizer, term_columns = empty._append_terms(terms, term_columns, is_selected, idf)
        word_frequencies = _gather(frequencies, terms.level_ids[:, 1], 0)
        word_frequencies[word_frequencies < min_count] = 0
        word_frequencies = np.maximum(word_frequencies, _LABEL_FREQUENCY * is_required)
        vectorizer = vectorizer._append_words(words, terms, term_columns, word_frequencies)
        word_map = vectorizer._build_word_map(words, terms, term_columns)
        is_shared = np.bincount(word_counts.indices, minlength=len(words)) > 1
        vectorizer = replace(vectorizer, word_table=WordTable.build(words, word_map, is_shared))
        parts = word_counts.data, word_counts.indices, word_counts.indptr
        return vectorizer, vectorizer._compute_vectors(*parts, word_map)

    def extend(self, tokens: Tokens, item_count: int) -> Self:
        """Append columns for the words of new items. Existing columns keep their index and idf.

        A known prefix gets no new stem or form, because the earlier items would lack it.

        Args:
            tokens: the new items.
            item_count: the number of earlier and new items, for the idf.

        Returns:
            A new vectorizer, or this one if it has twice `MAX_TERM_COUNT` columns.
        """
        if len(self.idf) >= 2 * MAX_TERM_COUNT:
            return self
        terms = self.analyzer.list_terms(tokens.words)
        term_counts = _count_words(self.analyzer, tokens) @ terms.build_matrix()
        frequencies = np.bincount(term_counts.indices, minlength=len(terms.terms))
        term_columns = self.find_term_columns(terms.terms)
        has_prefix = _gather(term_columns, terms.level_ids[:, 0], -1) >= 0
        is_selected = select_terms(terms, frequencies, 1, self.analyzer.stem_length)
        is_selected &= term_columns < 0
        known_level_ids = terms.level_ids[has_prefix]
        is_selected[known_level_ids[known_level_ids >= 0]] = False
        idf = compute_idf(frequencies, item_count)
        vectorizer, term_columns = self._append_terms(terms, term_columns, is_selected, idf)
        word_frequencies = _gather(frequencies, terms.level_ids[:, 1], 0) * ~has_prefix
        return vectorizer._append_words(tokens.words, terms, term_columns, word_frequencies)

    def transform(self, tokens: Tokens) -> TextVectors:
        """Return the tf-idf vectors of `tokens`. Unknown terms are skipped."""
        weights = tokens.compute_weights(self.analyzer.title_weight)
        word_map = self.map_words(tokens.words)
        return self._compute_vectors(weights, tokens.ids, tokens.offsets[::2], word_map)

    def map_words(self, words: list[str]) -> WordMap:
        """Return the columns of the terms and of the known parts of distinct case-folded words."""
        if self.word_table is None:
            return self._analyze_words(words)
        return self.word_table.map_words(words, self._analyze_words)

    def count_stems(self, tokens: Tokens) -> sparse.csr_array:
        """Return float32[items, V], the title-weighted counts of the columns of `find_columns`."""
        terms = self.analyzer.list_terms(tokens.words)
        term_columns = self.find_term_columns(terms.terms)
        stem_ids = _select_stem_terms(terms, term_columns)[:, None]
        return self._count_roots(tokens, terms._replace(level_ids=stem_ids), term_columns)

    def count_prefixes(self, tokens: Tokens) -> sparse.csr_array:
        """Return float32[items, V], the title-weighted count of each known prefix and n-gram."""
        terms = self.analyzer.list_terms(tokens.words)
        return self._count_roots(tokens, terms, self.find_term_columns(terms.terms))

    def find_columns(self, words: list[str]) -> np.ndarray:
        """Return int32[words], the column of each word's stem, else of its prefix, else -1."""
        terms = self.analyzer.list_terms(words)
        term_columns = self.find_term_columns(terms.terms)
        return _gather(term_columns, _select_stem_terms(terms, term_columns), -1)

    def find_term_columns(self, terms: list[str]) -> np.ndarray:
        """Return int32[terms], the column of each term, or -1 if it is unknown."""
        order, index = self._hash_index
        return _gather(order, index.find_indices(hash_stems(terms)), -1)

    def to_arrays(self) -> dict[str, Any]:
        """Return the nested arrays from which `from_arrays` rebuilds this."""
        arrays: dict[str, Any] = {"stem_hashes": self.stem_hashes, "idf": self.idf}
        tables = {"lexicon": self.lexicon, "word_table": self.word_table}
        arrays |= {name: asdict(table) for name, table in tables.items() if table is not None}
        return arrays

    @classmethod
    def from_arrays(cls, analyzer: TextAnalyzer, arrays: dict[str, Any]) -> Self:
        """Rebuild a vectorizer from its `analyzer` and the result of `to_arrays`."""
        lexicon = Lexicon(**arrays["lexicon"]) if "lexicon" in arrays else None
        word_table = WordTable(**arrays["word_table"]) if "word_table" in arrays else None
        return cls(analyzer, arrays["stem_hashes"], arrays["idf"], lexicon, word_table)

    @cached_property
    def _hash_index(self) -> tuple[np.ndarray, HashIndex]:
        order = np.argsort(self.stem_hashes).astype(np.int32)
        return order, HashIndex(self.stem_hashes[order])

    @cached_property
    def _max_idf(self) -> float:
        return float(self.idf.max(initial=1))

    def _analyze_words(self, words: list[str]) -> WordMap:
        terms = self.analyzer.list_terms(words)
        return self._build_word_map(words, terms, self.find_term_columns(terms.terms))

    def _append_terms(
        self, terms: WordTerms, term_columns: np.ndarray, is_selected: np.ndarray, idf: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """A vectorizer with the selected terms in alphabetical order, and each term's column."""
        term_ids = sorted(np.flatnonzero(is_selected).tolist(), key=terms.terms.__getitem__)
        hashes = hash_stems(terms.terms[term_id] for term_id in term_ids)
        term_columns = term_columns.copy()
        term_columns[term_ids] = len(self.idf) + np.arange(len(term_ids))
        vectorizer = replace(
            self,
            stem_hashes=np.concatenate([self.stem_hashes, hashes]),
            idf=np.concatenate([self.idf, idf[term_ids]]),
        )
        return vectorizer, term_columns

    def _append_words(
        self, words: list[str], terms: WordTerms, term_columns: np.ndarray, frequencies: np.ndarray
    ) -> Self:
        """A vectorizer whose lexicon also has the words with a positive frequency."""
        if not self.analyzer.subwords:
            return self
        columns = _gather(term_columns, terms.level_ids[:, :2], -1)
        lexicon = build_lexicon(words, terms, columns, frequencies)
        return replace(self, lexicon=self.lexicon.merge(lexicon) if self.lexicon else lexicon)

    def _count_roots(
        self, tokens: Tokens, terms: WordTerms, term_columns: np.ndarray
    ) -> sparse.csr_array:
        roots = move_columns(terms.select_roots().build_matrix(), term_columns, len(self.idf))
        return (_count_words(self.analyzer, tokens) @ roots).sorted_indices()

    def _build_word_map(
        self, words: list[str], terms: WordTerms, term_columns: np.ndarray
    ) -> WordMap:
        rows, term_ids, weights = terms.list_entries()
        columns = term_columns[term_ids]
        is_unknown_root = (columns < 0) & (weights == 1)
        unknown_counts = np.bincount(rows[is_unknown_root], minlength=len(words))
        if self.lexicon is not None:
            has_prefix = _gather(term_columns, terms.level_ids[:, 0], -1) >= 0
            related = find_related_words(self.lexicon, words, terms, has_prefix)
            unknown_counts[related.explained_rows] = 0
            rows = np.concatenate([rows, related.rows.repeat(2)])
            columns = np.concatenate([columns, self.lexicon.values[related.entries].ravel()])
            weights = np.concatenate(
                [weights, np.outer(related.weights, LEVEL_WEIGHTS[:2]).ravel()]
            )
        # Of a word's entries in one column, the first has the largest weight.
        (known,) = (columns >= 0).nonzero()
        _, first = np.unique(rows[known] * len(self.idf) + columns[known], return_index=True)
        kept = known[first]
        offsets = rows[kept].searchsorted(np.arange(len(words) + 1))
        return WordMap(columns[kept], weights[kept], offsets, unknown_counts)

    def _compute_vectors(
        self, counts: np.ndarray, word_ids: np.ndarray, offsets: np.ndarray, word_map: WordMap
    ) -> TextVectors:
        """The vectors for the CSR parts of the word counts [items, W], which may repeat a word."""
        indices, entries = word_map.list_entries(word_ids)
        values, columns = word_map.weights[entries] * counts[indices], word_map.columns[entries]
        vectors = build_summed_csr(values, columns, indices.searchsorted(offsets), len(self.idf))
        vectors.data = np.log1p(vectors.data) * self.idf[vectors.indices]

        known = compute_squared_norms(vectors)
        unknown = _sum_unknown_squares(counts, word_ids, offsets, word_map) * self._max_idf**2
        known_fractions = 1 - unknown / np.maximum(known + unknown, 1e-9)
        return TextVectors(normalize_rows(vectors), known_fractions.astype(np.float32))


def compute_idf(frequencies: np.ndarray, item_count: int) -> np.ndarray:
    """Return float32 1 + log((1 + item_count) / (1 + frequencies))."""
    return (np.log((1 + item_count) / (1 + frequencies)) + 1).astype(np.float32)


def _sum_unknown_squares(
    counts: np.ndarray, word_ids: np.ndarray, offsets: np.ndarray, word_map: WordMap
) -> np.ndarray:
    """float64[items], Σ log(1 + count)² over the unknown words and n-grams of each item."""
    (indices,) = word_map.unknown_counts[word_ids].nonzero()
    word_count = len(word_map.unknown_counts)
    pairs = (offsets.searchsorted(indices, side="right") - 1) * word_count + word_ids[indices]
    pairs, pair_indices = np.unique(pairs, return_inverse=True)
    squares = np.log1p(np.bincount(pair_indices, counts[indices])) ** 2
    squares *= word_map.unknown_counts[pairs % word_count]
    return np.bincount(pairs // word_count, squares, len(offsets) - 1)


def _count_words(analyzer: TextAnalyzer, tokens: Tokens) -> sparse.csr_array:
    """float32[items, W], the title-weighted count of each of the W distinct words."""
    weights = tokens.compute_weights(analyzer.title_weight)
    return build_summed_csr(weights, tokens.ids, tokens.offsets[::2], len(tokens.words))


def _select_stem_terms(terms: WordTerms, term_columns: np.ndarray) -> np.ndarray:
    """int32[W], the term id of each word's stem if that is a column, else of its prefix."""
    prefixes, stems, _ = terms.level_ids.T
    return np.where(_gather(term_columns, stems, -1) >= 0, stems, prefixes)


def _gather(values: np.ndarray, indices: np.ndarray, default: int) -> np.ndarray:
    """`values[indices]`, with `default` where the index is -1."""
    gathered = np.full(indices.shape, default, values.dtype)
    gathered[indices >= 0] = values[indices[indices >= 0]]
    return gathered
