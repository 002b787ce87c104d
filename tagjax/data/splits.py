"""Holding out items, and hiding some of their tags."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tagjax.data.batch import Encoded
from tagjax.data.dataset import Dataset, factorize

TAGS_PER_HIDDEN_TAG = 5


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Queries and their answers.

    Attributes:
        queries: the items with only their revealed tags, and no label.
        hidden: binary [items, N or more]. The columns past N are tags that training never saw.
        labels: int32[items], -1 where unknown.
        revealed: int[items], the number of revealed tags, including those that training never saw.
        draws: how many queries were drawn from each item.
    """

    queries: Encoded
    hidden: sparse.csr_array
    labels: np.ndarray | None
    revealed: np.ndarray
    draws: int = 1

    def __len__(self) -> int:
        return len(self.queries)


def mask_tags(
    items: Encoded,
    rng: np.random.Generator,
    cold: bool | np.ndarray = False,
    kept: np.ndarray | None = None,
    all_tags: sparse.csr_array | None = None,
) -> HeldOut:
    """Hide max(1, floor(n / 5)) of each item's n tags at random. Evidence-only tags stay.

    Args:
        items: the items.
        rng: selects the tags.
        cold: whether to hide all tags; one value, or bool[items].
        kept: bool[items], true for items that keep all their tags.
        all_tags: replaces `items.tags`, with extra columns for tags that training never saw.

    Returns:
        The queries and their hidden tags.
    """
    tags = items.tags if all_tags is None else all_tags
    tag_counts = np.diff(tags.indptr)
    rows = np.repeat(np.arange(len(tag_counts)), tag_counts)
    is_evidence = np.isin(tags.indices, items.evidence_only)
    tag_counts = tag_counts - np.bincount(rows[is_evidence], minlength=len(tag_counts))
    order = np.lexsort((rng.random(tags.nnz), is_evidence, rows))
    ranks = np.empty(tags.nnz, np.int64)
    ranks[order] = np.arange(tags.nnz) - tags.indptr[rows]
    hidden_counts = np.where(cold, tag_counts, np.maximum(1, tag_counts // TAGS_PER_HIDDEN_TAG))
    is_hidden = (ranks < hidden_counts[rows]) & ~is_evidence
    if kept is not None:
        is_hidden &= ~kept[rows]
    revealed = _select_entries(tags, ~is_hidden)
    queries = replace(items, tags=revealed[:, : items.n_tags], label=None)
    return HeldOut(queries, _select_entries(tags, is_hidden), items.label, np.diff(revealed.indptr))


def hold_out(
    eligible: np.ndarray, count: int, groups: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Hold out about `count` random rows, in whole groups.

    Args:
        eligible: bool[items], the rows that may be held out.
        count: the number of rows to hold out.
        groups: int[items], or None if each row is its own group.
        rng: selects the groups.

    Returns:
        The remaining rows and the held-out rows. An ineligible row of a held-out group is in
        neither.
    """
    groups = np.arange(len(eligible)) if groups is None else groups
    sizes = np.bincount(groups, weights=eligible).astype(np.int64)
    order = rng.permutation(np.flatnonzero(sizes))
    # A group far larger than `count` is the last choice, and one group always remains.
    order = order[np.argsort(sizes[order] > 2 * count, kind="stable")][:-1]
    preceding_counts = np.cumsum(sizes[order]) - sizes[order]
    fits = (sizes[order] <= 2 * count) | (preceding_counts == 0)
    is_held_out = np.isin(groups, order[(preceding_counts < count) & fits])
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out & eligible)


def find_duplicate_groups(data: Dataset) -> np.ndarray | None:
    """Return int[items], equal for items that have the same group, or the same title and text."""
    groups = None
    for keys in (make_text_keys(data), data.groups):
        if keys is not None:
            codes, _ = factorize(key or row for row, key in enumerate(keys))
            groups = merge_groups(groups, codes)
    return groups


def merge_groups(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Combine two groupings.

    Args:
        first: int[items], not negative, or None for no grouping.
        second: the same.

    Returns:
        int[items], equal for items that are connected through either grouping.
    """
    if first is None or second is None:
        return second if first is None else first
    from scipy.sparse.csgraph import connected_components

    offset = int(max(first.max(initial=0), second.max(initial=0))) + 1
    edges = sparse.coo_array((np.ones(len(first)), (first, offset + second)), (2 * offset,) * 2)
    return connected_components(edges, directed=False)[1][first]


def make_text_keys(data: Dataset) -> list[str] | None:
    """Return each item's title and text in lower case, without surrounding space."""
    fields = [field for field in (data.titles, data.texts) if field is not None]
    if not fields:
        return None
    return ["\n".join(texts).strip().lower() for texts in zip(*fields, strict=True)]


def _select_entries(matrix: sparse.csr_array, mask: np.ndarray) -> sparse.csr_array:
    selected = matrix.copy()
    selected.data *= mask
    selected.eliminate_zeros()
    return selected
