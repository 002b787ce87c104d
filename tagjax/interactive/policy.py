"""The policy protocol, and the random policy."""

import math
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from tagjax.core import memory
from tagjax.core.settings import MissingMethodError, Settings
from tagjax.ops.hashing import sample_uniform
from tagjax.ops.ranking import select_top_k_1d

State = dict[str, Array]

PASSED, BROWSED = 1, 2
CANDIDATE_MASK_KEY = "candidate_mask"


@dataclass(frozen=True, kw_only=True)
class Policy(Settings):
    """A frozen dataclass of settings with pure functions over a state, which is a dict of arrays.

    A subclass defines `recommend`, and extends `init` and `observe` if it keeps more state. An
    array with a user axis must start at zero, so that users can be added and forgotten.

    Attributes:
        skip_passed: whether to exclude the items that the user has passed over. Browsed items are
            always excluded.
    """

    skip_passed: bool = True

    def init(self, n_users: int, n_items: int) -> State:
        """Create the state before any observation.

        Args:
            n_users: the number of users.
            n_items: the number of items.

        Returns:
            The state. Its key "seen" holds uint8[users, items]: 0, `PASSED` or `BROWSED`.
        """
        return {"seen": jnp.zeros((n_users, n_items), jnp.uint8)}

    def recommend(self, state: State, user: Array, key: Array, n: int) -> Array:
        """Select distinct items from those that `get_available_mask` allows.

        Args:
            state: the current state.
            user: the user's index.
            key: the PRNG key.
            n: the list length; static under `jit`.

        Returns:
            int32[min(n, items)], item indices in display order, with -1 where none is available.
        """
        raise MissingMethodError(self, "recommend(state, user, key, n)")

    def observe(self, state: State, user: Array, shown: Array, browsed: Array) -> State:
        """Learn from the response to one list. A list of only -1 changes nothing.

        Args:
            state: the current state.
            user: the user's index.
            shown: int32[n], distinct item indices in display order, padded with -1.
            browsed: one of `shown`, or -1 for none. The items before it were passed over.

        Returns:
            The new state.
        """
        responses = jnp.where(shown == browsed, BROWSED, PASSED)
        responses = (responses * compute_examined_mask(shown, browsed)).astype(jnp.uint8)
        return state | {"seen": state["seen"].at[user, shown].max(responses)}

    def forget(self, state: State, user: Array) -> State:
        """Reset a user's entries to zero, along every axis whose size depends on `n_users`.

        Args:
            state: the current state.
            user: the user's index.

        Returns:
            The new state.
        """
        n_users, n_items = state["seen"].shape
        larger_state = jax.eval_shape(partial(self.init, n_users + 1, n_items))

        def reset_user(array: Array, larger_array: jax.ShapeDtypeStruct) -> Array:
            for axis, size in enumerate(array.shape):
                if size != larger_array.shape[axis]:
                    array = array.at[(slice(None),) * axis + (user,)].set(0)
            return array

        return jax.tree.map(reset_user, state, larger_state)

    def get_available_mask(self, state: State, user: Array) -> Array:
        """Find the items that may be shown to a user.

        Args:
            state: the current state. It may have a "candidate_mask", bool[items], that restricts
                this request.
            user: the user's index.

        Returns:
            bool[items].
        """
        available_mask = state["seen"][user] < (PASSED if self.skip_passed else BROWSED)
        return available_mask & state.get(CANDIDATE_MASK_KEY, True)


@dataclass(frozen=True, kw_only=True)
class Random(Policy):
    """Shows available items in a uniformly random order."""

    def recommend(self, state: State, user: Array, key: Array, n: int) -> Array:
        """Sample `n` available items without replacement; see `Policy.recommend`."""
        return sample_items(key, self.get_available_mask(state, user), n)


def compute_examined_mask(shown: Array, browsed: Array) -> Array:
    """Return bool[n]: the items of `shown` up to and including `browsed`, or all if it is -1."""
    is_browsed = (shown == browsed) & (shown >= 0)
    follows_browsed = jnp.cumsum(is_browsed) - is_browsed > 0
    return (shown >= 0) & ~follows_browsed


def select_masked_top_k(scores: Array, mask: Array, k: int) -> Array:
    """Select the highest-scoring items that a mask allows.

    Args:
        scores: float32[items].
        mask: bool[items].
        k: the number of items to select.

    Returns:
        int32[min(k, items)], best first, padded with -1.
    """
    top_scores, items = select_top_k_1d(jnp.where(mask, scores, -jnp.inf), k)
    return jnp.where(top_scores > -jnp.inf, items, -1)


def sample_items(key: Array, mask: Array, k: int) -> Array:
    """Return `k` random items that `mask` allows, in the form of `select_masked_top_k`."""
    return select_masked_top_k(sample_uniform(key, len(mask)), mask, k)


def round_down(value: float | Array) -> int | Array:
    """Return the floor of `value`: a Python integer, unless `value` is a traced setting."""
    return jnp.floor(value).astype(int) if isinstance(value, Array) else math.floor(value)


def require_state_memory(policy: Policy, n_users: int, n_items: int, copy_count: int) -> None:
    """Raise a `TagjaxError` unless `copy_count` states of this size fit in memory."""
    arrays = jax.tree.leaves(jax.eval_shape(partial(policy.init, n_users, n_items)))
    memory.require_memory(
        copy_count * sum(array.size * array.dtype.itemsize for array in arrays),
        f"A policy for {n_users:,} users and {n_items:,} items",
        "Use fewer users, items or runs.",
    )
