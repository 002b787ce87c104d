"""Reviewing one file: its items, its change list, and the decisions that the page sends."""

import threading
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tagjax.data.read_options import ReadOptions
from tagjax.data.text import strip_html
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.editing.editor import Editor
from tagjax.io.escaping import escape_control_characters
from tagjax.io.files import FilePath, check_output_path, is_standard_output, resolve_path
from tagjax.io.sources import open_sources
from tagjax.io.spreadsheet_text import parse_answer
from tagjax.io.table import pause_garbage_collection
from tagjax.server.decision_store import DecisionStore
from tagjax.server.review_index import (
    ADDED_REASON,
    STATES,
    Entry,
    Filter,
    Group,
    ReviewIndex,
    State,
)
from tagjax.server.review_tags import TagResolver
from tagjax.tagging.change_rows import Change, Row, format_title
from tagjax.tagging.changes import (
    EXISTING_CHANGE_LIST,
    apply_changes,
    check_titles,
    read_rows,
    write_changes,
)
from tagjax.tagging.journal import JournalEntry
from tagjax.tagging.review import check_unique_ids, review
from tagjax.tagging.tagger import Tagger

PAGE_SIZE = 20
_MAX_SHOWN_TEXT_LENGTH = 5_000
_ANSWERS: dict[State, str] = {"accepted": "yes", "rejected": "no", "undecided": ""}


class ReviewSession:
    """Resumes a change list, or creates it with `tagjax.review`. Its methods are thread-safe.

    Args:
        tagger: proposes the tags of a new list, and names the tags of its vocabulary.
        path: the file or directory of items. It is read once, and never changed.
        changes_path: the change list.
        options: the column options of `tagjax.read`.

    Attributes:
        data: the items.

    Raises:
        TagjaxError: a file cannot be read, the list is for other items, or it is in use.
    """

    def __init__(
        self, tagger: Tagger, path: FilePath, changes_path: FilePath, options: Mapping[str, Any]
    ) -> None:
        if is_standard_output(changes_path):
            raise TagjaxError("--changes must name a file, in which the decisions are stored.")
        check_output_path(changes_path, [path], EXISTING_CHANGE_LIST)
        self._path, self._changes_path = path, changes_path
        self._lock, self._editor_lock = threading.Lock(), threading.Lock()
        self._store = DecisionStore(changes_path)
        try:
            self._editor = Editor(path, ReadOptions(**options), tagger.input_schema)
            self.data = self._editor.data
            for report in self.data.readings:
                logger.warning(f"Read {report.summary()}")
            check_unique_ids(self.data)
            self._item_indices = {item_id: index for index, item_id in enumerate(self.data.ids)}
            self._tags = TagResolver(tagger.encoder, self.data)
            with pause_garbage_collection():
                rows = self._load_rows(tagger)
                self._index = ReviewIndex(rows, self._item_indices, self._tags.get_name)
        except BaseException:
            self._store.close()
            raise

    def close(self) -> None:
        """Write all decisions into the change list, and release it."""
        self._store.close()

    def get_file_names(self) -> dict[str, str]:
        """Return the names, without their directories, of the "file" and of its "changes"."""
        paths = {"file": self._path, "changes": self._changes_path}
        return {
            key: escape_control_characters(resolve_path(path).name) for key, path in paths.items()
        }

    def get_page(self, selection: Filter, start: int, backward: bool = False) -> dict[str, Any]:
        """Return up to `PAGE_SIZE` groups that match a filter.

        Args:
            selection: the filter.
            start: the index of the first group that may be returned.
            backward: return the groups before `start` instead.

        Returns:
            The JSON form of the page.
        """
        with self._lock:
            indices, mask = self._index.select_groups(selection)
            offset = int(np.searchsorted(indices, start))
            offset = max(offset - PAGE_SIZE, 0) if backward else offset
            groups = [
                self._describe_group(index, self._index.groups[index], mask)
                for index in indices[offset : offset + PAGE_SIZE].tolist()
            ]
            return {"groups": groups, "offset": offset, "total": len(indices), **self._count()}

    def decide(self, change: Change, state: State, previous: State) -> dict[str, Any]:
        """Store a decision, and return once it is on disk.

        Args:
            change: identifies the row by its `key`.
            state: the decision. For a tag that a person added, "undecided" deletes its row.
            previous: the decision that the sender last saw.

        Returns:
            The JSON form of the stored "entry", and the "counts". If the row's state was not
            `previous`, another tab has decided it, and it is returned unchanged.

        Raises:
            TagjaxError: the list has no such row.
        """
        with self._lock:
            entry = self._index.get_entry(change.key)
            if entry is None:
                raise TagjaxError(f"The change list has no such row for {change.tag!r}.")
            if entry.state == previous:
                self._record(entry, state)
            return self._describe_outcome(entry)

    def add_tag(self, item_id: str, text: str) -> dict[str, Any]:
        """Accept a tag that a person typed, and return once that is on disk.

        Args:
            item_id: the item.
            text: a tag in any spelling or, with a vocabulary, an entry's id or label.

        Returns:
            As `decide`, with the entry's "previous" state.

        Raises:
            TagjaxError: the item has the tag, the vocabulary lacks it, or the file cannot hold it.
        """
        if item_id not in self._item_indices:
            raise TagjaxError(f"{self.data.name} has no item with the id {item_id!r}.")
        item_index, tag = self._item_indices[item_id], self._tags.parse_tag(text)
        name = self._tags.get_name(tag)
        if tag in map(self._tags.find_spelling, self.data.get_tags(item_index)):
            raise TagjaxError(f"The item already has the tag {name!r}.")
        with self._editor_lock:
            cause = self._editor.find_unwritable({tag}).get(tag)
        if cause:
            raise TagjaxError(f"{self.data.name} cannot hold the tag {tag!r}: {cause}.")
        reason = ADDED_REASON if name == tag else f"{name}: {ADDED_REASON}"
        change = Change(item_id, tag, title=format_title(self.data, item_index), reason=reason)
        with self._lock:
            entry = self._index.get_entry(change.key) or self._index.add_entry(change)
            previous = entry.state
            self._record(entry, "accepted")
            return {"previous": previous, **self._describe_outcome(entry)}

    def write_copy(self, directory: Path) -> Path:
        """Carry out the accepted changes, as `tagjax apply` does.

        Args:
            directory: an empty directory.

        Returns:
            The path of the tagged copy in it. The copy of a directory is a zip archive of its
            files, without hidden ones.
        """
        rows = read_rows(self._changes_path)
        accepted = [row.change for row in rows if parse_answer(row.accept)]
        copy = directory / f"tagged-{resolve_path(self._path).name.removesuffix('.zip')}"
        with self._editor_lock:
            apply_changes(accepted, self._editor, copy)
        if not copy.is_dir():
            return copy
        with zipfile.ZipFile(
            f"{copy}.zip", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
        ) as archive:
            for member_path in open_sources(copy)[0].member_paths:
                archive.write(copy / member_path, member_path)
        return Path(f"{copy}.zip")

    def _load_rows(self, tagger: Tagger) -> list[Row]:
        target = resolve_path(self._changes_path)
        if not (target.exists() and target.stat().st_size):
            logger.warning(f"Proposing tags for {format_count(len(self.data), 'item')}.")
            write_changes(self._changes_path, review(tagger, self.data), inputs=[self._path])
        rows = read_rows(self._changes_path)
        known_rows = [
            row for row in rows if not row.change.id or row.change.id in self._item_indices
        ]
        if len(known_rows) < len(rows):
            unknown_ids = {row.change.id for row in rows} - self._item_indices.keys() - {""}
            message = (
                f"{self.data.name} lacks {format_count(len(unknown_ids), 'item')} that "
                f"{self._changes_path} names, such as {min(unknown_ids)!r}."
            )
            if 2 * len(known_rows) < len(rows):
                raise TagjaxError(f"{message} Name the file from which the list was made.")
            logger.warning(f"{message} Their rows are not shown.")
        check_titles((row.change for row in known_rows), self.data)
        self._store.merge()
        return known_rows

    def _record(self, entry: Entry, state: State) -> None:
        is_withdrawn = entry.index is None and state == "undecided"
        self._store.record(JournalEntry(entry.change, None if is_withdrawn else _ANSWERS[state]))
        self._index.set_state(entry, state)

    def _describe_outcome(self, entry: Entry) -> dict[str, Any]:
        return {"entry": self._describe_entry(entry), **self._count()}

    def _count(self) -> dict[str, Any]:
        return {"counts": {key: self._index.counts[key] for key in (*STATES, "added")}}

    def _describe_group(self, index: int, group: Group, mask: np.ndarray) -> dict[str, Any]:
        entries = [
            self._describe_entry(entry)
            for entry in group.entries
            if (entry.state != "undecided" if entry.index is None else mask[entry.index])
        ]
        data, item = self.data, group.item_index
        if item is None:
            return {
                "index": index,
                "id": None,
                "title": "",
                "text": "",
                "tags": [],
                "entries": entries,
            }
        text = "" if data.texts is None else data.texts[item][: 4 * _MAX_SHOWN_TEXT_LENGTH]
        return {
            "index": index,
            "id": data.ids[item],
            "title": "" if data.titles is None else data.titles[item][:_MAX_SHOWN_TEXT_LENGTH],
            "text": " ".join(strip_html(text).split())[:_MAX_SHOWN_TEXT_LENGTH],
            "tags": list(map(self._tags.get_name, data.get_tags(item))),
            "entries": entries,
        }

    def _describe_entry(self, entry: Entry) -> dict[str, Any]:
        change = entry.change
        name, new_name = map(self._tags.get_name, (change.tag, change.to))
        return {
            "change": {
                "id": change.id,
                "tag": change.tag,
                "action": change.action,
                "to": change.to,
            },
            "name": name,
            "new_name": new_name,
            "score": change.score,
            "reason": change.reason.removeprefix(f"{name}: "),
            "state": entry.state,
            "is_added": entry.index is None,
        }
