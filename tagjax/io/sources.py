"""From a path or standard input to the bytes of each file in it, and from bytes to text."""

import codecs
import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from tagjax.errors import TagjaxError, logger
from tagjax.io import limits
from tagjax.io.compression import (
    CODEC_BY_SUFFIX,
    ZIP_MAGIC,
    decompress,
    open_archive,
    read_member,
)
from tagjax.io.files import FilePath

STANDARD_INPUT_NAME = "standard input"
_DATA_SUFFIXES = {
    *(".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"),
    *(".bib", ".ris", ".arff", *CODEC_BY_SUFFIX),
}
_BYTE_ORDER_MARK = "\ufeff"
_MAX_NUL_FRACTION = 0.05
_CHUNK_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class Source:
    """One file or one directory. A file is decoded at most once, when its text is first needed.

    Attributes:
        name: the path as the user gave it, for messages.
        content: the decompressed bytes; empty for a directory.
        requested_encoding: the value of `--encoding`, which replaces detection.
        directory: the path, if the source is a directory.
        stored_content: the bytes before decompression, if the source is a whole file.
    """

    name: str
    content: bytes
    requested_encoding: str | None = None
    directory: Path | None = None
    stored_content: bytes = b""

    @property
    def suffix(self) -> str:
        """The lower-case extension, ignoring a final `.gz` or `.zst`."""
        return get_format_suffix(self.name)

    @cached_property
    def encoding(self) -> str:
        """The requested or detected encoding. ASCII counts as UTF-8, which can store any tag."""
        if self.requested_encoding:
            return self.requested_encoding
        import chardet

        # The first byte that is not ASCII may come anywhere.
        max_bytes = chardet.DEFAULT_MAX_BYTES if self.content.isascii() else len(self.content)
        era = chardet.EncodingEra.MODERN_WEB
        detected = chardet.detect(self.content, encoding_era=era, max_bytes=max_bytes)["encoding"]
        return "utf-8" if detected in (None, "ascii", "UTF-8-SIG") else str(detected).lower()

    @cached_property
    def raw_text(self) -> str:
        """The text without its byte-order mark. An editor changes this, and calls `encode_text`."""
        try:
            return self.content.decode(self._codec).removeprefix(_BYTE_ORDER_MARK)
        except (UnicodeError, LookupError) as error:
            raise self._make_decoding_error(f" ({error})") from error

    @cached_property
    def text(self) -> str:
        """The text that a reader parses: `raw_text` without NUL characters."""
        if "\0" not in self.raw_text:
            return self.raw_text
        text = self.raw_text.replace("\0", "")
        # A crash leaves NUL in long runs. Binary data has it scattered throughout.
        run_count = sum(map(bool, self.raw_text.split("\0"))) - 1
        if run_count > max(_MAX_NUL_FRACTION * len(text), 1):
            raise self._make_decoding_error("")
        return text

    @property
    def is_plain_utf8(self) -> bool:
        """Whether `content` is `raw_text` in UTF-8, so that a parser of bytes needs no copy."""
        return self._codec == "utf-8" and not self.content.startswith(codecs.BOM_UTF8)

    def encode_text(self, text: str) -> bytes:
        """Encode an edited `raw_text` with this file's encoding and byte-order mark.

        Args:
            text: the edited text.

        Returns:
            The bytes of the edited file.
        """
        mark = _BYTE_ORDER_MARK.encode(self._codec, "ignore")
        return (mark if self.content.startswith(mark) else b"") + text.encode(self._codec)

    def can_encode(self, text: str) -> bool:
        """Return whether the file's encoding has every character of `text`."""
        return text.encode(self._codec, "ignore").decode(self._codec) == text

    @cached_property
    def member_paths(self) -> list[str]:
        """A directory's regular files, as sorted relative POSIX paths. Hidden ones are skipped."""
        if self.directory is None:
            return []
        paths = []
        for parent, directory_names, file_names in os.walk(self.directory):
            directory_names[:] = [name for name in directory_names if not name.startswith(".")]
            paths += [Path(parent, name) for name in file_names if not name.startswith(".")]
        return sorted(
            path.relative_to(self.directory).as_posix() for path in paths if path.is_file()
        )

    def open_member(self, member_path: str) -> "Source":
        """Read one file of a directory.

        Args:
            member_path: an element of `member_paths`.

        Returns:
            The file, which is not cached: keep it in the table's `layout` for the editor.
        """
        assert self.directory is not None
        name = f"{self.name.rstrip('/')}/{member_path}"
        content = _read_file(self.directory / member_path, name)
        return Source(name, content, self.requested_encoding)

    @cached_property
    def _codec(self) -> str:
        """The codec that neither reads nor writes a byte-order mark, so that it is preserved."""
        codec = codecs.lookup(self.encoding).name.removesuffix("-sig")
        if codec in ("utf-16", "utf-32"):
            is_big_endian = self.content.startswith(_BYTE_ORDER_MARK.encode(f"{codec}-be"))
            return f"{codec}-be" if is_big_endian else f"{codec}-le"
        return codec

    def _make_decoding_error(self, detail: str) -> TagjaxError:
        return TagjaxError(
            f"{self.name} is not text in {self.encoding}{detail}. Name its encoding with "
            "--encoding, or save it as CSV, JSON, Parquet or xlsx."
        )


def open_sources(path: FilePath, encoding: str | None = None) -> list[Source]:
    """Read and decompress what a path names.

    Args:
        path: a file, a directory, or "-" for standard input.
        encoding: the encoding of its text; None to detect it.

    Returns:
        One source, or for a zip archive one per data file in it.
    """
    if path == "-":
        name, content = STANDARD_INPUT_NAME, _read_stream(sys.stdin.buffer, STANDARD_INPUT_NAME)
    elif Path(path).expanduser().is_dir():
        return [Source(str(path), b"", encoding, Path(path).expanduser())]
    else:
        name, content = str(path), _read_file(Path(path).expanduser(), str(path))
    return open_content(content, name, encoding)


def open_content(content: bytes, name: str, encoding: str | None) -> list[Source]:
    """Decompress the bytes `content` of the file `name`. See `open_sources`."""
    if content.startswith(ZIP_MAGIC):
        return _open_members(content, name, encoding)
    return [Source(name, decompress(content, name), encoding, stored_content=content)]


def get_format_suffix(name: str) -> str:
    """Return the lower-case extension of the file `name`, ignoring a final `.gz` or `.zst`."""
    path = PurePosixPath(name.lower())
    return PurePosixPath(path.stem).suffix if path.suffix in CODEC_BY_SUFFIX else path.suffix


def _open_members(content: bytes, name: str, encoding: str | None) -> list[Source]:
    archive = open_archive(content, name)
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # a workbook
        return [Source(name, content)]
    visible = [
        member
        for member in archive.namelist()
        if not member.endswith("/")
        and not any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(member).parts)
    ]
    if not visible:
        raise TagjaxError(f"{name} holds no files. Name a file with items in it.")
    data_members = [m for m in visible if PurePosixPath(m).suffix.lower() in _DATA_SUFFIXES]
    if data_members and len(data_members) < len(visible):
        logger.warning(f"{name}: skipped {', '.join(sorted(set(visible) - set(data_members)))}.")
    sources, used_bytes = [], 0
    for member in data_members or visible:
        member_name = f"{name}/{member}"
        member_content = decompress(read_member(archive, member, name), member_name, used_bytes)
        used_bytes += len(member_content)
        sources.append(Source(member_name, member_content, encoding))
    return sources


def _read_file(path: Path, name: str) -> bytes:
    try:
        with path.open("rb") as file:
            byte_count = os.fstat(file.fileno()).st_size
            limits.check_file_size(byte_count, name)
            return file.read() if byte_count else _read_stream(file, name)  # a pipe has no size
    except FileNotFoundError:
        raise TagjaxError(f"There is no file {name}. Check the path.") from None


def _read_stream(stream: BinaryIO, name: str) -> bytes:
    chunks, byte_count = [], 0
    for chunk in iter(lambda: stream.read(_CHUNK_BYTES), b""):
        byte_count += len(chunk)
        limits.check_file_size(byte_count, name)
        chunks.append(chunk)
    return b"".join(chunks)
