"""Durable storage for the decisions of the review page."""

import threading
import time

from filelock import FileLock, Timeout

from tagjax.errors import TagjaxError, logger
from tagjax.io.files import FilePath, resolve_path
from tagjax.tagging.journal import JournalEntry, append_entry, get_journal_path
from tagjax.tagging.journal_merge import merge_journal

_MIN_MERGE_DELAY_SECONDS = 1.0
# A long list is merged less often, so that merging takes a bounded fraction of the time.
_DELAY_PER_MERGE_SECOND = 20.0


class DecisionStore:
    """Appends decisions to a change list's journal, and merges them into it in the background.

    Args:
        path: the change list, which need not exist yet.

    Raises:
        TagjaxError: another store, in any process, has the list open.
    """

    def __init__(self, path: FilePath) -> None:
        self._path = path
        target = resolve_path(path)
        self._file_lock = FileLock(target.with_name(f".{target.name}.lock"), thread_local=False)
        try:
            self._file_lock.acquire(blocking=False)
        except Timeout:
            raise TagjaxError(
                f"Another `tagjax serve` is reviewing {path}. Open its page, or stop it first."
            ) from None
        self._journal_lock, self._merge_lock = threading.Lock(), threading.Lock()
        self._entry_count = 0
        self._timer: threading.Timer | None = None
        self._delay = _MIN_MERGE_DELAY_SECONDS

    def record(self, entry: JournalEntry) -> None:
        """Return once `entry` is on disk. The time does not depend on the length of the list."""
        with self._journal_lock:
            append_entry(self._path, entry)
            self._entry_count += 1
            if self._timer is None:
                self._timer = threading.Timer(self._delay, self.merge)
                self._timer.daemon = True
                self._timer.start()

    def merge(self) -> None:
        """Move the journal's decisions into the list. If that fails, the journal keeps them."""
        with self._merge_lock:
            with self._journal_lock:
                if self._timer is not None:
                    self._timer.cancel()
                self._timer, merged_count = None, self._entry_count
            start = time.monotonic()
            try:
                merge_journal(self._path)
            except (OSError, TagjaxError) as error:  # Excel on Windows locks an open file
                journal_path = get_journal_path(self._path)
                logger.warning(f"The latest decisions remain in {journal_path}: {error}")
                return
            duration = time.monotonic() - start
            self._delay = max(_MIN_MERGE_DELAY_SECONDS, _DELAY_PER_MERGE_SECOND * duration)
            with self._journal_lock:
                if self._entry_count == merged_count:
                    get_journal_path(self._path).unlink(missing_ok=True)

    def close(self) -> None:
        """Merge the journal, and release the list."""
        try:
            self.merge()
        finally:
            self._file_lock.release()
