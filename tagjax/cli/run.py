"""`tagjax run`."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import EncoderArguments
from tagjax.cli.terminal import print_line, print_table, print_to_stderr, show_progress
from tagjax.errors import TagjaxError, format_count


def run(
    experiment: Annotated[
        Path, Argument(metavar="EXPERIMENT.toml", help="Lists data, models, settings and seeds.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIRECTORY", help="Where results are stored.")
    ],
    encoder_arguments: EncoderArguments,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Run part I of N, counted from 0 or from 1.")
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Cells to run at once. Default: several if they are small.")
    ] = None,
) -> None:
    """Run an experiment's missing cells, and write its results, tables and plot.

    Example: tagjax run sweep.toml -o results
    """
    from tagjax.evaluation.experiment.definition import load_experiment
    from tagjax.evaluation.experiment.runner import run_experiment

    shard_numbers = None if shard is None else _parse_shard(shard)
    enable_compilation_cache()
    loaded = load_experiment(experiment, **vars(encoder_arguments))
    for source in loaded.sources:
        for report in source.data.readings:
            print_to_stderr(f"Read {report.summary()}")
    with show_progress() as options:
        result = run_experiment(loaded, output, shard=shard_numbers, jobs=jobs, run=options)
    for comparison in result.comparisons.values():
        print_line(comparison.format_caption())
        print_table(comparison.build_main_table())
        print_line()
    counts = Counter(row["status"] for row in result.rows)
    counts["missing"] = result.cell_count - len(result.rows)
    statuses = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    print_to_stderr(f"Ran {format_count(result.executed_count, 'cell')}. {output}: {statuses}.")
    if counts["failed"]:
        raise typer.Exit(1)


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if match is None:
        raise TagjaxError(f"--shard takes I/N, as in 0/4, not {text!r}.")
    return int(match[1]), int(match[2])
