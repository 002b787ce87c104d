"""The history of a training, and the decision when to stop it."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

# The fields whose keys in a checkpoint differ from their names.
_STORED_KEYS = {
    "best_score": "best_merit",
    "last_improved_epoch": "improved",
    "should_stop": "stalled",
}


@dataclass
class EarlyStoppingState:
    """The progress of a training. Apart from the arrays, it is all that a checkpoint stores.

    Attributes:
        history: the metrics of each finished epoch.
        best_epoch: the epoch whose parameters training would return now.
        best_score: the highest validation score; None before the first validation.
        last_improved_epoch: the first epoch that reached `best_score`.
        should_stop: whether the score has not improved for too many epochs.
    """

    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    best_score: float | None = None
    last_improved_epoch: int = 0
    should_stop: bool = False

    def update(self, metrics: dict[str, float], score: float | None, patience: int) -> None:
        """Record the next epoch.

        Args:
            metrics: the epoch's metrics.
            score: its validation score, higher for a better model; None if it was not validated.
            patience: stop after this many epochs without improvement. With 0, never stop, and
                treat the last epoch as the best.
        """
        epoch = len(self.history) + 1
        self.history.append({"epoch": epoch, **metrics})
        if score is not None:
            if self.best_score is None or score > self.best_score:
                self.last_improved_epoch = epoch
            if self.best_score is None or score >= self.best_score:
                self.best_epoch, self.best_score = epoch, score
            self.should_stop = 0 < patience <= epoch - self.last_improved_epoch
        if self.best_score is None or not patience:
            self.best_epoch = epoch

    def to_stored(self) -> dict[str, Any]:
        """Return the JSON-serializable form that a checkpoint stores."""
        return {_STORED_KEYS.get(name, name): value for name, value in asdict(self).items()}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Invert `to_stored`."""
        names = {key: name for name, key in _STORED_KEYS.items()}
        return cls(**{names.get(key, key): value for key, value in stored.items()})
