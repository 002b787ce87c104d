"""`tagjax convert`. tests/io/test_reading_cases.py runs it on every format."""

import json

import numpy as np
import pytest

import tagjax
from tagjax import TagjaxError
from tests.support import list_items

RECORDS = [
    {"id": "007", "title": "Zoë\u2028\x9b", "label": "x", "tags": ["a, b"], "features": [0.1, 2.0]},
    {"id": "b", "text": "Two\nlines", "tags": []},
]


def test_plain_form_round_trips(tmp_path):
    output = tmp_path / "items.jsonl"
    data = tagjax.convert(RECORDS, output)
    assert list(map(json.loads, output.read_text("utf-8").splitlines())) == RECORDS
    copy = tagjax.read(output)
    assert list_items(copy) == list_items(data)
    np.testing.assert_array_equal(copy.features, data.features)


def test_items_of_several_files_stay_apart(write, tmp_path):
    paths = [write("a.csv", "id,tags\n1,a\n1#3,b\n"), write("b.csv", "id,tags\n1,c\n")]
    tagjax.convert(paths, tmp_path / "all.jsonl")
    actual = list_items(tagjax.read(tmp_path / "all.jsonl"))
    assert actual == [("1", ["a"]), ("1#3", ["b"]), ("1#3#3", ["c"])]


@pytest.mark.parametrize(("name", "message"), [("a.jsonl", "input"), ("out.csv", r"\.jsonl")])
def test_unsafe_output_is_refused(write, tmp_path, name, message):
    source = write("a.jsonl", '{"id": "1", "tags": ["a"], "extra": 1}\n')
    with pytest.raises(TagjaxError, match=message):
        tagjax.convert(source, tmp_path / name)
    assert "extra" in source.read_text()


def test_command_writes_cleaned_items_to_standard_output(cli):
    result = cli("convert", "-", "-o", "-", "--min-tag-count", 2, stdin="tags\na|b\na\n")
    assert result.stdout == '{"id": "1", "tags": ["a"]}\n{"id": "2", "tags": ["a"]}\n'
