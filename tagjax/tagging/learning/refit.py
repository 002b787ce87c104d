"""Bringing a model up to date with revised training items: by an update, or by a full fit."""

from dataclasses import replace

import jax
import numpy as np

from tagjax.core.model import Model
from tagjax.core.run import Run
from tagjax.core.types import Params
from tagjax.data.batch import Encoded
from tagjax.data.dataset import factorize
from tagjax.data.encoder_growth import refit_idf, select_tag_columns
from tagjax.data.splits import merge_groups
from tagjax.errors import TagjaxError
from tagjax.inference.scoring import FittedModel
from tagjax.models.blend.fingerprints import compute_fingerprint_errors, correct_fingerprints
from tagjax.models.blend.ranker_data import can_train_ranker
from tagjax.models.blend.update import update_params
from tagjax.tagging.learning.revision import Collection, Revision
from tagjax.training.fit import FitResult, fit_model

MAX_CHANGED_FRACTION = 0.2
"""Everything is fitted again once this fraction of the items has changed since the last fit."""


def requires_refit(params: Params, previous: Encoded, revision: Revision) -> bool:
    """Return whether the items have changed in a way that an update cannot follow.

    Args:
        params: blend's parameters.
        previous: the items that they were fitted on.
        revision: the new items.
    """
    items = revision.collection.items
    if "ranker" not in params and can_train_ranker(items):
        return True
    if _list_inputs(previous) != _list_inputs(items):
        return True
    has_unused_tag = not items.items_per_tag.all()
    return has_unused_tag and not items.includes_unused_tags


def update_model(model: Model, params: Params, revision: Revision) -> FittedModel:
    """Return the model, whose parameters on the host are `params`, with updated scorers."""
    params = update_params(params, revision.collection.items, revision.removed, revision.kept_rows)
    return FittedModel(model, *jax.device_put((params, params["popularity"])))


def refit_model(
    model: Model, params: Params, previous: Encoded, revision: Revision, seed: int, run: Run
) -> tuple[FitResult, Collection]:
    """Fit the idf, the scorers, the ranker and the thresholds, and measure the quality.

    Args:
        model: the model.
        params: its parameters on the host.
        previous: the items that they were fitted on.
        revision: the new items.
        seed: the random seed.
        run: receives progress reports.

    Returns:
        The fit, and its training items, whose tags are numbered anew.
    """
    encoder, items = refit_idf(revision.collection.encoder, revision.collection.items)
    encoder, items = select_tag_columns(encoder, items, _select_tag_ids(revision.collection))
    items = replace(items, duplicate_groups=_merge_equal_texts(revision.collection))
    result = fit_model(model, items, seed, run)
    if previous.features is not None:
        rows, new_params = revision.content_rows, result.fitted.params
        errors = compute_fingerprint_errors(params["fingerprint_index"], previous)
        index = jax.device_get(new_params["fingerprint_index"])
        index = correct_fingerprints(index, errors[rows] * (rows >= 0)[:, None])
        new_params = new_params | {"fingerprint_index": jax.device_put(index)}
        result = replace(result, fitted=result.fitted._replace(params=new_params))
    return result, replace(revision.collection, encoder=encoder, items=items)


def _list_inputs(items: Encoded) -> list[bool]:
    has_words = items.words is not None and items.words.nnz > 0
    return [has_words, bool(items.has_input("features").any()), items.n_labels > 0]


def _select_tag_ids(collection: Collection) -> np.ndarray:
    """As in training: the tags that have examples, and then the vocabulary's other entries."""
    is_used = collection.items.items_per_tag > 0
    if collection.encoder.includes_unused_tags:
        return np.argsort(~is_used, kind="stable")
    if not is_used.any():
        raise TagjaxError("These changes would leave no item with a tag, so none was learned.")
    return np.flatnonzero(is_used)


def _merge_equal_texts(collection: Collection) -> np.ndarray | None:
    """Items that were learned at different times are duplicates too, if their text is equal."""
    hashes = collection.keys.texts.tolist()
    text_groups, _ = factorize(text or -row for row, text in enumerate(hashes, 1))
    return merge_groups(collection.items.duplicate_groups, text_groups)
