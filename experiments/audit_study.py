"""How many planted wrong tags and synonyms `tagjax.audit` finds on a Stack Exchange site.

The settings were chosen on cooking. A run takes about a minute.
"""

import argparse

import numpy as np

import tagjax
from experiments.common import print_markdown_table

WRONG_TAG_COUNT = 400
DOUBT_LIMIT = 100
RENAME_LIMIT = 20
MIN_SYNONYM_ITEMS = 30
SYNONYM_FRACTION = 0.3


def plant_synonyms(tag_lists, rng, count):
    """Rename random tags on some items, in turn to a typo, a plural and a meaningless name."""
    tags, counts = np.unique(np.concatenate(tag_lists), return_counts=True)
    synonyms = {}
    for index, tag in enumerate(rng.choice(tags[counts >= MIN_SYNONYM_ITEMS], count, False)):
        tag = str(tag)
        plural = tag[:-1] if tag.endswith("s") else tag + "s"
        random_name = "".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 8))
        synonyms[tag] = [tag[:2] + tag[3:], plural, random_name][index % 3]
    for item_tags in tag_lists:
        for position, tag in enumerate(item_tags):
            if tag in synonyms and rng.random() < SYNONYM_FRACTION:
                item_tags[position] = synonyms[tag]
    return synonyms


def plant_wrong_tags(tag_lists, rng, count):
    """Add a tag to `count` items: in turn drawn uniformly, and in proportion to its frequency."""
    occurrences = np.concatenate(tag_lists)
    pools = {"uniform": np.unique(occurrences), "by frequency": occurrences}
    planted = {}
    for index, row in enumerate(rng.choice(len(tag_lists), count, replace=False)):
        kind = list(pools)[index % 2]
        tag = str(rng.choice(pools[kind]))
        while tag in tag_lists[row]:
            tag = str(rng.choice(pools[kind]))
        tag_lists[row].append(tag)
        planted[str(row + 1), tag] = kind
    return planted


def build_planted_data(site, seed, item_count=None, synonym_count=3):
    """Return the site's items, the planted (id, tag) pairs and the planted synonyms."""
    data = tagjax.datasets.load("stackexchange")
    site_rows = np.flatnonzero(data.labels == site)
    data = data.take(site_rows[:item_count])
    rng = np.random.default_rng(seed)
    tag_lists = [data.get_tags(row) for row in range(len(data))]
    synonyms = plant_synonyms(tag_lists, rng, synonym_count)
    planted = plant_wrong_tags(tag_lists, rng, WRONG_TAG_COUNT * len(data) // len(site_rows))
    items = tagjax.Dataset.from_lists(tag_lists, titles=data.titles, texts=data.texts)
    return items, planted, synonyms


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--site", default="biology")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--embedder")
    parser.add_argument("--quick", action="store_true", help="use 1,500 items")
    arguments = parser.parse_args()
    item_count = 1_500 if arguments.quick else None
    items, planted, synonyms = build_planted_data(arguments.site, arguments.seed, item_count)
    changes = tagjax.audit(items, embedder=arguments.embedder)

    doubts = [change for change in changes if change.action == "remove"]
    kinds = [planted.get((change.id, change.tag)) for change in doubts]
    rows = [["Doubts", "Planted", "Drawn uniformly", "Drawn by frequency"]]
    for first in (kinds[:DOUBT_LIMIT], kinds):
        counts = [first.count("uniform"), first.count("by frequency")]
        rows.append([len(first), sum(counts), *counts])
    print_markdown_table(rows)

    renames = [change for change in changes if change.action == "rename"]
    rows = [["Rank", "Tag", "To", "Score", "Planted"]]
    for rank, change in enumerate(renames[:RENAME_LIMIT], 1):
        is_planted = change.tag == synonyms.get(change.to) or change.to == synonyms.get(change.tag)
        rows.append([rank, change.tag, change.to, f"{change.score:.2f}", "yes" * is_planted])
    print(f"\nPlanted synonyms: {synonyms}\n")
    print_markdown_table(rows)


if __name__ == "__main__":
    main()
