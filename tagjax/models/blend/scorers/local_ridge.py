"""A kernel ridge regression that is solved for each query, on its nearest items."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from tagjax.core.types import PaddedSparseRows, Params
from tagjax.models import knn
from tagjax.models.blend.query import CandidateSet, ItemChanges, Query, TrainingSet
from tagjax.models.blend.scorers import base, incremental
from tagjax.models.blend.scorers.neighbors import NearestItems, Neighbors, build_tag_indicator
from tagjax.ops.linalg import exact_matmul


@dataclass(frozen=True)
class LocalRidge(base.Scorer):
    """Regresses every candidate on the query's own words and tags, over its K nearest items.

    Row k of A holds the weights that neighbor k gives to the terms of the query q. The prediction
    for a tag is αᵀy, where y indicates the neighbors that have the tag, and

        (G + λmI) α = Aq,    G = AAᵀ off the diagonal, and m on it.

    m is the number of unit vectors in q: one for words and one for tags. The diagonal therefore
    treats a neighbor's other terms as shared with no other neighbor. Unlike in a vote, neighbors
    that match the same terms share their weight, and the only one to match a term gains weight.

    No vocabulary limit applies, and the excluded item is never a neighbor.

    Attributes:
        neighbor_count: K, at most that of `Neighbors`.
        penalty: λ.
        words_per_item: how many words with the highest tf-idf are stored for each training item.
        words_per_query: how many of a query's words are used, at most 255.
        step_count: the number of conjugate gradient steps.
    """

    neighbor_count: int = 32
    penalty: float = 0.3
    words_per_item: int = 64
    words_per_query: int = 64
    step_count: int = 6

    name: ClassVar[str] = "local_ridge"

    def fit(self, data: TrainingSet) -> Params:
        """Return the top words of each item, if the data has text."""
        words = data.items.words
        if words is None:
            return {}
        return {"item_words": self._select_words(words), "no_matches": self._fill_table(words)}

    def update(self, params: Params, data: TrainingSet, changes: ItemChanges) -> Params:
        """Drop the rows of the removed items, and append those of the added ones."""
        words = changes.added.items.words
        if words is None:
            return {}
        item_words = {
            key: incremental.pad_items(
                np.concatenate([params["item_words"][key][changes.kept_rows], added])
            )
            for key, added in self._select_words(words).items()
        }
        return {"item_words": item_words, "no_matches": self._fill_table(words)}

    def compute_signals(
        self, params: Params, query: Query, candidates: CandidateSet
    ) -> base.Signals:
        """Return the prediction, its signed square root, and a vote by the recomputed cosines."""
        nearest: NearestItems = candidates.states[Neighbors.name]
        nearest = jax.tree.map(lambda array: array[: self.neighbor_count], nearest)
        tag_count = len(query.tag_counts)
        blocks = [_match_tags(nearest, query.known_tags, tag_count)]
        terms = [query.known_tags.weights]
        if "item_words" in params:
            words = query.search.words
            assert words is not None
            top = slice(self.words_per_query)
            words = PaddedSparseRows(words.ids[top], words.weights[top])
            blocks.append(_match_words(params, nearest.rows, words))
            terms.append(words.weights)
        is_neighbor = nearest.tag_cosines + nearest.content_cosines > 0
        matches = jnp.concatenate(blocks, axis=1) * is_neighbor[:, None]
        cosines = jnp.sum(matches * jnp.concatenate(terms), axis=1)
        vector_count = jnp.maximum(sum(weights.max() > 0 for weights in terms), 1)
        kernel = jnp.where(
            jnp.eye(len(cosines), dtype=bool),
            (1 + self.penalty) * vector_count,
            exact_matmul(matches, matches.T),
        )
        coefficients = solve_by_conjugate_gradients(kernel, cosines, self.step_count)
        weights = jnp.stack([coefficients, knn.normalize_votes(cosines, 4)])
        has_tag = build_tag_indicator(nearest, candidates.ids, tag_count)
        predictions, votes = exact_matmul(weights, has_tag)
        return {
            "local_ridge": predictions,
            "local_ridge_root": jnp.sign(predictions) * jnp.sqrt(jnp.abs(predictions)),
            "local_votes": jnp.sqrt(votes),
            "local_explained": jnp.sum(coefficients * cosines) / vector_count,
        }

    def _select_words(self, words: sparse.csr_array) -> Params:
        table = base.select_top_entries(words, self.words_per_item)
        return table | {"weights": table["weights"].astype(np.float16)}

    def _fill_table(self, words: sparse.csr_array) -> np.ndarray:
        """uint8[V], a table from each word to its index in a query that has no words."""
        return np.full(words.shape[1], self.words_per_query, np.uint8)


def solve_by_conjugate_gradients(matrix: Array, right_side: Array, step_count: int) -> Array:
    """Approximate the solution x of `matrix` · x = `right_side`.

    Args:
        matrix: float32[n, n], symmetric and positive definite.
        right_side: float32[n], which may be 0.
        step_count: the number of steps from x = 0.

    Returns:
        float32[n].
    """

    def run_step(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        solution, residual, direction = state
        product = jnp.sum(matrix * direction[:, None], axis=0)
        squared_norm = jnp.sum(residual**2) + 1e-20
        step = squared_norm / (jnp.sum(direction * product) + 1e-20)
        residual -= step * product
        next_direction = residual + jnp.sum(residual**2) / squared_norm * direction
        return solution + step * direction, residual, next_direction

    initial_state = (jnp.zeros_like(right_side), right_side, right_side)
    return lax.fori_loop(0, step_count, run_step, initial_state)[0]


def _match_tags(nearest: NearestItems, tags: PaddedSparseRows, tag_count: int) -> Array:
    """float32[K, T]. A neighbor weights its tags like the query, up to a factor of its own."""
    shared = build_tag_indicator(nearest, tags.ids, tag_count) * tags.weights
    squared_norms = jnp.maximum(jnp.sum(shared**2, axis=1), 1e-9)
    # The cosine may include tags that are cut off here, so the row's norm is limited to 1.
    factors = jnp.minimum(nearest.tag_cosines / squared_norms, lax.rsqrt(squared_norms))
    return shared * factors[:, None]


def _match_words(params: Params, rows: Array, words: PaddedSparseRows) -> Array:
    """float32[K, T], the tf-idf of each of the query's words in each neighbor."""
    unused_column = len(words.ids)
    columns = params["no_matches"].at[words.ids].min(jnp.arange(unused_column, dtype=jnp.uint8))
    ids, weights = base.gather_entries(params["item_words"], rows)
    columns = columns.at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)
    columns = jnp.minimum(columns, unused_column)
    matches = base.scatter_columns(columns, weights.astype(jnp.float32), unused_column)
    return matches * (words.weights > 0)
