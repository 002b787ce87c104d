"""Packing token sequences into full rows, so that few shapes compile and little is padding."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tagjax.data.batch import Array, round_up_to_power_of_two

MIN_SEQUENCE_LENGTH = 2  # a start token and an end token
_MIN_ROW_LENGTH = 32
# Up to this many remaining rows are run one at a time, and not padded to a whole batch.
_MAX_SINGLE_ROWS = 24


class PackedTokens(NamedTuple):
    """R rows of L tokens. A row holds one or more whole sequences, and then padding.

    Attributes:
        ids: int32[R, L], the token ids.
        positions: int32[R, L], each token's index in its sequence.
        segments: int32[R, L], the index of each token's sequence in its row; -1 for padding.
        pooling_mask: bool[R, L], which tokens take part in pooling.
    """

    ids: Array
    positions: Array
    segments: Array
    pooling_mask: Array


class PackedBatch(NamedTuple):
    """Packed rows, and where each of their S sequences is.

    Attributes:
        tokens: the rows.
        sequence_indices: int[S], each sequence's index in the input of `pack_batches`.
        rows: int[S], its row.
        segments: int[S], its index in that row.
    """

    tokens: PackedTokens
    sequence_indices: np.ndarray
    rows: np.ndarray
    segments: np.ndarray


def pack_batches(
    sequences: Sequence[Sequence[int]], token_count: int, pooling_start: int = 0
) -> Iterator[PackedBatch]:
    """Pack sequences into batches whose row length is a power of two.

    Args:
        sequences: the token ids of at least one text.
        token_count: the number of tokens in a batch. The last few rows form one batch each.
        pooling_start: the number of tokens at the start of each sequence that are not pooled.

    Yields:
        Batches that hold each sequence once.
    """
    lengths = [max(len(ids), MIN_SEQUENCE_LENGTH) for ids in sequences]
    row_length = compute_row_length(max(lengths))
    rows = assign_rows(lengths, row_length)
    rows_per_batch = max(token_count // row_length, 1)
    for start in range(0, len(rows), rows_per_batch):
        batch_rows = rows[start : start + rows_per_batch]
        if len(batch_rows) > min(rows_per_batch * 3 // 4, _MAX_SINGLE_ROWS):
            yield _build_batch(sequences, batch_rows, (rows_per_batch, row_length), pooling_start)
        else:
            for row in batch_rows:
                yield _build_batch(sequences, [row], (1, row_length), pooling_start)


def compute_row_length(max_sequence_length: int) -> int:
    """Return the length of the rows that `pack_batches` uses for sequences of up to this length."""
    return max(_MIN_ROW_LENGTH, round_up_to_power_of_two(max_sequence_length))


def assign_rows(lengths: Sequence[int], row_length: int) -> list[list[int]]:
    """Fill one row after another, each time with the longest remaining sequence that fits.

    Args:
        lengths: the length of each sequence, at most `row_length`.
        row_length: the capacity of a row.

    Returns:
        For each row, the indices of its sequences.
    """
    remaining = sorted(range(len(lengths)), key=lengths.__getitem__)
    rows = []
    while remaining:
        row, free_length = [], row_length
        while remaining and lengths[remaining[0]] <= free_length:
            fitting_count = bisect_right(remaining, free_length, key=lengths.__getitem__)
            row.append(remaining.pop(fitting_count - 1))
            free_length -= lengths[row[-1]]
        rows.append(row)
    return rows


def _build_batch(
    sequences: Sequence[Sequence[int]],
    rows: list[list[int]],
    shape: tuple[int, int],
    pooling_start: int,
) -> PackedBatch:
    tokens = PackedTokens(
        ids=np.zeros(shape, np.int32),
        positions=np.zeros(shape, np.int32),
        segments=np.full(shape, -1, np.int32),
        pooling_mask=np.zeros(shape, bool),
    )
    locations = []
    for row, sequence_indices in enumerate(rows):
        start = 0
        for segment, sequence_index in enumerate(sequence_indices):
            ids = sequences[sequence_index]
            span = (row, slice(start, start + len(ids)))
            tokens.ids[span] = ids
            tokens.positions[span] = np.arange(len(ids))
            tokens.segments[span] = segment
            tokens.pooling_mask[span] = tokens.positions[span] >= pooling_start
            locations.append((sequence_index, row, segment))
            start += len(ids)
    return PackedBatch(tokens, *np.array(locations).T)
