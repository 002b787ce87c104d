"""Finding the labels of tags in text."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tagjax.data import segmentation
from tagjax.data.csr import build_summed_csr
from tagjax.data.folding import expand_digraphs, strip_plural
from tagjax.data.phrase_index import PhraseIndex
from tagjax.data.string_hashes import HashedStrings, encode_strings, enumerate_ranges
from tagjax.data.subwords import MIN_PART_LENGTH
from tagjax.data.text import TextAnalyzer, Tokens

# The count of a label that is only a part of a word, or whose phrase is exactly another label.
PARTIAL_WEIGHT = 0.25
# The count of one word that has only the stem of a label. Several such words are no coincidence.
INFLECTED_WEIGHT = 0.5
_WORD_WEIGHTS = np.array([1, INFLECTED_WEIGHT, PARTIAL_WEIGHT, PARTIAL_WEIGHT], np.float32)
_CODE_POINT_COUNT = 0x110000
_MIN_PART_LABEL_LENGTH = 4
_MAX_PHRASE_WORDS = 16
_FORMAT1_MAX_PHRASE_WORDS = 6
_MAX_KEY_LENGTH = 80
_QUALIFIER = re.compile(r"(?<=\S)\s+(?:<[^<>]*>|\([^()]*\))\s*$")


class _Matches(NamedTuple):
    """The index of the first token, the key and the weight of each match."""

    positions: np.ndarray
    keys: np.ndarray
    weights: np.ndarray


class MentionFinder:
    """Finds labels in text, regardless of case, spaces, hyphens, accents and inflection.

    A label is matched by its words, by its stems, and as the first or last part of a compound. A
    trailing qualifier, as in "Bank <Finanzwesen>" or "Mercury (planet)", is ignored.

    Args:
        labels: L strings.
        tag_ids: int[L], the tag of each label. By default, label i is tag i.
        tag_count: the number N of tags. By default, it is L.
        analyzer: the analyzer of the items' text. If it has no `subwords`, only words are matched.
    """

    def __init__(
        self,
        labels: Sequence[str],
        tag_ids: np.ndarray | None = None,
        tag_count: int | None = None,
        *,
        analyzer: TextAnalyzer,
    ) -> None:
        self._analyzer = analyzer
        self._tag_count = len(labels) if tag_count is None else tag_count
        tag_ids = np.arange(len(labels)) if tag_ids is None else tag_ids
        if not analyzer.subwords:
            keys = HashedStrings.from_strings(list(map(_make_format1_key, labels)))
            offsets = np.arange(len(labels) + 1)
            self._index = PhraseIndex(keys, offsets[:-1], offsets, tag_ids)
            return
        names = [_QUALIFIER.sub("", label) if label[-1:] in ")>" else label for label in labels]
        variants = {row: name for row, name in enumerate(names) if not name.isascii()}
        variants = {row: expand_digraphs(name.lower()) for row, name in variants.items()}
        variants = {row: name for row, name in variants.items() if name != names[row].lower()}
        tag_ids = np.concatenate([tag_ids, tag_ids[list(variants)]])
        tokens = _split_characters(analyzer.tokenize_plain([*names, *variants.values()]))
        strings, doubled = self._hash_forms_and_stems(tokens)
        self._index = PhraseIndex(strings, doubled.ids, doubled.offsets, np.tile(tag_ids, 2))

    @classmethod
    def from_arrays(
        cls, arrays: dict[str, Any], tag_count: int, analyzer: TextAnalyzer
    ) -> "MentionFinder":
        """Rebuild a finder from the result of `to_arrays`, and its `tag_count` and `analyzer`."""
        finder = cls.__new__(cls)
        finder._analyzer, finder._tag_count = analyzer, tag_count
        finder._index = PhraseIndex.from_arrays(arrays)
        return finder

    def to_arrays(self) -> dict[str, Any]:
        """Return the arrays that a model file stores, so that loading indexes no label."""
        return self._index.to_arrays()

    def count_mentions(self, tokens: Tokens) -> sparse.csr_array:
        """Count the mentions of each tag.

        Args:
            tokens: the items.

        Returns:
            float32[items, N]. A mention counts 1, `INFLECTED_WEIGHT` or `PARTIAL_WEIGHT`, and
            `title_weight` times as much in the title. A tag counts once at each position.
        """
        if self._analyzer.subwords:
            tokens = _split_characters(tokens)
            matches = self._match_forms_and_stems(tokens)
        else:
            matches = self._match_format1_words(tokens)
        tags, tag_offsets = self._index.list_values(matches.keys)
        tag_counts = tag_offsets[1:] - tag_offsets[:-1]
        positions = matches.positions.repeat(tag_counts)
        # Of a tag's mentions at one position, the first has the largest weight. Format 1 counts
        # every key there.
        if self._analyzer.subwords:
            _, order = np.unique(positions * self._tag_count + tags, return_index=True)
        else:
            order = positions.argsort(kind="stable")
        positions, weights = positions[order], matches.weights.repeat(tag_counts)[order]
        field_offsets = positions.searchsorted(tokens.offsets)
        mentions = Tokens([], tags[order].astype(np.int32), field_offsets)
        weights *= mentions.compute_weights(self._analyzer.title_weight)
        return build_summed_csr(weights, mentions.ids, field_offsets[::2], self._tag_count)

    def _hash_forms_and_stems(self, tokens: Tokens) -> tuple[HashedStrings, Tokens]:
        """The W forms and then the W stems, and the tokens as forms and then again as stems."""
        word_count, token_count = len(tokens.words), len(tokens.ids)
        words = [*map(strip_plural, tokens.words), *self._analyzer.stem_words(tokens.words)]
        characters, offsets = encode_strings(words)
        # Shifted code points keep the keys of stems apart from those of forms.
        characters[offsets[word_count] :] += _CODE_POINT_COUNT
        ids = np.concatenate([tokens.ids, tokens.ids + word_count])
        field_offsets = np.concatenate([tokens.offsets, tokens.offsets[1:] + token_count])
        return HashedStrings(characters, offsets), Tokens(words, ids, field_offsets)

    def _match_forms_and_stems(self, tokens: Tokens) -> _Matches:
        """The matches, in descending order of weight at each position."""
        strings, doubled = self._hash_forms_and_stems(tokens)
        phrases = self._index.match_phrases(strings, doubled, _MAX_PHRASE_WORDS)
        is_inflected = phrases.first_tokens >= len(tokens.ids)
        positions = phrases.first_tokens - is_inflected * len(tokens.ids)
        spans = positions * _MAX_PHRASE_WORDS + phrases.last_tokens - phrases.first_tokens
        is_shadowed = is_inflected & np.isin(spans, spans[~is_inflected], kind="sort")

        word_keys = self._find_word_keys(strings)
        word_weights = np.full(word_keys.shape, _WORD_WEIGHTS)
        word_weights[word_keys[:, 0] >= 0, 1] = PARTIAL_WEIGHT
        (word_positions,) = (word_keys >= 0).any(axis=1)[tokens.ids].nonzero()
        word_ids = tokens.ids[word_positions]
        rows, kinds = (word_keys[word_ids] >= 0).nonzero()
        word_ids = word_ids[rows]

        phrase_weights = np.where(is_shadowed, np.float32(PARTIAL_WEIGHT), np.float32(1))
        weights = np.concatenate([phrase_weights, word_weights[word_ids, kinds]])
        order = (-weights).argsort(kind="stable")
        return _Matches(
            np.concatenate([positions, word_positions[rows]])[order],
            np.concatenate([phrases.keys, word_keys[word_ids, kinds]])[order],
            weights[order],
        )

    def _find_word_keys(self, strings: HashedStrings) -> np.ndarray:
        """int32[W, 4]: the key of each word's form, stem, longest last and longest first part."""
        word_count = len(strings.lengths) // 2
        starts, ends = strings.offsets[:-1], strings.offsets[1:]
        first_splits, last_splits = starts + MIN_PART_LENGTH, ends - _MIN_PART_LABEL_LENGTH
        # Of a form only the shortest head is tried: its stem, as of "Hefe", may be too short.
        first_splits[:word_count] = np.maximum(first_splits, last_splits)[:word_count]
        rows, splits = enumerate_ranges(first_splits, last_splits + 1)
        is_form = rows < word_count
        starts, ends, rows = starts[rows], ends[rows], rows % max(word_count, 1)
        modifier_ends = np.where(is_form, starts + _MIN_PART_LABEL_LENGTH, splits)
        heads = strings.hash_spans(splits, ends)
        modifiers = strings.hash_spans(starts, modifier_ends)
        keys = self._index.find_keys(np.concatenate([strings.hashes, heads, modifiers]))

        word_keys = np.full((word_count, 4), -1, np.int32)
        word_keys[:, :2] = keys[: 2 * word_count].reshape(2, -1).T
        head_keys, modifier_keys = keys[2 * word_count :].reshape(2, -1)
        modifier_lengths = modifier_ends - starts
        modifier_keys[modifier_lengths < _MIN_PART_LABEL_LENGTH] = -1
        parts = {2: (head_keys, ends - splits), 3: (modifier_keys, modifier_lengths)}
        for column, (part_keys, lengths) in parts.items():
            (match_indices,) = (part_keys >= 0).nonzero()
            # Of the values that are assigned to one word the last is kept, so the longest is last.
            match_indices = match_indices[lengths[match_indices].argsort(kind="stable")]
            word_keys[rows[match_indices], column] = part_keys[match_indices]
        return word_keys

    def _match_format1_words(self, tokens: Tokens) -> _Matches:
        strings = HashedStrings.from_strings(list(map(strip_plural, tokens.words)))
        phrases = self._index.match_phrases(strings, tokens, _FORMAT1_MAX_PHRASE_WORDS)
        token_keys = self._index.find_keys(strings.hashes)[tokens.ids]
        (word_positions,) = (token_keys >= 0).nonzero()
        positions = np.concatenate([phrases.first_tokens, word_positions])
        keys = np.concatenate([phrases.keys, token_keys[word_positions]])
        return _Matches(positions, keys, np.ones(len(keys), np.float32))


def _split_characters(tokens: Tokens) -> Tokens:
    """The tokens with each unspaced run replaced by its characters, which a phrase joins again."""
    if not any(map(segmentation.is_unspaced, tokens.words)):
        return tokens
    return tokens.split_words(segmentation.split_characters)


def _make_format1_key(label: str) -> str:
    words = segmentation.find_format1_words(label, bigrams=False)
    return "".join(map(strip_plural, words))[:_MAX_KEY_LENGTH]
