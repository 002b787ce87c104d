"""A ridge regression from the text."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import numpy as np
from jax import Array, lax
from scipy import sparse

from tagjax.core.types import Params
from tagjax.data.batch import Encoded, Sparse
from tagjax.models.blend.query import ItemChanges, QueryBatch, TrainingSet
from tagjax.models.blend.scorers import incremental, regression
from tagjax.ops.platform import jit
from tagjax.ops.products import matmul
from tagjax.ops.sparse import remap_columns, sum_rows


@dataclass(frozen=True)
class WordRegression(regression.Regression):
    """Ridge regression from the tf-idf values of the most frequent words to tags and labels.

    Attributes:
        penalty: the ridge penalty.
        max_words: the number of words that are regressors.
    """

    penalty: float = 1.5
    max_words: int = 2_048

    name: ClassVar[str] = "word_regression"

    def fit(self, data: TrainingSet) -> Params | None:
        """Return the weights by target, each word's row in them, and each item's leverage."""
        words = data.items.words
        if words is None or not words.nnz:
            return None
        item_counts = np.bincount(words.indices, minlength=words.shape[1])
        word_columns = regression.assign_dense_columns(item_counts, self.max_words)
        x = words[:, np.flatnonzero(word_columns >= 0)]
        transposed = x.T.tocsr()
        targets = regression.get_targets(data)
        right_sides = {name: (transposed @ y).toarray() for name, y in targets.items()}
        batches = [batch.tags for batch in Encoded(x).batches()]
        stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *batches)
        gram = (transposed @ x).toarray()
        weights, leverages = _solve_word_ridge(gram, self.penalty, right_sides, stacked)
        return {"weights": weights, "word_columns": word_columns, "leverages": leverages}

    def update(self, params: Params, data: TrainingSet, changes: ItemChanges) -> Params:
        """Correct the weights. A new word becomes a regressor if there are under `max_words`."""
        words = data.items.words
        assert words is not None
        item_counts = np.bincount(words.indices, minlength=words.shape[1])
        columns = incremental.extend_dense_columns(
            params["word_columns"], item_counts, self.max_words
        )

        def select_regressors(training_set: TrainingSet) -> sparse.csr_array:
            return incremental.select_dense_columns(
                training_set.items.words, columns, self.max_words
            )

        gram = incremental.estimate_gram_matrix(select_regressors(data), len(changes.kept_rows))
        updated = incremental.update_ridge(params, gram, self.penalty, select_regressors, changes)
        return updated | {"word_columns": columns}

    def prepare_batch(self, params: Params, queries: QueryBatch) -> regression.Predictions:
        """Return the predictions without each query's training item."""
        words = queries.batch.words
        assert words is not None
        x = remap_columns(words, params["word_columns"])
        fitted = {target: matmul(x, weights) for target, weights in params["weights"].items()}
        has_words = words.lengths > 0
        return regression.remove_item_influence(fitted, params["leverages"], queries, has_words)


@jit
def _solve_word_ridge(
    gram: Array, penalty: float, right_sides: Params, batches: Sparse
) -> tuple[Params, Array]:
    inverse, weights = regression.solve_ridge(gram, penalty, right_sides)

    def compute_leverages(x: Sparse) -> Array:
        return sum_rows(x, matmul(x, inverse)[x.row, x.col] * x.value)

    return weights, lax.map(compute_leverages, batches).ravel()
