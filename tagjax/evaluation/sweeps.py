"""Plots of how interactive policies' recall and diversity depend on their settings."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from tagjax.core.run import Run
from tagjax.evaluation.plots import create_figure, get_line_style
from tagjax.interactive import Interactions, Policy, PolicyComparison, Simulation, simulate
from tagjax.io.files import FilePath


class _Sweep(NamedTuple):
    title: str
    values: tuple[float, ...]


_METRICS = ("recall", "diversity")
_SWEEPS = {
    "n": _Sweep("N, items in a list", (5, 10, 20)),
    "threshold": _Sweep("TR, threshold", (1, 3, 6)),
    "neighbours": _Sweep("k, neighbours", (15, 45, 90)),
    "random_share": _Sweep("RT, random share", (0.0, 0.25, 0.5, 0.75)),
}


def plot_sweeps(
    data: Interactions,
    policies: Mapping[str, Policy],
    comparison: PolicyComparison,
    path: FilePath,
    run: Run = Run(),
) -> None:
    """Plot recall by round, and recall and diversity against N, TR, k and RT, one line per policy.

    Every point away from a policy's own settings is a new simulation.

    Args:
        data: the interests.
        policies: the policies by name. Each is swept over the settings that it has.
        comparison: the result of `simulate(data, policies)`, which gives N, the runs and the seed.
        path: the output, a .png, .svg or .pdf file.
        run: the progress callback.
    """
    arguments = {name: _get_arguments(simulation) for name, simulation in comparison.items()}
    curves = [(key, name) for key in _SWEEPS for name in policies if key in arguments[name]]
    swept_keys = list(dict.fromkeys(key for key, _ in curves))
    with create_figure(path, 3.1 * (len(swept_keys) + 1), 4.6) as figure:
        layout: Any = [["round", *(f"{metric} {key}" for key in swept_keys)] for metric in _METRICS]
        panels = figure.subplot_mosaic(layout)
        _draw_recall_by_round(panels["round"], comparison)
        for curve_index, (key, name) in enumerate(curves):
            run.report("sweeping", curve_index, len(curves))
            summaries = _sweep_setting(data, policies[name], comparison[name], key)
            style = get_line_style(list(policies).index(name), len(summaries))
            for metric in _METRICS:
                axes = panels[f"{metric} {key}"]
                _draw_sweep(axes, summaries, metric, style)
                axes.set(xlabel=_SWEEPS[key].title, ylabel=metric, xticks=_SWEEPS[key].values)


def _get_arguments(simulation: Simulation) -> dict[str, Any]:
    """The keyword arguments of `simulate` that reproduce `simulation`."""
    metadata = simulation.metadata
    return {key: metadata[key] for key in ("n", "runs", "seed")} | metadata["settings"]


def _sweep_setting(
    data: Interactions, policy: Policy, baseline: Simulation, key: str
) -> dict[float, dict[str, Any]]:
    arguments = _get_arguments(baseline)
    summaries = {}
    for value in sorted({*_SWEEPS[key].values, arguments[key]}):
        changed: dict[str, Any] = arguments | {key: value}
        simulation = baseline if changed == arguments else simulate(data, policy, **changed)
        summaries[value] = simulation.summary()
    return summaries


def _draw_recall_by_round(axes: Axes, comparison: PolicyComparison) -> None:
    for index, (name, simulation) in enumerate(comparison.items()):
        recalls = simulation.recall_by_round()
        style = get_line_style(index, len(recalls))
        axes.plot(range(1, len(recalls) + 1), recalls, label=name, **style)
    axes.set(xlabel="round", ylabel="cumulative recall")
    axes.legend()


def _draw_sweep(
    axes: Axes, summaries: dict[float, dict[str, Any]], metric: str, style: dict[str, Any]
) -> None:
    means = [summary[metric] for summary in summaries.values()]
    intervals = [summary["intervals"].get(metric, (0, 0)) for summary in summaries.values()]
    half_widths = [(high - low) / 2 for low, high in intervals]
    axes.errorbar(list(summaries), means, half_widths, **style)
