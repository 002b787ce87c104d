"""`tagjax audit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import Columns, Data, Seed
from tagjax.cli.review import print_apply_command
from tagjax.cli.terminal import print_to_stderr, show_progress
from tagjax.errors import format_count
from tagjax.io.files import is_standard_output


def audit(
    data: Data,
    output: Annotated[
        Path, Option("--output", "-o", help="The change list to write: .csv, .xlsx or -.")
    ],
    columns: Columns,
    min_score: Annotated[
        float, Option(min=0, max=1, help="Omit changes with a lower confidence.")
    ] = 0.25,
    language: Annotated[
        str | None, Option(metavar="CODE", help="The language of the text, such as de.")
    ] = None,
    embedder: Annotated[
        str | None,
        Option(metavar="NAME_OR_DIRECTORY", help="A pretrained model that compares meanings."),
    ] = None,
    seed: Seed = 0,
) -> None:
    """List doubtful tags and likely synonyms, for a person to accept or reject.

    Example: tagjax audit items.csv -o changes.xlsx
    """
    import tagjax
    from tagjax.tagging.changes import check_change_list_path

    check_change_list_path(output, data)
    enable_compilation_cache()
    items = columns.load(data)
    with show_progress() as run:
        changes = tagjax.audit(items, None, min_score, language, embedder, seed, run)
    tagjax.write_changes(output, changes, inputs=data)
    if is_standard_output(output):
        return
    rename_count = sum(change.action == "rename" for change in changes)
    print_to_stderr(
        f"Wrote {output}, with {format_count(len(changes) - rename_count, 'doubtful tag')} and "
        f"{format_count(rename_count, 'likely synonym')}."
    )
    if not changes:
        print_to_stderr("A lower --min-score lists less confident changes.")
    elif len(data) == 1:
        print_apply_command(output, data[0], columns, items)
