"""Learning tagged items."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import tagjax
from tagjax import Dataset, TagjaxError
from tagjax.core.compilation import record_compilations
from tagjax.data.dataset import stack_datasets
from tagjax.models.blend.fingerprints import find_training_items
from tagjax.tagging.learning.item_keys import ItemKeys
from tests.stored.make_format1 import DIRECTORY
from tests.support import make_topic_dataset
from tests.tagging.learning.helpers import get_counts, list_tag_sets, restore_items


@pytest.fixture
def ranker_fits(monkeypatch):
    """The items of each call of `fit_ranker`, which is replaced because it compiles for seconds."""
    calls = []

    def record_call(params, items, *arguments):
        calls.append(items)
        return {"ranker": {}}, "measured"

    monkeypatch.setattr("tagjax.models.blend.model.fit_ranker", record_call)
    return calls


def make_sport_items(start, count):
    texts = [f"seeker snitch hoops match{index}" for index in range(start, start + count)]
    return Dataset.from_lists(
        [["quidditch", "broom"]] * count, texts=texts, labels=["sport"] * count
    )


def test_update_learns_new_tags_words_and_labels_without_compiling(tagger, tmp_path):
    with record_compilations() as log:
        learned = tagjax.learn(tagger, make_sport_items(0, 8))
    assert not log.programs
    assert learned.info["learning"] == (8, 0, 2, 0, False)
    assert "quidditch" not in tagger.encoder.tag_names and len(list_tag_sets(tagger)) == 400
    learned.save(tmp_path / "m")
    assert b"snitch" not in (tmp_path / "m").read_bytes()
    learned = tagjax.load(tmp_path / "m")
    result = learned.suggest(text="the snitch", k=2)
    assert set(result.tags) == {"quidditch", "broom"} and result.label == "sport"

    with record_compilations() as log:
        learned = tagjax.learn(learned, make_sport_items(8, 1))
        assert set(learned.suggest(text="match8", k=2).tags) == {"quidditch", "broom"}
    assert not log.programs


def test_known_items_change_nothing_in_any_order(tagger, topics):
    shuffled = topics.take(np.random.default_rng(0).permutation(len(topics)))
    for data in (topics, shuffled, replace(shuffled, ids=topics.ids)):
        assert tagjax.learn(tagger, data).fitted is tagger.fitted


def test_similar_items_at_the_same_positions_are_new(tagger):
    assert get_counts(tagjax.learn(tagger, make_topic_dataset(12, seed=1))) == (12, 0)
    learned = tagjax.learn(tagger, make_sport_items(0, 1))
    assert get_counts(tagjax.learn(learned, make_sport_items(1, 1))) == (1, 0)


def test_item_that_two_files_repeat_is_added_once(tagger):
    data = stack_datasets([make_sport_items(0, 2), make_sport_items(0, 3)])
    learned = tagjax.learn(tagger, data)
    assert get_counts(learned) == (3, 0) and get_counts(tagjax.learn(learned, data)) == (0, 0)


def test_item_is_updated_by_content_or_by_id(tagger, topics):
    retagged = Dataset.from_lists([["bread1", "toast"]], ["other"], texts=[topics.texts[4]])
    edited = Dataset.from_lists([["code1"]], ["10"], texts=[topics.texts[9] + " typo"])
    unrelated = Dataset.from_lists([["code1"]], ["11"], texts=["nothing in common"])
    for data, counts in ((retagged, (0, 1)), (edited, (0, 1)), (unrelated, (1, 0))):
        learned = tagjax.learn(tagger, data)
        assert get_counts(learned) == counts
        assert len(list_tag_sets(learned)) == 400 + counts[0]
        assert list_tag_sets(learned)[-1] == data.tag_names
        assert get_counts(tagjax.learn(learned, data)) == (0, 0)


def test_item_without_text_or_label_keeps_them(tagger, topics):
    learned = tagjax.learn(tagger, Dataset.from_lists([topics.get_tags(6)[:3]], ["7"]))
    before, after = restore_items(tagger).take([6]), restore_items(learned).take([399])
    assert after.tags.nnz == 3 and after.label == before.label
    np.testing.assert_allclose(after.words.data, before.words.data, rtol=1e-5)
    assert learned.learning_state.keys.texts[-1] == tagger.learning_state.keys.texts[6]


def test_untagged_items_are_skipped(tagger, topics, caplog):
    untagged = Dataset.from_lists([[], []], texts=[topics.texts[0], "new"])
    assert tagjax.learn(tagger, untagged).fitted is tagger.fitted
    assert "nothing to learn" in caplog.text


def test_stop_tags_of_the_training_stay_out(tagger):
    state = replace(
        tagger.learning_state,
        stop_tags=tagjax.clean(make_sport_items(0, 1), stop_tags=["Broom"]).excluded_tags,
    )
    learned = tagjax.learn(replace(tagger, learning_state=state), make_sport_items(0, 1))
    assert list_tag_sets(learned)[400:] == [["quidditch"]]


def test_text_hash_separates_long_numbers_but_cannot_reveal_them():
    texts = [f"card 4111 1111 11{number:06}" for number in range(2_000)]
    hashes = ItemKeys.compute(Dataset.from_lists([[]] * len(texts), texts=texts)).texts
    # 2,000 draws from 2¹⁶ values have about 30 collisions.
    assert 1_940 < len(set(hashes)) < 1_990


def test_small_model_gets_a_ranker_and_the_items_of_a_retraining(topics, ranker_fits):
    small = tagjax.train(topics.take(np.arange(90)))
    assert small.quality is None and not tagjax.learn(small, topics.take(np.arange(99))).quality
    assert tagjax.learn(small, topics.take(np.arange(100))).quality == "measured"
    learned = tagjax.learn(small, topics)
    assert get_counts(learned) == (310, 0) and learned.info["learning"].is_refit
    assert list(map(len, ranker_fits)) == [100, 400]
    assert list_tag_sets(learned) == [sorted(topics.get_tags(row)) for row in range(400)]
    actual, (_, expected) = restore_items(learned), tagjax.Encoder.fit(topics, ["text"])
    cosines = [(items.words @ items.words.T).toarray() for items in (actual, expected)]
    # Codes that occurred in only one of the first items were not stored.
    assert np.abs(np.subtract(*cosines)).mean() < 0.1 * cosines[1].mean()
    np.testing.assert_array_equal(actual.mentions.sum(axis=1), expected.mentions.sum(axis=1))


def test_model_without_items_learns_within_its_vocabulary(caplog):
    empty = tagjax.train(vocabulary=["Gardening", "Cycling", "Chess"])
    data = Dataset.from_lists([["cycling", "other"], ["Chess"]], texts=["flat tyre", "an opening"])
    learned = tagjax.learn(empty, data)
    assert list_tag_sets(learned) == [["Cycling"], ["Chess"]]
    assert learned.encoder.tag_names == ["Cycling", "Chess", "Gardening"]
    assert "'other'" in caplog.text


def test_features_survive_a_refit_and_their_items_are_still_recognized():
    features = np.float32(np.random.default_rng(0).normal(3, 1, (30, 4)))
    features[1] = np.nan
    data = Dataset.from_lists([["a"], ["b"], ["a", "b"]] * 10, features=features)
    learned = tagjax.learn(tagjax.train(data.take(np.arange(15))), data)
    assert get_counts(learned) == (15, 0) and learned.info["learning"].is_refit
    np.testing.assert_allclose(restore_items(learned).features, np.nan_to_num(features), atol=1e-5)
    batch, index = learned.encoder.encode(data).batch(), learned.params["fingerprint_index"]
    assert jax.jit(find_training_items)(index, batch).row.tolist() == list(range(30))


def test_format1_model_learns_if_it_uses_only_tags(ranker_fits):
    old = tagjax.load(DIRECTORY / "blend-tags.model")
    learned = tagjax.learn(old, Dataset.from_lists([[old.encoder.tag_names[0], "new"]], ["x"]))
    assert len(list_tag_sets(learned)) == len(old.params["fingerprint_index"]["rows"]) + 1
    assert learned.encoder.tag_names == [*old.encoder.tag_names, "new"]


@pytest.mark.parametrize(
    ("name", "message"), [("blend-text", "Train it once more"), ("ease", "only blend can")]
)
def test_model_that_cannot_learn_says_why(name, message, cli, tmp_path):
    result = cli("learn", DIRECTORY / f"{name}.model", "sample", "-o", tmp_path / "m", status=2)
    assert message in result.output and not (tmp_path / "m").exists()


def test_items_with_other_features_are_refused():
    data = Dataset.from_lists(
        [["a"], ["b"], ["a", "b"]] * 5, features=np.eye(15, 4, dtype="f4") + 1
    )
    with pytest.raises(TagjaxError, match="4 features"):
        tagjax.learn(
            tagjax.train(data), Dataset.from_lists([["a"]], features=np.ones((1, 3), "f4"))
        )
