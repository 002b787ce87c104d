import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

from tagjax.core.types import PaddedSparseRows
from tagjax.ops import gather_rows, scatter_add
from tagjax.ops.inverted_index import accumulate_postings, build_inverted_index
from tests.support import use_accelerator_kernels

RNG = np.random.default_rng(0)
INDICES = RNG.integers(20, size=5_000)
VALUES = (RNG.normal(size=(5_000, 3)) * [1e-12, 1, 1e12]).astype(np.float32)


def test_fixed_point_sums_are_exact_to_float32_and_independent_of_order():
    expected, total = np.zeros((20, 3)), np.zeros((20, 3), np.float32)
    np.add.at(expected, INDICES, VALUES)
    order = RNG.permutation(len(INDICES))
    with use_accelerator_kernels():
        actual = scatter_add(total, INDICES, VALUES)
        permuted = scatter_add(total, INDICES[order], VALUES[order])
        with_nan = scatter_add(total, INDICES, VALUES * np.float32([1, np.nan, 1]))
    np.testing.assert_allclose(actual, expected, rtol=3e-7)
    np.testing.assert_array_equal(actual, permuted)
    assert np.isnan(with_nan).any(axis=0).tolist() == [False, True, False]


def test_scatter_add_keeps_infinities_of_the_total_under_vmap(kernels):
    total = np.float32([0, -np.inf, 1])
    actual = jax.vmap(scatter_add, (None, 0, 0))(
        total, np.array([[0, 1], [2, 2]]), np.float32([[2, 3], [0, 0]])
    )
    assert actual.tolist() == [[2, -np.inf, 1], [0, -np.inf, 1]]


def test_gradient_of_gather_rows_counts_the_indices(kernels):
    gradient = jax.grad(lambda table: gather_rows(table, INDICES - 1).sum())(jnp.ones(20))
    np.testing.assert_array_equal(gradient, np.roll(np.bincount(INDICES), -1))


@pytest.mark.parametrize(("max_postings", "read_terms"), [(10**9, [0, 1, 2]), (1_024, [0, 2])])
def test_postings_are_read_shortest_list_first(max_postings, read_terms, kernels):
    matrix = RNG.random((4, 2_000)) * (np.arange(2_000) < np.c_[[992, 1_500, 32, 700]])
    index = jax.device_put(build_inverted_index(sparse.csr_array(matrix)))
    weights = np.float32([2, 3, 5, 0])

    @jax.jit
    def accumulate(weights):
        terms = PaddedSparseRows(jnp.arange(4), weights)
        return accumulate_postings(jnp.ones(2_000), terms, index, max_postings)

    expected = 1 + weights[read_terms] @ matrix[read_terms]
    np.testing.assert_allclose(accumulate(weights), expected, rtol=1e-5)
    gradient = jax.grad(lambda weights: accumulate(weights).sum())(weights)
    expected_gradient = matrix.sum(axis=1) * np.isin(range(4), read_terms)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-4)
