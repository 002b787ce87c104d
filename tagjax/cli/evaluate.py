"""`tagjax evaluate`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import (
    Cleaning,
    Cold,
    Columns,
    Data,
    Devices,
    EncoderArguments,
    Json,
    parse_settings,
)
from tagjax.cli.terminal import print_line, print_table, show_progress
from tagjax.errors import TagjaxError

if TYPE_CHECKING:
    from tagjax.evaluation.comparison import Comparison
    from tagjax.tagging.tagger import Tagger


def evaluate(
    data: Data,
    columns: Columns,
    cleaning: Cleaning,
    encoder_arguments: EncoderArguments,
    devices: Devices,
    models: Annotated[
        list[str] | None,
        Option(
            "--model", help="A name or a model file. Repeatable. Default: blend and popularity."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME.KEY=VALUE", help="A model's setting. Repeatable."),
    ] = None,
    ks: Annotated[
        list[int] | None,
        Option("-k", help="A cut-off. Repeatable; the first ranks the models. Default: 5, 10."),
    ] = None,
    cold: Cold = False,
    seeds: Annotated[int, Option(min=1, help="The number of splits.")] = 1,
    tune: Annotated[
        int, Option(min=0, metavar="FITS", help="Tune each model inside each split.")
    ] = 0,
    group_column: Annotated[
        str | None, Option(help="Keep each group on one side of the split.")
    ] = None,
    time_column: Annotated[str | None, Option(help="Test on the newest items.")] = None,
    test: Annotated[
        list[str] | None, Option(metavar="FILE", help="Test on this file's items.")
    ] = None,
    output_format: Annotated[
        Literal["table", "json", "csv", "markdown", "latex"], Option("--format")
    ] = "table",
    as_json: Json = False,
    plot: Annotated[
        Path | None, Option(help="Draw metrics against K, and learning curves.")
    ] = None,
) -> None:
    """Compare models on held-out items.

    Example: tagjax evaluate sample --model ease --model knn --seeds 3
    """
    import tagjax
    from tagjax.evaluation.partition import append_test_items
    from tagjax.models.registry import DEFAULT_MODEL

    if test and (group_column or time_column):
        raise TagjaxError("--test defines the split. Omit --group-column and --time-column.")
    if plot:
        from tagjax.evaluation.plots import check_plot_path

        check_plot_path(plot)
    enable_compilation_cache()
    mesh = devices.create_mesh()
    settings_by_model = _group_settings(parse_settings(settings), models or [DEFAULT_MODEL])
    taggers = _load_model_files(models or [], encoder_arguments.embedder)
    choices = {name: taggers.get(name, name) for name in models} if models and taggers else models
    # Trained models read the items with the columns and separators of their training files.
    has_only_taggers = taggers and len(taggers) == len(choices or ())
    if has_only_taggers:
        encoder_arguments.embedder = None  # it only located their embedder
    options = encoder_arguments.load()
    schema = next(iter(taggers.values())).input_schema if has_only_taggers else options.input_schema
    items = columns.load(
        data, group_column=group_column, time_column=time_column, input_schema=schema
    )
    overlap = None
    if test:
        items, overlap = append_test_items(items, columns.load(test, input_schema=schema))
    with show_progress(mesh=mesh) as run:
        comparison = tagjax.evaluate(
            cleaning.apply(items),
            choices,
            seeds=seeds,
            ks=ks or (5, 10),
            cold=cold,
            settings=settings_by_model,
            tune=tune,
            run=run,
            **vars(options),
        )
    if devices.process:
        return
    comparison.about["overlap"] = overlap
    if as_json or output_format != "table":
        typer.echo(comparison.to_text("json" if as_json else output_format), nl=False)
    else:
        _print_tables(comparison)
    if plot:
        comparison.plot(plot)


def _load_model_files(names: list[str], embedder: str | None) -> dict[str, "Tagger"]:
    """A model's name takes precedence over a file of the same name.

    If all names are files, `embedder` locates their embedder; otherwise it is for training.
    """
    import tagjax
    from tagjax.models.registry import MODELS

    paths = [name for name in names if os.path.isfile(name) and name not in MODELS]
    location = embedder if len(paths) == len(names) else None
    return {path: tagjax.load(path, location) for path in paths}


def _group_settings(settings: dict[str, Any], models: list[str]) -> dict[str, dict[str, Any]]:
    settings_by_model: dict[str, dict[str, Any]] = {}
    for path, value in settings.items():
        name, _, key = path.rpartition(".")
        if not name and len(models) > 1:
            raise TagjaxError(f"Say which model gets {key}, as in --set {models[0]}.{key}={value}.")
        settings_by_model.setdefault(name or models[0], {})[key] = value
    return settings_by_model


def _print_tables(comparison: "Comparison") -> None:
    from tagjax.evaluation.metrics import RECALL_NOTE

    k = comparison.about["ks"][0]
    print_line(comparison.format_caption())
    print_table(comparison.build_main_table())
    print_line()
    print_line(RECALL_NOTE)
    print_table(comparison.build_extra_table())
    print_line()
    print_line(
        f"At K = {k}: the fraction of tags ever suggested, and recall on common and rare tags"
    )
    print_table(comparison.build_cost_table())
    if not comparison.about["cold"]:
        print_line()
        print_line(f"Recall@{k} by the number of known tags")
        print_table(comparison.build_known_tags_table())
