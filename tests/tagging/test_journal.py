"""The journal of a change list, and merging it into the list."""

import os

import openpyxl
import pytest

from tagjax import Change, TagjaxError, read_decisions, write_changes
from tagjax.tagging.journal import JournalEntry, append_entry, get_journal_path
from tagjax.tagging.journal_merge import merge_journal

LISTED = [Change("007", "a", score=0.5), Change("2", "b"), Change("", "c", "rename", "d")]
ADDED = Change("007", "1.10", title="=Ünï, 漢")


def append_entries(path, *entries):
    for change, accept in entries:
        append_entry(path, JournalEntry(change, accept))


def merge_and_delete_journal(path):
    merge_journal(path)
    merge_journal(path)  # as after a crash before the journal is deleted
    get_journal_path(path).unlink()


@pytest.mark.parametrize("name", ["changes.csv", "changes.xlsx"])
@pytest.mark.parametrize("listed", [LISTED, []])
def test_decisions_are_equal_before_and_after_merge(tmp_path, name, listed):
    path, withdrawn = tmp_path / name, Change("2", "z")
    write_changes(path, listed)
    append_entries(path, (LISTED[0], "yes"), (LISTED[1], "no"), (withdrawn, "yes"))
    merge_and_delete_journal(path)
    append_entries(path, (LISTED[1], ""), (withdrawn, None), (ADDED, "yes"), (LISTED[2], "no"))
    expected = ([LISTED[0], ADDED], [LISTED[2]], [LISTED[1]])
    assert read_decisions(path) == expected
    merge_and_delete_journal(path)
    assert read_decisions(path) == expected


def test_merge_keeps_delimiter_and_other_columns(write):
    path = write("changes.csv", "note;tag;id\r\nmine;a;1\r\nask;b;2\r\n")
    append_entries(path, (Change("2", "B"), "no"), (Change("1", "c"), "yes"))
    merge_journal(path)
    assert path.read_bytes() == b"note;tag;id;accept\r\nmine;a;1;yes\r\nask;b;2;no\r\n;c;1;yes\r\n"


def test_merge_switches_to_utf8_for_tag_outside_encoding(write):
    path = write("changes.csv", "id;tag;accept\n1;crème brûlée à l'été;oui\n", "cp1252")
    append_entries(path, (Change("1", "漢"), "yes"))
    merge_journal(path)
    assert path.read_text("utf-8-sig") == "id;tag;accept\n1;crème brûlée à l'été;oui\n1;漢;yes\n"


def test_merge_keeps_other_sheets(tmp_path):
    path = tmp_path / "changes.xlsx"
    write_changes(path, LISTED)
    book = openpyxl.load_workbook(path)
    book.create_sheet("Notes")["A1"] = "mine"
    book.save(path)
    append_entries(path, (LISTED[0], "yes"), (ADDED, "yes"))
    merge_journal(path)
    book = openpyxl.load_workbook(path)
    assert (book["Notes"]["A1"].value, book["Changes"]["H2"].value) == ("mine", "yes")
    assert [(cell.value, cell.data_type) for cell in book["Changes"][5][:2]] == [
        ("007", "s"),
        (ADDED.title, "s"),
    ]


def test_incomplete_last_line_is_ignored_and_overwritten(tmp_path):
    path = tmp_path / "changes.csv"
    write_changes(path, LISTED)
    append_entries(path, (LISTED[0], "yes"), (LISTED[1], "yes"))
    os.truncate(get_journal_path(path), get_journal_path(path).stat().st_size - 5)
    assert read_decisions(path).accepted == LISTED[:1]
    append_entries(path, (LISTED[2], "yes"))
    assert read_decisions(path).accepted == LISTED[::2]


def test_corrupt_journal_names_its_line(write):
    write("changes.csv.journal", '{"id": "1", "tag": "a", "accept": "no"}\n[]\n')
    with pytest.raises(TagjaxError, match=r"changes\.csv\.journal, line 2"):
        read_decisions(write("changes.csv", "id,tag\n1,a\n"))


def test_list_with_journal_is_not_replaced(tmp_path):
    path = tmp_path / "changes.csv"
    write_changes(path, LISTED)
    path.chmod(0o600)
    append_entries(path, (LISTED[0], "no"))
    assert get_journal_path(path).stat().st_mode & 0o077 == 0
    with pytest.raises(TagjaxError, match="journal holds decisions"):
        write_changes(path, LISTED)
