"""How much of the query's text the training items have."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np

from tagjax.core.types import Params
from tagjax.models.blend.query import CandidateSet, Query, TrainingSet
from tagjax.models.blend.scorers.base import Scorer, Signals


@dataclass(frozen=True)
class TextCoverage(Scorer):
    """Statistics of the number of other training items that contain each word of the query.

    Attributes:
        terms_per_word: a word's squared tf-idf, as a multiple of that of its heaviest term.
    """

    terms_per_word: float = 1.5

    name: ClassVar[str] = "text_coverage"

    def fit(self, data: TrainingSet) -> Params | None:
        """Return the number of items that contain each word."""
        words = data.items.words
        if words is None:
            return None
        return {"item_counts": np.float32(np.bincount(words.indices, minlength=words.shape[1]))}

    def compute_signals(self, params: Params, query: Query, candidates: CandidateSet) -> Signals:
        """Return means over the words, known or not, weighted by their squared tf-idf.

        The mean frequency omits as much unknown text as the heaviest known word weighs, because one
        unknown word is a large part of a short title, and does not make it off-topic.
        """
        assert query.search.words is not None
        ids, tfidf = query.search.words
        item_counts = jnp.maximum(params["item_counts"][ids] - query.is_training_item, 0)
        known_weights = tfidf**2 * (item_counts > 0)
        word_weight = jnp.minimum(self.terms_per_word * known_weights.max(), known_weights.sum())
        omitted_weight = jnp.clip(1 - known_weights.sum(), 0, word_weight)
        return {
            "known_text_fraction": known_weights.sum(),
            "word_frequency": jnp.sum(known_weights * jnp.log1p(item_counts))
            / (1 - omitted_weight),
        }
