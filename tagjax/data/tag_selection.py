"""Which tags a model has, and how the tags of data are matched with a vocabulary."""

from dataclasses import replace

import numpy as np

from tagjax.data.csr import move_columns
from tagjax.data.dataset import Dataset
from tagjax.data.vocabulary import AMBIGUOUS, NOT_FOUND, TagVocabulary
from tagjax.errors import TagjaxError, format_count, logger

_MAX_LISTED_TAGS = 3
_SKIP_REASONS = {
    NOT_FOUND: "outside the vocabulary",
    AMBIGUOUS: "that several vocabulary entries have as a label, where an id is required",
}


def match_vocabulary(data: Dataset, vocabulary: TagVocabulary) -> Dataset:
    """Replace each tag by the id of its entry, and drop and count the tags that have no entry.

    A dropped tag cannot be kept as evidence by default: cold validation queries would then reveal
    it, and overstate the precision on untagged items. Matching twice changes nothing.

    Args:
        data: items whose tags are ids or labels.
        vocabulary: the allowed tags.

    Returns:
        The items. Their tags are the entries in use, in the vocabulary's order, followed by the
        evidence-only tags that have no entry.
    """
    data = data.keep_tags(data.items_per_tag > 0)
    entries = np.array([vocabulary.find_entry(tag) for tag in data.tag_names], np.int64)
    is_evidence = np.array([tag in data.evidence_only for tag in data.tag_names], bool)
    for outcome, reason in _SKIP_REASONS.items():
        _log_skipped_tags(data, (entries == outcome) & ~is_evidence, reason)

    is_matched = entries >= 0
    used_entries, entry_columns = np.unique(entries[is_matched], return_inverse=True)
    outside_columns = np.flatnonzero(is_evidence & ~is_matched)
    outside_tags = [data.tag_names[column] for column in outside_columns]
    tag_names = [vocabulary.ids[entry] for entry in used_entries.tolist()] + outside_tags
    columns = np.full(len(entries), -1)
    columns[is_matched] = entry_columns
    columns[outside_columns] = np.arange(len(used_entries), len(tag_names))
    tags = move_columns(data.tags, columns, len(tag_names))
    tags.data[:] = 1  # an id and its label were summed

    excluded_entries = map(vocabulary.find_entry, data.evidence_only | data.excluded_tags)
    excluded_ids = [vocabulary.ids[entry] for entry in excluded_entries if entry >= 0]
    evidence_only = frozenset(excluded_ids + outside_tags)
    return replace(data, tags=tags, tag_names=tag_names, evidence_only=evidence_only)


def select_tags(data: Dataset, vocabulary: TagVocabulary | None, include_unused: bool) -> list[str]:
    """List a model's tags.

    Args:
        data: the training items; with a vocabulary, the result of `match_vocabulary`.
        vocabulary: the allowed tags; None for the tags that `data` has.
        include_unused: whether to list the vocabulary's entries that no item has.

    Returns:
        The tags that have examples, followed by the ids of the unused entries.

    Raises:
        TagjaxError: there is no tag to suggest.
    """
    used_tags = [data.tag_names[column] for column in np.flatnonzero(data.items_per_tag)]
    if vocabulary is not None and include_unused:
        return list(dict.fromkeys(used_tags + vocabulary.ids))
    if vocabulary is None and not used_tags:
        raise TagjaxError(
            f"No item in {data.name} has a tag. Tag some items to learn from, or list the allowed "
            "tags with --vocabulary."
        )
    if vocabulary is not None and vocabulary.id_index.keys().isdisjoint(used_tags):
        raise TagjaxError(
            f"No item in {data.name} has a tag of the vocabulary, and this model suggests only "
            "tags that have examples. Tag some items, or train blend."
        )
    return used_tags


def _log_skipped_tags(data: Dataset, is_skipped: np.ndarray, reason: str) -> None:
    counts = data.items_per_tag
    columns = np.flatnonzero(is_skipped)
    if not len(columns):
        return
    most_frequent = columns[np.argsort(-counts[columns], kind="stable")[:_MAX_LISTED_TAGS]]
    examples = ", ".join(f"{data.tag_names[column]!r:.80}" for column in most_frequent)
    logger.warning(
        f"Skipped {format_count(len(columns), 'tag')} {reason}, in {counts[columns].sum():,} of "
        f"{format_count(data.tags.nnz, 'item-tag pair')}, such as {examples}. Such tags are never "
        "suggested."
    )
