"""A model's training items after some were added, edited or removed."""

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tagjax.core.run import Run
from tagjax.data.batch import Encoded
from tagjax.data.dataset import Dataset
from tagjax.data.encoder import Encoder
from tagjax.data.encoder_growth import concatenate_items, extend_encoder, refit_feature_scaler
from tagjax.data.normalization import normalize_key
from tagjax.data.tag_selection import match_vocabulary
from tagjax.tagging.learning.item_keys import ItemKeys


class IncomingItems(NamedTuple):
    """Items to learn.

    Attributes:
        data: the items, with the tags that they are to have.
        keys: their hashes.
        ids: str[items], what explanations are to call them.
        matches: int[items], the row of each among the training items, or -1.
    """

    data: Dataset
    keys: ItemKeys
    ids: np.ndarray
    matches: np.ndarray

    def take(self, rows: np.ndarray) -> "IncomingItems":
        """Return the items at `rows`."""
        data, keys = self.data.take(rows), self.keys.take(rows)
        return IncomingItems(data, keys, self.ids[rows], self.matches[rows])


@dataclass(frozen=True, eq=False)
class Collection:
    """M training items.

    Attributes:
        encoder: their encoder.
        items: the items.
        keys: their hashes.
        ids: str[M], what explanations call them.
    """

    encoder: Encoder
    items: Encoded
    keys: ItemKeys
    ids: np.ndarray


@dataclass(frozen=True, eq=False)
class Revision:
    """The new training items, and their relation to the previous ones.

    Attributes:
        collection: the unchanged items, followed by the new and the edited ones.
        kept_rows: int[unchanged], the previous row of each unchanged item.
        content_rows: int[items], the previous row that supplied an item's content, or -1.
        removed: the previous items that were edited or have no tag left, in the new ids.
    """

    collection: Collection
    kept_rows: np.ndarray
    content_rows: np.ndarray
    removed: Encoded


def resolve_tags(data: Dataset, encoder: Encoder, stop_tags: Set[str] = frozenset()) -> Dataset:
    """Return `data` in the model's spellings, without `stop_tags` and tags outside a vocabulary."""
    tag_ids = encoder.find_tag_ids(data.tag_names)
    is_kept = np.array([normalize_key(name) not in stop_tags for name in data.tag_names], bool)
    is_kept |= tag_ids >= 0  # the model has such a tag only as evidence
    data = data.keep_tags(is_kept)
    pairs = zip(tag_ids[is_kept].tolist(), data.tag_names, strict=True)
    names = [name if tag_id < 0 else encoder.tag_names[tag_id] for tag_id, name in pairs]
    if encoder.vocabulary is None:
        return replace(data, tag_names=names)
    evidence_only = {encoder.tag_names[i] for i in np.flatnonzero(encoder.popularity < 0)}
    data = replace(data, tag_names=names, evidence_only=data.evidence_only | evidence_only)
    return match_vocabulary(data, encoder.vocabulary)


def select_changed_items(incoming: IncomingItems, stored: Collection) -> IncomingItems:
    """Return the new items that have a tag, and the known ones that differ from `stored`."""
    data, keys, _, matches = incoming
    rows = np.flatnonzero(matches >= 0)
    known, stored_rows = data.take(rows), matches[rows]
    tags, stored_tags = stored.encoder.encode_all_tags(known), stored.items.tags[stored_rows]
    stored_tags.resize(tags.shape)
    differs = np.diff((tags != stored_tags).indptr) > 0
    contents = keys.contents[rows]
    differs |= (contents != 0) & (contents != stored.keys.contents[stored_rows])
    if known.labels is not None and stored.items.label is not None:
        label_keys = [*map(normalize_key, stored.encoder.label_names), ""]
        pairs = zip(known.labels, stored.items.label[stored_rows].tolist(), strict=True)
        differs |= np.array(
            [normalize_key(new) not in ("", label_keys[i]) for new, i in pairs], bool
        )
    is_changed = data.tags_per_item > 0
    is_changed[rows] = differs
    return incoming.take(np.flatnonzero(is_changed))


def revise_collection(
    stored: Collection, changed: IncomingItems, refits_scaler: bool, run: Run
) -> Revision:
    """Add items to a collection, in place of their earlier versions.

    An edited item keeps its earlier content if it now has none, and likewise its label.

    Args:
        stored: the training items. Those without a tag are dropped.
        changed: the result of `select_changed_items`.
        refits_scaler: whether to estimate the bounds of the features again.
        run: receives the embedder's progress.

    Returns:
        The revision, with an encoder that has the new tags, labels and words.
    """
    data, keys, ids, matches = changed
    previous, previous_count, is_edit = stored.items, len(stored.items), matches >= 0
    encoder = extend_encoder(stored.encoder, data, previous_count + np.count_nonzero(~is_edit))
    if refits_scaler and data.features is not None:
        encoder, previous = refit_feature_scaler(encoder, previous, data.features)
    joined = concatenate_items(previous, _encode_items(encoder, data, previous, run))
    assert joined.label is not None

    is_kept = previous.tags_per_item > 0
    is_kept[matches[is_edit]] = False
    kept_rows, added = np.flatnonzero(is_kept), np.flatnonzero(data.tags_per_item)
    rows = np.concatenate([kept_rows, previous_count + added])
    earlier_rows = np.where(is_edit, matches, previous_count + np.arange(len(data)))
    earlier_rows = np.concatenate([kept_rows, earlier_rows[added]])
    joined_keys = stored.keys.concatenate(keys)
    content_rows = np.where(joined_keys.contents[rows] != 0, rows, earlier_rows)
    content_keys = joined_keys.take(content_rows)
    new_keys = joined_keys.take(rows)._replace(
        texts=content_keys.texts, features=content_keys.features
    )
    items = joined.take(content_rows)
    items = replace(
        items,
        tags=joined.tags[rows],
        label=np.where(joined.label[rows] >= 0, joined.label[rows], joined.label[earlier_rows]),
    )
    return Revision(
        Collection(encoder, items, new_keys, np.concatenate([stored.ids, ids])[earlier_rows]),
        kept_rows,
        np.where(content_rows < previous_count, content_rows, -1),
        joined.take(np.flatnonzero(~is_kept)),
    )


def _encode_items(encoder: Encoder, data: Dataset, previous: Encoded, run: Run) -> Encoded:
    """As `encode_for_training`, but only the names that `previous` lacks are embedded."""
    if encoder.embedder is None:
        return encoder.encode_for_training(data)
    assert previous.names is not None and previous.names.embeddings is not None
    embeddings = previous.names.embeddings
    new_names = encoder.names.spellings[len(embeddings) :]
    if new_names:
        embeddings = np.vstack([embeddings, encoder.embedder.embed_labels(new_names, run.report)])
    return replace(
        replace(encoder, embedder=None).encode_for_training(data),
        embeddings=encoder.encode(data, run.report).embeddings,
        names=replace(encoder.names, embeddings=embeddings),
    )
