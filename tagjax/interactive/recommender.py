"""A policy in a live program: string ids, one request at a time, and a state that can be saved."""

import heapq
import numbers
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import chex
import jax
import numpy as np
from jax import Array, lax

from tagjax.core.persistence import StoredModel, open_model, save_model
from tagjax.data.batch import round_up_to_bucket
from tagjax.errors import TagjaxError
from tagjax.interactive.interactions import read_item_ids
from tagjax.interactive.policy import CANDIDATE_MASK_KEY, Policy, State, require_state_memory
from tagjax.interactive.registry import POLICIES
from tagjax.io.files import FilePath
from tagjax.ops.platform import jit

_FILE_KIND = "interactive recommender"
_INITIAL_USER_CAPACITY = 64
# A new state shape means a compilation, so `add_items` reserves spare columns.
_SPARE_ITEM_FRACTION = 0.25
_MIN_SPARE_ITEMS = 16
_MIN_LIST_CAPACITY = 16


class Recommender:
    """Serves items to users, who join with their first request. It is not thread-safe.

    User and item ids are compared as strings.

    Args:
        items: the item ids, as an iterable or an array; or dicts with an "id" or "item" key.
        policy: a name in `POLICIES`, or a `Policy`.
        seed: the random seed.
        **settings: the policy's settings, such as `neighbours=20`.

    Attributes:
        policy: the policy.
        items: the item ids. An item's index in this list is its index in `state`.
    """

    def __init__(
        self, items: Iterable[Any], policy: Any = "bandit", seed: int = 0, **settings: Any
    ) -> None:
        self.policy = POLICIES.resolve(policy, settings)
        self.items = _list_item_ids(iter(items) if isinstance(items, str | dict) else items)
        if not self.items:
            raise TagjaxError("items must contain at least one item id.")
        self._item_indices = {item: index for index, item in enumerate(self.items)}
        self._user_indices: dict[str, int] = {}
        self._free_user_indices: list[int] = []  # a heap, of forgotten users' indices
        self._seed = seed
        self._request_count = 0
        self._state = self.policy.init(_INITIAL_USER_CAPACITY, len(self.items))
        self._is_state_shared = True  # `init` may return one array under several keys

    @property
    def state(self) -> State:
        """The policy's state, which may have spare user rows and item columns.

        Later calls never change or invalidate the returned arrays. Updates are otherwise made in
        place, so the first one after each read copies the state.
        """
        self._is_state_shared = True
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._state, self._is_state_shared = state, True

    def recommend(
        self, user: str, n: int = 10, candidates: Iterable[Any] | None = None
    ) -> list[str]:
        """Select items for a user.

        Args:
            user: the user's id.
            n: the maximum number of items.
            candidates: the only items that may be returned, such as those in stock; None for all.

        Returns:
            Item ids in display order; fewer than `n` if fewer are available.
        """
        if not isinstance(n, numbers.Integral) or n < 1:
            raise TagjaxError(f"n must be an integer of at least 1, not {n!r}.")
        mask = self._build_candidate_mask(candidates)
        user_index = self._register_user(user)
        self._request_count += 1
        state = self._state if mask is None else self._state | {CANDIDATE_MASK_KEY: mask}
        request = self._request_count % 2**31
        indices = np.asarray(_recommend(self.policy, state, user_index, self._seed, request, n))
        indices = indices[indices >= 0]
        if mask is not None:  # in case a custom policy ignores `get_available_mask`
            indices = indices[mask[indices]]
        return [self.items[index] for index in indices.tolist()]

    def observe(
        self, user: str, shown: Iterable[Any], browsed: str | Iterable[Any] | None = None
    ) -> None:
        """Learn from a user's response to a list.

        Args:
            user: the user's id.
            shown: the item ids in display order.
            browsed: the item that the user browsed, several of them, or None. The other items above
                the last browsed one were passed over; if none was browsed, all were.
        """
        shown_ids = _list_item_ids(shown)
        shown_indices = self._get_item_indices(shown_ids, "shown")
        browsed_ids = [] if browsed is None else _list_item_ids(browsed)
        for item in browsed_ids:
            if item not in shown_ids:
                raise TagjaxError(f"The browsed item {item!r} is not among the items shown.")
        user_index = self._register_user(user)
        # A policy takes one browse per list, so the list is split after each but the last one.
        positions = sorted(map(shown_ids.index, browsed_ids))
        start = 0
        for position in positions[:-1]:
            stop = position + 1
            self._observe_list(user_index, shown_indices[start:stop], shown_indices[position])
            start = stop
        last_browsed_index = shown_indices[positions[-1]] if positions else -1
        self._observe_list(user_index, shown_indices[start:], last_browsed_index)

    def add_items(self, items: Iterable[Any]) -> None:
        """Add items to the catalogue, and keep what has been learned. Known ids are ignored.

        Args:
            items: one item id, or several in any form that the constructor accepts.
        """
        new_items = [item for item in _list_item_ids(items) if item not in self._item_indices]
        user_capacity, item_capacity = self._state["seen"].shape
        item_count = len(self.items) + len(new_items)
        if item_count > item_capacity:
            spare_count = max(int(_SPARE_ITEM_FRACTION * item_capacity), _MIN_SPARE_ITEMS)
            self._resize_state(user_capacity, item_count + spare_count)
        for item in new_items:
            self._item_indices[item] = len(self.items)
            self.items.append(item)

    def forget(self, user: str) -> None:
        """Delete a user's id and history, and the user's influence on other users' lists.

        Args:
            user: the user's id. An unknown id is ignored, and a forgotten user can join again.
        """
        user_index = self._user_indices.get(str(user))
        if user_index is not None:
            self._state = _forget(self.policy, self._take_state(), user_index)
            del self._user_indices[str(user)]
            heapq.heappush(self._free_user_indices, user_index)

    def save(self, path: FilePath) -> None:
        """Write the recommender to one file, atomically.

        Args:
            path: the output file. It contains the users' ids and each user's history.

        Raises:
            TagjaxError: if the policy's class is not registered in `POLICIES`.
        """
        users_by_index = {index: user for user, index in self._user_indices.items()}
        row_count = len(self._user_indices) + len(self._free_user_indices)
        metadata = {
            "items": self.items,
            "users": [users_by_index.get(index) for index in range(row_count)],
            "seed": int(self._seed),
            "requests": self._request_count,
        }
        save_model(path, _FILE_KIND, POLICIES, StoredModel(self.policy, self._state, metadata, {}))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Load a recommender.

        Args:
            path: a file from `save`.

        Returns:
            A recommender that continues exactly as the saved one would have.
        """
        with open_model(path, _FILE_KIND, POLICIES) as (policy, state, metadata, _):
            recommender = cls(metadata["items"], policy, metadata["seed"])
            user_capacity, item_capacity = state["seen"].shape
            expected = jax.eval_shape(partial(policy.init, user_capacity, item_capacity))
            chex.assert_trees_all_equal_shapes_and_dtypes(state, expected)
            if len(metadata["users"]) > user_capacity or len(recommender.items) > item_capacity:
                raise ValueError("the state has fewer users or items than the header")
            for index, user in enumerate(metadata["users"]):
                if user is None:
                    recommender._free_user_indices.append(index)
                else:
                    recommender._user_indices[user] = index
            recommender._request_count = metadata["requests"]
            recommender.state = jax.device_put(state)
            return recommender

    def _take_state(self) -> State:
        """The state for an in-place update: a copy, if a caller may hold the current arrays."""
        if self._is_state_shared:
            self._state = jax.device_put(self._state, may_alias=False)
            self._is_state_shared = False
        return self._state

    def _observe_list(self, user_index: int, shown_indices: list[int], browsed_index: int) -> None:
        shown = np.full(round_up_to_bucket(len(shown_indices), _MIN_LIST_CAPACITY), -1, np.int32)
        shown[: len(shown_indices)] = shown_indices
        self._state = _observe(self.policy, self._take_state(), user_index, shown, browsed_index)

    def _get_item_indices(self, items: list[str], parameter: str) -> list[int]:
        try:
            return [self._item_indices[item] for item in items]
        except KeyError as error:
            raise TagjaxError(
                f"{parameter} contains {error}, which is not one of the recommender's items. Add "
                "it with add_items first."
            ) from None

    def _build_candidate_mask(self, candidates: Iterable[Any] | None) -> np.ndarray | None:
        """bool[item capacity], false on spare columns; None if every column is a candidate."""
        item_capacity = self._state["seen"].shape[1]
        if candidates is None and len(self.items) == item_capacity:
            return None
        mask = np.zeros(item_capacity, bool)
        if candidates is None:
            mask[: len(self.items)] = True
        else:
            mask[self._get_item_indices(_list_item_ids(candidates), "candidates")] = True
        return mask

    def _register_user(self, user: str) -> int:
        """The user's index, which a new user is given here."""
        user = str(user)
        if user in self._user_indices:
            return self._user_indices[user]
        free_indices = self._free_user_indices
        index = heapq.heappop(free_indices) if free_indices else len(self._user_indices)
        user_capacity, item_capacity = self._state["seen"].shape
        if index == user_capacity:
            self._resize_state(2 * user_capacity, item_capacity)
        self._user_indices[user] = index
        return index

    def _resize_state(self, user_capacity: int, item_capacity: int) -> None:
        require_state_memory(self.policy, user_capacity, item_capacity, copy_count=2)
        self._state = _grow_state(self.policy, self._state, user_capacity, item_capacity)


def _list_item_ids(items: Any) -> list[str]:
    """The distinct ids, in order, of one item or of several."""
    if isinstance(items, str):
        return [str(items)]
    shape = getattr(items, "shape", ())
    if len(shape) > 1:  # iterating over a DataFrame would give its headers
        raise TagjaxError(f"Item ids must be one column, not a table of shape {shape}.")
    values = list(items) if np.iterable(items) and not isinstance(items, dict) else [items]
    if values and isinstance(values[0], dict):
        values = read_item_ids(values)
    return list(dict.fromkeys(map(str, values)))


# The policy is static, because hashing it is quicker than flattening it on every request.
@partial(jit, static_argnames=("policy", "n"))
def _recommend(policy: Policy, state: State, user: Array, seed: int, request: int, n: int) -> Array:
    return policy.recommend(state, user, jax.random.fold_in(jax.random.key(seed), request), n)


@partial(jit, static_argnames="policy", donate_argnames="state")
def _observe(policy: Policy, state: State, user: Array, shown: Array, browsed: Array) -> State:
    return policy.observe(state, user, shown, browsed)


@partial(jit, static_argnames="policy", donate_argnames="state")
def _forget(policy: Policy, state: State, user: Array) -> State:
    return policy.forget(state, user)


@partial(jit, static_argnames=("policy", "n_users", "n_items"))
def _grow_state(policy: Policy, state: State, n_users: int, n_items: int) -> State:
    def copy_into(initial: Array, current: Array) -> Array:
        return lax.dynamic_update_slice(initial, current, (0,) * current.ndim)

    return jax.tree.map(copy_into, policy.init(n_users, n_items), state)
