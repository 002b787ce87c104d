"""Workloads for any model: its fit or its training epoch, and its top-k.

An arbitrary model has no float64 reference. Its parameters pass if the ranking that they give
agrees with a full sort of `model.score` at the highest precision.
"""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jax.sharding import Mesh

from tagjax.benchmark import references, synthetic
from tagjax.benchmark.kernel_workloads import make_ranking_function
from tagjax.benchmark.shapes import QUERY_COUNT, TOP_K
from tagjax.benchmark.training_workloads import build_autoencoder_workload, make_epoch_function
from tagjax.benchmark.workload import Workload, require_bytes
from tagjax.core.model import Model
from tagjax.core.run import Run
from tagjax.core.types import Params
from tagjax.data.batch import Batch, Encoded
from tagjax.data.encoder import Encoder
from tagjax.inference.scoring import FittedModel, Ranking, rank_tags
from tagjax.models.autoencoder import Autoencoder
from tagjax.ops.platform import jit
from tagjax.training.loop import Trainable

_TOLERANCE = 0.05
_FEATURE_COUNT = 64
_BYTES_PER_ITEM, _BYTES_PER_TAG = 4_000, 1_000


def build_fit_workload(model: Model, items: int, tags: int) -> Workload:
    """Build one call of `model.fit`, without validation items, from encoded data on the host.

    Args:
        model: any model.
        items: the number of training items.
        tags: the number of tags.

    Returns:
        A workload whose answer is the parameters.
    """
    data, checked = _make_encoded_data(model, items, tags, references.CHECKED_COUNT)
    key = jax.random.key(0)
    compute_error = partial(_compute_params_error, model, checked)
    return Workload(lambda: model.fit(key, data, Run())[0], compute_error, _TOLERANCE)


def build_epoch_workload(
    model: Trainable,
    items: int,
    tags: int,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
    precision: str = "default",
) -> Workload:
    """Build one epoch of the training loop, on data that is on the device.

    Args:
        model: a neural model. Only an autoencoder's operations are counted.
        items: the number of training items.
        tags: the number of tags.
        batch_size: replaces the model's own.
        mesh: the devices that share each batch.
        precision: "default", "highest" or "bfloat16", for an autoencoder's dense products.

    Returns:
        A workload whose every call trains further, and returns the parameters.
    """
    model = replace(model, batch_size=batch_size or model.batch_size)
    data, checked = _make_encoded_data(model, items, tags, references.CHECKED_COUNT)
    compute_error = partial(_compute_params_error, model, checked)
    if isinstance(model, Autoencoder):
        return build_autoencoder_workload(model, data, compute_error, mesh, precision)
    return Workload(make_epoch_function(model, data, mesh), compute_error, _TOLERANCE)


def build_ranking_workload(
    model: Model,
    items: int,
    tags: int,
    queries: int,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
) -> Workload:
    """Build the selection of each item's best five unknown tags, from host to host.

    Args:
        model: any model. It is fitted first, a neural model for one epoch.
        items: the number of training items.
        tags: the number of tags.
        queries: the number of other items to rank tags for.
        batch_size: the number of queries in each call. By default, one call has all of them.
        mesh: the devices that share the queries.

    Returns:
        A workload whose answer is a `Ranking`.
    """
    data, query_data = _make_encoded_data(model, items, tags, queries)
    if isinstance(model, Trainable):
        model = replace(model, epochs=1)
    params, _ = model.fit(jax.random.key(0), data, Run())
    fitted = FittedModel(model, jax.device_put(params), data.compute_popularity())
    rank = make_ranking_function(fitted, query_data, batch_size, mesh)
    return Workload(rank, partial(_compute_ranking_error, fitted, query_data), _TOLERANCE)


def _make_encoded_data(
    model: Model, items: int, tags: int, query_count: int
) -> tuple[Encoded, Encoded]:
    """Return training items and queries. Fewer queries are a prefix of more."""
    require_bytes(_BYTES_PER_ITEM * items + _BYTES_PER_TAG * tags)
    data = synthetic.make_text_dataset(items + QUERY_COUNT, tags)
    if "features" in model.inputs and "text" not in model.inputs:
        projection = np.random.default_rng(0).standard_normal((tags, _FEATURE_COUNT), np.float32)
        data = replace(data, features=data.tags @ projection)
    encoder, training_items = Encoder.fit(data.take(np.arange(items)), model.inputs)
    return training_items, encoder.encode(data.take(items + np.arange(query_count)))


def _compute_params_error(model: Model, queries: Encoded, params: Params) -> float:
    host_params = jax.device_get(params)  # they may lie on a mesh
    fitted = FittedModel(model, jax.device_put(host_params), queries.compute_popularity())
    return _compute_ranking_error(fitted, queries, rank_tags(fitted, queries, TOP_K))


def _compute_ranking_error(fitted: FittedModel, queries: Encoded, ranking: Ranking) -> float:
    checked = queries.take(slice(references.CHECKED_COUNT))
    with jax.default_matmul_precision("highest"):
        model_scores = _score_batch(fitted.model, fitted.params, checked.batch())
    scores = np.where(ranking.informed[: len(checked), None], model_scores, fitted.popularity)
    return references.compute_ranking_error(scores, checked.tags, ranking.ids, ranking.scores)


@jit
def _score_batch(model: Model, params: Params, batch: Batch) -> jax.Array:
    return model.score(params, batch)
