"""From trials to each model's means, confidence intervals and p-values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tagjax.evaluation import statistics
from tagjax.evaluation.metrics import (
    Metric,
    RankedTags,
    compute_metric_curves,
    compute_user_metric,
)
from tagjax.evaluation.trial import Trial
from tagjax.ops.metrics import recall

SPLIT_METRICS = (
    "accuracy",
    "macro_f1",
    "calibration_error",
    "applied_precision",
    "applied_f1",
    "coverage",
    "recall_common",
    "recall_rare",
    "fit_seconds",
    "score_seconds",
    "compile_seconds",
)
"""Values that exist for a whole split and not for each item. They are averaged over splits."""

_KNOWN_TAG_RANGES = {"0": (0, 0), "1": (1, 1), "2-4": (2, 4), "5-9": (5, 9), "10+": (10, np.inf)}


class ScoredTrial(NamedTuple):
    """A trial with its metrics.

    Attributes:
        trial: the rankings.
        item_metrics: float[counted items] under keys such as "recall@5".
        curves: for each built-in metric, float[K], its mean at every cut-off.
        summary: the trial's metadata, the means of `item_metrics`, and the `SPLIT_METRICS`.
    """

    trial: Trial
    item_metrics: dict[str, np.ndarray]
    curves: dict[str, np.ndarray]
    summary: dict[str, Any]


def score_trial(trial: Trial, ks: Sequence[int], metrics: Mapping[str, Metric]) -> ScoredTrial:
    """Compute the metrics of one trial.

    Args:
        trial: the rankings.
        ks: the cut-offs. Coverage and recall by tag frequency use the first.
        metrics: the user's own metrics by name.

    Returns:
        The trial with its metrics.
    """
    ranked = trial.ranked.take(np.flatnonzero(trial.is_counted))
    curves = compute_metric_curves(ranked)
    item_metrics = {}
    for k in ks:
        for name, values in curves.items():
            item_metrics[f"{name}@{k}"] = values[
                :, k - 1
            ].copy()  # a view would retain all cut-offs
        for name, metric in metrics.items():
            item_metrics[f"{name}@{k}"] = compute_user_metric(name, metric, ranked.truncate(k))
    means = {key: float(values.mean()) for key, values in item_metrics.items()}
    summary = trial.metadata | means | _compute_vocabulary_metrics(ranked.truncate(ks[0]))
    mean_curves = {name: values.mean(axis=0) for name, values in curves.items()}
    return ScoredTrial(trial, item_metrics, mean_curves, summary)


def summarize_models(
    trials: Mapping[str, Sequence[ScoredTrial]], k: int
) -> dict[str, dict[str, Any]]:
    """Pool each model's trials, and test each model against the best.

    Args:
        trials: each model's trials, on the same splits in the same order.
        k: the cut-off of the recall that ranks the models.

    Returns:
        Each model's metrics, best model first. "p_value" is None for the best model.
    """
    reference = [scored.trial for scored in next(iter(trials.values()))]
    rows = np.concatenate([trial.rows[trial.is_counted] for trial in reference])
    _, units = np.unique(rows, return_inverse=True)
    summaries = {name: _pool_trials(scored, units, k) for name, scored in trials.items()}
    recalls = {name: _concatenate(scored, f"recall@{k}") for name, scored in trials.items()}
    best, *others = sorted(trials, key=lambda name: -recalls[name].mean())
    p_values = statistics.apply_holm_correction(
        {
            name: statistics.compute_paired_p_value(recalls[best] - recalls[name], units)
            for name in others
        }
    )
    return {name: summaries[name] | {"p_value": p_values.get(name)} for name in (best, *others)}


def _pool_trials(trials: Sequence[ScoredTrial], units: np.ndarray, k: int) -> dict[str, Any]:
    columns = {key: _concatenate(trials, key) for key in trials[0].item_metrics}
    intervals = statistics.compute_bootstrap_intervals(np.stack([*columns.values()], axis=1), units)
    splits = [scored.summary for scored in trials]
    item_counts = [scored.trial.is_counted.sum() for scored in trials]
    curves = {
        name: np.average([scored.curves[name] for scored in trials], 0, item_counts).tolist()
        for name in trials[0].curves
    }
    return {
        **{key: float(values.mean()) for key, values in columns.items()},
        **{key: _compute_mean(split.get(key) for split in splits) for key in SPLIT_METRICS},
        "intervals": dict(zip(columns, intervals.tolist(), strict=True)),
        "by_known_tags": _group_recall_by_known_tags([scored.trial for scored in trials], k),
        "curves": curves,
        "splits": splits,
    }


def _concatenate(trials: Sequence[ScoredTrial], key: str) -> np.ndarray:
    return np.concatenate([scored.item_metrics[key] for scored in trials])


def _compute_vocabulary_metrics(ranked: RankedTags) -> dict[str, float | None]:
    """Common tags are the fewest that make up half of the training (item, tag) pairs."""
    sorted_counts = np.sort(ranked.items_per_tag)[::-1]
    median_index = np.searchsorted(sorted_counts.cumsum(), sorted_counts.sum() / 2)
    hidden = ranked.hidden.tocoo()
    is_common = ranked.items_per_tag[hidden.col] >= sorted_counts[median_index]
    is_retrieved = (ranked.ids[hidden.row] == hidden.col[:, None]).any(axis=1)
    return {
        "coverage": len(np.unique(ranked.ids[ranked.ids >= 0])) / len(ranked.tag_names),
        "recall_common": _compute_mean(is_retrieved[is_common]),
        "recall_rare": _compute_mean(is_retrieved[~is_common]),
    }


def _group_recall_by_known_tags(trials: Sequence[Trial], k: int) -> dict[str, dict[str, Any]]:
    """Unlike the means, this includes the items that had no tag to reveal."""
    recalls = np.concatenate(
        [recall(trial.ranked.hits, trial.ranked.n_hidden)[:, k - 1] for trial in trials]
    )
    revealed = np.concatenate([trial.revealed for trial in trials])
    groups = {}
    for name, (low, high) in _KNOWN_TAG_RANGES.items():
        is_in_range = (low <= revealed) & (revealed <= high)
        if is_in_range.any():
            mean_recall = float(recalls[is_in_range].mean())
            groups[name] = {"items": int(is_in_range.sum()), "recall": mean_recall}
    return groups


def _compute_mean(values: Iterable[Any]) -> float | None:
    present = [value for value in values if value is not None]
    return float(np.mean(present)) if present else None
