"""The record of accepted and rejected tags that a model file keeps."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from tagjax.data.batch import Encoded
from tagjax.data.csr import pack_csr, resize_csr, unpack_csr
from tagjax.data.dataset import Dataset
from tagjax.models.knn import center_and_normalize
from tagjax.tagging.learning.item_keys import ItemKeys

# Smaller tf-idf values hardly change a cosine. They belong to the most frequent words, which would
# make the product of queries and reviewed items dense.
_MIN_WORD_WEIGHT = 0.04


class Review(NamedTuple):
    """The decisions on one item. Tags are names, so they may be unknown to the model.

    Attributes:
        tags: the tags that the item had after the decisions.
        accepted: the tags whose addition was accepted.
        rejected: the tags whose addition was rejected, or whose removal was accepted.
    """

    tags: list[str]
    accepted: list[str]
    rejected: list[str]


@dataclass(frozen=True, eq=False)
class Feedback:
    """R reviewed items, with what is needed to recognize them and the items that resemble them.

    Attributes:
        reviews: the decisions on each item.
        keys: their hashes.
        words: float32[R, V], their larger tf-idf values. V may be below the model's word count.
        features: float32[R, D], centered and of unit length, or zeros.
        feature_mean: float32[D], the center.
    """

    reviews: list[Review]
    keys: ItemKeys
    words: sparse.csr_array
    features: np.ndarray
    feature_mean: np.ndarray

    @classmethod
    def create_empty(cls) -> Self:
        """Return a record of no item."""
        words, features = sparse.csr_array((0, 0), dtype=np.float32), np.zeros((0, 0), np.float32)
        keys = ItemKeys.compute(Dataset.from_lists([]))
        return cls([], keys, words, features, np.zeros(0, np.float32))

    def add_items(
        self, reviews: list[Review], keys: ItemKeys, items: Encoded, feature_mean: np.ndarray | None
    ) -> Self:
        """Append reviewed items.

        Args:
            reviews: the decisions on each item.
            keys: their hashes.
            items: the items, encoded.
            feature_mean: the training items' mean features, or None if they have none.

        Returns:
            The longer record.
        """
        previous = self
        if feature_mean is not None and not len(self.feature_mean):
            zeros = np.zeros((len(self.reviews), len(feature_mean)), np.float32)
            previous = replace(self, features=zeros, feature_mean=feature_mean)
        words, features = previous.compute_vectors(items)
        width = max(words.shape[1], self.words.shape[1])
        return replace(
            previous,
            reviews=self.reviews + reviews,
            keys=self.keys.concatenate(keys),
            words=sparse.vstack([resize_csr(part, width) for part in (self.words, words)], "csr"),
            features=np.vstack([previous.features, features]),
        )

    def compute_vectors(self, items: Encoded) -> tuple[sparse.csr_array, np.ndarray]:
        """Return the words and the features of `items` in the form of these attributes."""
        words = sparse.csr_array((len(items), 0), dtype=np.float32)
        if items.words is not None:
            words = items.words * (items.words >= _MIN_WORD_WEIGHT)
        features = np.zeros((len(items), len(self.feature_mean)), np.float32)
        if items.features is not None and len(self.feature_mean):
            features = np.asarray(center_and_normalize(items.features, self.feature_mean, np))
        return words, features

    def to_stored(self) -> tuple[list[Review], dict[str, Any]]:
        """Return the JSON metadata and the nested arrays from which `from_stored` rebuilds this."""
        return self.reviews, {
            "keys": self.keys._asdict(),
            "words": pack_csr(self.words),
            "features": self.features,
            "feature_mean": self.feature_mean,
        }

    @classmethod
    def from_stored(cls, reviews: list[Any], arrays: dict[str, Any]) -> Self:
        """Rebuild a record from the results of `to_stored`."""
        return cls(
            [Review(*review) for review in reviews],
            ItemKeys(**arrays["keys"]),
            unpack_csr(arrays["words"]),
            arrays["features"],
            arrays["feature_mean"],
        )
