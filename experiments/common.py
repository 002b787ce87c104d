"""Side-by-side timing, table output, and access to the published results."""

import csv
import statistics
import time
from functools import cache
from pathlib import Path

from tagjax.evaluation.tables import format_markdown_table

RESULTS = Path(__file__).with_name("results")
"""The measurements behind the quality tables of BENCHMARKS.md, as tidy CSV files."""

RUNS = Path(__file__).parents[1] / "runs"
"""Where the scripts keep their `tagjax.run_experiment` directories. Git ignores it."""


def time_interleaved(implementations, rounds=5, warm_up=True):
    """Median seconds of each function. Calls are interleaved, so noise affects all alike."""
    times = {name: [] for name in implementations}
    for _ in range(rounds + warm_up):
        for name, function in implementations.items():
            time.sleep(0.2)  # the previous call's threads spin for a while
            start_time = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - start_time)
    return {name: statistics.median(seconds[warm_up:]) for name, seconds in times.items()}


@cache
def read_results(name):
    """Return the rows of results/NAME.csv as dicts of strings."""
    with (RESULTS / f"{name}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def select_rows(rows, **values):
    """Return the rows that have all the given column values."""
    return [row for row in rows if all(row[key] == value for key, value in values.items())]


def compute_mean(rows, column="recall@5"):
    """Return the mean of a column's non-empty values, or NaN if there is none."""
    values = [float(row[column]) for row in rows if row[column] not in (None, "")]
    return statistics.fmean(values) if values else float("nan")


def print_markdown_table(rows):
    print(format_markdown_table([[str(cell) for cell in row] for row in rows]), flush=True)
