"""The output guard: every file that tagjax writes is checked here and written atomically."""

import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tagjax.errors import TagjaxError

FilePath = str | os.PathLike[str]

STANDARD_STREAM = "-"
_STDIN, _STDOUT, _STDERR = 0, 1, 2
_SIGNATURE_LENGTH = 4096
_DESCRIPTOR_PATH = re.compile(r"/dev/fd/|/proc/[^/]+/fd/")


class OutputKind(NamedTuple):
    """What an output holds. It may replace only a file of the same kind.

    Attributes:
        name: a noun phrase for messages, such as "a plot".
        signature: a regular expression that matches the start of every file of this kind. With
            None, a file is of this kind unless it is a model, a plot, suggestions, a change list
            or unknown binary data.
        suffixes: the permitted extensions, in lower case; empty permits any.
        refused_suffixes: extensions that denote another format.
        allows_standard_output: whether the output may be "-".
    """

    name: str
    signature: bytes | None = None
    suffixes: Sequence[str] = ()
    refused_suffixes: Sequence[str] = ()
    allows_standard_output: bool = True


_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_DATA_SUFFIXES = (
    *(".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".gz", ".zst"),
    *(".xlsx", ".xls", ".ods", ".arff", ".bib", ".ris", ".md", ".html", ".xml", ".toml", ".py"),
)

DATA = OutputKind("a data file", refused_suffixes=(".tagjax", *_PLOT_SUFFIXES))
MODEL = OutputKind(
    "a model file",
    rb"PK\x03\x04.{26}(arrays/|header\.json)",
    refused_suffixes=(*_DATA_SUFFIXES, *_PLOT_SUFFIXES),
)
PLOT = OutputKind(
    "a plot", rb"\x89PNG|%PDF|(<[?!][^>]*>\s*)*<svg", _PLOT_SUFFIXES, allows_standard_output=False
)
SUGGESTIONS = OutputKind(
    "a file of suggestions",
    rb'(\xef\xbb\xbf)?id,label,basis\b|\{"id": [^\n]*, "basis": \[',
    (".ndjson", ".jsonl", ".csv"),
)
CHANGE_LIST_SIGNATURE = rb'(\xef\xbb\xbf)?"?id"?[,;\t]"?title"?[,;\t]"?action"?[,;\t]"?tag\b'
# Text without NUL bytes, UTF-16, a workbook, gzip, zstd or Parquet.
_DATA_SIGNATURE = rb"[^\0]*\Z|\xff\xfe|\xfe\xff|PK\x03\x04|\x1f\x8b|\x28\xb5\x2f\xfd|PAR1"


def check_output_path(
    path: FilePath, inputs: Iterable[FilePath] = (), kind: OutputKind = DATA
) -> None:
    """Refuse an output that cannot be written or would destroy data. Call it before slow work.

    Args:
        path: the output; "-" is standard output.
        inputs: the files and directories that are read; "-" is standard input.
        kind: what will be written.

    Raises:
        TagjaxError: `path` has the wrong extension, is not writable, is one of `inputs` under any
            name, or is an existing file of another kind.
    """
    if is_standard_output(path):
        if not kind.allows_standard_output:
            raise TagjaxError(f"Cannot write {kind.name} to standard output. Name a file.")
        _check_not_input("Standard output", _get_status(_STDOUT), inputs)
        return
    inputs, target = list(inputs), resolve_path(path)
    status = _get_status(target)
    _check_not_input(str(path), status, inputs)
    _check_suffix(path, kind)
    if status is not None:
        _check_replaceable(path, status, inputs, kind)
    if not target.parent.is_dir():
        raise TagjaxError(f"Cannot write {path}: its directory does not exist. Create it first.")
    if not os.access(target.parent, os.W_OK):
        raise TagjaxError(f"Cannot write {path}: its directory is read-only. Choose another.")


def check_distinct_outputs(*paths: FilePath | None) -> None:
    """Raise a `TagjaxError` if two of `paths` name one file or stream. None is skipped."""
    targets: set[object] = set()
    for path in filter(None, paths):
        target = STANDARD_STREAM if is_standard_output(path) else resolve_path(path)
        if target in targets:
            raise TagjaxError(f"Two outputs name one file, {path}. Give each its own.")
        targets.add(target)


@contextmanager
def atomic_write(
    path: FilePath, inputs: Iterable[FilePath] = (), kind: OutputKind = DATA
) -> Iterator[BinaryIO]:
    """Check an output as `check_output_path` does, and publish it only once it is complete.

    Args:
        path: the output; "-" is standard output.
        inputs: the files from which the output is derived. It is no more readable than they are.
        kind: what is written.

    Yields:
        A seekable temporary binary file. If the `with` block raises, `path` is left unchanged.
    """
    inputs = list(inputs)
    check_output_path(path, inputs, kind)
    if is_standard_output(path):
        with tempfile.TemporaryFile() as spool:
            yield spool
            spool.seek(0)
            sys.stdout.flush()
            shutil.copyfileobj(spool, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        return
    target = resolve_path(path)
    temporary_path = target.with_name(f".tagjax-{secrets.token_hex(6)}.part")
    try:
        with temporary_path.open("xb+") as file:
            restrict_permissions(temporary_path, inputs, replaced=target)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def restrict_permissions(
    path: Path, inputs: Iterable[FilePath], replaced: Path | None = None
) -> None:
    """Make a new file or directory no more accessible to other users than its inputs.

    Args:
        path: the new file or directory.
        inputs: the paths from which it is derived; "-" is standard input.
        replaced: the file that `path` will replace, whose mode it starts from if it exists.
    """
    status = path.stat()
    replaced_status = _get_status(replaced) if replaced else None
    mode = stat.S_IMODE((replaced_status or status).st_mode)
    for source in (replaced_status, *map(_get_input_status, inputs)):
        if source is None or not (stat.S_ISREG(source.st_mode) or stat.S_ISDIR(source.st_mode)):
            continue
        if not source.st_mode & stat.S_IROTH:
            mode &= ~stat.S_IRWXO
            if not source.st_mode & stat.S_IRGRP or source.st_gid != status.st_gid:
                mode &= ~stat.S_IRWXG
    if mode != stat.S_IMODE(status.st_mode):
        path.chmod(mode)


def is_standard_output(path: FilePath) -> bool:
    """Return whether `path` is "-" or another name of standard output, such as /dev/stdout."""
    if os.fspath(path) == STANDARD_STREAM:
        return True
    return _is_same_file(_get_status(os.path.expanduser(path)), _get_status(_STDOUT))


def is_file_of_kind(path: FilePath, kind: OutputKind) -> bool:
    """Return whether `path` is a regular file whose first bytes are those of `kind`."""
    if not resolve_path(path).is_file():
        return False
    with resolve_path(path).open("rb") as file:
        prefix = file.read(_SIGNATURE_LENGTH)

    def matches(signature: bytes | None) -> bool:
        return signature is not None and re.match(signature, prefix, re.DOTALL) is not None

    if kind.signature is not None:
        return matches(kind.signature)
    others = (MODEL.signature, PLOT.signature, SUGGESTIONS.signature, CHANGE_LIST_SIGNATURE)
    return matches(_DATA_SIGNATURE) and not any(map(matches, others))


def resolve_path(path: FilePath) -> Path:
    """Return the absolute form of `path`, with "~" expanded and symbolic links followed."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def _check_suffix(path: FilePath, kind: OutputKind) -> None:
    suffix = Path(path).suffix.lower()
    if kind.suffixes and suffix not in kind.suffixes:
        *others, last = kind.suffixes
        choices = f"{', '.join(others)} or {last}" if others else last
        raise TagjaxError(f"Cannot write {kind.name} to {path}. End its name in {choices}.")
    if suffix in kind.refused_suffixes:
        raise TagjaxError(
            f"Cannot write {kind.name} to {path}: {suffix} is the extension of another format. "
            "Choose another name."
        )


def _check_not_input(name: str, status: os.stat_result | None, inputs: Iterable[FilePath]) -> None:
    is_regular = status is not None and stat.S_ISREG(status.st_mode)
    if is_regular and any(_is_same_file(status, _get_input_status(source)) for source in inputs):
        raise TagjaxError(f"{name} is also an input. Write to another file.")


def _check_replaceable(
    path: FilePath, status: os.stat_result, inputs: Iterable[FilePath], kind: OutputKind
) -> None:
    is_stream = _DESCRIPTOR_PATH.match(os.path.abspath(path)) or _is_same_file(
        status, _get_status(_STDERR)
    )
    if is_stream or not stat.S_ISREG(status.st_mode):
        raise TagjaxError(f"{path} is not a regular file. Name a file, or - for standard output.")
    target = resolve_path(path)
    in_input_directory = any(resolve_path(source) in target.parents for source in inputs)
    if in_input_directory and kind.signature is None:
        raise TagjaxError(f"{path} exists inside an input directory. Write to another file.")
    if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
        raise TagjaxError(f"{path} is read-only, so it is not replaced. Write to another file.")
    if status.st_size and not is_file_of_kind(target, kind):
        raise TagjaxError(
            f"{path} exists and is not {kind.name}, so it is not replaced. Write to another file, "
            "or delete it first."
        )


def _get_input_status(path: FilePath) -> os.stat_result | None:
    return _get_status(_STDIN if os.fspath(path) == STANDARD_STREAM else os.path.expanduser(path))


def _get_status(path_or_descriptor: FilePath | int) -> os.stat_result | None:
    try:
        return os.stat(path_or_descriptor)
    except OSError:
        return None


def _is_same_file(first: os.stat_result | None, second: os.stat_result | None) -> bool:
    return first is not None and second is not None and os.path.samestat(first, second)
