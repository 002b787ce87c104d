"""Blend's cold P@1 on the cooking site, from no tagged item upwards.

The prior was learnt without this site. The test items are the same 3,000 random questions at every
size, and the vocabulary is the site's tag list. Each training takes 5 to 30 seconds.
"""

import argparse

import numpy as np

import tagjax
from experiments.blend_prior import load_embedder, load_source
from experiments.blend_targets import select_applied
from experiments.common import print_markdown_table

TEST_COUNT = 3_000


def measure_size(data, item_count, variant, seed):
    """Return cold P@1, and the precision and coverage of `apply`, which are NaN if it refuses."""
    rows = np.random.default_rng(0).permutation(len(data))
    train_rows = np.random.default_rng(seed).permutation(rows[TEST_COUNT:])[:item_count]
    tagger = tagjax.train(
        data.take(train_rows),
        seed=seed,
        vocabulary=None if variant == "plain" else data.tag_names,
        embedder=load_embedder() if variant == "embedder" else None,
    )
    applied = select_applied(tagger, data.take(rows[:TEST_COUNT]))
    if not applied.mask.any():
        return applied.hits[:, 0].mean(), np.nan, np.nan
    return applied.hits[:, 0].mean(), applied.precision, applied.coverage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[0, 10, 30, 99, 100, 300, 1_000])
    parser.add_argument("--variants", nargs="+", default=["plain", "vocabulary", "embedder"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()
    data = load_source("cooking")
    table = [["variant", "tagged items", "seed", "P@1", "applied precision", "items tagged"]]
    for variant in options.variants:
        for size in (size for size in options.sizes if size or variant != "plain"):
            for seed in options.seeds if size else options.seeds[:1]:
                metrics = measure_size(data, size, variant, seed)
                table.append([variant, size, seed, *(f"{value:.3f}" for value in metrics)])
    print_markdown_table(table)


if __name__ == "__main__":
    main()
