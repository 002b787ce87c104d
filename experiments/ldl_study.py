"""Label distributions: 10-fold KL of each learner; or with --speed, maxent against SciPy's L-BFGS
and the measures against PyLDL's."""

import sys
from functools import partial

import jax
import numpy as np
from scipy import optimize, special
from threadpoolctl import threadpool_limits

from experiments.common import print_markdown_table, time_interleaved
from tagjax import distributions

DATA_SETS = ("SJAFFE", "SBU_3DFE", "Yeast_spo", "Yeast_alpha", "Movie")
PENALTY = 0.01


def compute_loss_and_gradient(flat, x, y):
    """maxent's loss and its gradient. `x` is standardised, with a last column of ones."""
    weights = flat.reshape(x.shape[1], -1)
    log_p = special.log_softmax(x @ weights, axis=1)
    gradient = x.T @ (np.exp(log_p) - y) / len(x)
    gradient[:-1] += PENALTY * weights[:-1]
    return -np.sum(y * log_p) / len(x) + PENALTY / 2 * np.sum(weights[:-1] ** 2), gradient.ravel()


def standardise_with_bias(x):
    deviation = x.std(axis=0)
    return np.column_stack(
        [(x - x.mean(axis=0)) / np.where(deviation > 0, deviation, 1), np.ones(len(x))]
    )


def make_stop_callback(target_loss):
    def stop_at_target(intermediate_result):
        if intermediate_result.fun <= target_loss:
            raise StopIteration

    return stop_at_target


def time_maxent(name):
    """SciPy stops as soon as it is within 1e-6 of the loss that tagjax reached."""
    system, learner = distributions.read(name), distributions.MaxEnt(penalty=PENALTY)
    x, y = system.features.astype(float), system.degrees.astype(float)
    train_masks = np.arange(len(x)) % 10 != np.arange(10)[:, None]
    fit = jax.jit(jax.vmap(partial(learner.fit_rows, jax.random.key(0)), (None, None, 0)))

    def fit_with_tagjax():
        return jax.device_get(fit(system.features, system.degrees, np.float32(train_masks)))

    params, target_losses = fit_with_tagjax(), []
    for rows, mean, weights, bias in zip(
        train_masks, params["mean"], params["weights"], params["bias"], strict=True
    ):
        flat = np.vstack(
            [(weights * x[rows].std(axis=0)).T, bias + weights @ (x[rows].mean(axis=0) - mean)]
        )
        target_losses.append(
            compute_loss_and_gradient(flat, standardise_with_bias(x[rows]), y[rows])[0] + 1e-6
        )

    def fit_with_scipy():
        for rows, target_loss in zip(train_masks, target_losses, strict=True):
            stop_at_target = make_stop_callback(target_loss)
            start, data = (
                np.zeros((x.shape[1] + 1) * y.shape[1]),
                (standardise_with_bias(x[rows]), y[rows]),
            )
            optimize.minimize(
                compute_loss_and_gradient,
                start,
                data,
                "L-BFGS-B",
                True,
                callback=stop_at_target,
                tol=1e-12,
            )

    rounds = 3 if x.shape[1] < 1_000 else 1
    # BLAS threads can contend on small products, so SciPy gets the better of both settings.
    fit_single_threaded = threadpool_limits.wrap(limits=1)(fit_with_scipy)
    times = time_interleaved(
        {"tagjax": fit_with_tagjax, "threaded": fit_with_scipy, "single": fit_single_threaded},
        rounds,
        warm_up=False,
    )
    scipy_seconds = min(times["threaded"], times["single"])
    return [
        name,
        f"{times['tagjax']:.3f}",
        f"{scipy_seconds:.3f}",
        f"{scipy_seconds / times['tagjax']:.1f}×",
    ]


def compute_max_pyldl_difference():
    from pyldl import metrics

    d, p = np.random.default_rng(0).dirichlet(np.full(6, 2), (2, 500))
    pyldl_measures = {
        name: getattr(metrics, name.replace("kl", "kl_divergence"))
        for name in distributions.MEASURES
    }
    return max(
        abs(float(measure(d, p).mean()) - pyldl_measures[name](d, p))
        for name, measure in distributions.MEASURES.items()
    )


def main():
    if "--speed" in sys.argv:
        print_markdown_table(
            [
                ["ten folds of maxent", "tagjax s", "SciPy s", "speed-up"],
                *map(time_maxent, DATA_SETS),
            ]
        )
        return print(
            f"Largest difference from PyLDL's measures: {compute_max_pyldl_difference():.1e}"
        )
    rows = [["KL", *DATA_SETS]]
    for learner in distributions.LEARNERS:
        results = (distributions.cross_validate(name, learner) for name in DATA_SETS)
        rows.append([learner, *(f"{result['kl']:.5f}" for result in results)])
    print_markdown_table(rows)


if __name__ == "__main__":
    main()
