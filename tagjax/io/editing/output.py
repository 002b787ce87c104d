"""Publishing an edited file or directory, only after it has been verified."""

import secrets
import shutil
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tagjax.errors import TagjaxError
from tagjax.io.compression import CODEC_BY_SUFFIX, compress, detect_codec
from tagjax.io.files import (
    FilePath,
    atomic_write,
    check_output_path,
    is_standard_output,
    resolve_path,
    restrict_permissions,
)
from tagjax.io.sources import Source, get_format_suffix


def check_copy_path(output: FilePath, source: Source, inputs: Sequence[FilePath]) -> None:
    """Refuse an output that cannot hold a copy of `source`.

    Args:
        output: the path of the copy.
        source: the original.
        inputs: every path that is read.

    Raises:
        TagjaxError: if the output guard refuses it, or its extension promises another format. The
            copy of a directory must be a new directory outside it.
    """
    if source.directory is None:
        check_output_path(output, inputs)
        suffix = "" if is_standard_output(output) else get_format_suffix(str(output))
        if (source.suffix and suffix and source.suffix != suffix) or suffix == ".zip":
            raise TagjaxError(
                f"{output} will have the format of {source.name}. End its name in {source.suffix}."
            )
        return
    target = resolve_path(output)
    if is_standard_output(output) or target.exists():
        raise TagjaxError(f"The copy of a directory is a new directory, and {output} exists.")
    if resolve_path(source.directory) in target.parents:
        raise TagjaxError(f"{output} is inside {source.name}. Write the copy outside it.")
    check_output_path(output, inputs)


def write_file(
    source: Source, content: bytes, output: FilePath, inputs: Sequence[FilePath]
) -> None:
    """Write a verified copy.

    Args:
        source: the original, whose compressed bytes an unchanged copy keeps.
        content: the copy's bytes.
        output: the copy's path. It is compressed if that ends in `.gz` or `.zst`.
        inputs: every path that was read.
    """
    codec = CODEC_BY_SUFFIX.get(Path(output).suffix.lower())
    if codec:
        is_unchanged = content is source.content and codec == detect_codec(source.stored_content)
        content = source.stored_content if is_unchanged else compress(content, codec)
    with atomic_write(output, inputs) as file:
        file.write(content)


def write_directory(
    source: Source, members: Mapping[str, bytes], output: FilePath, verify: Callable[[Source], None]
) -> None:
    """Copy a directory under a hidden name, replace some files, verify it, and rename it.

    Args:
        source: the original. Hidden files and symbolic links are copied too.
        members: the new content of each changed file, by its relative path.
        output: the path of the copy.
        verify: raises if the copy that it is given is wrong.
    """
    assert source.directory is not None
    target = resolve_path(output)
    # The private parent keeps other users out until the copy has its own permissions.
    staging = target.with_name(f".tagjax-{secrets.token_hex(6)}.part")
    staging.mkdir(mode=0o700)
    try:
        copy = Path(shutil.copytree(source.directory, staging / "copy", symlinks=True))
        for directory, _, _ in copy.walk():  # a read-only directory could not be edited or moved
            directory.chmod(directory.stat().st_mode | stat.S_IRWXU)
        for member_path, content in members.items():
            original, path = source.directory / member_path, copy / member_path
            path.unlink(missing_ok=True)  # never write through a link to the original
            path.write_bytes(content)
            if original.exists():
                shutil.copymode(original, path)
        restrict_permissions(copy, [source.directory])
        verify(replace(source, directory=copy))
        copy.rename(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
