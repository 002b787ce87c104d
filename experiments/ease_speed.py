"""Plain EASE on citeulike-a against Cornac's: the same scores, and the time to fit."""

import time

import cornac
import jax
import numpy as np

import tagjax
from experiments.common import print_markdown_table, time_interleaved

PENALTY, CHECKED_ITEMS = 10, 500


def make_cornac_dataset(matrix):
    pairs = matrix.tocoo()
    id_maps = [{index: index for index in range(length)} for length in matrix.shape]
    return cornac.data.Dataset(*matrix.shape, *id_maps, (pairs.row, pairs.col, np.ones(pairs.nnz)))


def main():
    _, data = tagjax.Encoder.fit(tagjax.datasets.load("citeulike-a"), ["tags"])
    peer_data = make_cornac_dataset(data.tags)
    model = tagjax.models.EASE.preset("plain", penalty=PENALTY)
    peer = cornac.models.EASE(lamb=PENALTY, posB=False, verbose=False)

    def fit_model():
        return jax.block_until_ready(model.fit(jax.random.key(0), data)[0])

    started = time.perf_counter()
    params = fit_model()
    first_fit_seconds = time.perf_counter() - started
    implementations = {"tagjax": fit_model, "Cornac": lambda: peer.fit(peer_data)}
    times = time_interleaved(implementations, rounds=3, warm_up=False)
    times["tagjax, compiling"] = first_fit_seconds

    scores = model.score(params, jax.device_put(data.take(slice(CHECKED_ITEMS)).batch()))
    peer_scores = np.vstack([peer.score(row) for row in range(CHECKED_ITEMS)])
    max_difference = np.abs(np.asarray(scores) - peer_scores).max()
    print(
        f"Cornac {cornac.__version__}; largest difference in the scores of {CHECKED_ITEMS} items: "
        f"{max_difference:.1e}"
    )
    rows = [
        [name, f"{seconds:.2f}", f"{times['Cornac'] / seconds:.2f}×"]
        for name, seconds in times.items()
    ]
    print_markdown_table([["fit", "seconds", "speed-up"], *rows])


if __name__ == "__main__":
    main()
