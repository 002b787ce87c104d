"""Files written by commit 45a7210 give the answers that they gave then."""

import json
import shutil

import numpy as np
import pytest

import tagjax
from tests.stored.make_format1 import DIRECTORY, compute_answers, select_fields

EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())


def assert_same_results(actual_results, expected_results):
    for actual, expected in zip(actual_results, expected_results, strict=True):
        for key in ("id", "label", "basis"):
            assert actual[key] == expected[key]
        actual_scores = {entry["tag"]: entry["score"] for entry in actual["suggestions"]}
        expected_scores = {entry["tag"]: entry["score"] for entry in expected["suggestions"]}
        assert actual_scores == pytest.approx(expected_scores, rel=5e-3, abs=1e-3), expected["id"]


def assert_same_answers(tagger, queries, expected):
    actual = compute_answers(tagger, queries)
    assert_same_results(actual["top5"], expected["top5"])
    assert_same_results(actual["top24"], expected["top24"])
    assert actual["thresholds"] == expected["thresholds"]


@pytest.mark.parametrize("name", EXPECTED["taggers"])
def test_tagger_gives_recorded_suggestions(name):
    expected = EXPECTED["taggers"][name]
    tagger = tagjax.load(DIRECTORY / f"{name}.model")
    assert_same_answers(tagger, select_fields(EXPECTED["queries"], expected["fields"]), expected)


@pytest.mark.parametrize("name", ["blend-all", "clare-all", "tr-aae"])
def test_migrated_tagger_survives_saving(name, tmp_path):
    expected = EXPECTED["taggers"][name]
    tagjax.load(DIRECTORY / f"{name}.model").save(tmp_path / "migrated.tagjax")
    tagger = tagjax.load(tmp_path / "migrated.tagjax")
    assert_same_answers(tagger, select_fields(EXPECTED["queries"], expected["fields"]), expected)


@pytest.mark.parametrize("name", EXPECTED["checkpoints"])
def test_checkpoint_resumes_to_recorded_suggestions(name, tmp_path):
    expected = EXPECTED["checkpoints"][name]
    directory = shutil.copytree(DIRECTORY / f"{name}.checkpoints", tmp_path / "checkpoints")
    reports = []
    run = tagjax.Run(
        checkpoints=tagjax.Checkpoints(directory, resume=True), progress=reports.append
    )
    items = select_fields(EXPECTED["items"], ())
    tagger = tagjax.train(items, expected["model"], run=run, **expected["settings"])
    assert reports[0].done > 1
    assert_same_answers(tagger, select_fields(EXPECTED["queries"], ()), expected)


@pytest.mark.parametrize("name", EXPECTED["learners"])
def test_learner_gives_recorded_predictions(name):
    expected = EXPECTED["learners"][name]
    predictor = tagjax.distributions.load(DIRECTORY / f"learner-{name}.model")
    actual = predictor.predict(expected["features"])
    np.testing.assert_allclose(actual, expected["predictions"], atol=1e-4)


@pytest.mark.parametrize("name", EXPECTED["policies"])
def test_recommender_gives_recorded_lists(name):
    recommender = tagjax.interactive.Recommender.load(DIRECTORY / f"policy-{name}.model")
    for user, expected in EXPECTED["policies"][name].items():
        assert recommender.recommend(user, 4) == expected
