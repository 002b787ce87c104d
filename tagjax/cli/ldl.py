"""`tagjax ldl`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import Json, Seed, Settings, parse_settings
from tagjax.cli.output import check_results_path, write_results
from tagjax.cli.terminal import (
    DownloadBar,
    print_json,
    print_line,
    print_table,
    print_to_stderr,
    show_progress,
)
from tagjax.errors import TagjaxError, format_count
from tagjax.io.files import (
    MODEL,
    check_distinct_outputs,
    check_output_path,
    is_file_of_kind,
    is_standard_output,
)

if TYPE_CHECKING:
    import numpy as np

    from tagjax.distributions import Learner, Predictor, System

_DEFAULT_LEARNER = "kernel"
_HIGHER_IS_BETTER = ("cosine", "intersection")


def ldl(
    data: Annotated[
        str, Argument(help="A .mat, .npz or table, a name such as SJAFFE, or a file from --save.")
    ],
    model: Annotated[str | None, Option(help="kernel (the default), maxent, knn or mean.")] = None,
    settings: Settings = None,
    label_column: Annotated[
        list[str] | None, Option(help="A label's column. Repeatable. Default: those that sum to 1.")
    ] = None,
    normalise: Annotated[
        bool, Option("--normalise", help="Divide each row of degrees, or counts, by its sum.")
    ] = False,
    encoding: Annotated[str | None, Option(help="Of text files. Default: detected.")] = None,
    folds: Annotated[int, Option(min=2, help="The number of cross-validation folds.")] = 10,
    model_path: Annotated[
        Path | None, Option("--save", metavar="MODEL", help="Fit on all rows, and save the model.")
    ] = None,
    input_path: Annotated[
        str | None, Option("--input", metavar="FILE", help="Predict for the rows of this file.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="For --input: a .jsonl or .csv file to write.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Learn label distributions: cross-validate, save a model, or predict for new rows.

    Example: tagjax ldl SJAFFE --model maxent
    """
    is_saved_model = is_file_of_kind(data, MODEL)
    if is_saved_model and not input_path:
        raise TagjaxError(f"{data} is a saved model. Name the rows to predict for with --input.")
    if is_saved_model and (model or settings or label_column or normalise or model_path):
        raise TagjaxError(
            f"{data} is a saved model, so --model, --set, --label-column, --normalise and --save "
            "do not apply."
        )
    _check_outputs(data, input_path, output, model_path)
    from tagjax import distributions
    from tagjax.distributions.reader import read_features

    enable_compilation_cache()
    if is_saved_model and input_path:
        predictor = distributions.load(data)
        ids, features = read_features(input_path, predictor.feature_names, encoding)
        return _write_predictions(predictor, ids, features, output, [data, input_path])

    learner_name = model or _DEFAULT_LEARNER
    learner = distributions.LEARNERS.resolve(learner_name, parse_settings(settings))
    system = distributions.read(data, label_column or (), normalise, DownloadBar(), encoding)
    if not (input_path or model_path):
        return _print_cross_validation(system, learner_name, learner, folds, seed, as_json)

    # The input is read first, so that an error in it does not waste the fit.
    new_rows = read_features(input_path, system.feature_names, encoding) if input_path else None
    predictor = distributions.train(system, learner, seed)
    if model_path:
        predictor.save(model_path, inputs=[data])
        row_count = format_count(len(system), "row")
        print_to_stderr(f"Saved {learner_name}, fitted on {row_count}, to {model_path}.")
    if new_rows and input_path:
        _write_predictions(predictor, *new_rows, output, [data, input_path])


def _check_outputs(
    data: str, input_path: str | None, output: Path | None, model_path: Path | None
) -> None:
    if output and not input_path:
        raise TagjaxError(
            "--output needs --input, the rows to predict for. To write a model, use --save."
        )
    inputs = [data, input_path] if input_path else [data]
    if output:
        check_results_path(output, inputs)
    if model_path:
        check_output_path(model_path, inputs, MODEL)
    if input_path:
        check_distinct_outputs(model_path, output or "-")


def _print_cross_validation(
    system: "System", learner_name: str, learner: "Learner", folds: int, seed: int, as_json: bool
) -> None:
    from tagjax.distributions import MEASURES, Mean, cross_validate

    with show_progress() as run:
        results = {
            name: cross_validate(system, instance, folds, seed, run)
            for name, instance in {learner_name: learner, "mean": Mean()}.items()
        }
    if as_json:
        metadata = {"data": system.name, "model": learner_name, "folds": folds, "seed": seed}
        return print_json(metadata | results[learner_name] | {"mean": results["mean"]})
    row_count = format_count(len(system), "row")
    print_line(f"{system.name}: {row_count}, mean ± standard deviation over {folds} folds")
    header = [name + ("↑" if name in _HIGHER_IS_BETTER else "↓") for name in MEASURES]
    rows = [
        [name, *(f"{metrics[key]:.4f} ± {metrics[key + '_std']:.4f}" for key in MEASURES)]
        for name, metrics in results.items()
    ]
    print_table([["model", *header], *rows])


def _write_predictions(
    predictor: "Predictor",
    ids: list[str],
    features: "np.ndarray",
    output: Path | None,
    inputs: list[str],
) -> None:
    labels = predictor.label_names
    predictions = list(zip(ids, predictor.predict(features).tolist(), strict=True))
    records = (
        {"id": row_id, "degrees": dict(zip(labels, degrees, strict=True))}
        for row_id, degrees in predictions
    )
    rows = [["id", *labels], *([row_id, *degrees] for row_id, degrees in predictions)]
    write_results(output, records, rows, inputs)
    if output and not is_standard_output(output):
        print_to_stderr(f"Wrote distributions for {format_count(len(ids), 'row')} to {output}.")
