"""All printing: results to standard output; progress, notices and errors to standard error."""

import json
import logging
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from tagjax.errors import TagjaxError, logger
from tagjax.io.escaping import escape_control_characters

if TYPE_CHECKING:
    from tagjax.core.run import Progress, Run

_LOG_INTERVAL_SECONDS = 10


def print_line(text: str = "") -> None:
    """Print `text` to standard output, with control characters escaped."""
    typer.echo(escape_control_characters(text))


def print_json(value: Any) -> None:
    """Print `value` to standard output as one line of JSON."""
    typer.echo(json.dumps(value))


def print_to_stderr(text: str) -> None:
    """Print `text` to standard error, with control characters escaped."""
    sys.stderr.write(escape_control_characters(text) + "\n")


def print_table(rows: Sequence[Sequence[str]], text_column_count: int = 1) -> None:
    """Print aligned columns. Cells are not wrapped, truncated or interpreted as markup.

    Args:
        rows: the header, then the other rows.
        text_column_count: the number of left-aligned columns; the rest are right-aligned.
    """
    from rich.cells import cell_len

    escaped_rows = [[escape_control_characters(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*escaped_rows, strict=True)]
    for row_index, row in enumerate(escaped_rows):
        cells = []
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            padding = " " * (width - cell_len(cell))
            cells.append(cell + padding if column < text_column_count else padding + cell)
        typer.secho("  ".join(cells).rstrip(), bold=row_index == 0 or None)


def reserve_standard_output() -> None:
    """Redirect what native code prints to standard error, so that it cannot mix with results."""
    sys.stdout.flush()
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    os.dup2(2, 1)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_to_stderr(record.getMessage())


@contextmanager
def report_errors() -> Iterator[None]:
    """Print the library's warnings, and turn a user error into one message and exit status 2."""
    handler = _StderrHandler()
    logger.addHandler(handler)
    try:
        yield
    except BrokenPipeError:
        raise
    except (TagjaxError, OSError) as error:
        for line in f"Error: {error}".split("\n"):
            print_to_stderr(line)
        raise typer.Exit(2) from None
    finally:
        logger.removeHandler(handler)


@contextmanager
def show_progress(**run_options: Any) -> Iterator["Run"]:
    """Yield a `Run` with `run_options` that draws bars on a terminal, or else logs every 10 s."""
    from tagjax.core.run import Run

    last_log_time, tasks = time.monotonic(), {}
    bars = _create_bars() if sys.stderr.isatty() else None

    def report_progress(progress: "Progress") -> None:
        nonlocal last_log_time
        metrics = "  ".join(f"{name} {value:.3f}" for name, value in progress.metrics.items())
        status = f"{progress.done:,}/{progress.total:,}  {metrics}".strip()
        if bars:
            if progress.task not in tasks:
                tasks[progress.task] = bars.add_task(progress.task, status="")
                bars.start()
            bars.update(
                tasks[progress.task], completed=progress.done, total=progress.total, status=status
            )
        elif time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            print_to_stderr(f"{progress.task} {status}")

    try:
        yield Run(progress=report_progress, **run_options)
    finally:
        if bars:
            bars.stop()


class DownloadBar:
    """A progress bar in the form that pooch takes. It sets `total` before each file."""

    total = 0
    _bar: Any = None

    def update(self, size: int) -> None:
        """Advance the bar by `size` bytes."""
        if self._bar is None:
            self._bar = _create_bars()
            self._bar.add_task(
                "downloading", total=self.total or None, status=f"{self.total / 1e6:.1f} MB"
            )
            self._bar.start()
        self._bar.advance(self._bar.task_ids[0], size)

    def reset(self) -> None:
        """Do nothing: pooch resets the bar only to refill it."""

    def close(self) -> None:
        """Remove the bar."""
        if self._bar:
            self._bar.stop()
        self._bar = None


def _create_bars() -> Any:
    from rich import progress
    from rich.console import Console

    columns = (
        "{task.description}",
        progress.BarColumn(24),
        "{task.fields[status]}",
        progress.TimeElapsedColumn(),
    )
    return progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
