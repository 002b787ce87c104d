from dataclasses import replace

import numpy as np
import pytest

import tagjax
from tagjax import Dataset
from tagjax.core.compilation import record_compilations
from tagjax.evaluation.statistics import compute_calibration_error
from tagjax.models.blend import pipeline, scorers

REASON_KINDS = ("tag", "word", "item")


def delete_one_tag(data, seed):
    rng, lists = np.random.default_rng(seed), [data.get_tags(row) for row in range(len(data))]
    deleted = [tags.pop(rng.integers(len(tags))) for tags in lists]
    return Dataset.from_lists(lists, data.ids, titles=data.titles, labels=data.labels), deleted


@pytest.fixture(scope="module")
def recipes():
    """Trained on a file from which a tag of each item was deleted."""
    data, deleted = delete_one_tag(tagjax.datasets.sample(1_000), 0)
    return tagjax.train(data), data, deleted


def test_training_items_are_completed_as_well_as_unseen_items(recipes):
    tagger, *training_case = recipes
    training_recall, unseen_recall = (
        np.mean(
            [tag in r.tags[:2] for r, tag in zip(tagger.suggest_all(data), deleted, strict=True)]
        )
        for data, deleted in (
            training_case,
            delete_one_tag(tagjax.datasets.sample(1_000, seed=1), 1),
        )
    )
    assert tagger.name == "blend" and training_recall > 0.93 * unseen_recall > 0.5


def test_scores_are_probabilities_and_the_threshold_is_precise(recipes):
    tagger, (new_items, _) = recipes[0], delete_one_tag(tagjax.datasets.sample(1_000, seed=1), 1)
    results = list(
        tagger.suggest_all(
            replace(new_items, tags=new_items.tags[:, :0], tag_names=[], labels=None)
        )
    )
    scores = np.array([score for result in results for _, score in result])
    hits = np.array([t in new_items.get_tags(row) for row, r in enumerate(results) for t in r.tags])
    assert compute_calibration_error(scores, hits) < 0.05
    assert hits[scores >= tagger.thresholds["untagged"]].mean() > 0.7
    assert np.mean([result.label for result in results] == new_items.labels) > 0.97


def test_calibration_error_matches_hand_computed_value():
    scores, hits = np.array([0.91, 0.99, 0.25, 0.25]), np.array([1, 0, 0, 0])
    assert compute_calibration_error(scores, hits) == pytest.approx((0.9 + 0.5) / 4)


def test_reasons_are_known_tags_words_and_other_items(recipes, tmp_path):
    tagger, data, _ = recipes
    tagger.save(tmp_path / "m")
    assert not any(title.encode() in (tmp_path / "m").read_bytes() for title in data.titles[:3])
    result = tagjax.load(tmp_path / "m").suggest(["noodles", "egg"], "Tofu ramen", explain=True)
    names = {
        kind: [r.name for r in result.because["miso"] if r.kind == kind] for kind in REASON_KINDS
    }
    assert "noodles" in names["tag"] and names["word"][0] == "ramen" and len(names["item"]) == 3
    assert all("miso" in data.get_tags(list(data.ids).index(item)) for item in names["item"])
    training_result = next(tagger.suggest_all(data.take(np.array([0])), explain=True))
    assert data.ids[0] not in {
        r.name for reasons in training_result.because.values() for r in reasons
    }


def test_label_only_query_returns_conditional_tag_frequencies(recipes):
    tagger, data, _ = recipes
    thai = data.take(np.flatnonzero(data.labels == "thai"))
    frequencies = dict(zip(data.tag_names, thai.items_per_tag / (len(thai) + 1), strict=True))
    best = tagger.suggest(label="Thai")[0]
    assert best.score == pytest.approx(frequencies[best.tag]) == max(frequencies.values())


def test_large_k_and_min_score_keep_the_ranking(recipes):
    tagger = recipes[0]
    short, long = (tagger.suggest(["miso"], k=k) for k in (5, 500))
    assert long.tags[:5] == short.tags and len(long) == len(tagger.encoder.tag_names) - 1
    assert tagger.suggest(["miso"], min_score=short[2].score).tags == short.tags[:3]


def test_inputs_unique_to_one_item_fall_back_to_popularity():
    tags = [["a", "b"], ["a", "b"], ["zebra"], []]
    data = Dataset.from_lists(tags, texts=["one", "one two", "three", "four"])
    bases = [result.basis for result in tagjax.train(data).suggest_all(data)]
    assert bases == [["tags", "text"]] * 2 + [["popularity"]] * 2


def test_thirty_items_train_no_ranker_and_warn(caplog):
    tagger = tagjax.train(tagjax.datasets.sample(30))
    assert "cannot measure its precision" in caplog.text and tagger.thresholds is None
    assert "rice" in tagger.suggest(title="risotto or biryani or sushi", k=8).tags


def test_single_label_data_gets_no_confident_second_tag():
    rng = np.random.default_rng(0)
    classes = rng.integers(4, size=400)
    features = np.float32(np.eye(4)[classes] + 0.2 * rng.normal(size=(400, 4)))
    tagger = tagjax.train(
        Dataset.from_lists([[f"k{index}"] for index in classes], features=features)
    )
    result = tagger.suggest(features=[0, 0, 1, 0])
    assert result.tags[0] == "k2" and result[0].score > 0.8 and result.basis == ["features"]
    assert tagger.suggest(["k2"], features=[0, 0, 1, 0])[0].score < 0.2
    assert tagger.thresholds["tagged"] is None and tagger.quality.cold


@pytest.mark.slow
def test_stop_words_are_not_given_as_reasons(recipes):
    titles = [f"{title} with" for title in recipes[1].titles[:50]]
    results = recipes[0].suggest_all(Dataset.from_lists([[]] * 50, titles=titles), explain=True)
    reasons = [reason for result in results for own in result.because.values() for reason in own]
    words = {reason.name for reason in reasons if reason.kind == "word"}
    assert len(words) > 20 and "with" not in words


def test_one_unknown_word_does_not_make_a_title_off_topic(recipes):
    assert recipes[0].suggest(title="Quick ramen")[0].score > 0.6
    assert recipes[0].suggest(title="Pad of paper")[0].score < 0.4


def test_thresholds_rise_with_precision(recipes):
    model, params = recipes[0].model, recipes[0].params
    low, high = (model.thresholds(params, precision) for precision in (0.3, 0.951))
    assert (low < high).all() and (high == model.thresholds(params, 0.96)).all()
    with pytest.raises(tagjax.TagjaxError, match=r"precision 1\.5"):
        model.thresholds(params, 1.5)


def test_stored_constants_decide_the_answers(recipes, monkeypatch, tmp_path):
    expected = recipes[0].suggest(["noodles"], "Tofu ramen")
    recipes[0].save(tmp_path / "model")
    changed = tuple(
        scorers.Neighbors(neighbor_count=2) if scorer.name == "neighbors" else scorer
        for scorer in pipeline.SCORERS
    )
    monkeypatch.setattr(pipeline, "SCORERS", changed)
    loaded = tagjax.load(tmp_path / "model")
    assert pipeline.Pipeline.from_params(loaded.params) == pipeline.Pipeline(
        tuple(scorer for scorer in scorers.SCORERS if scorer.name in loaded.params["scorers"])
    )
    assert loaded.suggest(["noodles"], "Tofu ramen") == expected


def test_training_with_every_input_compiles_at_most_eight_programs():
    features = np.random.default_rng(0).normal(size=(131, 3)).astype(np.float32)
    data = replace(tagjax.datasets.sample(131), features=features)
    with record_compilations() as log:
        tagjax.train(data)
    assert "jit(_describe_batch)" in log.programs and log.program_count <= 8, log.programs
