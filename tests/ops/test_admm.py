import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

from tagjax import TagjaxError
from tagjax.ops import admm, group_lasso_admm

# Overlapping groups, and a last column that is in none.
GROUPS = np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0]], bool)
SHAPES = [(40, 12), (12, 40)]
PENALTIES = [(0.3, 0.1), (5.0, 0.1), ([8.0, 0.0, 2.0], 1.0), (3.0, 0.0)]


def make_problem(row_count, feature_count, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(row_count, feature_count)), rng.normal(size=(row_count, len(GROUPS)))


def compute_objective(x, y, weights, alpha, beta):
    weights = np.asarray(weights, float)
    norms = [np.linalg.norm(weights[:, group], axis=1).sum() for group in GROUPS.T]
    penalty = beta * np.sum(weights**2) + np.sum(np.multiply(alpha, norms))
    return np.sum((x @ weights - y) ** 2) + penalty


def minimise_with_scipy(blocks, alpha, beta):
    """The minimum for (x, y, columns) blocks, by L-BFGS with ever less smoothing of the norms."""
    shape = (blocks[0][0].shape[1], len(GROUPS))

    def compute_value_and_gradient(flat_weights, smoothing):
        weights = flat_weights.reshape(shape)
        norms = np.sqrt(weights**2 @ GROUPS + smoothing**2)
        value = beta * np.sum(weights**2) + np.sum(alpha * (norms - smoothing))
        gradient = weights * (2 * beta + (alpha / norms) @ GROUPS.T)
        for x, y, columns in blocks:
            errors = x @ weights[:, columns] - y
            value += np.sum(errors**2)
            gradient[:, columns] += 2 * x.T @ errors
        return value, gradient.ravel()

    flat_weights = np.zeros(np.prod(shape))
    for smoothing in (1e-2, 1e-4, 1e-6):
        flat_weights = optimize.minimize(
            compute_value_and_gradient, flat_weights, (smoothing,), "L-BFGS-B", jac=True, tol=1e-13
        ).x
    return compute_value_and_gradient(flat_weights, 1e-12)[0]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("alpha", "beta"), PENALTIES)
def test_objective_matches_scipy(shape, alpha, beta):
    x, y = make_problem(*shape)
    solution = group_lasso_admm(x, y, GROUPS, alpha=alpha, beta=beta)
    actual = compute_objective(x, y, solution.weights, alpha, beta)
    expected = minimise_with_scipy([(x, y, slice(None))], np.array(alpha), beta)
    assert solution.status == admm.Status.CONVERGED
    assert actual == pytest.approx(expected, rel=1e-4)
    assert solution.objective == pytest.approx(actual, rel=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("alpha", "beta"), PENALTIES)
def test_objective_matches_cvxpy(shape, alpha, beta):
    cvxpy = pytest.importorskip("cvxpy")
    x, y = make_problem(*shape)
    weights = cvxpy.Variable((shape[1], len(GROUPS)))
    objective = cvxpy.sum_squares(x @ weights - y) + beta * cvxpy.sum_squares(weights)
    for penalty, group in zip(np.broadcast_to(alpha, 3), GROUPS.T, strict=True):
        objective += penalty * cvxpy.sum(cvxpy.norm(weights[:, np.flatnonzero(group)], axis=1))
    expected = cvxpy.Problem(cvxpy.Minimize(objective)).solve(solver="CLARABEL")
    actual = group_lasso_admm(x, y, GROUPS, alpha=alpha, beta=beta).objective
    assert actual == pytest.approx(expected, rel=1e-4)


def test_solve_fits_columns_on_different_rows():
    x, y = make_problem(40, 12)
    blocks = [(x[:30], y[:30, :4], slice(0, 4)), (x[32:], y[32:, 4:], slice(4, 6))]
    factors = [admm.factorise(*block[:2]) for block in blocks]
    solution = admm.solve(factors, admm.Pairs.from_groups(GROUPS), jnp.full(3, 2.0), 0.1, 1e-4, 500)
    assert solution.objective == pytest.approx(minimise_with_scipy(blocks, 2.0, 0.1), rel=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("alpha", "groups"), [(0.0, GROUPS), (5.0, GROUPS & False)])
def test_zero_group_penalty_gives_ridge_solution(shape, alpha, groups):
    x, y = make_problem(*shape)
    expected = np.linalg.solve(x.T @ x + 0.7 * np.eye(shape[1]), x.T @ y)
    solution = group_lasso_admm(x, y, groups, alpha=alpha, beta=0.7)
    assert solution.status == admm.Status.CONVERGED
    np.testing.assert_allclose(solution.weights, expected, atol=2e-5)


def test_large_alpha_zeroes_whole_groups():
    solution = group_lasso_admm(*make_problem(40, 12), GROUPS, alpha=[1e3, 0.1, 0.1])
    assert solution.status == admm.Status.CONVERGED
    assert not solution.weights[:, :3].any() and solution.weights[:, 3:].any(axis=0).all()


def test_true_support_is_recovered():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.eye(3, dtype=bool), 4, axis=0)
    support = np.repeat(np.eye(5, 3, dtype=bool), 3, axis=0) @ groups.T
    x = rng.normal(size=(200, 15))
    y = x @ (support * rng.choice([-1, 1], support.shape)) + 0.1 * rng.normal(size=(200, 12))
    np.testing.assert_array_equal(group_lasso_admm(x, y, groups, alpha=30.0).weights != 0, support)


@pytest.mark.parametrize("beta", [0.0, 0.1])
def test_rank_deficient_x_reaches_minimum(beta):
    x, y = make_problem(40, 8)
    x = np.column_stack([x, x[:, 0], np.ones(40), np.ones(40), np.zeros(40)])
    weights = group_lasso_admm(x, y, GROUPS, alpha=1.0, beta=beta).weights
    expected = minimise_with_scipy([(x, y, slice(None))], 1.0, beta)
    assert compute_objective(x, y, weights, 1.0, beta) == pytest.approx(expected, rel=1e-4)


def test_solve_path_matches_separate_solve_and_warm_starts():
    x, y = make_problem(40, 12)
    alphas = jnp.array([[1.0] * 3, [4.0] * 3, [4.0] * 3])
    path = admm.solve_path(
        [admm.factorise(x, y)], admm.Pairs.from_groups(GROUPS), alphas, jnp.full(3, 0.1), 1e-4, 500
    )
    separate = group_lasso_admm(x, y, GROUPS, alpha=4.0)
    assert path.objective[1] == pytest.approx(float(separate.objective), rel=1e-4)
    assert path.steps[2] < separate.steps / 3


def test_status_reports_step_limit_and_non_finite_data(caplog):
    x, y = make_problem(40, 12)
    solution = group_lasso_admm(x, y, GROUPS, alpha=5.0, max_steps=2)
    assert (solution.status, solution.steps) == (admm.Status.OUT_OF_STEPS, 2)
    assert "reached max_steps=2" in caplog.text
    assert group_lasso_admm(x, y * np.nan, GROUPS).status == admm.Status.NON_FINITE


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": GROUPS.T}, r"\[columns, groups\]"),
        ({"x": np.zeros((40, 0))}, "non-empty"),
        ({"x": [[1.0], [1.0, 2.0]]}, "x must be a rectangular"),
        ({"y": np.full((40, 6), "a")}, "y must be a dense array of real numbers"),
        ({"groups": GROUPS * 2}, "groups must contain only"),
        ({"alpha": [1.0, 2.0]}, r"shape \(3,\)"),
        ({"alpha": [1.0, -2.0, 0.0]}, "alpha must be finite and non-negative, not -2"),
        ({"beta": np.nan}, "beta must be finite"),
        ({"beta": [1.0, 2.0]}, "beta must be a scalar"),
        ({"tol": -1.0}, "tol must be"),
        ({"max_steps": 0}, "max_steps must be"),
    ],
)
def test_invalid_argument_is_rejected_before_solving(arguments, message, monkeypatch):
    monkeypatch.setattr(admm.solver, "_solve_from_data", None)
    x, y = make_problem(40, 12)
    with pytest.raises(TagjaxError, match=message):
        group_lasso_admm(**{"x": x, "y": y, "groups": GROUPS} | arguments)


def test_jit_and_vmap_over_traced_groups_and_alpha_match_plain_calls():
    x, y = make_problem(40, 12)
    groups, alphas = np.stack([GROUPS, GROUPS[::-1], GROUPS]), np.array([8.0, 2.0, -1.0])
    batched = jax.jit(jax.vmap(group_lasso_admm, (None, None, 0, 0)))(x, y, groups, alphas)
    for index in range(2):
        expected = group_lasso_admm(x, y, groups[index], alphas[index]).weights
        np.testing.assert_allclose(batched.weights[index], expected, atol=1e-4)
    assert batched.status.tolist() == [0, 0, admm.Status.NON_FINITE]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_solver_and_gradient_lower_at_full_precision(shape, platform):
    compute_loss = jax.value_and_grad(lambda x, y: group_lasso_admm(x, y, GROUPS).weights.sum())
    x, y = (np.float32(part) for part in make_problem(*shape))
    exported = jax.export.export(jax.jit(compute_loss), platforms=[platform])(x, y)
    lines = exported.mlir_module().splitlines()
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)
