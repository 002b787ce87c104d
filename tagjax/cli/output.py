"""Writing one result for each row, as JSON Lines or CSV."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tagjax.cli.terminal import print_json
from tagjax.io.escaping import format_csv_row
from tagjax.io.files import (
    SUGGESTIONS,
    FilePath,
    OutputKind,
    atomic_write,
    check_output_path,
    is_standard_output,
)

_RESULTS = OutputKind("a table of results", suffixes=SUGGESTIONS.suffixes)


def check_results_path(output: Path, inputs: Sequence[FilePath]) -> None:
    """Raise a `TagjaxError` unless `write_results` can write `output` without harming `inputs`."""
    check_output_path(output, inputs, _RESULTS)


def write_results(
    output: Path | None,
    records: Iterable[Any],
    rows: Iterable[Iterable[Any]],
    inputs: Sequence[FilePath] = (),
    kind: OutputKind = _RESULTS,
) -> None:
    """Write results in the format of the output's extension. Only one iterable is consumed.

    Args:
        output: a .csv or .jsonl file. None and "-" write JSON Lines to standard output.
        records: the results as JSON-serializable values.
        rows: the same results as a header and rows of cells.
        inputs: the files from which the results are derived.
        kind: the kind of file that may be replaced.
    """
    if output is not None and output.suffix.lower() == ".csv":
        write_csv(output, rows, inputs, kind)
    elif output is None or is_standard_output(output):
        for record in records:
            print_json(record)
    else:
        with atomic_write(output, inputs, kind) as file:
            file.writelines(f"{json.dumps(record)}\n".encode() for record in records)


def write_csv(
    output: Path, rows: Iterable[Iterable[Any]], inputs: Sequence[FilePath], kind: OutputKind
) -> None:
    """Write `rows` to `output` as UTF-8 CSV. `inputs` and `kind` are passed to `atomic_write`."""
    with atomic_write(output, inputs, kind) as file:
        if not is_standard_output(output):
            file.write("\ufeff".encode())  # without a byte-order mark, Excel misreads UTF-8
        file.writelines(format_csv_row(row).encode() for row in rows)
