import pytest

from tagjax import TagjaxError
from tagjax.io.numbers import is_numeric
from tagjax.io.numeric_tables import open_table


def parse_cells(cells, other_cell):
    opened = open_table([{"x": cell, "other": other_cell} for cell in cells], [])
    assert is_numeric(opened.table.columns[0])
    return opened.parse_column(opened.table.columns[0]).tolist()


@pytest.mark.parametrize(
    ("cells", "other_cell", "expected"),
    [
        (["1,250.5", "23,000", "+7"], "", [1250.5, 23000, 7]),
        (["1.250,5", "23.000", "−7"], "", [1250.5, 23000, -7]),
        (["1\u00a0250,5", "23\u202f000", "1’000"], "", [1250.5, 23000, 1000]),
        (["1,000,000", "23,000"], "", [1e6, 23000]),
        (["0,125", "1,250", "1,5E-3"], "", [0.125, 1.25, 0.0015]),
        (["0.5", "0,25"], "", [0.5, 0.25]),
        (["1.250", "2"], "", [1.25, 2]),
        (["1,250", "2"], "0,5", [1.25, 2]),
    ],
)
def test_notation_is_inferred_from_column_then_table(cells, other_cell, expected):
    assert parse_cells(cells, other_cell) == expected


@pytest.mark.parametrize(("cell", "other_cell"), [("1,250", "0.5"), ("1.250", "0,5")])
def test_ambiguous_separator_is_rejected(cell, other_cell):
    with pytest.raises(TagjaxError, match=f"item 2: .* no thousands separators.*'{cell}'"):
        parse_cells(["2", cell], other_cell)
