"""Recognizing a query that equals a training item, so that the scorers can exclude that item."""

from types import ModuleType

import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.core.types import Params
from tagjax.data.batch import Batch, Encoded, round_up_to_capacity
from tagjax.models.blend.query import LeaveOneOutItem
from tagjax.ops.hashing import hash_uint32


def build_fingerprint_index(data: Encoded) -> Params:
    """Return the items' sorted fingerprints, the row of each, and the label of each row."""
    return _sort_fingerprints(compute_item_fingerprints(data), _get_labels(data))


def update_fingerprint_index(index: Params, added: Encoded, kept_rows: np.ndarray) -> Params:
    """Return the index of the previous items at `kept_rows`, followed by `added`.

    Its last entry is repeated up to a capacity, so that most updates change no shape.
    """
    fingerprints = [_order_by_row(index)[kept_rows], compute_item_fingerprints(added)]
    labels = [index["item_labels"][kept_rows], _get_labels(added)]
    index = _sort_fingerprints(np.concatenate(fingerprints), np.concatenate(labels))
    entries = np.arange(round_up_to_capacity(len(index["rows"])))
    return {name: array.take(entries, axis=0, mode="clip") for name, array in index.items()}


def compute_fingerprint_errors(index: Params, restored: Encoded) -> np.ndarray:
    """Return uint32[M, 2], by how much rounding has changed the `restored` items' fingerprints."""
    return _order_by_row(index)[: len(restored)] - compute_item_fingerprints(restored)


def correct_fingerprints(index: Params, errors: np.ndarray) -> Params:
    """Return an index of restored items that recognizes the originals, given their `errors`."""
    return _sort_fingerprints(_order_by_row(index) + errors, index["item_labels"])


def compute_item_fingerprints(data: Encoded) -> np.ndarray:
    """Return uint32[M, 2], the result of `compute_fingerprints` for all items, on the host."""
    inputs = Encoded(data.tags, data.words, features=data.features)
    parts = [np.asarray(compute_fingerprints(batch, np)) for batch in inputs.batches()]
    return np.concatenate([*parts, np.empty((0, 2), np.uint32)])[: len(data)]


def find_training_items(index: Params, batch: Batch) -> LeaveOneOutItem:
    """Return the training item, if any, that has exactly each query's tags, words and features."""
    fingerprints = compute_fingerprints(batch, jnp)
    positions = jnp.searchsorted(index["fingerprints"][:, 0], fingerprints[:, 0])
    is_match = (index["fingerprints"][positions] == fingerprints).all(axis=1)
    is_match &= batch.tags.lengths > 0
    rows = index["rows"][positions]
    labels = index["item_labels"][rows]
    return LeaveOneOutItem(jnp.where(is_match, rows, -1), jnp.where(is_match, labels, -1))


def compute_fingerprints(batch: Batch, xp: ModuleType) -> Array:
    """Sum hashes of each item's ids and features, so that neither order nor padding matters.

    Args:
        batch: the items.
        xp: `numpy` on the host, or `jax.numpy` under `jit`.

    Returns:
        uint32[B, 2].
    """
    fingerprints = xp.zeros((batch.tags.n_items, 2), np.uint32)
    for field_index, field in enumerate((batch.tags, batch.words)):
        if field is not None:
            ids = (4 * field.col[:, None] + 2 * field_index + xp.arange(1, 3)).astype(np.uint32)
            hashes = hash_uint32(ids) * (field.value != 0)[:, None]
            if field.n_items == 1:  # much faster than a cumulative sum over a mostly empty capacity
                fingerprints += hashes.sum(axis=0, dtype=np.uint32)
                continue
            # Differences of cumulative sums are exact modulo 2³².
            totals = xp.cumsum(xp.pad(hashes, ((1, 0), (0, 0))), axis=0, dtype=np.uint32)
            fingerprints += xp.diff(totals[field.start], axis=0)
    if batch.features is not None:
        bits = batch.features.view(np.uint32)[..., None]
        salts = xp.arange(2 * batch.features.shape[1], dtype=np.uint32).reshape(-1, 2)
        fingerprints += hash_uint32(bits + hash_uint32(salts)).sum(axis=1, dtype=np.uint32)
    return fingerprints


def _get_labels(data: Encoded) -> np.ndarray:
    return np.full(len(data), -1, np.int32) if data.label is None else data.label.astype(np.int32)


def _sort_fingerprints(fingerprints: np.ndarray, labels: np.ndarray) -> Params:
    rows = np.argsort(fingerprints[:, 0], kind="stable").astype(np.int32)
    return {"fingerprints": fingerprints[rows], "rows": rows, "item_labels": labels}


def _order_by_row(index: Params) -> np.ndarray:
    fingerprints = np.zeros_like(index["fingerprints"])
    fingerprints[index["rows"]] = index["fingerprints"]
    return fingerprints
