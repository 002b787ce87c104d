"""The tables and the plot of a complete experiment."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tagjax.evaluation.comparison import Comparison, create_comparison
from tagjax.evaluation.experiment.data_sources import DataSource
from tagjax.evaluation.experiment.results import FinishedCell, ResultSet
from tagjax.evaluation.metrics import RECALL_NOTE
from tagjax.evaluation.summary import ScoredTrial
from tagjax.evaluation.tables import (
    Rows,
    escape_latex,
    escape_markdown,
    format_latex_table,
    format_markdown_table,
    format_number,
)
from tagjax.io.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INCHES_PER_CONFIGURATION = 0.3
_MIN_ROW_INCHES, _MAX_FIGURE_INCHES = 3.4, 100


class DataReport(NamedTuple):
    """The results on one data set.

    Attributes:
        name: the data set's name.
        cells: each configuration's cells, by label.
        comparison: the configurations whose cells all succeeded, or None if there is none. The
            others are excluded because a mean over the seeds that survived would be biased.
    """

    name: str
    cells: dict[str, list[FinishedCell]]
    comparison: Comparison | None


def build_reports(results: ResultSet) -> list[DataReport]:
    """Pool the seeds of each configuration, and compare the configurations on each data set."""
    grouped: dict[DataSource, dict[str, list[FinishedCell]]] = {}
    for finished in results.finished_cells:
        cells = grouped.setdefault(finished.cell.source, {})
        cells.setdefault(finished.cell.configuration.label, []).append(finished)
    return [
        DataReport(source.data.name, cells, _compare_configurations(source, cells, results))
        for source, cells in grouped.items()
    ]


def build_seed_table(report: DataReport, k: int) -> Rows:
    """Return each configuration's outcomes, and the spread of its Recall@k over seeds."""
    rows = [["model", "cells", f"Recall@{k} ± SD over seeds", "min", "max"]]
    for label, cells in report.cells.items():
        recalls = [scored.summary[f"recall@{k}"] for scored in _get_trials(cells)]
        rows.append([label, _count_statuses(cells), "", "", ""])
        if len(recalls) == len(cells):
            deviation = f" ± {np.std(recalls, ddof=1):.3f}" if len(recalls) > 1 else ""
            extremes = map(format_number, (min(recalls), max(recalls)))
            rows[-1][2:] = [format_number(np.mean(recalls)) + deviation, *extremes]
    return rows


def write_markdown(reports: Sequence[DataReport], k: int, path: Path) -> None:
    """Write each data set's comparison and seed table as Markdown."""
    sections = []
    for report in reports:
        sections.append(f"## {escape_markdown(report.name)}\n")
        if report.comparison:
            sections.append(report.comparison.to_text("markdown"))
        sections.append(format_markdown_table(build_seed_table(report, k)))
    with atomic_write(path) as file:
        file.write("\n".join(sections).encode())


def write_latex(reports: Sequence[DataReport], k: int, path: Path) -> None:
    """Write each data set's main table and seed table as LaTeX `table` environments."""
    environments = []
    for report in reports:
        tables = {f"{report.name}: variation over seeds.": build_seed_table(report, k)}
        if report.comparison:
            caption = f"{report.comparison.format_caption()}. {RECALL_NOTE.partition(';')[0]}."
            tables = {caption: report.comparison.build_main_table()} | tables
        for caption, rows in tables.items():
            environments.append(
                f"\\begin{{table}}\n\\caption{{{escape_latex(caption)}}}\n"
                f"{format_latex_table(rows)}\\end{{table}}\n"
            )
    with atomic_write(path) as file:
        file.write("\n".join(environments).encode())


def plot_reports(reports: Sequence[DataReport], k: int, path: Path) -> None:
    """Draw every seed's Recall@k, recall curve and learning curve, one row for each data set."""
    from tagjax.evaluation import plots

    has_history = any(
        scored.summary["history"]
        for report in reports
        for cells in report.cells.values()
        for scored in _get_trials(cells)
    )
    row_inches = max(_MIN_ROW_INCHES, 1 + _INCHES_PER_CONFIGURATION * len(reports[0].cells))
    height = min(row_inches * len(reports), _MAX_FIGURE_INCHES)
    with plots.create_figure(path, 14 if has_history else 10.5, height) as figure:
        grid = figure.subplots(len(reports), 3 if has_history else 2, squeeze=False)
        for report, (seed_axes, curve_axes, *history_axes) in zip(reports, grid, strict=True):
            _plot_seeds(seed_axes, report, k)
            for index, cells in enumerate(report.cells.values()):
                for scored in _get_trials(cells):
                    plots.plot_curve(curve_axes, scored.curves["recall"], index)
                    for axes in history_axes:
                        plots.plot_history(axes, scored.summary["history"], "recall@5", index)
            curve_axes.set(xlabel="K", ylabel="Recall@K = hits / min(K, hidden tags)")
            for axes in history_axes:
                axes.set(xlabel="epoch", ylabel="validation Recall@5")


def _plot_seeds(axes: "Axes", report: DataReport, k: int) -> None:
    """A marker for each seed, and below them the pooled mean with its interval."""
    from tagjax.evaluation import plots

    key = f"recall@{k}"
    labels = []
    for index, (label, cells) in enumerate(report.cells.items()):
        recalls = [scored.summary[key] for scored in _get_trials(cells)]
        style = plots.get_line_style(index, 1)
        axes.plot(recalls, [index] * len(recalls), linestyle="none", **style)
        labels.append(plots.shorten_label(label, 70))
        if report.comparison and label in report.comparison.models:
            pooled = report.comparison[label]
            axes.plot(pooled["intervals"][key], [index + 0.25] * 2, color="0.5", linewidth=1)
            axes.plot(pooled[key], index + 0.25, "k|")
        else:
            labels[-1] += f" ({_count_statuses(cells)})"
    axes.set_yticks(range(len(labels)), labels)
    axes.set(
        ylim=(len(labels) - 0.4, -0.6),
        title=plots.shorten_label(report.name, 40),
        xlabel=f"Recall@{k}: each seed, and the 95% interval",
    )


def _compare_configurations(
    source: DataSource, cells: dict[str, list[FinishedCell]], results: ResultSet
) -> Comparison | None:
    trials = {
        label: _get_trials(group)
        for label, group in cells.items()
        if all(finished.scored for finished in group)
    }
    if not trials:
        return None
    split_seeds = [finished.cell.split_seed for finished in next(iter(cells.values()))]
    ks, budget = results.experiment.ks, results.experiment.tuning_budget
    return create_comparison(
        source.data, trials, source.cold, split_seeds, ks, budget, source.overlap
    )


def _get_trials(cells: Sequence[FinishedCell]) -> list[ScoredTrial]:
    return [finished.scored for finished in cells if finished.scored]


def _count_statuses(cells: Sequence[FinishedCell]) -> str:
    counts = Counter(finished.result.status for finished in cells)
    return ", ".join(f"{count} {status}" for status, count in counts.items())
