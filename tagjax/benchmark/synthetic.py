"""Seeded synthetic inputs of any shape for the workloads. Nothing here needs JAX."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagjax.data.dataset import Dataset

_LABEL_COUNT = 4
_VOCABULARY_SIZE = 15_000
_WORDS_PER_TAG = 6
_TITLE_LENGTH, _TEXT_LENGTH = 8, 70
_TOPICAL_FRACTION = 0.15


class GroupLassoProblem(NamedTuple):
    """The arguments of `tagjax.ops.group_lasso_admm`.

    Attributes:
        x: float32[rows, features].
        y: float32[rows, columns].
        groups: bool[columns, groups].
        alpha: the weight of the group lasso.
        beta: the ridge penalty.
    """

    x: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    alpha: float = 0.05
    beta: float = 0.1


def make_tag_matrix(items: int, tags: int, draws: int = 18, seed: int = 0) -> sparse.csr_array:
    """Draw long-tailed tags: half of an item's are frequent overall, and half are near its topic.

    Args:
        items: the number of rows.
        tags: the number of columns.
        draws: how many tags each item draws, with replacement; at most half of `tags`.
        seed: the random seed.

    Returns:
        A binary float32[items, tags] matrix with no empty row.
    """
    rng = np.random.default_rng(seed)
    draws = min(draws, tags // 2)
    columns = _draw_log_uniform(rng, tags, (items, draws))
    topics = (tags * rng.random((items, 1)) ** 2).astype(np.int32)
    columns[:, ::2] = (topics + np.sqrt(columns[:, ::2]).astype(np.int32)) % tags
    row_starts = np.arange(items + 1) * draws
    values = np.ones(columns.size, np.float32)
    matrix = sparse.csr_array((values, columns.ravel(), row_starts), (items, tags))
    matrix.sum_duplicates()
    return matrix.sign()


def make_text_dataset(items: int, tags: int, draws: int = 18, seed: int = 0) -> Dataset:
    """Generate items whose title, text and label depend on their tags.

    Most words follow Zipf's law. The others come from a short list that belongs to one of the
    item's tags, and the first word of that list is the tag's name.

    Args:
        items: the number of items.
        tags: the number of tags, including any that no item draws.
        draws: how many tags each item draws, with replacement; at most half of `tags`.
        seed: the random seed.

    Returns:
        A Dataset with the tags of `make_tag_matrix`, titles, texts and four labels.
    """
    matrix = make_tag_matrix(items, tags, draws, seed)
    rng = np.random.default_rng([seed, 1])
    shape = (items, _TITLE_LENGTH + _TEXT_LENGTH)
    tag_offsets = rng.integers(0, np.diff(matrix.indptr)[:, None], shape)
    source_tags = matrix.indices[matrix.indptr[:-1, None] + tag_offsets]
    topical_ids = source_tags + tags * _draw_log_uniform(rng, _WORDS_PER_TAG, shape)
    general_ids = tags * _WORDS_PER_TAG + _draw_log_uniform(rng, _VOCABULARY_SIZE, shape)
    word_ids = np.where(rng.random(shape) < _TOPICAL_FRACTION, topical_ids, general_ids)
    vocabulary = _make_words(tags * _WORDS_PER_TAG + _VOCABULARY_SIZE)
    documents = vocabulary[word_ids].tolist()
    return Dataset(
        ids=np.array([f"item-{index}" for index in range(items)], object),
        tags=matrix,
        tag_names=vocabulary[:tags].tolist(),
        titles=np.array([" ".join(words[:_TITLE_LENGTH]) for words in documents], object),
        texts=np.array([" ".join(words[_TITLE_LENGTH:]) for words in documents], object),
        labels=np.array([f"label-{tag % _LABEL_COUNT}" for tag in source_tags[:, 0]], object),
        name="synthetic",
    )


def make_group_lasso_problem(features: int, tags: int, labels: int) -> GroupLassoProblem:
    """Generate a well-conditioned problem with CLARE's structure.

    Args:
        features: the number of columns of x, which has twice as many rows.
        tags: the number of columns of y that are in two groups each.
        labels: the number of groups. Each also has one column of its own.

    Returns:
        The problem. Its solution has no group at zero.
    """
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2 * features, features), np.float32) / np.float32(features**0.5)
    y = (rng.random((2 * features, tags + labels)) < 0.01).astype(np.float32)
    tag_groups = rng.random((tags, labels)).argsort(axis=1) < 2
    return GroupLassoProblem(x, y, np.vstack([tag_groups, np.eye(labels, dtype=bool)]))


def _draw_log_uniform(rng: np.random.Generator, count: int, shape: tuple[int, int]) -> np.ndarray:
    """Draw integers below `count`, with a probability that is about proportional to 1 / (1 + i)."""
    return (count ** rng.random(shape, np.float32)).astype(np.int32) - 1


def _make_words(count: int) -> np.ndarray:
    """Spell `count` distinct words of three syllables, or more where a million are too few."""
    syllables = np.array(list(map("".join, product("bcdfghjklmnpqrstvwxz", "aeiou"))), object)
    digit_count = max(3, (len(str(count)) + 1) // 2)
    digits = np.unravel_index(np.arange(count), (len(syllables),) * digit_count)
    return syllables[np.stack(digits)].sum(axis=0)
