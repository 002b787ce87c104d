"""CLARE's solver in NumPy, as peers for `admm_speed`. Each yields W after every step."""

import numpy as np
from scipy import sparse


def iterate_published(x, y, groups, alpha, beta, rho=0.1):
    """As published: V and M are dense, with every column in every group, and ρ grows by 1.1.

    The W-step uses one eigendecomposition, and MMᵀ is known to be diagonal.
    """
    column_count, group_count = groups.shape
    m = np.zeros((column_count, group_count * column_count), x.dtype)
    column, group = np.nonzero(groups)
    m[column, group * column_count + column] = 1
    eigenvalues, eigenvectors = np.linalg.eigh(x.T @ x)
    cross, group_counts = x.T @ y, m.sum(axis=1)
    v, mu = np.zeros((2, x.shape[1], m.shape[1]), x.dtype)
    for _ in range(100):
        rhs = eigenvectors.T @ (cross + (rho * v + mu) @ m.T / 2)
        w = eigenvectors @ (rhs / (eigenvalues[:, None] + beta + rho / 2 * group_counts))
        copies = w @ m
        z = (copies - mu / rho).reshape(len(w), group_count, column_count)
        norms = np.maximum(np.linalg.norm(z, axis=2, keepdims=True), 1e-30)
        v = (np.maximum(0, 1 - alpha / (rho * norms)) * z).reshape(v.shape)
        mu += rho * (v - copies)
        rho *= 1.1
        yield w


def iterate_compact(x, y, groups, alpha, beta):
    """As in tagjax: existing pairs only, a ridge start, over-relaxation and an adaptive ρ."""
    column, group = np.nonzero(groups)
    ones, pairs = np.ones(len(column), x.dtype), np.arange(len(column))
    by_column, by_group = (sparse.csr_array((ones, (ids, pairs))) for ids in (column, group))
    eigenvalues, eigenvectors = np.linalg.eigh(x.T @ x)
    targets, group_counts = (
        y.T @ x @ eigenvectors,
        groups.sum(axis=1, keepdims=True).astype(x.dtype),
    )
    w = targets / (eigenvalues + beta) @ eigenvectors.T
    v, summed_v = w[column], group_counts * w
    mu, summed_mu = np.zeros_like(v), np.zeros_like(w)
    rho = float(2 * (np.median(eigenvalues) + beta) / max(group_counts.mean(), 1))
    for _ in range(100):
        w = (
            (targets + (rho * summed_v + summed_mu) / 2 @ eigenvectors)
            / (eigenvalues + beta + rho / 2 * group_counts)
            @ eigenvectors.T
        )
        copies = w[column]
        z = 1.7 * copies - 0.7 * v - mu / rho
        norms = np.maximum(np.sqrt(by_group @ z**2), 1e-30)
        v = z * np.maximum(0, 1 - alpha / (rho * norms))[group]
        mu = rho * (v - z)
        previous_summed_v, summed_v, summed_mu = summed_v, by_column @ v, by_column @ mu
        primal = np.linalg.norm(v - copies) / np.linalg.norm(copies)
        dual = rho * np.linalg.norm(summed_v - previous_summed_v) / np.linalg.norm(summed_mu)
        imbalance = float(np.sqrt(primal / dual))
        rho *= 1 if 1 / 1.5 < imbalance < 1.5 else min(max(imbalance, 0.5), 2)
        yield w.T
