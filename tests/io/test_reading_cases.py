"""Each directory of tests/cases/reading holds an export and the items that it must give."""

import json
import shlex
from pathlib import Path

import pytest

CASES = Path(__file__).parents[1] / "cases" / "reading"


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir() if path.is_dir()))
def test_convert_gives_expected_items(cli, tmp_path, name):
    directory, output = CASES / name, tmp_path / "items.jsonl"
    options_path = directory / "options.txt"
    options = shlex.split(options_path.read_text()) if options_path.exists() else []
    cli("convert", *sorted(directory.glob("input*")), "-o", output, *options)
    actual_items = read_json_lines(output)
    expected_items = read_json_lines(directory / "expected.jsonl")
    assert len(actual_items) == len(expected_items)
    for actual, expected in zip(actual_items, expected_items, strict=True):
        assert set(map(str.casefold, actual["tags"])) == set(map(str.casefold, expected["tags"]))
        assert expected.get("text", "") in actual.get("text", "")
        for key in expected.keys() & {"id", "title", "label"}:
            assert actual.get(key) == expected[key]
