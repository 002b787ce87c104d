"""What the three regressions onto the most frequent tags have in common.

Each has a closed form for its prediction without one training item, so one fit serves every
leave-one-out fold. Their large matrices are stored in float16.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core.types import Params
from tagjax.models.blend.query import CandidateSet, Proposal, Query, QueryBatch, TrainingSet
from tagjax.models.blend.scorers.base import Scorer, Signals
from tagjax.ops.linalg import exact_matmul, invert_spd, round_up_to_tiles
from tagjax.ops.sparse import to_dense

Predictions = dict[str, Array]
"""float32[B, D] under "tags" and, optionally, float32[B, labels] under "labels"."""


@dataclass(frozen=True)
class Regression(Scorer):
    """A scorer whose `prepare_batch` returns `Predictions`. Its one signal has its name."""

    def propose_candidates(self, params: Params, query: Query) -> Proposal:
        """Propose the tags whose prediction is positive."""
        predictions = query.prepared
        return Proposal(jnp.maximum(predictions["tags"], 0), label_scores=predictions.get("labels"))

    def compute_signals(self, params: Params, query: Query, candidates: CandidateSet) -> Signals:
        """Return the signed square root of the prediction, or 0 for a tag with no dense column."""
        columns = query.dense_columns[candidates.ids]
        scores = query.prepared["tags"][columns] * (columns >= 0)
        scores *= 1 - query.get_drop_rates(candidates.ids)
        # Rounding errors must not distinguish the excluded item's own tag from an unused one.
        scores *= query.count_other_items(candidates.ids) > 0
        return {self.name: jnp.sign(scores) * jnp.sqrt(jnp.abs(scores))}


def assign_dense_columns(counts: np.ndarray, max_columns: int) -> np.ndarray:
    """Return int32[len(counts)]: an index for the `max_columns` largest positive counts or -1."""
    dense_columns = np.full(len(counts), -1, np.int32)
    frequent = np.sort(
        np.argsort(-counts, kind="stable")[: min(max_columns, np.count_nonzero(counts))]
    )
    dense_columns[frequent] = np.arange(len(frequent))
    return dense_columns


def get_targets(data: TrainingSet) -> dict[str, sparse.csr_array]:
    """Return the matrices to regress onto, under the keys of `Predictions`."""
    return {"tags": data.dense_tags} | ({"labels": data.labels} if data.items.n_labels else {})


def solve_ridge(gram: Array, penalty: float, right_sides: Params) -> tuple[Array, Params]:
    """Solve (G + λI) W = R. It is traced inside the caller's program.

    Args:
        gram: G, float32[n, n].
        penalty: λ.
        right_sides: R by target name, float32[n, columns] each.

    Returns:
        (G + λI)⁻¹ in float32, and W by target name in float16.
    """
    size = len(gram)
    padded_size = round_up_to_tiles(size)
    padded = jnp.pad(gram, (0, padded_size - size)) + penalty * jnp.eye(padded_size)
    inverse = invert_spd(padded)[:size, :size]
    weights = {
        target: exact_matmul(inverse, right_side).astype(jnp.float16)
        for target, right_side in right_sides.items()
    }
    return inverse, weights


def remove_item_influence(
    fitted: Predictions, leverages: Array, queries: QueryBatch, has_input: Array
) -> Predictions:
    """Convert a ridge regression's predictions ŷ to leave-one-out ones: (ŷ − hy) / (1 − h).

    Args:
        fitted: ŷ.
        leverages: h, float32[training items].
        queries: supplies the excluded items and their targets y. Only hidden tags count in y,
            because known tags are never candidates.
        has_input: bool[B], false where the regression's input is missing or withheld.

    Returns:
        The predictions of a regression that was fitted without each query's item.
    """
    rows = queries.left_out.row
    leverage = (leverages[rows] * (has_input & (rows >= 0)))[:, None]
    targets: dict[str, Array | float] = {"tags": 0.0}
    if queries.hidden_tags is not None:
        targets["tags"] = to_dense(queries.hidden_tags, fitted["tags"].shape[1])
    if "labels" in fitted:
        targets["labels"] = jax.nn.one_hot(queries.left_out.label, fitted["labels"].shape[1])
    return {key: (fitted[key] - leverage * targets[key]) / (1 - leverage) for key in fitted}
