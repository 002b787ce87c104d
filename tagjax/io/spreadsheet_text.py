"""Cells that a person edits in a spreadsheet, in any locale, before tagjax reads them again."""

import re

from tagjax.data.normalization import normalize_key
from tagjax.io.escaping import is_formula

# The names of the Boolean constants in the locales of Excel and LibreOffice.
_TRUE = """true wahr vrai verdadero vero verdadeiro waar sant sann sand tosi prawda pravda igaz
    doğru adevărat истина істина αληθές"""
_FALSE = """false falsch faux falso onwaar falskt usann falsk epätosi fałsz nepravda hamis yanliş
    fals ложь хибність ψευδές"""
_YES = """yes y x 1 1.0 1,0 1.00 1,00 + ok okay accept accepted ✓ ✔ ✅ ☑ ☒ ja j oui si sí sì sim da
    tak ano áno igen evet kyllä да так ναι 是 はい ○ 〇 예 네"""
_NO = """no n 0 0.0 0,0 0.00 0,00 - reject rejected ✗ ✘ ❌ nein non nee nej nei não nie ne nem nu
    hayır hayir ei нет ні όχι 否 いいえ 아니요"""
_BOOLEANS = frozenset(map(normalize_key, f"{_TRUE} {_FALSE}".split()))
_ANSWERS = {
    **dict.fromkeys(map(normalize_key, f"{_TRUE} {_YES}".split()), True),
    **dict.fromkeys(map(normalize_key, f"{_FALSE} {_NO}".split()), False),
}

# A spreadsheet saves a longer integer in scientific notation.
_SHORT_INTEGER = re.compile(r"0|[1-9][0-9]{0,10}")
_MONTH = (
    r"(?:jan|jän|gen|ene|sty|f[eé][bv]|lut|m[aä]r|mrt|mrz|a[pbv]r|kwi|ma[yijg]|mei|ju[nli]|giu|lug"
    r"|cze|lip|aug|ago|ao[uû]|sie|se[pt]|wrz|o[ckut]t|paź|nov|lis|d[eéi][czs]|gru)"
    r"(?:uary|uar|uari|ruary|ruar|ch|z|s|il|e|y|i|n|l|let|ust|t|tember|ober|ember|v|r|vier|rier)?"
)
# Digits with nothing but what a number, amount, date or time may contain.
_NUMBER_OR_DATE = re.compile(
    rf"(?=\D*\d)(?:[\d\s.,:/%$€£¥()+\-'年月日]|(?<=[\d.,])[et](?=[+\-]?\d)|{_MONTH}|[ap]m?\Z)+",
    re.IGNORECASE,
)
_MAX_NUMBER_LENGTH = 400
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')


def protect_text(text: str) -> str:
    """Add an apostrophe to a CSV cell that a spreadsheet would evaluate or convert.

    Args:
        text: the cell, such as "=1+1", "007", "1.10", "3-4" or "MARCH1".

    Returns:
        A cell that a spreadsheet saves unchanged, and that `restore_text` maps back to `text`.
    """
    return f"'{text}" if _is_converted(text.lstrip("'")) else text


def restore_text(cell: str) -> str:
    """Return the text from which `protect_text` made `cell`."""
    return cell[1:] if cell[:1] == "'" and _is_converted(cell.lstrip("'")) else cell


def quote_cell(cell: str) -> str:
    """Quote a CSV cell if it contains the delimiter of any locale, a quote or a line break."""
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def parse_answer(cell: str) -> bool | None:
    """Return True for yes and False for no, in many languages, and None for any other `cell`."""
    return _ANSWERS.get(normalize_key(cell).rstrip(".!\ufe0f"))


def _is_converted(text: str) -> bool:
    if _SHORT_INTEGER.fullmatch(text):
        return False
    if is_formula(text):
        return True
    return len(text) <= _MAX_NUMBER_LENGTH and bool(
        _NUMBER_OR_DATE.fullmatch(text) or normalize_key(text) in _BOOLEANS
    )
