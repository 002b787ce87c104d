"""The quantity that tuning maximizes, and the test that tells a gain from noise."""

from collections.abc import Sequence

import numpy as np

from tagjax.data.batch import Encoded
from tagjax.data.splits import HeldOut
from tagjax.errors import TagjaxError, make_unknown_name_error
from tagjax.evaluation import statistics
from tagjax.evaluation.metrics import (
    METRIC_TITLES,
    Metric,
    RankedTags,
    compute_metric_curves,
    compute_user_metric,
    parse_cutoffs,
)
from tagjax.inference.metrics import compute_selection_score
from tagjax.inference.scoring import FittedModel, Ranking, rank_tags

_DEFAULT_K = 5
_SIGNIFICANCE_LEVEL = 0.05


class Objective:
    """A metric of each validation query.

    Args:
        metric: a name such as "ndcg@10" or "accuracy", a function of `RankedTags`, or None for the
            selection score that early stopping also uses.
        train: the items on which the models are fitted.
        validation: the queries.
        tag_names: passed on to a user's metric.
    """

    def __init__(
        self,
        metric: str | Metric | None,
        train: Encoded,
        validation: HeldOut,
        tag_names: Sequence[str],
    ) -> None:
        self._metric, self._k = _parse_metric(metric)
        self._train = train
        self._validation = validation
        self._tag_names = tag_names

    def score_items(self, fitted: FittedModel) -> np.ndarray:
        """Return float[queries], the metric of `fitted` for each validation query."""
        ranking = rank_tags(fitted, self._validation.queries, self._k)
        ranked = RankedTags(
            ranking.ids,
            ranking.scores,
            self._validation.hidden,
            self._tag_names,
            self._train.items_per_tag,
            int(self._train.has_input("tags").sum()),
        )
        if callable(self._metric):
            return compute_user_metric("metric", self._metric, ranked)
        curves = compute_metric_curves(ranked)
        values = {f"{name}@{self._k}": curve[:, -1] for name, curve in curves.items()}
        values |= self._compute_accuracy(ranking)
        if self._metric is None:
            return np.asarray(compute_selection_score(values))  # type: ignore[arg-type]
        if self._metric not in values:
            raise TagjaxError("The metric accuracy needs labels and a model that predicts them.")
        return values[self._metric]

    def is_significant_gain(self, differences: np.ndarray, comparison_count: int) -> bool:
        """Test a gain with a one-sided paired test at the 5% level, with Bonferroni's correction.

        Args:
            differences: float[queries], a candidate's scores minus those of the initial settings.
            comparison_count: the number of candidates that the search may test.

        Returns:
            Whether the mean difference is significantly above 0.
        """
        item_count = len(differences) // self._validation.draws
        units = np.arange(len(differences)) % item_count
        p_value = statistics.compute_paired_p_value(differences, units)
        threshold = max(2 * _SIGNIFICANCE_LEVEL / comparison_count, statistics.MIN_P_VALUE)
        return bool(differences.mean() > 0 and p_value <= threshold)

    def _compute_accuracy(self, ranking: Ranking) -> dict[str, np.ndarray]:
        """Scaled so that the mean over all queries is the accuracy on the labelled ones."""
        labels = self._validation.labels
        if ranking.labels is None or labels is None or (labels < 0).all():
            return {}
        has_label = labels >= 0
        return {"accuracy": (has_label & (ranking.labels == labels)) / has_label.mean()}


def _parse_metric(metric: str | Metric | None) -> tuple[str | Metric | None, int]:
    if not isinstance(metric, str) or metric == "accuracy":
        return metric, _DEFAULT_K
    name, _, cutoff = metric.lower().partition("@")
    if name not in METRIC_TITLES:
        raise make_unknown_name_error("metric", name, [*METRIC_TITLES, "accuracy"])
    if cutoff and not cutoff.isdecimal():
        raise TagjaxError(f"Write the metric as NAME@K, such as {name}@10, not {metric!r}.")
    (k,) = parse_cutoffs(int(cutoff or _DEFAULT_K))
    return f"{name}@{k}", k
