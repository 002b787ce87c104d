"""Which terms of the training items become columns of the text vectors."""

import numpy as np
from scipy import sparse

from tagjax.data.text import is_code
from tagjax.data.word_terms import WordTerms

MAX_TERM_COUNT = 200_000
# With fewer items than this, a term that occurs in only one of them is still informative.
_SMALL_CORPUS_SIZE = 1_000
# A child with more than this fraction of the items of its parent is redundant.
_MAX_CHILD_FRACTION = 0.8
# A child that is as frequent as this many prefixes competes with them for dense columns and makes
# searches slower, so it must differ from its siblings in the rate of some tag.
_FREQUENT_PREFIX_COUNT = 3_000
_MIN_RATE_DIFFERENCE = 0.1
_MIN_CHI_SQUARED = 15.0


def get_min_count(item_count: int) -> int:
    """Return the number of items that must contain a term, among `item_count` training items."""
    return 2 if item_count >= _SMALL_CORPUS_SIZE else 1


def select_terms(
    terms: WordTerms, frequencies: np.ndarray, min_count: int, max_code_length: int
) -> np.ndarray:
    """Select the most frequent terms that are not redundant.

    A stem is a child of its prefix, and an exact form is a child of its stem.

    Args:
        terms: the T terms of the training items.
        frequencies: int[T], the number of items with each term.
        min_count: rarer terms are dropped.
        max_code_length: a longer term with a digit needs at least two items.

    Returns:
        bool[T], which is True for at most `MAX_TERM_COUNT` terms.
    """
    parents = _find_parents(terms)
    is_selected = frequencies >= min_count
    is_selected &= (parents < 0) | (frequencies <= _MAX_CHILD_FRACTION * frequencies[parents])
    # A long code in one item is a serial number or a secret, which a hash would not protect.
    for term_id in np.flatnonzero(is_selected & (frequencies == 1)).tolist():
        term = terms.terms[term_id]
        is_selected[term_id] = len(term) <= max_code_length or not is_code(term)
    is_selected[np.argsort(-frequencies * is_selected, kind="stable")[MAX_TERM_COUNT:]] = False
    return is_selected


def find_uninformative_terms(
    terms: WordTerms, counts: sparse.csr_array, tags: sparse.csr_array, is_selected: np.ndarray
) -> np.ndarray:
    """Find the frequent children whose items have the same tags as those of their siblings.

    A child is informative if, for some tag, its rate p differs from the siblings' rate q by at
    least 0.1, with a chi-squared statistic (p - q)² / Var(p - q) of at least 15.

    Args:
        terms: the T terms of the training items.
        counts: [items, T], nonzero where an item has a term.
        tags: binary [items, N].
        is_selected: bool[T], the result of `select_terms`.

    Returns:
        bool[T]. It is False everywhere if the items or the prefixes are few.
    """
    parents = _find_parents(terms)
    is_uninformative = np.zeros(len(parents), bool)
    if counts.shape[0] < _SMALL_CORPUS_SIZE or np.sum(parents < 0) < _FREQUENT_PREFIX_COUNT:
        return is_uninformative
    frequencies = np.bincount(counts.indices, minlength=len(parents))
    threshold = np.sort(frequencies[parents < 0])[-_FREQUENT_PREFIX_COUNT]
    children = np.flatnonzero(is_selected & (parents >= 0) & (frequencies > threshold))
    is_uninformative[children] = ~_test_children(counts, tags, children, parents[children])
    return is_uninformative


def _find_parents(terms: WordTerms) -> np.ndarray:
    """int[T], the parent of each term, or -1 for a prefix or an n-gram."""
    parents = np.full(len(terms.terms), -1)
    level_ids = terms.level_ids[terms.level_ids[:, 1] >= 0]
    parents[level_ids[:, 1:]] = level_ids[:, :-1]
    return parents


def _test_children(
    counts: sparse.csr_array, tags: sparse.csr_array, children: np.ndarray, parents: np.ndarray
) -> np.ndarray:
    """bool[children]: whether the items of the child and of its siblings differ in some tag."""
    columns, indices = np.unique(np.concatenate([children, parents]), return_inverse=True)
    child_rows, parent_rows = np.split(indices, 2)
    has_term = counts[:, columns]
    has_term.data[:] = 1
    item_counts = np.bincount(has_term.indices, minlength=len(columns))
    tag_counts = (tags.T.tocsr().astype(np.float32) @ has_term).T.tocsr()  # sorted
    totals = tag_counts[parent_rows].tocoo()
    sizes = item_counts[parent_rows][totals.row]
    child_sizes = item_counts[child_rows][totals.row]
    # A tag with fewer items cannot reach the difference.
    mask = totals.data >= _MIN_RATE_DIFFERENCE * np.minimum(child_sizes, sizes - child_sizes)
    rows, hits, sizes, child_sizes = (
        a[mask] for a in (totals.row, totals.data, sizes, child_sizes)
    )
    if not len(rows):
        return np.zeros(len(children), bool)
    child_hits = tag_counts[child_rows[rows], totals.col[mask]]
    sibling_sizes = sizes - child_sizes
    differences = np.abs(child_hits / child_sizes - (hits - child_hits) / sibling_sizes)
    rates = hits / sizes
    variances = rates * (1 - rates) * (1 / child_sizes + 1 / sibling_sizes)
    is_different = (differences >= _MIN_RATE_DIFFERENCE) & (
        differences**2 >= _MIN_CHI_SQUARED * variances
    )
    return np.bincount(rows, is_different, len(children)) > 0
