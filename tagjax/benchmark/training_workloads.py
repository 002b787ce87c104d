"""The workloads that run the training loop's compiled epoch."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import jax
from jax import Array
from jax.sharding import Mesh

from tagjax.benchmark import references
from tagjax.benchmark.workload import FLOAT_BYTES, Workload, make_tag_data, require_bytes
from tagjax.core.sharding import put_on_mesh, use_mesh
from tagjax.core.types import Params
from tagjax.data.batch import BATCH_SIZE, Batch, Encoded
from tagjax.models.autoencoder import Autoencoder
from tagjax.models.tr_aae import TRAAE
from tagjax.ops.sparse import normalize_rows
from tagjax.training.batch_schedule import BatchSchedule
from tagjax.training.epoch import init_state, run_epoch
from tagjax.training.loop import Trainable


def make_epoch_function(
    model: Trainable, data: Encoded, mesh: Mesh | None = None, matmul_precision: str | None = None
) -> Callable[[], Params]:
    """Initialize a neural model, and put its data on the devices.

    Args:
        model: the model to train.
        data: the training items. Each must have a tag.
        mesh: the devices that share each batch.
        matmul_precision: replaces JAX's default precision of float32 products.

    Returns:
        A function that dispatches the training loop's compiled epoch, and returns the parameters.
        Each call trains further, on the same batches.
    """
    key = jax.random.key(0)
    rows, capacities = BatchSchedule(data, model.batch_size, key).plan_epoch(1)
    model, items, rows = put_on_mesh((model, data.batch(), rows), mesh)
    with use_mesh(mesh):
        state = init_state(model, key, items, data.n_tags)

    def train_epoch() -> Params:
        nonlocal state
        precision = jax.default_matmul_precision(matmul_precision)
        with use_mesh(mesh), precision if matmul_precision else nullcontext():
            state, _ = run_epoch(model, state, items, rows, key, capacities)
        return state.params

    return train_epoch


def build_autoencoder_workload(
    model: Autoencoder,
    data: Encoded,
    compute_error: Callable[[Params], float],
    mesh: Mesh | None,
    precision: str,
) -> Workload:
    """Build an epoch of an autoencoder, and count its operations.

    Args:
        model: the model to train.
        data: the training items.
        compute_error: checks the trained parameters.
        mesh: the devices that share each batch.
        precision: of the dense products: "highest", "bfloat16", or "default" for the model's own.

    Returns:
        A workload whose every call trains further, and returns the parameters.
    """
    if precision != "default":
        model = replace(model, compute="bfloat16" if precision == "bfloat16" else "float32")
    wide_layer_size, narrow_layer_size = model.hidden * data.n_tags, model.hidden * model.code
    # The two wide layers each have a gradient and Adam's moments; and a batch has its logits.
    float_count = 12 * wide_layer_size + 4 * min(model.batch_size, len(data)) * data.n_tags
    require_bytes(FLOAT_BYTES * float_count)
    # A dense layer takes three products. The first layer's input is sparse, so it needs none.
    # An adversary runs the encoder again, and updates it a second time.
    adversary_count = int(isinstance(model, TRAAE) and model.adversary)
    multiply_adds_per_item = 3 * (wide_layer_size + (2 + adversary_count) * narrow_layer_size)
    # Adam reads and writes a parameter and its two moments.
    floats_per_step = 6 * (2 + adversary_count) * (wide_layer_size + narrow_layer_size)
    return Workload(
        make_epoch_function(model, data, mesh, "highest" if precision == "highest" else None),
        compute_error,
        tolerance=0.05,
        flops=2.0 * len(data) * multiply_adds_per_item,
        traffic_bytes=FLOAT_BYTES * floats_per_step * math.ceil(len(data) / model.batch_size),
        precision="bfloat16" if model.compute == "bfloat16" else precision,
    )


def build_training_workload(
    items: int,
    tags: int,
    batch_size: int = BATCH_SIZE,
    mesh: Mesh | None = None,
    precision: str = "default",
) -> Workload:
    """Build an epoch of TR-AAE with the paper's settings, on data that is on the device.

    Args:
        items: the number of items. With one batch of them, the epoch is one three-phase step.
        tags: the number of tags.
        batch_size: the maximum number of items in a step.
        mesh: the devices that share each batch.
        precision: of the dense products: "default", "highest" or "bfloat16".

    Returns:
        A workload whose every call trains further, and returns the parameters.
    """
    model, data = TRAAE.preset("paper", batch_size=batch_size), make_tag_data(items, tags)
    checked = data.take(slice(references.CHECKED_COUNT))
    compute_error = partial(_compute_training_error, model, checked)
    return build_autoencoder_workload(model, data, compute_error, mesh, precision)


def _compute_training_error(model: TRAAE, data: Encoded, params: Params) -> float:
    """Check the trained network's loss, and its gradient at the output biases."""

    def compute_loss(params: Params, batch: Batch) -> Array:
        logits = model.decode(params, model.encode(params, normalize_rows(batch.tags)))
        return model.item_losses(logits, batch.tags).mean()

    params = jax.device_get(params)  # they may lie on a mesh
    loss, gradient = jax.jit(jax.value_and_grad(compute_loss))(params, data.batch())
    layers = [
        (layer["kernel"], layer["bias"])
        for part in ("encoder", "decoder")
        for layer in params[part].values()
    ]
    expected_loss, expected_gradient = references.compute_autoencoder_loss(
        layers, data.tags, model.smoothing
    )
    bias_gradient = gradient["decoder"]["layer_1"]["bias"]
    return max(
        references.compute_relative_error(loss, expected_loss),
        references.compute_relative_error(bias_gradient, expected_gradient),
    )
