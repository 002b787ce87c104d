"""Plots of benchmark runs. Nothing here needs JAX."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from tagjax.benchmark.comparison import compare_runs
from tagjax.benchmark.report import BenchmarkRun, Row
from tagjax.errors import TagjaxError
from tagjax.evaluation.plots import create_figure
from tagjax.io.escaping import escape_control_characters
from tagjax.io.files import FilePath

_MARKERS = "osD^v"
_PRECISION_COLORS = {"highest": "C2", "default": "C0", "bfloat16": "C1"}
_PRECISION_NAMES = {"highest": "full float32", "default": "default float32", "bfloat16": "bfloat16"}


def plot_times(runs: Mapping[str, BenchmarkRun], path: FilePath) -> None:
    """Plot each workload's median time in each run, with its interquartile range.

    Args:
        runs: results of `tagjax.bench` or `load_run`, by name. Only correct rows are plotted.
        path: a PNG, SVG or PDF file.
    """
    workloads = compare_runs(runs)["workloads"]
    with create_figure(path, 8, 1.4 + 0.35 * len(workloads)) as figure:
        axes = figure.subplots()
        positions = np.arange(len(workloads))
        handles = []
        for index, name in enumerate(runs):
            times = [_get_quartiles(rows[name]) for rows in workloads.values()]
            lower, median, upper = 1e3 * np.reshape(times, (-1, 3)).T
            axes.hlines(positions, lower, upper, color=f"C{index}")
            marker = _MARKERS[index % len(_MARKERS)]
            handles += axes.plot(median, positions, marker, color=f"C{index}", alpha=0.8)
        if not np.isfinite(axes.dataLim.intervalx).all():
            raise TagjaxError(f"Cannot draw {path}: no workload has the status ok.")
        axes.set_yticks(positions, map(escape_control_characters, workloads))
        axes.set(xscale="log", xlabel="milliseconds", ylim=(len(workloads) - 0.5, -0.5))
        _format_log_axis(axes, "x")
        axes.grid(axis="y", alpha=0.3)
        labels = list(map(escape_control_characters, runs))
        figure.legend(handles, labels, loc="outside upper center", ncols=3)


def plot_roofline(runs: Mapping[str, BenchmarkRun], path: FilePath) -> None:
    """Plot the achieved rate against arithmetic intensity, in one panel for each run.

    Each precision's roof is min(memory rate × intensity, product rate), from the run's measured
    rates. A line joins the batch sizes of one workload.

    Args:
        runs: results of `tagjax.bench` or `load_run`, by name.
        path: a PNG, SVG or PDF file.

    Raises:
        TagjaxError: a run has no correct workload with an operation count.
    """
    with create_figure(path, 8, 4.8 * len(runs)) as figure:
        panels = figure.subplots(len(runs), squeeze=False)[:, 0]
        for axes, (name, run) in zip(panels, runs.items(), strict=True):
            rows = [row for row in run["workloads"] if row["status"] == "ok" and row.get("flops")]
            if not rows:
                raise TagjaxError(
                    f"Cannot draw {path}: {name} has no workload with an operation count. "
                    "Make a run with `tagjax bench --sweep`."
                )
            _draw_roofs(axes, run["rates"], rows)
            _draw_workloads(axes, rows)
            axes.set(xscale="log", yscale="log", title=escape_control_characters(name))
            axes.set(xlabel="operations per byte", ylabel="GFLOP/s")
            _format_log_axis(axes, "x")
            _format_log_axis(axes, "y")
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")


def _draw_roofs(axes: Axes, rates: Mapping[str, float], rows: list[Row]) -> None:
    used = {row["precision"] for row in rows}
    ridges = {name: rates[name] / rates["memory"] for name in _PRECISION_COLORS if name in used}
    intensities = [row["flops"] / row["traffic_bytes"] for row in rows] + list(ridges.values())
    left, right = min(intensities) / 2, max(intensities) * 2
    for precision, ridge in ridges.items():
        corners = np.array([left, ridge, right])
        roof = np.minimum(corners * rates["memory"], rates[precision]) / 1e9
        label = f"limit, {_PRECISION_NAMES[precision]}"
        axes.plot(corners, roof, "--", color=_PRECISION_COLORS[precision], label=label)
    axes.set_xlim(left, right)


def _draw_workloads(axes: Axes, rows: list[Row]) -> None:
    series: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        series.setdefault((f"{row['name']}, {row['size']}", row["precision"]), []).append(row)
    names = list(dict.fromkeys(name for name, _ in series))
    for (name, precision), points in series.items():
        intensities = [row["flops"] / row["traffic_bytes"] for row in points]
        achieved_rates = [row["flops"] / row["seconds"] / 1e9 for row in points]
        axes.plot(
            intensities,
            achieved_rates,
            color=_PRECISION_COLORS[precision],
            marker=(_MARKERS + "P*Xph")[names.index(name) % 10],
            linestyle="-" if len(points) > 1 else "",
            label=escape_control_characters(f"{name}, {_PRECISION_NAMES[precision]}"),
        )
        for row, *position in zip(points, intensities, achieved_rates, strict=True):
            if row.get("batch_size"):
                text = escape_control_characters(f"batch {row['batch_size']}")
                offset = {"xytext": (5, -11), "textcoords": "offset points"}
                axes.annotate(text, (position[0], position[1]), fontsize="x-small", **offset)  # type: ignore[arg-type]


def _get_quartiles(row: Row) -> list[float]:
    if row["status"] != "ok":
        return [math.nan] * 3
    return [row["quartiles"][0], row["seconds"], row["quartiles"][1]]


def _format_log_axis(axes: Axes, name: str) -> None:
    """Label with plain numbers, and within a narrow range also at 2 and 5 times a power of ten."""
    axis = axes.xaxis if name == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1e3 * low else (1,)))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_formatter("")
