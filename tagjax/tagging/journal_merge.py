"""Writing a journal's decisions into the cells of its change list.

The list is edited like a user's file, so its other columns, sheets, delimiter and formatting stay.
"""

from collections.abc import Mapping
from functools import partial

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError
from tagjax.io.edit_plan import EditPlan, NewRow
from tagjax.io.files import FilePath, atomic_write, resolve_path
from tagjax.io.formats.protocol import EditableFormat
from tagjax.io.formats.registry import find_format
from tagjax.io.sources import Source, open_sources
from tagjax.io.spreadsheet_text import protect_text
from tagjax.io.table import Table
from tagjax.tagging.change_rows import (
    HEADERS,
    ChangeKey,
    Row,
    format_csv,
    format_workbook,
    index_columns,
    list_cells,
    parse_rows,
    protect_workbook_text,
)
from tagjax.tagging.changes import EXISTING_CHANGE_LIST
from tagjax.tagging.journal import JournalEntry, read_journal, replay_entries, sync_directory


def merge_journal(list_path: FilePath) -> None:
    """Replace a change list atomically by one that includes its journal, which is not deleted.

    Args:
        list_path: a CSV or xlsx list.

    Raises:
        TagjaxError: the list cannot be read or written.
    """
    entries = read_journal(list_path)
    if not entries:
        return
    editor = _ListEditor(open_sources(list_path)[0])
    editor.merge_entries(entries)
    with atomic_write(list_path, kind=EXISTING_CHANGE_LIST) as file:
        file.write(editor.source.content)
    sync_directory(resolve_path(list_path).parent)


class _ListEditor:
    def __init__(self, source: Source) -> None:
        file_format = find_format(source)
        if not isinstance(file_format, EditableFormat):
            raise TagjaxError(f"{source.name} cannot be edited. Save it as CSV or xlsx.")
        self.source = source
        self._read_table = partial(
            file_format.read_table, options=ReadOptions(), named_headers=HEADERS
        )
        self._edit_table = file_format.edit_table

    def merge_entries(self, entries: Mapping[ChangeKey, JournalEntry]) -> None:
        table = self._read_table(self.source)
        is_workbook = table.encoding is None
        if not len(table):  # an editor needs a row after which to append
            rows = replay_entries([], entries)
            content = format_workbook(rows) if is_workbook else format_csv(rows).encode("utf-8-sig")
            self.source = Source(self.source.name, content)
            return
        if "accept" not in index_columns(table):
            table = self._add_accept_column(table)
        columns = index_columns(table)

        plan = EditPlan(columns["tag"])
        answers, unmatched = {}, dict(entries)
        for index, row in parse_rows(table, {entry.change.id for entry in entries.values()}):
            entry = entries.get(row.change.key)
            unmatched.pop(row.change.key, None)
            if entry is not None and entry.accept is None:
                plan.deleted_rows.add(index)
            elif entry is not None:
                answers[index] = entry.accept or ""
        plan.texts = {columns["accept"]: answers} if answers else {}

        new_rows = replay_entries([], unmatched)
        if new_rows:
            self._append_rows(table, new_rows, plan, is_workbook)
        else:
            self._apply_plan(table, plan)

    def _add_accept_column(self, table: Table) -> Table:
        """Every row of a list without the column is accepted."""
        column = len(table.columns)
        answers = {index: "yes" for index, _ in parse_rows(table)}
        self._apply_plan(table, EditPlan(column, {column: answers}, new_header="accept"))
        return self._read_table(self.source)

    def _append_rows(
        self, table: Table, rows: list[Row], plan: EditPlan, is_workbook: bool
    ) -> None:
        """An editor appends rows that hold only a tag, so `plan` fills in their other cells."""
        protect = protect_workbook_text if is_workbook else protect_text
        cells = [[protect(str(cell)) for cell in list_cells(row)] for row in rows]
        if not is_workbook and not self.source.can_encode("".join(map("".join, cells))):
            self.source = Source(self.source.name, self.source.raw_text.encode("utf-8-sig"))
            table = self._read_table(self.source)
        new_rows = [NewRow(len(table) - 1, row[HEADERS.index("tag")]) for row in cells]
        self._apply_plan(table, EditPlan(plan.tag_column, new_rows=new_rows))
        table = self._read_table(self.source)
        for header, column in index_columns(table).items():
            for index, row in enumerate(cells, len(table) - len(rows)):
                if row[HEADERS.index(header)]:
                    plan.texts.setdefault(column, {})[index] = row[HEADERS.index(header)]
        self._apply_plan(table, plan)

    def _apply_plan(self, table: Table, plan: EditPlan) -> None:
        if not plan.is_empty():
            content = self._edit_table(self.source, table, plan)
            assert isinstance(content, bytes)  # a change list is not a directory
            self.source = Source(self.source.name, content, table.encoding)
