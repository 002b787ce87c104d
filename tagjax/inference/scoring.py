"""From any model's scores to ranked tags: the one scoring path."""

from collections.abc import Callable
from functools import partial
from itertools import batched
from typing import Any

import chex
import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from tagjax.core.model import Explainer, Model
from tagjax.core.sharding import BATCH_AXIS, flatten_mesh, put_on_mesh
from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data.batch import BATCH_SIZE, Batch, Encoded
from tagjax.errors import DivergenceError
from tagjax.inference import shapes
from tagjax.inference.batching import concatenate_batches, run_batches
from tagjax.inference.programs import get_program
from tagjax.inference.ranking import (
    MAX_COMPILED_RANKS,
    FittedModel,
    Ranking,
    extend_ranking,
    rank_batch,
    truncate_ranking,
    uses_dense_scores,
)
from tagjax.ops.platform import Program, get_scoring_batch_size, jit

# The number of suggestions that one call of the compiled explanation covers.
_EXPLAINED_RANKS = 10


def rank_tags(fitted: FittedModel, queries: Encoded, k: int, mesh: Mesh | None = None) -> Ranking:
    """Select the k best tags that each query does not have. `k` causes no compilation.

    Args:
        fitted: the model.
        queries: the items.
        k: the number of ranks.
        mesh: devices over which to split the batches.

    Returns:
        The ranking, in NumPy arrays.

    Raises:
        DivergenceError: if a selected score is NaN.
    """
    fitted = _strip_training_settings(fitted)
    if mesh is None:
        ranking = _rank_on_device(fitted, queries, k)
    else:
        ranking = _rank_on_mesh(fitted, queries, k, flatten_mesh(mesh))
    failed_count = np.isnan(ranking.scores).any(axis=1).sum()
    if failed_count:
        raise DivergenceError(
            f"{type(fitted.model).__name__}.score returned NaN for {failed_count:,} of "
            f"{len(queries):,} items. Train the model again with other settings."
        )
    return ranking


def explain_tags(
    fitted: FittedModel, queries: Encoded, ids: np.ndarray
) -> dict[str, PaddedSparseRows]:
    """Find the inputs that support each suggestion.

    Args:
        fitted: a model that is an `Explainer`.
        queries: the items.
        ids: int32[items, k], the suggested tags.

    Returns:
        For each kind of input, ids and weights of shape [items, k, n].
    """
    program, k = get_program(_explain_batch), ids.shape[1]
    page_count = max(-(-k // _EXPLAINED_RANKS), 1)

    def explain(batch: Batch, rows: slice) -> list[dict[str, PaddedSparseRows]]:
        tags = np.full((batch.tags.n_items, page_count * _EXPLAINED_RANKS), -1, np.int32)
        tags[: rows.stop - rows.start, :k] = ids[rows]
        pages = np.hsplit(tags, page_count)
        return [program(fitted.model, fitted.params, batch, page) for page in pages]

    def join_pages(pages: list[dict[str, PaddedSparseRows]], rows: slice) -> Any:
        item_count = rows.stop - rows.start
        return jax.tree.map(lambda *arrays: np.concatenate(arrays, 1)[:item_count, :k], *pages)

    batches = shapes.generate_batches(queries, BATCH_SIZE, prefers_single_items=True)
    results = run_batches(explain, batches, join_pages, _is_large_call(queries))
    return concatenate_batches(results, len(queries))


def list_compilations(fitted: FittedModel, query: Encoded) -> list[Callable[[], Any]]:
    """List the programs that rank and explain up to `shapes.MAX_SMALL_CALL_SIZE` items.

    Args:
        fitted: the model.
        query: any one item.

    Returns:
        Functions that each compile and run one program of the active `ProgramCache`. They may be
        called from any thread.
    """
    stripped, model = _strip_training_settings(fitted), fitted.model
    variants = {uses_dense_scores(model, k) for k in (1, model.shortlist + 1)}
    compilations = [
        partial(_get_ranking_program(), stripped, batch, np.int32(1), is_dense)
        for batch in shapes.list_small_batches(query)
        for is_dense in variants
    ]
    if isinstance(model, Explainer):
        tags = np.zeros((1, _EXPLAINED_RANKS), np.int32)
        for batch in shapes.list_small_batches(query, prefers_single_items=True):
            program = get_program(_explain_batch)
            compilations.append(partial(program, model, fitted.params, batch, tags))
    return list(compilations)


def describe_shapes(fitted: FittedModel, query: Encoded) -> Any:
    """Return a value that is equal for two models only if they can share compiled programs."""
    leaves, structure = jax.tree.flatten((fitted, shapes.list_small_batches(query)))
    return structure, [jax.typeof(leaf) for leaf in leaves]


def get_thresholds(
    fitted: FittedModel, precision: float | None = None
) -> dict[str, float | None] | None:
    """Return the thresholds for `precision`, or the default ones, as `Tagger.thresholds` does."""
    model, params, _ = fitted
    thresholds = model.thresholds(params, precision) if precision else model.thresholds(params)
    if thresholds is None:
        return None
    untagged, tagged = (score if score <= 1 else None for score in np.asarray(thresholds).tolist())
    return {"untagged": untagged, "tagged": tagged}


def allow_complete_items(fitted: FittedModel) -> FittedModel:
    """Return `fitted` with scores that allow for a tagged item that lacks no tag."""
    return fitted._replace(params=fitted.model.allow_complete_items(fitted.params))


def select_item_thresholds(thresholds: dict[str, float | None], tagged: np.ndarray) -> np.ndarray:
    """Return float[items]: each item's threshold, given whether it is `tagged`, or inf for none."""
    scores = {kind: np.inf if score is None else float(score) for kind, score in thresholds.items()}
    return np.where(tagged, scores["tagged"], scores["untagged"])


def check_shapes(fitted: FittedModel, query: Encoded) -> None:
    """Raise unless the parameters can rank `query`. The first real query reuses the trace."""
    chex.assert_shape(fitted.popularity, (query.n_tags,))
    batch, _ = next(shapes.generate_batches(query, BATCH_SIZE))
    is_dense = uses_dense_scores(fitted.model, 1)
    _get_ranking_program().trace(_strip_training_settings(fitted), batch, np.int32(1), is_dense)


def _strip_training_settings(fitted: FittedModel) -> FittedModel:
    return fitted._replace(model=fitted.model.strip_training_settings())


def _get_ranking_program() -> Program[Any]:
    return get_program(rank_batch, static_argnames="is_dense")


def _is_large_call(queries: Encoded) -> bool:
    return len(queries) > shapes.MAX_SMALL_CALL_SIZE


def _needs_extension(model: Model, k: int) -> bool:
    """Whether `k` exceeds the ranks that the program selects."""
    return k > (MAX_COMPILED_RANKS if uses_dense_scores(model, k) else model.shortlist)


def _rank_on_device(fitted: FittedModel, queries: Encoded, k: int) -> Ranking:
    program, is_dense = _get_ranking_program(), uses_dense_scores(fitted.model, k)
    needs_scores = _needs_extension(fitted.model, k)

    def rank(batch: Batch, _: slice) -> Any:
        ranking, scores = program(fitted, batch, np.int32(k), is_dense)
        return ranking, scores if needs_scores else None

    has_dense_input = queries.features is not None or queries.embeddings is not None
    batch_size = get_scoring_batch_size(has_features=has_dense_input)
    batches = shapes.generate_batches(queries, batch_size)
    finish = partial(_finish_ranking, fitted, queries, k)
    results = run_batches(rank, batches, finish, _is_large_call(queries))
    return concatenate_batches(results, len(queries))


def _rank_on_mesh(fitted: FittedModel, queries: Encoded, k: int, mesh: Mesh) -> Ranking:
    replicated, results = put_on_mesh(fitted, mesh), []
    is_dense = uses_dense_scores(fitted.model, k)
    gathers_scores = is_dense and _needs_extension(fitted.model, k)
    batches, start = queries.batches(min(BATCH_SIZE, -(-len(queries) // mesh.size))), 0
    for group in batched(batches, mesh.size):
        padded_group = group + group[-1:] * (mesh.size - len(group))
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *padded_group)
        sharded = put_on_mesh(stacked, mesh, split=True)
        output = _rank_sharded_batches(
            replicated, sharded, np.int32(k), is_dense, gathers_scores, mesh
        )
        rows = slice(start, min(start + len(group) * group[0].tags.n_items, len(queries)))
        results.append(_finish_ranking(fitted, queries, k, jax.device_get(output), rows))
        start = rows.stop
    return concatenate_batches(results, len(queries))


def _finish_ranking(
    fitted: FittedModel, queries: Encoded, k: int, output: Any, rows: slice
) -> Ranking:
    """Convert the `output` of `rank_batch` for the queries at `rows` to exactly `k` ranks."""
    ranking, scores = jax.tree.map(lambda array: array[: rows.stop - rows.start], output)
    if _needs_extension(fitted.model, k):
        return extend_ranking(fitted, ranking, scores, queries.tags[rows], k)
    return truncate_ranking(ranking, k)


@partial(jit, static_argnames=("is_dense", "gathers_scores", "mesh"))
def _rank_sharded_batches(
    fitted: FittedModel, batches: Batch, k: Array, is_dense: bool, gathers_scores: bool, mesh: Mesh
) -> Any:
    def rank_shard(fitted: FittedModel, shard: Batch, k: Array) -> Any:
        ranking, scores = rank_batch(fitted, jax.tree.map(lambda leaf: leaf[0], shard), k, is_dense)
        output = ranking, scores if gathers_scores else None
        return jax.lax.all_gather(output, BATCH_AXIS, tiled=True)

    replicated = PartitionSpec()
    in_specs = (replicated, PartitionSpec(BATCH_AXIS), replicated)
    rank_all = jax.shard_map(
        rank_shard, mesh=mesh, in_specs=in_specs, out_specs=replicated, check_vma=False
    )
    return rank_all(fitted, batches, k)


def _explain_batch(
    model: Model, params: Params, batch: Batch, tags: Array
) -> dict[str, PaddedSparseRows]:
    assert isinstance(model, Explainer)
    return model.explain(params, batch, tags)
