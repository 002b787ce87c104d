"""Applying a compiled function to all queries, one fixed-shape batch at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, islice
from typing import Any

import jax
import numpy as np

from tagjax.data.batch import BATCH_SIZE, Batch, Encoded, round_up_to_bucket
from tagjax.inference.shapes import IndexedBatch
from tagjax.ops.platform import uses_cpu_kernels

_MAX_THREADS = 4
_MAX_PENDING_BATCHES = 40
_MAX_PENDING_BYTES = 2**30


def map_batches(
    function: Callable[[Batch, slice], Any], queries: Encoded, batch_size: int = BATCH_SIZE
) -> Any:
    """Apply `function` to each batch of `queries`, and concatenate the results on the host.

    Args:
        function: maps a padded batch, and its rows in `queries`, to a pytree of arrays [B, ...].
        queries: the items.
        batch_size: the maximum B.

    Returns:
        The same pytree, with NumPy arrays [len(queries), ...].
    """
    size = min(batch_size, round_up_to_bucket(len(queries), 1))
    batches = (
        (batch, slice(index * size, (index + 1) * size))
        for index, batch in enumerate(queries.batches(size))
    )
    results = run_batches(function, batches, lambda result, _: result)
    return concatenate_batches(results, len(queries))


def run_batches(
    function: Callable[[Batch, slice], Any],
    batches: Iterable[IndexedBatch],
    finish: Callable[[Any, slice], Any],
    is_concurrent: bool = True,
) -> list[Any]:
    """Apply `function` to each batch, and copy its result to the host.

    Args:
        function: maps a padded batch and its rows to a pytree of device arrays.
        batches: at least one batch.
        finish: maps that pytree, as NumPy arrays, and the rows to what is kept of it.
        is_concurrent: whether a CPU may run several batches at once.

    Returns:
        The result of `finish` for each batch.
    """

    def compute(indexed_batch: IndexedBatch) -> Any:
        return finish(jax.tree.map(np.asarray, function(*indexed_batch)), indexed_batch[1])

    remaining = iter(batches)
    results: list[Any] = []
    if not uses_cpu_kernels():
        # The host prepares later batches while the device works on earlier ones.
        while True:
            outputs, row_ranges = _dispatch_batches(function, remaining)
            if not outputs:
                return results
            results += map(finish, jax.device_get(outputs), row_ranges)

    results.append(compute(next(remaining)))  # alone, so that the function is compiled once
    if not is_concurrent:
        return results + list(map(compute, remaining))
    # A search runs item by item on one core, so several batches run concurrently.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        for group in batched(remaining, _MAX_PENDING_BATCHES):
            results += pool.map(compute, group)
    return results


def concatenate_batches(results: list[Any], item_count: int) -> Any:
    """Concatenate pytrees along the first axis, and drop the padding rows from `item_count` on."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:item_count], *results)


def _dispatch_batches(
    function: Callable[[Batch, slice], Any], batches: Iterator[IndexedBatch]
) -> tuple[list[Any], list[slice]]:
    """Start `function` on the next batches, for as long as their outputs are few and small."""
    outputs, row_ranges, byte_count = [], [], 0
    for batch, rows in islice(batches, _MAX_PENDING_BATCHES):
        outputs.append(function(batch, rows))
        row_ranges.append(rows)
        byte_count += sum(leaf.nbytes for leaf in jax.tree.leaves(outputs[-1]))
        if byte_count > _MAX_PENDING_BYTES:
            break
    return outputs, row_ranges
