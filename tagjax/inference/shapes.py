"""The few batch shapes for which scoring is compiled.

A call of up to `MAX_SMALL_CALL_SIZE` items uses fixed shapes, whatever the items contain: one item,
or eight. Only a book-length text or hundreds of known tags need a third, one item of full capacity.
A larger call uses batches of 64 or more, whose capacities grow by factors of 4 if the items
need it.
"""

from collections.abc import Iterator, Mapping

from tagjax.data.batch import (
    Batch,
    Encoded,
    compute_capacity,
    round_up_to_bucket,
    round_up_to_power_of_two,
)

MAX_SMALL_CALL_SIZE = 32

_SMALL_BATCH_SIZE, _MEDIUM_BATCH_SIZE = 8, 64
_MAX_SINGLE_CALL_SIZE, _MAX_MEDIUM_CALL_SIZE = 2, 256
_MIN_CAPACITY = 256
# The capacities of a small batch. 100,000 words of English have about 6,000 distinct stems.
_SMALL_CAPACITIES = {"tags": 256, "words": 8_192, "mentions": 4_096}
# The entries for each item that a larger batch holds at least.
_MIN_ENTRIES_PER_ITEM = {"tags": 8, "words": 128, "mentions": 32}

IndexedBatch = tuple[Batch, slice]
"""A padded batch, and the rows of the queries that it holds."""


def generate_batches(
    queries: Encoded, max_size: int, prefers_single_items: bool = False
) -> Iterator[IndexedBatch]:
    """Split queries into batches of the shapes that this module describes.

    Args:
        queries: the items.
        max_size: the batch size of a large call.
        prefers_single_items: whether a small call takes one item at a time, which saves a shape.

    Yields:
        The batches, in order.
    """
    if len(queries) > MAX_SMALL_CALL_SIZE:
        yield from _generate_large_batches(queries, max_size)
    elif prefers_single_items or len(queries) <= _MAX_SINGLE_CALL_SIZE:
        yield from _generate_single_batches(queries, range(len(queries)))
    else:
        yield from _generate_small_batches(queries)


def list_small_batches(query: Encoded, prefers_single_items: bool = False) -> list[Batch]:
    """Return one item, `query`, in each shape that `generate_batches` yields for a small call."""
    capacities, full_capacities = _get_small_capacities(query), _get_full_capacities(query)
    batches = [query.batch(1, capacities)]
    if not prefers_single_items:
        batches.append(query.batch(_SMALL_BATCH_SIZE, capacities))
    if full_capacities != capacities:
        batches.append(query.batch(1, full_capacities))
    return batches


def _generate_single_batches(queries: Encoded, indices: range) -> Iterator[IndexedBatch]:
    capacities = _get_small_capacities(queries)
    for index in indices:
        rows = slice(index, index + 1)
        item = _take_rows(queries, rows)
        is_fitting = _fits_capacities(item, capacities)
        yield item.batch(1, capacities if is_fitting else _get_full_capacities(item)), rows


def _generate_small_batches(queries: Encoded) -> Iterator[IndexedBatch]:
    capacities = _get_small_capacities(queries)
    for rows in _split_rows(len(queries), _SMALL_BATCH_SIZE):
        items = _take_rows(queries, rows)
        if _fits_capacities(items, capacities):
            yield items.batch(_SMALL_BATCH_SIZE, capacities), rows
        else:
            yield from _generate_single_batches(queries, range(rows.start, rows.stop))


def _generate_large_batches(queries: Encoded, max_size: int) -> Iterator[IndexedBatch]:
    size = _MEDIUM_BATCH_SIZE
    if len(queries) > _MAX_MEDIUM_CALL_SIZE:
        size = min(max_size, round_up_to_bucket(len(queries), 1))
    capacities = {}
    for name, matrix in queries.get_sparse_fields().items():
        min_entry_count = size * min(_MIN_ENTRIES_PER_ITEM[name], matrix.shape[1])
        min_capacity = round_up_to_bucket(min_entry_count, _MIN_CAPACITY)
        capacities[name] = max(min_capacity, compute_capacity(matrix, size))
    for rows in _split_rows(len(queries), size):
        yield _take_rows(queries, rows).batch(size, capacities), rows


def _get_small_capacities(queries: Encoded) -> dict[str, int]:
    full_capacities = _get_full_capacities(queries)
    return {name: min(_SMALL_CAPACITIES[name], full) for name, full in full_capacities.items()}


def _get_full_capacities(queries: Encoded) -> dict[str, int]:
    """Capacities that hold any one item. They are rounded, so that similar models share shapes."""
    return {
        name: max(round_up_to_power_of_two(matrix.shape[1]), _MIN_CAPACITY)
        for name, matrix in queries.get_sparse_fields().items()
    }


def _fits_capacities(items: Encoded, capacities: Mapping[str, int]) -> bool:
    return all(matrix.nnz <= capacities[name] for name, matrix in items.get_sparse_fields().items())


def _split_rows(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def _take_rows(queries: Encoded, rows: slice) -> Encoded:
    return queries if rows.stop - rows.start == len(queries) else queries.take(rows)
