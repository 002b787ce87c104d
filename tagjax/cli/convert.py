"""`tagjax convert`."""

from typing import Annotated

from typer import Option

from tagjax.cli.options import Cleaning, Columns, Data
from tagjax.cli.terminal import print_to_stderr


def convert(
    data: Data,
    output: Annotated[
        str, Option("--output", "-o", help="A .jsonl file, or - for standard output.")
    ],
    columns: Columns,
    cleaning: Cleaning,
) -> None:
    """Write the items, as they are read, as JSON Lines.

    Example: tagjax convert library.bib -o items.jsonl
    """
    from tagjax.datasets.convert import PLAIN_FORM, write_plain_form
    from tagjax.io.files import FilePath, check_output_path

    inputs: list[FilePath] = [*data, *cleaning.files]
    check_output_path(output, inputs, PLAIN_FORM)
    items = cleaning.apply(columns.load(data))
    write_plain_form(items, output, inputs)
    print_to_stderr(f"Converted {items.summary()}")
