"""Cold on stackexchange: blend against Omikuji and fastText, in quality and in time.

The peers' settings were chosen on validation items; --tune repeats that search first.
"""

import statistics
import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np

import tagjax
from experiments.common import print_markdown_table, time_interleaved
from experiments.text_peers import FastText, Omikuji
from tagjax.evaluation.partition import partition
from tagjax.inference.metrics import compute_item_metrics

PEERS = {"Omikuji": Omikuji, "fastText": FastText}
SELECTED_SETTINGS = {
    "Omikuji": {"ngrams": 2, "c": 3.0},
    "fastText": {"epoch": 25, "lr": 1.0, "wordNgrams": 2},
}
SINGLE_QUERY_COUNT = 300


class BlendAdapter:
    def fit(self, data):
        self.tagger = tagjax.train(data)
        self.columns = {name: column for column, name in enumerate(data.tag_names)}
        return self

    def rank(self, titles, texts):
        if len(titles) == 1:
            results = [self.tagger.suggest(title=titles[0], text=texts[0])]
        else:
            items = tagjax.Dataset.from_lists([[]] * len(titles), titles=titles, texts=texts)
            results = self.tagger.suggest_all(items)
        return np.array([[self.columns[tag] for tag in result.tags] for result in results])


def measure_quality(model, items):
    metrics = compute_item_metrics(model.rank(items.titles, items.texts), items.tags)
    return {
        "P@1": float(metrics["precision"][:, 0].mean()),
        "Recall@5": float(metrics["recall"][:, 4].mean()),
    }


def select_settings(peer, train):
    remaining, validation = partition(train, 1)
    return max(
        peer.grid,
        key=lambda values: measure_quality(peer(**values).fit(remaining), validation)["P@1"],
    )


def time_single_query(model, items):
    seconds = []
    for row in range(SINGLE_QUERY_COUNT):
        started = time.perf_counter()
        model.rank(items.titles[row : row + 1], items.texts[row : row + 1])
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def measure_models(train, test, settings):
    models = {"blend": BlendAdapter()} | {name: PEERS[name](**settings[name]) for name in PEERS}
    training_seconds = time_interleaved(
        {name: partial(m.fit, train) for name, m in models.items()}, 1, warm_up=False
    )
    queries = test.take(np.arange(10_000) % len(test))
    batch_seconds = time_interleaved(
        {name: partial(m.rank, queries.titles, queries.texts) for name, m in models.items()}, 3
    )
    return {
        name: measure_quality(model, test)
        | {
            "training s": training_seconds[name],
            "items per second": len(queries) / batch_seconds[name],
            "one query ms": 1e3 * time_single_query(model, test),
        }
        for name, model in models.items()
    }


def main():
    train, test = partition(replace(tagjax.datasets.load("stackexchange"), labels=None), 0)
    settings = SELECTED_SETTINGS
    if "--tune" in sys.argv:
        settings = {name: select_settings(peer, train) for name, peer in PEERS.items()}
    print(settings)
    results = measure_models(train, test, settings)
    rows = [[name, *(f"{v:.5g}" for v in values.values())] for name, values in results.items()]
    print_markdown_table([["", *results["blend"]], *rows])


if __name__ == "__main__":
    main()
