"""The workloads of the two solvers and of top-k."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from tagjax.benchmark import references, synthetic
from tagjax.benchmark.shapes import ADMM_STEPS, EASE_PENALTY, TOP_K
from tagjax.benchmark.workload import FLOAT_BYTES, Workload, make_tag_data, require_bytes
from tagjax.data.batch import Encoded
from tagjax.inference.batching import concatenate_batches
from tagjax.inference.scoring import FittedModel, Ranking, rank_tags
from tagjax.models.ease import EASE
from tagjax.ops import admm


def make_ranking_function(
    fitted: FittedModel, queries: Encoded, batch_size: int | None, mesh: Mesh | None
) -> Callable[[], Ranking]:
    """Prepare the selection of each query's best five unknown tags.

    Args:
        fitted: the model.
        queries: the items.
        batch_size: the number of queries in each call of `rank_tags`, or None for all.
        mesh: the devices that share the queries.

    Returns:
        A function that ranks all queries, from host to host.
    """
    if batch_size is None:
        return partial(rank_tags, fitted, queries, TOP_K, mesh)
    starts = range(0, len(queries), batch_size)
    batches = [queries.take(slice(start, start + batch_size)) for start in starts]

    def rank_batches() -> Ranking:
        rankings = [rank_tags(fitted, batch, TOP_K, mesh) for batch in batches]
        return concatenate_batches(rankings, len(queries))

    return rank_batches


def build_ease_workload(items: int, tags: int) -> Workload:
    """Build a fit of plain EASE, from a sparse matrix on the host to weights on the device.

    Args:
        items: the number of items.
        tags: N. The workload is credited with the N³ operations of an inverse by Cholesky.

    Returns:
        A workload whose answer is the weights, float32[N, N].
    """
    model = EASE.preset("plain", penalty=EASE_PENALTY)
    data = make_tag_data(items, tags)
    key = jax.random.key(0)
    return Workload(
        lambda: model.fit(key, data)[0]["weights"],
        partial(references.compute_ease_error, data.tags, EASE_PENALTY),
        tolerance=1e-3,
        flops=float(tags) ** 3,
        traffic_bytes=2 * FLOAT_BYTES * tags**2,
        precision="highest",
    )


def build_admm_workload(features: int, tags: int, labels: int) -> Workload:
    """Build twenty ADMM steps on a problem that is already factorised on the device.

    Args:
        features: the number of features.
        tags: the number of tags. Each is in the groups of two labels.
        labels: the number of labels, and so of groups.

    Returns:
        A workload whose answer is the weights, float32[features, tags + labels].
    """
    float_count = 20 * (features + labels) * (features + tags)
    require_bytes(FLOAT_BYTES * float_count)
    problem = synthetic.make_group_lasso_problem(features, tags, labels)
    factors = [admm.factorise(problem.x, problem.y)]
    pairs = jax.device_put(admm.Pairs.from_groups(problem.groups))
    alphas = jnp.full(labels, problem.alpha)
    # A step changes basis twice, and reads and writes the split and the dual variables.
    flops_per_step = 2 * 2.0 * features**2 * (tags + labels)
    floats_per_step = 4 * features * int(problem.groups.sum())
    return Workload(
        lambda: admm.solve(factors, pairs, alphas, problem.beta, 0.0, ADMM_STEPS).weights,
        partial(references.compute_group_lasso_error, problem),
        tolerance=1e-3,
        flops=ADMM_STEPS * flops_per_step,
        traffic_bytes=ADMM_STEPS * FLOAT_BYTES * floats_per_step,
        precision="highest",
    )


def build_top_k_workload(
    items: int, tags: int, batch_size: int | None = None, mesh: Mesh | None = None
) -> Workload:
    """Build the selection of each item's best five unknown tags, from host to host.

    Args:
        items: the number of items.
        tags: N. The model is linear, with random weights [N, N] on the device.
        batch_size: the number of items in each call. By default, one call has all of them.
        mesh: the devices that share the items.

    Returns:
        A workload whose answer is a `Ranking`.
    """
    data = make_tag_data(items, tags)
    require_bytes(2 * FLOAT_BYTES * tags**2)
    weights = jax.jit(partial(jax.random.uniform, shape=(tags, tags)))(jax.random.key(0))
    params = {"weights": weights, "scales": jnp.ones(tags)}
    fitted = FittedModel(EASE(), params, data.compute_popularity())

    def compute_error(ranking: Ranking) -> float:
        return references.compute_linear_ranking_error(
            data.tags, weights, ranking.ids, ranking.scores
        )

    # A row of weights is read for each known tag, and a row of scores is written for each item.
    return Workload(
        make_ranking_function(fitted, data, batch_size, mesh),
        compute_error,
        tolerance=1e-4,
        traffic_bytes=FLOAT_BYTES * tags * (data.tags.nnz + items),
    )
