"""Blend's training and scoring time on stackexchange, in this checkout and in another one.

Each measurement is a new process with an empty compilation cache, and the checkouts alternate.

    python -m experiments.blend_speed BASELINE_CHECKOUT [--rounds N] [--quick]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from experiments.common import print_markdown_table

PROGRAM = """
import json, sys, time
import numpy as np
import tagjax

def measure(function):
    start = time.perf_counter(), time.process_time()
    result = function()
    return result, [time.perf_counter() - start[0], time.process_time() - start[1]]

data = tagjax.datasets.load("stackexchange")
rows = np.random.default_rng(0).permutation(len(data))[: int(sys.argv[1])]
train, test = data.take(rows[len(rows) // 5 :]), data.take(rows[: len(rows) // 5])
queries = tagjax.Dataset.from_lists([[]] * len(test), titles=test.titles, texts=test.texts)
tagger, training = measure(lambda: tagjax.train(train))
scoring = [measure(lambda: list(tagger.suggest_all(queries)))[1] for _ in range(2)]
print(json.dumps([training, *scoring]))
"""
STEPS = ("training", "scoring a fifth, with compilation", "scoring it again")


def measure_checkout(checkout, item_count):
    """Return the wall and CPU seconds of each of `STEPS`."""
    with tempfile.TemporaryDirectory() as directory:
        environment = {"PYTHONPATH": str(checkout), "JAX_COMPILATION_CACHE_DIR": directory}
        output = subprocess.check_output(
            [sys.executable, "-c", PROGRAM, str(item_count)],
            cwd=directory,
            env=os.environ | environment,
        )
    return json.loads(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("baseline", type=Path, help="the root of the other checkout")
    parser.add_argument("--rounds", type=int, default=2, help="the fastest round is reported")
    parser.add_argument("--quick", action="store_true", help="use 1,000 items")
    options = parser.parse_args()
    checkouts = (options.baseline.resolve(), Path(__file__).parents[1])
    item_count = 1_000 if options.quick else sys.maxsize
    rounds = [
        [measure_checkout(checkout, item_count) for checkout in checkouts]
        for _ in range(options.rounds)
    ]
    table = [["", "baseline s", "this s", "ratio", "baseline CPU s", "this CPU s", "ratio"]]
    for step, baseline, current in zip(STEPS, *np.min(rounds, axis=0), strict=True):
        values = np.column_stack([baseline, current, current / baseline]).ravel()
        table.append([step, *(f"{value:.2f}" for value in values)])
    print_markdown_table(table)


if __name__ == "__main__":
    main()
