"""What a format module provides. The module itself is the object that satisfies the protocol."""

from collections.abc import Collection, Mapping
from typing import Protocol, runtime_checkable

from tagjax.data.read_options import ReadOptions
from tagjax.io.edit_plan import EditPlan
from tagjax.io.sources import Source
from tagjax.io.table import Table


class Format(Protocol):
    """A format that can be read. It imports a slow parser inside the function that needs it."""

    def detect_format(self, source: Source) -> bool:
        """Decide cheaply, from the suffix and the start of the content.

        Args:
            source: a file or a directory. A directory has no content and empty text.

        Returns:
            Whether the source has this format.
        """

    def read_table(
        self, source: Source, options: ReadOptions, named_headers: Collection[str]
    ) -> Table:
        """Parse a source that `detect_format` accepted.

        Args:
            source: the file or directory.
            options: the user's overrides, such as `sheet`.
            named_headers: normalized headers that the user or a model named, which help to find
                the header row.

        Returns:
            The cells, with all that `edit_table` needs in `layout`.

        Raises:
            TagjaxError: if the source is malformed. The message names the line.
        """


@runtime_checkable
class EditableFormat(Format, Protocol):
    """A format that can also be written."""

    def edit_table(
        self, source: Source, table: Table, plan: EditPlan
    ) -> bytes | Mapping[str, bytes]:
        """Carry out a plan, and leave everything else as it is. The caller verifies the result.

        Args:
            source: as it was read. A text format edits `source.raw_text`, and returns
                `source.encode_text(edited_text)`.
            table: what `read_table` returned for it.
            plan: the edits; never empty.

        Returns:
            The bytes of the edited file. For a directory, the bytes of each changed member by its
            relative path; the caller copies the other members.
        """
