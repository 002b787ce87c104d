"""The finished cells of an experiment, one file each, named by fingerprint."""

import json
import sys
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import sparse

from tagjax.errors import logger
from tagjax.evaluation.metrics import RankedTags
from tagjax.evaluation.trial import Trial
from tagjax.io.files import OutputKind, atomic_write

_CELL = OutputKind("an experiment's cell", rb"PK\x03\x04")
_CORRUPT_FILE_ERRORS = (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class CellResult:
    """The outcome of one cell.

    Attributes:
        status: "diverged" is reproducible, so it is final. "failed" is any other error, such as a
            lack of memory, and is retried by the next run.
        error: the error message, or "".
        environment: the hardware and versions.
        trial: the rankings, if the status is "ok".
    """

    status: Literal["ok", "diverged", "failed"]
    error: str
    environment: dict[str, Any]
    trial: Trial | None


def save_cell(directory: Path, fingerprint: str, result: CellResult) -> None:
    """Write a result atomically, so that an interrupted or concurrent write leaves no partial file.

    Args:
        directory: the experiment's cell directory.
        fingerprint: the cell's fingerprint.
        result: what to store.
    """
    header: dict[str, Any] = {
        "status": result.status,
        "error": result.error,
        "environment": result.environment,
    }
    arrays: dict[str, Any] = {}
    if result.trial is not None:
        trial, ranked = result.trial, result.trial.ranked
        header |= {
            "metadata": trial.metadata,
            "tag_names": list(ranked.tag_names),
            "n_training_items": ranked.n_training_items,
        }
        arrays = {
            "rows": trial.rows,
            "revealed": trial.revealed,
            "is_counted": trial.is_counted,
            "ids": ranked.ids,
            "scores": ranked.scores.astype(np.float32),
            "hidden_indices": ranked.hidden.indices,
            "hidden_indptr": ranked.hidden.indptr,
            "items_per_tag": ranked.items_per_tag,
        }
    text = json.dumps(header, default=lambda value: np.asarray(value).tolist())
    with atomic_write(directory / f"{fingerprint}.npz", kind=_CELL) as file:
        np.savez_compressed(file, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def load_cell(directory: Path, fingerprint: str) -> CellResult | None:
    """Read a stored result. Nothing is unpickled.

    Args:
        directory: the experiment's cell directory.
        fingerprint: the cell's fingerprint.

    Returns:
        The result, or None if its file is missing. A corrupt file is deleted, with a warning.
    """
    path = directory / f"{fingerprint}.npz"
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            header = json.loads(arrays["header"].tobytes())
            trial = _restore_trial(header, arrays) if header["status"] == "ok" else None
            return CellResult(header["status"], header["error"], header["environment"], trial)
    except FileNotFoundError:
        return None
    except _CORRUPT_FILE_ERRORS:
        logger.warning(f"{path} is corrupt, so its cell is run again.")
        path.unlink(missing_ok=True)
        return None


def _restore_trial(header: dict[str, Any], arrays: Any) -> Trial:
    rows, indices, counts = arrays["rows"], arrays["hidden_indices"], arrays["items_per_tag"]
    values = np.ones(len(indices), np.float32)
    hidden = sparse.csr_array((values, indices, arrays["hidden_indptr"]), (len(rows), len(counts)))
    tag_names = list(map(sys.intern, header["tag_names"]))  # shared by all cells of a data set
    ranked = RankedTags(
        arrays["ids"], arrays["scores"], hidden, tag_names, counts, header["n_training_items"]
    )
    return Trial(rows, arrays["revealed"], arrays["is_counted"], ranked, header["metadata"])
