"""`run_experiment`: run the missing cells, then write the results."""

import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tagjax.core.run import Run
from tagjax.errors import TagjaxError
from tagjax.evaluation.comparison import Comparison
from tagjax.evaluation.experiment import report
from tagjax.evaluation.experiment.definition import Cell, Experiment, load_experiment
from tagjax.evaluation.experiment.execution import CellExecutor
from tagjax.evaluation.experiment.results import ResultSet
from tagjax.evaluation.metrics import Metric, check_user_metrics
from tagjax.evaluation.tuning import reject_checkpoints
from tagjax.io.files import (
    DATA,
    PLOT,
    FilePath,
    check_output_path,
    resolve_path,
    restrict_permissions,
)

_CELL_DIRECTORY = "cells"
_MARKER_FILE = "tagjax-experiment"
_RESULTS_FILE = "results.csv"
_REPORT_FILES = ("items.csv", "history.csv", "tables.md", "tables.tex", "results.png")
# While cells run, rewriting results.csv takes at most this fraction of the time.
_MAX_WRITE_OVERHEAD = 0.05


@dataclass(frozen=True)
class ExperimentResult:
    """The result of `run_experiment`.

    Attributes:
        rows: the rows of results.csv, one for each stored cell. `pandas.DataFrame` accepts them.
        comparisons: for each data set's name, its configurations compared as by `evaluate`. It is
            empty while cells are missing.
        cell_count: the number of cells in the whole experiment.
        executed_count: the number of cells that this call ran.
    """

    rows: list[dict[str, Any]] = field(repr=False)
    comparisons: dict[str, Comparison] = field(repr=False)
    cell_count: int
    executed_count: int


def run_experiment(
    experiment: FilePath | Mapping[str, Any] | Experiment,
    directory: FilePath,
    *,
    shard: tuple[int, int] | None = None,
    jobs: int | None = None,
    metrics: Mapping[str, Metric] | None = None,
    run: Run = Run(),
    vocabulary: Any = None,
    language: str | None = None,
    embedder: Any = None,
) -> ExperimentResult:
    """Run every combination of an experiment's data sets, models, listed settings and seeds.

    Each cell is stored as soon as it finishes, and is reused as long as its data, settings and
    model code are unchanged. A cell that diverges gets a marked row, and the others continue.

    Args:
        experiment: a TOML file, a dict with the same keys, or the result of `load_experiment`. In a
            dict, a data source may be a Dataset, and a table's "model" a class or an instance.
        directory: the output directory, which is created if necessary.
        shard: (i, n) runs every n-th cell. Either 0 to n − 1 or 1 to n covers all the cells.
        jobs: the number of cells that run at once, in threads. The default is up to 4 for built-in
            neural models on small data on CPU, and otherwise 1.
        metrics: your own metrics, as for `evaluate`. Adding one trains nothing again.
        run: the progress callback and devices. It must have no `checkpoints`.
        vocabulary: as for `tagjax.train`. It replaces the experiment's top-level key.
        language: likewise.
        embedder: likewise.

    Returns:
        The results of all stored cells, including those of other shards.
    """
    reject_checkpoints(run, "run_experiment")
    check_user_metrics(metrics or {})
    shard_index, shard_count = shard or (0, 1)
    if shard_count < 1 or not 0 <= shard_index <= shard_count:
        raise TagjaxError(
            f"A shard I/N needs 0 ≤ I ≤ N and N ≥ 1, not {shard_index}/{shard_count}."
        )
    if jobs is not None and jobs < 1:
        raise TagjaxError(f"jobs must be at least 1, not {jobs}.")
    overrides = {"vocabulary": vocabulary, "language": language, "embedder": embedder}
    loaded = (
        experiment
        if isinstance(experiment, Experiment)
        else load_experiment(experiment, **overrides)
    )
    directory = Path(directory).expanduser()
    _prepare_directory(directory, loaded)
    results = ResultSet(loaded, directory / _CELL_DIRECTORY, metrics or {})
    results.refresh()
    if not results.is_complete:  # any reports are those of another version of the experiment
        for name in _REPORT_FILES:
            (directory / name).unlink(missing_ok=True)

    shard_cells = loaded.cells[shard_index % shard_count :: shard_count]
    pending = list(
        {cell.fingerprint: cell for cell in filter(results.needs_run, shard_cells)}.values()
    )
    _run_pending_cells(pending, results, directory, jobs, run)

    # Another shard may store a cell while this one writes, and its newer files may be overwritten.
    results.refresh()
    comparisons = _write_outputs(results, directory)
    while results.refresh():
        comparisons = _write_outputs(results, directory)
    return ExperimentResult(results.build_rows(), comparisons, len(loaded.cells), len(pending))


def _prepare_directory(directory: Path, experiment: Experiment) -> None:
    """Only files that an earlier run wrote are ever replaced."""
    if str(directory) == "-" or (directory.exists() and not directory.is_dir()):
        raise TagjaxError(f"{directory} is not a directory. Name a directory for the results.")
    for path in experiment.input_paths:
        if resolve_path(directory).is_relative_to(resolve_path(path)):
            raise TagjaxError(f"{directory} is inside the input {path}. Choose another directory.")
    output_paths = [directory / name for name in (_RESULTS_FILE, *_REPORT_FILES)]
    existing_paths = [path for path in output_paths if path.exists()]
    marker_path = directory / _CELL_DIRECTORY / _MARKER_FILE
    if existing_paths and not marker_path.exists():
        raise TagjaxError(
            f"{existing_paths[0]} exists and was not written by an experiment. Choose another "
            "output directory."
        )
    marker_path.parent.mkdir(parents=True, exist_ok=True)
    if not marker_path.exists():
        restrict_permissions(marker_path.parent, experiment.input_paths)
        marker_path.touch()
    for path in output_paths:
        check_output_path(path, experiment.input_paths, PLOT if path.suffix == ".png" else DATA)


def _run_pending_cells(
    cells: list[Cell], results: ResultSet, directory: Path, jobs: int | None, run: Run
) -> None:
    executor = CellExecutor(results.experiment, directory / _CELL_DIRECTORY, jobs, run)
    next_write_time = 0.0
    run.report("cells", 0, len(cells))
    with closing(executor.run_cells(cells)) as finished_cells:
        for finished_count, _ in enumerate(finished_cells, 1):
            start_time = time.monotonic()
            if start_time >= next_write_time:
                results.refresh()
                results.write_results(directory / _RESULTS_FILE)
                next_write_time = start_time + (time.monotonic() - start_time) / _MAX_WRITE_OVERHEAD
            run.report("cells", finished_count, len(cells))


def _write_outputs(results: ResultSet, directory: Path) -> dict[str, Comparison]:
    results.write_results(directory / _RESULTS_FILE)
    if not results.is_complete:
        return {}
    items, history, markdown, latex, plot = (directory / name for name in _REPORT_FILES)
    results.write_items(items)
    results.write_history(history)
    reports, k = report.build_reports(results), results.experiment.ks[0]
    report.write_markdown(reports, k, markdown)
    report.write_latex(reports, k, latex)
    report.plot_reports(reports, k, plot)
    return {name: comparison for name, _, comparison in reports if comparison}
