"""A file that is read as items, and written again with other tags. The one editing path."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property

import pyarrow as pa

from tagjax.data.read_options import InputSchema, ReadOptions
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.detect import cells
from tagjax.io.detect.columns import Roles, find_columns
from tagjax.io.detect.items import detect_items
from tagjax.io.detect.spellings import NO_TAGS, clean_spelling
from tagjax.io.edit_plan import EditPlan
from tagjax.io.editing import output as copies
from tagjax.io.editing import planner_selection, verification
from tagjax.io.editing.item_changes import (
    TagChange,
    WriteResult,
    find_items,
    record_changes,
    skip_rejected,
)
from tagjax.io.editing.item_tags import ItemTags
from tagjax.io.editing.planner import Planner
from tagjax.io.editing.verification import VerificationError
from tagjax.io.files import FilePath
from tagjax.io.formats.protocol import EditableFormat
from tagjax.io.formats.registry import find_format
from tagjax.io.reader import collect_named_headers
from tagjax.io.sources import Source, open_sources
from tagjax.io.table import TEXT, match_cells, pause_garbage_collection

_DETECTABLE_SEPARATORS = {*cells.DELIMITERS, cells.SPACE, cells.LIST, "<>", "#"}


class Editor:
    """Reads a file or a directory once, and writes edited copies of it.

    Args:
        path: the file or directory; "-" is standard input.
        options: overrides for reading it.
        input_schema: if given, the items are read as queries for that model.
        tags_only: leave titles, texts and features out of `data`, which is faster.

    Attributes:
        data: the items.
    """

    def __init__(
        self,
        path: FilePath,
        options: ReadOptions,
        input_schema: InputSchema | None = None,
        tags_only: bool = False,
    ) -> None:
        self._source, *others = open_sources(path, options.encoding)
        if others:
            raise TagjaxError(f"{path} holds several files. Extract them, and edit one at a time.")
        if input_schema:
            # Only a custom separator is recalled, since the cells could not reveal it.
            custom = [s for s in input_schema.separators if s not in _DETECTABLE_SEPARATORS]
            input_schema = replace(input_schema, separators=custom)
        self._path, self._options, self._schema = path, options, input_schema
        self._named_headers = collect_named_headers(options, input_schema)
        self._format = find_format(self._source)
        self._table = self._format.read_table(self._source, options, self._named_headers)
        if not len(self._table):
            raise TagjaxError(f"{self._table.source} has no items. Add some rows.")
        roles = self._find_roles()
        read_roles = {role: roles.get(role, []) for role in ("id", "tags")} if tags_only else roles
        detection = detect_items(self._table, read_roles, options.tag_separator, input_schema)
        self._detection = detection._replace(roles=roles)
        self.data = detection.dataset

    def check_output(self, output: FilePath, other_inputs: Sequence[FilePath] = ()) -> None:
        """Refuse, before any slow work, a copy that could not be written.

        Args:
            output: the path of the copy.
            other_inputs: other paths that are read, such as a change list or a model.
        """
        self._get_editable_format()
        copies.check_copy_path(output, self._source, [self._path, *other_inputs])

    def find_unwritable(self, tags: set[str]) -> dict[str, str]:
        """Return the cause for each of `tags` that no item of the file could be given."""
        planner, item_tags = self._probe
        return planner.find_unwritable(tags) | self._find_unstorable(tags, item_tags)

    @pause_garbage_collection()
    def write(
        self,
        changes: Sequence[TagChange],
        output: FilePath,
        skip_unwritable: bool = False,
        other_inputs: Sequence[FilePath] = (),
    ) -> WriteResult:
        """Carry out changes in a copy, read it back, and only then give it its name.

        Args:
            changes: valid changes, which are applied in order.
            output: the path of the copy, which `check_output` has accepted.
            skip_unwritable: skip a tag that the file cannot hold, and do not raise.
            other_inputs: as for `check_output`.

        Returns:
            Which changes were applied, and which were skipped.
        """
        item_tags = ItemTags(self.data)
        plan, planner, separators = self._start_plan(item_tags)
        spellings = {c.to or c.tag for c in changes if c.action != "remove"}
        new_tags = set(map(clean_spelling, spellings))
        causes = planner.find_unwritable(new_tags) | self._find_unstorable(new_tags, item_tags)
        items = find_items(changes, self.data)
        result = record_changes(changes, items, item_tags, causes)
        rejected = set(planner.fill_plan(plan))
        if rejected:
            result = skip_rejected(changes, items, item_tags, result, rejected)
        if result.skipped and not skip_unwritable:
            tag, cause = result.skipped[0]
            raise TagjaxError(
                f"{self._table.source} cannot hold the tag {tag!r}: {cause}. Nothing was written. "
                f"Correct or delete {format_count(len(result.skipped), 'such change')}."
            )

        def verify(copy: Source) -> None:
            if not plan.is_empty():
                self._verify_copy(copy, plan, item_tags, separators)

        edited = self._edit_source(plan)
        if isinstance(edited, bytes):
            verify(Source(self._source.name, edited, self._table.encoding))
            copies.write_file(self._source, edited, output, [self._path, *other_inputs])
        else:
            copies.write_directory(self._source, edited, output, verify)
        if plan.new_header and not plan.is_empty():
            logger.warning(
                f"{self._table.source} has no tag column, so the copy has a new one, "
                f"{plan.new_header!r}. --tags-column names an existing column."
            )
        return result

    def _start_plan(self, item_tags: ItemTags) -> tuple[EditPlan, Planner, dict[str, str]]:
        plan = planner_selection.create_plan(self._table, self._detection, self._schema)
        is_given = self._options.tag_separator is not None
        return plan, *planner_selection.choose_planner(
            self._table, self._detection, plan, item_tags, is_given
        )

    @cached_property
    def _probe(self) -> tuple[Planner, ItemTags]:
        """A planner that fills no plan. Choosing one scans the tag column, so it is cached."""
        item_tags = ItemTags(self.data)
        return self._start_plan(item_tags)[1], item_tags

    def _get_editable_format(self) -> EditableFormat:
        if not isinstance(self._format, EditableFormat):
            raise TagjaxError(
                f"{self._table.source} ({self._table.file_format}) can be read but not edited. "
                "Make a plain copy with `tagjax convert`, and edit that."
            )
        return self._format

    def _find_roles(self) -> Roles:
        try:
            return find_columns(self._table, self._options, self._schema)
        except TagjaxError:
            if self._schema:
                raise
            # A table of queries needs no tag column: one is added.
            return find_columns(self._table, self._options, InputSchema())

    def _find_unstorable(self, tags: set[str], item_tags: ItemTags) -> dict[str, str]:
        causes, tag_list = {}, list(tags)
        is_placeholder = match_cells(pa.array(tag_list, TEXT), NO_TAGS)
        for tag, means_no_tags in zip(tag_list, is_placeholder.tolist(), strict=True):
            if means_no_tags and item_tags.get_key(tag) not in item_tags.columns:
                causes[tag] = "it would be read as no tags"
            elif self._table.encoding and not self._source.can_encode(tag):
                causes[tag] = f"the encoding {self._table.encoding} lacks one of its characters"
            elif not self._table.can_store_tag(tag):
                causes[tag] = (
                    f"it has a character with a special meaning in {self._table.file_format}, or "
                    "a spreadsheet would run it as a formula"
                )
        return causes

    def _edit_source(self, plan: EditPlan) -> bytes | Mapping[str, bytes]:
        source, encoding = self._source, self._table.encoding
        if plan.is_empty():
            return {} if source.directory else source.content
        # A few legacy encodings have two byte sequences for one character.
        is_legacy = source.directory is None and encoding and not encoding.startswith("utf")
        if is_legacy and source.encode_text(source.raw_text) != source.content:
            raise TagjaxError(
                f"{source.name} has characters that {encoding} would write in other bytes, so a "
                "copy would differ. Save it as UTF-8."
            )
        return self._get_editable_format().edit_table(source, self._table, plan)

    def _verify_copy(
        self, copy: Source, plan: EditPlan, item_tags: ItemTags, separators: dict[str, str]
    ) -> None:
        try:
            with _suppress_log():
                is_detected = self._read_back(copy, plan, item_tags, separators)
        except TagjaxError as error:
            raise VerificationError(
                f"The copy of {copy.name} failed verification, so nothing was written: "
                f"{str(error).removesuffix('.')}."
            ) from error
        if not is_detected:
            logger.warning(
                "The copy's tag separator would not be detected. Read it with --tag-separator "
                f"{next(iter(separators.values()))!r}."
            )

    def _read_back(
        self, copy: Source, plan: EditPlan, item_tags: ItemTags, separators: dict[str, str]
    ) -> bool:
        """Return whether the copy reads correctly without being told its separators."""
        old = self._table
        new = self._format.read_table(copy, self._options, self._named_headers)
        rows = verification.match_rows(old, new, plan)
        columns = verification.match_columns(old, new, plan)
        verification.verify_cells(old, columns, rows, plan)
        id_indices = planner_selection.index_columns(old, self._detection, "id")
        tag_indices = planner_selection.index_columns(old, self._detection, "tags") or [
            plan.tag_column
        ]
        roles = {"id": [columns[i] for i in id_indices], "tags": [columns[i] for i in tag_indices]}

        def verify_tags(given: str | dict[str, str] | None) -> None:
            _, items, data = detect_items(new, roles, given, self._schema)
            old_items = self._detection.items.of_row[rows.old_rows]
            verification.verify_tags(item_tags, data, old_items, items.of_row[rows.new_rows])

        with suppress(TagjaxError):
            verify_tags(self._options.tag_separator)
            return True
        verify_tags(separators)
        return False


@contextmanager
def _suppress_log() -> Iterator[None]:
    """Drop this thread's notices, which would repeat those about the original."""
    thread = threading.get_ident()

    def is_from_other_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(is_from_other_thread)
    try:
        yield
    finally:
        logger.removeFilter(is_from_other_thread)
