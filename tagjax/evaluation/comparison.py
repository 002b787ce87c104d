"""The result of an evaluation, and its rendering as tables and text."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from tagjax.core.versions import get_versions
from tagjax.data.dataset import Dataset
from tagjax.errors import format_count, logger, make_unknown_name_error
from tagjax.evaluation.metrics import METRIC_TITLES, RECALL_NOTE
from tagjax.evaluation.partition import get_split_kind
from tagjax.evaluation.summary import ScoredTrial, summarize_models
from tagjax.evaluation.tables import (
    Rows,
    escape_markdown,
    format_latex_table,
    format_markdown_table,
    format_number,
)
from tagjax.io.escaping import format_csv_row
from tagjax.io.files import FilePath
from tagjax.ops.metrics import DEFAULT_METRICS

_OPTIONAL_TITLES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "calibration_error": "ECE",
    "applied_f1": "F1 applied",
}
_VOCABULARY_TITLES = {"coverage": "coverage", "recall_common": "common", "recall_rare": "rare"}
_TIME_TITLES = {"fit_seconds": "fit s", "score_seconds": "score s", "compile_seconds": "compile s"}
_TRAINING_DATA_TITLES = {True: "all", False: "all but validation", None: "its own data"}
_MIN_DISPLAYED_P_VALUE = 0.001


@dataclass(frozen=True)
class Comparison:
    """The result of `evaluate`. `comparison["ease"]["recall@5"]` is one model's mean.

    Attributes:
        about: the data, split, seeds, cut-offs, device and versions.
        models: each model's metrics by name, best model first. Besides the means there are
            "intervals", "p_value", "curves", "by_known_tags" and each split's values in "splits".
    """

    about: dict[str, Any]
    models: dict[str, dict[str, Any]]

    def __getitem__(self, name: str) -> dict[str, Any]:
        return self.models[name]

    def __repr__(self) -> str:
        return self.to_text("markdown")

    def to_dict(self) -> dict[str, Any]:
        """Return `about`, with `models` under the key "models". All values are JSON values."""
        return self.about | {"models": self.models}

    def to_text(self, form: str) -> str:
        """Render the comparison.

        Args:
            form: "json" for everything, "csv" for every mean and interval, "markdown" for all
                tables, or "latex" for the main table.

        Returns:
            The text, ending in a newline.
        """
        if form == "json":
            return json.dumps(self.to_dict(), indent=1, allow_nan=False) + "\n"
        if form == "csv":
            return self._format_csv()
        if form == "markdown":
            tables = [
                self.build_main_table(),
                self.build_extra_table(),
                self.build_cost_table(),
                self.build_known_tags_table(),
            ]
            caption = escape_markdown(self.format_caption()) + "\n"
            return "\n".join([caption, *map(format_markdown_table, tables), RECALL_NOTE + "\n"])
        if form == "latex":
            return format_latex_table(self.build_main_table())
        raise make_unknown_name_error("format", form, ["json", "csv", "markdown", "latex"])

    def plot(self, path: FilePath) -> None:
        """Draw each metric against K, and the learning curves, to a PNG, SVG or PDF file."""
        from tagjax.evaluation.plots import plot_comparison

        plot_comparison(self.models, self.format_caption(), path)

    def format_caption(self) -> str:
        """Return one line that names the data, the hidden tags and the splits."""
        about = self.about
        return (
            f"{about['data']}: {'all tags' if about['cold'] else 'a fifth of the tags'} hidden, "
            f"{format_count(about['test_items'], 'test item')} in "
            f"{format_count(len(about['seeds']), about['split'] + ' split')}"
        )

    def build_main_table(self) -> Rows:
        """Return recall with its interval and p-value, then P, NDCG, MAP and the user's metrics."""
        titles = self._get_titles(main=True)
        first_key = next(iter(titles))
        for key, title in _OPTIONAL_TITLES.items():
            if any(metrics[key] is not None for metrics in self.models.values()):
                titles[key] = title
        header, *body = self._build_table(titles)
        header[2:2] = ["95% interval", "p vs best"]
        for row, metrics in zip(body, self.models.values(), strict=True):
            interval = "–".join(map(format_number, metrics["intervals"][first_key]))
            row[2:2] = [interval, _format_p_value(metrics["p_value"])]
        return [header, *body]

    def build_extra_table(self) -> Rows:
        """Return hits / |H|, F1 and propensity-scored precision at each cut-off."""
        return self._build_table(self._get_titles(main=False))

    def build_cost_table(self) -> Rows:
        """Return coverage, recall on common and rare tags, times, and the items trained on."""
        header, *body = self._build_table(_VOCABULARY_TITLES)
        header += [*_TIME_TITLES.values(), "trained on"]
        for row, metrics in zip(body, self.models.values(), strict=True):
            row += [f"{metrics[key]:.2f}" for key in _TIME_TITLES]
            row.append(_TRAINING_DATA_TITLES[_is_trained_on_all(metrics)])
        return [header, *body]

    def build_known_tags_table(self) -> Rows:
        """Return recall at the first cut-off, by the number of revealed tags."""
        groups = next(iter(self.models.values()))["by_known_tags"]
        item_counts = [f"{group['items']:,}" for group in groups.values()]
        rows = [["known tags", *groups], ["items", *item_counts]]
        for name, metrics in self.models.items():
            recalls = [group["recall"] for group in metrics["by_known_tags"].values()]
            rows.append([name, *map(format_number, recalls)])
        return rows

    def _get_titles(self, main: bool) -> dict[str, str]:
        titles = {}
        for key in next(iter(self.models.values()))["intervals"]:
            name, _, k = key.rpartition("@")
            is_main = name in DEFAULT_METRICS or name not in METRIC_TITLES
            if is_main == main:
                titles[key] = f"{METRIC_TITLES.get(name, name)}@{k}"
        return titles

    def _build_table(self, titles: Mapping[str, str]) -> Rows:
        rows = [["model", *titles.values()]]
        for name, metrics in self.models.items():
            rows.append([name, *(format_number(metrics[key]) for key in titles)])
        return rows

    def _format_csv(self) -> str:
        records = []
        for name, metrics in self.models.items():
            record: dict[str, Any] = {"model": name}
            record |= {key: v for key, v in metrics.items() if not isinstance(v, dict | list)}
            for key, (low, high) in metrics["intervals"].items():
                record |= {f"{key} low": low, f"{key} high": high}
            records.append(record | {"trained_on_all": _is_trained_on_all(metrics)})
        return format_csv_row(records[0]) + "".join(format_csv_row(r.values()) for r in records)


def create_comparison(
    data: Dataset,
    trials: Mapping[str, Sequence[ScoredTrial]],
    cold: bool,
    seeds: list[int],
    ks: list[int],
    tuning_budget: int,
    overlap: dict[str, int] | None,
) -> Comparison:
    """Pool trials into a comparison, warning of test items that could not be counted.

    Args:
        data: the whole data set.
        trials: each model's trials, on the same splits in the same order.
        cold: whether all tags were hidden.
        ks: the cut-offs.
        tuning_budget: the number of fits that tuning had for each model.
        seeds: the split seed of each trial. It repeats if a split has several training seeds.
        overlap: the counts from `append_test_items`, if there was a test file.

    Returns:
        The comparison.
    """
    trials_by_seed = dict(zip(seeds, next(iter(trials.values())), strict=True))
    masks = [scored.trial.is_counted for scored in trials_by_seed.values()]
    about: dict[str, Any] = {
        "data": data.name,
        "counts": data.counts(),
        "split": get_split_kind(data),
        "cold": cold,
        "seeds": list(trials_by_seed),
        "ks": ks,
        "tuning_budget": tuning_budget,
        "test_items": sum(int(is_counted.sum()) for is_counted in masks),
        "too_short": sum(int((~is_counted).sum()) for is_counted in masks),
        "overlap": overlap,
        "device": jax.devices()[0].device_kind,
        "versions": get_versions(),
    }
    if about["too_short"]:
        logger.warning(
            f"{format_count(about['too_short'], 'test item')} had a single tag, too few to split. "
            "They are excluded from the means, and scored cold under 0 known tags."
        )
    return Comparison(about, summarize_models(trials, ks[0]))


def _format_p_value(p_value: float | None) -> str:
    return "best" if p_value is None else format_number(max(p_value, _MIN_DISPLAYED_P_VALUE))


def _is_trained_on_all(metrics: Mapping[str, Any]) -> bool | None:
    values = [split["trained_on_all"] for split in metrics["splits"]]
    return None if None in values else all(values)
