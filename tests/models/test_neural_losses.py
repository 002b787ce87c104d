"""The baselines' losses equal their formulas."""

import jax
import numpy as np
import pytest
from scipy import sparse, special

from tagjax.models import NCF, Encoded, MultVAE

KEY = jax.random.key(0)
TAGS = (np.random.default_rng(0).random((150, 30)) < 0.25).astype(np.float32)
BATCH = Encoded(sparse.csr_array(TAGS)).batch()


def init_params(model):
    return jax.device_get(jax.jit(model.init_params, static_argnums=2)(KEY, BATCH, 30))


def test_multinomial_loss_matches_formula():
    logits = np.random.default_rng(1).normal(size=TAGS.shape)
    expected = -(TAGS * special.log_softmax(logits, axis=1)).sum(axis=1)
    actual = jax.jit(MultVAE().item_losses)(logits, BATCH.tags)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_mult_vae_anneals_kl_weight_to_cap():
    model = MultVAE(hidden=8, code=4, noise=0, kl_cap=0.2, anneal_steps=100)
    params = init_params(model)
    compute_losses = jax.jit(jax.vmap(model.loss, in_axes=(None, None, None, 0)))
    losses = np.asarray(compute_losses(params, BATCH, KEY, np.array([0, 50, 100, 900])))
    heads = jax.jit(model.encode)(params, TAGS / np.linalg.norm(TAGS, axis=1, keepdims=True))
    mean, log_variance = np.split(np.asarray(heads), 2, axis=1)
    kl = 0.5 * np.sum(np.exp(log_variance) + mean**2 - 1 - log_variance, axis=1).mean()
    assert losses[1:] - losses[0] == pytest.approx([0.1 * kl, 0.2 * kl, 0.2 * kl], rel=0.01)


def test_ncf_loss_matches_mlp_on_concatenated_embeddings():
    model = NCF(embedding=4, dropout=0, negatives=2, item_penalty=50)
    params, item_ids = init_params(model), np.arange(150)[::-1]
    rows, columns = BATCH.tags.row, BATCH.tags.col
    embeddings = params["items"][item_ids][rows].astype(np.float64)

    def compute_logits(tag_ids):
        values = np.hstack([embeddings, params["tags"][tag_ids]])
        for name, layer in params["network"].items():
            values = values if name == "layer_0" else np.maximum(values, 0)
            values = values @ layer["kernel"] + layer["bias"]
        return values[:, 0]

    expected = np.logaddexp(0, -compute_logits(columns)) + 50 * np.sum(embeddings**2, axis=1)
    for negatives in np.asarray(jax.random.randint(KEY, (len(rows), 2), 0, 30)).T:
        expected += np.logaddexp(0, compute_logits(negatives)) * (1 - TAGS[rows, negatives])
    actual = jax.jit(model.loss)(params, BATCH._replace(item=item_ids), KEY, 0)
    assert actual == pytest.approx(expected.mean(), rel=1e-3)
