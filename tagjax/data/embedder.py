"""What `Encoder` requires of a pretrained text model, which is implemented in a higher layer."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

type ProgressReporter = Callable[[str, int, int], None]
"""Takes a task's name, the number of units done, and their total, as `Run.report` does."""


class TextEmbedder(Protocol):
    """Maps items and tag labels to vectors of one space. `tagjax.Embedder` has the details."""

    def embed_items(
        self,
        titles: Sequence[str],
        texts: Sequence[str],
        progress: ProgressReporter | None = None,
        store: bool = True,
    ) -> np.ndarray:
        """Return float32[items, E]: rows of unit length, and zeros for an item with no text."""
        ...

    def embed_labels(
        self, labels: Sequence[str], progress: ProgressReporter | None = None
    ) -> np.ndarray:
        """Return float32[labels, E]: rows of unit length, and zeros for a blank label."""
        ...

    def warm_up(self) -> None:
        """Load and compile everything, so that no later call has to."""
        ...

    def to_stored(self) -> dict[str, Any]:
        """Return the JSON metadata that identifies the embedder in a model file."""
        ...
