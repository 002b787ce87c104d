"""Teaching a trained blend model further items and decisions, without its training file."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from tagjax.core.fork import check_not_forked
from tagjax.core.run import Run
from tagjax.core.types import Params
from tagjax.data.dataset import Dataset, to_object_array
from tagjax.datasets.resolve import resolve_dataset
from tagjax.errors import TagjaxError, logger
from tagjax.models.blend.training_items import ItemExtras, extract_extras, restore_items
from tagjax.tagging.changes import Decisions
from tagjax.tagging.learning import refit
from tagjax.tagging.learning.decisions import (
    DecisionRecorder,
    find_reviewed_rows,
    is_global,
    list_item_decisions,
)
from tagjax.tagging.learning.feedback import Feedback
from tagjax.tagging.learning.global_changes import apply_global_changes
from tagjax.tagging.learning.inputs import find_decisions
from tagjax.tagging.learning.item_keys import ItemKeys
from tagjax.tagging.learning.matching import find_last_versions, match_items
from tagjax.tagging.learning.revision import (
    Collection,
    IncomingItems,
    resolve_tags,
    revise_collection,
    select_changed_items,
)
from tagjax.tagging.learning.state import LearningState
from tagjax.tagging.tagger import Tagger
from tagjax.tagging.train import list_item_ids, merge_input_schema


class LearningReport(NamedTuple):
    """What one call of `learn` did. It is in the new tagger's `info["learning"]`.

    Attributes:
        added_count: the number of new items.
        updated_count: the number of known items whose tags, content or label changed.
        new_tag_count: the number of tags that had no example before.
        rejection_count: the number of rejected (item, tag) pairs that the model now keeps.
        is_refit: whether the ranker, the thresholds and the quality were fitted again.
    """

    added_count: int = 0
    updated_count: int = 0
    new_tag_count: int = 0
    rejection_count: int = 0
    is_refit: bool = False


def learn(
    tagger: Tagger, data: Any, items: Any = None, seed: int = 0, run: Run = Run(), **options: Any
) -> Tagger:
    """Add items, or the decisions of a change list, to a blend model.

    An item that the model already has is updated, so learning the same data twice changes nothing.
    A small change updates the scorers without compiling. Everything is fitted again once a fifth
    of the items has changed.

    Args:
        tagger: the model, which is not modified.
        data: tagged items, as for `tagjax.train`; or a change list, as a path, as the result of
            `read_decisions`, or as a list of accepted `Change`s.
        items: the items that a change list's ids refer to, as for `tagjax.train`.
        seed: the random seed of a full fit.
        run: the progress callback.
        **options: the column options of `tagjax.read`.

    Returns:
        A new tagger, with a `LearningReport` in `info["learning"]`.

    Raises:
        TagjaxError: the model cannot learn, or a change list does not match `items`.
    """
    check_not_forked()
    check_learnable(tagger)
    decisions = find_decisions(data, has_items=items is not None)
    data = _read_items(tagger, data if decisions is None else items, decisions, options)
    params = jax.device_get(tagger.params)
    state = tagger.learning_state or _create_missing_state(tagger, params)
    ids = json.loads(tagger.item_ids_json or b"[]") or [""] * len(state.keys.ids)
    stored = Collection(
        tagger.encoder,
        state.restore_items(params, tagger.encoder),
        state.keys,
        to_object_array(ids),
    )
    data = resolve_tags(data, stored.encoder, state.stop_tags)
    state = replace(state, stop_tags=state.stop_tags | data.excluded_tags)
    keys = ItemKeys.compute(data)
    matches = match_items(data, keys, stored.encoder, stored.items, stored.keys)
    item_ids = to_object_array(list_item_ids(data, np.arange(len(data))))
    incoming = IncomingItems(data, keys, item_ids, matches)

    edited = stored
    if decisions is None:
        incoming = incoming.take(np.flatnonzero(data.tags_per_item))
        incoming = incoming.take(find_last_versions(incoming.keys))
        if not len(incoming.data):
            logger.warning(f"No item in {data.name} has a tag, so there is nothing to learn.")
    else:
        global_changes = list(filter(is_global, decisions.accepted))
        encoder, renamed = apply_global_changes(global_changes, stored.encoder, stored.items)
        edited = replace(stored, encoder=encoder, items=renamed)
        incoming, feedback = _apply_decisions(decisions, incoming, edited, state.feedback, params)
        state = replace(state, feedback=feedback)

    changed = select_changed_items(incoming, edited)
    tagger = merge_input_schema(replace(tagger, learning_state=state), data)
    report = LearningReport()
    if len(changed.data) or edited.items is not stored.items:
        tagger, report = _learn_items(tagger, params, stored, edited, changed, seed, run)
    rejection_count = sum(len(review.rejected) for review in state.feedback.reviews)
    return replace(tagger, info={"learning": report._replace(rejection_count=rejection_count)})


def check_learnable(tagger: Tagger) -> None:
    """Raise a `TagjaxError` that gives the reason if `learn` cannot extend `tagger`."""
    if not tagger.model.can_learn:
        raise TagjaxError(
            f"A {tagger.name} model cannot learn after its training; only blend can. Train it "
            "again on all items, or train blend."
        )
    encoder = tagger.encoder
    if tagger.learning_state is None and (encoder.vectorizer is not None or encoder.n_features):
        raise TagjaxError(
            "This model cannot learn: it comes from tagjax 0.1 or from Tagger.from_params, so it "
            "lacks the hashes that identify its items, the tag names in their text, and the "
            "lengths of their features. Train it once more with `tagjax train`."
        )


def _read_items(
    tagger: Tagger, source: Any, decisions: Decisions | None, options: dict[str, Any]
) -> Dataset:
    if source is not None or decisions is None:
        return resolve_dataset(source, input_schema=tagger.input_schema, **options)
    if list_item_decisions(decisions):
        raise TagjaxError(
            "A change list names items by id, but does not hold their text. Give the file from "
            "which it was made with --input FILE (items=FILE)."
        )
    return Dataset.from_lists([])


def _create_missing_state(tagger: Tagger, params: Params) -> LearningState:
    """A model that uses only tags and labels has all that is needed in its parameters."""
    item_count = len(params["fingerprint_index"]["rows"])
    extras = ItemExtras(np.arange(item_count, dtype=np.int32))
    ids = to_object_array(json.loads(tagger.item_ids_json or b"[]") or [""] * item_count)
    keys = ItemKeys.compute(
        Dataset(ids, restore_items(params, extras).tags, tagger.encoder.tag_names)
    )
    # The first change leads to a full fit, which gives the model the current scorers.
    return LearningState(keys, extras, Feedback.create_empty(), change_count=item_count)


def _apply_decisions(
    decisions: Decisions,
    incoming: IncomingItems,
    stored: Collection,
    feedback: Feedback,
    params: Params,
) -> tuple[IncomingItems, Feedback]:
    """The items that have a decision, with their new tags, and the feedback that includes it."""
    if not (decisions.accepted or decisions.rejected):
        logger.warning("No row of the change list says yes or no, so there is nothing to learn.")
    changed_rows = np.array(find_reviewed_rows(decisions, incoming.data), int)
    rows, indices = np.unique(changed_rows, return_inverse=True)
    incoming, encoder = incoming.take(rows), stored.encoder
    data = incoming.data
    if not len(data):
        return incoming, feedback
    encoded = replace(encoder, embedder=None).encode(data)
    recorder = DecisionRecorder(encoder, feedback, incoming.keys, encoded)
    stored_data = Dataset(stored.ids, stored.items.tags, encoder.tag_names)
    for row, match in enumerate(incoming.matches.tolist()):
        recorder.add_item(data.get_tags(row), stored_data.get_tags(match) if match >= 0 else [])
    for index, decision in zip(indices.tolist(), list_item_decisions(decisions), strict=True):
        recorder.apply_change(index, *decision)
    for change in filter(is_global, decisions.accepted):
        recorder.apply_global_change(change)
    tagged = Dataset.from_lists(recorder.list_tags())
    data = resolve_tags(replace(data, tags=tagged.tags, tag_names=tagged.tag_names), encoder)
    feedback = recorder.build_feedback(params["search_space"].get("feature_mean"))
    return incoming._replace(data=data), feedback


def _learn_items(
    tagger: Tagger,
    params: Params,
    stored: Collection,
    edited: Collection,
    changed: IncomingItems,
    seed: int,
    run: Run,
) -> tuple[Tagger, LearningReport]:
    """`edited` is `stored` after the removals and renames that apply to every item."""
    state = tagger.learning_state
    assert state is not None
    added_count = int(np.count_nonzero(changed.matches < 0))
    change_count = state.change_count + len(changed.data)
    is_refit = edited.items is not stored.items
    is_refit |= change_count >= refit.MAX_CHANGED_FRACTION * (len(stored.items) + added_count)
    revision = revise_collection(edited, changed, is_refit, run)
    is_refit = is_refit or refit.requires_refit(params, stored.items, revision)
    had_examples = np.zeros(revision.collection.items.n_tags, bool)
    had_examples[stored.items.tags.indices] = True
    new_tag_count = int(np.count_nonzero(revision.collection.items.items_per_tag[~had_examples]))
    if is_refit:
        result, collection = refit.refit_model(
            tagger.model, params, stored.items, revision, seed, run
        )
        fitted, quality, change_count = result.fitted, result.quality, 0
    else:
        fitted = refit.update_model(tagger.model, params, revision)
        quality, collection = tagger.quality, revision.collection

    extras = extract_extras(fitted.params, collection.items)
    tagger = replace(
        tagger,
        fitted=fitted,
        encoder=replace(collection.encoder, popularity=collection.items.compute_popularity()),
        quality=quality,
        item_ids_json=json.dumps(collection.ids.tolist()).encode(),
        learning_state=replace(
            state, keys=collection.keys, extras=extras, change_count=change_count
        ),
    )
    updated_count = len(changed.data) - added_count
    return tagger, LearningReport(added_count, updated_count, new_tag_count, is_refit=is_refit)
