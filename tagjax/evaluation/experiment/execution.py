"""Running cells, one after another or in threads, and storing each as it finishes."""

import os
import threading
from collections.abc import Generator, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import jax

from tagjax.core.run import Run
from tagjax.core.versions import describe_environment
from tagjax.errors import DivergenceError, TagjaxError, logger
from tagjax.evaluation.experiment.data_sources import DataSource
from tagjax.evaluation.experiment.definition import Cell, Experiment
from tagjax.evaluation.experiment.store import CellResult, save_cell
from tagjax.evaluation.queries import Split
from tagjax.evaluation.trial import run_trial
from tagjax.models.registry import BUILT_IN, MODELS
from tagjax.training.loop import Trainable

_MAX_DEFAULT_JOBS = 4
# Up to this many items × tags, one training step is too small to occupy several cores.
_MAX_SMALL_DATA_SIZE = 5_000_000


class CellExecutor:
    """Runs cells of one experiment. JAX's caches share compiled programs between them.

    Args:
        experiment: supplies the cut-offs and the tuning budget.
        cell_directory: where each result is stored.
        jobs: the number of cells that run at once; see `run_experiment`.
        run: the progress callback and devices.
    """

    def __init__(
        self, experiment: Experiment, cell_directory: Path, jobs: int | None, run: Run
    ) -> None:
        self._experiment = experiment
        self._cell_directory = cell_directory
        self._jobs = jobs
        self._run = run
        self._environment = describe_environment()
        self._create_split = lru_cache(maxsize=2)(_create_split)

    def run_cells(self, cells: Sequence[Cell]) -> Generator[Cell, None, None]:
        """Run `cells`, yielding each once it is stored."""
        # Cells of one split are adjacent, so that the split is encoded once.
        ordered = sorted(cells, key=lambda cell: (cell.source.data.name, cell.split_seed))
        # One cell of each structure runs before the others, and compiles the programs they reuse.
        first_cells: dict[Hashable, Cell] = {}
        other_cells = []
        for cell in ordered:
            structure = (cell.source, jax.tree.structure(cell.configuration.model))
            if not self._can_run_concurrently(cell):
                yield self._run_cell(cell, self._run)
            elif structure in first_cells:
                other_cells.append(cell)
            else:
                first_cells[structure] = cell
        yield from self._run_in_threads(list(first_cells.values()))
        yield from self._run_in_threads(other_cells)

    def _can_run_concurrently(self, cell: Cell) -> bool:
        if self._run.mesh is not None:  # concurrent collectives can deadlock
            return False
        if self._jobs is not None:
            return self._jobs > 1
        model, data = cell.configuration.model, cell.source.data
        return (
            jax.default_backend() == "cpu"
            and isinstance(model, Trainable)
            and MODELS.get_name(model) in BUILT_IN  # other models may not be thread-safe
            and len(data) * len(data.tag_names) <= _MAX_SMALL_DATA_SIZE
        )

    def _run_in_threads(self, cells: Sequence[Cell]) -> Iterator[Cell]:
        stop_event = threading.Event()

        def should_stop() -> bool:
            return stop_event.is_set() or bool(self._run.should_stop and self._run.should_stop())

        run = replace(self._run, progress=None, should_stop=should_stop)
        pool = ThreadPoolExecutor(self._jobs or min(os.cpu_count() or 1, _MAX_DEFAULT_JOBS))
        try:
            for future in as_completed([pool.submit(self._run_cell, cell, run) for cell in cells]):
                yield future.result()
        finally:
            stop_event.set()
            pool.shutdown(cancel_futures=True)

    def _run_cell(self, cell: Cell, run: Run) -> Cell:
        configuration, experiment = cell.configuration, self._experiment
        try:
            trial = run_trial(
                configuration.model,
                self._create_split(cell.source, cell.split_seed),
                cell.seed,
                max(experiment.ks),
                run,
                configuration.space,
                experiment.tuning_budget,
            )
            result = CellResult("ok", "", self._environment, trial)
        except DivergenceError as error:
            result = CellResult("diverged", str(error), self._environment, None)
        except (TagjaxError, MemoryError, jax.errors.JaxRuntimeError) as error:
            result = CellResult("failed", str(error) or repr(error), self._environment, None)
        if result.error:
            name = f"{configuration.label} on {cell.source.data.name}, seed {cell.seed}"
            logger.warning(f"{name}: {result.error}")
        save_cell(self._cell_directory, cell.fingerprint, result)
        return cell


def _create_split(source: DataSource, seed: int) -> Split:
    return Split.create(source.data, seed, source.cold, options=source.options)
