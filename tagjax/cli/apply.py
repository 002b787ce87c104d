"""`tagjax apply`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import Columns, EmbedderLocation
from tagjax.cli.output import write_csv
from tagjax.cli.terminal import print_table, print_to_stderr, show_progress
from tagjax.errors import TagjaxError, format_count
from tagjax.io.files import (
    MODEL,
    OutputKind,
    check_distinct_outputs,
    check_output_path,
    is_file_of_kind,
    is_standard_output,
)

if TYPE_CHECKING:
    from tagjax.data.encoder import Encoder
    from tagjax.tagging.apply import Added

_ADDED_TAGS = OutputKind("a list of added tags", rb"(\xef\xbb\xbf)?id,tag,score\b", (".csv",))
_ACTION_VERBS = {"add": "added", "remove": "removed", "rename": "renamed"}


def apply(
    source: Annotated[
        str, Argument(metavar="MODEL|CHANGES", help="A model file, or a change list.")
    ],
    file: Annotated[str, Argument(help="The items to tag. It is never changed.")],
    output: Annotated[Path, Option("--output", "-o", help="The copy to write, or -.")],
    columns: Columns,
    untagged_only: Annotated[
        bool, Option("--untagged-only", help="Tag only items that have no tag (the default).")
    ] = False,
    all_items: Annotated[bool, Option("--all-items", help="Also complete tagged items.")] = False,
    precision: Annotated[
        float | None,
        Option(metavar="P", help="The fraction of added tags that should be right. Default: 0.75."),
    ] = None,
    min_score: Annotated[
        float | None, Option(help="The minimum probability, in place of --precision.")
    ] = None,
    max_tags: Annotated[
        int | None, Option(min=1, help="The maximum number of tags to add to an item. Default: 3.")
    ] = None,
    added: Annotated[
        Path | None, Option(help="Write the list of added tags here as CSV instead of printing it.")
    ] = None,
    embedder: EmbedderLocation = None,
) -> None:
    """Copy a file with a model's confident tags added, or with a change list carried out.

    Example: tagjax apply items.tagjax items.csv -o tagged.csv
    """
    if not (is_file_of_kind(source, MODEL) or source.endswith(".tagjax")):
        model_options = (precision, min_score, max_tags, added, embedder)
        if untagged_only or all_items or any(value is not None for value in model_options):
            raise TagjaxError(
                f"{source} is not a model file, and a change list takes none of --untagged-only, "
                "--all-items, --precision, --min-score, --max-tags, --added and --embedder."
            )
        _apply_change_list(source, file, output, columns)
        return
    if untagged_only and all_items:
        raise TagjaxError("--untagged-only and --all-items contradict each other. Give only one.")
    check_output_path(output, [source, file])
    check_distinct_outputs(output, added)
    if added:
        check_output_path(added, [source, file], _ADDED_TAGS)
    import tagjax

    enable_compilation_cache()
    tagger = tagjax.load(source, embedder)
    with show_progress() as run:
        added_tags = tagjax.apply(
            tagger,
            file,
            output,
            max_tags=max_tags or 3,
            min_score=min_score,
            untagged_only=not all_items,
            run=run,
            precision=precision,
            **vars(columns),
        )
    if added or (added_tags and not is_standard_output(output)):
        _list_added_tags(added_tags, tagger.encoder, added, file)
    print_to_stderr(f"Wrote {output}, with {format_count(len(added_tags), 'tag')} added.")


def _apply_change_list(changes: str, file: str, output: Path, columns: Columns) -> None:
    from tagjax.tagging.changes import apply_changes

    applied = apply_changes(changes, file, output, **vars(columns))
    counts = Counter(change.action for change in applied)
    summary = ", ".join(
        f"{format_count(count, 'tag')} {_ACTION_VERBS[action]}" for action, count in counts.items()
    )
    print_to_stderr(f"Wrote {output}, with {summary or 'no change'}.")


def _list_added_tags(
    added_tags: Sequence["Added"], encoder: "Encoder", output: Path | None, file: str
) -> None:
    rows: list[list[Any]] = [["id", "tag", "score"]]
    for item_id, tag, score in added_tags:
        rows.append([item_id, tag, round(score, 4) if output else f"{score:.2f}"])
    names = encoder.get_display_names()
    has_names = names is not None and names != encoder.tag_names
    if names is not None and has_names:
        tag_ids = encoder.find_tag_ids([added.tag for added in added_tags]).tolist()
        for row, name in zip(rows, ["name", *(names[i] for i in tag_ids)], strict=True):
            row.append(name)
    if output:
        write_csv(output, rows, [file], _ADDED_TAGS)
    else:
        print_table(rows, text_column_count=4 if has_names else 2)
