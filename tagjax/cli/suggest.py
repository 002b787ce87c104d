"""`tagjax suggest`."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import Columns, Devices, EmbedderLocation, Json, ModelFile
from tagjax.cli.output import write_results
from tagjax.cli.terminal import print_json, print_line, print_table, print_to_stderr, show_progress
from tagjax.errors import TagjaxError, format_count
from tagjax.io.files import SUGGESTIONS, check_output_path, is_standard_output

if TYPE_CHECKING:
    from tagjax.tagging.results import Result


def suggest(
    model: ModelFile,
    columns: Columns,
    devices: Devices,
    tags: Annotated[
        list[str] | None, Option(metavar="A,B", help="The tags that the item has.")
    ] = None,
    title: Annotated[str | None, Option(help="The item's title.")] = None,
    text: Annotated[str | None, Option(help="The item's text.")] = None,
    label: Annotated[str | None, Option(help="The item's category, if known.")] = None,
    inputs: Annotated[
        list[str] | None,
        Option("--input", metavar="FILE", help="Suggest for every item in it. Repeatable."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="For --input: a .jsonl or .csv file, or -.")
    ] = None,
    k: Annotated[int, Option("-k", min=1, help="How many tags to suggest.")] = 5,
    min_score: Annotated[float | None, Option(help="Omit tags that score less.")] = None,
    explain: Annotated[
        bool, Option("--explain", help="List the tags, words and similar items behind each tag.")
    ] = False,
    language: Annotated[
        str | None, Option(metavar="CODE", help="Show the vocabulary's labels in this language.")
    ] = None,
    as_json: Json = False,
    embedder: EmbedderLocation = None,
) -> None:
    """Suggest tags for one item, or for a file of them.

    Example: tagjax suggest items.tagjax --tags "bread,yeast"
    """
    if inputs and any(value is not None for value in (tags, title, text, label)):
        raise TagjaxError(
            "Give either --input, or one item with --tags, --title, --text and --label."
        )
    if output and not inputs:
        raise TagjaxError("--output requires --input. For one item, use --json and redirect it.")
    if inputs:
        check_output_path(output or "-", [model, *inputs], SUGGESTIONS)
    import tagjax

    enable_compilation_cache()
    mesh, tagger = devices.create_mesh(), tagjax.load(model, embedder)
    if not inputs:
        known_tags = ",".join(tags or ())
        result = tagger.suggest(
            known_tags, title, text, label, None, k, explain, min_score, language
        )
        return print_json(result.to_dict()) if as_json else _print_result(result)
    has_names = tagger.encoder.vocabulary is not None
    parts = columns.load_parts(inputs, tagger.input_schema)
    if devices.process is not None or devices.coordinator:
        # All processes must score the same batches, whenever their input arrives.
        parts = iter([columns.load(inputs, input_schema=tagger.input_schema)])
    item_counter = count()
    # A progress bar would be drawn over the lines that are being typed.
    is_typed = "-" in inputs and sys.stdin.isatty()
    with nullcontext(tagjax.Run(mesh=mesh)) if is_typed else show_progress(mesh=mesh) as run:
        results = tagger.suggest_all(parts, k, explain, min_score, run, language)
        results = (result for result, _ in zip(results, item_counter, strict=False))
        if devices.process:
            deque(results, maxlen=0)  # every process computes; only process 0 writes
            return
        records = (result.to_dict() for result in results)
        rank_count = min(k, len(tagger.encoder.tag_names))
        rows = _generate_csv_rows(results, rank_count, has_names, explain)
        write_results(output, records, rows, inputs, SUGGESTIONS)
    if output and not is_standard_output(output):
        items = format_count(next(item_counter), "item")
        print_to_stderr(f"Wrote suggestions for {items} to {output}.")


def _print_result(result: "Result") -> None:
    if result.label:
        print_line(f"Label: {result.label}")
    rows = [["tag", "score"], *([tag, f"{score:.4f}"] for tag, score in result)]
    if any(suggestion.name != suggestion.tag for suggestion in result):
        names = ["name", *(suggestion.name for suggestion in result)]
        rows = [[tag, name, score] for (tag, score), name in zip(rows, names, strict=True)]
    if result.because is not None:
        reasons = ["because of", *(_format_reasons(result, tag) for tag in result.tags)]
        rows = [[*row, reason] for row, reason in zip(rows, reasons, strict=True)]
    print_table(rows, text_column_count=4)


def _generate_csv_rows(
    results: Iterable["Result"], k: int, has_names: bool, explain: bool
) -> Iterator[Sequence[object]]:
    fields = ["tag", *["name"] * has_names, "score", *["because"] * explain]
    header = ["id", "label", "basis"]
    header += [f"{field}_{rank}" for rank in range(1, k + 1) for field in fields]
    yield header
    for result in results:
        cells: list[object] = [result.id, result.label, "+".join(result.basis)]
        for suggestion in result:
            cells += [suggestion.tag, *[suggestion.name] * has_names, round(suggestion.score, 6)]
            if explain:
                cells.append(_format_reasons(result, suggestion.tag))
        yield cells + [""] * (len(header) - len(cells))


def _format_reasons(result: "Result", tag: str) -> str:
    names_by_kind: dict[str, list[str]] = {}
    for reason in (result.because or {})[tag]:
        names_by_kind.setdefault(reason.kind, []).append(result.get_reason_name(reason))
    return "; ".join(f"{kind}s {', '.join(names)}" for kind, names in names_by_kind.items())
