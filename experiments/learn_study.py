"""`learn` against retraining, in quality and in time, and what rejections do for similar items.

python -m experiments.learn_study quality [DATA...]
python -m experiments.learn_study rejections [DATA...]
python -m experiments.learn_study speed [--quick]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import tagjax
from experiments.common import print_markdown_table
from tagjax.data.batch import Encoded
from tagjax.data.splits import mask_tags
from tagjax.tagging.changes import Decisions

PART_SIZE = 3_000
UPDATE_SIZE = 600
REVIEWED_ITEM_COUNT = 1_000
LEARNED_ITEM_COUNT = 100


def split_items(name, seed):
    """Two disjoint training parts, and up to 3,000 test items, at random."""
    data = tagjax.datasets.load(name)
    order = np.random.default_rng(seed).permutation(len(data))
    return data, [order[part * PART_SIZE :][:PART_SIZE] for part in range(3)]


def measure_recall(tagger, test):
    """Recall@5 with all tags hidden if there is content, and else with a fifth of them hidden."""
    is_cold = bool(test.inputs - {"tags"})
    held = mask_tags(Encoded(test.tags), np.random.default_rng(0), is_cold)
    results = tagger.suggest_all(replace(test, tags=held.queries.tags, labels=None))
    answers = replace(test, tags=held.hidden)
    recalls = [
        np.isin(answers.get_tags(row), result.tags).mean() for row, result in enumerate(results)
    ]
    return float(np.mean(recalls))


def compare_quality(names, seed):
    rows = [["Data", "Learned items", "Before", "After learn", "Retrained", "Difference"]]
    for name in names:
        data, (first, second, test_rows) = split_items(name, seed)
        tagger, test = tagjax.train(data.take(first)), data.take(test_rows)
        before = measure_recall(tagger, test)
        for size in (PART_SIZE, UPDATE_SIZE):
            learned = tagjax.learn(tagger, data.take(second[:size]))
            retrained = tagjax.train(data.take(np.concatenate([first, second[:size]])))
            after, expected = measure_recall(learned, test), measure_recall(retrained, test)
            method = "full fit" if learned.info["learning"].is_refit else "update"
            cells = (
                f"{before:.4f}",
                f"{after:.4f}",
                f"{expected:.4f}",
                f"{after - expected:+.4f}",
            )
            rows.append([name, f"{size:,} ({method})", *cells])
    print_markdown_table(rows)


def simulate_review(tagger, items):
    """The untagged items, and their top three suggestions, accepted if the item has the tag."""
    untagged = items.keep_tags(np.zeros(len(items.tag_names), bool))
    decisions = Decisions([], [], [])
    for row, result in enumerate(tagger.suggest_all(replace(untagged, labels=None), k=3)):
        for tag in result.tags:
            group = decisions.accepted if tag in items.get_tags(row) else decisions.rejected
            group.append(tagjax.Change("", tag, item_index=row))
    return untagged, decisions


def compare_rejections(names, seed):
    rows = [["Data", "Before", "Accepted rows only", "Accepted and rejected rows"]]
    for name in names:
        data, (first, second, test_rows) = split_items(name, seed)
        tagger, test = tagjax.train(data.take(first)), data.take(test_rows)
        items, decisions = simulate_review(tagger, data.take(second[:REVIEWED_ITEM_COUNT]))
        learned = tagjax.learn(tagger, decisions, items)
        taggers = (tagger, replace(learned, learning_state=None), learned)
        rows.append([name, *(f"{measure_recall(model, test):.4f}" for model in taggers)])
    print_markdown_table(rows)


def time_command(directory, *arguments):
    """Seconds for one command in a new process. Commands in one directory share their cache."""
    environment = os.environ | {"TAGJAX_CACHE": str(directory / "cache")}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    command = [sys.executable, "-m", "tagjax", *map(str, arguments)]
    start_time = time.perf_counter()
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start_time


def compare_speed(is_quick):
    data = tagjax.datasets.load("stackexchange")
    order = np.random.default_rng(0).permutation(len(data))[: 800 if is_quick else None]
    parts = {"new": order[:LEARNED_ITEM_COUNT], "old": order[LEARNED_ITEM_COUNT:], "all": order}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        paths = {part: directory / f"{part}.jsonl" for part in parts}
        for part, rows in parts.items():
            tagjax.convert(data.take(np.sort(rows)), paths[part])
        model, output = directory / "old.tagjax", directory / "new.tagjax"
        time_command(directory, "train", paths["old"], "-o", model)
        retraining = time_command(directory, "train", paths["all"], "-o", output)
        arguments = ("learn", model, paths["new"], "-o", output)
        learning = np.median([time_command(directory, *arguments) for _ in range(3)])
    header = ["Items", "`train` on all, s", "`learn` 100, s", "Ratio"]
    cells = (f"{retraining:.1f}", f"{learning:.2f}", f"{learning / retraining:.2f}")
    print_markdown_table([header, [f"{len(order):,}", *cells]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["quality", "rejections", "speed"])
    parser.add_argument("data", nargs="*", default=["stackexchange"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    if arguments.study == "speed":
        compare_speed(arguments.quick)
    else:
        compare = compare_quality if arguments.study == "quality" else compare_rejections
        compare(arguments.data, arguments.seed)


if __name__ == "__main__":
    main()
