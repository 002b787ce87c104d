"""Extending a fitted `Encoder`, and its encoded items, by the tags and words of further items."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from tagjax.data.batch import Encoded, round_up_to_capacity
from tagjax.data.csr import move_columns, normalize_rows, resize_csr
from tagjax.data.dataset import Dataset
from tagjax.data.encoder import Encoder, tokenize_items
from tagjax.data.feature_scaling import FeatureScaler
from tagjax.data.normalization import normalize_key
from tagjax.data.tfidf import TfidfVectorizer, compute_idf

_MIN_SPARE_WORDS = 1_024
# A spare column has its own index as its hash. A term's 64-bit hash is practically never that low.
_MAX_SPARE_HASH = 2**24
_MISSING_VALUES = {"label": -1, "known_text_fraction": 1}


def extend_encoder(encoder: Encoder, data: Dataset, item_count: int) -> Encoder:
    """Append the tags, labels and words that `encoder` lacks. Existing ids keep their meaning.

    Args:
        encoder: a model's encoder.
        data: tagged items; with a vocabulary, the result of `match_vocabulary`.
        item_count: the number of training items, including `data`, for the idf of new words.

    Returns:
        The encoder. It has spare word columns, so that the next words change no array shape.
    """
    is_new = (encoder.find_tag_ids(data.tag_names) < 0) & (data.items_per_tag > 0)
    label_keys = set(map(normalize_key, encoder.label_names))
    labels = [label for label in data.label_names if normalize_key(label) not in label_keys]
    encoder = append_tags(encoder, [data.tag_names[column] for column in np.flatnonzero(is_new)])
    encoder = replace(
        encoder, label_names=encoder.label_names + labels, aliases=encoder.aliases | data.aliases
    )
    if data.features is not None and not encoder.n_features:
        scaler = FeatureScaler.fit(data.features)
        encoder = replace(encoder, n_features=data.features.shape[1], feature_scaler=scaler)
    if not {"text", "tags"} <= data.inputs:
        return encoder
    if encoder.vectorizer is None:
        fitted, _ = Encoder.fit(data, ["text"], language=encoder.language)
        return replace(encoder, vectorizer=fitted.vectorizer)
    tokens = tokenize_items(encoder.vectorizer.analyzer, data)
    vectorizer = _drop_spare_columns(encoder.vectorizer).extend(tokens, item_count)
    return replace(encoder, vectorizer=_add_spare_columns(vectorizer))


def append_tags(encoder: Encoder, tags: list[str]) -> Encoder:
    """Return `encoder` with ids for `tags`, which it must lack."""
    popularity = np.pad(encoder.popularity, (0, len(tags)))
    return replace(encoder, tag_names=encoder.tag_names + tags, popularity=popularity)


def concatenate_items(first: Encoded, second: Encoded) -> Encoded:
    """Concatenate items whose encoders agree on the ids that both have.

    Args:
        first: items that may have fewer columns than `second`, and may lack some inputs.
        second: items that supply the numbers of columns, and all fields that are not per item.

    Returns:
        The items of both. No duplicate group spans the two.
    """
    if second.label is None:
        second = replace(second, label=np.full(len(second), -1, np.int32))
    groups = second.duplicate_groups
    groups = np.arange(len(second)) if groups is None else groups
    offset = 0 if first.duplicate_groups is None else first.duplicate_groups.max(initial=0) + 1
    second = replace(second, duplicate_groups=groups + offset)
    joined: dict[str, Any] = {}
    for name in (field.name for field in fields(second)):
        head, tail = getattr(first, name), getattr(second, name)
        if isinstance(tail, sparse.csr_array):
            head = sparse.csr_array((len(first), 0), dtype=tail.dtype) if head is None else head
            joined[name] = sparse.vstack([resize_csr(head, tail.shape[1]), tail], "csr")
        elif isinstance(tail, np.ndarray):
            if head is None:
                shape = (len(first), *tail.shape[1:])
                head = np.full(shape, _MISSING_VALUES.get(name, 0), tail.dtype)
            joined[name] = np.concatenate([head, tail])
    return replace(second, **joined)


def select_tag_columns(
    encoder: Encoder, items: Encoded, tag_ids: np.ndarray
) -> tuple[Encoder, Encoded]:
    """Keep the tags `tag_ids`, and number them in that order.

    Args:
        encoder: the encoder of `items`.
        items: training items, of which none has another tag.
        tag_ids: int[kept tags].

    Returns:
        The new encoder, and the items in its ids.
    """
    names = [encoder.tag_names[tag_id] for tag_id in tag_ids.tolist()]
    columns = np.full(items.n_tags, -1, np.int32)
    columns[tag_ids] = np.arange(len(tag_ids))
    encoder = replace(encoder, tag_names=names, popularity=encoder.popularity[tag_ids])
    mentions = items.mentions
    embeddings = None if items.names is None else items.names.embeddings
    return encoder, replace(
        items,
        tags=move_columns(items.tags, columns, len(names)),
        mentions=None if mentions is None else move_columns(mentions, columns, len(names)),
        evidence_only=tuple(np.flatnonzero(~items.get_suggestible_mask()[tag_ids]).tolist()),
        names=replace(
            encoder.names, embeddings=None if embeddings is None else embeddings[tag_ids]
        ),
    )


def refit_idf(encoder: Encoder, items: Encoded) -> tuple[Encoder, Encoded]:
    """Return `encoder` with the idf of the training items `items`, and those items reweighted."""
    if encoder.vectorizer is None or items.words is None:
        return encoder, items
    vectorizer = _drop_spare_columns(encoder.vectorizer)
    words = resize_csr(items.words, len(vectorizer.idf)).copy()
    idf = compute_idf(np.bincount(words.indices, minlength=words.shape[1]), len(items))
    words.data *= (idf / vectorizer.idf)[words.indices]
    encoder = replace(encoder, vectorizer=replace(vectorizer, idf=idf))
    return encoder, replace(items, words=normalize_rows(words))


def refit_feature_scaler(
    encoder: Encoder, items: Encoded, features: np.ndarray
) -> tuple[Encoder, Encoded]:
    """Estimate the feature bounds again, because those of a few first items are too narrow.

    Args:
        encoder: the encoder of `items`.
        items: the training items.
        features: float32[new items, D], unscaled, and NaN where missing.

    Returns:
        The encoder with bounds from both, and `items` in its scale.
    """
    if items.features is None or encoder.feature_scaler is None:
        return encoder, items
    if features.shape[1] != encoder.n_features:  # encoding the items reports it
        return encoder, items
    unscaled = items.features / encoder.feature_scaler.scale
    scaler = FeatureScaler.fit(np.vstack([unscaled, features])) or encoder.feature_scaler
    return replace(encoder, feature_scaler=scaler), replace(items, features=unscaled * scaler.scale)


def _drop_spare_columns(vectorizer: TfidfVectorizer) -> TfidfVectorizer:
    count = np.count_nonzero(vectorizer.stem_hashes >= _MAX_SPARE_HASH)
    return replace(
        vectorizer, stem_hashes=vectorizer.stem_hashes[:count], idf=vectorizer.idf[:count]
    )


def _add_spare_columns(vectorizer: TfidfVectorizer) -> TfidfVectorizer:
    count = len(vectorizer.idf)
    spare_hashes = np.arange(count, round_up_to_capacity(count, _MIN_SPARE_WORDS), dtype=np.uint64)
    return replace(
        vectorizer,
        stem_hashes=np.concatenate([vectorizer.stem_hashes, spare_hashes]),
        idf=np.pad(vectorizer.idf, (0, len(spare_hashes)), constant_values=1),
    )
