import csv
import json
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tagjax
from tagjax import Dataset, TagjaxError
from tagjax.evaluation.partition import partition
from tagjax.models import Model
from tagjax.training.batch_schedule import BatchSchedule
from tests.support import make_topic_dataset


@dataclass(frozen=True)
class Constant(Model):
    def fit(self, key, data, run):
        return {"scores": jnp.zeros(data.n_tags)}, {}

    def score(self, params, batch):
        return jnp.tile(params["scores"], (batch.tags.n_items, 1))


@pytest.fixture(scope="module")
def comparison(topics):
    return tagjax.evaluate(topics, {"a_b": "ease", "again": "ease", "pop": "popularity"}, seeds=2)


def test_models_share_splits_and_are_tested_against_the_best(comparison):
    ease, again, popularity = comparison.models.values()
    assert comparison.about["test_items"] == 160 and list(comparison.models)[-1] == "pop"
    assert ease["recall@5"] == 1 and ease["curves"] == again["curves"]
    assert again["p_value"] == 1 and popularity["p_value"] < 0.01
    low, high = popularity["intervals"]["recall@5"]
    assert low < popularity["recall@5"] < high < 0.4
    assert ease["coverage"] == 1 > popularity["coverage"]
    assert popularity["recall_common"] > popularity["recall_rare"] == 0
    assert again["compile_seconds"] == 0 < again["fit_seconds"]


def test_comparison_output_formats(comparison):
    saved = json.loads(comparison.to_text("json"))
    assert saved["seeds"] == [0, 1] and saved["versions"]["jax"] == jax.__version__
    assert saved["models"]["a_b"]["splits"][0]["settings"]["penalty"] > 0
    rows = list(csv.DictReader(comparison.to_text("csv").splitlines()))
    assert float(rows[2]["ndcg@10"]) == comparison["pop"]["ndcg@10"]
    assert r"a\_b & 1.000 & 1.000--1.000 & best" in comparison.to_text("latex")
    assert r"| a\_b | 1.000 |" in comparison.to_text("markdown")


def test_constant_scores_do_no_better_than_chance():
    rng = np.random.default_rng(0)
    weights = rng.permutation(1 / np.arange(1, 301))
    draws = (rng.choice(300, 5, False, weights / weights.sum()) for _ in range(1500))
    data = Dataset.from_lists([[f"t{tag}" for tag in tags] for tags in draws])
    actual = tagjax.evaluate(data, [Constant(), "popularity"])
    assert actual["Constant"]["recall@5"] < 2 * 5 / 296 < actual["popularity"]["recall@5"] / 4


def test_single_tag_items_are_excluded_and_unseen_tags_are_misses(caplog):
    train = Dataset.from_lists([["a", "b"]] * 5)
    test = Dataset.from_lists([["a", "b"], ["x", "y"], ["a"], ["z"], ["b"], []])
    actual = tagjax.evaluate(train, "ease", test=test)
    assert (actual.about["test_items"], actual.about["too_short"]) == (2, 3)
    assert "single tag" in caplog.text
    assert actual["ease"]["recall@5"] == 0.5
    assert actual["ease"]["by_known_tags"]["0"] == {"items": 3, "recall": pytest.approx(2 / 3)}


def test_overlap_with_test_file_is_reported(topics, caplog):
    actual = tagjax.evaluate(topics, "knn", test=topics.take(np.arange(7)))
    assert actual.about["overlap"]["texts"] == 7 and "7 test items with texts" in caplog.text


def test_cold_start_evaluation(topics):
    actual = tagjax.evaluate(topics, ["clare", "knn"], cold=True, ks=[1])
    assert [actual["clare"][key] for key in ("precision@1", "accuracy", "macro_f1")] == [1, 1, 1]
    assert actual["knn"]["precision@1"] > 0.9 and list(actual["knn"]["by_known_tags"]) == ["0"]
    with pytest.raises(TagjaxError, match="ease suggests only from known tags"):
        tagjax.evaluate(topics, "ease", cold=True)


def test_standard_recall_f1_and_psp_match_hand_computed_values():
    train = Dataset.from_lists([["a", "b", "c"]] * 2 + [["a", "b"]] * 8 + [["a"]] * 10)
    test = Dataset.from_lists([["a", "c", "new"], ["b"]])
    actual = tagjax.evaluate(train, "popularity", test=test, cold=True, ks=[2])["popularity"]
    scale = (np.log(20) - 1) * 2.5**0.55
    a, b, c, new = (1 + scale * (count + 1.5) ** -0.55 for count in (20, 10, 2, 0))
    assert actual["recall@2"] == pytest.approx((1 / 2 + 1) / 2)
    assert actual["standard_recall@2"] == pytest.approx((1 / 3 + 1) / 2)
    assert actual["f1@2"] == pytest.approx((2 / 5 + 2 / 3) / 2)
    assert actual["psp@2"] == pytest.approx((a + b) / (new + c + b))


def test_user_metrics_are_reported_at_each_cutoff(topics):
    metrics = {"own": lambda ranked: ranked.hits.mean(axis=1)}
    comparison = tagjax.evaluate(topics, "popularity", ks=(2, 5), metrics=metrics)
    actual = comparison["popularity"]
    for k in (2, 5):
        assert actual[f"own@{k}"] == pytest.approx(actual[f"precision@{k}"])
        assert actual["intervals"][f"own@{k}"] == pytest.approx(
            actual["intervals"][f"precision@{k}"]
        )
    assert "own@2" in comparison.to_text("latex")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metrics": {"own": lambda ranked: ranked.hits}}, "one value for each item"),
        ({"metrics": {"own": lambda ranked: ranked.n_hidden * np.nan}}, "NaN"),
        ({"metrics": {"ndcg": len}}, "built-in"),
        ({"metrics": [len]}, "names to functions"),
        ({"run": tagjax.Run(checkpoints=tagjax.Checkpoints("unused"))}, "checkpoints"),
        ({"seeds": [-1]}, "seeds must be"),
        ({"ks": 0}, "cut-offs"),
    ],
)
def test_invalid_arguments_are_rejected(topics, arguments, message):
    with pytest.raises(TagjaxError, match=message):
        tagjax.evaluate(topics, "popularity", **arguments)


def test_trained_tagger_gets_the_same_queries_as_an_untrained_model():
    train, test = partition(tagjax.datasets.sample(600), 0)
    # The tagger's tag ids differ from those of the split, and one test tag is unknown to it.
    reversed_columns = replace(train, tags=train.tags[:, ::-1], tag_names=train.tag_names[::-1])
    test = Dataset.from_lists([[*test.get_tags(row), "new"] for row in range(len(test))])
    settings = {"penalty": 20.0, "popularity_discount": 0.2}
    tagger = tagjax.train(reversed_columns, "ease", **settings)
    models = {"trained": tagger, "ease": "ease"}
    actual = tagjax.evaluate(train, models, test=test, settings={"ease": settings})
    assert 0.3 < actual["ease"]["recall@5"] < 0.9
    for key in ("recall@5", "ndcg@10", "psp@5", "recall_rare"):
        assert actual["trained"][key] == pytest.approx(actual["ease"][key], abs=1e-3)


def test_tagger_alone_is_tested_on_every_item_but_not_on_its_training_data(topics, cli, tmp_path):
    tagger = tagjax.train(topics, "ease")
    actual = tagjax.evaluate(make_topic_dataset(90, seed=1), tagger)
    assert actual.about["test_items"] == 90 and actual["ease"]["recall@5"] == 1
    for models in (tagger, [tagger, "popularity"]):
        with pytest.raises(TagjaxError, match="was trained on the items"):
            tagjax.evaluate(topics, models)
    with pytest.raises(TagjaxError, match="was trained on the items"):
        tagjax.evaluate(make_topic_dataset(90, seed=1), tagger, test=topics)

    tagger.save(tmp_path / "model")
    (tmp_path / "new.csv").write_text("tags\ncode0|code1|code2|code3|code4\nmusic0|music1\n")
    output = cli("evaluate", tmp_path / "new.csv", "--model", tmp_path / "model", "-k", 7).stdout
    assert "2 test items" in output and "1.000–1.000" in output and "its own data" in output


def test_all_splits_of_a_data_set_get_the_same_batch_shapes():
    data, shapes = tagjax.datasets.load("sample"), set()

    @dataclass(frozen=True)
    class Recorder(Constant):
        validation: float = 0.1
        refit = False

        def fit(self, key, data, run):
            schedule = BatchSchedule(data, 500, key, 8, run.reference_tag_counts)
            rows, capacities = schedule.plan_epoch(1)
            shapes.add((rows.shape, capacities))
            return super().fit(key, data, run)

    tagjax.evaluate(data, Recorder(), seeds=8)
    assert len(shapes) == 1
