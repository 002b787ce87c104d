"""`tagjax simulate`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import Json, Seed, parse_settings
from tagjax.cli.terminal import DownloadBar, print_json, print_line, print_table, show_progress
from tagjax.errors import format_count
from tagjax.io.files import PLOT, check_output_path

if TYPE_CHECKING:
    from tagjax.interactive import PolicyComparison, Simulation

_METRIC_TITLES = {
    "recall": "recall of the system",
    "user_recall": "mean recall of a user",
    "diversity": "diversity",
    "visit_length": "lists in a visit",
}


def simulate(
    data: Annotated[str, Argument(help="A table of users and items, sample or movielens-small.")],
    policy_names: Annotated[
        list[str] | None,
        Option("--policy", help="bandit (the default), hybrid, knn or random. Repeat to compare."),
    ] = None,
    n: Annotated[int, Option("-n", min=1, help="The number of items in a list.")] = 10,
    runs: Annotated[int, Option(min=1, help="The number of independent runs.")] = 10,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="[POLICY.]KEY=VALUE", help="A policy's setting. Repeatable."),
    ] = None,
    user_column: Annotated[str | None, Option(help="A header, or a position from 1.")] = None,
    item_column: Annotated[str | None, Option()] = None,
    rating_column: Annotated[str | None, Option()] = None,
    min_rating: Annotated[float | None, Option(help="Lower ratings are not interests.")] = None,
    encoding: Annotated[str | None, Option(help="Of a text file. Default: detected.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
    plot: Annotated[
        Path | None, Option(help="Draw recall by round, and sweep N and the policies' settings.")
    ] = None,
) -> None:
    """Simulate users who browse the first item of interest in each list, or else leave.

    Example: tagjax simulate sample --policy bandit --policy hybrid
    """
    if plot:
        check_output_path(plot, [data], PLOT)
    from tagjax import interactive
    from tagjax.interactive.registry import resolve_policies

    policies = resolve_policies(policy_names or ["bandit"], parse_settings(settings))
    enable_compilation_cache()
    interactions = interactive.read(
        data, user_column, item_column, rating_column, min_rating, DownloadBar(), encoding
    )
    comparison = interactive.simulate(interactions, policies, n, runs, seed)
    if as_json:
        print_json(_build_json(comparison, interactions.users))
    else:
        _print_report(comparison)
    if plot:
        from tagjax.evaluation.sweeps import plot_sweeps

        with show_progress() as run:
            plot_sweeps(interactions, policies, comparison, plot, run)


def _build_json(comparison: "PolicyComparison", users: Sequence[str]) -> dict[str, Any]:
    summary = comparison.summary()
    for name, simulation in comparison.items():
        summary["policies"][name]["recall_by_user"] = _compute_recall_by_user(simulation, users)
    return summary if len(comparison) > 1 else summary["policies"][summary["best"]]


def _compute_recall_by_user(
    simulation: "Simulation", users: Sequence[str]
) -> dict[str, float | None]:
    recalls = simulation.user_recall.mean(axis=0).tolist()
    return {
        user: None if math.isnan(recall) else recall
        for user, recall in zip(users, recalls, strict=True)
    }


def _print_report(comparison: "PolicyComparison") -> None:
    summary = comparison.summary()
    best = summary["policies"][summary["best"]]
    run_count = format_count(best["runs"], "run")
    print_line(
        f"{best['data']}: {best['users']:,} users and {best['items']:,} items; "
        f"{', '.join(comparison)}, lists of {best['n']}, mean of {run_count}"
    )
    if len(comparison) == 1:
        rows = [[title, *_format_estimate(best, key)] for key, title in _METRIC_TITLES.items()]
        return print_table([["", "mean", "95% interval"], *rows])

    rows = [["policy", "recall", "95% interval", "vs best", "95% interval"]]
    rows[0] += ["user recall", "diversity", "lists in a visit"]
    for name, metrics in summary["policies"].items():
        difference = summary["differences"].get(name)
        gap = _format_estimate(difference, "recall", "+.4f", " to ") if difference else ["", ""]
        others = [f"{metrics[key]:.4f}" for key in ("user_recall", "diversity", "visit_length")]
        rows.append([name, *_format_estimate(metrics, "recall"), *gap, *others])
    print_table(rows)


def _format_estimate(
    metrics: dict[str, Any], key: str, number_format: str = ".4f", separator: str = "–"
) -> list[str]:
    """The mean and its interval, which is empty for one run."""
    bounds = (format(bound, number_format) for bound in metrics["intervals"].get(key, ()))
    return [format(metrics[key], number_format), separator.join(bounds)]
