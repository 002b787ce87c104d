"""Seeded properties of tag cells."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tagjax.io.detect import cells
from tagjax.io.editing.style import CellStyle
from tagjax.io.table import TEXT

TAGS = st.from_regex(r"[a-zé北0-9][a-z北0-9+.'\" -]{0,6}[a-z0-9+]", fullmatch=True)
STYLES = st.sampled_from(
    [
        CellStyle(",", ", "),
        CellStyle(";", " ; "),
        CellStyle("|", "|"),
        CellStyle("newline", "\n"),
        CellStyle("<>", "", "<", ">"),
        CellStyle("#", " ", "#"),
        CellStyle("list", ", ", "'", "'", "[]"),
        CellStyle("list", ",", '"', '"', "[]"),
    ]
)


@given(st.lists(TAGS, max_size=3), st.lists(TAGS, min_size=1, max_size=3), STYLES)
def test_appended_tags_split_back(first, more, style):
    written = style.format_tags(list({*first, *more}))
    cell = ""
    for tags in filter(None, [first, more]):
        cell = style.append_tags(cell, [written[tag] for tag in tags])
    actual = cells.split(pa.array([cell], TEXT), style.separator)[0].as_py()
    assert [tag.strip() for tag in actual if tag.strip()] == first + more
