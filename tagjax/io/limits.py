"""Limits on input, all far above real use."""

from tagjax.errors import TagjaxError

MAX_FILE_BYTES = 4 * 2**30  # per file, after decompression
MAX_CELL_BYTES = 10 * 2**20
MAX_TAGS_PER_ITEM = 10_000


def make_cell_size_error(name: str, location: str) -> TagjaxError:
    """Build the error for a cell over `MAX_CELL_BYTES`.

    Args:
        name: the name of the source.
        location: the cell's row, such as "line 7".

    Returns:
        The error, for the caller to raise.
    """
    return TagjaxError(
        f"{name}, {location}: a cell is over the limit of {MAX_CELL_BYTES // 2**20} MiB. Shorten "
        "it, or close its quote."
    )


def check_file_size(byte_count: int, name: str) -> None:
    """Refuse a file over `MAX_FILE_BYTES`.

    Args:
        byte_count: the decompressed size, or a lower bound of it.
        name: the name of the source.

    Raises:
        TagjaxError: if `byte_count` is over the limit.
    """
    if byte_count > MAX_FILE_BYTES:
        raise TagjaxError(
            f"{name} is over the limit of {MAX_FILE_BYTES / 2**30:g} GiB per file after "
            "decompression. Split it into several files."
        )
