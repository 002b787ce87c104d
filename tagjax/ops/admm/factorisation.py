"""The least-squares term: one eigendecomposition serves every column, β and ρ."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from tagjax.ops.linalg import compute_gram_matrix, exact_matmul
from tagjax.ops.platform import jit


class Factor(NamedTuple):
    """An eigendecomposition of the smaller Gram matrix of X, with the targets of X's rows.

    Let r = min(rows, features). A tall X has XᵀX = Q·diag(s)·Qᵀ, a wide X has XXᵀ = U·diag(s)·Uᵀ.

    Attributes:
        basis: float[r, features]; Qᵀ if X is tall, UᵀX if it is wide.
        eigenvalues: s, float[r].
        targets: float[columns, r]; YᵀXQ if X is tall, YᵀU if it is wide.
        target_squared_norm: ‖Y‖².
    """

    basis: Array
    eigenvalues: Array
    targets: Array
    target_squared_norm: Array

    @property
    def is_wide(self) -> bool:
        """Whether X has fewer rows than features."""
        return self.basis.shape[0] < self.basis.shape[1]


@jit
def factorise(x: Array, y: Array) -> Factor:
    """Factorise a least-squares problem through the smaller of XᵀX and XXᵀ.

    The derivative with respect to `x` is that of `eigh`, which is undefined at repeated
    eigenvalues. `group_lasso_admm` differentiates in `x` without it.

    Args:
        x: the inputs, [rows, features].
        y: the targets, [rows, columns].

    Returns:
        The factor, for `solve`, `solve_path` and `solve_ridge`.
    """
    x, y = x.astype(float), y.astype(float)
    if len(x) >= x.shape[1]:
        cross = exact_matmul(x.T, y).T
        return factorise_gram(compute_gram_matrix(x), cross, compute_squared_norm(y))
    eigenvalues, eigenvectors = jnp.linalg.eigh(compute_gram_matrix(x.T))
    return Factor(
        basis=exact_matmul(eigenvectors.T, x),
        eigenvalues=jnp.maximum(eigenvalues, 0),
        targets=exact_matmul(y.T, eigenvectors),
        target_squared_norm=compute_squared_norm(y),
    )


@jit
def factorise_gram(gram: Array, cross: Array, target_squared_norm: Array) -> Factor:
    """Factorise from sufficient statistics, for an X that is too large to store densely.

    Args:
        gram: XᵀX, float[features, features].
        cross: YᵀX, float[columns, features].
        target_squared_norm: ‖Y‖².

    Returns:
        The factor that `factorise` gives for a tall X.
    """
    eigenvalues, eigenvectors = jnp.linalg.eigh(gram)
    targets = exact_matmul(cross, eigenvectors)
    return Factor(eigenvectors.T, jnp.maximum(eigenvalues, 0), targets, target_squared_norm)


@jit
def solve_ridge(factors: Sequence[Factor], beta: ArrayLike) -> Array:
    """Minimise ‖XW − Y‖² + β‖W‖², the problem at α = 0.

    Args:
        factors: their target columns, in order, are the columns of W.
        beta: the ridge penalty. Zero gives the minimum-norm solution.

    Returns:
        W, float[features, columns].
    """
    blocks = [solve_shifted_system(factor, jnp.asarray(beta), None) for factor in factors]
    return jnp.concatenate(blocks).T


def solve_shifted_system(factor: Factor, shift: Array, rhs_offset: Array | None) -> Array:
    """Solve (XᵀX + shift·I) w = Xᵀy + rhs_offset for each target column y.

    Args:
        factor: the factorised X and Y.
        shift: a scalar, or float[columns, 1].
        rhs_offset: float[columns, features], or None for zero.

    Returns:
        float[columns, features].
    """
    shifted = factor.eigenvalues + shift
    # Without a shift, the null space of X gets zero weight.
    cutoff = 10 * jnp.finfo(shifted.dtype).eps * factor.eigenvalues.max()
    inverse = jnp.where((shift > 0) | (shifted > cutoff), 1 / shifted, 0)
    if rhs_offset is None:
        return exact_matmul(factor.targets * inverse, factor.basis)
    if not factor.is_wide:
        projected = factor.targets + exact_matmul(rhs_offset, factor.basis.T)
        return exact_matmul(projected * inverse, factor.basis)
    scaled_offset = jnp.where(shift > 0, rhs_offset / shift, 0)
    projected = factor.targets - exact_matmul(scaled_offset, factor.basis.T)
    return scaled_offset + exact_matmul(projected * inverse, factor.basis)


def compute_squared_error(factors: Sequence[Factor], weights: Array) -> Array:
    """Return ‖XW − Y‖² for `weights` float[columns, features]."""
    squared_error = jnp.zeros((), weights.dtype)
    for factor, block in zip(factors, split_by_factor(factors, weights), strict=True):
        projected = exact_matmul(block, factor.basis.T)
        fitted = projected if factor.is_wide else projected * factor.eigenvalues
        squared_error += factor.target_squared_norm
        squared_error += jnp.sum(projected * (fitted - 2 * factor.targets))
    return squared_error


def compute_gram_diagonals(factors: Sequence[Factor]) -> Array:
    """Return float[columns, features]: for each column, the diagonal of its factor's XᵀX."""
    blocks = []
    for factor in factors:
        scale = 1 if factor.is_wide else factor.eigenvalues[:, None]
        diagonal = jnp.sum(scale * factor.basis**2, axis=0)
        blocks.append(jnp.tile(diagonal, (len(factor.targets), 1)))
    return jnp.concatenate(blocks)


def split_by_factor(factors: Sequence[Factor], values: Array) -> list[Array]:
    """Split `values` [columns, ...] into one block for each factor."""
    boundaries = np.cumsum([len(factor.targets) for factor in factors[:-1]], dtype=int)
    return jnp.split(values, boundaries)


def compute_squared_norm(matrix: Array) -> Array:
    """Return the squared Frobenius norm of `matrix`."""
    # On CPU, row-wise dot products are much faster than a sum over an array of squares.
    return jnp.einsum("ij,ij->i", matrix, matrix, precision="highest").sum()
