"""Checkpoints from which a training resumes exactly as if it had not stopped."""

import hashlib
import itertools
import shutil
import time
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tagjax.core import processes
from tagjax.core.run import Run
from tagjax.core.settings import Settings
from tagjax.core.types import Params
from tagjax.data.batch import Encoded
from tagjax.errors import TagjaxError, logger
from tagjax.io.files import FilePath
from tagjax.training.loop import Trainable

_STEP_PREFIX = "tagjax"
# The keys of a stored checkpoint.
_METADATA, _ARRAYS, _CURRENT_FIT, _VALIDATION_FIT = "facts", "arrays", "own", "earlier"


class Checkpoints:
    """The latest state of one training, which Orbax stores in a directory.

    A training consists of up to two fits: one with validation items, and the refit. A checkpoint of
    the refit includes the result of the first. In a multi-process run only process 0 uses the
    directory, and it sends the checkpoint to the others, so they need no shared file system.

    Args:
        directory: where the checkpoint is stored.
        resume: whether to resume from an existing checkpoint. Otherwise, one is an error.
        seconds: the interval between checkpoints.
    """

    def __init__(self, directory: FilePath, resume: bool = False, seconds: float = 60.0) -> None:
        self.directory = Path(directory).resolve()
        self._resume = resume
        self._interval = seconds
        self._last_save_time = time.monotonic()
        self._is_owner = True
        self._identity = ""
        self._validation_fit: tuple[Params, dict[str, Any]] | None = None
        self._current_fit: tuple[dict[str, Any], list[np.ndarray]] | None = None

    def open[T: Settings](self, model: T, data: Encoded, seed: int, run: Run) -> T:
        """Start a training, and load its checkpoint if there is one.

        Args:
            model: the model to train.
            data: all training items.
            seed: the training's seed.
            run: supplies the mesh and the initial parameters.

        Returns:
            `model`. If a setting's default has changed since the checkpoint was written, the
            setting has the checkpoint's value.

        Raises:
            TagjaxError: if the checkpoint is corrupt, is of another training, or `resume` is false.
        """
        is_multiprocess = processes.is_multiprocess(run.mesh)
        self._is_owner = not is_multiprocess or jax.process_index() == 0
        self._identity = _compute_identity(model, data, seed, run)
        self._validation_fit = self._current_fit = None
        stored = self._read_and_broadcast() if is_multiprocess else self._read()
        if stored is None:
            return model
        metadata, arrays = stored[_METADATA], stored[_ARRAYS]
        for variant in _list_variants(model):
            if _compute_identity(variant, data, seed, run) == metadata["identity"]:
                self._identity = metadata["identity"]
                self._current_fit = metadata["progress"], arrays[_CURRENT_FIT]
                if metadata[_VALIDATION_FIT]:
                    self._validation_fit = arrays[_VALIDATION_FIT], metadata[_VALIDATION_FIT]
                return variant
        raise self._make_mismatch_error()

    def get_validation_fit(self) -> tuple[Params, dict[str, Any]] | None:
        """Return the arguments of `set_validation_fit`, if the training has reached its refit."""
        return self._validation_fit

    def set_validation_fit(self, params: Params, metadata: dict[str, Any]) -> None:
        """Include the first fit's parameters and JSON-serializable metadata in later saves."""
        self._validation_fit = params, metadata

    def restore(self, template: Any) -> tuple[dict[str, Any], Any] | None:
        """Return the arguments of the stored `save` call; None on any later call.

        Args:
            template: a pytree with the structure and the shapes of the saved arrays.
        """
        if self._current_fit is None:
            return None
        (progress, arrays), self._current_fit = self._current_fit, None
        leaves, structure = jax.tree.flatten(template)
        if [np.shape(array) for array in arrays] != [leaf.shape for leaf in leaves]:
            raise self._make_mismatch_error()
        return progress, jax.tree.unflatten(structure, arrays)

    def is_due(self) -> bool:
        """Return whether `seconds` have passed since the last checkpoint."""
        return time.monotonic() - self._last_save_time >= self._interval

    def save(self, progress: dict[str, Any], arrays: Any) -> None:
        """Write a checkpoint. The previous one is deleted only after this one is complete.

        Args:
            progress: JSON-serializable values.
            arrays: a pytree of arrays.
        """
        if self._is_owner:
            self._write(progress, arrays)
        self._last_save_time = time.monotonic()

    def clear(self) -> None:
        """Delete the checkpoints, and the directory if it contains nothing else."""
        for path in self.directory.glob(f"{_STEP_PREFIX}_[0-9]*/"):
            shutil.rmtree(path)
        if self.directory.is_dir() and not any(self.directory.iterdir()):
            self.directory.rmdir()

    def _write(self, progress: dict[str, Any], arrays: Any) -> None:
        import orbax.checkpoint as ocp

        trees: dict[str, Any] = {_CURRENT_FIT: jax.tree.leaves(arrays)}
        metadata = {"identity": self._identity, "progress": progress, _VALIDATION_FIT: None}
        if self._validation_fit:
            trees[_VALIDATION_FIT], metadata[_VALIDATION_FIT] = self._validation_fit
        items = {
            _METADATA: ocp.args.JsonSave(metadata),
            _ARRAYS: ocp.args.PyTreeSave(jax.device_get(trees)),
        }
        with self._create_manager() as manager:
            manager.save((manager.latest_step() or 0) + 1, args=ocp.args.Composite(**items))

    def _read(self) -> dict[str, Any] | None:
        paths = self.directory.glob(f"{_STEP_PREFIX}_*/")
        if not any(path.name.removeprefix(f"{_STEP_PREFIX}_").isdecimal() for path in paths):
            if self._resume:
                logger.warning(
                    f"{self.directory} has no checkpoint, so training starts from epoch 1."
                )
            return None
        if not self._resume:
            raise TagjaxError(
                f"{self.directory} holds the checkpoint of an unfinished training. Add --resume, "
                "or delete that directory."
            )
        try:
            with self._create_manager() as manager:
                restored = manager.restore(manager.latest_step())
                return {name: restored[name] for name in (_METADATA, _ARRAYS)}
        # Orbax raises many exception types for a corrupt checkpoint.
        except Exception as error:
            raise TagjaxError(
                f"The checkpoint in {self.directory} is corrupt. Delete that directory."
            ) from error

    def _read_and_broadcast(self) -> dict[str, Any] | None:
        """An error is broadcast too, or the other processes would wait for process 0."""
        from flax.serialization import msgpack_restore, msgpack_serialize

        message: dict[str, Any] = {}
        if self._is_owner:
            try:
                message["stored"] = self._read()
            except TagjaxError as error:
                message["error"] = str(error)
        message = msgpack_restore(processes.broadcast_bytes(msgpack_serialize(message)))
        if "error" in message:
            raise TagjaxError(message["error"])
        return message["stored"]

    def _create_manager(self) -> Any:
        import orbax.checkpoint as ocp

        this_process = jax.process_index()
        multiprocessing = ocp.options.MultiprocessingOptions(
            primary_host=this_process, active_processes={this_process}
        )
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1,
            step_prefix=_STEP_PREFIX,
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
            create=False,
            multiprocessing_options=multiprocessing,
        )
        handlers = {
            _METADATA: ocp.JsonCheckpointHandler(multiprocessing_options=multiprocessing),
            _ARRAYS: ocp.PyTreeCheckpointHandler(multiprocessing_options=multiprocessing),
        }
        self.directory.mkdir(parents=True, exist_ok=True)
        return ocp.CheckpointManager(self.directory, options=options, item_handlers=handlers)

    def _make_mismatch_error(self) -> TagjaxError:
        return TagjaxError(
            f"The checkpoint in {self.directory} is of other data, settings or seed. Use the same "
            "ones, or delete that directory."
        )


def _list_variants[T: Settings](model: T) -> Iterator[T]:
    """Yield `model` with each combination of its current and its former default settings."""
    former_defaults: dict[str, Any] = {}
    if isinstance(model, Trainable):
        former_defaults = model.former_defaults | model.added_settings
    settings = model.get_settings()
    choices = {
        field.name: (field.default, former_defaults[field.name])
        for field in fields(model)
        if field.name in former_defaults and settings[field.name] == field.default
    }
    for values in itertools.product(*choices.values()):
        yield replace(model, **dict(zip(choices, values, strict=True)))


def _compute_identity(model: Settings, data: Encoded, seed: int, run: Run) -> str:
    """Hash what determines a training. Stored checkpoints depend on every byte that is hashed."""
    tag_names = data.names and data.names.spellings
    description = ascii((model, seed, tag_names, data.evidence_only))
    if isinstance(model, Trainable):
        data = data.select_inputs(model.inputs)
        for name, value in model.added_settings.items():
            description = description.replace(f", {name}={value!r}", "", 1)
    digest = hashlib.sha256(description.encode())
    items = data.batch()._replace(known_text_fraction=None)
    for array in jax.tree.leaves((items, data.duplicate_groups, run.initial_params)):
        digest.update(np.asarray(array).tobytes())
    if isinstance(model, Trainable):
        digest.update("".join(phase for phase, _ in model.optimizers).encode())
    return digest.hexdigest()
