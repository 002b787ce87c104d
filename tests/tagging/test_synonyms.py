from dataclasses import replace

import numpy as np
import pytest

from tagjax import Dataset, Encoder
from tagjax.tagging.name_relations import (
    Relation,
    find_relation,
    list_spelling_candidates,
    parse_spelling,
)
from tagjax.tagging.synonyms import find_synonyms
from tagjax.tagging.tag_usage import UsageComparer

# The tags of one tuple share their context words.
TOPICS = [
    ("flavor", "flavour"),
    ("barbecue", "bbq"),
    ("jerky", "jerk"),
    ("movie", "film"),
    ("butter",),
    ("batter",),
    ("sha-1", "sha-2"),
    ("eggplant", "aubergine"),
]


@pytest.fixture(scope="module")
def encoded():
    rng = np.random.default_rng(0)
    tags, texts = [], []
    for topic, names in enumerate(TOPICS):
        for name, count in zip(names, (40, 25), strict=False):
            for _ in range(count):
                context = [f"k{topic}x{number}" for number in rng.choice(12, 3)]
                mention = names[0] if name == "aubergine" else name
                texts.append(" ".join([mention, *context, f"f{rng.integers(30)}"]))
                tags.append([name])
    return Encoder.fit(Dataset.from_lists(tags, texts=texts), ["tags", "text"])[1]


def list_renames(data):
    names = data.names.ids
    return {(names[pair.rare], names[pair.frequent]) for pair in find_synonyms(data, 0.25)}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("sous-vide", "Sous Vide", Relation.VARIANT),
        ("Käse", "kaese", Relation.VARIANT),
        ("berry", "berries", Relation.PLURAL),
        ("knives", "knife", Relation.PLURAL),
        ("flavor", "flavour", Relation.TYPO),
        ("centre", "center", Relation.TYPO),
        ("organise", "organize", Relation.TYPO),
        ("ml", "machine-learning", Relation.ABBREVIATION),
        ("bbq", "barbecue", Relation.ABBREVIATION),
        ("roast", "roasting", Relation.INFLECTION),
        ("toasting", "roasting", Relation.SIMILAR),
        ("apple", "apple-pie", Relation.NARROWER),
        ("vitamin-c", "vitamin-d", Relation.SIMILAR),
        ("dna", "rna", Relation.UNRELATED),
        ("!!", "??", Relation.UNRELATED),
        ("jerk", "jerky", Relation.DISTINCT),
        ("sha-1", "sha-2", Relation.DISTINCT),
        ("c", "c++", Relation.DISTINCT),
    ],
)
def test_find_relation(first, second, expected):
    spellings = [parse_spelling(first), parse_spelling(second)]
    assert find_relation(*spellings) is find_relation(*spellings[::-1]) is expected
    if expected.name in ("VARIANT", "PLURAL", "TYPO", "INFLECTION", "ABBREVIATION"):
        assert list_spelling_candidates(spellings) == {(0, 1)}


def test_synonyms_are_found_from_spelling_and_use(encoded):
    expected = {("flavour", "flavor"), ("bbq", "barbecue"), ("aubergine", "eggplant")}
    assert list_renames(encoded) == expected


def test_embeddings_add_synonyms_only_where_use_agrees(encoded):
    groups = {"film": "movie", "jerk": "jerky", "batter": "butter"}
    ids = encoded.names.ids
    embeddings = np.eye(len(ids))[[ids.index(groups.get(name, name)) for name in ids]]
    with_meaning = replace(encoded, names=replace(encoded.names, embeddings=embeddings))
    assert list_renames(with_meaning) - list_renames(encoded) == {("film", "movie")}


def test_similarity_equals_the_mean_products_of_distinct_items(encoded):
    rare, frequent = map(encoded.names.ids.index, ("bbq", "barbecue"))
    tags = encoded.tags.toarray()
    vectors = np.hstack([0.3 * np.delete(tags, [rare, frequent], 1), encoded.words.toarray()])
    centred = vectors - vectors.mean(axis=0)
    products = np.where(np.eye(len(tags)), np.nan, centred @ centred.T)
    first, second = tags[:, rare] > 0, tags[:, frequent] > 0
    between, *within = (
        np.nanmean(products[np.ix_(rows, columns)])
        for rows, columns in ((first, second), (first, first), (second, second))
    )
    usage = UsageComparer(encoded).compare_tags(rare, frequent)
    assert usage.similarity == pytest.approx(between / np.sqrt(np.prod(within)), abs=0.005)
    assert usage.context_similarity == pytest.approx(1, abs=0.1)


def test_no_rename_brings_back_a_name():
    tags = [["colors"]] * 5 + [["color"]] * 3 + [["colour"]] * 2 + [["colours"]]
    data = Encoder.fit(Dataset.from_lists(tags), ["tags"])[1]
    remaining = set(range(4))
    for pair in find_synonyms(data, 0.25):
        assert {pair.rare, pair.frequent} <= remaining
        remaining.remove(pair.rare)
    assert len(remaining) <= 2
