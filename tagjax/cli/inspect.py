"""`tagjax inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tagjax.cli.options import Cleaning, Columns, Data, Json
from tagjax.cli.terminal import print_json, print_line, print_table
from tagjax.errors import format_count


def inspect(
    data: Data,
    columns: Columns,
    cleaning: Cleaning,
    as_json: Json = False,
    plot: Annotated[Path | None, Option(help="Draw the tag frequencies.")] = None,
) -> None:
    """Show how data is read, and what is in it.

    Example: tagjax inspect items.csv
    """
    from tagjax.data.overview import summarize_dataset

    items = cleaning.apply(columns.load(data, quiet=True))
    summary = summarize_dataset(items)
    if plot:
        from tagjax.evaluation.plots import plot_frequencies

        plot_frequencies(items.tag_names, items.items_per_tag, items.name, plot)
    if as_json:
        return print_json(summary)
    for report in items.readings:
        print_line(report.summary())
        print_line(f"  unused columns: {', '.join(report.unused) or 'none'}")
    print_line(f"{items.summary()}; {format_count(summary['untagged'], 'item')} untagged")
    print_line()
    keys = [key for key in ("id", "title", "text", "label") if key in summary["first_items"][0]]
    rows = [
        [*(_truncate_text(item[key]) for key in keys), _truncate_text(" · ".join(item["tags"]), 70)]
        for item in summary["first_items"]
    ]
    print_table([[*keys, "tags"], *rows], text_column_count=len(keys) + 1)
    print_line()
    print_table(
        [["commonest tags", "items"], *([tag, f"{n:,}"] for tag, n in summary["commonest"].items())]
    )
    if summary["likely_duplicates"]:
        print_line()
        print_line("Likely spellings of one tag (--aliases merges them):")
        for spellings in summary["likely_duplicates"]:
            print_line("  " + " · ".join(f"{tag} ({count:,})" for tag, count in spellings.items()))


def _truncate_text(text: str, max_length: int = 30) -> str:
    text = " ".join(text.split())
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
