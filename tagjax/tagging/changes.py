"""Change lists: tags to add, remove or rename, in a table that a person can review. No JAX."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.files import (
    CHANGE_LIST_SIGNATURE,
    FilePath,
    OutputKind,
    atomic_write,
    check_output_path,
    is_standard_output,
    resolve_path,
)
from tagjax.io.spreadsheet_text import parse_answer
from tagjax.tagging.change_rows import (
    HEADERS,
    Row,
    find_problem,
    format_csv,
    format_title,
    format_workbook,
    parse_rows,
)
from tagjax.tagging.change_rows import Change as Change
from tagjax.tagging.journal import get_journal_path, read_journal, replay_entries

if TYPE_CHECKING:
    from tagjax.data.dataset import Dataset
    from tagjax.io.editing.editor import Editor

CHANGE_LIST = OutputKind(
    "a change list",
    CHANGE_LIST_SIGNATURE + rb"|PK\x03\x04.{26}(\[Content_T|_rels|xl/|docP)",
    (".csv", ".xlsx"),
)
# For a file that is parsed as a change list before it is replaced. Its columns may be in any order.
EXISTING_CHANGE_LIST = CHANGE_LIST._replace(signature=rb"")


class Decisions(NamedTuple):
    """The rows of a change list, grouped by their `accept` cell. Each group is in file order.

    Attributes:
        accepted: the rows that say yes; all rows if there is no `accept` column.
        rejected: the rows that say no.
        undecided: the rows whose cell is empty, or says something else.
    """

    accepted: list[Change]
    rejected: list[Change]
    undecided: list[Change]


def read_decisions(path: FilePath) -> Decisions:
    """Read a change list, and tell its accepted, rejected and undecided rows apart.

    Args:
        path: a table, usually CSV or xlsx, with some of `HEADERS`. `id` and `tag` are required.

    Returns:
        The three groups of rows.

    Raises:
        TagjaxError: the file is not a change list, or an accepted row is invalid.
    """
    decisions, unclear = Decisions([], [], []), []
    groups = {True: decisions.accepted, False: decisions.rejected, None: decisions.undecided}
    parse = cache(parse_answer)
    for change, accept in read_rows(path):
        groups[parse(accept)].append(change)
        if accept and parse(accept) is None:
            unclear.append(accept)
    if unclear:
        logger.warning(
            f"{path}: the accept cell of {format_count(len(unclear), 'row')} says neither yes nor "
            f"no, such as {unclear[0][:40]!r}. Such a row is undecided."
        )
    return decisions


def read_changes(path: FilePath, accepted_only: bool = True) -> list[Change]:
    """Read a change list.

    Args:
        path: a table, usually CSV or xlsx, with some of `HEADERS`. `id` and `tag` are required.
        accepted_only: if there is an `accept` column, skip the rows that do not say yes.

    Returns:
        The changes, in order.
    """
    if not accepted_only:
        return [row.change for row in read_rows(path)]
    accepted, rejected, undecided = read_decisions(path)
    if undecided:
        logger.warning(
            f"{path}: skipped {format_count(len(undecided), 'undecided row')}, besides "
            f"{len(rejected):,} rejected. To accept a row, write yes in its accept cell."
        )
    return accepted


def read_rows(path: FilePath) -> list[Row]:
    """Return the valid rows of the change list at `path`, after replaying its journal."""
    from tagjax.io.formats.registry import read_table
    from tagjax.io.sources import open_sources
    from tagjax.io.table import pause_garbage_collection

    # The journal is read first: a running server deletes it only after the list has its entries.
    entries = read_journal(path)
    source, *others = open_sources(path)
    if others:
        raise TagjaxError(f"{path} holds several files. Name one change list.")
    with pause_garbage_collection():
        rows = [row for _, row in parse_rows(read_table(source, ReadOptions(), HEADERS))]
    return replay_entries(rows, entries) if entries else rows


def check_change_list_path(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse a path to which `write_changes` would not write. Call it before slow work.

    Args:
        path: the new change list.
        inputs: the paths from which the changes are derived.

    Raises:
        TagjaxError: the output guard refuses `path`, or it is a list that holds decisions.
    """
    check_output_path(path, inputs, CHANGE_LIST)
    target = resolve_path(path)
    if is_standard_output(path):
        return
    if read_journal(path):
        raise TagjaxError(
            f"{get_journal_path(path)} holds decisions for {path}, so that is not replaced. Write "
            "to another file, or delete both first."
        )
    if not (target.exists() and target.stat().st_size):
        return
    try:
        decision_count = sum(bool(row.accept) for row in read_rows(path))
    except TagjaxError as error:
        raise TagjaxError(f"{path} exists, and is not replaced. {error}") from error
    if decision_count:
        raise TagjaxError(
            f"{path} holds {format_count(decision_count, 'decision')}, so it is not replaced. "
            "Write to another file, or delete it first."
        )


def write_changes(
    path: FilePath,
    changes: Iterable[Change],
    accept: str | Sequence[str] = "",
    inputs: Iterable[FilePath] = (),
) -> None:
    """Write a change list whose text a spreadsheet neither evaluates nor converts.

    Args:
        path: a name that ends in `.csv` or `.xlsx`; "-" writes CSV to standard output.
        changes: the rows.
        accept: the text of the `accept` column: one for all rows, or one for each.
        inputs: the paths from which the changes are derived, for the output guard.

    Raises:
        TagjaxError: `check_change_list_path` refuses `path`.
    """
    changes, inputs = list(changes), list(inputs)
    check_change_list_path(path, inputs)
    answers = [accept] * len(changes) if isinstance(accept, str) else accept
    rows = [Row(change, answer) for change, answer in zip(changes, answers, strict=True)]
    if Path(path).suffix.lower() == ".xlsx":
        content = format_workbook(rows)
    else:
        # Excel needs the byte-order mark to recognise UTF-8.
        content = format_csv(rows).encode("utf-8" if is_standard_output(path) else "utf-8-sig")
    with atomic_write(path, inputs, CHANGE_LIST) as file:
        file.write(content)


def apply_changes(
    changes: FilePath | Iterable[Change],
    source: "FilePath | Editor",
    output: FilePath,
    *,
    skip_unwritable: bool = False,
    **options: Any,
) -> list[Change]:
    """Write a copy of a file in which changes are carried out, in order.

    The copy gets its name only after it has been read back, and found to have exactly the expected
    tags and otherwise the same cells.

    Args:
        changes: the changes, or the path of a change list.
        source: the file or directory, or an `Editor` that has read it.
        output: the path of the copy.
        skip_unwritable: leave out, with a count, the tags that the file cannot hold. By default
            such a tag is an error, and nothing is written.
        **options: as for `tagjax.read`.

    Returns:
        The changes that had an effect. Adding a tag that is there, or removing one that is not,
        has none.
    """
    from tagjax.io.editing.editor import Editor

    if isinstance(changes, str | os.PathLike):
        change_list, other_inputs = read_changes(changes), [changes]
    else:
        change_list, other_inputs = check_changes(changes), []
    if not isinstance(source, Editor):
        has_titles = any(change.title for change in change_list)
        source = Editor(source, ReadOptions(**options), tags_only=not has_titles)
    source.check_output(output, other_inputs)
    check_titles(change_list, source.data)
    outcome = source.write(change_list, output, skip_unwritable, other_inputs)
    if outcome.skipped:
        tag, cause = outcome.skipped[0]
        logger.warning(
            f"Left out {format_count(len(outcome.skipped), 'tag')} that the file cannot hold, "
            f"such as {tag!r}: {cause}."
        )
    applied = [change_list[index] for index in outcome.applied]
    unmatched = {change for change in change_list if change.action != "add"}
    unmatched = unmatched.difference(applied) if unmatched and not outcome.skipped else set()
    if unmatched:
        logger.warning(
            f"{format_count(len(unmatched), 'change')} had no effect, because the item lacks the "
            f"tag to remove or rename, such as {min(change.tag for change in unmatched)!r}."
        )
    return applied


def check_titles(changes: Iterable[Change], data: "Dataset") -> None:
    """Refuse a list whose ids now denote other items, as positions do after a file is sorted.

    Args:
        changes: the rows. A title that no item has any longer is ignored.
        data: the items.

    Raises:
        TagjaxError: a row's title is not that of its id, but that of another item.
    """
    titles = {c.id: c.title for c in changes if c.id and c.title and c.item_index is None}
    if not titles:
        return
    mismatches = {
        titles[item_id]: item_id
        for index, item_id in enumerate(data.ids)
        if item_id in titles and titles[item_id] != format_title(data, index)
    }
    for index in range(len(data)) if mismatches else ():
        title = format_title(data, index)
        if title in mismatches and titles.get(data.ids[index]) != title:
            raise TagjaxError(
                f"The change list gives {title!r} the id {mismatches[title]!r}, but in {data.name} "
                f"it has the id {data.ids[index]!r}. Use the file from which the list was made, "
                "in its old order and with the same --id-column, or empty the list's title column."
            )


def check_changes(changes: Iterable[Change]) -> list[Change]:
    """Return `changes` as a list, or raise a `TagjaxError` for the first invalid one."""
    change_list = list(changes)
    for number, change in enumerate(change_list, 1):
        problem = find_problem(change)
        if problem:
            raise TagjaxError(f"Change {number}: {problem}.")
    return change_list
