"""The nearest-neighbour and hybrid policies.

They follow Zhang, Min, He and Xu, "A Hybrid Recommender System Based on User-Recommender
Interaction", 2015.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from tagjax.core.settings import setting
from tagjax.interactive.policy import (
    BROWSED,
    Policy,
    State,
    round_down,
    sample_items,
    select_masked_top_k,
)
from tagjax.ops.hashing import derive_key, sample_uniform
from tagjax.ops.ranking import select_top_k_1d

_TIE_BREAK_SCALE = 1e-5
_MAX_UNROLL = 64


@dataclass(frozen=True, kw_only=True)
class KNN(Policy):
    """The k most similar users vote for the items that they browsed, weighted by similarity.

    The similarity of two users is the cosine of their sets of browsed items. Ties, which include
    the items without a vote, are broken at random.

    Attributes:
        neighbours: k.
    """

    neighbours: int = setting(45, least=1)

    def init(self, n_users: int, n_items: int) -> State:
        """Add "counts", each user's browses, and "overlaps", those that two users share."""
        return super().init(n_users, n_items) | {
            "overlaps": jnp.zeros((n_users, n_users), jnp.float32),
            "counts": jnp.zeros(n_users, jnp.float32),
        }

    def recommend(self, state: State, user: Array, key: Array, n: int) -> Array:
        """Select the `n` available items with the most votes; see `Policy.recommend`."""
        available_mask = self.get_available_mask(state, user)
        tie_breaks = _TIE_BREAK_SCALE * sample_uniform(key, len(available_mask))
        return select_masked_top_k(self.compute_votes(state, user) + tie_breaks, available_mask, n)

    def compute_votes(self, state: State, user: Array) -> Array:
        """Return float32[items]: the summed similarity of the neighbours who browsed each item."""
        counts = jnp.maximum(state["counts"], 1)
        cosines = get_symmetric_row(state["overlaps"], user) * lax.rsqrt(counts * counts[user])
        weights, neighbours = select_top_k_1d(cosines, self.neighbours)
        return sum_weighted_rows(weights, state["seen"][neighbours], lambda seen: seen == BROWSED)

    def observe(self, state: State, user: Array, shown: Array, browsed: Array) -> State:
        """Count a browse, unless it repeats an earlier one; see `Policy.observe`."""
        is_new_browse = (browsed >= 0) & (state["seen"][user, browsed] != BROWSED)
        # The barrier makes XLA read the old "seen" first, so that it can update it in place.
        is_new_browse, shown = lax.optimization_barrier((is_new_browse, shown))
        state = super().observe(state, user, shown, browsed)
        is_other_user = jnp.arange(len(state["counts"])) != user
        shares_item = (state["seen"][:, browsed] == BROWSED) & is_other_user & is_new_browse
        return state | {
            "overlaps": state["overlaps"].at[user].add(shares_item, unique_indices=True),
            "counts": state["counts"].at[user].add(is_new_browse, unique_indices=True),
        }


@dataclass(frozen=True, kw_only=True)
class Hybrid(KNN):
    """Nearest-neighbour items followed by random ones, after a random warm-up.

    Attributes:
        threshold: TR. Lists are wholly random until the user and k other users have each browsed
            this many items.
        random_share: RT, the fraction of each later list that is random.
    """

    threshold: int = setting(3, least=0)
    random_share: float = setting(0.25, least=0, most=1)

    def recommend(self, state: State, user: Array, key: Array, n: int) -> Array:
        """Fill the list's head by votes and its tail at random; see `Policy.recommend`."""
        voted_items = super().recommend(state, user, key, n)
        has_history = state["counts"] >= self.threshold
        is_ready = has_history[user] & (has_history.sum() > self.neighbours)
        voted_count = is_ready * (n - round_down(n * self.random_share + 0.5))
        positions = jnp.arange(len(voted_items))
        is_voted = positions < voted_count

        available_mask = self.get_available_mask(state, user)
        used_items = jnp.where(is_voted & (voted_items >= 0), voted_items, len(available_mask))
        remaining_mask = available_mask.at[used_items].set(False, mode="drop")
        random_items = sample_items(derive_key(key, 1), remaining_mask, n)
        return jnp.where(is_voted, voted_items, random_items[positions - voted_count])


def get_symmetric_row(matrix: Array, index: Array) -> Array:
    """Return a row of A + Aᵀ. Storing A lets an update write one row and no column."""
    return matrix[index] + matrix[:, index]


def sum_weighted_rows(weights: Array, rows: Array, decode_fn: Callable[[Array], Array]) -> Array:
    """Compute Σ_i weights[i] · decode_fn(rows[i]).

    Args:
        weights: float32[k].
        rows: [k, items], in a compact integer type.
        decode_fn: converts one row to its values.

    Returns:
        float32[items].
    """

    def add_row(index: Array, total: Array) -> Array:
        return total + weights[index] * decode_fn(rows[index])

    # The unrolled loop fuses into one pass; a reduction would first copy the rows as floats.
    zeros = jnp.zeros(rows.shape[1])
    return lax.fori_loop(0, len(rows), add_row, zeros, unroll=min(len(rows), _MAX_UNROLL))
