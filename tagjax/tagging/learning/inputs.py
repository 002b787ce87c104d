"""Reading the arguments of `tagjax.learn`, which are items or a change list. No JAX."""

import os
from pathlib import Path
from typing import Any

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError
from tagjax.io.formats.registry import read_table
from tagjax.io.sources import open_sources
from tagjax.tagging.change_rows import HEADERS, Change, index_columns
from tagjax.tagging.changes import Decisions, check_changes, read_decisions

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")


def find_decisions(data: Any, has_items: bool) -> Decisions | None:
    """Read `data` if it is a change list.

    Args:
        data: the argument of `tagjax.learn`.
        has_items: whether the items of a change list were given. Without them, a table that has
            neither an `action` nor an `accept` column is data.

    Returns:
        The decisions, or None if `data` is items.

    Raises:
        TagjaxError: `has_items` is true, and `data` is not a change list.
    """
    if isinstance(data, Decisions):
        return Decisions(check_changes(data.accepted), check_changes(data.rejected), data.undecided)
    if isinstance(data, list | tuple):
        if all(isinstance(row, Change) for row in data):
            return Decisions(check_changes(data), [], [])
        paths = [path for path in data if isinstance(path, str | os.PathLike)]
        if len(data) == 1 and paths:
            data = paths[0]
        elif any(map(_is_change_list, paths)):
            raise TagjaxError("A change list cannot be learned together with other files.")
    if isinstance(data, str | os.PathLike) and (has_items or _is_change_list(data)):
        return read_decisions(os.fspath(data))
    if has_items:
        raise TagjaxError(
            "--input (items=) names the items of one change list, but none was given."
        )
    return None


def _is_change_list(path: str | os.PathLike[str]) -> bool:
    if Path(path).suffix.lower() not in _TABLE_SUFFIXES:
        return False
    try:
        source, *_ = open_sources(os.fspath(path))
        columns = index_columns(read_table(source, ReadOptions(), HEADERS))
    except TagjaxError:  # reading it as data reports any real problem
        return False
    return "action" in columns or "accept" in columns
