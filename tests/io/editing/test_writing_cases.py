"""Each directory of tests/cases/writing has an input, a change list and the expected copy."""

import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from pyarrow import parquet
from python_calamine import CalamineWorkbook

from tagjax.tagging.changes import apply_changes

CASES = sorted(
    path.parent for path in Path(__file__).parents[2].glob("cases/writing/*/changes.csv")
)


def describe_workbook(path):
    with zipfile.ZipFile(path) as archive:
        tables = b"".join(archive.read(name) for name in archive.namelist() if "tables/" in name)
    typed_cells = [
        [(cell.value, cell.data_type) for cell in row]
        for row in openpyxl.load_workbook(path).active
    ]
    with CalamineWorkbook.from_path(path) as book:
        cells = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    return cells, typed_cells, re.findall(rb'ref="[^"]*"', tables)


def describe_parquet(path):
    with parquet.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        chunks = file.metadata.row_group(0).to_dict()["columns"]
        storage = [(c["path_in_schema"], c["physical_type"], c["compression"]) for c in chunks]
        return file.read().to_pylist(), file.schema_arrow, storage


def describe_output(path):
    if path.is_dir():
        return {file.relative_to(path): file.read_bytes() for file in path.rglob("*.*")}
    describers = {".xlsx": describe_workbook, ".parquet": describe_parquet}
    return describers.get(path.suffix, Path.read_bytes)(path)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_change_list_gives_expected_copy(case, tmp_path):
    (source,), (expected,) = case.glob("input*"), case.glob("expected*")
    output = tmp_path / f"copy{source.suffix}"
    apply_changes(case / "changes.csv", source, output)
    assert describe_output(output) == describe_output(expected)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_empty_change_list_gives_same_bytes(case, tmp_path, write):
    (source,) = case.glob("input*")
    output = tmp_path / f"copy{source.suffix}"
    assert apply_changes(write("changes.csv", "id,tag\n"), source, output) == []
    read = describe_output if source.is_dir() else Path.read_bytes
    assert read(output) == read(source)
