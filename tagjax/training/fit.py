"""Hold out validation items, fit, select settings, and refit on all items."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

import jax
import numpy as np

from tagjax.core.keys import create_key
from tagjax.core.model import Info, Model
from tagjax.core.run import Interrupted, Run
from tagjax.core.settings import MissingMethodError
from tagjax.core.types import Params
from tagjax.data.batch import Encoded
from tagjax.data.dataset import Dataset
from tagjax.data.near_duplicates import group_similar_items
from tagjax.data.splits import HeldOut, hold_out, mask_tags
from tagjax.errors import TagjaxError
from tagjax.inference.metrics import compute_selection_score, evaluate_model, evaluate_popularity
from tagjax.inference.scoring import FittedModel
from tagjax.training.loop_settings import LoopSettings

MIN_VALIDATION_ITEMS = 20
_MAX_VALIDATION_ITEMS = 2_000
_TARGET_QUERY_COUNT = 2_000
_MAX_QUERIES_PER_ITEM = 4


@dataclass(frozen=True)
class Quality:
    """The metrics on validation items, measured before any refit.

    Attributes:
        items: the number of validation items.
        cold: whether all of their tags were hidden.
        model: the model's metrics by name, such as "recall@5".
        popularity: the same metrics for the most popular tags.
    """

    items: int
    cold: bool
    model: dict[str, float]
    popularity: dict[str, float]


@dataclass(frozen=True)
class FitResult:
    """The result of `fit_model` or of one of its stages.

    Attributes:
        fitted: the model and its parameters. After a refit, it has the selected settings.
        info: the diagnostics of the first fit.
        quality: the validation metrics; None without validation items.
        trained_on_all: whether the parameters were fitted on all items.
    """

    fitted: FittedModel
    info: Info
    quality: Quality | None
    trained_on_all: bool


def check_usable(model: Model, name: str, data: Dataset, cold: bool = False) -> None:
    """Check that the data has the inputs that a model requires.

    Args:
        model: the model.
        name: its name, for the message.
        data: the training items.
        cold: whether queries will have no known tags.

    Raises:
        TagjaxError: naming the missing input.
    """
    inputs = [kind for kind in model.inputs if kind != "label"]
    usable_inputs = [kind for kind in inputs if not (cold and kind == "tags")]
    if inputs and not usable_inputs:
        raise TagjaxError(
            f"{name} suggests only from known tags, and a cold evaluation reveals none. "
            "Choose a model that reads text or features, such as blend."
        )
    if inputs and not data.inputs.intersection(usable_inputs):
        raise TagjaxError(
            f"{name} needs {' or '.join(usable_inputs)}, and {data.name} has none. Name the column "
            "with --text-column if there is one, or choose a model that uses tags alone, such as "
            "ease."
        )
    if model.needs_labels and not data.label_names:
        raise TagjaxError(
            f"{name} needs a label (category) for some items, and {data.name} has none. Name the "
            "column with --label-column, or choose a model that needs none, such as blend."
        )


def split_validation(
    model: Model, data: Encoded, seed: int, cold: bool = False
) -> tuple[Encoded, HeldOut | None]:
    """Hold out the fraction `model.validation` of the items, and mask some of their tags.

    If there are few validation items, each gives several queries, with different tags masked.

    Args:
        model: the model.
        data: all items.
        seed: the seed of the split.
        cold: whether to mask all tags. It is implied for a model that does not use tags.

    Returns:
        The training items and the validation queries; `data` and None if there are too few items.
    """
    cold = cold or (bool(model.inputs) and "tags" not in model.inputs)
    is_eligible = data.tags_per_item >= (1 if cold else 2)
    eligible_count = int(is_eligible.sum())
    if not model.validation or eligible_count < 5 * MIN_VALIDATION_ITEMS:
        return data, None
    item_count = round(model.validation * eligible_count)
    item_count = min(max(item_count, MIN_VALIDATION_ITEMS), _MAX_VALIDATION_ITEMS)
    rng = np.random.default_rng([seed, 1])
    groups = group_similar_items(data)
    train_rows, validation_rows = hold_out(is_eligible, item_count, groups, rng)
    # Large groups of duplicates, which are never split, can make the requested count unreachable.
    if not MIN_VALIDATION_ITEMS // 2 <= len(validation_rows) <= 2 * item_count:
        return data, None
    queries_per_item = max(_TARGET_QUERY_COUNT // len(validation_rows), 1)
    queries_per_item = 1 if cold else min(queries_per_item, _MAX_QUERIES_PER_ITEM)
    validation = mask_tags(data.take(np.tile(validation_rows, queries_per_item)), rng, cold)
    return data.take(train_rows), replace(validation, draws=queries_per_item)


def fit_model(
    model: Model,
    data: Encoded,
    seed: int,
    run: Run = Run(),
    cold: bool = False,
    measured: bool = True,
    params: Params | None = None,
) -> FitResult:
    """Fit on all but the validation items, and then, if `model.refit`, on all items.

    Args:
        model: the model.
        data: all items.
        seed: the seed of the split and of both fits.
        run: the callbacks, devices and checkpoints.
        cold: whether validation masks all tags.
        measured: if false, a model that selects nothing on validation items is fitted only once,
            on all items.
        params: the parameters from which both fits of a neural model start.

    Returns:
        The final model, with the diagnostics and the quality of the first fit.

    Raises:
        Interrupted: with the best `FittedModel` so far, if `run.should_stop` returns true.
    """
    if params is not None:
        run = replace(run, initial_params=params)
    if type(model).score is Model.score:
        raise MissingMethodError(model, "score(params, batch)")
    stored_fit = None
    if run.checkpoints:
        stored_model = run.checkpoints.open(model, data, seed, run)
        if stored_model.inputs != model.inputs:
            data = data.select_inputs(stored_model.inputs)
        model, stored_fit = stored_model, run.checkpoints.get_validation_fit()
    train_items, validation = data, None
    if measured or model.uses_validation():
        train_items, validation = split_validation(model, data, seed, cold)
    if stored_fit:
        stored_params, metadata = stored_fit
        result = FitResult(
            _create_fitted_model(model, stored_params, train_items),
            metadata["info"],
            Quality(**metadata["quality"]),
            trained_on_all=False,
        )
    else:
        result = fit_with_validation(model, train_items, validation, seed, run)
    result = release_params(result, run)
    return refit_model(result, data, seed, run)


def release_params(first_fit: FitResult, run: Run) -> FitResult:
    """Drop the parameters that a refit will replace, unless an interruption would return them."""
    will_refit = first_fit.fitted.model.refit and not first_fit.trained_on_all
    if not will_refit or run.should_stop or run.checkpoints:
        return first_fit
    return replace(first_fit, fitted=first_fit.fitted._replace(params={}))


def fit_with_validation(
    model: Model, data: Encoded, validation: HeldOut | None, seed: int, run: Run
) -> FitResult:
    """Run the first fit, which selects settings on the validation items, and measure it.

    Args:
        model: the model.
        data: the training items.
        validation: the validation queries. Without them, this fit is the final one.
        seed: the seed of the fit.
        run: the callbacks, devices and checkpoints.

    Returns:
        The result, with the selected settings in `info["chosen"]`.
    """
    fitted, info = _fit_once(model, data, seed, replace(run, validation=validation))
    if validation is None:
        fitted = fitted._replace(model=apply_selected_settings(model, info))
        return FitResult(fitted, info, info.get("quality"), trained_on_all=True)
    quality = Quality(
        items=len(validation) // validation.draws,
        cold=not validation.revealed.any(),
        model=evaluate_model(fitted, validation),
        popularity=evaluate_popularity(fitted.popularity, validation),
    )
    return FitResult(fitted, info, quality, trained_on_all=False)


def refit_model(first_fit: FitResult, data: Encoded, seed: int, run: Run) -> FitResult:
    """Fit on all items with the settings that the first fit selected.

    Args:
        first_fit: the result of `fit_with_validation`.
        data: all items.
        seed: the seed of the fit.
        run: the callbacks, devices and checkpoints.

    Returns:
        The result; `first_fit` itself if it used all items or `model.refit` is false.
    """
    model = first_fit.fitted.model
    if first_fit.trained_on_all or not model.refit:
        return first_fit
    if run.checkpoints and first_fit.quality:
        metadata = {"info": first_fit.info, "quality": asdict(first_fit.quality)}
        run.checkpoints.set_validation_fit(first_fit.fitted.params, metadata)
    selected_model = apply_selected_settings(model, first_fit.info)
    try:
        fitted, _ = _fit_once(selected_model, data, seed, replace(run, needs_diagnostics=False))
    except Interrupted:
        raise Interrupted(first_fit.fitted) from None
    return replace(first_fit, fitted=fitted, trained_on_all=True)


def apply_selected_settings(model: Model, info: Info) -> Model:
    """Return `model` with the settings in `info["chosen"]`, if its fit selected any."""
    return replace(model, **info.get("chosen", {}))


def search_hyperparameter(
    model: Model,
    fit_fn: Callable[[float], Params],
    values: Sequence[float],
    data: Encoded,
    run: Run,
) -> tuple[float, Params]:
    """Select a hyperparameter by hill climbing from the middle of `values`.

    Args:
        model: the model whose `score` is evaluated.
        fit_fn: maps one element of `values` to fitted parameters.
        values: the candidates, in ascending order.
        data: the training items, for the popularity fallback.
        run: supplies `validation`. If that is None, the middle value is returned.

    Returns:
        The selected value and its parameters.
    """
    start_index = best_index = len(values) // 2
    best_params = fit_fn(values[start_index])
    validation = run.validation
    if validation is None or len(values) == 1:
        return values[best_index], best_params
    fitted = _create_fitted_model(model, {}, data)

    def evaluate_params(params: Params) -> float:
        return compute_selection_score(evaluate_model(fitted._replace(params=params), validation))

    best_score, fit_count = evaluate_params(best_params), 1
    for direction in (1, -1):
        while 0 <= best_index + direction < len(values):
            run.report("choosing settings", fit_count, len(values))
            params = fit_fn(values[best_index + direction])
            fit_count += 1
            score = evaluate_params(params)
            if score <= best_score:
                break
            best_index, best_params, best_score = best_index + direction, params, score
        if best_index != start_index:
            break
    return values[best_index], best_params


def _fit_once(model: Model, data: Encoded, seed: int, run: Run) -> tuple[FittedModel, Info]:
    if run.initial_params is not None and not isinstance(model, LoopSettings):
        raise TagjaxError(
            f"{type(model).__name__} is not trained by gradient descent, so it cannot start from "
            "given params."
        )
    try:
        params, info = model.fit(create_key(seed), data, run)
    except Interrupted as interruption:
        raise Interrupted(_create_fitted_model(model, interruption.best, data)) from None
    return _create_fitted_model(model, params, data), info or {}


def _create_fitted_model(model: Model, params: Params, data: Encoded) -> FittedModel:
    return FittedModel(model, *jax.device_put((params, data.compute_popularity())))
