"""Coordinate search over a model's settings, on validation items."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tagjax.core.model import Model, Space
from tagjax.core.run import Run
from tagjax.data.batch import Encoded
from tagjax.data.encoder import Encoder
from tagjax.datasets.resolve import resolve_dataset
from tagjax.errors import DivergenceError, TagjaxError
from tagjax.evaluation.metrics import Metric
from tagjax.evaluation.objective import Objective
from tagjax.evaluation.partition import partition
from tagjax.models.registry import MODELS
from tagjax.tagging.encoder_options import EncoderOptions
from tagjax.training import fit
from tagjax.training.fit import FitResult

DEFAULT_BUDGET = 12


@dataclass(frozen=True)
class Tuning:
    """The result of `tune`.

    Attributes:
        model: the model with the selected settings, ready for `tagjax.train`.
        settings: the selected value of each setting that was searched.
        trials: the settings and validation metrics of each fit, in order. "objective" is the value
            that was maximized. The metrics of a fit that diverged are empty.
        improved: whether a change beat the initial settings by more than noise.
    """

    model: Model
    settings: dict[str, Any]
    trials: list[tuple[dict[str, Any], dict[str, float]]]
    improved: bool


class _Candidate(NamedTuple):
    settings: dict[str, Any]
    item_scores: np.ndarray
    result: FitResult


def tune(
    data: Any,
    model: str | type[Model] | Model,
    budget: int = DEFAULT_BUDGET,
    seed: int = 0,
    cold: bool = False,
    run: Run = Run(),
    settings: Mapping[str, Any] | None = None,
    space: Space | None = None,
    metric: str | Metric | None = None,
    vocabulary: Any = None,
    language: str | None = None,
    embedder: Any = None,
) -> Tuning:
    """Search a model's settings, and keep the initial ones unless a change is significantly better.

    The test items of `evaluate` at the same seed are excluded first, and never used.

    Args:
        data: a Dataset, a data set's name, or anything that `tagjax.read` takes.
        model: a name, a class or an instance. The search starts from its settings.
        budget: the maximum number of fits.
        seed: selects the test items, the validation items and the initialization.
        cold: hide every tag, and predict from text or features.
        run: the progress callback and devices. It must have no `checkpoints`.
        settings: settings to fix. They are not searched.
        space: the values to try for each setting, in place of the model's own `space`.
        metric: what to maximize: a name such as "ndcg@10" or "accuracy", or a function of
            `RankedTags` with five ranks. The default is Recall@5 + NDCG@5 + label accuracy.
        vocabulary: the allowed tags, as for `tagjax.train`. Other tags are dropped.
        language: the code of the text's language.
        embedder: a pretrained text model, as for `tagjax.train`.

    Returns:
        The selected model and every trial.
    """
    reject_checkpoints(run, "tune")
    model = MODELS.resolve(model, settings)
    name = MODELS.get_name(model)
    space = get_free_space(model, settings) if space is None else _parse_space(model, space)
    if not space:
        raise TagjaxError(f"{name} has no settings left to tune. Train it as it is.")
    for key in space.keys() & (settings or {}).keys():
        raise TagjaxError(f"{key} is both fixed and in the search space. Remove one of the two.")
    options = EncoderOptions.resolve(vocabulary, language, embedder)
    options.check_models({name: model})
    data = options.match_tags(resolve_dataset(data, input_schema=options.input_schema))
    fit.check_usable(model, name, data, cold)
    train, _ = partition(data, seed)
    encoder, encoded = options.fit_encoder(
        train, model.inputs, model.suggests_unused_tags, run.report
    )
    tuning, _ = search_settings(model, space, encoded, budget, seed, cold, run, metric, encoder)
    return tuning


def reject_checkpoints(run: Run, caller: str) -> None:
    """Raise a `TagjaxError` if `run` has checkpoints, which hold one fit and not several."""
    if run.checkpoints is not None:
        raise TagjaxError(
            f"{caller} does not support Run(checkpoints=...), which stores a single training. "
            "Remove it. tagjax.run_experiment stores each finished fit and resumes from those."
        )


def get_free_space(model: Model, fixed: Mapping[str, Any] | None) -> Space:
    """Return the model's `space` without the settings that `fixed` sets by name or by preset."""
    fixed_names = set(fixed or ())
    if fixed and "preset" in fixed:
        fixed_names.update(model.presets[fixed["preset"]])
    return {key: values for key, values in model.space.items() if key not in fixed_names}


def search_settings(
    model: Model,
    space: Space,
    data: Encoded,
    budget: int,
    seed: int,
    cold: bool,
    run: Run,
    metric: str | Metric | None = None,
    encoder: Encoder | None = None,
) -> tuple[Tuning, FitResult]:
    """Change one setting of the best trial so far at a time, trying each value at most once.

    Args:
        model: the initial settings.
        space: the values to try for each setting.
        budget: the maximum number of fits.
        seed: the seed of the validation split and of each fit.
        cold: whether validation hides all tags.
        run: the progress callback and devices.
        metric: what to maximize, as for `tune`.
        data: the training items, from which validation items are held out.
        encoder: supplies tag names to a user's metric.

    Returns:
        The result, and the selected trial's fit, which `refit_model` completes.
    """
    if budget < 1:
        raise TagjaxError(f"The budget must be at least 1 fit, not {budget}.")
    train, validation = fit.split_validation(model, data, seed, cold)
    if validation is None:
        raise TagjaxError(
            f"Tuning needs validation items: at least {5 * fit.MIN_VALIDATION_ITEMS} "
            "tagged training items, and the setting validation above 0."
        )
    objective = Objective(metric, train, validation, encoder.tag_names if encoder else [])
    trials: list[tuple[dict[str, Any], dict[str, float]]] = []

    def try_settings(settings: dict[str, Any]) -> _Candidate | None:
        run.report("tuning", len(trials), budget)
        try:
            result = fit.fit_with_validation(
                replace(model, **settings), train, validation, seed, run
            )
            item_scores = objective.score_items(result.fitted)
        except DivergenceError:
            trials.append((settings, {}))
            return None
        assert result.quality
        # A setting of None is selected by the fit, and the search continues from that value.
        chosen = result.info.get("chosen", {})
        settings = {key: chosen.get(key) if v is None else v for key, v in settings.items()}
        trials.append((settings, result.quality.model | {"objective": float(item_scores.mean())}))
        return _Candidate(settings, item_scores, fit.release_params(result, run))

    initial = best = selected = try_settings({key: model.get_settings()[key] for key in space})
    initial_settings = trials[0][0]
    comparison_count = min(budget - 1, len(list(_list_moves(initial_settings, space, trials))))
    while len(trials) < budget:
        origin = best.settings if best else initial_settings
        settings = next(_list_moves(origin, space, trials), None)
        if settings is None:
            break
        candidate = try_settings(settings)
        if candidate is None or not _has_higher_score(candidate, selected):
            continue
        if _has_higher_score(candidate, best):
            best = candidate
        if initial is None or objective.is_significant_gain(
            candidate.item_scores - initial.item_scores, comparison_count
        ):
            selected = candidate
    if selected is None:
        raise DivergenceError("Training diverged in every trial. Lower the learning rate.")
    tuned_model = replace(model, **selected.settings)
    return Tuning(tuned_model, selected.settings, trials, selected is not initial), selected.result


def _has_higher_score(candidate: _Candidate, other: _Candidate | None) -> bool:
    return other is None or candidate.item_scores.mean() > other.item_scores.mean()


def _list_moves(
    origin: dict[str, Any], space: Space, trials: list[tuple[dict[str, Any], dict[str, float]]]
) -> Iterator[dict[str, Any]]:
    """Yield `origin` with one setting changed to a value that no trial has had.

    The settings take turns, so that a small budget reaches all of them. Within a setting, nearer
    values come first, and a later value before an earlier one.
    """
    moves = []
    for key, values in space.items():
        tried_values = {settings[key] for settings, _ in trials}
        origin_index = list(values).index(origin[key]) if origin[key] in values else -1
        for index, value in enumerate(values):
            if value not in tried_values:
                priority = (len(tried_values), abs(index - origin_index), index < origin_index)
                moves.append((priority, origin | {key: value}))
    return (settings for _, settings in sorted(moves, key=lambda move: move[0]))


def _parse_space(model: Model, space: Space) -> Space:
    """Validate every value before the first fit, and parse strings as `--set` does."""
    parsed: Space = {}
    for key, values in space.items():
        if isinstance(values, str) or not np.iterable(values) or not len(values):
            raise TagjaxError(f"space[{key!r}] must be a non-empty list of values, not {values!r}.")
        if key == "preset" or key == "validation":
            raise TagjaxError(f"{key} cannot be searched. Compare its values with `tagjax run`.")
        parsed[key] = [MODELS.resolve(model, {key: value}).get_settings()[key] for value in values]
    return parsed
