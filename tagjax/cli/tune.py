"""`tagjax tune`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import (
    Cleaning,
    Cold,
    Columns,
    Data,
    EncoderArguments,
    Json,
    Seed,
    Settings,
    parse_settings,
)
from tagjax.cli.terminal import print_json, print_line, print_to_stderr, show_progress
from tagjax.errors import TagjaxError

if TYPE_CHECKING:
    from tagjax.core.model import Space


def tune(
    data: Data,
    model: Annotated[str, Option(help="The model whose settings are searched.")],
    columns: Columns,
    cleaning: Cleaning,
    encoder_arguments: EncoderArguments,
    budget: Annotated[int, Option(min=1, help="The maximum number of fits.")] = 12,
    settings: Settings = None,
    space: Annotated[
        list[str] | None,
        Option(metavar="KEY=V1,V2", help="Values to try, in place of the model's own. Repeatable."),
    ] = None,
    metric: Annotated[
        str | None, Option(help="Such as ndcg@10. Default: Recall@5 + NDCG@5 + label accuracy.")
    ] = None,
    cold: Cold = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Search a model's settings on validation items, and print them as train takes them.

    Example: tagjax tune sample --model knn
    """
    import tagjax

    enable_compilation_cache()
    fixed = parse_settings(settings)
    search_space = _parse_space(space) if space else None
    options = encoder_arguments.load()
    items = cleaning.apply(columns.load(data, input_schema=options.input_schema))
    with show_progress() as run:
        tuning = tagjax.tune(
            items, model, budget, seed, cold, run, fixed, search_space, metric, **vars(options)
        )
    selected = fixed | tuning.settings
    if as_json:
        trials = [{"settings": values, **metrics} for values, metrics in tuning.trials]
        result = {"model": model, "settings": selected, "improved": tuning.improved}
        return print_json(result | {"trials": trials})
    for values, metrics in tuning.trials:
        assignments = "  ".join(_format_assignments(values))
        print_to_stderr(f"{_format_metrics(metrics, metric)}  {assignments}")
    if not tuning.improved:
        print_to_stderr("No change beat the first trial by more than noise, so it is kept.")
    print_line(" ".join(f"--set {assignment}" for assignment in _format_assignments(selected)))


def _parse_space(assignments: list[str]) -> "Space":
    space: Space = {}
    for assignment in assignments:
        key, _, values = assignment.partition("=")
        if not values.strip():
            raise TagjaxError(f"--space takes KEY=VALUES, as in noise=0.4,0.6, not {assignment!r}.")
        space[key.strip()] = [*space.get(key.strip(), ()), *map(str.strip, values.split(","))]
    return space


def _format_assignments(settings: dict[str, Any]) -> list[str]:
    from tagjax.core.settings import format_value

    return [f"{key}={format_value(value)}" for key, value in settings.items()]


def _format_metrics(metrics: dict[str, float], objective_name: str | None) -> str:
    if not metrics:
        return "diverged"
    text = f"Recall@5 {metrics['recall@5']:.4f}  NDCG@5 {metrics['ndcg@5']:.4f}"
    return f"{objective_name} {metrics['objective']:.4f}  {text}" if objective_name else text
