"""Simulated users, who browse the first item of interest in each list, or else leave."""

import math
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from tagjax.core.keys import create_key
from tagjax.errors import TagjaxError
from tagjax.interactive.interactions import Interactions, read_interactions
from tagjax.interactive.policy import Policy, State, require_state_memory
from tagjax.interactive.registry import POLICIES, resolve_policies
from tagjax.interactive.results import PolicyComparison, Simulation
from tagjax.ops.hashing import derive_key, sample_uniform
from tagjax.ops.platform import jit

MAX_LIST_LENGTH = 10_000
MAX_RUNS = 10_000
_MIN_RUNS_PER_THREAD = 5


class _RunState(NamedTuple):
    """`queue[:served_count]` were served in this round; the rest of the active users follow."""

    policy_state: State
    queue: Array
    served_count: Array
    active_count: Array
    browse_counts: Array  # int[users]
    browsed_mask: Array  # bool[items]


class _LoopState(NamedTuple):
    step: Array
    runs: _RunState


@overload
def simulate(
    data: Any,
    policy: str | Policy = ...,
    n: int = ...,
    runs: int = ...,
    seed: int = ...,
    **settings: Any,
) -> Simulation: ...
@overload
def simulate(
    data: Any,
    policy: list[Any] | tuple[Any, ...] | Mapping[str, Any],
    n: int = ...,
    runs: int = ...,
    seed: int = ...,
    **settings: Any,
) -> PolicyComparison: ...
def simulate(
    data: Any, policy: Any = "bandit", n: int = 10, runs: int = 10, seed: int = 0, **settings: Any
) -> Simulation | PolicyComparison:
    """Simulate one policy, or compare several on the same data and seeds.

    In each round the remaining users arrive in a new random order. The policy observes each
    response before the next user arrives, and never sees the interests themselves.

    Args:
        data: `Interactions`, or any source that `read` accepts.
        policy: a name in `POLICIES` or a `Policy`; a list of them; or a dict of them by any names.
        n: the length of each list.
        runs: the number of independent runs.
        seed: the random seed.
        **settings: policy settings. Each applies to every policy that has it.

    Returns:
        A `Simulation` for one policy, or a `PolicyComparison` for a list or a dict.
    """
    is_comparison = isinstance(policy, list | tuple | Mapping)
    policies = resolve_policies(policy if is_comparison else [policy], settings)
    for name, value, limit in (("n", n, MAX_LIST_LENGTH), ("runs", runs, MAX_RUNS)):
        if not (isinstance(value, int | np.integer) and 1 <= value <= limit):
            raise TagjaxError(f"{name} must be an integer from 1 to {limit:,}, not {value!r}.")
    data = data if isinstance(data, Interactions) else read_interactions(data)
    matrix = sparse.csr_array(data.matrix).astype(bool)
    if matrix.ndim != 2 or not matrix.count_nonzero():
        raise TagjaxError(f"{data.name} must be a [users, items] matrix with an interest in it.")
    n_users, n_items = matrix.shape
    for instance in policies.values():
        require_state_memory(instance, n_users, n_items, copy_count=2 * runs)

    interests = matrix.toarray()
    keys = jax.random.split(create_key(seed), runs)
    simulations = {}
    for name, instance in policies.items():
        browse_counts, browsed_mask = simulate_in_threads(instance, interests, keys, n)
        metadata = {
            "data": data.name,
            "users": n_users,
            "items": n_items,
            "policy": POLICIES.get_name(instance),
            "settings": instance.get_settings(),
            "n": n,
            "runs": runs,
            "seed": seed,
        }
        diversity = browsed_mask.mean(axis=1)
        simulations[name] = Simulation(metadata, browse_counts, interests.sum(axis=1), diversity)
    return PolicyComparison(simulations) if is_comparison else next(iter(simulations.values()))


def simulate_in_threads(
    policy: Policy, interests: np.ndarray, keys: Array, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Split `simulate_runs` over threads, because one step is too small to use several cores.

    The arguments and results are those of `simulate_runs`.
    """
    run_count = len(keys)
    thread_count = max(min(os.cpu_count() or 1, run_count // _MIN_RUNS_PER_THREAD), 1)
    # Repeating runs to fill the last group gives every thread the same compiled program.
    groups = np.resize(np.arange(run_count), (thread_count, math.ceil(run_count / thread_count)))

    def simulate_group(run_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return jax.device_get(simulate_runs(policy, interests, keys[run_indices], n))

    with ThreadPoolExecutor(thread_count) as pool:
        browse_counts, browsed_masks = zip(*pool.map(simulate_group, groups), strict=True)
    return np.concatenate(browse_counts)[:run_count], np.concatenate(browsed_masks)[:run_count]


@partial(jit, static_argnames=("policy", "n"))
def simulate_runs(policy: Policy, interests: Array, keys: Array, n: int) -> tuple[Array, Array]:
    """Simulate independent runs until every user has left.

    Args:
        policy: the policy.
        interests: bool[users, items].
        keys: one PRNG key for each run.
        n: the length of each list.

    Returns:
        Each user's number of browses, int[runs, users], and the items that any user browsed,
        bool[runs, items].
    """
    n_users, n_items = interests.shape

    def initialise_run(_: Array) -> _RunState:
        return _RunState(
            policy_state=policy.init(n_users, n_items),
            queue=jnp.arange(n_users),
            served_count=jnp.zeros((), int),
            active_count=jnp.array(n_users, int),
            browse_counts=jnp.zeros(n_users, int),
            browsed_mask=jnp.zeros(n_items, bool),
        )

    def take_step(state: _LoopState) -> _LoopState:
        step_keys = jax.vmap(derive_key, (0, None))(keys, state.step)
        runs = jax.vmap(partial(_serve_next_user, policy, interests, n))(state.runs, step_keys)
        return _LoopState(state.step + 1, runs)

    # The loop is outside the `vmap`, because a vmapped loop copies its state at every step.
    initial = _LoopState(jnp.int32(0), jax.vmap(initialise_run)(keys))
    final = lax.while_loop(lambda state: state.runs.active_count.any(), take_step, initial)
    return final.runs.browse_counts, final.runs.browsed_mask


def _serve_next_user(
    policy: Policy, interests: Array, n: int, run: _RunState, key: Array
) -> _RunState:
    """Show a list to a random waiting user. A run without active users stays unchanged."""
    waiting_count = run.active_count - run.served_count
    offset = (sample_uniform(derive_key(key, 2), 1)[0] * waiting_count).astype(int)
    position = run.served_count + offset
    user, is_running = run.queue[position], run.active_count > 0
    shown = jnp.where(is_running, policy.recommend(run.policy_state, user, key, n), -1)
    # The limit on browses terminates a policy that repeats one item forever.
    is_match = (
        interests[user, shown] & (shown >= 0) & (run.browse_counts[user] < interests.shape[1])
    )
    has_browsed = is_match.any()
    browsed = jnp.where(has_browsed, shown[is_match.argmax()], -1)

    # A user who stays is swapped into the served part; one who leaves, past the active part.
    new_position = jnp.where(has_browsed, run.served_count, jnp.maximum(run.active_count - 1, 0))
    served_count = run.served_count + has_browsed
    active_count = run.active_count - (is_running & ~has_browsed)
    return _RunState(
        policy_state=policy.observe(run.policy_state, user, shown, browsed),
        queue=run.queue.at[position].set(run.queue[new_position]).at[new_position].set(user),
        served_count=jnp.where(served_count < active_count, served_count, 0),
        active_count=active_count,
        browse_counts=run.browse_counts.at[user].add(has_browsed.astype(int)),
        browsed_mask=run.browsed_mask.at[browsed].max(has_browsed),
    )
