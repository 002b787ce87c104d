"""Grouping items whose text or features are almost equal, such as one product in several sizes.

Locality-sensitive hashing proposes pairs, so the time is linear in the size of the data.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from tagjax.data.batch import Encoded
from tagjax.data.csr import normalize_rows
from tagjax.data.splits import merge_groups

MIN_GROUP_COUNT = 40
"""With fewer groups, repetition is the nature of the data, and validation ignores it."""

_MIN_WORD_COSINE = 0.8
_MIN_FEATURE_COSINE = 0.98
# With fewer features, unrelated items have such cosines by chance.
_MIN_FEATURE_COUNT = 16
_ROUND_COUNT = 5
_HYPERPLANES_PER_KEY = 16
_PAIRS_PER_CHUNK = 50_000


def group_similar_items(data: Encoded) -> np.ndarray | None:
    """Return `data.duplicate_groups` with near-duplicates merged, if that leaves enough groups."""
    groups = merge_groups(data.duplicate_groups, find_near_duplicate_groups(data))
    has_enough_groups = groups is not None and len(np.unique(groups)) >= MIN_GROUP_COUNT
    return groups if has_enough_groups else data.duplicate_groups


def find_near_duplicate_groups(data: Encoded) -> np.ndarray | None:
    """Group items by their words or, if the data has no text, by their features.

    Two items are near-duplicates if the cosine of their tf-idf vectors is at least 0.8, not
    counting words that only one item has, or that of their centered features at least 0.98.

    Args:
        data: the items.

    Returns:
        int[items], the first row of each item's group; None if no two items are near-duplicates.
    """
    rng = np.random.default_rng(0)
    if data.words is not None:
        vectors = _drop_unique_words(data.words)
        rows = np.flatnonzero(np.diff(vectors.indptr))
        vectors, min_cosine = vectors[rows], _MIN_WORD_COSINE
        keys = _generate_minhash_keys(vectors, rng)
    elif data.features is not None and data.features.shape[1] >= _MIN_FEATURE_COUNT:
        rows = np.flatnonzero(data.has_input("features"))
        vectors, min_cosine = data.features[rows], _MIN_FEATURE_COSINE
        keys = _generate_hyperplane_keys(vectors, rng)
    else:
        return None
    groups = np.arange(len(data))
    if len(rows):
        groups[rows] = rows[_merge_similar_items(vectors, keys, min_cosine)]
    return groups if (groups != np.arange(len(data))).any() else None


def _drop_unique_words(words: sparse.csr_array) -> sparse.csr_array:
    """Serial numbers make variants of one item look different."""
    shared = words.copy()
    shared.data *= np.bincount(words.indices)[words.indices] > 1
    shared.eliminate_zeros()
    return normalize_rows(shared)


def _generate_minhash_keys(
    vectors: sparse.csr_array, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Keys of two weighted MinHashes. One is equal with about the rows' Jaccard similarity."""
    reciprocals = 1 / vectors.data**2

    def sample_words() -> np.ndarray:
        priorities = rng.standard_exponential(vectors.shape[1], np.float32)[vectors.indices]
        # Positive floats sort like their bits, so one minimum finds the priority and its word.
        codes = (priorities * reciprocals).view(np.int32).astype(np.int64) << 32 | vectors.indices
        return np.minimum.reduceat(codes, vectors.indptr[:-1]) & 0xFFFFFFFF

    previous = sample_words()
    for _ in range(_ROUND_COUNT):
        current = sample_words()
        yield previous << 32 | current
        previous = current


def _generate_hyperplane_keys(
    vectors: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Keys of the sides of random hyperplanes. `vectors` is centered and normalized in place."""
    vectors /= max(np.abs(vectors).max(), 1e-30)
    vectors -= vectors.mean(axis=0, dtype=np.float64)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    for _ in range(_ROUND_COUNT):
        normals = rng.standard_normal((vectors.shape[1], _HYPERPLANES_PER_KEY), np.float32)
        yield (vectors @ normals > 0) @ (1 << np.arange(_HYPERPLANES_PER_KEY))


def _merge_similar_items(
    vectors: sparse.csr_array | np.ndarray, keys: Iterator[np.ndarray], min_cosine: float
) -> np.ndarray:
    """The first row of each row's group.

    Each round compares a group's first row with that of the first group that has the same key.
    Other rows are not compared, so a chain of similar items does not become one group.
    """
    groups = np.arange(vectors.shape[0])
    for key in keys:
        leaders = np.flatnonzero(groups == np.arange(len(groups)))
        _, first_indices, buckets = np.unique(key[leaders], return_index=True, return_inverse=True)
        targets = leaders[first_indices[buckets]]
        pairs = np.stack([leaders, targets])[:, leaders != targets]
        for start in range(0, pairs.shape[1], _PAIRS_PER_CHUNK):
            rows, other_rows = pairs[:, start : start + _PAIRS_PER_CHUNK]
            is_similar = (vectors[rows] * vectors[other_rows]).sum(axis=1) >= min_cosine
            groups[rows[is_similar]] = other_rows[is_similar]
        groups = groups[groups]
    return groups
