"""Whether two tags are used on the same kind of item."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagjax.data.batch import Encoded
from tagjax.data.csr import normalize_rows

# The weight of one other tag of an item, beside its text at unit length.
_TAG_WEIGHT = 0.3
_MAX_ITEMS_PER_TAG = 300
# A tag's own coherence is shrunk towards that of the other tag, as if it had this many more pairs.
_PRIOR_PAIR_COUNT = 3
_MIN_COHERENCE = 1e-3
_MIN_CANDIDATE_ITEMS = 3
_CENTROID_SIZE = 48
_NEIGHBOR_COUNT = 3
_MAX_CANDIDATE_PAIRS = 3_000
_BLOCK_CELL_COUNT = 2**22


class Usage(NamedTuple):
    """A comparison of the items of two tags.

    Attributes:
        similarity: an estimate of the cosine between the centred means of both tags' items. It
            is near 1 if a random split of one tag gave the two, and near 0 for unrelated tags.
        context_similarity: the same without the words of the two names.
        item_count: the number of compared items of the rarer tag; 0 if nothing can be compared.
        overlap: the fraction of the rarer tag's items that have both tags.
    """

    similarity: float
    context_similarity: float
    item_count: int
    overlap: float


class UsageComparer:
    """Compares tags by the text and the other tags of their items.

    Args:
        data: the tagged items.
    """

    def __init__(self, data: Encoded) -> None:
        tags = data.tags.astype(np.float32)
        self._items_by_tag = tags.T.tocsr()
        parts = [tags * _TAG_WEIGHT] + ([] if data.words is None else [data.words])
        self._vectors = sparse.hstack(parts, format="csr", dtype=np.float32)
        self._mean = self._vectors.sum(axis=0) / len(data)
        self._name_columns = sparse.csr_array((data.n_tags, 0))
        if data.names is not None and data.names.vectorizer is not None:
            vectorizer, names = data.names.vectorizer, data.names.spellings
            tokens = vectorizer.analyzer.tokenize(names, [""] * len(names))
            self._name_columns = vectorizer.transform(tokens).words
        self._priorities = np.random.default_rng(0).random(len(data))

    def list_candidates(self) -> set[tuple[int, int]]:
        """Return pairs (i < j) of tags whose largest centroid entries are the most similar."""
        counts = np.diff(self._items_by_tag.indptr)
        tags = np.flatnonzero(counts >= _MIN_CANDIDATE_ITEMS)
        if len(tags) < 2:
            return set()
        centroids = sparse.vstack([self._build_centroid(tag) for tag in tags], format="csr")
        centroids = normalize_rows(centroids)
        return list_nearest_pairs(tags, centroids, _NEIGHBOR_COUNT, _MAX_CANDIDATE_PAIRS)

    def compare_tags(self, rare: int, frequent: int) -> Usage:
        """Compare the items of the tag `rare` with those of a tag with at least as many."""
        rare_rows, frequent_rows = (
            _get_columns(self._items_by_tag, tag) for tag in (rare, frequent)
        )
        shared = np.intersect1d(rare_rows, frequent_rows, assume_unique=True)
        overlap = len(shared) / len(rare_rows)
        # An item with both tags counts for one, or else its similarity to itself would.
        is_moved = self._priorities[shared] < len(shared) / (2 * len(frequent_rows))
        groups = [
            self._sample_rows(np.setdiff1d(rare_rows, shared[is_moved], assume_unique=True)),
            self._sample_rows(np.setdiff1d(frequent_rows, shared[~is_moved], assume_unique=True)),
        ]
        sizes = np.array(list(map(len, groups)))
        if sizes[0] < 1 or sizes[1] < 2:
            return Usage(0, 0, 0, overlap)

        columns, products = self._compute_products(groups)
        tag_count = self._items_by_tag.shape[0]
        names = [_get_columns(self._name_columns, tag) + tag_count for tag in (rare, frequent)]
        is_other_tag = (columns != rare) & (columns != frequent)
        is_context = is_other_tag & ~np.isin(columns, np.concatenate(names))
        # In the columns that neither tag's items have, each centred vector is minus the mean.
        remainder = self._mean @ self._mean - self._mean[columns] @ self._mean[columns]
        totals = [products @ mask + remainder for mask in (is_other_tag, is_context)]
        if totals[0][2] < _MIN_COHERENCE:
            return Usage(0, 0, 0, overlap)
        similarity, context_similarity = (_compute_cosine(total, sizes[0]) for total in totals)
        return Usage(similarity, context_similarity, int(sizes.min()), overlap)

    def _sample_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(-self._priorities[rows])[:_MAX_ITEMS_PER_TAG]]

    def _compute_products(self, groups: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The groups' K columns, and [3, K], each column's mean centred product of two items.

        The rows are for items of different groups, and for distinct items within each group.
        """
        vectors = self._vectors[np.concatenate(groups)]
        columns, indices = np.unique(vectors.indices, return_inverse=True)
        boundary, mean = vectors.indptr[len(groups[0])], self._mean[columns]
        means, within = [], []
        for rows, entries in zip(groups, (slice(boundary), slice(boundary, None)), strict=True):
            values = vectors.data[entries]
            means.append(np.bincount(indices[entries], values, len(columns)) / len(rows))
            squares = np.bincount(indices[entries], values**2, len(columns)) / len(rows)
            variance = (squares - means[-1] ** 2) / max(len(rows) - 1, 1)
            within.append((means[-1] - mean) ** 2 - variance)
        return columns, np.stack([(means[0] - mean) * (means[1] - mean), *within])

    def _build_centroid(self, tag: int) -> sparse.csr_array:
        """[1, columns], the entries in which the tag's items most exceed the mean."""
        vectors = self._vectors[self._sample_rows(_get_columns(self._items_by_tag, tag))]
        columns, indices = np.unique(vectors.indices, return_inverse=True)
        excess = np.bincount(indices, vectors.data) / vectors.shape[0] - self._mean[columns]
        excess[columns == tag] = 0
        top = np.argsort(-excess)[:_CENTROID_SIZE]
        top = top[excess[top] > 0]
        return sparse.csr_array((excess[top], columns[top], [0, len(top)]), (1, len(self._mean)))


def list_nearest_pairs(
    tags: np.ndarray, vectors: sparse.csr_array | np.ndarray, neighbor_count: int, max_count: int
) -> set[tuple[int, int]]:
    """Pair each tag with its nearest tags.

    Args:
        tags: int[T], at least two tag ids.
        vectors: [T, D], at unit length.
        neighbor_count: the number of pairs for each tag.
        max_count: only this many pairs with the largest cosines are kept.

    Returns:
        Pairs (i < j) of tag ids.
    """
    neighbor_count = min(neighbor_count, len(tags) - 1)
    transposed = vectors.T.tocsr() if sparse.issparse(vectors) else vectors.T
    block_size = max(_BLOCK_CELL_COUNT // len(tags), 1)
    cosines = {}
    for start in range(0, len(tags), block_size):
        block = vectors[start : start + block_size] @ transposed
        block = block.toarray() if sparse.issparse(block) else block
        np.fill_diagonal(block[:, start:], -np.inf)
        nearest = np.argpartition(-block, neighbor_count - 1, axis=1)[:, :neighbor_count]
        for row, column in zip(
            np.arange(len(block)).repeat(neighbor_count), nearest.flat, strict=True
        ):
            first, second = sorted((int(tags[start + row]), int(tags[column])))
            cosines[first, second] = block[row, column]
    return set(sorted(cosines, key=cosines.__getitem__, reverse=True)[:max_count])


def _get_columns(matrix: sparse.csr_array, row: int) -> np.ndarray:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


def _compute_cosine(products: np.ndarray, first_size: int) -> float:
    """between / √(first · second), where `first` is unreliable if its group is small."""
    between, first, second = products
    pair_count = first_size * (first_size - 1) / 2
    second = max(second, _MIN_COHERENCE)
    first = (pair_count * first + _PRIOR_PAIR_COUNT * second) / (pair_count + _PRIOR_PAIR_COUNT)
    return float(between / np.sqrt(max(first, second / 2) * second))
