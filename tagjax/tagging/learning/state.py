"""What a model file keeps, beside blend's parameters, so that the model can go on learning."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from tagjax.core.types import Params
from tagjax.data.batch import Encoded
from tagjax.data.csr import pack_csr, unpack_csr
from tagjax.data.dataset import Dataset
from tagjax.data.encoder import Encoder
from tagjax.models.blend.training_items import (
    ItemExtras,
    extract_extras,
    get_tag_embeddings,
    restore_items,
)
from tagjax.tagging.learning.feedback import Feedback
from tagjax.tagging.learning.item_keys import ItemKeys


@dataclass(frozen=True, eq=False)
class LearningState:
    """The state of a blend model with M training items.

    Attributes:
        keys: the items' hashes.
        extras: the items' values that the parameters lack.
        feedback: the accepted and rejected tags.
        change_count: how many items were added, edited or removed since the last full fit.
        stop_tags: the normalized names that training excluded, which learning must not add.
    """

    keys: ItemKeys
    extras: ItemExtras
    feedback: Feedback
    change_count: int = 0
    stop_tags: frozenset[str] = frozenset()

    @classmethod
    def create(cls, data: Dataset, items: Encoded, params: Params) -> Self:
        """Return the state after a full fit.

        Args:
            data: the tagged items, in the order in which blend received them.
            items: the same items, encoded.
            params: blend's parameters.
        """
        keys, extras = ItemKeys.compute(data), extract_extras(params, items)
        return cls(keys, extras, Feedback.create_empty(), stop_tags=data.excluded_tags)

    def restore_items(self, params: Params, encoder: Encoder) -> Encoded:
        """Return the training items of the model that has this state, `params` and `encoder`."""
        items = restore_items(params, self.extras)
        names = replace(encoder.names, embeddings=get_tag_embeddings(params))
        return replace(items, n_labels=len(encoder.label_names), names=names)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the JSON metadata and the nested arrays from which `from_stored` rebuilds this."""
        reviews, feedback_arrays = self.feedback.to_stored()
        extras = {
            name: pack_csr(value) if isinstance(value, sparse.csr_array) else value
            for name, value in self.extras._asdict().items()
            if value is not None
        }
        arrays = {"keys": self.keys._asdict(), "extras": extras, "feedback": feedback_arrays}
        metadata = {"change_count": self.change_count, "stop_tags": sorted(self.stop_tags)}
        return metadata | {"reviews": reviews}, arrays

    @classmethod
    def from_stored(cls, metadata: dict[str, Any], arrays: dict[str, Any]) -> Self:
        """Rebuild a state from the results of `to_stored`."""
        extras: dict[str, Any] = {
            name: value if isinstance(value, np.ndarray) else unpack_csr(value)
            for name, value in arrays["extras"].items()
        }
        return cls(
            ItemKeys(**arrays["keys"]),
            ItemExtras(**extras),
            Feedback.from_stored(metadata["reviews"], arrays["feedback"]),
            metadata["change_count"],
            frozenset(metadata.get("stop_tags", ())),
        )
