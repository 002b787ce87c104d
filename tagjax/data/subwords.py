"""The known words that a word is counted as, beside its own terms."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from tagjax.data.folding import expand_digraphs, fold_marks
from tagjax.data.lexicon import MIN_TYPO_LENGTH, PREFIX_LENGTHS, SUFFIX_LENGTH, Lexicon
from tagjax.data.text import is_code
from tagjax.data.word_terms import WordTerms

PART_WEIGHT = 0.5
# A part of a compound has at least this many letters, and leaves at least as many.
MIN_PART_LENGTH = 3
# Short strings that are rare as words are mostly endings and abbreviations, not parts of compounds.
_MIN_SHORT_WORD_FRACTION = 0.005
_MIN_LONG_WORD_LENGTH = 4
# A longer word in one item may be a passphrase, which its hashes would not protect.
_MAX_UNIQUE_WORD_LENGTH = 12
_MIN_COMPOUND_LENGTH = MIN_PART_LENGTH + _MIN_LONG_WORD_LENGTH
_MAX_LINK_LENGTH = 2
_UNAMBIGUOUS_HEAD_LENGTH = 6


class RelatedWords(NamedTuple):
    """R pairs of a word and a known word.

    Attributes:
        rows: int[R], the index of the word.
        entries: int[R], the known word's entry in the lexicon.
        weights: float32[R]: 1 for another spelling of the word, and otherwise `PART_WEIGHT`.
        explained_rows: the words that are another spelling or a compound of known words.
    """

    rows: np.ndarray
    entries: np.ndarray
    weights: np.ndarray
    explained_rows: np.ndarray


class _Analysis(NamedTuple):
    """One word's rows of `RelatedWords`. An entry of -1 is skipped."""

    entries: tuple[int, ...]
    weight: float
    is_explained: bool


def build_lexicon(
    words: list[str], terms: WordTerms, columns: np.ndarray, frequencies: np.ndarray
) -> Lexicon:
    """Index the training words by their folded spellings and their stems.

    Args:
        words: the W distinct words of the training items.
        terms: their terms.
        columns: int32[W, 2], the columns of each word's prefix and stem, or -1.
        frequencies: int[W], the number of items with each word's stem, or 0 to skip the word.

    Returns:
        A lexicon whose values are rows of `columns`.
    """
    min_short_count = _MIN_SHORT_WORD_FRACTION * frequencies.max(initial=0)
    rows = _select_alphabetic_rows(terms, (frequencies > 0) & (columns[:, 0] >= 0))
    keys = [terms.stems[row] for row in rows]
    keys += [fold_marks(words[row]) for row in rows]
    accented_rows = [row for row in rows if not words[row].isascii()]
    keys += [fold_marks(expand_digraphs(words[row])) for row in accented_rows]
    key_rows = np.array(rows + rows + accented_rows, np.int64)
    lengths = np.fromiter(map(len, keys), np.int64, len(keys))
    is_kept = (lengths >= _MIN_LONG_WORD_LENGTH) | (frequencies[key_rows] >= min_short_count)
    is_kept &= (lengths <= _MAX_UNIQUE_WORD_LENGTH) | (frequencies[key_rows] > 1)
    key_rows = key_rows[is_kept]
    return Lexicon.build(list(compress(keys, is_kept)), columns[key_rows], frequencies[key_rows])


def find_related_words(
    lexicon: Lexicon, words: list[str], terms: WordTerms, has_prefix: np.ndarray
) -> RelatedWords:
    """Split compounds, and map unknown words to the known words that they resemble.

    Args:
        lexicon: the training words.
        words: W distinct words.
        terms: their terms.
        has_prefix: bool[W], whether each word's prefix is a column.

    Returns:
        For a compound, its last and its first part. For an unknown word, another spelling of it,
        else a word that is one edit away, else the words with which it begins and ends.
    """
    rows, entries, weights, explained_rows = [], [], [], []
    # Most words are too short to be compounds, and need no other analysis.
    is_short = np.fromiter(map(len, words), np.int64, len(words)) < _MIN_COMPOUND_LENGTH
    has_prefix_list = has_prefix.tolist()
    for row in _select_alphabetic_rows(
        terms, (terms.level_ids[:, 0] >= 0) & ~(is_short & has_prefix)
    ):
        analysis = _analyze_word(lexicon, words[row], terms.stems[row], has_prefix_list[row])
        if analysis is None:
            continue
        if analysis.is_explained:
            explained_rows.append(row)
        for entry in analysis.entries:
            if entry >= 0:
                rows.append(row)
                entries.append(entry)
                weights.append(analysis.weight)
    return RelatedWords(
        np.array(rows, np.int64),
        np.array(entries, np.int64),
        np.array(weights, np.float32),
        np.array(explained_rows, np.int64),
    )


def _select_alphabetic_rows(terms: WordTerms, mask: np.ndarray) -> list[int]:
    stems = terms.stems
    rows = mask.nonzero()[0].tolist()
    return [row for row in rows if stems[row].isalpha() or not is_code(stems[row])]


def _analyze_word(lexicon: Lexicon, word: str, stem: str, has_prefix: bool) -> _Analysis | None:
    frequency = lexicon.get_frequency(lexicon.find_entry(stem)) if has_prefix else 0
    folded = fold_marks(word)
    if not frequency:
        spelling = lexicon.find_entry(fold_marks(expand_digraphs(word)))
        if spelling >= 0:
            return _Analysis((spelling,), 1, True)
    if not has_prefix and len(folded) >= MIN_TYPO_LENGTH:
        correction = lexicon.find_correction(folded)
        if correction >= 0:
            return _Analysis((correction,), PART_WEIGHT, False)

    head, head_start = _find_head(lexicon, folded, stem, frequency)
    if head < 0 and frequency:
        return None
    # A word with a known prefix already counts towards the words that begin as it does.
    max_length = len(folded) if not has_prefix else head_start if head >= 0 else 0
    min_length = min(head_start // 2, _MIN_LONG_WORD_LENGTH)
    min_length = max(min_length, MIN_PART_LENGTH if has_prefix else 2)
    modifier, modifier_length = _find_modifier(lexicon, folded, min_length, max_length)
    head_length = len(folded) - head_start
    is_compound = head_length >= _UNAMBIGUOUS_HEAD_LENGTH or (
        head_length >= _MIN_LONG_WORD_LENGTH
        and head_start - modifier_length <= _MAX_LINK_LENGTH
        and lexicon.get_frequency(modifier) >= frequency
    )
    if frequency and not is_compound:
        return None
    if not frequency and head_length < SUFFIX_LENGTH < len(folded):
        suffix = lexicon.find_entry("-" + folded[-SUFFIX_LENGTH:])
        head = head if is_compound or suffix < 0 else suffix
    return _Analysis((head, modifier), PART_WEIGHT, is_compound)


def _find_head(lexicon: Lexicon, word: str, stem: str, frequency: int) -> tuple[int, int]:
    """The entry and the start of the longest known word with which a word or its stem ends.

    It is no rarer than the word. In an unknown word it may follow one letter, such as an article.
    """
    first_start, min_length = (MIN_PART_LENGTH, _MIN_LONG_WORD_LENGTH)
    if not frequency:
        first_start, min_length = 1, MIN_PART_LENGTH
    last_stem_start = len(stem) - _MIN_LONG_WORD_LENGTH if stem != word else 0
    for start in range(first_start, len(word) - min_length + 1):
        entry = lexicon.find_entry(word[start:])
        if entry < 0 and start <= last_stem_start:
            entry = lexicon.find_entry(stem[start:])
        if entry >= 0 and lexicon.get_frequency(entry) >= frequency:
            return entry, start
    return -1, len(word)


def _find_modifier(
    lexicon: Lexicon, word: str, min_length: int, max_length: int
) -> tuple[int, int]:
    """The entry and the length of the longest known word or prefix with which `word` begins."""
    for length in range(max_length, min_length - 1, -1):
        entry = lexicon.find_entry(word[:length])
        if entry < 0 and length in PREFIX_LENGTHS:
            entry = lexicon.find_entry(word[:length] + "-")
        if entry >= 0:
            return entry, length
    return -1, 0
