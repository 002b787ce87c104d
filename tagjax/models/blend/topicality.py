"""Lowering the scores of an item whose text is unlike that of the training items.

The ranker sees only training items, so it assumes that every item has some of the model's tags,
and gives a high probability to the best of a poor set. So the scores of an item that has only text
are limited by how typical that text is.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from tagjax.core.types import Params
from tagjax.models.blend.calibration import compute_sigmoid

# Log-odds per unit of the best candidate's signals. They are the rounded coefficients of a logistic
# regression that separates one Stack Exchange site's questions from those of three others.
_SIGNAL_WEIGHTS = {
    "word_frequency": 1.7,
    "retrieval_score": 1.6,
    "max_content_cosine": 6.0,
    "word_log_lift": 0.9,
    "word_max_cosine": 3.8,
}
# The limit rises steeply, so that typical items are unaffected. It falls slowly, because some
# atypical items are on topic.
_SLOPES = (0.5, 2.0)
# This part of the limit is proportional to the score, which preserves the ranking.
_RANKING_MARGIN = 0.1
_OUTLIER_FRACTION = 0.05
# Where training items are very uniform, a quantile alone would reject any unfamiliar word.
_MIN_DISTANCE_FROM_MEDIAN = 4.0
_CONFIDENT_SCORE = 0.5
_MIN_CONFIDENT_COUNT = 50


def fit_topicality(
    signal_names: Sequence[str], best_signals: np.ndarray, best_scores: np.ndarray
) -> Params | None:
    """Set the limit to 0.5 at a typicality below that of 95% of confidently tagged queries.

    Args:
        signal_names: the F names of the signals.
        best_signals: float32[Q, F], for the best candidate of leave-one-out queries with only text.
        best_scores: float32[Q], that candidate's probability.

    Returns:
        The parameters of `limit_scores`, or None if the model has no use for text.
    """
    if not len(best_signals) or not _SIGNAL_WEIGHTS.keys() <= set(signal_names):
        return None
    weights = np.array([_SIGNAL_WEIGHTS.get(name, 0) for name in signal_names], np.float32)
    values = best_signals @ weights
    is_confident = best_scores >= _CONFIDENT_SCORE
    if is_confident.sum() >= _MIN_CONFIDENT_COUNT:
        values = values[is_confident]
    lower_quantile, median = np.quantile(values, [_OUTLIER_FRACTION, 0.5])
    midpoint = min(lower_quantile, median - _MIN_DISTANCE_FROM_MEDIAN)
    return {
        "weights": weights,
        "midpoint": np.float32(midpoint),
        "slopes": np.float32(_SLOPES),
        "ranking_margin": np.float32(_RANKING_MARGIN),
    }


def limit_scores(params: Params, best_signals: Any, scores: Any, xp: ModuleType) -> Any:
    """Lower the scores that exceed a logistic function of the query's typicality.

    Args:
        params: the result of `fit_topicality`.
        best_signals: float32[Q, F], for each query's best candidate.
        scores: float32[Q, C], the candidates' probabilities.
        xp: `numpy` or `jax.numpy`.

    Returns:
        float32[Q, C], in the same order within each query.
    """
    typicality = (best_signals * params["weights"]).sum(axis=1) - params["midpoint"]
    logits = typicality * xp.where(typicality < 0, params["slopes"][0], params["slopes"][1])
    limits = compute_sigmoid(logits, xp)[:, None]
    return xp.minimum(scores, limits * (1 - params["ranking_margin"] * (1 - scores)))
