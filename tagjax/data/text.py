"""Text analysis: from titles and texts to words, and from words to terms."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from hashlib import blake2b
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from tagjax.data import segmentation
from tagjax.data.csr import compute_offsets, expand_rows
from tagjax.data.folding import fold_marks, stem_word, strip_plural
from tagjax.data.language import apply_snowball, normalize_language
from tagjax.data.word_terms import WordTerms

TITLE_WEIGHT = 8.0

_HIDDEN_ELEMENT = re.compile(r"<(script|style)\b[^<>]*>(?:(?!</?\1).)*+</\1\s*>", re.I | re.S)
_MARKUP = re.compile(r"<[a-zA-Z/!?][^<>]*>")
_CODE_CHARACTER = re.compile(r"[0-9+#]")
_TURKIC_LANGUAGES = ("tr", "az")
# Maps ASCII separators to spaces, and capitals to lower case. I is kept: it depends on language.
_ASCII_TABLE = bytes(
    byte if byte > 127 or byte in b"+#I" else ord(chr(byte).lower() if chr(byte).isalnum() else " ")
    for byte in range(256)
)


class Tokens(NamedTuple):
    """The words of M items, in order.

    Attributes:
        words: the distinct words.
        ids: int32[tokens], each token's index in `words`.
        offsets: int[2M + 1]. Item i's title is `ids[offsets[2i]:offsets[2i + 1]]`, and its text
            ends at `offsets[2i + 2]`.
    """

    words: list[str]
    ids: np.ndarray
    offsets: np.ndarray

    def compute_weights(self, title_weight: float) -> np.ndarray:
        """Return float32[tokens]: `title_weight` for a token in a title, and otherwise 1."""
        field_weights = np.tile(np.array([title_weight, 1], np.float32), len(self.offsets) // 2)
        return np.repeat(field_weights, np.diff(self.offsets))

    def split_words(self, split: Callable[[str], list[str]]) -> "Tokens":
        """Return the tokens with each word replaced by the parts that `split` returns for it."""
        parts, part_ids, word_offsets = _factorize_rows(map(split, self.words))
        return Tokens(parts, *expand_rows(self.ids, self.offsets, part_ids, word_offsets))


@dataclass(frozen=True)
class TextAnalyzer:
    """The settings that turn text into weighted terms. A model file stores them.

    Attributes:
        stem_length: the number of letters in a word's prefix.
        title_weight: how many times a word in the title counts.
        max_word_length: longer words are skipped, except in unspaced scripts.
        language: an ISO 639 code, which selects a Snowball stemmer; None for any language.
        subwords: if False, a word's only term is its first `stem_length` letters, and only case
            is folded. That is the analysis of format 1.
    """

    stem_length: int = 6
    title_weight: float = TITLE_WEIGHT
    max_word_length: int = 40
    language: str | None = None
    subwords: bool = True

    def __post_init__(self) -> None:
        if self.language is not None:
            object.__setattr__(self, "language", normalize_language(self.language))

    def tokenize(self, titles: Iterable[str], texts: Iterable[str]) -> Tokens:
        """Strip HTML from the items' titles and texts, and split them into words.

        Args:
            titles: one string for each item.
            texts: one string for each item.

        Returns:
            The tokens of all items.
        """
        fields = chain.from_iterable(zip(titles, texts, strict=True))
        return self.tokenize_plain(map(strip_html, fields))

    def tokenize_plain(self, fields: Iterable[str]) -> Tokens:
        """Split strings without markup into words. The result has one offset for each string."""
        # Splitting bytes is fast; `split_words` then runs once for each distinct chunk.
        rows = (
            field.encode("utf-8", "replace").translate(_ASCII_TABLE).split() for field in fields
        )
        chunks, chunk_ids, offsets = _factorize_rows(rows)
        return Tokens(list(map(bytes.decode, chunks)), chunk_ids, offsets).split_words(
            self.split_words
        )

    def split_words(self, text: str) -> list[str]:
        """Split plain text into case-folded words.

        Args:
            text: text without markup.

        Returns:
            The words, with their accents. An emoji is one word, and so is a run of a script that
            is written without spaces.
        """
        max_length = self.max_word_length
        if self.language in _TURKIC_LANGUAGES:
            text = unicodedata.normalize("NFC", text).replace("I", "\u0131")
        if text.isascii() and text.isalnum():
            return [text.lower()] if len(text) <= max_length else []
        if self.subwords or text.isascii():
            words = segmentation.find_words(text)
        else:
            words = segmentation.find_format1_words(text)
        return [
            word
            for word in words
            if len(word) <= max_length or (self.subwords and segmentation.is_unspaced(word))
        ]

    def stem_words(self, words: list[str]) -> list[str]:
        """Remove the marks and the inflectional ending of each word.

        Args:
            words: case-folded words.

        Returns:
            One stem for each word. Without `subwords`, it has at most `stem_length` letters unless
            the word has a digit or a symbol.
        """
        if not self.subwords:
            length = self.stem_length
            return [strip_plural(word)[:length] if word.isalpha() else word for word in words]
        if self.language is not None:
            words = apply_snowball(words, self.language)
        return list(map(stem_word, words))

    def list_terms(self, words: list[str]) -> WordTerms:
        """List the terms of each word.

        Args:
            words: W distinct results of `split_words`.

        Returns:
            The terms. Those of "Internships" are "intern", "internship=" and "internship!".
        """
        stems = self.stem_words(words)
        index = _AutoIndex[str]()
        level_ids = np.full((len(words), 3), -1, np.int32)
        ngram_counts = np.zeros(len(words), np.int64)
        ngrams: list[str] = []
        if not self.subwords:
            level_ids[:, 0] = index.encode(stems)
        else:
            for row in [row for row, word in enumerate(words) if not word.isascii()]:
                word_ngrams = segmentation.list_ngrams(words[row])
                ngram_counts[row] = len(word_ngrams)
                ngrams += word_ngrams
            has_levels = ngram_counts == 0
            level_stems, length = list(compress(stems, has_levels.tolist())), self.stem_length
            terms = [s[:length] if s.isalpha() or not is_code(s) else s for s in level_stems]
            terms += [stem + "=" for stem in level_stems]
            terms += [strip_plural(word) + "!" for word in compress(words, has_levels.tolist())]
            level_ids[has_levels] = index.encode(terms).reshape(3, -1).T
        ngram_ids = index.encode(ngrams)
        return WordTerms(list(index), level_ids, ngram_ids, compute_offsets(ngram_counts), stems)


def is_code(word: str) -> bool:
    """Return whether a folded word has a digit or a symbol, as "mp3" and "c++" do."""
    return not word.isalpha() and _CODE_CHARACTER.search(word) is not None


def hash_stems(stems: Iterable[str]) -> np.ndarray:
    """Return uint64[stems], the BLAKE2b digests that a model stores in place of the stems."""
    digests = [blake2b(stem.encode(), digest_size=8).digest() for stem in stems]
    return np.frombuffer(b"".join(digests), "<u8")


def strip_html(text: str) -> str:
    """Replace tags, scripts and styles in `text` by spaces, and decode character references."""
    if "<" in text:
        text = _MARKUP.sub(" ", _HIDDEN_ELEMENT.sub(" ", text))
    return html.unescape(text)


def make_name_key(name: str) -> str:
    """Return a key that is equal for "Social-Networks", "social network" and "socialnetwork"."""
    return "".join(strip_plural(fold_marks(word)) for word in segmentation.find_words(name))


class _AutoIndex[Key](dict[Key, int]):
    """Assigns the next index to a new key. Looking up an existing key runs no Python code."""

    def __missing__(self, key: Key) -> int:
        self[key] = index = len(self)
        return index

    def encode(self, strings: Iterable[Key]) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, strings), np.int32)


def _factorize_rows[Key](rows: Iterable[list[Key]]) -> tuple[list[Key], np.ndarray, np.ndarray]:
    """The distinct strings, each string's index among them, and the offsets of the rows."""
    index, lengths = _AutoIndex[Key](), [0]

    def record_length(row: list[Key]) -> list[Key]:
        lengths.append(len(row))
        return row

    ids = index.encode(chain.from_iterable(map(record_length, rows)))
    return list(index), ids, np.cumsum(lengths)
