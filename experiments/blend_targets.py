"""Whether `apply` is right with blend's defaults: on other topics, on later items, on complete
items and after training on near-duplicates. It takes about five minutes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

import tagjax
from experiments.common import print_markdown_table
from tagjax.inference import metrics, scoring

MAX_APPLIED_TAGS = 3
MAX_TEST_ITEMS = 1_500
SIZES = ("small", "medium", "large", "xl")


class Applied(NamedTuple):
    """bool[items, 3] each: which suggestions reach the threshold, and which are missing tags."""

    mask: np.ndarray
    hits: np.ndarray

    @property
    def coverage(self):
        return self.mask.any(axis=1).mean()

    @property
    def precision(self):
        return self.hits[self.mask].mean()


def select_applied(tagger, data, known_tags=None):
    """Apply the thresholds to `data` with only `known_tags`, or with no tags."""
    kind = "untagged" if known_tags is None else "tagged"
    known_tags = known_tags or [[]] * len(data)
    items = tagjax.Dataset.from_lists(known_tags, titles=data.titles, texts=data.texts)
    fitted = scoring.allow_complete_items(tagger.fitted)
    ranking = scoring.rank_tags(fitted, tagger.encoder.encode(items), MAX_APPLIED_TAGS)
    threshold = (tagger.thresholds or {}).get(kind) or np.inf
    hits = metrics.compute_hits(ranking.ids, tagger.encoder.encode_all_tags(data))
    return Applied((ranking.scores >= threshold) & ranking.informed[:, None], hits)


def make_products(count, seed):
    """Products whose two to four tags follow from words in their titles."""
    rng = np.random.default_rng(seed)
    titles, tags = [], []
    for index in range(count):
        values = rng.integers([10, 6, 5, 4])
        attributes = [0, 1, *(attribute for attribute in (2, 3) if rng.random() < 0.5)]
        words = [f"w{a}x{values[a]}x{rng.integers(2)}" for a in attributes]
        titles.append(" ".join([*words, f"adj{rng.integers(30)}", f"s{seed}n{index}"]))
        tags.append([f"attribute{attribute}-{values[attribute]}" for attribute in attributes])
    return tagjax.Dataset.from_lists(tags, titles=titles)


def make_product_variants(count, seed, sizes=SIZES):
    """Each product in several sizes. Its title reveals its tag for half of the products."""
    rng = np.random.default_rng(seed)
    titles, tags = [], []
    for _ in range(count):
        category = rng.integers(8)
        words = [f"w{number}" for number in rng.choice(300, 4, replace=False)]
        words += [f"k{category}x{rng.integers(3)}"] * (rng.random() < 0.5)
        titles += [" ".join([*words, size]) for size in sizes]
        tags += [[f"category{category}"]] * len(sizes)
    return tagjax.Dataset.from_lists(tags, titles=titles)


def measure_completion(item_count=800):
    """Return the false tags per 100 complete items, and the restored fraction of deleted tags."""
    tagger, items = tagjax.train(make_products(item_count, 0)), make_products(item_count, 1)
    tags = [items.get_tags(row) for row in range(len(items))]
    false_count = select_applied(tagger, items, tags).mask.sum()
    rng = np.random.default_rng(1)
    remaining_tags = [list(rng.permutation(item_tags)[1:]) for item_tags in tags]
    applied = select_applied(tagger, items, remaining_tags)
    return 100 * false_count / len(items), applied.hits[applied.mask].sum() / len(items)


def measure_near_duplicates(product_count=250):
    """Return the tagger, and what it applies to new products."""
    tagger = tagjax.train(make_product_variants(product_count, 0))
    return tagger, select_applied(tagger, make_product_variants(1_000, 1, SIZES[:1]))


def measure_site(data, site):
    """Train on a site's oldest questions; apply to its newest, and to those of the other sites."""
    rows = np.flatnonzero(data.labels == site)  # in order of their ids
    test_count = min(len(rows) // 5, MAX_TEST_ITEMS)
    tagger = tagjax.train(replace(data.take(rows[:-test_count]), labels=None))
    other_rows = np.random.default_rng(0).permutation(np.flatnonzero(data.labels != site))
    test_rows = np.concatenate([rows[-test_count:], other_rows[:MAX_TEST_ITEMS]])
    applied = select_applied(tagger, data.take(test_rows))
    own = Applied(*(array[:test_count] for array in applied))
    other = Applied(*(array[test_count:] for array in applied))
    reported = tagger.quality.model["applied_precision"]
    return own.coverage, own.precision, reported, other.coverage


def main():
    false_count, restored = measure_completion()
    print(f"Complete items: {false_count:.2f} false tags per 100 items, {restored:.3f} restored.")
    _, applied = measure_near_duplicates()
    print(f"Near-duplicates: precision {applied.precision:.3f}, tagged {applied.coverage:.3f}.")
    data = tagjax.datasets.load("stackexchange")
    table = [["site", "newest: tagged", "precision", "reported precision", "other sites: tagged"]]
    for site in data.label_names:
        table.append([site, *(f"{value:.3f}" for value in measure_site(data, site))])
    print_markdown_table(table)


if __name__ == "__main__":
    main()
