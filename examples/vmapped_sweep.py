"""Train Mult-DAE for every pair of learning rate and seed in one program, with `jax.vmap`."""

from dataclasses import replace

import jax
import numpy as np

import tagjax

LEARNING_RATES, SEEDS, STEP_COUNT = np.array([1e-4, 1e-3, 1e-2]), np.arange(2), 60

base_model = tagjax.models.MultDAE(hidden=64, code=16)
_, items = tagjax.Encoder.fit(tagjax.datasets.load("sample"), base_model.inputs)
train_batch, validation_batch = items.take(slice(500)).batch(), items.take(slice(500, 1000)).batch()


def compute_validation_loss(learning_rate, seed):
    model = replace(base_model, learning_rate=learning_rate)
    init_key, step_key = jax.random.split(jax.random.key(seed))
    state = model.init(init_key, train_batch, items.n_tags)
    step_keys = jax.random.split(step_key, STEP_COUNT)
    state, _ = jax.lax.scan(
        lambda state, key: model.step(state, train_batch, key), state, step_keys
    )
    return model.loss(state.params, validation_batch, jax.random.key(0), state.step)


over_seeds = jax.vmap(compute_validation_loss, in_axes=(None, 0))
losses = jax.jit(jax.vmap(over_seeds, in_axes=(0, None)))(LEARNING_RATES, SEEDS)
assert losses[-1].mean() < losses[0].mean()
for learning_rate, seed_losses in zip(LEARNING_RATES, np.asarray(losses), strict=True):
    print(
        f"learning_rate={learning_rate:g}: loss {seed_losses.mean():.2f} ± {seed_losses.std():.2f}"
    )
