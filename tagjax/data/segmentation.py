"""Segmentation: from plain text to words, and from unspaced text to character n-grams."""

import re
import unicodedata

import regex

from tagjax.data.normalization import normalize_key

_ASCII_WORD = re.compile(r"[a-z0-9]+(?:\+\+|#)?")

# Korean has spaces, but attaches particles to its nouns, so it is analysed by syllable too.
_SYLLABIC = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Bopomofo}\p{Yi}\p{Hangul}"
# Line_Break=SA is Thai, Lao, Khmer, Myanmar and the Tai scripts.
_ALPHABETIC = r"\p{Line_Break=SA}\p{Javanese}\p{Balinese}\p{Buginese}\p{Batak}"
_UNSPACED_LETTER = rf"[[{_SYLLABIC}{_ALPHABETIC}\p{{Tibetan}}]&&[\p{{L}}\p{{M}}\p{{Nl}}]]"
_TSHEG = "\u0f0b"  # ends a Tibetan syllable
_PICTOGRAPH = r"[\p{Extended_Pictographic}\p{Regional_Indicator}\p{So}--[©®™℠°\ufffd]]"
_WORD = regex.compile(
    rf"{_UNSPACED_LETTER}[{_UNSPACED_LETTER}\p{{M}}{_TSHEG}]*"
    rf"|[\p{{L}}\p{{N}}][[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED_LETTER}]*(?:\+\+|#)?"
    rf"|(?={_PICTOGRAPH})\X",
    regex.V1,
)
# Soft hyphens, zero-width characters and variation selectors, except where they build an emoji.
_IGNORABLE = regex.compile(
    r"(?!\u200d\p{Extended_Pictographic}|[\U000e0020-\U000e007f])"
    r"[\p{Default_Ignorable_Code_Point}\u20e3]"
)
# NFKC would append these to the word before them.
_TRADEMARK = re.compile("[™℠]")
_UNSPACED_START = regex.compile(_UNSPACED_LETTER, regex.V1)
_ALPHABETIC_START = regex.compile(f"[{_ALPHABETIC}]")
_PICTOGRAPH_START = regex.compile(_PICTOGRAPH, regex.V1)
_HANGUL_START = regex.compile(r"\p{Hangul}")
_EMOJI_COMPONENT = regex.compile(r"\p{Regional_Indicator}+|\p{Extended_Pictographic}")
_CHARACTER = regex.compile(rf"[\p{{Tibetan}}--{_TSHEG}]+|[^{_TSHEG}]\p{{M}}*", regex.V1)

_FORMAT1_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}ー"
_FORMAT1_WORD = regex.compile(
    rf"([{_FORMAT1_UNSPACED}]+)|([[\p{{L}}\p{{M}}\p{{N}}]--[{_FORMAT1_UNSPACED}]]+(?:\+\+|#)?)",
    regex.V1,
)


def find_words(text: str) -> list[str]:
    """Split plain text into words, after NFKC normalization and case folding.

    Args:
        text: text without markup.

    Returns:
        The words. An emoji is one word, and so is a whole run of an unspaced script.
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    if not text.isalpha():  # a shortcut: ignorable characters and symbols are not letters
        text = _IGNORABLE.sub("", _TRADEMARK.sub(" ", text))
    folded = unicodedata.normalize("NFKC", text).casefold()
    # Case folding turns the Turkish İ into an i with a second dot.
    return _WORD.findall(unicodedata.normalize("NFKC", folded.replace("i\u0307", "i")))


def find_format1_words(text: str, *, bigrams: bool = True) -> list[str]:
    """Split plain text into case-folded words, as the models of format 1 do.

    Args:
        text: text without markup.
        bigrams: whether the characters of an unspaced run are followed by their pairs.

    Returns:
        The words.
    """
    words: list[str] = []
    for unspaced, word in _FORMAT1_WORD.findall(normalize_key(text)):
        words += unspaced or [word]
        if bigrams:
            words += (unspaced[index : index + 2] for index in range(len(unspaced) - 1))
    return words


def is_unspaced(word: str) -> bool:
    """Return whether `word` is a run of a script that is analysed by character."""
    return word >= "\u0e00" and _UNSPACED_START.match(word) is not None


def split_characters(word: str) -> list[str]:
    """Return the characters of an unspaced run, each with its marks, or else `[word]`."""
    return _CHARACTER.findall(word) if is_unspaced(word) else [word]


def list_ngrams(word: str) -> list[str]:
    """List the terms of an unspaced run or an emoji.

    Args:
        word: a result of `find_words`.

    Returns:
        For a run, its characters and their bigrams, and in an alphabetic script, whose words have
        more characters, its trigrams. For an emoji, itself and its pictographs without skin tones
        or joiners. For any other word, an empty list.
    """
    if word >= "\u2000" and _PICTOGRAPH_START.match(word):
        return list(dict.fromkeys([*_EMOJI_COMPONENT.findall(word), word]))
    if not is_unspaced(word):
        return []
    characters = _CHARACTER.findall(word)
    max_size = 3 if _ALPHABETIC_START.match(word) else 2
    return [
        "".join(characters[start : start + size])
        for size in range(1, max_size + 1)
        for start in range(len(characters) - size + 1)
    ]


def list_display_words(word: str) -> list[str]:
    """Return `[word]`, or the n-grams of a run that may be a whole sentence, longest first."""
    if is_unspaced(word) and not _HANGUL_START.match(word):
        return list_ngrams(word)[::-1]
    return [word]
