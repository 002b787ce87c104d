"""Training, calibrating and validating the ranker on leave-one-out queries."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.core.persistence import Constant
from tagjax.core.run import Run
from tagjax.core.types import Params
from tagjax.data.batch import BATCH_SIZE, Batch, Encoded, Sparse, compute_capacity
from tagjax.inference.batching import map_batches
from tagjax.inference.metrics import compute_hits, compute_mean_metrics, evaluate_popularity
from tagjax.inference.scoring import Ranking
from tagjax.models.blend import calibration
from tagjax.models.blend.calibration import compute_sigmoid
from tagjax.models.blend.pipeline import Pipeline
from tagjax.models.blend.prior import compute_baseline_logits
from tagjax.models.blend.query import LeaveOneOutItem
from tagjax.models.blend.ranker import RankerExamples, RankerTrainer
from tagjax.models.blend.ranker_data import RankerQueries, sample_ranker_queries
from tagjax.models.blend.rebalancing import compute_drop_rates
from tagjax.models.blend.topicality import fit_topicality, limit_scores
from tagjax.ops.platform import jit
from tagjax.training.fit import Quality

DEFAULT_PRECISION = 0.75
# This many of the network's training queries are also scored, to fit the incompleteness model.
_SCORED_TRAIN_QUERY_COUNT = 2_000
_MIN_WARM_FRACTION = 0.2
_QUALITY_RANK_COUNT = 5
# One item changes a signal by about 1 / items. Noise of this many times that size keeps the network
# from memorizing a statistic's value with the item, and recognizing the target by the difference.
_NOISE_STD_TIMES_ITEMS = 15.0


class _DescribedQueries(NamedTuple):
    ids: Any
    signals: Any
    signal_names: Constant
    baseline_logits: Any
    predicted_labels: Any


def fit_ranker(
    params: Params, data: Encoded, rng: np.random.Generator, run: Run
) -> tuple[Params, Quality | None]:
    """Train the ranker for fitted scorers.

    Args:
        params: the result of `Pipeline.fit`, with the "prior" if there is one, on the device.
        data: the items that it was fitted on.
        rng: the source of all randomness.
        run: receives progress reports.

    Returns:
        The additional parameters, and the metrics on validation queries if there are any.
    """
    queries = sample_ranker_queries(data, rng)
    first_scored = max(queries.train_count - _SCORED_TRAIN_QUERY_COUNT, 0)
    drop_rates = jax.device_put(compute_drop_rates(data.items_per_tag))
    params = params | {
        "drop_rates": drop_rates,
        "includes_unused_tags": np.bool(data.includes_unused_tags),
    }
    described, trainer = _describe_queries(params, queries, first_scored, rng, run)
    hits = compute_hits(described.ids, queries.held.hidden)
    examples = RankerExamples(described.signals, hits, described.ids >= 0)
    ranker, logits = trainer.train(examples)
    ranker["signal_names"] = described.signal_names

    scored = slice(first_scored, None)
    queries = queries.take(scored)
    described, examples = jax.tree.map(lambda array: array[scored], (described, examples))
    mask = examples.valid_mask & queries.calibration_mask[:, None]
    weights = calibration.fit_calibration(
        logits[mask], described.baseline_logits[mask], examples.hits[mask], "prior" in params
    )
    logits = calibration.calibrate_logits(weights, logits, described.baseline_logits)
    scores = compute_sigmoid(logits) * examples.valid_mask

    best = calibration.select_best_candidates(examples.signals, logits, examples.valid_mask, np)
    is_tagged = queries.held.revealed > 0
    has_only_text = ~is_tagged & ~queries.held.queries.has_input("features")
    best_signals, best_scores = (
        best.signals[has_only_text],
        compute_sigmoid(best.logits[has_only_text]),
    )
    topicality = fit_topicality(ranker["signal_names"].value, best_signals, best_scores)
    if topicality is not None:
        scores[has_only_text] = limit_scores(topicality, best_signals, scores[has_only_text], np)

    inputs = calibration.build_incompleteness_inputs(ranker, best, np)
    incompleteness, thresholds = _fit_incompleteness(queries, inputs, scores, examples.hits)
    for kind, is_of_kind in (("untagged", ~is_tagged), ("tagged", is_tagged)):
        rows = queries.is_validation & ~queries.is_complete & is_of_kind
        thresholds[kind] = calibration.compute_thresholds(
            scores[rows], examples.hits[rows], queries.rows[rows]
        )
    ranker_params = {
        "ranker": ranker | {"calibration": weights},
        "incompleteness": incompleteness,
        "thresholds": thresholds | {"precisions": calibration.PRECISIONS.astype(np.float32)},
    }
    if topicality is not None:
        ranker_params["topicality"] = topicality
    popularity = np.asarray(params["popularity"])
    return ranker_params, _measure_quality(queries, described, scores, thresholds, popularity)


@jit
def _describe_batch(params: Params, batch: Batch, rows: Array, hidden: Sparse) -> _DescribedQueries:
    left_out = LeaveOneOutItem(rows, params["fingerprint_index"]["item_labels"][rows])
    candidates = Pipeline.from_params(params).describe_candidates(params, batch, left_out, hidden)
    names = sorted(candidates.signals)
    signals = jnp.stack([candidates.signals[name] for name in names], axis=-1)
    labels = None if candidates.label_scores is None else candidates.label_scores.argmax(axis=1)
    baseline_logits = compute_baseline_logits(params, batch, candidates.signals)
    return _DescribedQueries(candidates.ids, signals, Constant(names), baseline_logits, labels)


def _describe_queries(
    params: Params, queries: RankerQueries, first_scored: int, rng: np.random.Generator, run: Run
) -> tuple[_DescribedQueries, RankerTrainer]:
    """Compute the signals of all queries while another thread compiles the network's training."""
    hidden, query_count = queries.held.hidden, len(queries.rows)
    capacity = compute_capacity(hidden, BATCH_SIZE)

    def get_arguments(batch: Batch, indices: slice) -> tuple[Any, ...]:
        batch_size = batch.tags.n_items
        rows = np.resize(queries.rows[indices], batch_size).astype(np.int32)
        return params, batch, rows, Sparse.from_csr(hidden[indices], batch_size, capacity)

    def describe_batch(batch: Batch, indices: slice) -> _DescribedQueries:
        run.report("learning to rank", indices.start, query_count)
        return _describe_batch(*get_arguments(batch, indices))

    first_arguments = get_arguments(next(queries.held.queries.batches()), slice(BATCH_SIZE))
    shape = (query_count, *_describe_batch.trace(*first_arguments).out_info.signals.shape[1:])
    noise_std = _NOISE_STD_TIMES_ITEMS / len(params["fingerprint_index"]["rows"])
    with ThreadPoolExecutor(1) as pool:
        trainer = pool.submit(
            RankerTrainer.compile, shape, queries.train_count, first_scored, noise_std, rng
        )
        return map_batches(describe_batch, queries.held.queries), trainer.result()


def _fit_incompleteness(
    queries: RankerQueries, inputs: np.ndarray, scores: np.ndarray, hits: np.ndarray
) -> tuple[Params, Params]:
    """Fit P(a tag is missing), and its thresholds, on tagged queries of which half are complete."""
    is_incomplete = (queries.held.revealed > 0) & (np.diff(queries.held.hidden.indptr) > 0)

    def select_balanced_rows(part_mask: np.ndarray) -> np.ndarray:
        complete_rows = np.flatnonzero(part_mask & queries.is_complete)
        incomplete_rows = np.flatnonzero(part_mask & is_incomplete)
        count = min(len(complete_rows), len(incomplete_rows)) or len(complete_rows)
        return np.concatenate([complete_rows[:count], incomplete_rows[:count]])

    rows = select_balanced_rows(~queries.is_validation)
    weights = calibration.fit_incompleteness(inputs[rows], is_incomplete[rows])
    rows = select_balanced_rows(queries.is_validation)
    adjusted_scores = scores[rows] * compute_sigmoid(inputs[rows] @ weights)[:, None]
    thresholds = calibration.compute_thresholds(adjusted_scores, hits[rows], queries.rows[rows])
    return {"weights": weights, "is_enabled": np.False_}, {"possibly_complete": thresholds}


def _measure_quality(
    queries: RankerQueries,
    described: _DescribedQueries,
    scores: np.ndarray,
    thresholds: Params,
    popularity: np.ndarray,
) -> Quality | None:
    """Measure on the validation queries that resemble test queries: tagged, if enough are."""
    is_usable = queries.is_validation & queries.has_all_content
    is_usable &= np.diff(queries.held.hidden.indptr) > 0
    is_warm = is_usable & (queries.held.revealed > 0)
    is_cold = is_usable & ~is_warm
    reports_cold = bool(is_warm.sum() < _MIN_WARM_FRACTION * is_usable.sum())
    rows = np.flatnonzero(is_cold if reports_cold else is_warm)
    if not len(rows):
        return None
    held = queries.take(rows).held

    order = np.argsort(-scores[rows], axis=1, kind="stable")[:, :_QUALITY_RANK_COUNT]
    padding = ((0, 0), (0, _QUALITY_RANK_COUNT - order.shape[1]))
    ids = np.pad(np.take_along_axis(described.ids[rows], order, 1), padding, constant_values=-1)
    labels = None if described.predicted_labels is None else described.predicted_labels[rows]
    metrics = compute_mean_metrics(Ranking(ids, scores[rows], labels, ids[:, 0] >= 0), held)
    metrics["precision@1"] = float(compute_hits(ids[:, :1], held.hidden).mean())

    threshold = thresholds["untagged"][np.searchsorted(calibration.PRECISIONS, DEFAULT_PRECISION)]
    is_applied = (scores >= threshold) & is_cold[:, None]
    if is_applied.any():
        hits = compute_hits(described.ids, queries.held.hidden)
        metrics["applied_precision"] = float(hits[is_applied].mean())
        metrics["applied_coverage"] = float(is_applied.any(axis=1).sum() / is_cold.sum())
    baseline = evaluate_popularity(popularity, held)
    return Quality(len(np.unique(queries.rows[rows])), reports_cold, metrics, baseline)
