"""Escaping users' text, so that neither a terminal nor a spreadsheet interprets it."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


def escape_control_characters(text: str) -> str:
    """Replace the control characters in `text` by backslash escapes."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def is_formula(text: str) -> bool:
    """Return whether a spreadsheet would evaluate a CSV cell that holds `text`."""
    return bool(_FORMULA.match(text))


def format_csv_row(cells: Iterable[Any]) -> str:
    """Return `cells` as one CSV line, in which a formula gets a leading apostrophe."""
    line = io.StringIO()
    csv.writer(line).writerow(
        f"'{cell}" if isinstance(cell, str) and is_formula(cell) else cell for cell in cells
    )
    return line.getvalue()
