"""The compiled ranking of one batch, and its extension to any k.

k is not part of a program's shape. A program selects the first ranks itself, and also returns the
scores from which the host reads further ranks.
"""

from functools import partial
from typing import Any, NamedTuple

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from tagjax.core.model import Model
from tagjax.core.types import Candidates, Params
from tagjax.data.batch import Batch
from tagjax.ops.ranking import select_top_k_1d, select_top_k_candidates, select_top_k_excluding
from tagjax.ops.sparse import sum_rows

# From dense scores a program selects the smaller of these numbers of ranks that covers k.
_FEW_RANKS, MAX_COMPILED_RANKS = 5, 20


class FittedModel(NamedTuple):
    """A model with its parameters, and the fallback for items that have no usable input.

    Attributes:
        model: the settings.
        params: the result of `model.fit`.
        popularity: float32[N], the training items' `Encoded.compute_popularity`.
    """

    model: Model
    params: Params
    popularity: Any


class Ranking(NamedTuple):
    """The top k tags of each item.

    Attributes:
        ids: int32[items, k], best first, and -1 where there are fewer than k.
        scores: float32[items, k].
        labels: int32[items], or None if the model predicts no labels.
        informed: bool[items], false where the tags are only the popular ones.
    """

    ids: np.ndarray
    scores: np.ndarray
    labels: np.ndarray | None
    informed: np.ndarray


def uses_dense_scores(model: Model, k: int) -> bool:
    """Return whether the top `k` tags require `model.score`, rather than `model.candidates`."""
    return not model.shortlist or (k > model.shortlist and model.popularity_tie_break is None)


def rank_batch(fitted: FittedModel, batch: Batch, k: Array, is_dense: bool) -> tuple[Any, Any]:
    """Score a batch and select its first ranks. It runs under `jit`, with `is_dense` static.

    Args:
        fitted: the model.
        batch: B items.
        k: int32[], the number of ranks that the caller needs.
        is_dense: the result of `uses_dense_scores`.

    Returns:
        If `is_dense`, a `Ranking` of `MAX_COMPILED_RANKS` ranks, of which at least the first `k`
        are filled, and the scores float32[B, N]. Otherwise a `Ranking` of all candidates, and None.
    """
    model, params, popularity = fitted
    has_input = _find_items_with_input(batch, model.inputs)[:, None]
    if model.shortlist:
        candidates = model.candidates(params, batch)
        has_input &= jnp.reshape(candidates.informed, (-1, 1))
        label_scores = candidates.labels
    else:
        label_scores = model.score_labels(params, batch)

    scores = None
    if is_dense:
        scores = model.score(params, batch)
        chex.assert_shape(scores, (batch.tags.n_items, len(popularity)))
        scores = jnp.where(has_input & (popularity > -jnp.inf), scores, popularity)
        select_few = partial(_select_first_ranks, count=_FEW_RANKS)
        select_many = partial(_select_first_ranks, count=MAX_COMPILED_RANKS)
        top_scores, ids = lax.cond(k <= _FEW_RANKS, select_few, select_many, scores, batch)
    else:
        top_scores, ids = _rank_candidates(candidates, has_input, popularity, batch)

    labels = None
    if label_scores is not None:
        labels = jnp.where(batch.label >= 0, batch.label, label_scores.argmax(axis=1))
    return Ranking(ids, top_scores, labels, has_input[:, 0]), scores  # type: ignore[arg-type]


def extend_ranking(
    fitted: FittedModel,
    ranking: Ranking,
    scores: np.ndarray | None,
    known: sparse.csr_array,
    k: int,
) -> Ranking:
    """Read the top `k` tags from the results of `rank_batch`, where its own ranks are too few.

    Args:
        fitted: the model.
        ranking: the first result, for M items.
        scores: the second result, float32[M, N] or None.
        known: binary [M, N], the items' tags.
        k: the number of ranks.

    Returns:
        A ranking of `k` ranks. As in a program, ties go to the lower tag id.
    """
    popularity = np.asarray(fitted.popularity)
    ids = np.full((len(ranking.ids), k), -1, np.int32)
    top_scores = np.full(ids.shape, -np.inf, np.float32)
    for row in range(len(ids)):
        if scores is None:
            item_scores = _expand_candidates(fitted.model, popularity, ranking, row)
        else:
            item_scores = scores[row].copy()
        item_scores[known.indices[known.indptr[row] : known.indptr[row + 1]]] = -np.inf
        selected = _select_top_ids(item_scores, k)
        ids[row, : len(selected)] = selected
        top_scores[row, : len(selected)] = item_scores[selected]
    top_scores[np.isnan(ranking.scores).any(axis=1)] = np.nan  # so that the caller reports it
    return ranking._replace(ids=ids, scores=top_scores)


def truncate_ranking(ranking: Ranking, k: int) -> Ranking:
    """Return the first `k` ranks of `ranking`, with empty ranks appended if it has fewer."""
    ids, scores = ranking.ids[:, :k], ranking.scores[:, :k]
    if ids.shape[1] < k:
        padding = ((0, 0), (0, k - ids.shape[1]))
        ids = np.pad(ids, padding, constant_values=-1)
        scores = np.pad(scores, padding, constant_values=-np.inf)
    return ranking._replace(ids=ids, scores=scores)


def _expand_candidates(
    model: Model, popularity: np.ndarray, ranking: Ranking, row: int
) -> np.ndarray:
    """One item's scores, float32[N], as `Model.popularity_tie_break` defines them."""
    scores = popularity * (model.popularity_tie_break if ranking.informed[row] else 1)
    is_filled = ranking.ids[row] >= 0
    ids = ranking.ids[row][is_filled]
    scores[ids] = np.maximum(scores[ids], ranking.scores[row][is_filled])
    return scores


def _select_top_ids(scores: np.ndarray, k: int) -> np.ndarray:
    min_score = np.partition(scores, -k)[-k] if k < len(scores) else -np.inf
    ids = np.flatnonzero(scores >= min_score if min_score > -np.inf else scores > min_score)
    return ids[np.argsort(-scores[ids], kind="stable")[:k]]


def _select_first_ranks(scores: Array, batch: Batch, count: int) -> tuple[Array, Array]:
    top_scores, ids = select_top_k_excluding(scores, batch.tags, count)
    padding = ((0, 0), (0, MAX_COMPILED_RANKS - count))
    padded_scores = jnp.pad(top_scores, padding, constant_values=-jnp.inf)
    return padded_scores, jnp.pad(ids, padding, constant_values=-1)


def _rank_candidates(
    candidates: Candidates, has_input: Array, popularity: Array, batch: Batch
) -> tuple[Array, Array]:
    candidate_count = candidates.ids.shape[1]
    popular_scores, popular_ids = select_top_k_1d(popularity, candidate_count)
    ids = jnp.where(has_input, candidates.ids, popular_ids)
    scores = jnp.where(has_input, candidates.scores, popular_scores)
    tags = batch.tags
    matches = (ids[tags.row] == tags.col[:, None]) & (tags.value != 0)[:, None]
    is_known = sum_rows(tags, matches.astype(jnp.int32)) > 0
    is_allowed = ~is_known & (popularity[ids] > -jnp.inf)
    return select_top_k_candidates(scores, jnp.where(is_allowed, ids, -1), candidate_count)


def _find_items_with_input(batch: Batch, inputs: tuple[str, ...]) -> Array:
    has_input = jnp.zeros(batch.tags.n_items, bool)
    if "tags" in inputs:
        has_input |= batch.tags.lengths > 0
    if "text" in inputs:
        has_input |= batch.has_text()
    if "features" in inputs and batch.features is not None:
        has_input |= batch.features.any(axis=1)
    if "label" in inputs:
        has_input |= batch.label >= 0
    return has_input
