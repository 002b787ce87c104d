"""`tagjax learn`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import Cleaning, Columns, EmbedderLocation, ModelFile, Seed
from tagjax.cli.quality import print_quality
from tagjax.cli.terminal import print_line, show_progress
from tagjax.errors import TagjaxError, format_count
from tagjax.io.files import MODEL, check_output_path, is_standard_output

if TYPE_CHECKING:
    from tagjax.tagging.tagger import Tagger


def learn(
    model: ModelFile,
    data: Annotated[
        list[str], Argument(metavar="DATA...", help="Files of tagged items, or one change list.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", help="The model file to write. It may be MODEL.")
    ],
    columns: Columns,
    cleaning: Cleaning,
    items_file: Annotated[
        str | None,
        Option("--input", metavar="FILE", help="The items that the change list refers to."),
    ] = None,
    embedder: EmbedderLocation = None,
    seed: Seed = 0,
) -> None:
    """Teach a blend model new items, or the decisions in a change list.

    Example: tagjax learn items.tagjax changes.csv --input new.csv -o items.tagjax
    """
    output = output.expanduser()
    inputs = [*data, *filter(None, [items_file])]
    check_output_path(output, [*inputs, *cleaning.files], MODEL)
    to_stdout = is_standard_output(output)
    if to_stdout and sys.stdout.isatty():
        raise TagjaxError("A model file is binary. Redirect standard output, or name a file.")

    from tagjax.tagging import learn as learning
    from tagjax.tagging.learning.inputs import find_decisions
    from tagjax.tagging.tagger import read_tagger

    enable_compilation_cache()
    tagger = read_tagger(model, embedder)
    learning.check_learnable(tagger)
    decisions = find_decisions(data, has_items=items_file is not None)
    sources = data if decisions is None else inputs[len(data) :]
    items = None
    if sources:
        items = cleaning.apply(columns.load(sources, input_schema=tagger.input_schema))
    arguments: tuple[Any, Any] = (items, None) if decisions is None else (decisions, items)
    with show_progress() as run:
        tagger = learning.learn(tagger, *arguments, seed, run)
    # A copy is no more readable than the model; a replaced file passes on its own mode.
    is_replaced = not to_stdout and output.exists() and output.samefile(model.expanduser())
    tagger.save(output, inputs if is_replaced else [*inputs, model])
    with redirect_stdout(sys.stderr if to_stdout else sys.stdout):
        _print_summary(tagger, output)


def _print_summary(tagger: "Tagger", output: Path) -> None:
    report = tagger.info["learning"]
    added = format_count(report.added_count, "item")
    print_line(f"Saved {output}, with {added} added and {report.updated_count:,} updated.")
    if report.new_tag_count:
        print_line(f"{format_count(report.new_tag_count, 'tag')} had no example before.")
    if report.rejection_count:
        print_line(f"The model holds {format_count(report.rejection_count, 'rejection')} in all.")
    if report.is_refit:
        print_line("The whole model was fitted again.")
        print_quality(tagger)
