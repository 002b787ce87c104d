from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from tagjax.ops import admm, group_lasso_admm
from tests.ops.test_admm import GROUPS, make_problem

STEP = 1e-5


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@jax.jit
def compute_outputs(inputs):
    solution = group_lasso_admm(groups=GROUPS, tol=1e-13, max_steps=20_000, **inputs)
    return jnp.append(solution.weights, solution.objective)


@jax.jit
def compute_tangents(inputs, direction):
    return jax.jvp(compute_outputs, (inputs,), (direction,))[1]


def compute_loss(inputs):
    return jnp.sin(compute_outputs(inputs) + 1).sum()


compute_gradient = jax.jit(jax.grad(compute_loss))


def compute_central_difference(function, inputs, direction):
    def evaluate_at(step):
        point = jax.tree.map(lambda value, change: value + step * change, inputs, direction)
        return np.asarray(ravel_pytree(function(point))[0])

    return (evaluate_at(STEP) - evaluate_at(-STEP)) / (2 * STEP)


def make_inputs(x, y, alpha):
    return {"x": x, "y": y, "alpha": alpha * np.array([1.0, 0.8, 1.2]), "beta": np.array(0.3)}


def make_direction(inputs, names):
    rng = np.random.default_rng(1)
    return {
        name: np.asarray(rng.normal(size=value.shape) * (name in names))
        for name, value in inputs.items()
    }


def make_repeated_eigenvalue_inputs():
    _, y = make_problem(40, 12)
    return make_inputs(np.eye(40, 12) * 6, y, 16.0)


CASES = {
    "tall": make_inputs(*make_problem(40, 12), 14.0),
    "wide": make_inputs(*make_problem(12, 40), 8.0),
    "repeated eigenvalues": make_repeated_eigenvalue_inputs(),
}


@pytest.mark.parametrize("case", CASES)
def test_forward_and_reverse_derivatives_match_finite_differences(float64, case):
    inputs = CASES[case]
    assert 0.1 < np.mean(compute_outputs(inputs) == 0) < 0.8
    gradient = compute_gradient(inputs)
    for name in inputs:
        direction = make_direction(inputs, [name])
        expected = compute_central_difference(compute_outputs, inputs, direction)
        np.testing.assert_allclose(compute_tangents(inputs, direction), expected, atol=1e-6)
        expected = compute_central_difference(compute_loss, inputs, direction)
        np.testing.assert_allclose(np.sum(gradient[name] * direction[name]), expected, atol=1e-5)


def test_derivative_is_zero_on_groups_that_only_tend_to_zero(float64):
    """Overlapping zero groups have a non-unique dual, and ADMM may leave them at about `tol`."""
    tiny_weight_count = 0
    for seed in range(6):
        inputs = make_inputs(*make_problem(12, 40, seed), 8.0)
        magnitudes = np.abs(compute_outputs(inputs))
        tiny_weight_count += np.sum((magnitudes > 0) & (magnitudes < 1e-10))
        direction = make_direction(inputs, inputs)
        expected = compute_central_difference(compute_outputs, inputs, direction)
        np.testing.assert_allclose(compute_tangents(inputs, direction), expected, atol=1e-5)
    assert tiny_weight_count > 0


def test_second_derivatives_match_finite_differences(float64):
    inputs = CASES["repeated eigenvalues"]
    direction = make_direction(inputs, inputs)
    expected = compute_central_difference(compute_gradient, inputs, direction)
    _, forward_over_reverse = jax.jvp(compute_gradient, (inputs,), (direction,))
    (reverse_over_reverse,) = jax.jit(lambda point: jax.vjp(compute_gradient, point)[1](direction))(
        inputs
    )
    for actual in (forward_over_reverse, reverse_over_reverse):
        np.testing.assert_allclose(ravel_pytree(actual)[0], expected, rtol=1e-4, atol=1e-4)


def test_vmapped_float32_gradient_of_solve_matches_float64_finite_differences():
    inputs = CASES["tall"]
    factors, pairs = [admm.factorise(inputs["x"], inputs["y"])], admm.Pairs.from_groups(GROUPS)
    solve = partial(admm.solve, factors, pairs, beta=0.3, tol=1e-5, max_steps=2_000)
    scales = [0.2, 1.0, 100.0]
    compute_slope = jax.grad(lambda scale: solve(scale * inputs["alpha"]).weights.sum())
    actual = jax.jit(jax.vmap(compute_slope))(np.array(scales))
    direction = make_direction(inputs, []) | {"alpha": inputs["alpha"]}
    with jax.enable_x64():
        points = [inputs | {"alpha": scale * inputs["alpha"]} for scale in scales]
        slopes = [compute_central_difference(compute_outputs, point, direction) for point in points]
    np.testing.assert_allclose(actual, np.sum(np.array(slopes)[:, :-1], axis=1), atol=2e-3)
