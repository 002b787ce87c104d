"""The rows of a change list in memory, grouped by item, with filters and progress counts."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from tagjax.data.dataset import factorize
from tagjax.data.normalization import normalize_key
from tagjax.io.spreadsheet_text import parse_answer
from tagjax.tagging.change_rows import Change, ChangeKey, Row

State = Literal["undecided", "accepted", "rejected"]
STATES: tuple[State, ...] = ("undecided", "accepted", "rejected")
ADDED_REASON = "Added during review."
_STATE_BY_ANSWER: dict[bool | None, State] = {
    None: "undecided",
    True: "accepted",
    False: "rejected",
}


@dataclass(slots=True)
class Entry:
    """One change and its decision.

    Attributes:
        change: the row.
        state: the decision.
        index: its index among the proposals; None for a tag that a person added.
    """

    change: Change
    state: State
    index: int | None = None


@dataclass(slots=True)
class Group:
    """What the page shows as one block.

    Attributes:
        item_index: the item's index in the file; None for a change to every item.
        entries: its changes, in the order of the list.
    """

    item_index: int | None
    entries: list[Entry] = field(default_factory=list)


class Filter(NamedTuple):
    """Which proposals to show.

    Attributes:
        show: a state, "proposals" for any state, or "items" to include items with no proposal.
        tag: a tag or its name; if no tag is exactly that, a part of either. "" matches any.
        min_score: the lowest score, or None.
        max_score: the highest score, or None.
    """

    show: State | Literal["proposals", "items"] = "undecided"
    tag: str = ""
    min_score: float | None = None
    max_score: float | None = None


class ReviewIndex:
    """Groups the rows of a change list by item, in the order in which the list first names each.

    Args:
        rows: the list. Each id is empty or in `item_indices`.
        item_indices: the index in the file of each item's id.
        get_name: maps a tag to the name that is shown for it.

    Attributes:
        groups: the groups with proposals, and then one for each other item.
        counts: the number of proposals in each state, and of tags that are "added".
    """

    def __init__(
        self,
        rows: Iterable[Row],
        item_indices: dict[str, int],
        get_name: Callable[[str], str],
    ) -> None:
        self.groups: list[Group] = []
        self.counts: Counter[str] = Counter()
        self._item_indices = item_indices
        self._entries: dict[ChangeKey, Entry] = {}
        self._group_indices: dict[str, int] = {}
        proposals: list[Entry] = []
        proposal_groups = []
        for change, accept in rows:
            state, key = _STATE_BY_ANSWER[parse_answer(accept) if accept else None], change.key
            if key in self._entries:  # `apply` carries out a repeated row if any copy says yes
                if state != "undecided" and self._entries[key].state != "accepted":
                    self._entries[key].state = state
                continue
            entry = self._entries[key] = Entry(change, state)
            group_index = self._find_or_add_group(change.id)
            self.groups[group_index].entries.append(entry)
            if not change.reason.endswith(ADDED_REASON):
                entry.index = len(proposals)
                proposals.append(entry)
                proposal_groups.append(group_index)
        for item_id in item_indices:
            self._find_or_add_group(item_id)
        self.counts.update(map(_get_counter_key, self._entries.values()))

        self._proposal_groups = np.array(proposal_groups, int)
        self._states = np.array([STATES.index(entry.state) for entry in proposals], np.int8)
        self._scores = np.array([entry.change.score for entry in proposals], float)  # None is NaN
        self._tag_codes, tag_pairs = factorize((e.change.tag, e.change.to) for e in proposals)
        self._tag_keys = [
            {normalize_key(spelling) for spelling in (*pair, *map(get_name, pair))}
            for pair in tag_pairs
        ]

    def get_entry(self, key: ChangeKey) -> Entry | None:
        """Return the entry of the change with `key`, or None."""
        return self._entries.get(key)

    def add_entry(self, change: Change) -> Entry:
        """Add an undecided entry for a tag that a person gives to an item, and return it."""
        entry = self._entries[change.key] = Entry(change, "undecided")
        self.groups[self._group_indices[change.id]].entries.append(entry)
        return entry

    def set_state(self, entry: Entry, state: State) -> None:
        """Give `entry` the decision `state`, in constant time."""
        self.counts[_get_counter_key(entry)] -= 1
        entry.state = state
        self.counts[_get_counter_key(entry)] += 1
        if entry.index is not None:
            self._states[entry.index] = STATES.index(state)

    def select_groups(self, selection: Filter) -> tuple[np.ndarray, np.ndarray]:
        """Apply a filter.

        Args:
            selection: the filter.

        Returns:
            The ascending indices of the groups that have a matching proposal, and bool[proposals],
            which proposals match the tag and the scores, whatever their state.
        """
        mask = self._match_tag(selection.tag)
        if selection.min_score is not None:
            mask &= self._scores >= selection.min_score
        if selection.max_score is not None:
            mask &= self._scores <= selection.max_score
        group_mask = np.full(len(self.groups), selection == Filter("items"))
        if selection.show in STATES:
            in_state = self._states == STATES.index(selection.show)
            group_mask[self._proposal_groups[mask & in_state]] = True
        else:
            group_mask[self._proposal_groups[mask]] = True
        return np.flatnonzero(group_mask), mask

    def _find_or_add_group(self, item_id: str) -> int:
        if item_id in self._group_indices:
            return self._group_indices[item_id]
        self.groups.append(Group(self._item_indices[item_id] if item_id else None))
        if item_id:
            self._group_indices[item_id] = len(self.groups) - 1
        return len(self.groups) - 1

    def _match_tag(self, text: str) -> np.ndarray:
        query = normalize_key(text)
        if not query:
            return np.ones(len(self._states), bool)
        matches = [query in keys for keys in self._tag_keys]
        if not any(matches):
            matches = [any(query in key for key in keys) for keys in self._tag_keys]
        return np.array(matches, bool)[self._tag_codes]


def _get_counter_key(entry: Entry) -> str:
    if entry.index is not None:
        return entry.state
    return "added" if entry.state == "accepted" else "withdrawn"
