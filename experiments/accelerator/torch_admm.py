"""The iteration of `tagjax.ops.admm` in PyTorch, with no synchronization with the host.

Unlike tagjax, it has no stopping test and does not compute the final objective.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

_RELAXATION = 1.7


class Factorization(NamedTuple):
    """XᵀX = Q·diag(eigenvalues)·Qᵀ, YᵀXQ as `targets`, and the (column, group) pairs."""

    eigenvectors: Tensor
    eigenvalues: Tensor
    targets: Tensor
    pair_columns: Tensor
    pair_groups: Tensor
    degrees: Tensor
    initial_rho: Tensor
    group_count: int
    alpha: float
    beta: float


class State(NamedTuple):
    """`weights` and the sums are [columns, features]; `splits` and `duals` [pairs, features]."""

    weights: Tensor
    splits: Tensor
    duals: Tensor
    split_sums: Tensor
    dual_sums: Tensor
    rho: Tensor


def factorize(problem, device):
    """Factorize a `GroupLassoProblem` on the host, and copy the result to `device`."""
    eigenvalues, eigenvectors = np.linalg.eigh(problem.x.T @ problem.x)
    targets = problem.y.T @ problem.x @ eigenvectors
    degrees = problem.groups.sum(axis=1, keepdims=True).astype(np.float32)
    rho = np.float32(2 * (np.median(eigenvalues) + problem.beta) / degrees.mean())
    arrays = (eigenvectors, eigenvalues, targets, *np.nonzero(problem.groups), degrees, rho)
    tensors = (torch.tensor(array).contiguous().to(device) for array in arrays)
    return Factorization(*tensors, problem.groups.shape[1], problem.alpha, problem.beta)


def solve(problem, step_function, step_count):
    """Return the weights [features, columns] after `step_count` steps from the ridge solution."""
    weights = problem.targets / (problem.eigenvalues + problem.beta) @ problem.eigenvectors.T
    splits = weights[problem.pair_columns]
    state = State(
        weights,
        splits,
        torch.zeros_like(splits),
        problem.degrees * weights,
        torch.zeros_like(weights),
        problem.initial_rho,
    )
    for _ in range(step_count):
        state = step_function(problem, state)
    return state.weights.T


def step(problem, state):
    """Do one over-relaxed ADMM step, and adapt ρ to the balance of the residuals."""
    rho, degrees = state.rho, problem.degrees
    rhs_offset = (rho * state.split_sums + state.dual_sums) / 2
    projected = problem.targets + rhs_offset @ problem.eigenvectors
    diagonal = problem.eigenvalues + problem.beta + rho / 2 * degrees
    weights = projected / diagonal @ problem.eigenvectors.T

    gathered = weights[problem.pair_columns]
    shifted = _RELAXATION * gathered + (1 - _RELAXATION) * state.splits - state.duals / rho
    norms = _sum_segments(shifted**2, problem.pair_groups, problem.group_count).sqrt()
    shrinkage = (1 - problem.alpha / (rho * norms)).clamp(min=0)
    splits = shifted * shrinkage[problem.pair_groups]
    duals = rho * (splits - shifted)

    split_sums = _sum_segments(splits, problem.pair_columns, len(weights))
    relaxed_sums = _RELAXATION * degrees * weights + (1 - _RELAXATION) * state.split_sums
    dual_sums = state.dual_sums + rho * (split_sums - relaxed_sums)
    primal_residual = vector_norm(splits - gathered) / vector_norm(degrees.sqrt() * weights)
    dual_residual = rho * vector_norm(split_sums - state.split_sums) / vector_norm(dual_sums)
    balance = ((primal_residual + 1e-12) / (dual_residual + 1e-12)).sqrt()
    unbalanced = (balance > 1.5) | (balance < 1 / 1.5)
    rho = torch.where(unbalanced, rho * balance.clamp(0.5, 2), rho)
    return State(weights, splits, duals, split_sums, dual_sums, rho)


def _sum_segments(rows, segment_ids, segment_count):
    return rows.new_zeros(segment_count, rows.shape[1]).index_add_(0, segment_ids, rows)
