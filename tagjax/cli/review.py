"""`tagjax review`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import Columns, EmbedderLocation, ModelFile
from tagjax.cli.terminal import print_to_stderr, show_progress
from tagjax.errors import format_count
from tagjax.io.files import is_standard_output

if TYPE_CHECKING:
    from tagjax.data.dataset import Dataset


def review(
    model: ModelFile,
    file: Annotated[str, Argument(help="The items to tag. It is never changed.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The change list to write: .csv, .xlsx or -.")
    ],
    columns: Columns,
    max_tags: Annotated[int, Option(min=1, help="The maximum number of tags for an item.")] = 5,
    min_score: Annotated[
        float | None, Option(help="Omit tags that score less. Default: 0.1 for probabilities.")
    ] = None,
    untagged_only: Annotated[
        bool, Option("--untagged-only", help="Skip the items that have a tag.")
    ] = False,
    embedder: EmbedderLocation = None,
) -> None:
    """Write proposed tags with their reasons, for a person to accept or reject.

    Example: tagjax review items.tagjax new.csv -o changes.xlsx
    """
    import tagjax
    from tagjax.tagging.changes import check_change_list_path

    check_change_list_path(output, [model, file])
    enable_compilation_cache()
    tagger = tagjax.load(model, embedder)
    items = columns.load([file], input_schema=tagger.input_schema)
    with show_progress() as run:
        changes = tagjax.review(tagger, items, None, max_tags, min_score, untagged_only, run)
    tagjax.write_changes(output, changes, inputs=[file])
    if is_standard_output(output):
        return
    item_count = len({change.id for change in changes})
    print_to_stderr(
        f"Wrote {output}, with {format_count(len(changes), 'proposed tag')} for {item_count:,} of "
        f"{format_count(len(items), 'item')}."
    )
    if not changes:
        print_to_stderr("A lower --min-score lists less confident tags.")
    else:
        print_apply_command(output, file, columns, items)


def print_apply_command(output: Path, file: str, columns: Columns, items: "Dataset") -> None:
    """Print the command that carries out the change list `output`, if `file` is a path."""
    if Path(file).exists():
        copy = f"tagged-{Path(file).resolve().name}"
        command = ["tagjax", "apply", str(output), file, "-o", copy]
        print_to_stderr("Write yes or no in its accept column, and then run:")
        print_to_stderr("  " + shlex.join(command + _list_apply_options(columns, items)))


def _list_apply_options(columns: Columns, items: "Dataset") -> list[str]:
    """`apply` has no model that recalls the training file's columns, so unusual ones are named."""
    options = dict(vars(columns))
    for role in ("id", "tags"):
        headers = items.readings[0].columns.get(role, [])
        if len(headers) == 1 and headers[0].lower() != role and not options[f"{role}_column"]:
            options[f"{role}_column"] = headers[0]
    arguments = []
    for name, value in options.items():
        for entry in [value] if isinstance(value, str) else value or ():
            arguments += [f"--{name.replace('_', '-')}", entry]
    return arguments
