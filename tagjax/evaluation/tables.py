"""Rendering rows of strings as Markdown and LaTeX, with no cell interpreted as markup."""

import re
from collections.abc import Iterable, Sequence

from tagjax.io.escaping import escape_control_characters

Rows = list[list[str]]

_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"–": "--", "±": r"$\pm$"}
    # At the start of a row, these would be arguments of the preceding line break.
    | {"[": "{[}", "*": "{*}"}
)


def format_number(value: float | None) -> str:
    """Return `value` with three decimals, or an empty string for None."""
    return "" if value is None else f"{value:.3f}"


def escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown and HTML syntax escaped."""
    return re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", _collapse_whitespace(text))


def escape_latex(text: str) -> str:
    """Return `text` on one line, with LaTeX syntax escaped."""
    return _collapse_whitespace(text).translate(_LATEX_ESCAPES)


def format_markdown_table(rows: Sequence[Iterable[str]]) -> str:
    """Render a Markdown table.

    Args:
        rows: the header, then the body. Every column but the first is aligned right.

    Returns:
        The table, ending in a newline.
    """
    header, *body = [[escape_markdown(cell) for cell in row] for row in rows]
    alignments = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, alignments, *body])


def format_latex_table(rows: Rows) -> str:
    """Render a LaTeX `tabular` environment that needs no package.

    Args:
        rows: the header, then the body. Every column but the first is aligned right.

    Returns:
        The environment, ending in a newline.
    """
    header, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def _collapse_whitespace(text: str) -> str:
    return escape_control_characters(" ".join(text.split()))
