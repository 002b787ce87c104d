"""Learning a change list."""

import json

import numpy as np
import pytest

import tagjax
from tagjax import Change, Dataset, TagjaxError
from tagjax.inference.scoring import Ranking
from tagjax.tagging.changes import Decisions
from tagjax.tagging.learning.item_keys import ItemKeys
from tests.tagging.learning.helpers import get_counts, list_tag_sets

TEXT = "bread1 bread2 bread3 filler7"
ITEMS = f"id,text,tags\nx1,{TEXT},\nx2,code1 code2 filler8,code1\nx3,music1 music2,\n"
TAG_LISTS = [["a", "b"], ["a", "b", "c"], ["c", "d"], ["d"], ["e", "f"], ["a", "c"]] * 3


def reject(tagger, tag, items):
    rows = [Change(item_id, tag) for item_id in items.ids]
    return tagjax.learn(tagger, Decisions([], rows, []), items)


def list_remaining_tags(tagger, items):
    """Each item's tags that pass the filter, without running the model."""
    ids = np.tile(np.arange(len(tagger.encoder.tag_names)), (len(items), 1))
    ranking = Ranking(ids, np.full(ids.shape, 0.5, np.float32), None, None)
    queries = tagger.encoder.encode(items)
    ranking = tagger.rejections.apply(ranking, ItemKeys.compute(items), queries, ids.shape[1])
    return [{tagger.encoder.tag_names[i] for i in row if i >= 0} for row in ranking.ids]


@pytest.fixture(scope="module")
def tags_only():
    return tagjax.train(Dataset.from_lists(TAG_LISTS))


def test_command_learns_decided_rows_and_replaces_the_model(tagger, cli, write, tmp_path):
    model, items = tmp_path / "m", write("items.csv", ITEMS)
    changes = write("c.csv", "id,tag,accept\nx1,bread1,no\nx2,code2,yes\nx2,New,yes\nx3,music1,\n")
    tagger.save(model)
    assert "--input FILE" in cli("learn", model, changes, "-o", model, status=2).output
    result = cli("learn", model, changes, "--input", items, "-o", model)
    assert "1 item added and 0 updated.\n1 tag had no example" in result.output
    learned, content = tagjax.load(model), model.read_bytes()
    assert list_tag_sets(learned)[400:] == [["New", "code1", "code2"]]
    remaining = list_remaining_tags(learned, tagjax.read(items, tags_column="tags"))
    assert ["bread1" in tags for tags in remaining] == [False, True, True]
    assert b"filler7" not in content
    cli("learn", model, changes, "--input", items, "-o", model)
    assert model.read_bytes() == content


def test_rejected_tag_is_not_suggested_reviewed_or_applied(tagger, write, tmp_path):
    items = write("items.csv", ITEMS)
    learned = reject(tagger, "BREAD1", Dataset.from_lists([[]], ["x1"], texts=[TEXT]))
    for model, is_proposed in ((tagger, True), (learned, False)):
        result = model.suggest(text=TEXT, k=31)
        assert len(result) == 31 and ("bread1" in result.tags) == is_proposed
        added = tagjax.apply(model, items, tmp_path / f"{is_proposed}.csv")
        assert (("x1", "bread1") in [row[:2] for row in added]) == is_proposed
        assert (("x1", "bread1") in [row[:2] for row in tagjax.review(model, items)]) == is_proposed


def test_rejection_survives_edits_renames_and_further_learning(tagger):
    learned = reject(tagger, "bread1", Dataset.from_lists([[]], ["x1"], texts=[TEXT]))
    learned = reject(learned, "later", Dataset.from_lists([[]], ["x1"], texts=[TEXT]))
    learned = tagjax.learn(learned, Dataset.from_lists([["bread2", "later"]], texts=["unseen"]))
    versions = Dataset.from_lists(
        [["bread2", "bread5"], [], [], []],
        ["x1", "moved", "x1", "x1"],
        texts=[TEXT, TEXT.replace(" ", "\n"), TEXT + " and more", "space1 space2"],
    )
    remaining = list_remaining_tags(learned, versions)
    assert [len(tags & {"bread1", "later"}) for tags in remaining] == [0, 0, 0, 2]


def test_rejections_lower_the_tag_only_for_similar_items(tagger):
    texts = [f"bread1 bread2 filler{index}" for index in range(5)]
    learned = reject(tagger, "bread1", Dataset.from_lists([[]] * 5, texts=texts))
    for text, (lower, upper) in {TEXT: (0.01, 0.7), "space1 space2": (0.99, 1.01)}.items():
        before, after = (dict(m.suggest(text=text, k=32).suggestions) for m in (tagger, learned))
        assert lower * before["bread1"] <= after["bread1"] <= upper * before["bread1"]
        assert after["bread2"] == before["bread2"]


def test_later_decision_overrides_and_earlier_ones_remain(tagger):
    items = Dataset.from_lists([["bread4", "bread5"]], ["x1"], texts=[TEXT])
    learned = tagjax.learn(
        reject(tagger, "bread1", items), [Change("x1", "bread5", "remove")], items
    )
    learned = tagjax.learn(learned, [Change("x1", "bread2")], items)
    learned = tagjax.learn(learned, [Change("x1", "bread1")], items)
    assert list_tag_sets(learned)[400:] == [["bread1", "bread2", "bread4"]]
    assert learned.learning_state.feedback.reviews[0].rejected == ["bread5"]


def test_item_that_loses_all_tags_leaves_the_model(tagger, topics):
    changes = [Change("1", tag, "remove") for tag in topics.get_tags(0)]
    learned = tagjax.learn(tagger, changes, topics)
    assert list_tag_sets(learned) == list_tag_sets(tagger)[1:]
    assert json.loads(learned.item_ids_json) == topics.ids[1:].tolist()
    assert list_remaining_tags(learned, topics.take([0]))[0].isdisjoint(topics.get_tags(0))


def test_items_with_only_tags_are_recognized_after_they_change(tags_only):
    items = Dataset.from_lists([*TAG_LISTS, []])
    decisions = Decisions([Change("1", "d")], [Change("1", "e"), Change("19", "a")], [])
    learned = tagjax.learn(tags_only, decisions, items)
    assert get_counts(learned) == (0, 1)
    applied = Dataset.from_lists([["a", "b", "d"], *TAG_LISTS[1:], []])
    for data in (items, applied):
        assert get_counts(tagjax.learn(learned, decisions, data)) == (0, 0)
        remaining = list_remaining_tags(learned, data)
        assert "e" not in remaining[0] and "e" in remaining[2] and "a" not in remaining[18]


def test_global_changes_need_no_items_and_rejections_follow_a_rename(tags_only):
    learned = reject(tags_only, "a", Dataset.from_lists([["e", "f"]], ["x1"]))
    changes = [
        *(Change("", old, "rename", new) for old, new in ("ax", "xy", "bc", "eE")),
        Change("", "d", "remove"),
    ]
    learned = tagjax.learn(learned, changes)
    assert list_tag_sets(learned)[:5] == [["c", "y"], ["c", "y"], ["c"], ["E", "f"], ["c", "y"]]
    assert sorted(learned.encoder.tag_names) == ["E", "c", "f", "y"]
    assert learned.encoder.find_tag_ids(["a"]) == learned.encoder.find_tag_ids(["y"])
    assert "y" not in list_remaining_tags(learned, Dataset.from_lists([["e", "f"]], ["x1"]))[0]
    assert tagjax.learn(learned, changes).fitted is learned.fitted


def test_invalid_changes_are_refused(tags_only):
    with pytest.raises(TagjaxError, match="no item with the id 'x9'"):
        tagjax.learn(tags_only, [Change("x9", "a")], Dataset.from_lists(TAG_LISTS))
    with pytest.raises(TagjaxError, match="no item with a tag"):
        tagjax.learn(tags_only, [Change("", tag, "remove") for tag in "abcdef"])
