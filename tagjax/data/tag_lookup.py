"""The indexes that find a model's tags by name and in text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tagjax.data.normalization import normalize_key
from tagjax.data.tag_mentions import MentionFinder
from tagjax.data.tag_names import TagNames
from tagjax.data.text import TextAnalyzer
from tagjax.data.vocabulary import AMBIGUOUS, TagVocabulary


@dataclass(repr=False)
class TagLookup:
    """Builds each index on first use. Copies of an encoder with the same tags share one lookup.

    Attributes:
        tag_names: the N tags; a tag's id is its index.
        vocabulary: supplies the labels of the tags.
        aliases: for each old name, the tag that replaces it.
        analyzer: the analyzer of the items' text; None if the model uses no text.
    """

    tag_names: list[str]
    vocabulary: TagVocabulary | None
    aliases: dict[str, str]
    analyzer: TextAnalyzer | None

    def find_tag_ids(self, names: Sequence[str]) -> np.ndarray:
        """Return int32[names], the id of each tag, label or alias in any spelling, or -1."""
        if self.vocabulary is None:
            return find_ids(names, self.key_index)
        return np.array([self._find_vocabulary_tag(name) for name in names], np.int32)

    @cached_property
    def key_index(self) -> dict[str, int]:
        """The id for each normalized tag name, unambiguous label and alias."""
        if self.vocabulary is None:
            index = build_index(self.tag_names)
        else:
            index = self._index_vocabulary(self.vocabulary)
        alias_keys = {normalize_key(old): normalize_key(new) for old, new in self.aliases.items()}
        return index | {old_key: index[key] for old_key, key in alias_keys.items() if key in index}

    @cached_property
    def mention_finder(self) -> MentionFinder:
        """Finds all labels of the tags. It requires an `analyzer`, and may be assigned instead."""
        assert self.analyzer is not None
        names = TagNames(self.tag_names, vocabulary=self.vocabulary)
        return MentionFinder(
            names.labels, names.label_tag_ids, len(self.tag_names), analyzer=self.analyzer
        )

    @cached_property
    def _exact_index(self) -> dict[str, int]:
        return dict(zip(self.tag_names, range(len(self.tag_names)), strict=True))

    def _find_vocabulary_tag(self, name: str) -> int:
        """Exact ids are tried first: they may differ only in case, and need no `key_index`."""
        if name in self._exact_index:
            return self._exact_index[name]
        tag_id = self.key_index.get(normalize_key(name), -1)
        if tag_id < 0 and name.startswith("<") and name.endswith(">"):
            return self._find_vocabulary_tag(name[1:-1])
        return tag_id

    def _index_vocabulary(self, vocabulary: TagVocabulary) -> dict[str, int]:
        tag_ids = self._exact_index
        entry_tag_ids = [tag_ids.get(entry_id, -1) for entry_id in vocabulary.ids]
        index = {
            key: entry_tag_ids[entry]
            for key, entry in vocabulary.key_index.items()
            if entry != AMBIGUOUS and entry_tag_ids[entry] >= 0
        }
        outside_tags = tag_ids.keys() - vocabulary.id_index.keys()
        return index | {normalize_key(tag): tag_ids[tag] for tag in outside_tags}


def build_index(names: Sequence[str]) -> dict[str, int]:
    """Return the index of each of `names`, by its normalized form."""
    return {normalize_key(name): column for column, name in enumerate(names)}


def find_ids(names: Sequence[str] | np.ndarray, index: dict[str, int]) -> np.ndarray:
    """Return int32[names], the value of each name in `index`, from `build_index`, or -1."""
    return np.array([index.get(normalize_key(name), -1) for name in names], np.int32)
