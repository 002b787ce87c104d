"""Programs that no workload of `tagjax bench` checks on an accelerator are exported for one."""

from functools import partial

import jax
import numpy as np
import pytest

from tagjax import distributions, interactive
from tagjax.distributions import kernel
from tagjax.interactive.simulator import simulate_runs
from tagjax.ops.linalg import invert_spd

X, Y, KEY = np.ones((20, 3), np.float32), np.ones((20, 2), np.float32), jax.random.key(0)


def export_program(function, *arguments, platforms=("cuda", "tpu")):
    return jax.export.export(jax.jit(function), platforms=platforms)(*arguments)


def fit_kernel_learner(x, y):
    embedding = kernel._update_metric(kernel._fit_embedding(x), y)
    return kernel._fit_regression(embedding, y, 1.0, 1)


SOLVERS = {
    "inverse": (invert_spd, np.eye(608, dtype=np.float32)),
    "maxent": (partial(distributions.MaxEnt(penalty=1).fit_rows, KEY), X, Y, X[:, 0]),
    "kernel": (fit_kernel_learner, X, Y),
}


@pytest.mark.parametrize("name", SOLVERS)
def test_solvers_lower_at_full_precision(name):
    lines = export_program(*SOLVERS[name]).mlir_module().splitlines()
    products = [line for line in lines if "hlo.dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


@pytest.mark.parametrize("name", interactive.POLICIES.list_names())
def test_simulator_exported_for_accelerators_gives_the_planted_browse_counts(name):
    def simulate(interests):
        return simulate_runs(interactive.POLICIES.create(name), interests, KEY[None], 4)

    # A list holds all four items, so under any policy a user browses all of them or none.
    interests = np.array([[True] * 4, [False] * 4, [True] * 4])
    exported = export_program(simulate, interests, platforms=("cpu", "cuda", "tpu"))
    browse_counts, _ = exported.call(interests)
    np.testing.assert_array_equal(browse_counts, [[4, 0, 4]])
    np.testing.assert_array_equal(exported.call(~interests)[0], [[0, 4, 0]])
