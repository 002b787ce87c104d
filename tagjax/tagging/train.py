"""Training a `Tagger`."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from tagjax.core.fork import check_not_forked
from tagjax.core.model import Model
from tagjax.core.run import Interrupted, Run
from tagjax.core.types import Params
from tagjax.data.dataset import Dataset
from tagjax.data.item_ids import redact_ids
from tagjax.datasets.resolve import resolve_dataset
from tagjax.errors import TagjaxError
from tagjax.inference.scoring import FittedModel
from tagjax.models.registry import DEFAULT_MODEL, MODELS
from tagjax.tagging.encoder_options import EncoderOptions
from tagjax.tagging.learning.state import LearningState
from tagjax.tagging.tagger import Tagger
from tagjax.training.fit import check_usable, fit_model


def train(
    data: Any = None,
    model: str | Model | type[Model] | None = None,
    seed: int = 0,
    run: Run = Run(),
    params: Params | Tagger | None = None,
    vocabulary: Any = None,
    language: str | None = None,
    embedder: Any = None,
    **settings: Any,
) -> Tagger:
    """Train a model.

    Args:
        data: a `Dataset`, a data set's name, or anything that `tagjax.read` accepts. With a
            vocabulary, its items need no tag, and it may be None.
        model: a registered name, a model class or an instance; "blend" by default.
        seed: the random seed.
        run: the progress callback, the devices and the checkpoints.
        params: the initial parameters of a neural model. A `Tagger` supplies its parameters, its
            encoder, so that tags it lacks are skipped, and the default `model`.
        vocabulary: the allowed tags, as anything that `tagjax.read_vocabulary` accepts.
        language: the code of the text's language, which also selects the labels that are shown.
        embedder: a sentence-transformers model for blend, knn or clare: its name on the Hugging
            Face hub, its directory, or an `Embedder`.
        **settings: settings that replace the model's own.

    Returns:
        The trained tagger.

    Raises:
        TagjaxError: a setting is invalid, or the model cannot use the data.
        Interrupted: `run.should_stop` returned true. Its `best` is the best tagger so far.
    """
    check_not_forked()
    if isinstance(params, Tagger):
        model = model or params.model
    model = MODELS.resolve(model or DEFAULT_MODEL, settings)
    options = EncoderOptions.resolve(vocabulary, language, embedder)
    if isinstance(params, Tagger):
        if any(option is not None for option in (vocabulary, language, embedder)):
            raise TagjaxError(
                "A Tagger given as params has its vocabulary, language and embedder. Omit them."
            )
        options = EncoderOptions(params.encoder.vocabulary)
    elif data is None and vocabulary is None:
        raise TagjaxError("There is nothing to train on. Give data, a vocabulary, or both.")
    options.check_models({MODELS.get_name(model): model})
    data = Dataset.from_lists([], name="the data") if data is None else data
    data = options.match_tags(resolve_dataset(data, input_schema=options.input_schema))
    if data.tags.nnz or options.vocabulary is None:
        check_usable(model, MODELS.get_name(model), data)
    if isinstance(params, Tagger):
        encoder, params = params.encoder, params.params
        encoded = encoder.encode_for_training(data, run.report)
        if not encoded.tags.nnz:
            raise TagjaxError(f"No tag in {data.name} is known to the Tagger given as params.")
    else:
        encoder, encoded = options.fit_encoder(
            data, model.inputs, model.suggests_unused_tags, run.report
        )
    rows = np.flatnonzero(data.tags_per_item)
    item_ids_json = json.dumps(list_item_ids(data, rows)).encode() if model.names_items else b""

    def create_tagger(fitted: FittedModel, **fields: Any) -> Tagger:
        tagger = Tagger(fitted, encoder, item_ids_json=item_ids_json, **fields)
        return merge_input_schema(tagger, data)

    try:
        result = fit_model(model, encoded, seed, run, params=params)
    except Interrupted as interruption:
        raise Interrupted(create_tagger(interruption.best)) from None
    state = None
    if model.can_learn:
        items = encoded if len(rows) == len(encoded) else encoded.take(rows)
        state = LearningState.create(data.take(rows), items, result.fitted.params)
    return create_tagger(
        result.fitted, quality=result.quality, info=result.info, learning_state=state
    )


def merge_input_schema(tagger: Tagger, data: Dataset) -> Tagger:
    """Return `tagger` with the headers and tag separators of the files of `data` added."""
    columns, separators = dict(tagger.columns), list(tagger.separators)
    for report in data.readings:
        separators += report.separators.values()
        for role, headers in report.columns.items():
            columns[role] = list(dict.fromkeys(columns.get(role, []) + headers))
    return replace(tagger, columns=columns, separators=list(dict.fromkeys(separators)))


def list_item_ids(data: Dataset, rows: np.ndarray) -> list[str]:
    """Return the ids of the items at `rows`, with a position in place of any id that is text."""
    ids = data.ids[rows]
    for texts in (data.titles, data.texts):
        if texts is not None:
            ids = np.where(ids == texts[rows], "", ids)
    return redact_ids(list(map(str, ids)), (rows + 1).tolist())
