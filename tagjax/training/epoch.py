"""The compiled programs of training. An epoch is one `scan` over data that stays on the device."""

from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tagjax.core.sharding import (
    constrain_batch_sharded,
    constrain_replicated,
    shard_like,
    shard_over_tags,
    unwrap_shards,
)
from tagjax.core.types import Params
from tagjax.data.batch import Batch
from tagjax.ops.platform import jit
from tagjax.ops.sparse import take_rows
from tagjax.training.batch_schedule import Capacities

Metrics = dict[str, Array]


class State(NamedTuple):
    """The state of a training.

    Attributes:
        params: the model's parameters.
        opt_state: the optimizer states; for the built-in models, a dict by phase.
        step: int32[], the number of updates so far.
    """

    params: Params
    opt_state: Any
    step: Array


class StepModel(Protocol):
    """The methods of `Trainable`, which documents them, that the programs here call."""

    def init(self, key: Array, batch: Batch, n_tags: int) -> State:
        """Return the first state."""

    def step(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        """Return the state after one update, and scalar metrics."""

    def replace_params(self, state: State, params: Params) -> State:
        """Return a first state that starts from `params`."""


@partial(jit, static_argnames="n_tags")
def init_state(
    model: StepModel, key: Array, items: Batch, n_tags: int, params: Params | None = None
) -> State:
    """Run `model.init` as one program, and lay the state out on the current mesh.

    Args:
        model: a `Trainable`.
        key: the PRNG key.
        items: all training items.
        n_tags: the size of the tag vocabulary.
        params: parameters that replace the initial ones.

    Returns:
        The state for `run_epoch`.
    """
    state = model.init(key, items, n_tags)
    if params is not None:
        state = model.replace_params(state, unwrap_shards(params))
    return shard_over_tags(_remove_weak_types(state), n_tags)


@partial(jit, static_argnames="capacities", donate_argnames="state")
def run_epoch(
    model: StepModel,
    state: State,
    items: Batch,
    rows: ArrayLike,
    key: Array,
    capacities: Capacities,
) -> tuple[State, Metrics]:
    """Run one epoch as one program.

    Args:
        model: a `Trainable`.
        state: the state before the epoch. Its buffers are donated, so it cannot be used again.
        items: all training items, on the device.
        rows: int32[steps, batch], from `BatchSchedule.plan_epoch`.
        key: the PRNG key. Each step folds `state.step` into it, so all epochs can use one key.
        capacities: from `BatchSchedule.plan_epoch`.

    Returns:
        The state after the epoch, and the mean of each metric over its steps.
    """

    def run_step(state: State, batch_rows: Array) -> tuple[State, Metrics]:
        batch = take_items(items, batch_rows, capacities)
        step_key = jax.random.fold_in(key, state.step)
        new_state, metrics = model.step(unwrap_shards(state), batch, step_key)
        # A user's `step` need not advance the counter.
        new_state = _remove_weak_types(new_state._replace(step=state.step + 1))
        return shard_like(new_state, state), constrain_replicated(metrics)

    state, step_metrics = jax.lax.scan(run_step, state, jnp.asarray(rows))
    mean_metrics = jax.tree.map(jnp.mean, step_metrics)
    return shard_like(unwrap_shards(state), state), constrain_replicated(mean_metrics)


def take_items(items: Batch, rows: Array, capacities: Capacities) -> Batch:
    """Select items of a batch on the device.

    Args:
        items: the batch to select from.
        rows: int32[B], the rows to select; -1 gives an empty item.
        capacities: for each sparse field, its name and a bound on the selected entries.

    Returns:
        A batch of B items, whose field `item` is `rows`.
    """
    items, is_valid = jax.tree.map(jnp.asarray, items), rows >= 0
    fields = items._asdict()
    selected: dict[str, Any] = {
        name: take_rows(fields[name], rows, capacity) for name, capacity in capacities
    }
    for name in ("features", "embeddings"):
        if fields[name] is not None:
            selected[name] = constrain_batch_sharded(fields[name][rows] * is_valid[:, None])
    if items.text_mask is not None:
        selected["text_mask"] = items.text_mask[rows] & is_valid
    if items.known_text_fraction is not None:
        selected["known_text_fraction"] = items.known_text_fraction[rows]
    return items._replace(**selected, label=jnp.where(is_valid, items.label[rows], -1), item=rows)


@partial(jit, static_argnames="n_tags")
def start_training(
    model: StepModel, key_data: Array, items: Batch, n_tags: int, params: Params | None
) -> tuple[State, Params, Array, Array]:
    """Run `init_state` and the rest of the loop's set-up as one program.

    Args:
        model: a `Trainable`.
        key_data: the data of the fit's PRNG key.
        items: all training items.
        n_tags: the size of the tag vocabulary.
        params: parameters that replace the initial ones, or None.

    Returns:
        The state, zeros as the first moving average of the parameters, and the key data for the
        batch schedule and for the steps.
    """
    init_key, schedule_key, step_key = jax.random.split(jax.random.wrap_key_data(key_data), 3)
    state = init_state(model, init_key, items, n_tags, params)
    ema_params = shard_like(jax.tree.map(jnp.zeros_like, unwrap_shards(state.params)), state)
    return state, ema_params, jax.random.key_data(schedule_key), jax.random.key_data(step_key)


@partial(jit, static_argnames="capacities", donate_argnames="state")
def run_epoch_with_ema(
    model: StepModel,
    state: State,
    items: Batch,
    rows: ArrayLike,
    key_data: Array,
    capacities: Capacities,
    ema_params: Params,
    ema_weight: ArrayLike,
) -> tuple[State, Params, Metrics]:
    """Run `run_epoch` and update the moving average of the parameters, as one program.

    Args:
        model: as for `run_epoch`.
        state: as for `run_epoch`.
        items: as for `run_epoch`.
        rows: as for `run_epoch`.
        key_data: the data of the key for `run_epoch`.
        capacities: as for `run_epoch`.
        ema_params: the average so far. It is not donated, because it may be the best one.
        ema_weight: w in w · params + (1 − w) · ema_params.

    Returns:
        The new state, the new average and the mean metrics.
    """

    def update_average(latest: Array, average: Array) -> Array:
        if not jnp.issubdtype(latest.dtype, jnp.floating):
            return latest
        return (ema_weight * latest + (1 - ema_weight) * average).astype(latest.dtype)

    key = jax.random.wrap_key_data(key_data)
    state, metrics = run_epoch(model, state, items, rows, key, capacities)
    ema_params = jax.tree.map(update_average, state.params, ema_params)
    return state, shard_like(unwrap_shards(ema_params), state), metrics


def _remove_weak_types(state: State) -> State:
    """A weakly typed leaf would change type between epochs, and compile the epoch again."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
