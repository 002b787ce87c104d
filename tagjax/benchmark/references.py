"""Float64 references for the workloads' answers, in NumPy. Nothing here needs JAX."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from tagjax.benchmark.synthetic import GroupLassoProblem

CHECKED_COUNT = 64
_GRADIENT_DESCENT_STEPS = 40
_NON_FINITE_ERROR = 1e9  # JSON has no NaN or infinity


def compute_relative_error(actual: ArrayLike, expected: ArrayLike) -> float:
    """Compute ‖actual − expected‖₂ / ‖expected‖₂.

    Args:
        actual: an array of any float type.
        expected: a float64 array of the same shape.

    Returns:
        The error, or 1e9 where it is not finite.
    """
    with np.errstate(all="ignore"):
        distance = np.linalg.norm(np.asarray(actual, float) - expected)
        error = distance and distance / np.linalg.norm(expected)
    return float(error) if np.isfinite(error) else _NON_FINITE_ERROR


def compute_autoencoder_loss(
    layers: Sequence[tuple[ArrayLike, ArrayLike]], tags: sparse.csr_array, smoothing: float
) -> tuple[float, np.ndarray]:
    """Compute TR-AAE's reconstruction loss with no corruption and no dropout.

    Args:
        layers: (kernel [inputs, outputs], bias [outputs]) of the encoder's two layers and the
            decoder's two. The first of each pair has a ReLU.
        tags: binary [items, N], with no empty row.
        smoothing: ε. The target is (1 − ε)/|S| on an item's tags S and ε/(N − |S|) elsewhere.

    Returns:
        The mean cross-entropy, and its gradient [N] with respect to the last bias.
    """
    x = tags.toarray().astype(float)
    tag_counts = x.sum(axis=1, keepdims=True)
    target = np.where(x, (1 - smoothing) / tag_counts, smoothing / (x.shape[1] - tag_counts))
    activations = x / np.sqrt(tag_counts)
    for index, (kernel, bias) in enumerate(layers):
        activations = activations @ np.asarray(kernel, float) + np.asarray(bias, float)
        if index % 2 == 0:
            activations = np.maximum(activations, 0)
    log_probabilities = special.log_softmax(activations, axis=1)
    loss = -np.sum(target * log_probabilities) / len(x)
    return loss, (np.exp(log_probabilities) - target).mean(axis=0)


def compute_ease_error(x: sparse.csr_array, penalty: float, weights: Any) -> float:
    """Check that 64 columns of B satisfy (XᵀX + λI)B = XᵀX off the diagonal.

    Args:
        x: binary [items, N].
        penalty: λ.
        weights: B, a NumPy or JAX array [N, N].

    Returns:
        The relative error of the left side.
    """
    columns = np.linspace(0, x.shape[1] - 1, CHECKED_COUNT).astype(int)
    sampled, x = np.asarray(weights[:, columns], float), x.astype(float)
    actual = x.T @ (x @ sampled) + penalty * sampled
    expected = (x.T @ x[:, columns]).toarray()
    diagonal = columns, np.arange(CHECKED_COUNT)
    actual[diagonal] = expected[diagonal]
    return compute_relative_error(actual, expected)


def compute_group_lasso_error(problem: GroupLassoProblem, weights: ArrayLike) -> float:
    """Compare an objective with that of gradient descent from the ridge solution.

    Args:
        problem: it must be well conditioned, and its solution must have no group at zero, where
            the objective has no gradient.
        weights: the solution to check, [features, columns].

    Returns:
        The relative error of the objective, less its constant term ‖Y‖².
    """
    x, y, groups = (np.asarray(part, float) for part in (problem.x, problem.y, problem.groups))
    gram, cross = x.T @ x + problem.beta * np.eye(x.shape[1]), x.T @ y

    def compute_objective(w: np.ndarray) -> float:
        return np.sum(w * (gram @ w - 2 * cross)) + problem.alpha * np.sqrt(w**2 @ groups).sum()

    expected = np.linalg.solve(gram, cross)
    velocity = np.zeros_like(expected)
    for _ in range(_GRADIENT_DESCENT_STEPS):
        group_norms = np.sqrt(expected**2 @ groups + 1e-12)
        penalty_gradient = problem.alpha * expected * (1 / group_norms @ groups.T)
        velocity = 0.5 * velocity - 0.1 * (2 * (gram @ expected - cross) + penalty_gradient)
        expected = expected + velocity
    actual = np.asarray(weights, float)
    return compute_relative_error(compute_objective(actual), compute_objective(expected))


def compute_ranking_error(
    scores: np.ndarray, known: sparse.csr_array, top_ids: np.ndarray, top_scores: np.ndarray
) -> float:
    """Compare the top k unknown tags of the first items with a full sort. Ties may go either way.

    Args:
        scores: the reference scores of the first items, float[checked, N].
        known: their known tags, binary [checked, N].
        top_ids: the ranking to check, int[items, k].
        top_scores: the scores that it reports, float[items, k].

    Returns:
        The larger relative error: of the reference scores at `top_ids`, or of `top_scores`.
    """
    scores = np.where(known.toarray(), -np.inf, scores.astype(float))
    expected = -np.sort(-scores)[:, : top_ids.shape[1]]
    selected = np.take_along_axis(scores, top_ids[: len(scores)], axis=1)
    reported = top_scores[: len(scores)]
    return max(compute_relative_error(actual, expected) for actual in (selected, reported))


def compute_linear_ranking_error(
    x: sparse.csr_array, weights: Any, top_ids: np.ndarray, top_scores: np.ndarray
) -> float:
    """Apply `compute_ranking_error` to the scores XB of the first 64 items.

    Args:
        x: the known tags, binary [items, N].
        weights: B, a NumPy or JAX array [N, N].
        top_ids: the ranking to check, int[items, k].
        top_scores: the scores that it reports, float[items, k].

    Returns:
        The relative error.
    """
    known = x[:CHECKED_COUNT]
    used_tags = np.unique(known.indices)
    scores = known[:, used_tags] @ np.asarray(weights[used_tags], float)
    return compute_ranking_error(scores, known, top_ids, top_scores)
