"""Parquet keeps its types, codecs, row groups and metadata through an edit."""

import datetime
import decimal
import io
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from tagjax import TagjaxError

ADDITIONS = [("1", "x"), ("3", "x"), ("3", "y")]
LISTS = [["a"], [], None]


def format_parquet(table, **options):
    parquet.write_table(pa.table(table), file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"tags": LISTS}, {"tags": [["a", "x"], [], ["x", "y"]]}),
        ({"tags": ["a|b", "c", None]}, {"tags": ["a|b|x", "c", "x|y"]}),
        ({"title": list("pqr")}, {"title": list("pqr"), "tags": [["x"], None, ["x", "y"]]}),
        ({"tags": [[], [], []]}, {"tags": [["x"], [], ["x", "y"]]}),
        ({"tags": [float("nan"), None, None]}, {"tags": [["x"], None, ["x", "y"]]}),
        (
            {"tags": [[{"name": "a", "n": 2}], [], []]},
            {
                "tags": [
                    [{"name": "a", "n": 2}, {"name": "x", "n": None}],
                    [],
                    [{"name": t, "n": None} for t in "xy"],
                ]
            },
        ),
        (
            {"id": [1, 1, 3], "tag": list("abc"), "n": [1.5] * 3},
            {"id": [1, 1, 3, 1, 3, 3], "tag": list("abcxxy"), "n": [1.5] * 3 + [None] * 3},
        ),
    ],
)
def test_additions_follow_column_type(edit, before, after):
    edited = edit("a.parquet", format_parquet(before), ADDITIONS)
    assert parquet.read_table(io.BytesIO(edited)).to_pydict() == after


@pytest.mark.parametrize(
    "tags",
    [
        pa.array(LISTS, pa.large_list(pa.large_string())),
        pa.array(LISTS, pa.list_(pa.string_view())),
        pa.array(["a|b", "c", None], pa.string_view()),
        pa.array(["a|b", "c", None]).dictionary_encode(),
    ],
    ids=lambda tags: str(tags.type),
)
def test_storage_is_unchanged(edit, tags):
    table = pa.table(
        {
            "id": pa.array([1, 2, 3], pa.uint16()),
            "price": [decimal.Decimal("1.10")] * 3,
            "seen": pa.array([1, 2, None], pa.timestamp("ns", "Europe/Oslo")),
            "tags": tags,
        },
        metadata={"owner": "shop"},
    )
    options = {"compression": {"id": "gzip", "price": "zstd", "seen": "lz4"}, "row_group_size": 2}
    content = format_parquet(table, store_decimal_as_integer=True, **options)
    old, new = (
        parquet.ParquetFile(io.BytesIO(data))
        for data in (content, edit("a.parquet", content, ADDITIONS))
    )
    assert new.schema.equals(old.schema) and new.schema_arrow.equals(old.schema_arrow, True)
    assert new.read(["id", "price", "seen"]) == table.drop_columns("tags")
    for index in range(2):
        groups = [file.metadata.row_group(index).to_dict() for file in (old, new)]
        assert groups[0]["num_rows"] == groups[1]["num_rows"]
        codecs = [[chunk["compression"] for chunk in group["columns"]] for group in groups]
        assert codecs[0] == codecs[1]


def test_int96_keeps_nanoseconds_and_distant_years(edit):
    distant = [datetime.datetime(1, 1, 1, 1), datetime.datetime(9999, 12, 31, 23), None]
    table = {"tags": LISTS, "seen": pa.array([1, -1, None], pa.timestamp("ns")), "until": distant}
    content = format_parquet(table, use_deprecated_int96_timestamps=True)
    edited = io.BytesIO(edit("a.parquet", content, ADDITIONS))
    assert parquet.read_table(edited)["seen"].cast(pa.int64()).to_pylist() == [1, -1, None]
    coarse = parquet.read_table(edited, coerce_int96_timestamp_unit="us")
    assert coarse["until"].to_pylist() == distant


def test_class_labels_are_written_as_numbers(edit):
    features = {"labels": {"feature": {"names": list("axy"), "_type": "ClassLabel"}}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    content = format_parquet(pa.table({"labels": [[0], [], []]}, metadata=metadata))
    edited = parquet.read_table(io.BytesIO(edit("a.parquet", content, ADDITIONS)))
    assert edited["labels"].to_pylist() == [[0, 1], [], [1, 2]]
    with pytest.raises(TagjaxError, match="'z' is not one of its class names"):
        edit("a.parquet", content, [("1", "z")])


def test_tag_that_does_not_fit_integer_column_is_refused(edit):
    with pytest.raises(TagjaxError, match="does not fit the column 'tags'"):
        edit("a.parquet", format_parquet({"tags": [[1], [2], []]}), ADDITIONS)


def test_string_that_is_not_utf8_is_refused(edit):
    content = format_parquet({"tags": [["abcdef"]]}, compression="none", write_statistics=False)
    with pytest.raises(TagjaxError, match="corrupt Parquet"):
        edit("a.parquet", content.replace(b"abcdef", b"ab\xe5def"), [])
