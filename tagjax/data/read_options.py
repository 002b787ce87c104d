"""The options of the reader, its report, and the input schema of a trained model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from tagjax.errors import format_count

_MAX_LISTED_HEADERS = 8


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for the reader's detection. An option that is None is detected.

    A column is given as a header, in any letter case, or as a position counted from 1. The value
    "none" disables the role.

    Attributes:
        id_column: the item's id. Rows with equal ids are one item.
        tags_column: one or several columns of tags.
        title_column: the item's title.
        text_column: one or several columns of text, which are joined by line breaks.
        label_column: the item's category.
        group_column: the group that an evaluation keeps on one side of a split.
        time_column: the time by which an evaluation splits the items.
        tag_separator: any string, "space", or "none" for one tag per cell.
        encoding: the name of a Python codec.
        sheet: the name of a workbook's sheet.
    """

    id_column: str | int | None = None
    tags_column: str | int | Sequence[str | int] | None = None
    title_column: str | int | None = None
    text_column: str | int | Sequence[str | int] | None = None
    label_column: str | int | None = None
    group_column: str | int | None = None
    time_column: str | int | None = None
    tag_separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def columns(self) -> dict[str, list[str]]:
        """Return the headers or positions that are set, as strings, keyed by role."""
        names_by_role = {}
        for key, value in asdict(self).items():
            if key.endswith("_column") and value not in (None, (), []):
                values = [value] if isinstance(value, str | int) else value
                names_by_role[key.removesuffix("_column")] = [str(column) for column in values]
        return names_by_role


@dataclass(frozen=True)
class ReadReport:
    """How one source was read.

    Attributes:
        source: the file's name.
        form: the display name of its format.
        encoding: its text encoding, or None for a binary format.
        columns: the headers of each role. A disabled role has an empty list.
        unused: the headers that have no role.
        separators: the separator of each tag column, keyed by header.
        rows: the number of rows that belong to an item.
    """

    source: str
    form: str
    encoding: str | None
    columns: dict[str, list[str]]
    unused: list[str]
    separators: dict[str, str]
    rows: int

    def summary(self) -> str:
        """Return the report as one line."""
        parts = [
            f"{role} from {_join_headers(names)}" for role, names in self.columns.items() if names
        ]
        parts += [f"tag separator {name!r}" for name in dict.fromkeys(self.separators.values())]
        form = ", ".join(filter(None, [self.form, self.encoding]))
        return f"{self.source} ({form}, {format_count(self.rows, 'row')}): {'; '.join(parts)}"


@dataclass(frozen=True)
class InputSchema:
    """How a model's training data was read, so that queries are read in the same way.

    Attributes:
        columns: the training headers of each role. A disabled role has an empty list.
        separators: the tag separators of the training files.
        tag_keys: the model's tags, normalized by `normalize_key`. They decide how to split a
            column that has too few cells to show its separator.
        is_training: the items are to train a model, and `tag_keys` are those of its vocabulary.
            Columns are detected as without a schema, except that the tags may be absent.
    """

    columns: dict[str, list[str]] = field(default_factory=dict)
    separators: Sequence[str] = ()
    tag_keys: frozenset[str] = frozenset()
    is_training: bool = False


def _join_headers(headers: list[str]) -> str:
    listed = " + ".join(headers[:_MAX_LISTED_HEADERS])
    omitted_count = len(headers) - _MAX_LISTED_HEADERS
    return f"{listed} + {omitted_count:,} more" if omitted_count > 0 else listed
