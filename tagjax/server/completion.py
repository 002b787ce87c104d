"""Completing a tag from a part of any of its labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.data.encoder import Encoder
from tagjax.io.table import TEXT, as_numpy

_MAX_COMPLETIONS = 8


class Completion(NamedTuple):
    """A `tag`, its `name`, and the `label` that matched, which may be a synonym."""

    tag: str
    name: str
    label: str


class TagCompleter:
    """Searches labels without regard to case, accents and punctuation between words.

    Args:
        encoder: supplies the model's tags, or all entries of its vocabulary.
        other_tags: further tags, such as a file's. They are ignored if there is a vocabulary.
    """

    def __init__(self, encoder: Encoder, other_tags: Sequence[str] = ()) -> None:
        vocabulary = encoder.vocabulary
        if vocabulary is None:
            unknown_mask = encoder.find_tag_ids(other_tags) < 0
            self._tags = encoder.tag_names + [other_tags[i] for i in np.flatnonzero(unknown_mask)]
            self._names = self._labels = self._tags
            self._label_tags = np.arange(len(self._tags))
        else:
            self._tags, self._names = vocabulary.ids, vocabulary.get_names(encoder.language)
            by_entry = [vocabulary.list_labels(entry) for entry in range(len(vocabulary))]
            self._labels = [label for labels in by_entry for label in labels]
            self._label_tags = np.repeat(np.arange(len(by_entry)), list(map(len, by_entry)))
        popularity_by_tag = dict(zip(encoder.tag_names, encoder.popularity.tolist(), strict=True))
        popularity = np.array([max(popularity_by_tag.get(tag, 0), 0) for tag in self._tags])
        keys = _make_keys(self._labels)
        self._lengths = as_numpy(pc.binary_length(keys))
        # Labels are stored in the order of preference: popular tags first, then short labels.
        self._order = np.lexsort((self._lengths, -popularity[self._label_tags]))
        self._keys, self._lengths = keys.take(self._order), self._lengths[self._order]

    def complete(self, text: str) -> list[Completion]:
        """Find the tags that have a label which contains `text`.

        Args:
            text: what a person has typed.

        Returns:
            At most 8 distinct tags: first exact matches, then labels that start with `text`, then
            those with a word that does, and then the others.
        """
        key = _make_keys([text])[0].as_py()
        if not key.strip():
            return []
        offsets = as_numpy(pc.find_substring(self._keys, key.lstrip()))
        matches = np.flatnonzero(offsets >= 0)
        starts_word = as_numpy(pc.match_substring(self._keys.take(matches), key))
        starts_label = offsets[matches] == 1
        is_exact = self._lengths[matches] == len(key.encode())
        ranks = -(starts_word.astype(np.int8) + starts_label + is_exact)
        completions: dict[int, Completion] = {}
        for label in self._order[matches[np.argsort(ranks, kind="stable")]]:
            tag = self._label_tags[label]
            completion = Completion(self._tags[tag], self._names[tag], self._labels[label])
            completions.setdefault(tag, completion)
            if len(completions) == _MAX_COMPLETIONS:
                break
        return list(completions.values())


def _make_keys(labels: Sequence[str]) -> pa.Array:
    """Each word of a key, including the first, follows one space."""
    keys = pc.utf8_lower(
        pc.utf8_normalize(pa.array([f" {label}" for label in labels], TEXT), "NFKD")
    )
    keys = pc.replace_substring_regex(keys, r"[\x{300}-\x{36f}]", "")
    return pc.replace_substring_regex(keys, r"[\s\-_/,()]+", " ")
