"""Time a 12-cell sweep of TR-AAE on `sample`: one `tagjax run` against 12 `tagjax evaluate`s.

Each side is a new process with its own compilation cache, which starts empty, so both compile
once. The script also checks that both sides report the same Recall@5 in every cell.
"""

import argparse
import csv
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from experiments.common import print_markdown_table

GRID = {"smoothing": [0.05, 0.1, 0.2, 0.4], "noise": [0.5, 0.6, 0.7]}


def time_command(arguments, cache_directory):
    environment = os.environ | {"TAGJAX_CACHE": str(cache_directory)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    start_time = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-m", "tagjax", *arguments], env=environment)
    return time.perf_counter() - start_time, output


def time_run(directory, fixed, options):
    lines = [f"{key} = {value}" for key, value in (fixed | GRID).items()]
    path = directory / "sweep.toml"
    path.write_text("\n".join(['data = ["sample"]', "[models.tr-aae]", *lines]))
    seconds, _ = time_command(["run", path, "-o", directory / "out", *options], directory / "run")
    with (directory / "out" / "results.csv").open(newline="") as file:
        return seconds, [float(row["recall@5"]) for row in csv.DictReader(file)]


def time_evaluate(directory, fixed):
    total_seconds, recalls = 0.0, []
    for values in itertools.product(*GRID.values()):
        settings = fixed | dict(zip(GRID, values, strict=True))
        arguments = ["evaluate", "sample", "--model", "tr-aae", "--json"]
        arguments += [f"--set={key}={value}" for key, value in settings.items()]
        seconds, output = time_command(arguments, directory / "evaluate")
        total_seconds += seconds
        recalls.append(json.loads(output)["models"]["tr-aae"]["recall@5"])
    return total_seconds, recalls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, help="the maximum epochs, in place of the default")
    parser.add_argument("--jobs", help="passed on to `tagjax run`")
    arguments = parser.parse_args()
    fixed = {"epochs": arguments.epochs} if arguments.epochs else {}
    options = ["--jobs", arguments.jobs] if arguments.jobs else []
    with tempfile.TemporaryDirectory() as name:
        run_seconds, run_recalls = time_run(Path(name), fixed, options)
        evaluate_seconds, evaluate_recalls = time_evaluate(Path(name), fixed)
    seconds = [f"{run_seconds:.1f}", f"{evaluate_seconds:.1f}"]
    print_markdown_table(
        [
            ["run s", "12 × evaluate s", "ratio", "same Recall@5"],
            [*seconds, f"{run_seconds / evaluate_seconds:.2f}", run_recalls == evaluate_recalls],
        ]
    )


if __name__ == "__main__":
    main()
