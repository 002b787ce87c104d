"""Removing or renaming a tag on all of a model's training items."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tagjax.data.batch import Encoded
from tagjax.data.csr import move_columns
from tagjax.data.encoder import Encoder
from tagjax.data.encoder_growth import append_tags
from tagjax.data.normalization import normalize_key, trim_spelling
from tagjax.errors import TagjaxError
from tagjax.tagging.change_rows import Change


def apply_global_changes(
    changes: Sequence[Change], encoder: Encoder, items: Encoded
) -> tuple[Encoder, Encoded]:
    """Carry out, in order, removals and renames that name no item.

    A renamed tag becomes an alias of its new name. A vocabulary keeps its entries, so there the
    removed or renamed entry is marked as never to be suggested.

    Args:
        changes: the accepted rows.
        encoder: the model's encoder.
        items: its training items.

    Returns:
        The encoder, with ids for the new names, and the items in those ids. Some items may have no
        tag left. Both are the given objects if no row has an effect.

    Raises:
        TagjaxError: a tag is renamed to one outside the model's vocabulary.
    """
    original = encoder
    targets = np.arange(len(encoder.tag_names))
    for change in changes:
        source_id = _find_tag(encoder, change.tag)
        if source_id < 0 or encoder.tag_names[source_id] == change.to:
            continue
        target_id = -1
        if change.action == "rename":
            encoder, target_id = _rename_tag(encoder, source_id, trim_spelling(change.to))
        if target_id != source_id:
            targets[targets == source_id] = target_id
            encoder = _retire_tag(encoder, source_id)

    is_moved = targets[items.tags.indices] != items.tags.indices
    has_same_tags = (
        encoder.tag_names == original.tag_names
        and encoder.aliases == original.aliases
        and np.array_equal(encoder.popularity, original.popularity)
    )
    if has_same_tags and not is_moved.any():
        return original, items
    return encoder, replace(
        items, tags=move_columns(items.tags, targets, len(encoder.tag_names)).sign()
    )


def _find_tag(encoder: Encoder, name: str) -> int:
    """An alias does not count: it is what an earlier rename of `name` has left."""
    if normalize_key(name) in map(normalize_key, encoder.aliases):
        return -1
    return int(encoder.find_tag_ids([name])[0])


def _rename_tag(encoder: Encoder, source_id: int, new_name: str) -> tuple[Encoder, int]:
    """The encoder in which `new_name` has an id, and that id."""
    old_name = encoder.tag_names[source_id]
    if encoder.vocabulary is not None:
        target_id = int(encoder.find_tag_ids([new_name])[0])
        if target_id < 0:
            raise TagjaxError(
                f"{old_name!r} cannot be renamed to {new_name!r}, which is not in the model's "
                "vocabulary. Correct the change list, or train with a vocabulary that has it."
            )
        return encoder, target_id

    old_key, new_key = normalize_key(old_name), normalize_key(new_name)
    aliases = {
        alias: new_name if normalize_key(tag) == old_key else tag
        for alias, tag in encoder.aliases.items()
        if normalize_key(alias) != new_key
    }
    if new_key == old_key:
        names = [new_name if name == old_name else name for name in encoder.tag_names]
        return replace(encoder, tag_names=names, aliases=aliases), source_id
    encoder = replace(encoder, aliases=aliases | {old_name: new_name})
    if encoder.find_tag_ids([new_name])[0] < 0:
        encoder = append_tags(encoder, [new_name])
        encoder.popularity[-1] = encoder.popularity[source_id]  # evidence-only stays so
    return encoder, int(encoder.find_tag_ids([new_name])[0])


def _retire_tag(encoder: Encoder, tag_id: int) -> Encoder:
    """Without a vocabulary, the next fit drops the tag, because no item has it."""
    if encoder.vocabulary is None:
        return encoder
    popularity = np.array(encoder.popularity)
    popularity[tag_id] = -np.inf
    return replace(encoder, popularity=popularity)
