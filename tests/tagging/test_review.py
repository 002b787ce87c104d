"""Proposing tags as a change list. test_apply.py has the test that needs a trained blend model."""

import json
from dataclasses import replace

import pytest

import tagjax
from tagjax import Dataset, Encoder, Tagger, TagjaxError
from tagjax.data.vocabulary import TagVocabulary
from tagjax.inference.scoring import FittedModel
from tagjax.models import Blend
from tagjax.models.blend.fingerprints import build_fingerprint_index
from tagjax.tagging.reasons import format_reason
from tagjax.tagging.results import Reason, Result, Suggestion
from tagjax.tagging.training_titles import find_training_titles

ITEMS = "id,title,tags\n007,=First,b\n8,Second,\n"
TITLES = [f"{word} alpha beta gamma" for word in ("one", "two", "three", "four")]


@pytest.fixture(scope="module")
def popular():
    return tagjax.train(Dataset.from_lists([["a", "b", "c"], ["a", "b"], ["a"]]), "popularity")


def test_command_lists_tags_of_model_without_thresholds(cli, popular, write, tmp_path):
    popular.save(tmp_path / "m")
    items, changes = write("items.csv", ITEMS.replace("tags", "keywords")), tmp_path / "c.xlsx"
    result = cli("review", tmp_path / "m", items, "-o", changes, "--max-tags", 2)
    assert "4 proposed tags for 2 of 2 items" in result.stderr
    assert "--tags-column keywords" in result.stderr
    accepted, rejected, undecided = tagjax.read_decisions(changes)
    assert accepted == rejected == []
    assert [(change.id, change.title, change.tag) for change in undecided] == [
        ("007", "=First", "a"),
        ("007", "=First", "c"),
        ("8", "Second", "a"),
        ("8", "Second", "b"),
    ]
    assert {change.reason for change in undecided} == {"It is one of the most common tags."}


def test_options_select_items_and_scores(popular, write):
    changes = tagjax.review(popular, write("a.csv", ITEMS), min_score=0.5, untagged_only=True)
    assert [(change.id, change.tag) for change in changes] == [("8", "a"), ("8", "b")]


def test_vocabulary_tag_is_the_id_and_reason_starts_with_name():
    vocabulary = TagVocabulary(["urn:1", "urn:2"], {"en": ["Cats", "Dogs"]})
    data = Dataset.from_lists([["Cats", "Dogs"], ["Cats"]])
    tagger = tagjax.train(data, "popularity", vocabulary=vocabulary)
    first, *_ = tagjax.review(tagger, Dataset.from_lists([[]], titles=["New"]))
    assert (first.tag, first.reason[:6]) == ("urn:1", "Cats: ")


def test_repeated_id_is_refused_before_anything_is_written(popular, tmp_path):
    data = Dataset.from_lists([[], []], ids=["x", "x"])
    with pytest.raises(TagjaxError, match="2 items have the id or position 'x'"):
        tagjax.review(popular, data, tmp_path / "changes.csv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("reasons", "has_titles", "expected"),
    [
        (None, True, "Suggested from the item's tags and text."),
        ([("word", "rye"), ("word", "oven")], True, "It mentions “rye” and “oven”."),
        ([("tag", "urn:1"), ("tag", "b")], True, "Items tagged “One” or “b” often have this tag."),
        ([("item", ""), ("item", "Rye")], True, "A similar item has this tag: “Rye”."),
        ([("item", "")], True, "Similar training items have this tag."),
        ([("item", "17")], False, "Similar training items have this tag."),
    ],
)
def test_reason_is_in_plain_words(reasons, has_titles, expected):
    because = reasons and {"bread": [Reason(kind, name, 1.0) for kind, name in reasons]}
    suggestion = Suggestion("bread", 0.5)
    result = Result("1", None, ["tags", "text"], [suggestion], because=because)
    result = replace(result, reason_names={"urn:1": "One"})
    assert format_reason(result, suggestion, has_titles) == expected


def index_training_items(data, inputs):
    encoder, encoded = Encoder.fit(data, inputs)
    fitted = FittedModel(Blend(), {"fingerprint_index": build_fingerprint_index(encoded)}, None)
    return Tagger(fitted, encoder, item_ids_json=json.dumps(list(data.ids)).encode())


def test_training_items_are_found_by_content_and_not_by_position():
    tags = [["a"], ["b"], ["c"], ["a", "b"]]
    tagger = index_training_items(Dataset.from_lists(tags, titles=TITLES), ["tags", "text"])
    other = Dataset.from_lists([["a"], ["b"], ["a", "b"]], titles=["other", "alpha", TITLES[3]])
    assert find_training_titles(tagger, other) == ["", "", "", TITLES[3]]


def test_equal_tags_identify_items_only_if_most_ids_agree():
    data = Dataset.from_lists([["a"], ["b"], ["c"], ["d"]], titles=TITLES)
    tagger = index_training_items(data, ["tags"])
    assert find_training_titles(tagger, data) == TITLES
    other = Dataset.from_lists([["a"], ["a"], ["b"], ["c"]], titles=list("wxyz"))
    assert find_training_titles(tagger, other) == [""] * 4
