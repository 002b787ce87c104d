import json
from dataclasses import dataclass

import numpy as np
import pytest

import tagjax
from tagjax import Dataset, TagjaxError
from tagjax.evaluation.partition import partition
from tagjax.models import Model
from tests.support import SETTINGS


@dataclass(frozen=True, kw_only=True)
class Planted(Model):
    """Co-occurrence counts times `signal`, plus noise. `noise_seed` affects no expected metric."""

    signal: float = 0.0
    noise_seed: int = 0

    space = {"noise_seed": (0, 1, 2), "signal": (0.0, 1.0)}  # noqa: RUF012

    def fit(self, key, data, run):
        counts = (data.tags.T @ data.tags).toarray()
        noise = np.random.default_rng(self.noise_seed).random(counts.shape, np.float32)
        return {"weights": self.signal * counts + noise}, {}

    def score(self, params, batch):
        return tagjax.ops.matmul(batch.tags, params["weights"])


def list_trial_settings(tuning):
    return [tuple(settings.values()) for settings, _ in tuning.trials]


def test_tune_finds_a_real_gain_and_tries_each_value_once(topics):
    tuning = tagjax.tune(topics, Planted())
    assert tuning.improved and tuning.model.signal == 1
    assert len(tuning.trials) == 4 and {seed for seed, _ in list_trial_settings(tuning)} == {
        0,
        1,
        2,
    }
    assert len(tagjax.tune(topics, Planted(), budget=2).trials) == 2


def test_tune_keeps_the_defaults_when_gains_are_noise():
    rng = np.random.default_rng(0)
    data = Dataset.from_lists([list(map(str, rng.choice(32, 5, False))) for _ in range(400)])
    tuning = tagjax.tune(data, Planted(), space={"noise_seed": range(10)})
    scores = [metrics["objective"] for _, metrics in tuning.trials]
    assert len(scores) == 10 and max(scores) > scores[0]
    assert not tuning.improved and tuning.model == Planted()


def test_tune_maximizes_the_given_metric(topics):
    space = {"signal": [1.0, 0.0]}
    by_name = tagjax.tune(topics, Planted(), space=space, metric="map@5")
    assert by_name.settings == {"signal": 1}
    assert by_name.trials[0][1]["objective"] == pytest.approx(by_name.trials[0][1]["map@5"])
    misses = tagjax.tune(topics, Planted(signal=1), space=space, metric=lambda r: ~r.hits.any(1))
    assert misses.settings == {"signal": 0}


def test_tune_skips_a_diverged_trial(topics):
    tuning = tagjax.tune(topics, Planted(), space={"signal": [0, float("nan"), 1]})
    assert tuning.trials[1][1] == {} and tuning.settings == {"signal": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": {"signl": [1]}}, "Did you mean 'signal'"),
        ({"space": {"signal": 1}}, "list of values"),
        ({"space": {"signal": [1]}, "settings": {"signal": 2}}, "both fixed and"),
        ({"metric": "ndgc@5"}, "Did you mean 'ndcg'"),
        ({"metric": "accuracy"}, "needs labels"),
    ],
)
def test_invalid_arguments_are_rejected(topics, arguments, message):
    with pytest.raises(TagjaxError, match=message):
        tagjax.tune(topics, Planted(), **arguments)


def test_tune_starts_from_the_setting_that_the_model_selects(topics):
    tagger = tagjax.train(partition(topics, 0)[0], "ease")
    settings, metrics = tagjax.tune(topics, "ease", budget=1).trials[0]
    assert settings["penalty"] == tagger.model.penalty
    assert metrics["ndcg@5"] == tagger.quality.model["ndcg@5"]


def test_tune_does_not_search_fixed_or_preset_settings(topics):
    tuning = tagjax.tune(topics, "ease", budget=2, settings={"preset": "plain"})
    assert list(tuning.settings) == ["penalty"] and tuning.model.length_weight == 0
    assert list(tagjax.tune(topics, Planted, settings={"noise_seed": 2}).settings) == ["signal"]


def test_tune_never_uses_the_test_items(topics):
    is_test = np.isin(topics.ids, partition(topics, 0)[1].ids)
    tags = [["junk", "more"] if is_test[row] else topics.get_tags(row) for row in range(400)]
    corrupted = Dataset.from_lists(tags, texts=topics.texts, labels=topics.labels)
    expected = tagjax.tune(topics, "ease", budget=2).trials
    assert tagjax.tune(corrupted, "ease", budget=2).trials == expected


def test_tuned_evaluation_equals_evaluation_with_the_tuned_settings(topics):
    tuned = tagjax.evaluate(topics, Planted(), tune=3)["Planted"]
    fixed = tagjax.evaluate(topics, tagjax.tune(topics, Planted(), budget=3).model)["Planted"]
    assert tuned["splits"][0]["settings"] == fixed["splits"][0]["settings"]
    assert tuned["curves"] == fixed["curves"] and tuned["recall@5"] == 1


def test_evaluate_tunes_inside_each_split(topics):
    settings = {"mult-dae": SETTINGS["mult-dae"] | {"epochs": 3, "refit": False}}
    reports = []
    models, run = ["mult-dae", "ease"], tagjax.Run(reports.append)
    actual = tagjax.evaluate(topics, models, settings=settings, tune=2, run=run)
    assert sum(report.task == "tuning" for report in reports) == 4
    assert actual["mult-dae"]["splits"][0]["settings"]["learning_rate"] == 1e-2
    assert [actual[name]["splits"][0]["trained_on_all"] for name in models] == [False, True]


def test_tune_command_takes_a_space_and_a_metric(cli):
    options = ["--model", "ease", "--space", "penalty=5, 1e6", "--metric", "ndcg@3", "--json"]
    result = json.loads(cli("tune", "sample", *options).stdout)
    assert [trial["settings"]["penalty"] for trial in result["trials"][1:]] == [5, 1e6]
    assert result["settings"]["penalty"] < 1e6
