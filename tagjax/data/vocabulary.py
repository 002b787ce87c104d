"""A controlled vocabulary: the allowed tags, each with an id and labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

from tagjax.data.normalization import normalize_key
from tagjax.errors import format_count

UNSPECIFIED_LANGUAGE = ""
NOT_FOUND, AMBIGUOUS = -1, -2
_DEFAULT_LANGUAGE = "en"


class VocabularyEntry(NamedTuple):
    """One entry, as a reader finds it.

    Attributes:
        id: the URI or code. In a plain list it is the tag itself.
        labels: (language, label) pairs. The first of each language is the preferred label.
        alternative_labels: synonyms and other spellings, in any language.
        notation: the entry's code in a classification, or "".
    """

    id: str
    labels: Sequence[tuple[str, str]] = ()
    alternative_labels: Sequence[str] = ()
    notation: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class TagVocabulary:
    """The E tags that a model may suggest. `tagjax.read_vocabulary` creates one.

    Attributes:
        ids: the E distinct ids.
        labels: for each language code, E preferred labels, "" where an entry has none. The key is
            "" for labels of no stated language. An entry without any label is named by its id.
        alternative_labels: further labels, by id.
        notations: classification codes, by id.
    """

    ids: list[str]
    labels: dict[str, list[str]] = field(default_factory=dict)
    alternative_labels: dict[str, list[str]] = field(default_factory=dict)
    notations: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_entries(cls, entries: Iterable[VocabularyEntry]) -> Self:
        """Create a vocabulary. Entries with the same id are merged.

        Args:
            entries: in order. A second label in one language becomes an alternative label.

        Returns:
            The vocabulary.
        """
        ids: dict[str, None] = {}
        labels: dict[str, dict[str, str]] = {}
        alternatives: dict[str, list[str]] = {}
        notations: dict[str, str] = {}
        for entry in entries:
            ids[entry.id] = None
            other_labels = list(entry.alternative_labels)
            for language, label in entry.labels:
                if label and labels.setdefault(language, {}).setdefault(entry.id, label) != label:
                    other_labels.append(label)
            if any(other_labels):
                merged = alternatives.get(entry.id, []) + other_labels
                alternatives[entry.id] = list(dict.fromkeys(filter(None, merged)))
            if entry.notation:
                notations.setdefault(entry.id, entry.notation)
        columns = {
            language: [labels_by_id.get(entry_id, "") for entry_id in ids]
            for language, labels_by_id in labels.items()
        }
        return cls(list(ids), columns, alternatives, notations)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<TagVocabulary: {self.summary()}>"

    def summary(self) -> str:
        """Return one line with the size, the languages and an example."""
        parts = [format_count(len(self), "tag")]
        if self.languages:
            parts.append(f"labels in {', '.join(self.languages)}")
        if self.alternative_labels:
            count = sum(map(len, self.alternative_labels.values()))
            parts.append(format_count(count, "alternative label"))
        if self.ids:
            label = self.list_labels(0)[0]
            suffix = "" if label == self.ids[0] else f" ({label:.80})"
            parts.append(f"the first is {self.ids[0]!r:.120}{suffix}")
        return "; ".join(parts)

    @property
    def languages(self) -> list[str]:
        """The sorted codes of the languages that have labels."""
        return sorted(filter(None, self.labels))

    @cached_property
    def id_index(self) -> dict[str, int]:
        """The index of each id, in its exact spelling."""
        return dict(zip(self.ids, range(len(self)), strict=True))

    @cached_property
    def key_index(self) -> dict[str, int]:
        """The entry that each normalized spelling names, or `AMBIGUOUS` if it names several.

        An id takes precedence over a preferred label, that over an alternative label, and that
        over a notation.
        """
        index = self.id_index
        levels = (
            ((notation, index[entry_id]) for entry_id, notation in self.notations.items()),
            (
                (label, index[entry_id])
                for entry_id, labels in self.alternative_labels.items()
                for label in labels
            ),
            (
                (label, entry)
                for labels in self.labels.values()
                for entry, label in enumerate(labels)
            ),
            index.items(),
        )
        merged: dict[str, int] = {}
        for level in levels:
            merged |= _index_spellings(level)
        return merged

    def find_entry(self, spelling: str) -> int:
        """Look up a tag as it is written in data.

        Args:
            spelling: an id, an id in angle brackets, a label or a notation, in any letter case.

        Returns:
            The entry's index, `AMBIGUOUS` if several entries match, or `NOT_FOUND`.
        """
        if spelling in self.id_index:
            return self.id_index[spelling]
        entry = self.key_index.get(normalize_key(spelling), NOT_FOUND)
        if entry == NOT_FOUND and spelling.startswith("<") and spelling.endswith(">"):
            return self.find_entry(spelling[1:-1])
        return entry

    def get_names(self, language: str | None = None) -> list[str]:
        """Return the name to show for each entry.

        Args:
            language: the preferred language. An entry without a label in it gets its label of no
                stated language, else its English one, else any, else its id.

        Returns:
            E strings.
        """
        preference = [language, UNSPECIFIED_LANGUAGE, _DEFAULT_LANGUAGE, *self.labels]
        names = self.ids
        for code in reversed([code for code in dict.fromkeys(preference) if code in self.labels]):
            pairs = zip(self.labels[code or UNSPECIFIED_LANGUAGE], names, strict=True)
            names = [label or name for label, name in pairs]
        return names

    def list_labels(self, entry: int) -> list[str]:
        """Return the distinct labels of the entry at index `entry`; its id if it has none."""
        preferred = [labels[entry] for labels in self.labels.values() if labels[entry]]
        alternatives = self.alternative_labels.get(self.ids[entry], [])
        return list(dict.fromkeys((preferred or [self.ids[entry]]) + alternatives))

    def to_stored(self) -> dict[str, Any]:
        """Return the JSON form from which `from_stored` rebuilds this."""
        return {
            "ids": self.ids,
            "labels": self.labels,
            "alternative_labels": self.alternative_labels,
            "notations": self.notations,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild a vocabulary from the result of `to_stored`."""
        return cls(**stored)


def _index_spellings(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Map the key of each (spelling, entry) pair to its entry, or to `AMBIGUOUS`."""
    index: dict[str, int] = {}
    for spelling, entry in pairs:
        key = normalize_key(spelling)
        if index.setdefault(key, entry) != entry:
            index[key] = AMBIGUOUS
    index.pop("", None)
    return index
