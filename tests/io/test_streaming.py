import gzip
import json
import os
from contextlib import contextmanager

import pyarrow as pa
import pytest

import tagjax
from tagjax import TagjaxError
from tagjax.data.read_options import InputSchema
from tagjax.io import streaming

SCHEMA = InputSchema(tag_keys=frozenset({"bread", "rye", "smith, john"}))
TEXTS = ["plain", '"two\nlines, ""quoted"""', '5" disk', "crème brûlée à la française", ""]
CSV = "id,text,tags\n" + "".join(
    f"{f'q{i}' * (i % 7 > 0)},{TEXTS[i % 5]},{'bread;rye' * (i > 30)}\n" for i in range(60)
)
RECORDS = [{"text": "a", "authors": [{"name": "b"}]}, {}, {"Text": "c"}] * 9 + [{"tags": ["rye"]}]
JSON_LINES = "\n".join(map(json.dumps, RECORDS))


def list_items(parts):
    return [
        (part.ids[row], "" if part.texts is None else part.texts[row], part.get_tags(row))
        for part in parts
        for row in range(len(part))
    ]


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(streaming, "MAX_WHOLE_BYTES", 100)
    monkeypatch.setattr(streaming, "PART_BYTES", 61)


@contextmanager
def open_pipe(monkeypatch):
    """Replace standard input by a pipe, and yield its writing end."""
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor) as stdin, open(write_descriptor, "wb", buffering=0) as writer:
        monkeypatch.setattr("sys.stdin", stdin)
        yield writer


FILES = {
    "items.csv": CSV,
    "windows.csv": "\ufeffExport\r\n\r\n" + CSV.replace("\n", "\r\n"),
    "items.csv.gz": gzip.compress(CSV.encode()),
    "items.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "items.jsonl": JSON_LINES,
    "corpus.tsv": "".join(f"text {i}\t<http://example.org/{i}>\n" for i in range(20)),
}


@pytest.mark.parametrize("name", FILES)
def test_parts_of_a_large_file_equal_the_whole(write, small_parts, name):
    path = write(name, FILES[name])
    parts = list(streaming.read_parts(path, SCHEMA))
    assert len(parts) > 5
    assert list_items(parts) == list_items([tagjax.read(path, input_schema=SCHEMA)])


DEPENDENT_FILES = {
    "repeated-id.csv": CSV + "q1,plain,rye\n",
    "quotes.tsv": 'text\ttags\n"a"\trye\n' + "b\trye\n" * 30 + '"c" d\trye\n',
    "document.json": json.dumps(RECORDS, indent=1),
    "utf16.csv": CSV.encode("utf-16"),
}


@pytest.mark.parametrize("name", DEPENDENT_FILES)
def test_file_with_dependent_rows_is_read_whole(write, small_parts, name):
    path = write(name, DEPENDENT_FILES[name])
    (part,) = streaming.read_parts(path, SCHEMA)
    assert list_items([part]) == list_items([tagjax.read(path, input_schema=SCHEMA)])


@pytest.mark.parametrize(
    "lines",
    [
        ["text,tags\nfirst,rye\n", '"two\nlines","Smith, John"\n', "crème,bread;rye\n"],
        [
            '{"text": "first", "tags": "rye"}\n',
            '\n{"text": "two\\nlines", "tags": ["Smith, John"]}\n',
            '{"tags": "bread;rye", "text": "crème"}\n',
        ],
    ],
)
def test_each_row_of_a_pipe_is_read_before_the_next_arrives(monkeypatch, lines):
    expected = [
        ("1", "first", ["rye"]),
        ("2", "two\nlines", ["Smith, John"]),
        ("3", "crème", ["bread", "rye"]),
    ]
    with open_pipe(monkeypatch) as writer:
        parts = streaming.read_parts("-", SCHEMA)
        for line, item in zip(lines, expected, strict=True):
            writer.write(line.encode())
            assert list_items([next(parts)]) == [item]
        writer.close()
        assert list(parts) == []


def test_error_in_a_pipe_names_the_line_of_the_stream(monkeypatch):
    with open_pipe(monkeypatch) as writer:
        parts = streaming.read_parts("-", SCHEMA)
        writer.write(b"text,tags\na,rye\nb,rye\n")
        next(parts)
        writer.write(b"c,rye,extra\n")
        with pytest.raises(TagjaxError, match="standard input, line 4: 3 cells"):
            next(parts)


@pytest.mark.parametrize(
    "content",
    [
        b"id,tag\n" + b"".join(b"%d,rye\n" % i for i in range(50)) + b"0,bread\n",
        json.dumps({"items": RECORDS}).encode() + b"\n",
        gzip.compress(CSV.encode()),
    ],
    ids=["pairs", "document", "gzip"],
)
def test_pipe_without_independent_rows_is_read_whole(monkeypatch, write, small_parts, content):
    with open_pipe(monkeypatch) as writer:
        writer.write(content)
        writer.close()
        (part,) = streaming.read_parts("-", SCHEMA)
    whole = tagjax.read(write("input", content), input_schema=SCHEMA)
    assert list_items([part]) == list_items([whole])
