"""Tune CLARE's group penalty α by gradient descent on a validation loss."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import tagjax

_, items = tagjax.Encoder.fit(tagjax.datasets.load("sample"), ["text", "label"])
words = items.words.toarray()
x = words[:, np.argsort(-np.count_nonzero(words, axis=0))[:150]]
tags, labels = items.tags.toarray(), np.eye(items.n_labels)[items.label]
y = np.hstack([tags, labels])
train, validation = slice(0, 100), slice(100, None)
x, y = x - x[train].mean(axis=0), y - y[train].mean(axis=0)
# The group of a label holds its own column and the tags that occur with it.
groups = np.vstack([tags[train].T @ labels[train] > 0, np.eye(items.n_labels, dtype=bool)])


def compute_validation_loss(log_alpha):
    solution = tagjax.ops.group_lasso_admm(x[train], y[train], groups, jnp.exp(log_alpha), beta=0.1)
    errors = x[validation] @ solution.weights - y[validation]
    return jnp.mean(jnp.sum(errors**2, axis=1))


compute_loss_and_gradient = jax.jit(jax.value_and_grad(compute_validation_loss))
optimizer = optax.adam(0.3)
log_alpha = jnp.log(jnp.float32(0.01))
opt_state, losses = optimizer.init(log_alpha), []
for _ in range(12):
    loss, gradient = compute_loss_and_gradient(log_alpha)
    print(f"alpha {jnp.exp(log_alpha):.3f}  loss {loss:.4f}  gradient {gradient:+.4f}")
    updates, opt_state = optimizer.update(gradient, opt_state)
    log_alpha = optax.apply_updates(log_alpha, updates)
    losses.append(loss)
assert losses[-1] < losses[0]
