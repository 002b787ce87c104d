"""Compare the policies on movielens-small, or with --speed time the simulator and live requests."""

import sys
from functools import partial

import jax
import numpy as np

from experiments.common import print_markdown_table, time_interleaved
from experiments.numpy_simulator import simulate_hybrid_recall
from tagjax import interactive
from tagjax.interactive.simulator import simulate_in_threads

RUN_COUNT, REQUEST_COUNT = 10, 1_000
POLICIES = {name: name for name in interactive.POLICIES} | {
    "bandit, Gaussian noise": interactive.Bandit(noise="gaussian"),
    "bandit, Thompson sampling": interactive.Bandit(noise="gaussian", exploration=1),
}


def compare_policies(data):
    rows = [["policy", "skip_passed", "recall", "95% interval", "diversity", "lists in a visit"]]
    for skip_passed in ("true", "false"):
        comparison = interactive.simulate(data, POLICIES, skip_passed=skip_passed)
        for name, summary in comparison.summary()["policies"].items():
            interval = "–".join(f"{bound:.4f}" for bound in summary["intervals"]["recall"])
            metrics = f"{summary['diversity']:.3f}", f"{summary['visit_length']:.1f}"
            rows.append([name, skip_passed, f"{summary['recall']:.4f}", interval, *metrics])
    print_markdown_table(rows)


def time_simulators(data):
    interests, keys = data.matrix.toarray(), jax.random.split(jax.random.key(0), RUN_COUNT)
    recalls = {}

    def simulate_with_tagjax():
        browses, _ = simulate_in_threads(interactive.Hybrid(), interests, keys, 10)
        recalls["tagjax"] = browses.sum(axis=1).mean() / interests.sum()

    def simulate_with_numpy(name, cache_overlaps):
        runs = [
            simulate_hybrid_recall(interests, seed, cache_overlaps) for seed in range(RUN_COUNT)
        ]
        recalls[name] = np.mean(runs)

    implementations = {"tagjax": simulate_with_tagjax}
    first_call_seconds = time_interleaved(implementations, rounds=1, warm_up=False)["tagjax"]
    for name, cache_overlaps in {"NumPy": False, "NumPy, cached overlaps": True}.items():
        implementations[name] = partial(simulate_with_numpy, name, cache_overlaps)
    times = time_interleaved(implementations, rounds=3, warm_up=False)
    print(f"Compiling adds {first_call_seconds - times['tagjax']:.1f} s.")
    rows = [[name, f"{seconds:.2f}", f"{recalls[name]:.4f}"] for name, seconds in times.items()]
    print_markdown_table([["ten runs", "s", "recall"], *rows])


def time_live_requests(data):
    def serve_requests(recommender):
        for request in range(REQUEST_COUNT):
            user = data.users[request % len(data.users)]
            shown = recommender.recommend(user)
            recommender.observe(user, shown, shown[request % len(shown)])

    implementations = {
        name: partial(serve_requests, interactive.Recommender(data.items, name))
        for name in interactive.POLICIES
    }
    times = time_interleaved(implementations, rounds=3)
    rows = [[name, f"{1e6 * seconds / REQUEST_COUNT:.0f}"] for name, seconds in times.items()]
    print_markdown_table([["policy", "µs per recommend and observe"], *rows])


def main():
    data = interactive.read("movielens-small")
    if "--speed" in sys.argv:
        time_simulators(data)
        time_live_requests(data)
    else:
        compare_policies(data)


if __name__ == "__main__":
    main()
