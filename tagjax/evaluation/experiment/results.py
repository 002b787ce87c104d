"""The stored results of an experiment, and their tidy CSV files."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tagjax.core.settings import format_value
from tagjax.evaluation.experiment.definition import Cell, Experiment
from tagjax.evaluation.experiment.store import CellResult, load_cell
from tagjax.evaluation.metrics import METRIC_TITLES, Metric
from tagjax.evaluation.summary import SPLIT_METRICS, ScoredTrial, score_trial
from tagjax.io.escaping import format_csv_row
from tagjax.io.files import atomic_write

_ID_COLUMNS = ("data", "model", "configuration", "split_seed", "seed")
_DECIMALS = 6


class FinishedCell(NamedTuple):
    """A cell with its stored result, and its metrics if the status is "ok"."""

    cell: Cell
    result: CellResult
    scored: ScoredTrial | None


class ResultSet:
    """The cells of an experiment that are stored in a directory, whichever process ran them.

    Args:
        experiment: selects the cells. Other files in the directory are ignored.
        cell_directory: where the cells are stored.
        metrics: the user's own metrics, which are computed from the stored rankings.
    """

    def __init__(
        self, experiment: Experiment, cell_directory: Path, metrics: Mapping[str, Metric]
    ) -> None:
        self.experiment = experiment
        self._cell_directory = cell_directory
        self._metrics = metrics
        self._finished: dict[Cell, FinishedCell] = {}
        self._metric_keys = [
            f"{name}@{k}" for k in experiment.ks for name in (*METRIC_TITLES, *metrics)
        ]
        cells = experiment.cells
        self._setting_names = list(
            {key: 0 for cell in cells for key in cell.configuration.settings}
        )

    @property
    def finished_cells(self) -> list[FinishedCell]:
        """The cells that have been loaded, in the experiment's order."""
        return [self._finished[cell] for cell in self.experiment.cells if cell in self._finished]

    @property
    def is_complete(self) -> bool:
        """Whether every cell has been loaded."""
        return len(self._finished) == len(self.experiment.cells)

    def needs_run(self, cell: Cell) -> bool:
        """Return whether `cell` has no result, or one that is to be retried."""
        return cell not in self._finished or self._finished[cell].result.status == "failed"

    def refresh(self) -> bool:
        """Load the cells that were stored since the last call, and return whether any were."""
        has_changed = False
        for cell in filter(self.needs_run, self.experiment.cells):
            result = load_cell(self._cell_directory, cell.fingerprint)
            if result is not None:
                has_changed |= cell not in self._finished or result.status != "failed"
                trial = result.trial
                scored = score_trial(trial, self.experiment.ks, self._metrics) if trial else None
                self._finished[cell] = FinishedCell(cell, result, scored)
        return has_changed

    def build_rows(self) -> list[dict[str, Any]]:
        """Return the rows of results.csv, one for each finished cell. An empty value is None."""
        rows = [self._build_row(finished) for finished in self.finished_cells]
        columns = {key: None for row in rows for key in row}
        return [columns | row for row in rows]

    def write_results(self, path: Path) -> None:
        """Write one row for each finished cell: its settings, metrics, times and environment."""
        rows = self.build_rows()
        self._write_csv(path, rows[0] if rows else _ID_COLUMNS, (row.values() for row in rows))

    def write_items(self, path: Path) -> None:
        """Write one row for each counted test item of each cell."""
        header = [*_ID_COLUMNS, "item", "known_tags", "hidden_tags", *self._metric_keys]
        self._write_csv(path, header, self._iterate_item_rows())

    def write_history(self, path: Path) -> None:
        """Write one row for each epoch of each cell that trains in epochs."""
        epochs = [
            _identify_cell(cell) | epoch
            for cell, _, scored in self.finished_cells
            for epoch in (scored.summary["history"] if scored else ())
        ]
        header = dict.fromkeys([*_ID_COLUMNS, "epoch", *(key for row in epochs for key in row)])
        self._write_csv(path, header, ((header | row).values() for row in epochs))

    def _build_row(self, finished: FinishedCell) -> dict[str, Any]:
        cell, result, scored = finished
        summary = scored.summary if scored else {}
        settings = summary.get("settings") or cell.configuration.model.get_settings()
        environment = dict(result.environment)
        versions = environment.pop("versions")
        outcome = {
            "status": result.status,
            **{key: summary.get(key) for key in (*self._metric_keys, *SPLIT_METRICS)},
            "test_items": int(scored.trial.is_counted.sum()) if scored else None,
            "error": result.error,
            "settings": json.dumps(settings, default=repr),
            **environment,
            **{f"{name}_version": version for name, version in versions.items()},
        }
        row = _identify_cell(cell)
        for name in self._setting_names:
            column = f"setting_{name}" if name in row or name in outcome else name
            row[column] = (settings | cell.configuration.settings).get(name)
            if row[column] is None and name in settings:
                row[column] = format_value(None)
        diagnostics = {key: v for key, v in summary.items() if isinstance(v, int | float)}
        return row | outcome | {key: v for key, v in diagnostics.items() if key not in row}

    def _iterate_item_rows(self) -> Iterator[list[Any]]:
        for cell, _, scored in self.finished_cells:
            if scored is None:
                continue
            trial, is_counted = scored.trial, scored.trial.is_counted
            columns = [
                cell.source.data.ids[trial.rows[is_counted]],
                trial.revealed[is_counted],
                trial.ranked.n_hidden[is_counted],
                *(scored.item_metrics[key].round(_DECIMALS) for key in self._metric_keys),
            ]
            cell_id = _identify_cell(cell).values()
            for values in zip(*(column.tolist() for column in columns), strict=True):
                yield [*cell_id, *values]

    def _write_csv(self, path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
        with atomic_write(path, self.experiment.input_paths) as file:
            file.write(format_csv_row(header).encode())
            file.writelines(format_csv_row(row).encode() for row in rows)


def _identify_cell(cell: Cell) -> dict[str, Any]:
    configuration = cell.configuration
    names = (cell.source.data.name, configuration.name, configuration.label)
    return dict(zip(_ID_COLUMNS, (*names, cell.split_seed, cell.seed), strict=True))
