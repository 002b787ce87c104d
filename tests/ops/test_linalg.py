import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

from tagjax.ops.linalg import compute_gram_matrix, invert_spd, round_up_to_tiles
from tagjax.ops.tag_regression import prepare_tag_regression


@pytest.mark.parametrize("size", [1, 30, 1100])
def test_inverse_equals_float64(size, kernels):
    x = np.random.default_rng(0).normal(size=(size // 2 + 1, round_up_to_tiles(size)))
    matrix = x.T @ x + 5 * np.eye(x.shape[1])
    np.testing.assert_allclose(invert_spd(jnp.asarray(matrix)), np.linalg.inv(matrix), atol=2e-5)


def test_gram_matrix_equals_float64(kernels):
    x = np.random.default_rng(0).normal(size=(9, 1101))
    np.testing.assert_allclose(compute_gram_matrix(jnp.asarray(x)), x.T @ x, atol=1e-4)


def test_inverse_of_an_indefinite_matrix_contains_nan(kernels):
    assert np.isnan(invert_spd(2 - jnp.eye(8))).any()


def test_tag_regression_equals_float64(kernels):
    rng = np.random.default_rng(0)
    # Tags are long-tailed, the last is unused, and the first item has more than one pass pairs up.
    x = rng.random((300, 515)) < 0.5 / np.arange(1, 516)
    x[0, :70], x[1], x[:, -1] = True, False, False
    item_weights, penalties = np.float32(0.1 + rng.random(300)), 1 + rng.random(515)
    inverse = np.linalg.inv((x.T * np.float64(item_weights)) @ x + np.diag(penalties))
    actual = prepare_tag_regression(sparse.csr_array(np.float32(x)), item_weights)(penalties)
    np.testing.assert_allclose(actual.diagonal, inverse.diagonal(), rtol=1e-4)
    np.testing.assert_allclose(
        actual.weights, np.eye(515) - inverse / inverse.diagonal(), atol=1e-5
    )
