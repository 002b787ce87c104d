"""Translating Annif's documents to a `Dataset`, and a `Result` to Annif's suggestions."""

import re
import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tagjax.data.dataset import Dataset
from tagjax.data.encoder import Encoder
from tagjax.data.normalization import normalize_key
from tagjax.errors import TagjaxError
from tagjax.server import schemas
from tagjax.server.limits import MAX_TAGS
from tagjax.tagging.query import parse_tags
from tagjax.tagging.results import Result
from tagjax.tagging.tagger import Tagger

_DEFAULT_LANGUAGE = "en"
_URI = re.compile(r"<?(?:[a-z][a-z0-9+.-]*://|urn:)", re.IGNORECASE)


class Item(NamedTuple):
    """A document of a request, with its tags resolved.

    Attributes:
        content: its text, title, label and features.
        tags: the tags to give to the model.
        unknown_tags: its other tags.
        id: its `document_id`, or ""; for an item to learn, a new id.
    """

    content: schemas.Content
    tags: list[str]
    unknown_tags: list[str]
    id: str = ""


class Prediction(NamedTuple):
    """The `result` that `tagger` gave for `item`. It may have more suggestions than requested."""

    tagger: Tagger
    item: Item
    result: Result


def get_languages(encoder: Encoder) -> tuple[str, list[str]]:
    """Return the default language of the labels, and all of them. Unstated means English."""
    languages = encoder.vocabulary.languages if encoder.vocabulary else []
    default = encoder.language or (
        languages[0] if languages and _DEFAULT_LANGUAGE not in languages else _DEFAULT_LANGUAGE
    )
    return default, sorted({default, *languages})


def resolve_language(encoder: Encoder, requested: str) -> str | None:
    """Return the `language` for `Tagger.suggest_all`, or raise a `TagjaxError` if it is lacking."""
    if not requested:
        return None
    default, languages = get_languages(encoder)
    code = re.split("[-_]", requested.lower())[0]
    if code not in languages:
        raise TagjaxError(
            f"language {requested[:40]!r} is not supported by the vocabulary, which has "
            f"{', '.join(languages)}."
        )
    return None if code == default else code


def convert_query(encoder: Encoder, query: schemas.Query) -> Item:
    """Resolve the known tags of `query`, or raise a `TagjaxError` if it has too many."""
    tags = [tag.strip() for tag in parse_tags(query.tags, encoder.tag_index) if tag.strip()]
    if len(tags) > MAX_TAGS:
        raise TagjaxError(f"tags has {len(tags):,} tags, and the limit is {MAX_TAGS}.")
    tag_ids = encoder.find_tag_ids(tags).tolist() if tags else []
    known_tags = [encoder.tag_names[tag_id] for tag_id in tag_ids if tag_id >= 0]
    unknown_tags = [tag for tag, tag_id in zip(tags, tag_ids, strict=True) if tag_id < 0]
    document_id = query.document_id if isinstance(query, schemas.Document) else None
    return Item(query, known_tags, unknown_tags, document_id or "")


def convert_examples(encoder: Encoder, documents: Sequence[schemas.IndexedDocument]) -> list[Item]:
    """Resolve the subjects of `documents`, and skip those that lack content or a usable subject."""
    items = []
    for document in documents:
        tags = [_resolve_subject(encoder, subject) for subject in document.subjects or ()]
        content = (document.text, document.title, document.features)
        if any(tags) and any(value is not None for value in content):
            # An id that the model already has would replace that item.
            item_id = f"rest-{secrets.randbits(48)}"
            items.append(Item(document, list(filter(None, tags)), [], item_id))
    return items


def build_dataset(encoder: Encoder, items: Sequence[Item]) -> Dataset:
    """Return `items` as a `Dataset`, or raise a `TagjaxError` if features have the wrong width."""
    contents = [item.content for item in items]
    return Dataset.from_lists(
        [item.tags for item in items],
        ids=[item.id for item in items],
        titles=[content.title or "" for content in contents],
        texts=[content.text or "" for content in contents],
        labels=[content.label or "" for content in contents],
        features=_stack_features(contents, encoder.n_features),
    )


def format_prediction(
    prediction: Prediction, options: schemas.SuggestOptions
) -> schemas.SuggestionList:
    """Convert one item's suggestions to Annif's form.

    Args:
        prediction: the item and its result.
        options: the request's options.

    Returns:
        The suggestions whose score is positive and at least `options.threshold`. Scores are
        limited to 1. An item without usable input gets none, since a client of Annif could not
        tell the popular tags from real suggestions.
    """
    tagger, item, result = prediction
    model, vocabulary = tagger.model, tagger.encoder.vocabulary
    notations = vocabulary.notations if vocabulary else {}
    is_usable = not result.is_fallback or not model.inputs or _has_known_label(tagger, item)
    suggestions = result.suggestions[: options.limit] if is_usable else []
    scores = np.array([suggestion.score for suggestion in suggestions])
    scores = expit(scores) if model.scores_are_logits else np.minimum(scores, 1)

    entries: list[schemas.Suggestion] = [
        {"uri": each.tag, "label": each.name, "notation": notations.get(each.tag), "score": score}
        for each, score in zip(suggestions, scores.tolist(), strict=True)
        if score > 0 and score >= options.threshold
    ]
    if result.because is not None:
        for entry in entries:
            entry["because"] = _format_reasons(result, entry["uri"])
    response: schemas.SuggestionList = {"results": entries}
    if item.unknown_tags:
        response["unknown_tags"] = item.unknown_tags
    if options.explain:
        response["basis"] = [] if result.is_fallback else result.basis
        if result.label:
            response["label"] = item.content.label or result.label
    return response


def _format_reasons(result: Result, tag: str) -> list[schemas.Reason]:
    assert result.because is not None
    return [
        {"kind": reason.kind, "name": result.get_reason_name(reason), "weight": reason.weight}
        for reason in result.because[tag]
    ]


def _has_known_label(tagger: Tagger, item: Item) -> bool:
    """A result that rests on the label alone has the basis "popularity", but is informed."""
    if not item.content.label or "label" not in tagger.model.inputs:
        return False
    return normalize_key(item.content.label) in map(normalize_key, tagger.encoder.label_names)


def _resolve_subject(encoder: Encoder, subject: schemas.Subject) -> str:
    """The tag that `subject` names; "" if it is outside the vocabulary."""
    uri, label = subject.uri.strip(), (subject.label or "").strip()
    if encoder.vocabulary is not None:
        entry = encoder.vocabulary.find_entry(uri)
        return encoder.vocabulary.ids[entry] if entry >= 0 else ""
    for tag_id in encoder.find_tag_ids([uri, label]).tolist():
        if tag_id >= 0:
            return encoder.tag_names[tag_id]
    # A new tag is a URI only if the model's other tags are.
    prefers_label = not uri or (_URI.match(uri) and not _URI.match(encoder.tag_names[0]))
    return label if label and prefers_label else uri


def _stack_features(contents: Sequence[schemas.Content], width: int) -> np.ndarray | None:
    if not width or not any(content.features for content in contents):
        return None
    features = np.full((len(contents), width), np.nan, np.float32)
    for row, content in enumerate(contents):
        if content.features and len(content.features) != width:
            raise TagjaxError(
                f"features has {len(content.features):,} values, and the model takes {width:,}."
            )
        features[row] = content.features or np.nan
    return features
