"""The journal of a change list: decisions that are on disk, but not yet in the list itself.

Rewriting a list takes time in proportion to its length, and appending to a journal does not. The
journal is a JSON Lines file beside the list, and every reader of the list replays it.
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tagjax.errors import TagjaxError
from tagjax.io.files import FilePath, resolve_path, restrict_permissions
from tagjax.tagging.change_rows import Change, ChangeKey, Row, find_problem


class JournalEntry(NamedTuple):
    """The new `accept` cell of the row that makes `change`. None deletes the row."""

    change: Change
    accept: str | None


def get_journal_path(list_path: FilePath) -> Path:
    """Return the path of the journal of the change list at `list_path`."""
    return Path(f"{resolve_path(list_path)}.journal")


def read_journal(list_path: FilePath) -> dict[ChangeKey, JournalEntry]:
    """Read the journal of a change list.

    Args:
        list_path: the list.

    Returns:
        The last entry for each change; nothing if there is no journal.

    Raises:
        TagjaxError: the journal is corrupt.
    """
    path = get_journal_path(list_path)
    try:
        # A last line without a line break was being written during a crash, and never confirmed.
        *lines, _ = path.read_bytes().split(b"\n")
    except FileNotFoundError:
        return {}
    entries = {}
    for number, line in enumerate(lines, 1):
        try:
            fields = json.loads(line)
            entry = JournalEntry(accept=fields.pop("accept"), change=Change(**fields))
            entries[entry.change.key] = entry
            problem = find_problem(entry.change)
        except (AttributeError, KeyError, TypeError, ValueError):
            problem = "it is not a decision"
        if problem:
            raise TagjaxError(f"{path}, line {number}: {problem}. Correct or delete the line.")
    return entries


def append_entry(list_path: FilePath, entry: JournalEntry) -> None:
    """Append to a journal, and return once the entry is on disk. Only one caller may do so at once.

    Args:
        list_path: the list. A new journal is no more readable than it.
        entry: the decision.
    """
    path = get_journal_path(list_path)
    fields = entry.change._replace(item_index=None)._asdict() | {"accept": entry.accept}
    with path.open("a+b") as file:
        size = file.tell()
        if not size:
            restrict_permissions(path, [list_path])
            sync_directory(path.parent)
        else:
            file.seek(size - 1)
            if file.read(1) != b"\n":  # an earlier write failed part of the way
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
        file.write(json.dumps(fields).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def replay_entries(rows: Sequence[Row], entries: Mapping[ChangeKey, JournalEntry]) -> list[Row]:
    """Apply a journal to the rows of its list.

    Args:
        rows: the rows, which may already include some of the entries.
        entries: from `read_journal`.

    Returns:
        The rows with their new `accept` cells, followed by the entries that match no row.
    """
    ids = {entry.change.id for entry in entries.values()}
    unmatched, replayed = dict(entries), []
    for row in rows:
        entry = entries.get(row.change.key) if row.change.id in ids else None
        if entry is None:
            replayed.append(row)
            continue
        unmatched.pop(row.change.key, None)
        if entry.accept is not None:
            replayed.append(Row(row.change, entry.accept))
    return replayed + [Row(c, accept) for c, accept in unmatched.values() if accept is not None]


def sync_directory(directory: Path) -> None:
    """Flush the names in `directory` to disk, except on Windows, which cannot open a directory."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
