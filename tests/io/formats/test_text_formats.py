"""Delimited text, Annif's TSV and JSON where a parser could lose or merge rows."""

import pytest

import tagjax
from tests.support import list_items


@pytest.mark.parametrize(
    "rows",
    [
        ['1\t"Best ever\ta', "2\tPlain\tb", '3\tA base of 12"\tc'],
        ['1\t"Best ever\ta', "2\tShort", '3\tA base of 12"\tc'],
        ['1\t"Best ever\ta', "2\tPlain\tb", '3\tOther column\t12"'],
        ['1\t"Hard" pruning\ta', '2\t5" nail\tb', '3\t"\tc'],
    ],
)
def test_stray_quotes_in_tsv_are_text(write, rows):
    data = tagjax.read(write("a.tsv", "\n".join(["id\ttitle\ttags", *rows, ""])))
    assert list(data.titles) == [row.split("\t")[1] for row in rows]


def test_quoted_tsv_cell_may_hold_tabs_and_line_breaks(write):
    data = tagjax.read(write("a.tsv", 'id\ttext\ttags\n1\t"if a:\n\tb\nend"\tcode\n2\tx\ty\n'))
    assert list(data.texts) == ["if a:\n\tb\nend", "x"]


def test_csv_cell_that_looks_like_rows_is_reported(write, caplog):
    tagjax.read(write("a.csv", 'id,text,tags\n1,"Well, no\nyes, then",a\n'))
    assert "look like rows" not in caplog.text
    tagjax.read(write("a.csv", 'id,text,tags\n1,"Best,a\n2,Plain,b\n3,12",c\n'))
    assert "line 2: a quoted cell spans lines that look like rows" in caplog.text


def test_annif_subjects_may_be_bare_and_separated_by_tabs(write, edit):
    content = "One\thttp://x/a,1\thttp://x/b#2\r\nTwo\r\n"
    expected = [("1", ["http://x/a,1", "http://x/b#2"]), ("2", [])]
    assert list_items(tagjax.read(write("a.tsv", content))) == expected
    edited = edit("a.tsv", content, [("1", "http://x/c"), ("1", "http://x/a,1", "remove")])
    assert edited == b"One\thttp://x/b#2\thttp://x/c\r\nTwo\r\n"


def test_annif_metadata_supplies_title_but_never_tags(write):
    line = '{"metadata": {"title": "Rye", "keywords": "k"}, "subjects": [{"label": "bread"}]}'
    data = tagjax.read(write("a.jsonl", line))
    assert list(data.titles) == ["Rye"] and data.tag_names == ["bread"]


def test_json_object_with_repeated_id_loses_no_tags(write):
    data = tagjax.read(write("a.json", '{"p": {"tags": ["a"]}, "p": {"tags": ["b"]}}'))
    assert list_items(data) == [("p", ["a", "b"])]


def test_tsv_row_inside_stray_quotes_is_reported(write, caplog):
    indented = 'id\ttext\ttags\n1\t"code:\n\t\tindented\nend"\ta, b\n2\tplain\tb, c\n'
    assert len(tagjax.read(write("indented.tsv", indented))) == 2
    assert "look like rows" not in caplog.text
    joined = 'id\ttext\ttags\n1\t"Oven\ta, b2\tPeel\tc\n3\tStarter\tb\n4\tStone of 12"\ta, c\n'
    tagjax.read(write("joined.tsv", joined))
    assert "line 2: a quoted cell spans lines that look like rows" in caplog.text
