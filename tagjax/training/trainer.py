"""The host side of training: it dispatches epochs, validates, reports and writes checkpoints."""

from collections import deque
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from tagjax.core import processes, sharding
from tagjax.core.run import Interrupted, Run
from tagjax.core.types import Params
from tagjax.data.batch import Batch, Encoded, round_up_to_power_of_two
from tagjax.errors import DivergenceError
from tagjax.inference.metrics import compute_selection_score, evaluate_model
from tagjax.inference.scoring import FittedModel
from tagjax.ops.platform import get_dispatch_depth
from tagjax.training.batch_schedule import BatchSchedule
from tagjax.training.early_stopping import EarlyStoppingState
from tagjax.training.epoch import Metrics, run_epoch_with_ema, start_training
from tagjax.training.loop_settings import LoopSettings

# On small data an epoch has one or two steps, and a plateau lasts many epochs.
_MIN_PATIENCE_STEPS = 60
_BATCH_SIZE_MULTIPLE = 8
_VALIDATION_METRIC = "recall@5"


class _PendingEpoch(NamedTuple):
    """The results of a dispatched epoch, which the device may still be computing."""

    metrics: Metrics
    ema_params: Params


class Trainer:
    """One training of a `Trainable`, from its first state or from a checkpoint.

    Args:
        model: the `Trainable`.
        key: the PRNG key.
        data: the training items, all of which have tags.
        run: the validation items, callbacks, devices and checkpoints.
    """

    def __init__(self, model: LoopSettings, key: Array, data: Encoded, run: Run) -> None:
        self._model, self._run = model, run
        self._popularity = jax.device_put(data.compute_popularity())
        self._device_model, self._items, key_data = sharding.put_on_mesh(
            (
                model.strip_training_settings(),
                _pad_items(data, model.allows_padded_items),
                jax.random.key_data(key),
            ),
            run.mesh,
        )
        params = sharding.put_sharded_over_tags(run.initial_params, run.mesh, data.n_tags)
        with sharding.use_mesh(run.mesh):
            self._state, self._ema_params, schedule_key_data, self._step_key_data = start_training(
                self._device_model, key_data, self._items, data.n_tags, params
            )
        schedule_key = jax.random.wrap_key_data(jax.device_put(np.asarray(schedule_key_data)))
        size_multiple = _BATCH_SIZE_MULTIPLE if model.allows_padded_items else 1
        self._schedule = BatchSchedule(
            data, model.batch_size, schedule_key, size_multiple, run.reference_tag_counts
        )
        self._best_params = self._ema_params
        self._progress = EarlyStoppingState()
        self._pending: deque[_PendingEpoch] = deque()
        self._latest_validation: dict[str, float] = {}
        self._restore_checkpoint(data.n_tags)

    def train(self) -> tuple[Params, EarlyStoppingState]:
        """Run the remaining epochs.

        Returns:
            The moving average of the parameters at the best epoch, and the history.

        Raises:
            DivergenceError: if a metric is not finite.
            Interrupted: if `run.should_stop` returns true.
        """
        dispatch_depth = get_dispatch_depth()
        for epoch in range(len(self._progress.history) + 1, self._model.epochs + 1):
            if self._progress.should_stop:
                break
            self._dispatch_epoch(epoch)
            self._record_epochs(max_pending=dispatch_depth)
            is_interrupted, is_checkpoint_due = self._poll_requests()
            if is_interrupted or is_checkpoint_due:
                self._record_epochs(max_pending=0)
                self._save_checkpoint()
            if is_interrupted:
                raise Interrupted(sharding.get_local_copy(self._best_params, self._run.mesh))
        self._record_epochs(max_pending=0)
        return sharding.get_local_copy(self._best_params, self._run.mesh), self._progress

    def _dispatch_epoch(self, epoch: int) -> None:
        rows, capacities = self._schedule.plan_epoch(epoch)
        # The decay starts at 0, so that the untrained parameters do not linger in the average.
        ema_decay = min(self._model.averaging, (epoch - 1) / (epoch + 3))
        with sharding.use_mesh(self._run.mesh):
            self._state, self._ema_params, metrics = run_epoch_with_ema(
                self._device_model,
                self._state,
                self._items,
                rows,
                self._step_key_data,
                capacities,
                self._ema_params,
                np.float32(1 - ema_decay),
            )
        self._pending.append(_PendingEpoch(jax.copy_to_host_async(metrics), self._ema_params))

    def _record_epochs(self, max_pending: int) -> None:
        """Wait for the oldest epochs. Those dispatched after an early stop are never recorded."""
        while len(self._pending) > max_pending and not self._progress.should_stop:
            self._record_epoch(self._pending.popleft())

    def _record_epoch(self, result: _PendingEpoch) -> None:
        model, run = self._model, self._run
        epoch = len(self._progress.history) + 1
        metrics, score = _read_finite_metrics(result.metrics, epoch), None
        if run.validation is not None and (epoch % model.check_every == 0 or epoch == model.epochs):
            params = sharding.get_local_copy(result.ema_params, run.mesh)
            fitted = FittedModel(model, params, self._popularity)
            quality = evaluate_model(fitted, run.validation)
            score = compute_selection_score(quality)
            self._latest_validation = {_VALIDATION_METRIC: quality[_VALIDATION_METRIC]}
            metrics |= self._latest_validation
        min_patience = _MIN_PATIENCE_STEPS // self._schedule.step_count
        patience = max(model.patience, min_patience) if model.patience else 0
        self._progress.update(metrics, score, patience)
        if self._progress.best_epoch == epoch:
            self._best_params = result.ema_params
        run.report("training", epoch, model.epochs, loss=metrics["loss"], **self._latest_validation)

    def _poll_requests(self) -> list[bool]:
        """Return whether to stop and whether to save. All processes get the same answer."""
        should_stop, checkpoints = self._run.should_stop, self._run.checkpoints
        requests = [bool(should_stop and should_stop()), bool(checkpoints and checkpoints.is_due())]
        if (should_stop or checkpoints) and processes.is_multiprocess(self._run.mesh):
            return processes.reduce_any(requests)
        return requests

    def _save_checkpoint(self) -> None:
        if self._run.checkpoints:
            arrays = sharding.fetch_to_host((self._state, self._ema_params, self._best_params))
            self._run.checkpoints.save(self._progress.to_stored(), arrays)

    def _restore_checkpoint(self, tag_count: int) -> None:
        if not self._run.checkpoints:
            return
        arrays = (self._state, self._ema_params, self._best_params)
        stored = self._run.checkpoints.restore(jax.eval_shape(sharding.unwrap_shards, arrays))
        if stored is not None:
            progress, stored_arrays = stored
            self._progress = EarlyStoppingState.from_stored(progress)
            self._state, self._ema_params, self._best_params = sharding.put_sharded_over_tags(
                stored_arrays, self._run.mesh, tag_count
            )


def _pad_items(data: Encoded, add_empty_items: bool) -> Batch:
    """Sizes that are powers of two let different splits of a data set share compiled programs."""
    matrices = data.get_sparse_fields()
    capacities = {name: round_up_to_power_of_two(matrix.nnz) for name, matrix in matrices.items()}
    item_count = round_up_to_power_of_two(len(data)) if add_empty_items else len(data)
    return data.batch(item_count, capacities)


def _read_finite_metrics(metrics: dict[str, Any], epoch: int) -> dict[str, float]:
    values = {name: float(np.asarray(value)) for name, value in metrics.items()}
    for name, value in values.items():
        if not np.isfinite(value):
            raise DivergenceError(
                f"Training diverged: {name} is {value} in epoch {epoch}. Lower the learning rate."
            )
    return values
