"""`evaluate`: every model on the same splits, with the same tags hidden."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tagjax.core.model import Model
from tagjax.core.run import Run
from tagjax.data.dataset import Dataset
from tagjax.datasets.resolve import resolve_dataset
from tagjax.errors import TagjaxError
from tagjax.evaluation.comparison import Comparison, create_comparison
from tagjax.evaluation.metrics import Metric, check_user_metrics, parse_cutoffs
from tagjax.evaluation.partition import append_test_items
from tagjax.evaluation.queries import Split
from tagjax.evaluation.summary import ScoredTrial, score_trial
from tagjax.evaluation.trial import run_tagger_trial, run_trial
from tagjax.evaluation.tuning import get_free_space, reject_checkpoints
from tagjax.models.registry import DEFAULT_MODEL, MODELS
from tagjax.tagging.encoder_options import EncoderOptions
from tagjax.tagging.tagger import Tagger
from tagjax.training import fit

type ModelChoice = str | type[Model] | Model | Tagger

_MAX_SEED, _MAX_SEED_COUNT = 2**31 - 1, 10_000
_MIN_COMPARED_TAGS = 20
# The frequency deviation is at least 1 for independent samples, and 0.11 for a subset of 90%.
_SUBSET_DEVIATION, _IDENTICAL_DEVIATION = 0.15, 1e-7


def evaluate(
    data: Any,
    models: ModelChoice | Sequence[ModelChoice] | Mapping[str, ModelChoice] | None = None,
    *,
    seeds: int | Sequence[int] = 1,
    ks: int | Sequence[int] = (5, 10),
    cold: bool = False,
    test: Any = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    tune: int = 0,
    metrics: Mapping[str, Metric] | None = None,
    run: Run = Run(),
    vocabulary: Any = None,
    language: str | None = None,
    embedder: Any = None,
) -> Comparison:
    """Compare models on held-out items.

    Args:
        data: a Dataset, a data set's name, or anything that `tagjax.read` takes. If it was read
            with a `group_column` or a `time_column`, it is split by that.
        models: names, classes, instances or trained `Tagger`s, or a dict of them under the names
            to show. A Tagger is not trained again. If every model is a Tagger and there is no
            `test` or fixed split, every tagged item of `data` is a test item.
        seeds: the number of splits, or their seeds.
        ks: the cut-offs. Recall at the first one ranks the models.
        cold: hide every tag, and predict from text or features.
        test: your own test items, in place of a split.
        settings: for each model's name, settings that it gets and that tuning leaves fixed.
        tune: the number of fits that each model may spend on tuning, inside each split.
        metrics: your own metrics by name. Each maps `RankedTags` to float[items], is called once
            for each cut-off, and is reported as "name@k".
        run: the progress callback and devices. It must have no `checkpoints`.
        vocabulary: the allowed tags, as for `tagjax.train`. Other tags are dropped.
        language: the code of the text's language.
        embedder: a pretrained text model, as for `tagjax.train`.

    Returns:
        Each model's metrics, with confidence intervals and paired tests.
    """
    reject_checkpoints(run, "evaluate")
    settings, metrics = settings or {}, metrics or {}
    check_user_metrics(metrics)
    seeds, ks = parse_seeds(seeds), parse_cutoffs(ks)
    named_models = _resolve_models(models, settings)
    taggers = [model for model in named_models.values() if isinstance(model, Tagger)]
    has_only_taggers = len(taggers) == len(named_models)

    if has_only_taggers and vocabulary is None:
        vocabulary = taggers[0].encoder.vocabulary
    options = EncoderOptions.resolve(vocabulary, language, embedder)
    options.check_models(
        {name: model for name, model in named_models.items() if isinstance(model, Model)}
    )
    input_schema = taggers[0].input_schema if has_only_taggers else options.input_schema
    data, overlap = resolve_dataset(data, input_schema=input_schema), None
    if test is not None:
        data, overlap = append_test_items(data, resolve_dataset(test, input_schema=input_schema))
    if has_only_taggers:
        data = _mark_evidence_only_tags(data, taggers[0])
    data = options.match_tags(data)
    for name, model in named_models.items():
        if isinstance(model, Tagger):
            _check_tagger(model, name, data, cold)
        else:
            fit.check_usable(model, name, data, cold)

    test_all = has_only_taggers and data.test_rows is None
    trials: dict[str, list[ScoredTrial]] = {name: [] for name in named_models}
    for seed in seeds:
        split = Split.create(data, seed, cold, test_all, options)
        for name, model in named_models.items():
            run.report("evaluating", sum(map(len, trials.values())), len(seeds) * len(trials))
            if isinstance(model, Tagger):
                trial = run_tagger_trial(model, split, max(ks), run)
            else:
                space = get_free_space(model, settings.get(name))
                trial = run_trial(model, split, seed, max(ks), run, space, tune)
            trials[name].append(score_trial(trial, ks, metrics))
    comparison = create_comparison(data, trials, cold, seeds, ks, tune, overlap)
    if test_all:
        comparison.about["split"] = "fixed"
    return comparison


def parse_seeds(seeds: int | Sequence[int], name: str = "seeds") -> list[int]:
    """Validate a count of seeds or a list of them.

    Args:
        seeds: a count n, which means the seeds 0 to n − 1, or the seeds themselves.
        name: the parameter's name, for the error message.

    Returns:
        The distinct seeds, in order.
    """
    if isinstance(seeds, int | np.integer) and seeds > _MAX_SEED_COUNT:
        raise TagjaxError(
            f"{name} = {seeds} is a count, and the limit is {_MAX_SEED_COUNT:,}. For one seed of "
            f"that value, write [{seeds}]."
        )
    values: Any = range(seeds) if isinstance(seeds, int | np.integer) else seeds
    values = list(values) if np.iterable(values) else []
    if not values or not all(
        isinstance(v, int | np.integer) and 0 <= v <= _MAX_SEED for v in values
    ):
        raise TagjaxError(
            f"{name} must be a count of at least one seed, or a list of integers from 0 to "
            f"{_MAX_SEED:,}, not {seeds!r}."
        )
    return list(dict.fromkeys(map(int, values)))


def _resolve_models(
    models: ModelChoice | Sequence[ModelChoice] | Mapping[str, ModelChoice] | None,
    settings: Mapping[str, Mapping[str, Any]],
) -> dict[str, Model | Tagger]:
    if models is None:
        models = [DEFAULT_MODEL, "popularity"]
    if isinstance(models, str) or not isinstance(models, Sequence | Mapping):
        models = [models]
    choices = models if isinstance(models, Mapping) else _assign_names(models)
    if not choices:
        raise TagjaxError("Name at least one model.")
    for name in settings:
        if name not in choices:
            raise TagjaxError(
                f"There are settings for {name!r}, which is not among the models: "
                f"{', '.join(choices)}."
            )
        if isinstance(choices[name], Tagger):
            raise TagjaxError(f"{name} is already trained, so its settings cannot be changed.")
    return {
        name: choice if isinstance(choice, Tagger) else MODELS.resolve(choice, settings.get(name))
        for name, choice in choices.items()
    }


def _assign_names(models: Sequence[ModelChoice]) -> dict[str, ModelChoice]:
    named: dict[str, ModelChoice] = {}
    for model in models:
        name = model.name if isinstance(model, Tagger) else MODELS.get_name(MODELS.resolve(model))
        named[f"{name} #{len(named) + 1}" if name in named else name] = model
    return named


def _mark_evidence_only_tags(data: Dataset, tagger: Tagger) -> Dataset:
    """Tags that the tagger was told never to suggest are not hidden, as in training."""
    excluded_ids = np.flatnonzero(np.isneginf(np.asarray(tagger.fitted.popularity)))
    columns = np.flatnonzero(np.isin(tagger.encoder.find_tag_ids(data.tag_names), excluded_ids))
    names = {data.tag_names[column] for column in columns}
    return replace(data, evidence_only=data.evidence_only | names)


def _check_tagger(tagger: Tagger, name: str, data: Dataset, cold: bool) -> None:
    """Refuse data that the tagger cannot use, or on which it was evidently trained."""
    if data.label_names or not tagger.model.needs_labels:  # labels are needed only in training
        fit.check_usable(tagger.model, name, data, cold)
    deviation = _compute_frequency_deviation(tagger, data)
    if data.test_rows is None:
        is_leak = deviation < _SUBSET_DEVIATION
    else:
        test_deviation = _compute_frequency_deviation(tagger, data.take(data.test_rows))
        is_leak = deviation < _IDENTICAL_DEVIATION or test_deviation < _SUBSET_DEVIATION
    if is_leak:
        raise TagjaxError(
            f"{name} was trained on the items of {data.name} that would be tested: their tag "
            "frequencies match its training data. Give it items that it has not seen, with --test "
            f"or as the data, or evaluate the model {tagger.name!r} to train it on a split."
        )


def _compute_frequency_deviation(tagger: Tagger, data: Dataset) -> float:
    """The mean over tags of z², for the tag's frequency in `data` against that in training.

    A model file does not list its training items, but it does hold their tag frequencies.
    """
    expected = np.asarray(tagger.fitted.popularity, float)
    item_count = np.count_nonzero(data.tags_per_item)
    is_variable = (expected > 0) & (expected < 1)
    if is_variable.sum() < _MIN_COMPARED_TAGS or not item_count:
        return np.inf
    actual = (
        tagger.encoder.encode_all_tags(data).sum(axis=0)[: len(expected)].astype(float) / item_count
    )
    actual, expected = actual[is_variable], expected[is_variable]
    squared_z = (actual - expected) ** 2 / (expected * (1 - expected) / item_count)
    # In a small sample most rare tags are absent, which lowers z² without implying any overlap.
    has_similar_vocabulary = np.mean(actual > 0) > 0.5
    return float(squared_z.mean()) if has_similar_vocabulary else np.inf
