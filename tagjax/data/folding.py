"""Folding: removing the differences between spellings of one word."""

import re
import unicodedata
from functools import lru_cache

import regex

# Accents, Hebrew points, Arabic and Syriac vowel marks, the tatweel and the Indic nukta. The vowel
# signs of Indic scripts are not optional, so they stay.
_OPTIONAL_MARK = regex.compile(
    r"[[\p{Mn}&&[\u0300-\u08ff\u1ab0-\u1aff\u1dc0-\u1dff]--\p{Thaana}]\u0640\p{ccc=Nukta}]",
    regex.V1,
)
# Letters that have no Unicode decomposition, and letters that writers interchange.
_LETTER_VARIANTS = str.maketrans(
    dict(zip("ıøłđðħŧ", "iolddht", strict=True))
    | {"æ": "ae", "œ": "oe", "þ": "th"}
    | {"\u0649": "\u064a", "\u06cc": "\u064a", "\u06a9": "\u0643"}  # Arabic and Persian yeh, kaf
    | {"\u0629": "\u0647", "\u0671": "\u0627"}  # teh marbuta, alef wasla
    | {"\u0901": "\u0902"}  # Devanagari chandrabindu
)
_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_ENDING = re.compile(
    r"""
    (?<=...)(?:e[rn])?(?:ing|ed|ern|er|en|e)$  # bak(ing), filt(er), filt(ering), Kind(ern)
    | (?<=....)(?:e[rn])?(?:ie[dnr]?|y|i)$  # batt(ery), theor(ie), Theor(ien)
    | (?<=...([bdgmnpt]))\1(?:ing|ed)$  # chop(ped)
    """,
    re.VERBOSE,
)
_MAX_ENDING_LENGTH = 5
_SHORT_STEM_LENGTH = 3


class _FoldingTable(dict[int, str]):
    """The table of `str.translate`, which folds a character when it is first looked up."""

    def __missing__(self, code_point: int) -> str:
        unmarked = _OPTIONAL_MARK.sub("", unicodedata.normalize("NFD", chr(code_point)))
        folded = unicodedata.normalize("NFC", unmarked).translate(_LETTER_VARIANTS)
        self[code_point] = folded = str(int(folded)) if folded.isdecimal() else folded
        return folded


_FOLDING_TABLE = _FoldingTable()


def fold_marks(word: str) -> str:
    """Remove accents and optional vowel marks, and replace variant letters and digits.

    Args:
        word: a case-folded word.

    Returns:
        The word as it is typed without marks: "ogretmen" for "öğretmen".
    """
    return word if word.isascii() else word.translate(_FOLDING_TABLE) or word


def expand_digraphs(word: str) -> str:
    """Return the German and Nordic ASCII spelling of a case-folded word: "kaese" for "käse"."""
    return word if word.isascii() else word.translate(_DIGRAPHS)


def strip_plural(word: str) -> str:
    """Remove a single final "s" from an alphabetic word of at least four letters."""
    is_plural = word[-1] == "s" and len(word) > 3 and word[-2] != "s" and word.isalpha()
    return word[:-1] if is_plural else word


@lru_cache(2**16)
def stem_word(word: str) -> str:
    """Return a case-folded word without its marks, its plural "s" and its ending."""
    return strip_ending(strip_plural(fold_marks(word)))


def strip_ending(word: str) -> str:
    """Remove one common inflectional ending, without knowing the language.

    Args:
        word: a folded word without its plural "s".

    Returns:
        The stem. One of three letters gets an "e", so that "baking" is "bake" but "wine" is not
        "win".
    """
    if word[-1] not in "gdnreyi" or not word.isalpha():
        return word
    match = _ENDING.search(word, len(word) - _MAX_ENDING_LENGTH)
    if match is None:
        return word
    stem = word[: match.start()]
    return stem + "e" if len(stem) == _SHORT_STEM_LENGTH else stem
