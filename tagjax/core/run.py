"""The options of a fit that are not settings of the model, and are never saved."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from jax.sharding import Mesh

from tagjax.core.settings import Settings
from tagjax.core.types import Params
from tagjax.data.batch import Encoded
from tagjax.data.splits import HeldOut


class Interrupted(KeyboardInterrupt):
    """Training ended because `Run.should_stop` returned true.

    Attributes:
        best: the best result so far: a Tagger from `tagjax.train`, parameters from `Model.fit`.
    """

    def __init__(self, best: Any) -> None:
        super().__init__("Training was interrupted.")
        self.best = best


class Progress(NamedTuple):
    """The argument of a progress callback.

    Attributes:
        task: what is running, such as "training".
        done: how many units of the task, such as epochs, are complete.
        total: the maximum number of units.
        metrics: the latest values, such as "loss".
    """

    task: str
    done: int
    total: int
    metrics: dict[str, float]


class CheckpointStore(Protocol):
    """What training requires of `tagjax.Checkpoints`, which documents each method."""

    def open[T: Settings](self, model: T, data: Encoded, seed: int, run: "Run") -> T:
        """Load the stored training, and return the model that resumes it."""

    def get_validation_fit(self) -> tuple[Params, dict[str, Any]] | None:
        """Return the stored parameters and metadata of a finished validation fit."""

    def set_validation_fit(self, params: Params, metadata: dict[str, Any]) -> None:
        """Include the finished validation fit in later checkpoints."""

    def restore(self, template: Any) -> tuple[dict[str, Any], Any] | None:
        """Return the stored progress, and the stored arrays in the structure of `template`."""

    def is_due(self) -> bool:
        """Return whether it is time to save."""

    def save(self, progress: dict[str, Any], arrays: Any) -> None:
        """Replace the stored checkpoint."""


@dataclass(frozen=True)
class Run:
    """The options of a fit or a batch of queries that are not settings of the model.

    Attributes:
        progress: called with a `Progress` after each unit of work.
        validation: items outside the training data, on which to select settings and when to stop.
        mesh: the devices that share the work; see `tagjax.devices.mesh`.
        checkpoints: where a neural model's training state is saved periodically.
        should_stop: called once per epoch. If it returns true, training raises `Interrupted`.
        initial_params: the parameters from which a neural model's training starts. Any that are
            omitted are initialized as usual.
        needs_diagnostics: false if the `info` that `fit` returns is discarded, as in a refit.
        reference_tag_counts: int[items], the number of tags of each item of the data set from which
            the training items were split. Batches are sized from it, so that all splits share one
            compiled program. It affects only padding.
    """

    progress: Callable[[Progress], None] | None = None
    validation: HeldOut | None = None
    mesh: Mesh | None = None
    checkpoints: CheckpointStore | None = None
    should_stop: Callable[[], bool] | None = None
    initial_params: Params | None = None
    needs_diagnostics: bool = True
    reference_tag_counts: np.ndarray | None = field(default=None, compare=False)

    def report(self, task: str, done: int, total: int, **metrics: float) -> None:
        """Call `progress`, if there is one. The arguments are the fields of `Progress`."""
        if self.progress:
            self.progress(Progress(task, done, total, metrics))
