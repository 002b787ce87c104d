import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tagjax.ops.ranking import select_top_k_excluding, top_k
from tests.support import as_sparse


@pytest.mark.parametrize("width", [9, 640, 1103])
def test_top_k_equals_a_stable_sort(width, kernels):
    rng = np.random.default_rng(0)
    scores = rng.integers(0, 150, (40, width)).astype(np.float32)
    excluded = (scores > 140) & (rng.random(scores.shape) < 0.3)
    top_scores, ids = jax.jit(top_k, static_argnums=1)(scores, 5, as_sparse(excluded))
    scores[excluded] = -np.inf
    np.testing.assert_array_equal(ids, np.argsort(-scores, axis=1, kind="stable")[:, :5])
    np.testing.assert_array_equal(top_scores, -np.sort(-scores)[:, :5])


def test_known_tags_are_excluded_and_padding_excludes_nothing(kernels):
    scores = np.tile(np.float32([5, 4, 3, 2, 1]), (2, 1))
    known = as_sparse([[1, 0, 1, 0, 1], [0, 0, 0, 0, 0]])
    _, ids = jax.jit(select_top_k_excluding, static_argnums=2)(scores, known, 6)
    assert ids.tolist() == [[1, 3, -1, -1, -1, -1], [0, 1, 2, 3, 4, -1]]


def test_top_k_rejects_k_beyond_the_last_column():
    with pytest.raises(AssertionError, match="columns, 5, not 6"):
        top_k(np.zeros((2, 5)), 6)


def test_top_k_has_the_hessian_of_the_selected_scores():
    def loss(scores):
        return jnp.sum(top_k(scores[None], 2, as_sparse([[0, 0, 0, 1]]))[0] ** 2)

    actual = jax.jit(jax.hessian(loss))(jnp.array([3.0, 1, 2, 9]))
    np.testing.assert_array_equal(actual, np.diag([2, 0, 2, 0]))
