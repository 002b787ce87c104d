"""From the ranker's logits to probabilities, and from a required precision to a threshold.

The functions that take `xp` run on the host with NumPy in training, and under `jit` with
`jax.numpy` in scoring.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from tagjax.core.types import Params
from tagjax.data.batch import Batch
from tagjax.models.blend.prior import compute_baseline_logits
from tagjax.models.blend.ranker import compute_logits, stack_signals, standardize_signals

PRECISIONS = np.arange(1, 101) / 100
_MIN_APPLIED_COUNT = 10
_Z_SCORE = 1.28  # one-sided, 90%
_PSEUDO_COUNT = 30
_NEWTON_STEP_COUNT = 20
_NEWTON_TOLERANCE = 1e-3
_NETWORK_WEIGHT = 0.5
_CALIBRATION_PENALTY = 1.0
_CALIBRATION_PENALTY_WITH_PRIOR = 10.0
_INCOMPLETENESS_PENALTY = 3.0


def compute_sigmoid(logits: Any, xp: ModuleType = np) -> Any:
    """Return 1 / (1 + exp(−logits)) without overflow, and without SciPy's slow import."""
    return xp.exp(-xp.logaddexp(0, -logits))


def fit_calibration(
    logits: np.ndarray, baseline_logits: np.ndarray, hits: np.ndarray, has_prior: bool
) -> Any:
    """Fit Platt scaling, with the baseline as a second input.

    On small data the network overfits, and this moves the result toward the baseline.

    Args:
        logits: float[n], for candidates that the network was not trained on.
        baseline_logits: float[n], from `prior.compute_baseline_logits`.
        hits: bool[n].
        has_prior: whether the baseline is the prior. The fit is then shrunk toward the mean of
            the two inputs.

    Returns:
        float32[3], for `calibrate_logits`.
    """
    inputs = np.stack([logits, baseline_logits, np.ones_like(logits)], axis=-1)
    initial_weights = np.array([_NETWORK_WEIGHT, (1 - _NETWORK_WEIGHT) * has_prior, 0])
    penalty = _CALIBRATION_PENALTY_WITH_PRIOR if has_prior else _CALIBRATION_PENALTY
    return fit_logistic_regression(inputs, hits, initial_weights, penalty)


def calibrate_logits(weights: Any, logits: Any, baseline_logits: Any) -> Any:
    """Return the log-odds that each candidate is a missing tag, given that some tag is missing."""
    return weights[0] * logits + weights[1] * baseline_logits + weights[2]


def compute_calibrated_logits(params: Params, batch: Batch, signals: Mapping[str, Any]) -> Any:
    """Return `calibrate_logits`, float32[B, C], for a model with a ranker and named `signals`."""
    network = params["ranker"]
    logits = compute_logits(network, stack_signals(network, signals))
    baseline_logits = compute_baseline_logits(params, batch, signals)
    return calibrate_logits(network["calibration"], logits, baseline_logits)


class BestCandidates(NamedTuple):
    """Each query's most probable candidate: `signals` float32[Q, F] and `logits` float32[Q]."""

    signals: Any
    logits: Any


def select_best_candidates(
    signals: Any, logits: Any, valid_mask: Any, xp: ModuleType
) -> BestCandidates:
    """Return the `BestCandidates` for `signals` [Q, C, F], and `logits` and `valid_mask` [Q, C]."""
    rows = xp.arange(len(logits))
    best = xp.argmax(xp.where(valid_mask, logits, -xp.inf), axis=1)
    return BestCandidates(signals[rows, best], logits[rows, best])


def build_incompleteness_inputs(ranker: Params, best: BestCandidates, xp: ModuleType) -> Any:
    """Return float32[Q, F + 2]: the best candidate's standardized signals, its logit, and 1."""
    logits = best.logits[:, None]
    columns = [standardize_signals(ranker, best.signals), logits, xp.ones_like(logits)]
    return xp.concatenate(columns, axis=1)


def fit_incompleteness(inputs: np.ndarray, is_incomplete: np.ndarray) -> Any:
    """Return the logistic weights of P(a tag is missing) for `build_incompleteness_inputs`."""
    prior = np.zeros(inputs.shape[1])
    return fit_logistic_regression(inputs, is_incomplete, prior, _INCOMPLETENESS_PENALTY)


def fit_logistic_regression(
    inputs: np.ndarray, targets: np.ndarray, prior: np.ndarray, penalty: float
) -> Any:
    """Minimize Σ logistic loss + penalty · ‖w − prior‖² / 2 by Newton steps of bounded length.

    Args:
        inputs: float[n, d].
        targets: bool[n].
        prior: float[d], also the starting point.
        penalty: the weight of the prior.

    Returns:
        w, float32[d].
    """
    inputs, weights = inputs.astype(np.float64), prior
    for _ in range(_NEWTON_STEP_COUNT):
        probabilities = compute_sigmoid(inputs @ weights)
        gradient = inputs.T @ (probabilities - targets) + penalty * (weights - prior)
        curvature = probabilities * (1 - probabilities)
        hessian = (inputs.T * curvature) @ inputs + penalty * np.eye(len(prior))
        step = np.linalg.solve(hessian, gradient)
        step_length = np.abs(step).max()
        weights = weights - step / max(step_length, 1)
        if step_length < _NEWTON_TOLERANCE:
            break
    return weights.astype(np.float32)


def compute_thresholds(scores: np.ndarray, hits: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Find, for each P of `PRECISIONS`, the lowest score from which a fraction P is correct.

    The lower end of a one-sided 90% Wilson interval must reach P. The queries of one item repeat
    the same evidence, so together they count as one query. The interval also counts 30 suggestions
    with the precision that the scores predict, which steadies it where there are few items.

    A threshold is at least max(2P/3, 2P − 1), which is 0.5 for P = 0.75. Otherwise many certain
    suggestions would make room for improbable ones.

    Args:
        scores: float[Q, C], the probabilities of the validation queries' candidates.
        hits: bool[Q, C].
        items: int[Q], the item from which each query was made.

    Returns:
        float32[100], with inf where no score reaches the precision.
    """
    order = np.argsort(-scores.ravel(), kind="stable")
    weights = np.repeat(1 / np.bincount(items)[items], scores.shape[1])[order]
    applied_counts = weights.cumsum()
    hit_counts = (weights * hits.ravel()[order]).cumsum()
    mean_scores = (weights * scores.ravel()[order]).cumsum() / applied_counts
    precisions = _compute_wilson_bounds(
        hit_counts + _PSEUDO_COUNT * mean_scores, applied_counts + _PSEUDO_COUNT
    )
    precisions[applied_counts < _MIN_APPLIED_COUNT] = 0
    best_remaining = np.maximum.accumulate(precisions[::-1])[::-1]
    max_counts = np.searchsorted(-best_remaining, -PRECISIONS, side="right")
    thresholds = np.concatenate([[np.inf], scores.ravel()[order]])[max_counts]
    lower_bounds = np.maximum(2 * PRECISIONS / 3, 2 * PRECISIONS - 1)
    return np.maximum(thresholds, lower_bounds).astype(np.float32)


def _compute_wilson_bounds(hit_counts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The lower ends of the Wilson score intervals of the proportions `hit_counts / counts`."""
    variances = hit_counts * (1 - hit_counts / counts) + _Z_SCORE**2 / 4
    return (hit_counts + _Z_SCORE**2 / 2 - _Z_SCORE * np.sqrt(variances)) / (counts + _Z_SCORE**2)
