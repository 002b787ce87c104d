"""Looking at the training items that a blend model holds."""

import jax

from tagjax import Dataset


def restore_items(tagger):
    return tagger.learning_state.restore_items(jax.device_get(tagger.params), tagger.encoder)


def list_tag_sets(tagger):
    """The sorted tags of each training item."""
    items = restore_items(tagger)
    data = Dataset(range(len(items)), items.tags, tagger.encoder.tag_names)
    return [sorted(data.get_tags(row)) for row in range(len(items))]


def get_counts(tagger):
    """The numbers of items that the last call of `learn` added and updated."""
    return tagger.info["learning"][:2]
