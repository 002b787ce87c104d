import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special

from tagjax.ops import corruption, sparse
from tagjax.ops.losses import gaussian_kl, prior_distance, smoothed_cross_entropy
from tests.support import as_sparse

RNG = np.random.default_rng(0)
TAGS = np.vstack([RNG.random((5, 12)) < 0.3, np.ones(12), np.zeros(12)]).astype(float)


@pytest.mark.parametrize("epsilon", [0.0, 0.1, 0.6])
def test_loss_and_gradient_equal_dense_float64(epsilon, kernels):
    logits = 3 * np.random.default_rng(1).normal(size=TAGS.shape)
    target = np.zeros_like(TAGS)
    for row, tags in zip(target, TAGS, strict=True):
        if tags.all():
            row[:] = 1 / len(tags)
        elif tags.any():
            row[:] = np.where(tags, (1 - epsilon) / tags.sum(), epsilon / (1 - tags).sum())
    expected = -(target * special.log_softmax(logits, axis=1)).sum(axis=1)
    expected_gradient = special.softmax(logits, axis=1) * target.sum(axis=1, keepdims=True) - target

    def loss(z):
        return smoothed_cross_entropy(z, as_sparse(TAGS), epsilon)

    np.testing.assert_allclose(loss(jnp.asarray(logits)), expected, rtol=1e-5)
    np.testing.assert_allclose(
        jax.grad(lambda z: loss(z).sum())(logits), expected_gradient, atol=1e-6
    )


def test_optimum_has_the_stated_logit_gap():
    tags, epsilon = as_sparse([[1, 1, 1] + [0] * 17]), 0.2
    value_and_gradient = jax.jit(
        jax.value_and_grad(lambda z: smoothed_cross_entropy(z[None], tags, epsilon)[0])
    )
    optimum = optimize.minimize(
        lambda z: [np.float64(v) for v in value_and_gradient(z)], np.zeros(20), jac=True
    ).x
    assert optimum[0] - optimum[-1] == pytest.approx(np.log(0.8 * 17 / (0.2 * 3)), abs=0.02)


def test_corruption_has_the_stated_statistics():
    dense = np.tile([0.5] * 4 + [0] * 36, (4000, 1))
    x, key = jax.device_put(as_sparse(dense)), jax.random.key(0)
    masked = np.asarray(sparse.to_dense(corruption.apply_masking_noise(key, x, 0.5), 40))
    assert set(masked.flat) == {0, 1}
    np.testing.assert_allclose(masked.mean(axis=0), dense[0], atol=0.03)
    noise = corruption.apply_gaussian_noise(key, x, 0.3, 40) - dense
    assert np.mean(np.sum(noise**2, axis=1)) == pytest.approx(0.09, rel=0.03)
    corrupted = np.asarray(corruption.apply_salt_and_pepper_noise(key, x, 0.5, 40)) > 0
    assert corrupted[:, :4].mean() == pytest.approx(0.75, abs=0.02)
    assert corrupted[:, 4:].sum(axis=1).mean() == pytest.approx(1, abs=0.06)


def test_distances_from_the_prior():
    assert gaussian_kl(jnp.array([1.0]), jnp.log(jnp.array([4.0]))) == pytest.approx(2 - np.log(2))
    codes = np.random.default_rng(2).normal(size=(20_000, 4))
    assert prior_distance(codes) < 1e-3
    assert prior_distance(0.5 * codes + 2) == pytest.approx(4 + 0.25, abs=0.03)
    assert jax.jit(prior_distance)(0.5 * codes + 2) == pytest.approx(4 + 0.25, abs=0.03)
