from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from scipy import stats

from tagjax.interactive import POLICIES, Bandit, Hybrid
from tagjax.interactive.simulator import simulate_runs

KEY = jax.random.key(0)


def build_state(policy):
    """Eight users have each browsed the last of three items, out of 40."""
    observe, state = jax.jit(policy.observe), policy.init(8, 40)
    for user in range(8):
        shown = np.array([user + 1, user + 2, user % 2 * 20], np.int32)
        state = observe(state, user, shown, shown[-1])
    return state


@pytest.mark.parametrize(
    ("policy", "name", "values"),
    [
        (Hybrid(neighbours=2, threshold=1), "random_share", [0.0, 0.5]),
        (Bandit(neighbours=2), "novelty", [0.0, 0.4]),
    ],
)
def test_recommend_vmaps_over_float_setting_and_user(policy, name, values):
    state = build_state(policy)

    def recommend(value, user):
        return replace(policy, **{name: value}).recommend(state, user, KEY, 5)

    actual = jax.jit(jax.vmap(recommend))(np.float32(values), np.arange(2))
    for user, value in enumerate(values):
        assert actual[user].tolist() == jax.jit(recommend, static_argnums=0)(value, user).tolist()


def test_bandit_scores_are_differentiable_in_settings():
    policy = Bandit(neighbours=2)
    state = build_state(policy)
    compute_total = jax.jit(lambda policy: policy.sample_scores(state, 0, KEY).sum())
    gradient = jax.grad(compute_total)(policy)
    for name in ("exploration", "influence"):  # the scores are linear in both
        increased = replace(policy, **{name: policy.get_settings()[name] + 1})
        expected = compute_total(increased) - compute_total(policy)
        assert expected != 0
        assert gradient.get_settings()[name] == pytest.approx(float(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("noise", "distribution"),
    [("gaussian", stats.norm()), ("uniform", stats.uniform(-(3**0.5), 2 * 3**0.5))],
)
def test_bandit_samples_documented_distribution(noise, distribution):
    policy = Bandit(noise=noise, exploration=1)
    mean_2_precision_4 = jnp.tile(jnp.array([[2.0], [3.0]]), 5_000)
    state = policy.init(1, 5_000) | {"item_bias": mean_2_precision_4}
    scores = np.asarray(jax.jit(policy.sample_scores)(state, 0, KEY))
    assert stats.kstest((scores - 2) * 2, distribution.cdf).pvalue > 0.01


def find_order_dependent_scatters(jaxpr):
    for equation in jaxpr.eqns:
        if equation.primitive.name.replace("_", "-") == "scatter-add":
            is_float = jnp.issubdtype(equation.outvars[0].aval.dtype, jnp.floating)
            if is_float and not equation.params["unique_indices"]:
                yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from find_order_dependent_scatters(inner)


@pytest.mark.parametrize("name", POLICIES.list_names())
def test_simulation_has_no_order_dependent_float_scatter(name):
    traced = simulate_runs.trace(POLICIES.create(name), np.ones((6, 5), bool), KEY[None], 2)
    assert not list(find_order_dependent_scatters(traced.jaxpr.jaxpr))
