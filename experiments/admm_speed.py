"""Time the ADMM solver and two NumPy peers to the same objective, and report its memory."""

import time
from functools import partial
from itertools import islice

import jax
import numpy as np

import tagjax
from experiments import numpy_admm
from experiments.common import print_markdown_table, time_interleaved
from tagjax.ops import admm, group_lasso_admm

ITEMS, FEATURES, TAGS, LABELS = 5_000, 500, 1_000, 80
ALPHA, BETA, RELATIVE_GAP = 0.3, 0.1, 1e-4


def make_synthetic_problem(labels_per_tag):
    """Synthetic items: a label, three tags of its group, and features that follow from both."""
    rng = np.random.default_rng(0)
    graph = rng.random((TAGS, LABELS)).argsort(axis=1) < labels_per_tag
    label = rng.integers(0, LABELS, ITEMS)
    y = np.zeros((ITEMS, TAGS + LABELS), np.float32)
    for row in range(ITEMS):
        y[row, [TAGS + label[row], *rng.choice(np.flatnonzero(graph[:, label[row]]), 3)]] = 1
    x = y @ (rng.random((TAGS + LABELS, FEATURES)) < 0.01) + (rng.random((ITEMS, FEATURES)) < 0.02)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return np.float32(x), y, np.vstack([graph, np.eye(LABELS, dtype=bool)])


def load_stackexchange_problem():
    """10,000 stackexchange items, their 2,000 most frequent words, 4 labels and their tags."""
    data = tagjax.datasets.load("stackexchange")
    data = data.take(np.random.default_rng(0).permutation(len(data))[:10_000])
    data = tagjax.Encoder.fit(data, ["text"])[1]
    x = data.words[:, np.argsort(-np.bincount(data.words.indices))[:2_000]].toarray()
    labels = np.eye(data.n_labels, dtype=np.float32)[data.label]
    groups = np.vstack([data.tags.T @ labels > 0, np.eye(data.n_labels, dtype=bool)])
    return x, np.hstack([data.tags.toarray(), labels]), groups


def compare_solvers(x, y, groups):
    gram, cross, target_squared_norm = (
        np.float64(x).T @ x,
        np.float64(x).T @ y,
        np.sum(y**2, dtype=float),
    )

    def compute_objective(weights):
        weights = np.asarray(weights, float)
        penalty = BETA * np.sum(weights**2) + ALPHA * np.sqrt(weights**2 @ groups).sum()
        return target_squared_norm + np.sum(weights * (gram @ weights - 2 * cross)) + penalty

    def solve_with_tagjax(tol):
        return jax.block_until_ready(group_lasso_admm(x, y, groups, ALPHA, BETA, tol))

    def time_to_target(peer):
        """Steps and seconds, less the time spent on checking the objective."""
        seconds, start_time = 0, time.perf_counter()
        for step, weights in enumerate(peer(x, y, groups, ALPHA, BETA), 1):
            seconds += time.perf_counter() - start_time
            if compute_objective(weights) <= target_objective:
                return step, seconds
            start_time = time.perf_counter()

    target_objective = compute_objective(solve_with_tagjax(1e-4).weights) * (1 + RELATIVE_GAP)
    # tagjax must stop by its own rule; the peers are stopped as soon as they reach the target.
    tol = next(
        tol
        for tol in (3e-2, 1e-2, 3e-3, 1e-3)
        if compute_objective(solve_with_tagjax(tol).weights) <= target_objective
    )
    steps = {
        "tagjax": int(solve_with_tagjax(tol).steps),
        "NumPy, compact": time_to_target(numpy_admm.iterate_compact)[0],
    }
    iterate_compact = partial(numpy_admm.iterate_compact, x, y, groups, ALPHA, BETA)
    implementations = {
        "tagjax": partial(solve_with_tagjax, tol),
        "NumPy, compact": lambda: next(
            islice(iterate_compact(), steps["NumPy, compact"] - 1, None)
        ),
    }
    times = time_interleaved(implementations, rounds=3, warm_up=False)
    steps["NumPy, published"], times["NumPy, published"] = time_to_target(
        numpy_admm.iterate_published
    )
    rows = [[n, steps[n], f"{s:.2f}", f"{s / times['tagjax']:.1f}×"] for n, s in times.items()]
    print_markdown_table(
        [[f"{x.shape} → {y.shape[1]}, tol {tol}", "steps", "seconds", "relative to tagjax"], *rows]
    )


def main():
    compare_solvers(*make_synthetic_problem(4))
    compare_solvers(*load_stackexchange_problem())
    rows = [["labels per tag", "pairs", "solver's memory, MB", "dense V and μ alone, MB"]]
    for labels_per_tag in (1, 4, 16, 80):
        x, y, groups = make_synthetic_problem(labels_per_tag)
        arguments = (
            [admm.factorise(x, y)],
            admm.Pairs.from_groups(groups),
            np.full(LABELS, ALPHA),
            BETA,
            1e-2,
        )
        usage = admm.solve.lower(*arguments, max_steps=100).compile().memory_analysis()
        total_bytes = (
            usage.temp_size_in_bytes + usage.argument_size_in_bytes + usage.output_size_in_bytes
        )
        rows.append(
            [
                labels_per_tag,
                f"{groups.sum():,}",
                f"{total_bytes / 1e6:.0f}",
                f"{8 * FEATURES * groups.size / 1e6:.0f}",
            ]
        )
    print_markdown_table(rows)


if __name__ == "__main__":
    main()
