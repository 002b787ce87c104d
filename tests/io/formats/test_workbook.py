"""xlsx as ECMA-376 allows it, read and edited."""

import io
import re
import zipfile

import openpyxl
import pytest
import xlsxwriter

import tagjax
from tagjax import TagjaxError
from tagjax.io.formats import sheet_xml
from tests.support import list_items

ROWS = [["id", "tags"], [1, "a|b"], [2, "c"]]
PAIRS = [["id", "tag"], [1, "a"], [1, "b"], [2, "c"]]


def make_workbook(rows, customize=lambda sheet, book: None):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        book.add_worksheet("Notes").write(0, 0, "notes")
        sheet = book.add_worksheet("Stock")
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
        customize(sheet, book)
    return file.getvalue()


def read_parts(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def substitute_in_sheet(content, pattern, replacement):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, part in read_parts(content).items():
            archive.writestr(name, re.sub(pattern, replacement, part) if "sheet2" in name else part)
    return file.getvalue()


def load_sheet(content):
    return openpyxl.load_workbook(io.BytesIO(content))["Stock"]


def test_edit_keeps_other_cells_styles_and_parts(edit):
    def customize(sheet, book):
        sheet.write("B3", "a|b", book.add_format({"bold": True}))
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=Stock!C3:C5"})
        sheet.insert_chart("E1", chart)

    rows = [["Export"], ["id", "tags", "price"], [1, "", "=1+1"], [2, "b|c", 1.5], [3, None, 2]]
    content = make_workbook(rows, customize)
    edited = edit("a.xlsx", content, [("1", "x"), ("3", "=x"), ("3", "<y&")])
    sheet = load_sheet(edited)
    assert list(sheet.values)[2:] == [(1, "a|b|x", "=1+1"), (2, "b|c", 1.5), (3, "=x|<y&", 2)]
    assert sheet["B3"].font.bold and sheet["B5"].data_type == "s"
    old, new = read_parts(content), read_parts(edited)
    changed = {name for name in old if old[name] != new[name]}
    assert changed == {"xl/worksheets/sheet2.xml", "xl/sharedStrings.xml"}


@pytest.mark.parametrize("has_formula", [False, True])
def test_removed_pair_leaves_gap_only_if_positions_matter(edit, has_formula):
    def customize(sheet, book):
        if has_formula:
            book.get_worksheet_by_name("Notes").write_formula("A2", "=Stock!B4")
        sheet.write_blank("B6", None, book.add_format({"bold": True}))
        sheet.autofilter("A1:B4")

    changes = [("1", "a", "remove"), ("2", "x"), ("2", "y"), ("2", "z")]
    sheet = load_sheet(edit("a.xlsx", make_workbook(PAIRS, customize), changes))
    expected = [(None, None)] * has_formula + [(1, "b"), (2, "c"), (2, "x"), (2, "y"), (2, "z")]
    assert list(sheet.values)[1:] == expected and sheet.auto_filter.ref == f"A1:B{6 + has_formula}"


def test_table_range_shrinks_with_removed_pairs(edit):
    columns = [{"header": header} for header in PAIRS[0]]
    content = make_workbook(PAIRS, lambda sheet, _: sheet.add_table("A1:B4", {"columns": columns}))
    sheet = load_sheet(edit("a.xlsx", content, [("1", "b", "remove")]))
    assert list(sheet.values)[1:] == [(1, "a"), (2, "c")] and sheet.tables["Table1"].ref == "A1:B3"


def test_one_hot_cells_stay_numbers(edit):
    rows = [["id", "title", "a", "b"], [1, "One", 0, 1], [2, "Two", 1, 0], [3, "Three", 1, 1]]
    edited = edit("a.xlsx", make_workbook(rows), [("1", "a"), ("1", "b", "remove")])
    assert list(load_sheet(edited).values)[1] == (1, "One", 1, 0)


def test_missing_tag_column_is_appended(edit):
    edited = edit("a.xlsx", make_workbook([["id", "title"], [1, "One"]]), [("1", "x")])
    assert list(load_sheet(edited).values) == [("id", "title", "tags"), (1, "One", "x")]


@pytest.mark.parametrize("declares_size", [True, False])
def test_far_cell_is_ignored_and_preserved(edit, write, declares_size):
    content = make_workbook(ROWS, lambda sheet, _: sheet.write("XFD1048576", "stray"))
    if not declares_size:
        content = substitute_in_sheet(content, rb"<dimension[^>]*>", b"")
    edited = edit("a.xlsx", content, [("2", "x")])
    assert list_items(tagjax.read(write("b.xlsx", edited))) == [
        ("1", ["a", "b"]),
        ("2", ["c", "x"]),
    ]
    assert load_sheet(edited)["XFD1048576"].value == "stray"


def test_formula_and_excel_limits_are_refused(edit):
    formula = make_workbook(ROWS, lambda sheet, _: sheet.write_formula("B3", "=B2", None, "a|b"))
    with pytest.raises(TagjaxError, match=r"B3.*formula"):
        edit("a.xlsx", formula, [("2", "x")])
    with pytest.raises(TagjaxError, match=r"B3.*32,767 characters"):
        edit("a.xlsx", make_workbook(ROWS), [("2", "x" * 32_767)])
    full = make_workbook(PAIRS, lambda sheet, _: sheet.write_row(2**20 - 1, 0, [3, "d"]))
    with pytest.raises(TagjaxError, match=r"1,048,576 rows"):
        edit("a.xlsx", full, [("2", "x")])


def test_column_letters_match_openpyxl():
    for number in (1, 26, 27, 52, 702, 703, 16_384):
        letters = openpyxl.utils.get_column_letter(number)
        assert sheet_xml.format_column_letters(number) == letters
        assert sheet_xml.parse_column_letters(letters) == number
