"""Reading a file or a pipe in blocks, with bounded memory."""

import os
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from queue import Empty, Queue
from threading import Thread

from tagjax.io.compression import detect_codec, iterate_decompressed

_PIPE_READ_BYTES = 2**16
_MAX_QUEUED_READS = 128
# A program that copies a file into the pipe never pauses this long.
_IDLE_TIMEOUT_SECONDS = 0.05
_INITIAL_TIMEOUT_SECONDS = 0.5


def iterate_file_blocks(path: Path, name: str, block_bytes: int) -> Generator[bytes, None, None]:
    """Yield the decompressed content of a regular file.

    Args:
        path: the file.
        name: its name, for messages.
        block_bytes: the size of each block but the last.
    """
    with path.open("rb") as file:
        codec = detect_codec(file.peek())
        if codec is None:
            yield from iter(lambda: file.read(block_bytes), b"")
        else:
            yield from iterate_decompressed(file, codec, name, block_bytes)


class PipeReader:
    """Reads a file descriptor in a thread, so that what has arrived is available without blocking.

    Args:
        descriptor: the file descriptor. It is read directly, since a thread that is blocked in a
            buffered file would hold its lock at exit.

    Attributes:
        is_exhausted: whether the end of the input has been returned.
    """

    def __init__(self, descriptor: int) -> None:
        self.is_exhausted = False
        self._queue: Queue[bytes | OSError] = Queue(_MAX_QUEUED_READS)
        Thread(target=self._fill_queue, args=(descriptor,), daemon=True).start()

    def read_initial(self, max_bytes: int) -> bytes:
        """Read until the input ends or pauses, or about `max_bytes` are read."""
        return self._read(max_bytes, _IDLE_TIMEOUT_SECONDS)

    def iterate_blocks(self, max_bytes: int) -> Iterator[bytes]:
        """Yield what has arrived, about `max_bytes` at most, and wait only if nothing has."""
        while not self.is_exhausted:
            yield self._read(max_bytes, 0)

    def _read(self, max_bytes: int, idle_timeout: float) -> bytes:
        block = bytearray(self._take(None))
        deadline = time.monotonic() + _INITIAL_TIMEOUT_SECONDS
        while not self.is_exhausted and len(block) < max_bytes and time.monotonic() < deadline:
            try:
                block += self._take(idle_timeout)
            except Empty:
                break
        return bytes(block)

    def _take(self, timeout: float | None) -> bytes:
        content = self._queue.get(timeout=timeout)
        if isinstance(content, OSError):
            raise content
        self.is_exhausted = not content
        return content

    def _fill_queue(self, descriptor: int) -> None:
        try:
            for content in iter(lambda: os.read(descriptor, _PIPE_READ_BYTES), b""):
                self._queue.put(content)
            self._queue.put(b"")
        except OSError as error:
            self._queue.put(error)
