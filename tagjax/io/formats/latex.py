"""The LaTeX in BibTeX field values."""

import logging
import re
from functools import cache, lru_cache
from typing import Any

from tagjax.io.edit_plan import Span

_NEEDS_PARSER = re.compile(r"[\\$~]|--")
# The most common escapes, which need no parser. That matters, since it is slow.
_ESCAPED_SYMBOL = re.compile(r"\\([&%#_])")
_GROUPING = re.compile(r"\\[\\{}\"]|[{}]")


def decode_latex(value: str) -> str:
    """Convert a field value to plain text on one line: `Caf{\\'e} {GPS}` gives "Café GPS"."""
    unescaped = _ESCAPED_SYMBOL.sub(r"\1", value)
    if _NEEDS_PARSER.search(unescaped):
        return " ".join(_parse_latex(unescaped).split())
    return " ".join(unescaped.replace("{", "").replace("}", "").split())


def encode_latex(text: str) -> str:
    """Escape the characters of `text` that are special in LaTeX, apart from braces and `\\`."""
    return re.sub(r"[&%#_$]", r"\\\g<0>", text).replace('"', '{"}')


def find_top_level(text: str, span: Span, delimiter: str) -> list[Span]:
    """Return the matches of the regular expression `delimiter` in `text[span]` outside braces."""
    spans, depth = [], 0
    for match in re.compile(f"{_GROUPING.pattern}|(?P<delimiter>{delimiter})").finditer(
        text, *span
    ):
        depth += (match[0] == "{") - (match[0] == "}")
        if match["delimiter"] and depth == 0:
            spans.append(match.span())
    return spans


@lru_cache(maxsize=4096)
def _parse_latex(value: str) -> str:
    # Exports leave these unescaped, and a bare % would start a comment that hides the rest.
    escaped = re.sub(r"[&%#]", r"\\\g<0>", value)
    is_math = len(re.findall(r"(?<!\\)\$", value)) % 2 == 0 and not re.search(
        r"(?<!\\)\$\d+[ ,.]", value
    )
    if not is_math:
        escaped = re.sub(r"(?<!\\)\$", r"\\$", escaped)
    try:
        return _create_converter().latex_to_text(escaped)
    except Exception:  # pylatexenc raises errors of many types for a macro that lacks arguments
        return re.sub(r"[{}\\]", "", value)


@cache
def _create_converter() -> Any:
    from pylatexenc.latex2text import LatexNodes2Text

    logging.getLogger("pylatexenc").setLevel(logging.ERROR)
    return LatexNodes2Text()
