"""Decompression within the size limit, and decoding."""

import gzip
import io
import struct
import tracemalloc
import zipfile

import pytest
from compression import zstd

import tagjax
from tagjax import TagjaxError
from tagjax.io import compression, limits
from tagjax.io.sources import Source, open_sources

BOMB = b"x" * 40 * 2**20


def make_zip(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def understate_last_member(content):
    size_offset = content.rindex(b"PK\x01\x02") + 24
    return content[:size_offset] + struct.pack("<I", 100) + content[size_offset + 4 :]


@pytest.mark.parametrize(
    ("compress", "message"),
    [
        (gzip.compress, "over the limit"),
        (zstd.compress, "over the limit"),
        (lambda data: make_zip({"a.csv": data}), "over the limit"),
        (lambda data: make_zip({"a.csv.gz": gzip.compress(data)}), "over the limit"),
        (lambda data: understate_last_member(make_zip({"a.csv": data})), "cannot be decompressed"),
        (
            lambda data: understate_last_member(make_zip({"[Content_Types].xml": "", "s": data})),
            "cannot be decompressed",
        ),
    ],
)
def test_oversized_content_is_refused_in_bounded_memory(write, monkeypatch, compress, message):
    path = write("compressed", compress(BOMB))
    tagjax.read([{"tags": ["a"]}])  # imports are not part of the peak
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 32 * 2**20)
    monkeypatch.setattr(compression, "_MAX_UNMEASURED_BYTES", 2**20)
    tracemalloc.start()
    try:
        with pytest.raises(TagjaxError, match=message):
            tagjax.read(path)
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("codec", [gzip, zstd])
def test_measured_stream_is_read_whole(write, monkeypatch, codec):
    monkeypatch.setattr(compression, "_MAX_UNMEASURED_BYTES", 1_000)
    halves = [bytes(range(256)) * 2_000, b"second frame"]
    (source,) = open_sources(write("compressed", b"".join(map(codec.compress, halves))))
    assert source.content == b"".join(halves)


@pytest.mark.parametrize("codec", [gzip, zstd])
def test_truncated_stream_is_refused(write, codec):
    with pytest.raises(TagjaxError, match="cannot be decompressed"):
        tagjax.read(write("a.csv", codec.compress(b"id,tags\n" + b"1,a\n" * 99)[:-3]))


@pytest.mark.parametrize(
    ("encoding", "row"),
    [
        ("cp1252", 'Größe und Gewicht,"Käse, Müsli"'),
        ("cp1250", 'Żurek śląski,"zupa, święta, mięso"'),
        ("cp1251", 'Борщ с капустой,"суп, свёкла"'),
        ("cp932", '東京のラーメン,"料理, 東京"'),
        ("utf-16-le", 'Zoë,"a, b"'),
        ("utf-32", 'Zoë,"a, b"'),
    ],
)
def test_encoding_is_detected_and_round_trips(encoding, row):
    text = f"title,tags\n{row}\n"
    source = Source("a.csv", text.encode(encoding))
    assert source.text == text and source.encode_text(source.raw_text) == source.content


def test_first_non_ascii_character_may_come_late():
    text = "title,tags\n" + "Slow rise of the dough,bread\n" * 20_000 + "Crème brûlée,dessert\n"
    for encoding in ("utf-8", "cp1252"):
        assert Source("a.csv", text.encode(encoding)).text == text
