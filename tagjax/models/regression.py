"""Words, features and embeddings as one design matrix, for linear models with an intercept."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core.types import Params
from tagjax.data.batch import Batch, Encoded
from tagjax.ops import admm
from tagjax.ops.linalg import exact_matmul
from tagjax.ops.products import matmul
from tagjax.ops.sparse import remap_columns


class CentredProblem(NamedTuple):
    """A least-squares problem whose X and Y have had their column means subtracted.

    Attributes:
        factor: the factorisation of the centred X and Y.
        x_mean: float32[features].
        y_mean: float32[columns].
    """

    factor: admm.Factor
    x_mean: np.ndarray
    y_mean: np.ndarray

    def compute_intercept(self, weights: np.ndarray) -> np.ndarray:
        """Return the optimal intercept, float32[columns], for `weights` [features, columns]."""
        return self.y_mean - self.x_mean @ weights


class _StandardisedColumns(NamedTuple):
    """Dense columns as `values` = (x − `centre`) · `scale`, with zeros where x is missing."""

    values: np.ndarray
    centre: np.ndarray
    scale: np.float32

    def get_layout(self, columns: np.ndarray) -> Params:
        """Return what `_select_standardised` needs to build `columns` for a batch."""
        return {
            "feature_columns": columns.astype(np.int32),
            "centre": self.centre[columns],
            "scale": self.scale,
        }


@dataclass(frozen=True)
class DesignMatrix:
    """X = [selected words, selected features, selected embedding dimensions].

    Features, and embeddings, are centred and scaled to a mean squared row norm of 1, like the
    words. An item without them gets their mean.

    Attributes:
        words: [items, selected words].
        features: float32[items, selected features and embedding dimensions].
        layout: the parameters from which `predict_linear` builds the same columns for a batch.
    """

    words: sparse.csr_array
    features: np.ndarray
    layout: Params

    @classmethod
    def select_columns(cls, data: Encoded, targets: sparse.csr_array, max_columns: int) -> Self:
        """Select the columns that individually explain most of the targets' variance.

        Args:
            data: the training items.
            targets: Y, [items, columns].
            max_columns: the maximum number of columns of X.

        Returns:
            The design matrix.
        """
        words = data.words
        if words is None:
            words = sparse.csr_array((len(data), 0), dtype=np.float32)
        features, embeddings = (
            _standardise(x, len(data)) for x in (data.features, data.embeddings)
        )
        variances = np.concatenate(
            [
                _compute_explained_variance(x, targets)
                for x in (words, features.values, embeddings.values)
            ]
        )
        selected = np.sort(np.argsort(-variances, kind="stable")[:max_columns])
        word_count = words.shape[1]
        word_ids = selected[selected < word_count]
        dense_ids = selected[selected >= word_count] - word_count
        feature_count = len(features.centre)
        word_rows = np.full(word_count, -1, np.int32)
        word_rows[word_ids] = np.arange(len(word_ids))
        layout = {"word_rows": word_rows} | features.get_layout(
            dense_ids[dense_ids < feature_count]
        )
        if data.embeddings is not None:
            embedding_ids = dense_ids[dense_ids >= feature_count] - feature_count
            layout["embeddings"] = embeddings.get_layout(embedding_ids)
        dense = np.hstack([features.values, embeddings.values])
        return cls(words[:, word_ids], dense[:, dense_ids], layout)

    @property
    def column_count(self) -> int:
        """The number of columns of X."""
        return self.words.shape[1] + self.features.shape[1]

    def factorise(self, rows: np.ndarray, targets: sparse.csr_array) -> CentredProblem:
        """Centre and factorise the regression of `targets` on X.

        Args:
            rows: the indices of the items to fit on.
            targets: Y, [items, columns].

        Returns:
            The centred problem.
        """
        words, features, y = self.words[rows], self.features[rows], targets[rows]
        row_count = len(rows)
        x_mean = np.concatenate([words.sum(axis=0), features.sum(axis=0)]) / np.float32(row_count)
        y_mean = y.sum(axis=0) / np.float32(row_count)
        if row_count < self.column_count:
            x = np.hstack([words.toarray(), features])
            return CentredProblem(admm.factorise(x - x_mean, y.toarray() - y_mean), x_mean, y_mean)

        # Centring the products instead of X keeps the words sparse.
        mixed = words.T @ features
        gram = np.block([[(words.T @ words).toarray(), mixed], [mixed.T, features.T @ features]])
        gram -= row_count * np.outer(x_mean, x_mean)
        cross = np.hstack([(y.T @ words).toarray(), y.T @ features])
        cross -= row_count * np.outer(y_mean, x_mean)
        target_squared_norm = np.float32(y.data @ y.data - row_count * y_mean @ y_mean)
        return CentredProblem(admm.factorise_gram(gram, cross, target_squared_norm), x_mean, y_mean)


def predict_linear(layout: Params, weights: Array, batch: Batch) -> Array:
    """Compute XW for a batch, without the intercept.

    Args:
        layout: `DesignMatrix.layout`.
        weights: W, float32[columns of X, columns].
        batch: B items.

    Returns:
        float32[B, columns].
    """
    predictions = jnp.zeros((batch.tags.n_items, weights.shape[1]), jnp.float32)
    if batch.words is not None:
        predictions += matmul(remap_columns(batch.words, layout["word_rows"]), weights)
    dense_blocks = []
    if batch.features is not None:
        dense_blocks.append(_select_standardised(layout, batch.features))
    if batch.embeddings is not None:
        dense_blocks.append(_select_standardised(layout["embeddings"], batch.embeddings))
    dense_count = sum(block.shape[1] for block in dense_blocks)
    if dense_count:
        predictions += exact_matmul(jnp.hstack(dense_blocks), weights[-dense_count:])
    return predictions


def _select_standardised(layout: Params, x: Array) -> Array:
    centred = x[:, layout["feature_columns"]] - layout["centre"]
    return centred * layout["scale"] * x.any(axis=1, keepdims=True)


def _standardise(x: np.ndarray | None, item_count: int) -> _StandardisedColumns:
    if x is None:
        x = np.zeros((item_count, 0), np.float32)
    is_present = x.any(axis=1)
    if not is_present.any():
        return _StandardisedColumns(x[:, :0], np.zeros(0, np.float32), np.float32(1))
    centre = x[is_present].mean(axis=0)
    centred = (x - centre) * is_present[:, None]
    rms_norm = float(np.sqrt(np.sum(centred**2, dtype=float) / is_present.sum()))
    scale = np.float32(1 / (rms_norm or 1))
    return _StandardisedColumns(centred * scale, centre, scale)


def _compute_explained_variance(
    x: np.ndarray | sparse.csr_array, y: sparse.csr_array
) -> np.ndarray:
    """Σ over targets of cov² / var, up to a constant factor, for each column of `x`."""
    row_count = x.shape[0]
    x_sum, y_sum = x.sum(axis=0).astype(float), y.sum(axis=0).astype(float)
    cross = x.T @ y
    squared_covariances = (
        (cross * cross).sum(axis=1)
        - 2 * x_sum * (cross @ y_sum) / row_count
        + x_sum**2 * (y_sum @ y_sum) / row_count**2
    )
    variances = (x * x).sum(axis=0) - x_sum**2 / row_count
    return squared_covariances / np.maximum(variances, 1e-6)
