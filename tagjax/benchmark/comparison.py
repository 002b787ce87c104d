"""Saved benchmark runs, and their comparison. Nothing here needs JAX."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tagjax.benchmark import report
from tagjax.benchmark.report import BenchmarkRun, Row, Table
from tagjax.errors import TagjaxError
from tagjax.io.files import FilePath

_ENVIRONMENT_KEYS = (
    "device",
    "processor",
    "cores",
    "driver",
    "xla_flags",
    "compute",
    "matmul_precision",
    "compilation_cache",
)
# Calls in one process vary less than separate runs do, so the quartiles alone understate noise.
_MIN_RELATIVE_NOISE = 0.025
_MIN_REPEATS_FOR_NOISE = 3
_NOISE_NOTES = {True: "within noise", False: "", None: "too few repeats"}


def load_run(path: FilePath) -> dict[str, Any]:
    """Read what `tagjax bench --json` printed, in this or an earlier version.

    Args:
        path: the JSON file.

    Returns:
        The run.

    Raises:
        TagjaxError: the file is not a valid run.
    """
    try:
        run = json.loads(Path(path).expanduser().read_bytes())
        _validate_run(run)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise TagjaxError(
            f"{path} is not a saved run. Make one with `tagjax bench --json`."
        ) from error
    return run


def compare_runs(runs: Mapping[str, BenchmarkRun]) -> dict[str, Any]:
    """Match the workloads of several runs, and compare each later run with the first.

    Args:
        runs: results of `tagjax.bench` or `load_run`, by name.

    Returns:
        What `tagjax bench --compare --json` prints. "runs" lists the names. "workloads" maps each
        workload's label to each run's row. A later run's row gains "speedup", the first run's time
        over its own, and "within_noise" (see `is_within_noise`), if both rows are correct and have
        one shape. "differences" maps each setting or version that differs to each run's value.
    """
    rows_by_run = {
        name: {report.format_label(row, with_size=True): row for row in run["workloads"]}
        for name, run in runs.items()
    }
    workloads = {}
    for label in dict.fromkeys(label for rows in rows_by_run.values() for label in rows):
        matched = {
            name: dict(rows.get(label, {"status": "not run"})) for name, rows in rows_by_run.items()
        }
        baseline, *later_rows = matched.values()
        for row in later_rows:
            if row["status"] == baseline["status"] == "ok" and row["shape"] == baseline["shape"]:
                row["speedup"] = baseline["seconds"] / row["seconds"]
                row["within_noise"] = is_within_noise(baseline, row)
        workloads[label] = matched
    return {"runs": list(runs), "workloads": workloads, "differences": _find_differences(runs)}


def is_within_noise(first: Row, second: Row) -> bool | None:
    """Test whether two interquartile ranges overlap, each widened to at least ±2.5% of its median.

    Args:
        first: a timed row.
        second: another.

    Returns:
        The answer, or None if a row has fewer than three timings and so no usable spread.
    """
    rows = (first, second)
    if min(row["repeats"] for row in rows) < _MIN_REPEATS_FOR_NOISE:
        return None
    lower = [min(row["quartiles"][0], (1 - _MIN_RELATIVE_NOISE) * row["seconds"]) for row in rows]
    upper = [max(row["quartiles"][1], (1 + _MIN_RELATIVE_NOISE) * row["seconds"]) for row in rows]
    return max(lower) <= min(upper)


def format_comparison_table(comparison: Mapping[str, Any]) -> Table:
    """Format a comparison.

    Args:
        comparison: the result of `compare_runs`.

    Returns:
        A header, and a row of cells for each workload and run.
    """
    table = [["workload", "run", *report.MEASUREMENT_HEADERS, "speed-up", ""]]
    for label, rows in comparison["workloads"].items():
        for index, (name, row) in enumerate(rows.items()):
            if "speedup" in row:
                verdict = [f"{row['speedup']:.2f}×", _NOISE_NOTES[row["within_noise"]]]
            else:
                verdict = ["", "" if row["status"] == "ok" else row["status"]]
            measurements = report.format_measurements(row)
            table.append([label if index == 0 else "", name, *measurements, *verdict])
    return table


def _find_differences(runs: Mapping[str, BenchmarkRun]) -> dict[str, dict[str, str]]:
    """A value that a run did not record is no difference."""
    values_by_key: dict[str, dict[str, str]] = {}
    for name, run in runs.items():
        for key, value in _collect_settings(run).items():
            values_by_key.setdefault(key, {})[name] = value
    return {key: values for key, values in values_by_key.items() if len(set(values.values())) > 1}


def _collect_settings(run: BenchmarkRun) -> dict[str, str]:
    settings = {key: run[key] for key in _ENVIRONMENT_KEYS if key in run} | run["versions"]
    for row in run["workloads"]:
        label = report.format_label(row, with_size=True)
        settings[f"shape of {label}"] = report.format_shape(row["shape"])
        settings[f"batch size of {label}"] = row.get("batch_size") or "default"
    return {key: "none" if value in ("", None) else str(value) for key, value in settings.items()}


def _validate_run(run: BenchmarkRun) -> None:
    """Raise a built-in exception if a field that is displayed or compared is missing or invalid."""
    report.format_heading(run)
    report.format_run_table(run)
    _collect_settings(run)
    positive_numbers = list(run["rates"].values())
    for row in run["workloads"]:
        if not isinstance(row["status"], str):
            raise TypeError(f"The status {row['status']!r} is not a string.")
        if row["status"] == "ok":
            lower_quartile, upper_quartile = row["quartiles"]
            positive_numbers += [row["seconds"], lower_quartile, upper_quartile, row["repeats"]]
        if row.get("flops"):
            positive_numbers += [row["flops"], row["traffic_bytes"], run["rates"][row["precision"]]]
    if not all(0 < number < math.inf for number in positive_numbers):
        raise ValueError("A time, rate or count is not a positive finite number.")
