"""The settings of the training loop, which all neural models share."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from tagjax.core.model import VALIDATION_FRACTION, Model
from tagjax.core.settings import setting
from tagjax.data.batch import BATCH_SIZE


@dataclass(frozen=True, kw_only=True)
class LoopSettings(Model):
    """The base of `Trainable` that holds the settings which the loop reads.

    Attributes:
        epochs: the maximum number of passes over the data; the exact number without validation.
        batch_size: the maximum number of items in a batch. Items are split evenly over batches.
        validation: the fraction of items that is held out to decide when to stop.
        patience: stop after this many epochs without a better validation score; 0 never stops.
        check_every: the number of epochs between validations.
        averaging: the decay, per epoch, of the moving average of the parameters. The average is
            what is validated and returned.
        refit: whether to train again with the validation items, for the best number of epochs.
        allows_padded_items: whether the loop may append empty items to the batches that `init` and
            `step` receive, so that data sets of similar size share compiled programs.
        former_defaults: the earlier defaults of settings, with which a checkpoint may have been
            written.
        added_settings: the settings that a checkpoint may predate, each with the value that gives
            the earlier behavior.
    """

    epochs: int = setting(200, least=1)
    batch_size: int = setting(BATCH_SIZE, least=1)
    validation: float = setting(VALIDATION_FRACTION, least=0, below=1)
    patience: int = setting(9, least=0)
    check_every: int = setting(3, least=1)
    averaging: float = setting(0.9, least=0, below=1)
    refit: bool = True

    allows_padded_items: ClassVar[bool] = False
    former_defaults: ClassVar[dict[str, Any]] = {}
    added_settings: ClassVar[dict[str, Any]] = {}

    def strip_training_settings(self) -> Self:
        """See `Model`. A user's subclass keeps them, since it may read `epochs` in a schedule."""
        if not type(self).__module__.startswith("tagjax."):
            return self
        return replace(self, epochs=1, patience=0, check_every=1, refit=False)
