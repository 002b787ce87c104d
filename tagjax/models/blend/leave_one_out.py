"""The probability of each tag of each training item, predicted without that item."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core.run import Run
from tagjax.core.types import Params
from tagjax.data.batch import BATCH_SIZE, Batch, Encoded, Sparse, compute_capacity
from tagjax.data.csr import compute_offsets
from tagjax.inference.batching import map_batches
from tagjax.inference.metrics import compute_hits
from tagjax.models.blend import calibration
from tagjax.models.blend.pipeline import Pipeline
from tagjax.models.blend.query import LeaveOneOutItem, Query
from tagjax.models.blend.rebalancing import compute_drop_rates
from tagjax.ops.platform import jit
from tagjax.ops.ranking import select_top_k_1d

# An item's tags are split evenly among this many queries, each of which shows the other tags.
_FOLD_COUNT = 3
_MAX_HIDDEN_TAGS = 16
# Larger than any retrieval score.
_HIDDEN_TAG_BONUS = 1e3


class TagPredictions(NamedTuple):
    """The predictions for P pairs of an item and one of its tags.

    Attributes:
        rows: int[P], the item.
        tags: int[P], the tag.
        logits: float32[P], the log-odds that the item has the tag, given its other inputs.
        alternatives: int[P], the most probable tag that the item lacks, or -1.
        alternative_logits: float32[P], that tag's log-odds.
    """

    rows: np.ndarray
    tags: np.ndarray
    logits: np.ndarray
    alternatives: np.ndarray
    alternative_logits: np.ndarray


@dataclass(frozen=True)
class _HiddenTagPipeline(Pipeline):
    """A pipeline whose candidates include the hidden tags, however low they score."""

    def select_candidates(self, query: Query, scores: Array) -> tuple[Array, Array]:
        assert query.hidden_mask is not None
        boosted = scores + _HIDDEN_TAG_BONUS * query.hidden_mask
        _, ids = select_top_k_1d(boosted, self.candidate_count)
        ids = ids[jnp.argsort(-scores[ids])]
        return scores[ids], ids


def predict_own_tags(params: Params, data: Encoded, run: Run = Run()) -> TagPredictions:
    """Predict each tag of each item from the other items, and from the item's other inputs.

    Args:
        params: the result of `Blend.fit`, with a ranker.
        data: the tagged items that it was fitted on.
        run: receives progress reports.

    Returns:
        The predictions. A tag that no other item has gets none, and neither does an evidence-only
        tag, nor a tag of an item that has nothing in common with another.
    """
    rows, hidden = _split_tags(data.tags)
    items = data.take(rows)
    queries = replace(items, tags=sparse.csr_array(items.tags - hidden))
    capacity = compute_capacity(hidden, BATCH_SIZE)
    drop_rates = jax.device_put(compute_drop_rates(data.items_per_tag))
    params = params | {"drop_rates": drop_rates, "includes_unused_tags": np.False_}

    def predict_batch(batch: Batch, indices: slice) -> tuple[Array, Array]:
        run.report("checking tags", indices.start, len(rows))
        size = batch.tags.n_items
        batch_hidden = Sparse.from_csr(hidden[indices], size, capacity)
        return _predict_batch(params, batch, np.resize(rows[indices], size), batch_hidden)

    ids, logits = map_batches(predict_batch, queries)
    is_hidden = compute_hits(ids, hidden)
    other_logits = np.where(is_hidden | (ids < 0), -np.inf, logits)
    query_indices, ranks = np.nonzero(is_hidden)
    best = other_logits.argmax(axis=1)[query_indices]
    best_logits = other_logits[query_indices, best]
    return TagPredictions(
        rows[query_indices],
        ids[query_indices, ranks],
        logits[query_indices, ranks],
        np.where(best_logits > -np.inf, ids[query_indices, best], -1),
        best_logits,
    )


def _split_tags(tags: sparse.csr_array) -> tuple[np.ndarray, sparse.csr_array]:
    """The item of each query, int32[Q], and its hidden tags [Q, N]. Each pair is hidden once."""
    tag_counts = np.diff(tags.indptr)
    fold_counts = np.clip(-(-tag_counts // _MAX_HIDDEN_TAGS), _FOLD_COUNT, None)
    fold_counts = np.minimum(fold_counts, tag_counts)
    pairs = tags.tocoo()
    positions = np.arange(tags.nnz) - tags.indptr[pairs.row]
    queries = compute_offsets(fold_counts)[pairs.row] + positions % fold_counts[pairs.row]
    rows = np.arange(len(tag_counts), dtype=np.int32).repeat(fold_counts)
    return rows, sparse.csr_array((pairs.data, (queries, pairs.col)), (len(rows), tags.shape[1]))


@jit
def _predict_batch(
    params: Params, batch: Batch, rows: Array, hidden: Sparse
) -> tuple[Array, Array]:
    left_out = LeaveOneOutItem(rows, params["fingerprint_index"]["item_labels"][rows])
    pipeline = _HiddenTagPipeline.from_params(params)
    described = pipeline.describe_candidates(params, batch, left_out, hidden)
    logits = calibration.compute_calibrated_logits(params, batch, described.signals)
    return jnp.where(described.has_evidence[:, None], described.ids, -1), logits
