"""Change lists as files."""

import csv
import subprocess
import sys

import openpyxl
import pytest

from tagjax import TagjaxError
from tagjax.tagging.changes import (
    Change,
    apply_changes,
    read_changes,
    read_decisions,
    write_changes,
)

CHANGES = [
    Change("007", "crème brûlée", title='=HYPERLINK("x")', score=0.75, reason="a, b"),
    Change("-1", "@home", "remove"),
    Change("", "1.10", "rename", "a_x0041_b"),
]
ITEMS = "id,tags\n1,a|b\n2,c\n"


@pytest.mark.parametrize("name", ["changes.csv", "changes.xlsx"])
def test_written_list_reads_back(tmp_path, name):
    write_changes(tmp_path / name, CHANGES)
    assert read_changes(tmp_path / name) == []
    assert read_changes(tmp_path / name, accepted_only=False) == CHANGES
    write_changes(tmp_path / name, CHANGES, accept=["yes", "no", "yes"])
    assert read_changes(tmp_path / name) == CHANGES[::2]


def test_written_list_has_no_formula(tmp_path):
    for name in ("changes.csv", "changes.xlsx"):
        write_changes(tmp_path / name, CHANGES)
    assert "\"'=HYPERLINK" in (tmp_path / "changes.csv").read_text("utf-8-sig")
    assert openpyxl.load_workbook(tmp_path / "changes.xlsx").active["B2"].data_type == "s"


def test_list_never_replaces_data_file(write):
    with pytest.raises(TagjaxError, match="is not a change list"):
        write_changes(write("items.csv", ITEMS), CHANGES)


@pytest.mark.parametrize(
    "content",
    [
        "id,tag\n1,x\n",
        "Review of March\n\n Tag ;ID;Action\r\n x ;1;ADD\r\n;;\r\n",
        "id,tag,Accepted?\n1,x,Yes\n1,y,maybe\n2,z,\n2,w,no\n",
        "id\ttag\taccept\tscore\n1\tx\tTRUE\thigh\n",
    ],
)
def test_list_as_people_save_it(write, content):
    assert read_changes(write("changes.csv", content)) == [Change("1", "x")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ITEMS, "no column 'tag'"),
        ("id,tag,action\n1,x,delete\n", "line 2: the action 'delete'"),
        ("id,tag,action\n1,x,rename\n", "line 2: .*needs the new name"),
        ("id,tag,to\n1,x,y\n", "line 2: 'to' is 'y'"),
        ("id,tag\n1,x\n,y\n", "line 3: .*needs an id"),
        ("id,tag\n1,\n", "line 2: the tag is empty"),
    ],
)
def test_invalid_list_names_its_line(write, content, message):
    with pytest.raises(TagjaxError, match=message):
        read_changes(write("changes.csv", content))


def test_only_effective_changes_are_returned(write, tmp_path, caplog):
    changes = [Change("1", "A"), Change("2", "a"), Change("2", "b", "remove")]
    assert apply_changes(changes, write("a.csv", ITEMS), tmp_path / "b.csv") == changes[1:2]
    assert "1 change had no effect" in caplog.text


def test_output_may_not_be_the_change_list(write):
    path = write("changes.csv", "id,tag\n1,x\n")
    with pytest.raises(TagjaxError, match="also an input"):
        apply_changes(path, write("a.csv", ITEMS), path)


def test_applying_changes_imports_no_jax(write, tmp_path):
    paths = [write("changes.csv", "id,tag\n1,x\n"), write("a.csv", ITEMS), tmp_path / "b.csv"]
    script = (
        "import sys, tagjax; tagjax.apply_changes(*sys.argv[1:]); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *paths], check=True)
    assert paths[2].read_text() == "id,tags\n1,a|b|x\n2,c\n"


def test_rejected_rows_differ_from_undecided_rows(write, caplog):
    answers = ["ja", "X", "WAHR", "Sí ", "1,00", "nein", "FALSE", "0", "", "maybe"]
    rows = "".join(f"{index};t;0,5;{answer}\n" for index, answer in enumerate(answers))
    decisions = read_decisions(write("changes.csv", f"id;tag;score;accept\n{rows}"))
    assert ["".join(change.id for change in group) for group in decisions] == ["01234", "567", "89"]
    assert decisions.accepted[0].score == 0.5
    assert "'maybe'" in caplog.text


def test_list_survives_spreadsheet_with_decimal_commas(tmp_path):
    texts = ["007", "7", "'007", "12345678901234567890", "1.10", "1e5", "+1", "a;b", "TRUE"]
    changes = [Change(text, text, title=text, score=0.25) for text in texts]
    path = tmp_path / "changes.csv"
    write_changes(path, changes)

    def convert_cell(cell):
        try:
            return f"{float(cell):G}".replace(".", ",")
        except ValueError:
            return "WAHR" if cell == "TRUE" else cell

    header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    with path.open("w", newline="", encoding="cp1252") as file:
        saved_rows = [[*map(convert_cell, row[:-1]), "WAHR"] for row in rows]
        csv.writer(file, delimiter=";").writerows([header, *saved_rows])
    assert read_changes(path) == changes


@pytest.mark.parametrize("name", ["changes.csv", "changes.xlsx"])
@pytest.mark.parametrize("answer", ["yes", "no", "ask Sales"])
def test_list_with_decision_is_not_replaced(tmp_path, name, answer):
    write_changes(tmp_path / name, CHANGES, accept=["", answer, ""])
    content = (tmp_path / name).read_bytes()
    with pytest.raises(TagjaxError, match="holds 1 decision"):
        write_changes(tmp_path / name, CHANGES)
    assert (tmp_path / name).read_bytes() == content


def test_list_never_replaces_other_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "tags"])
    book.save(tmp_path / "items.xlsx")
    with pytest.raises(TagjaxError, match="is not a change list"):
        write_changes(tmp_path / "items.xlsx", CHANGES)


def test_positions_of_sorted_file_are_refused(write, tmp_path):
    changes, copy = [Change("1", "x", title="Soup")], tmp_path / "copy.csv"
    with pytest.raises(TagjaxError, match=r"gives 'Soup' the id '1', but .* the id '2'"):
        apply_changes(changes, write("sorted.csv", "title,tags\nCake,a\nSoup,b\n"), copy)
    retitled = write("retitled.csv", "title,tags\nStew,b\nCake,a\n")
    assert apply_changes(changes, retitled, copy) == changes
