"""K-fold cross-validation of a label distribution learner."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from tagjax.core.keys import create_key
from tagjax.core.run import Run
from tagjax.distributions.dataset import System
from tagjax.distributions.learner import Learner
from tagjax.distributions.measures import MEASURES
from tagjax.distributions.predictor import (
    LEARNERS,
    resolve_system,
    score_rows,
    validate_predictions,
)
from tagjax.errors import TagjaxError
from tagjax.ops.platform import jit


def cross_validate(
    system: Any,
    learner: Any = "kernel",
    folds: int = 10,
    seed: int = 0,
    run: Run = Run(),
    **settings: Any,
) -> dict[str, float]:
    """Estimate each measure on rows that the learner was not fitted on.

    Args:
        system: a `System`, or any source that `read` accepts.
        learner: a name in `LEARNERS`, or a `Learner`.
        folds: the number of folds, from 2 to the number of rows.
        seed: the seed of the split and of the learner.
        run: the progress callback.
        **settings: the learner's settings.

    Returns:
        For each name in `MEASURES`, the mean over the folds, and under "<name>_std" the standard
        deviation over the folds.
    """
    learner = LEARNERS.resolve(learner, settings)
    system = resolve_system(system)
    test_rows, train_masks = _split_folds(len(system), folds, seed)
    key = create_key(seed)
    if type(learner).fit is Learner.fit:
        x, y = system.features, system.degrees
        predictions = np.asarray(_predict_all_folds(learner, key, x, y, train_masks, test_rows))
    else:
        predictions = _predict_each_fold(learner, key, system, train_masks, test_rows, run)
    validate_predictions(learner, predictions)

    metrics = {}
    for name, values in _compute_measures(system.degrees[test_rows], predictions).items():
        fold_means = np.mean(np.asarray(values, float), axis=1, where=test_rows >= 0)
        metrics[name] = float(fold_means.mean())
        metrics[f"{name}_std"] = float(fold_means.std(ddof=1))
    return metrics


def _split_folds(row_count: int, fold_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The test rows, int[folds, fold size] padded with -1, and training masks [folds, rows]."""
    if not 2 <= fold_count <= row_count:
        raise TagjaxError(
            f"folds must be from 2 to the number of rows, {row_count:,}, not {fold_count}."
        )
    order = np.random.default_rng(seed).permutation(row_count)
    padded_order = np.pad(order, (0, -row_count % fold_count), constant_values=-1)
    test_rows = padded_order.reshape(-1, fold_count).T
    train_masks = [~np.isin(np.arange(row_count), rows) for rows in test_rows]
    return test_rows, np.array(train_masks, np.float32)


@jit
def _predict_all_folds(
    learner: Learner, key: Array, x: Array, y: Array, train_masks: Array, test_rows: Array
) -> Array:
    def predict_fold(train_mask: Array, rows: Array) -> Array:
        return learner.score(learner.fit_rows(key, x, y, train_mask), x[rows])

    return jax.vmap(predict_fold)(train_masks, test_rows)


def _predict_each_fold(
    learner: Learner,
    key: Array,
    system: System,
    train_masks: np.ndarray,
    test_rows: np.ndarray,
    run: Run,
) -> np.ndarray:
    predictions = []
    for fold, train_mask in enumerate(train_masks > 0):
        run.report("cross-validating", fold, len(train_masks))
        features, degrees = system.features[train_mask], system.degrees[train_mask]
        params, _ = learner.fit(key, replace(system, features=features, degrees=degrees))
        predictions.append(score_rows(learner, params, system.features[test_rows[fold]]))
    return np.asarray(predictions)


@jit
def _compute_measures(expected: Array, predicted: Array) -> dict[str, Array]:
    return {name: measure(expected, predicted) for name, measure in MEASURES.items()}
