"""Blend's defaults on ordinary data: balanced classes, other topics, complete items, duplicates."""

import json
from pathlib import Path

import numpy as np
import pytest

import tagjax
from experiments import blend_targets
from tagjax import Dataset

CASES = Path(__file__).parents[2] / "cases" / "text"


def train_on_case(name):
    queries = json.loads((CASES / name / "expected.json").read_text())["queries"]
    tagger = tagjax.train(CASES / name / "train.jsonl")
    titles, texts = ([query.get(field, "") for query in queries] for field in ("title", "text"))
    items = Dataset.from_lists([[]] * len(queries), titles=titles, texts=texts)
    return tagger, zip(queries, tagger.suggest_all(items), strict=True)


def test_equal_tag_counts_case():
    _, results = train_on_case("equal-tag-counts")
    for query, result in results:
        assert result.tags[0] == query["top"] and result[0].score > 0.3


def test_off_topic_case():
    tagger, results = train_on_case("off-topic")
    for query, result in results:
        assert result[0].score <= query["max_score"], query["title"]
    titles = ["bicycle pedal", "my new telescope", "help with the puppy"]
    results = tagger.suggest_all(Dataset.from_lists([[]] * 3, titles=titles))
    assert all(result[0].score > 0.5 for result in results)


def make_single_tag_items(class_sizes, shuffled_fraction, rng):
    """Each text has keywords of one class: the item's own, unless the item is shuffled."""
    classes = rng.permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    topics, is_shuffled = classes.copy(), rng.random(len(classes)) < shuffled_fraction
    topics[is_shuffled] = rng.permutation(topics[is_shuffled])
    texts = [
        " ".join(
            ["the", *(f"k{topic}x{number}" for number in rng.choice(6, 2))]
            + [f"f{number}" for number in rng.choice(15, 5)]
        )
        for topic in topics
    ]
    return [[f"class{index}"] for index in classes], texts


@pytest.mark.parametrize(
    ("class_sizes", "shuffled_fraction"),
    [
        ([100] * 6, 1.0),
        pytest.param([60, 30, 21, 20, 19], 1.0, marks=pytest.mark.slow),
        pytest.param([8] * 40, 1.0, marks=pytest.mark.slow),
        ([100] * 6, 0.3),
    ],
)
def test_reported_quality_equals_quality_on_new_items(class_sizes, shuffled_fraction):
    rng = np.random.default_rng(len(class_sizes))
    tags, texts = make_single_tag_items(class_sizes, shuffled_fraction, rng)
    tagger = tagjax.train(Dataset.from_lists(tags, texts=texts))
    tags, texts = make_single_tag_items(np.multiply(class_sizes, 3), shuffled_fraction, rng)
    results = list(tagger.suggest_all(Dataset.from_lists([[]] * len(texts), texts=texts)))
    accuracy = np.mean([result.tags[:1] == own for result, own in zip(results, tags, strict=True)])
    chance = max(class_sizes) / sum(class_sizes)
    expected = shuffled_fraction * chance + 1 - shuffled_fraction
    tolerance = 3 * np.sqrt(expected * (1 - expected) / tagger.quality.items)
    assert accuracy == pytest.approx(expected, abs=tolerance / 2)
    assert tagger.quality.model["precision@1"] == pytest.approx(expected, abs=tolerance)
    assert np.mean([result[0].score for result in results]) == pytest.approx(
        expected, abs=tolerance
    )


def test_complete_items_get_no_tags_and_deleted_tags_are_restored():
    false_tags_per_100_items, restored_fraction = blend_targets.measure_completion()
    assert false_tags_per_100_items <= 1 and restored_fraction >= 0.9


def test_near_duplicates_do_not_inflate_validation():
    tagger, applied = blend_targets.measure_near_duplicates()
    assert applied.precision >= 0.68 and applied.coverage > 0.3
    assert tagger.quality.model["precision@1"] == pytest.approx(applied.hits[:, 0].mean(), abs=0.2)
    # A new size of a known product still gets that product's tag.
    variants = blend_targets.make_product_variants(250, 0, ["xxl"])
    applied = blend_targets.select_applied(tagger, variants)
    assert applied.coverage > 0.8 and applied.precision > 0.95


@pytest.mark.parametrize("features", [[[1, 2]] * 3, [[3e38, 0], [-3e38, 1], [3e38, 2]]])
def test_constant_and_huge_features_give_finite_scores(features):
    data = Dataset.from_lists([["a", "b"], ["a", "c"], ["b"]], features=np.float32(features))
    result = tagjax.train(data).suggest(["a"], features=features[0])
    assert len(result) == 2 and all(0 <= score <= 1 for _, score in result)
