"""Splitting a data set into training items and test items."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from tagjax.data.dataset import Dataset, stack_datasets
from tagjax.data.splits import find_duplicate_groups, hold_out, make_text_keys
from tagjax.errors import TagjaxError, format_count, logger

_MAX_TEST_ITEMS = 2_000
_ITEMS_PER_TEST_ITEM = 5


def get_split_kind(data: Dataset) -> str:
    """Return how `partition` splits `data`: "fixed", "time", "group" or "random"."""
    if data.test_rows is not None:
        return "fixed"
    if data.times is not None:
        return "time"
    return "random" if data.groups is None else "group"


def partition(data: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Hold out a fifth of the tagged items, at most 2,000, unless `data` specifies its test items.

    Items with identical text or the same group are never on both sides, except in a fixed split.

    Args:
        data: all items.
        seed: selects a random or group split.

    Returns:
        The training items, and the test items, all of which are tagged.
    """
    is_tagged = data.tags_per_item > 0
    test_count = min(_MAX_TEST_ITEMS, max(int(is_tagged.sum()) // _ITEMS_PER_TEST_ITEM, 1))
    if data.test_items and data.test_items < len(data) / 2:
        test_count = data.test_items
    if data.test_rows is not None:
        train_rows = np.setdiff1d(np.arange(len(data)), data.test_rows)
        test_rows = data.test_rows[is_tagged[data.test_rows]]
    elif data.times is not None:
        train_rows, test_rows = _split_by_time(data, is_tagged, test_count)
    else:
        rng = np.random.default_rng([seed, 0])
        train_rows, test_rows = hold_out(is_tagged, test_count, find_duplicate_groups(data), rng)
    if not len(test_rows) or not is_tagged[train_rows].any():
        raise TagjaxError(
            f"{data.name} cannot be split: training and test each need tagged items, of different "
            "texts, groups and times. Add more items."
        )
    return data.take(train_rows), data.take(test_rows)


def append_test_items(data: Dataset, test: Dataset) -> tuple[Dataset, dict[str, int]]:
    """Combine training and test items into one data set with a fixed split, warning of overlap.

    Args:
        data: the training items.
        test: the test items.

    Returns:
        The combined data set, and under "ids" and "texts" the number of test items whose id or
        text also occurs in `data`. A key is absent if the files have no such column.
    """
    overlap = {}
    # Without an id column the ids are row numbers, which do not identify an item.
    if all(report.columns.get("id") for report in (*data.readings, *test.readings)):
        overlap["ids"] = _count_shared_keys(data.ids.tolist(), test.ids.tolist())
    train_texts, test_texts = make_text_keys(data), make_text_keys(test)
    if train_texts and test_texts:
        overlap["texts"] = _count_shared_keys(train_texts, test_texts)
    for column, count in overlap.items():
        if count:
            logger.warning(
                f"Overlap: {format_count(count, 'test item')} with {column} that "
                "training also has. The metrics may be too high."
            )
    test_rows = np.arange(len(data), len(data) + len(test))
    combined = stack_datasets([data, test])
    return replace(combined, test_rows=test_rows, name=data.name, aliases=data.aliases), overlap


def _count_shared_keys(train_keys: list[str], test_keys: list[str]) -> int:
    known_keys = set(train_keys) - {""}
    return sum(key in known_keys for key in test_keys)


def _split_by_time(
    data: Dataset, is_tagged: np.ndarray, test_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The newest items are the test items. One that has an older duplicate is on neither side."""
    assert data.times is not None
    times = np.array([_parse_timestamp(text) if text else np.nan for text in data.times])
    sorted_times = np.sort(times[is_tagged & ~np.isnan(times)])
    boundaries = sorted_times[sorted_times < sorted_times.max(initial=-np.inf)]
    if not len(boundaries):
        return np.arange(len(data)), np.empty(0, int)
    boundary = boundaries[np.clip(len(sorted_times) - test_count - 1, 0, len(boundaries) - 1)]
    is_train, is_test = times <= boundary, times > boundary
    groups = find_duplicate_groups(data)
    if groups is not None:
        is_test &= ~np.isin(groups, groups[is_train])
    excluded_count = int((~is_train & ~is_test).sum())
    if excluded_count:
        logger.warning(
            f"Excluded from the split: {format_count(excluded_count, 'item')} with no time or with "
            "an older duplicate."
        )
    return np.flatnonzero(is_train), np.flatnonzero(is_test & is_tagged)


def _parse_timestamp(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        pass
    try:
        parsed = datetime.fromisoformat(text.replace("/", "-").removesuffix(" UTC"))
    except ValueError:
        raise TagjaxError(
            f"The time {text!r} is ambiguous or invalid. Write times as numbers, or in ISO 8601 "
            "format such as 2024-01-31 13:45."
        ) from None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
