"""The assignment of training items to batches, which is computed on the host."""

import math

import jax
import numpy as np
from jax import Array

from tagjax.data.batch import Encoded

Capacities = tuple[tuple[str, int], ...]

_MIN_CAPACITY_STEP = 512
_CAPACITY_STEPS_PER_OCTAVE = 8
_CAPACITY_DEVIATIONS = 4


class BatchSchedule:
    """A new random permutation of the items for each epoch, split evenly into batches.

    Args:
        data: the training items.
        batch_size: the maximum number of items in a batch.
        key: the PRNG key, or its key data.
        size_multiple: batches are padded to a multiple of this size, up to `batch_size`, so that
            data sets of nearly equal size share a compiled program.
        reference_tag_counts: see `Run`.

    Attributes:
        step_count: the number of batches in an epoch.
    """

    def __init__(
        self,
        data: Encoded,
        batch_size: int,
        key: Array,
        size_multiple: int = 1,
        reference_tag_counts: np.ndarray | None = None,
    ) -> None:
        self._seed = np.asarray(jax.random.key_data(key)).tolist()
        self._item_count = len(data)
        self.step_count = math.ceil(len(data) / batch_size)
        items_per_batch = math.ceil(len(data) / self.step_count)
        self._padded_size = min(_round_up(items_per_batch, size_multiple), batch_size)
        row_lengths = {name: np.diff(x.indptr) for name, x in data.get_sparse_fields().items()}
        self._estimates = {
            name: _estimate_capacity(lengths, items_per_batch)
            for name, lengths in row_lengths.items()
        }
        if reference_tag_counts is not None:
            self._estimates["tags"] = _estimate_capacity(reference_tag_counts, self._padded_size)
        # The appended 0 is the length of the padding row, whose index is -1.
        self._row_lengths = {name: np.pad(lengths, (0, 1)) for name, lengths in row_lengths.items()}

    def plan_epoch(self, epoch: int) -> tuple[np.ndarray, Capacities]:
        """Return the arguments `rows` and `capacities` of `run_epoch`.

        Args:
            epoch: the number of the epoch, from 1. The result depends on no earlier call.

        Returns:
            int32[steps, batch], which holds every item's row once and -1 for padding; and for each
            sparse field, a number of entries that no batch exceeds. The capacities are the same
            for all epochs, unless a batch exceeds the estimate, which is very unlikely.
        """
        rows = np.full(self._padded_size * self.step_count, -1, np.int32)
        rng = np.random.default_rng([*self._seed, epoch])
        rows[: self._item_count] = rng.permutation(self._item_count)
        batch_rows = rows.reshape(-1, self.step_count).T.copy()
        capacities = []
        for name, lengths in self._row_lengths.items():
            required = int(lengths[batch_rows].sum(axis=1).max())
            capacities.append((name, _round_up_capacity(max(required, self._estimates[name]))))
        return batch_rows, tuple(capacities)


def _estimate_capacity(row_lengths: np.ndarray, batch_size: int) -> int:
    """A high quantile of a random batch's entry count. Unlike a maximum, it needs no seed."""
    sampled_fraction = min(batch_size / len(row_lengths), 1)
    deviation = row_lengths.std() * math.sqrt(batch_size * (1 - sampled_fraction))
    quantile = batch_size * row_lengths.mean() + _CAPACITY_DEVIATIONS * deviation
    upper_bound = np.sort(row_lengths)[-batch_size:].sum()
    return int(min(quantile + row_lengths.max(), upper_bound))


def _round_up_capacity(count: int) -> int:
    octave_start = 2 ** max(count.bit_length() - 1, 0)
    step = max(octave_start // _CAPACITY_STEPS_PER_OCTAVE, _MIN_CAPACITY_STEP)
    return _round_up(max(count, 1), step)


def _round_up(count: int, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple
