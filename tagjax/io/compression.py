"""gzip, zstd and zip, with memory bounded until the decompressed size is known to be legal."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from tagjax.errors import TagjaxError
from tagjax.io import limits

ZIP_MAGIC = b"PK\x03\x04"
CODEC_BY_SUFFIX = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}
# pzstd starts its output with a skippable frame.
_CODEC_BY_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
_CHUNK_BYTES = 2**18
_MAX_UNMEASURED_BYTES = 2**28
_MAX_DEFLATE_RATIO = 1032


def decompress(content: bytes, name: str, used_bytes: int = 0) -> bytes:
    """Decompress gzip or zstd, which are recognised by their magic numbers.

    Args:
        content: the bytes of a file.
        name: the name of the source, for messages.
        used_bytes: what earlier members of the same archive have used of the size limit.

    Returns:
        The decompressed bytes, or `content` if it is not compressed.
    """
    codec = detect_codec(content)
    if codec is None:
        return content
    with _wrap_decompression_errors(name):
        return _read_within_limit(_make_opener(content, codec), name, used_bytes)


def iterate_decompressed(file: IO[bytes], codec: str, name: str, size: int) -> Iterator[bytes]:
    """Decompress a file block by block.

    Args:
        file: the open file.
        codec: the result of `detect_codec`.
        name: the name of the source, for messages.
        size: the number of bytes of each block but the last.
    """
    with (
        _wrap_decompression_errors(name),
        gzip.open(file) if codec == "gzip" else pa.CompressedInputStream(file, codec) as stream,
    ):
        yield from iter(lambda: stream.read(size), b"")


def detect_codec(content: bytes) -> str | None:
    """Return "gzip" or "zstd" if the bytes `content` start with its magic number, or None."""
    return next(
        (codec for magic, codec in _CODEC_BY_MAGIC.items() if content.startswith(magic)), None
    )


def compress(content: bytes, codec: str) -> bytes:
    """Compress the bytes of a file.

    Args:
        content: the bytes.
        codec: a value of `CODEC_BY_SUFFIX`.

    Returns:
        One gzip member or zstd frame.
    """
    if codec == "gzip":
        return gzip.compress(content, compresslevel=6, mtime=0)
    return pa.compress(content, codec, asbytes=True)


def open_archive(content: bytes, name: str) -> zipfile.ZipFile:
    """Open a zip archive, and check the total size that it declares.

    Args:
        content: the bytes of the archive.
        name: the name of the source, for messages.

    Returns:
        The archive, open for reading.
    """
    with _wrap_decompression_errors(name):
        archive = zipfile.ZipFile(io.BytesIO(content))
    limits.check_file_size(sum(member.file_size for member in archive.infolist()), name)
    return archive


def read_member(archive: zipfile.ZipFile, member: str, name: str, size: int = -1) -> bytes:
    """Read a member of an archive, never beyond its declared size.

    Args:
        archive: from `open_archive`.
        member: the member's path in the archive.
        name: the name of the source, for messages.
        size: how many bytes to read; -1 for all.

    Returns:
        The decompressed bytes.
    """
    with _wrap_decompression_errors(name), archive.open(member) as file:
        return b"".join(_iterate_chunks(file)) if size < 0 else file.read(size)


def check_declared_sizes(archive: zipfile.ZipFile, name: str) -> None:
    """Refuse an archive that understates a member's size, before a parser that would not check.

    Args:
        archive: from `open_archive`.
        name: the name of the source, for messages.
    """
    compressed_size = sum(member.compress_size for member in archive.infolist())
    if compressed_size * _MAX_DEFLATE_RATIO <= limits.MAX_FILE_BYTES:
        return
    for member in archive.infolist():
        # zipfile stops at the declared size, where the checksum then fails.
        with _wrap_decompression_errors(name), archive.open(member) as file:
            for _ in _iterate_chunks(file):
                pass


def _make_opener(content: bytes, codec: str) -> Callable[[], Any]:
    if codec == "gzip":
        return lambda: gzip.open(io.BytesIO(content))
    return lambda: pa.CompressedInputStream(pa.BufferReader(content), codec)


def _read_within_limit(open_stream: Callable[[], IO[bytes]], name: str, used_bytes: int) -> bytes:
    """A large stream is measured first, with its chunks discarded, and then read again."""
    chunks: list[bytes] = []
    byte_count = 0
    with open_stream() as stream:
        for chunk in _iterate_chunks(stream):
            byte_count += len(chunk)
            limits.check_file_size(used_bytes + byte_count, name)
            chunks.append(chunk)
            if byte_count > _MAX_UNMEASURED_BYTES:
                chunks.clear()
    if byte_count <= _MAX_UNMEASURED_BYTES:
        return b"".join(chunks)
    with open_stream() as stream:
        return stream.read(byte_count)


def _iterate_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(_CHUNK_BYTES), b"")


@contextmanager
def _wrap_decompression_errors(name: str) -> Iterator[None]:
    try:
        yield
    except TagjaxError:
        raise
    except MemoryError:
        raise TagjaxError(
            f"{name} does not fit in memory after decompression. Split it into several files."
        ) from None
    except (EOFError, OSError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise TagjaxError(
            f"{name} cannot be decompressed ({error}). Download or export it again."
        ) from error
