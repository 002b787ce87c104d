"""A bounded cache of embeddings on disk, which holds no text and which processes can share."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tagjax.errors import logger

MAX_CACHE_BYTES = 2**31
_LOCK_TIMEOUT_SECONDS = 30
_KEYS_PER_QUERY = 500
_EVICTION_ROW_COUNT = 256
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# Larger pages than the default waste less space beside rows of a few kilobytes.
_SCHEMA = """
PRAGMA page_size = 16384;
CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB NOT NULL);
"""


def compute_keys(namespace: str, texts: Sequence[str]) -> list[bytes]:
    """Return a 16-byte hash of each text. `namespace` names all else that affects an embedding."""
    key = hashlib.sha256(namespace.encode()).digest()
    return [hashlib.blake2b(text.encode(), digest_size=16, key=key).digest() for text in texts]


@dataclass
class EmbeddingCache:
    """An SQLite table of float32 vectors. A write is one transaction, so it is whole or absent.

    A cache that cannot be read or written only costs time: it logs one warning and is skipped.

    Attributes:
        path: the database file, in a directory that only the user can access.
        max_bytes: above this size, the entries that were written first are deleted.
    """

    path: Path
    max_bytes: int = MAX_CACHE_BYTES
    _has_warned: bool = False

    def read(self, keys: Sequence[bytes], output: np.ndarray) -> np.ndarray:
        """Copy the cached vectors to `output`.

        Args:
            keys: K distinct results of `compute_keys`.
            output: float32[K, E].

        Returns:
            bool[K], which rows of `output` were filled.
        """
        is_cached = np.zeros(len(keys), bool)
        if not self.path.exists():
            return is_cached
        with self._suppress_errors(), self._connect() as connection:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                chunk = keys[start : start + _KEYS_PER_QUERY]
                placeholders = ",".join("?" * len(chunk))
                query = f"SELECT key, vector FROM embeddings WHERE key IN ({placeholders})"
                vectors = dict(connection.execute(query, chunk))
                for row, key in enumerate(chunk, start):
                    if len(vectors.get(key, b"")) == output[row].nbytes:
                        output[row] = np.frombuffer(vectors[key], "<f4")
                        is_cached[row] = True
        return is_cached

    def write(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        """Store float32[K, E] `vectors` under K `keys`, and evict entries beyond `max_bytes`."""
        rows = zip(keys, (vector.tobytes() for vector in vectors.astype("<f4")), strict=True)
        with self._suppress_errors(), self._connect() as connection, connection:
            connection.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", rows)
            self._evict(connection)

    def _evict(self, connection: sqlite3.Connection) -> None:
        used_bytes = (
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        oldest = f"SELECT rowid FROM embeddings ORDER BY rowid LIMIT {_EVICTION_ROW_COUNT}"
        while connection.execute(used_bytes).fetchone()[0] > self.max_bytes:
            if not connection.execute(f"DELETE FROM embeddings WHERE rowid IN ({oldest})").rowcount:
                break

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT_SECONDS)) as connection:
            connection.executescript(_SCHEMA)
            yield connection

    @contextmanager
    def _suppress_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF in _CORRUPTION_CODES:
                with suppress(OSError):  # the next write creates a new file
                    self.path.unlink()
            elif not self._has_warned:
                self._has_warned = True
                logger.warning(f"The embedding cache {self.path} is skipped: {error}.")
