"""Train TR-AAE in your own loop, with a learning rate schedule, and ask it for tags."""

import jax
import numpy as np
import optax

import tagjax

EPOCH_COUNT, BATCH_SIZE = 20, 250

data = tagjax.datasets.load("sample")
step_count = EPOCH_COUNT * len(data) // BATCH_SIZE
schedule = optax.warmup_cosine_decay_schedule(0.0, 1e-2, step_count // 10, step_count)
model = tagjax.models.TRAAE(hidden=128, code=32).with_optimizers(
    reconstruction=optax.adamw(schedule), discriminator=optax.sgd(0.01), generator=optax.adam(1e-4)
)
encoder, items = tagjax.Encoder.fit(data, model.inputs)

init_key, step_key = jax.random.split(jax.random.key(0))
state = jax.jit(model.init, static_argnums=2)(init_key, items.batch(), items.n_tags)


@jax.jit
def train_step(state, batch):
    return model.step(state, batch, jax.random.fold_in(step_key, state.step))


rng = np.random.default_rng(0)
for epoch in range(1, EPOCH_COUNT + 1):
    for batch in items.take(rng.permutation(len(items))).batches(BATCH_SIZE):
        state, metrics = train_step(state, batch)
    print(f"epoch {epoch}: loss {metrics['loss']:.3f}")

tagger = tagjax.Tagger.from_params(model, state.params, encoder)
suggested_tags = tagger.suggest(["miso"]).tags
print(suggested_tags)
assert "soup" in suggested_tags
