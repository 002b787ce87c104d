"""Training one model on one split, and ranking tags for the split's test items."""

import time
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from tagjax.core.compilation import record_compilations
from tagjax.core.model import Model, Space
from tagjax.core.run import Run
from tagjax.data.splits import HeldOut
from tagjax.evaluation import statistics
from tagjax.evaluation.metrics import RankedTags
from tagjax.evaluation.queries import Split
from tagjax.evaluation.tuning import search_settings
from tagjax.inference.metrics import compute_hits
from tagjax.inference.scoring import (
    FittedModel,
    Ranking,
    get_thresholds,
    rank_tags,
    select_item_thresholds,
)
from tagjax.tagging.tagger import Tagger
from tagjax.training import fit

CALIBRATED_RANKS = 5
"""Calibration is measured on this many ranks, so a trial always ranks at least as many tags."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One model's rankings in one split. Any metric can be computed from it without the model.

    Attributes:
        rows: int[items], the test items' row indices in the whole data set.
        revealed: int[items], the number of tags that each query revealed.
        is_counted: bool[items], whether the item enters the means. It needs a hidden tag and,
            unless the evaluation is cold, a revealed one.
        ranked: the rankings and answers.
        metadata: JSON values: settings, times, history, and the label and calibration metrics.
    """

    rows: np.ndarray
    revealed: np.ndarray
    is_counted: np.ndarray
    ranked: RankedTags
    metadata: dict[str, Any]


def run_trial(
    model: Model, split: Split, seed: int, k: int, run: Run, space: Space, budget: int
) -> Trial:
    """Train a model on a split, and rank tags for its test items.

    Args:
        model: the settings.
        split: the items.
        seed: the training seed, which also selects the validation items.
        k: the largest cut-off.
        run: the progress callback and devices.
        space: the values of the settings to tune. If it is empty, the model is not tuned.
        budget: the number of fits for tuning. If it is 0, the model is not tuned.

    Returns:
        The trial. Its "fit_seconds" and "score_seconds" exclude its "compile_seconds".
    """
    encoder, train, test = split.encode(model.inputs, model.suggests_unused_tags, run.report)
    if split.train.test_rows is None:  # a fixed test set may be unlike the training items
        run = replace(run, reference_tag_counts=split.tag_counts)
    start_time = time.perf_counter()
    with record_compilations(current_thread_only=True) as compilations:
        if budget and space:
            _, first_fit = search_settings(model, space, train, budget, seed, split.cold, run)
            result = fit.refit_model(first_fit, train, seed, run)
        else:
            result = fit.fit_model(model, train, seed, run, split.cold, measured=False)
        jax.block_until_ready(result.fitted.params)
    diagnostics = {key: v for key, v in result.info.items() if isinstance(v, int | float)}
    metadata = diagnostics | {
        "seed": seed,
        "trained_on_all": result.trained_on_all,
        "fit_seconds": time.perf_counter() - start_time - compilations.seconds,
        "compile_seconds": compilations.seconds,
        "history": result.info.get("history", []),
    }
    counts = np.pad(train.items_per_tag, (0, test.hidden.shape[1] - train.n_tags))
    return _rank_test_items(result.fitted, split, test, encoder.tag_names, counts, k, run, metadata)


def run_tagger_trial(tagger: Tagger, split: Split, k: int, run: Run) -> Trial:
    """Rank tags for a split's test items with a model that is already trained.

    Args:
        tagger: the trained model.
        split: the items. The tagger gets the same queries as the models that are trained on it.
        k: the largest cut-off.
        run: the devices.

    Returns:
        The trial. Its "trained_on_all" is None.
    """
    test, counts = split.encode_with(tagger.encoder, run.report)
    metadata: dict[str, Any] = {
        "seed": split.seed,
        "trained_on_all": None,
        "fit_seconds": 0.0,
        "compile_seconds": 0.0,
        "history": tagger.info.get("history", []),
    }
    tag_names = tagger.encoder.tag_names
    return _rank_test_items(tagger.fitted, split, test, tag_names, counts, k, run, metadata)


def _rank_test_items(
    fitted: FittedModel,
    split: Split,
    test: HeldOut,
    tag_names: list[str],
    items_per_tag: np.ndarray,
    k: int,
    run: Run,
    metadata: dict[str, Any],
) -> Trial:
    start_time = time.perf_counter()
    with record_compilations(current_thread_only=True) as compilations:
        ranking = rank_tags(fitted, test.queries, max(k, CALIBRATED_RANKS), run.mesh)
    thresholds = get_thresholds(fitted)
    metadata = metadata | {
        "score_seconds": time.perf_counter() - start_time - compilations.seconds,
        "compile_seconds": metadata["compile_seconds"] + compilations.seconds,
        "settings": fitted.model.get_settings(),
        "thresholds": thresholds,
    }
    is_counted = (split.cold | (test.revealed > 0)) & (np.diff(test.hidden.indptr) > 0)
    metadata |= _compute_label_metrics(ranking, test)
    if thresholds:
        metadata |= _compute_probability_metrics(ranking, test, is_counted, thresholds)
    tagged_count = int(np.count_nonzero(split.train.tags_per_item))
    ranked = RankedTags(
        ranking.ids, ranking.scores, test.hidden, tag_names, items_per_tag, tagged_count
    )
    return Trial(split.test.ids, test.revealed, is_counted, ranked, metadata)


def _compute_label_metrics(ranking: Ranking, test: HeldOut) -> dict[str, float]:
    if test.labels is None or ranking.labels is None or (test.labels < 0).all():
        return {}
    has_label = test.labels >= 0
    expected, predicted = test.labels[has_label], ranking.labels[has_label]
    return {
        "accuracy": float(np.mean(expected == predicted)),
        "macro_f1": statistics.compute_macro_f1(expected, predicted),
    }


def _compute_probability_metrics(
    ranking: Ranking, test: HeldOut, is_counted: np.ndarray, thresholds: dict[str, float | None]
) -> dict[str, float | None]:
    """The calibration of the top ranks, and the quality of those that reach the threshold."""
    rows = np.flatnonzero(is_counted)
    ids, scores = ranking.ids[rows, :CALIBRATED_RANKS], ranking.scores[rows, :CALIBRATED_RANKS]
    hidden = test.hidden[rows]
    hits = compute_hits(ids, hidden)
    item_thresholds = select_item_thresholds(thresholds, test.queries.has_input("tags")[rows])
    applied_hits = hits[(scores >= item_thresholds[:, None]) & ranking.informed[rows, None]]
    return {
        "calibration_error": statistics.compute_calibration_error(scores[ids >= 0], hits[ids >= 0]),
        "applied_precision": float(applied_hits.mean()) if len(applied_hits) else None,
        "applied_f1": float(2 * applied_hits.sum() / (len(applied_hits) + hidden.nnz)),
    }
