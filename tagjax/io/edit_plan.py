"""The edits that a format's `edit_table` carries out, in the rows and columns of its Table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

Span = tuple[int, int]  # start and end offsets
Replacement = tuple[int, int, str]  # start, end and the new text


class ListEntry(NamedTuple):
    """One entry of an edited tag list. Kept entries come first, in their old order.

    Attributes:
        tag: the entry's text.
        old_index: its index in the table's list cell; None if it is added.
        is_renamed: whether `tag` replaces the old entry. If not, its bytes must not change.
    """

    tag: str
    old_index: int | None = None
    is_renamed: bool = False


CellEdits = Mapping[int, str | list[ListEntry]]


class NewRow(NamedTuple):
    """A row that is appended to a table of item-tag pairs.

    Attributes:
        template_row: the row whose `EditPlan.copied_columns` it repeats.
        tag: the value of `EditPlan.tag_column`.
    """

    template_row: int
    tag: str


@dataclass
class EditPlan:
    """Edits to one table. Row and column numbers are indices into the table as it was read.

    Attributes:
        tag_column: the first tag column; `len(table.columns)` if the table has none.
        texts: the whole new text of text cells, by column and then by row.
        lists: the whole new list of list cells, by column and then by row. An old entry whose
            index does not occur is removed.
        new_header: the header of `tag_column`, if that column must be appended.
        new_rows: rows to append to a table of item-tag pairs.
        copied_columns: the columns that a new row repeats: the id, title and label.
        deleted_rows: rows to delete from a table of item-tag pairs.
    """

    tag_column: int
    texts: dict[int, dict[int, str]] = field(default_factory=dict)
    lists: dict[int, dict[int, list[ListEntry]]] = field(default_factory=dict)
    new_header: str | None = None
    new_rows: list[NewRow] = field(default_factory=list)
    copied_columns: list[int] = field(default_factory=list)
    deleted_rows: set[int] = field(default_factory=set)

    def is_empty(self) -> bool:
        """Return whether the plan changes nothing."""
        return not (self.list_cell_edits() or self.new_rows or self.deleted_rows)

    def list_cell_edits(self) -> list[tuple[int, CellEdits]]:
        """Return each column that has new texts or lists, with its new values by row."""
        edits: list[tuple[int, CellEdits]] = [*self.texts.items(), *self.lists.items()]
        return [(column, cells) for column, cells in edits if cells]


def replace_spans(text: str, replacements: Iterable[Replacement]) -> str:
    """Replace ranges of a text, in time linear in its length.

    Args:
        text: the original.
        replacements: (start, end, new text) for ranges that do not overlap, in any order.
            Insertions at one offset keep their order.

    Returns:
        The edited text.
    """
    pieces, offset = [], 0
    for start, end, new_text in sorted(replacements, key=lambda replacement: replacement[:2]):
        pieces += [text[offset:start], new_text]
        offset = end
    pieces.append(text[offset:])
    return "".join(pieces)


def replace_entries(
    spans: Sequence[Span], entries: Sequence[ListEntry], join_string: str, empty_offset: int = 0
) -> list[Replacement]:
    """Work out the smallest edits that turn a written list into `entries`.

    A removed entry takes one adjacent separator with it. All other separators stay as they are.

    Args:
        spans: the range of each old entry, in order.
        entries: the new list. The `tag` of an added or renamed entry is its text as written.
        join_string: the separator before an added entry.
        empty_offset: where added entries go if there are no old ones.

    Returns:
        The edits, for `replace_spans`.
    """
    kept = {entry.old_index: entry for entry in entries if entry.old_index is not None}
    first_kept = min(kept, default=len(spans))
    replacements = []
    for index, (start, end) in enumerate(spans):
        if index in kept:
            if kept[index].is_renamed:
                replacements.append((start, end, kept[index].tag))
        elif index > first_kept:
            replacements.append((spans[index - 1][1], end, ""))
        else:
            next_start = spans[index + 1][0] if index + 1 < len(spans) else end
            replacements.append((start, next_start, ""))
    added = [entry.tag for entry in entries if entry.old_index is None]
    if added:
        offset = spans[-1][1] if spans else empty_offset
        replacements.append((offset, offset, join_string * bool(kept) + join_string.join(added)))
    return replacements
