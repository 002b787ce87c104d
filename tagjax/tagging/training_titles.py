"""Finding a model's training items in a file, to show their titles. A model stores no title."""

import json
from dataclasses import replace

import numpy as np

from tagjax.data.dataset import Dataset
from tagjax.models.blend.fingerprints import compute_item_fingerprints
from tagjax.models.blend.model import Blend
from tagjax.tagging.change_rows import format_title
from tagjax.tagging.tagger import Tagger

# Unrelated items can have the same tags and the same one or two known words.
_MIN_IDENTIFYING_WORDS = 3


def find_training_titles(tagger: Tagger, data: Dataset) -> list[str]:
    """Look up the title of each of a model's tagged training items.

    An id alone identifies nothing, because two files can both number their items from 1. An item
    of `data` counts as a training item only if it has exactly its tags, words and features. If it
    has too little content for that to be conclusive, it must also have its id, and most ids that
    occur in both places must agree in that way.

    Args:
        tagger: the model.
        data: items, of which some may have been training items.

    Returns:
        For each tagged training item, its title in `data`, or "" if it is not there.
    """
    training_ids = json.loads(tagger.item_ids_json or b"[]")
    titles = [""] * len(training_ids)
    items = data.take(np.flatnonzero(data.tags_per_item))
    if not (isinstance(tagger.model, Blend) and len(items) and "text" in data.inputs):
        return titles

    index = tagger.params["fingerprint_index"]
    training_keys = dict(
        zip(np.asarray(index["rows"]).tolist(), _pack(index["fingerprints"]), strict=True)
    )
    encoded = replace(tagger.encoder, embedder=None).encode(items)  # embeddings are not hashed
    keys = _pack(compute_item_fingerprints(encoded))
    is_conclusive = encoded.has_input("features")
    if encoded.words is not None:
        is_conclusive = is_conclusive | (np.diff(encoded.words.indptr) >= _MIN_IDENTIFYING_WORDS)

    rows_by_key = {keys[row]: row for row in np.flatnonzero(is_conclusive).tolist()}
    rows_by_id = {item_id: row for row, item_id in enumerate(items.ids)}
    same_id = {
        i: rows_by_id[item_id] for i, item_id in enumerate(training_ids) if item_id in rows_by_id
    }
    agreeing = {i: row for i, row in same_id.items() if keys[row] == training_keys.get(i)}
    if 2 * len(agreeing) <= len(same_id):
        agreeing = {}
    for training_row in range(len(titles)):
        row = agreeing.get(training_row, rows_by_key.get(training_keys.get(training_row, -1)))
        if row is not None:
            titles[training_row] = format_title(items, row)
    return titles


def _pack(fingerprints: np.ndarray) -> list[int]:
    """uint32[items, 2] as one integer for each item."""
    return np.ascontiguousarray(fingerprints).view(np.uint64).ravel().tolist()
