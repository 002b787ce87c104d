import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from tagjax.ops import matmul, sparse
from tagjax.ops.products import accumulate_rows
from tests.support import as_sparse

RNG = np.random.default_rng(0)
# The full row has more entries than one pass of the accelerator kernel reads.
PATTERN = np.vstack([RNG.random((5, 30)) < 0.3, np.ones(30), np.zeros(30)])
DENSE = PATTERN * (0.5 + RNG.random(PATTERN.shape))
WEIGHTS = RNG.normal(size=(30, 4)).astype(np.float32)
X = as_sparse(DENSE)


@pytest.mark.parametrize("precision", ["highest", "default"])
def test_matmul_and_its_gradients_equal_dense_float64(precision, kernels):
    def loss(values, weights):
        product = matmul(X._replace(value=values), weights, precision)
        return jnp.sum(product**2), product

    gradients, product = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(X.value, WEIGHTS)
    expected = DENSE @ WEIGHTS
    expected_value_gradient = (2 * expected @ WEIGHTS.T)[X.row, X.col] * (X.value != 0)
    tolerance = 1e-4 if precision == "highest" or jax.default_backend() == "cpu" else 0.1
    np.testing.assert_allclose(product, expected, atol=tolerance)
    np.testing.assert_allclose(gradients[0], expected_value_gradient, atol=tolerance)
    np.testing.assert_allclose(gradients[1], 2 * DENSE.T @ expected, atol=tolerance)


def test_matmul_has_second_derivatives_in_both_modes():
    @jax.jit
    def function(values, weights):
        x = sparse.normalize_rows(X._replace(value=values * (X.value != 0)))
        return jnp.tanh(matmul(x, weights))

    with jax.enable_x64():
        check_grads(function, (np.float64(X.value), np.float64(WEIGHTS)), order=2)


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0), (0, 0)])
def test_gradient_of_vmapped_matmul_equals_that_of_a_dense_product(in_axes, kernels):
    operands = [
        operand if axis is None else np.stack([operand, -2 * operand])
        for operand, axis in zip((X.value, WEIGHTS), in_axes, strict=True)
    ]

    def compute_gradients(multiply):
        product = jax.vmap(lambda values, w: multiply(X._replace(value=values), w), in_axes)
        return jax.jit(jax.grad(lambda *args: jnp.sin(product(*args)).sum(), (0, 1)))(*operands)

    actual = compute_gradients(matmul)
    expected = compute_gradients(
        lambda x, w: jnp.matmul(sparse.to_dense(x, 30), w, precision="highest")
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3), actual, expected)


def test_matmul_promotes_float16_weights(kernels):
    actual = matmul(X, WEIGHTS.astype(np.float16))
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, DENSE @ WEIGHTS.astype(np.float16), atol=1e-5)


def test_matmul_rejects_too_few_weight_rows():
    with pytest.raises(AssertionError, match="30 columns, but only 29"):
        jax.jit(matmul)(X, WEIGHTS[:-1])


def test_accumulate_rows_equals_numpy(kernels):
    source, target, scale = RNG.integers(30, size=50), RNG.integers(6, size=50), RNG.normal(size=50)
    expected = np.zeros((6, 4))
    np.add.at(expected, target, scale[:, None] * np.float64(WEIGHTS[source]) ** 2)
    actual = accumulate_rows(WEIGHTS, source, target, scale, 6, power=2)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_take_rows_selects_items_and_pads():
    taken = sparse.take_rows(jax.device_put(X), jnp.array([5, -1, 6, 0, -1]), 64)
    expected = DENSE[[5, 6, 6, 0, 6]]
    np.testing.assert_allclose(sparse.to_dense(taken, 30), expected, rtol=1e-6)
    np.testing.assert_array_equal(taken.lengths, np.count_nonzero(expected, axis=1))
