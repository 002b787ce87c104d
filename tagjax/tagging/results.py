"""The values that a `Tagger` returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

POPULARITY_BASIS = "popularity"


class _ScoredTag(NamedTuple):
    tag: str
    score: float


class Suggestion(_ScoredTag):
    """A suggested tag. It is a named tuple that unpacks as `(tag, score)`.

    Attributes:
        tag: the tag. With a vocabulary, it is the entry's id.
        score: higher for a likelier tag.
    """

    _name: str | None = None

    def with_name(self, name: str) -> Self:
        """Return this suggestion with `name` as the label of its vocabulary entry."""
        named = self._replace()
        named._name = name
        return named

    @property
    def name(self) -> str:
        """The label of the vocabulary entry; the tag itself if there is no vocabulary."""
        return self._name or self.tag

    def to_dict(self) -> dict[str, Any]:
        """Return "tag", "score" and, if the model has a vocabulary, "name"."""
        name = {} if self._name is None else {"name": self._name}
        return {"tag": self.tag, **name, "score": self.score}

    def __repr__(self) -> str:
        fields = ", ".join(f"{key}={value!r}" for key, value in self.to_dict().items())
        return f"Suggestion({fields})"


class Reason(NamedTuple):
    """One piece of evidence for a suggestion.

    Attributes:
        kind: "tag", "word" or "item".
        name: a tag of the query, a word of the query, or the id of a similar training item.
        weight: the strength of the evidence, comparable within one kind.
    """

    kind: str
    name: str
    weight: float


@dataclass(frozen=True)
class Result:
    """The suggestions for one item. It can be used as a sequence of `Suggestion`s.

    Attributes:
        id: the item's id; None from `Tagger.suggest`.
        label: the given label, or else the predicted one if the model predicts labels.
        basis: which of "tags", "text" and "features" the model used, or only "popularity".
        suggestions: the suggestions, best first.
        unknown_tags: the item's tags that were not in the training data.
        because: the reasons for each suggested tag; None unless `explain` was set.
        reason_names: the label of each vocabulary entry that is among the reasons, by id.
    """

    id: str | None
    label: str | None
    basis: list[str]
    suggestions: list[Suggestion]
    unknown_tags: list[str] = field(default_factory=list)
    because: dict[str, list[Reason]] | None = None
    reason_names: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def tags(self) -> list[str]:
        """The suggested tags without their scores."""
        return [suggestion.tag for suggestion in self.suggestions]

    @property
    def is_fallback(self) -> bool:
        """Whether the item had no usable input, so that the ranking is by popularity."""
        return self.basis == [POPULARITY_BASIS]

    def __iter__(self) -> Iterator[Suggestion]:
        return iter(self.suggestions)

    def __len__(self) -> int:
        return len(self.suggestions)

    def __getitem__(self, index: Any) -> Any:
        return self.suggestions[index]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-serializable form that `tagjax suggest --json` prints."""
        suggestions = [suggestion.to_dict() for suggestion in self.suggestions]
        if self.because is not None:
            for entry, tag in zip(suggestions, self.tags, strict=True):
                entry["because"] = list(map(self._convert_reason, self.because[tag]))
        return {"id": self.id, "label": self.label, "basis": self.basis, "suggestions": suggestions}

    def get_reason_name(self, reason: Reason) -> str:
        """Return the text to show for `reason`: a vocabulary entry's label, or else its `name`."""
        names = self.reason_names if reason.kind == "tag" else {}
        return names.get(reason.name, reason.name)

    def _convert_reason(self, reason: Reason) -> dict[str, Any]:
        has_label = reason.kind == "tag" and reason.name in self.reason_names
        label = {"name": self.reason_names[reason.name]} if has_label else {}
        return {reason.kind: reason.name, **label, "weight": reason.weight}
