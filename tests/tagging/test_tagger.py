import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import tagjax
from tagjax import Dataset, TagjaxError
from tagjax.core.compilation import record_compilations
from tests.support import SETTINGS

FIVE_TAGS = Dataset.from_lists([["a", "b", "c"], ["c", "Grunge"], ["c", "Smith, J"], ["Grunge"]])


@pytest.fixture(scope="module")
def tagger():
    return tagjax.train(FIVE_TAGS, "ease")


def test_suggest_excludes_the_given_tags(tagger):
    assert set(tagger.suggest(["a", "B ", "c"], k=10).tags) == {"Grunge", "Smith, J"}
    assert set(tagger.suggest("a, smith, j; c", k=10).tags) == {"Grunge", "b"}


def test_suggest_reports_an_unknown_tag_and_uses_the_others(tagger, caplog):
    result = tagger.suggest(["grunje", "a"])
    assert "'grunje'" in caplog.text and "'Grunge'" in caplog.text
    assert result.unknown_tags == ["grunje"]
    assert result.suggestions == tagger.suggest(["a"]).suggestions


def test_unknown_uri_has_no_nearest_tag(caplog):
    uris = [f"http://example.org/p{number}" for number in range(3)]
    tagjax.train(Dataset.from_lists([uris[:2]]), "popularity").suggest(uris[2:])
    assert "p2' is ignored." in caplog.text


def test_suggest_warns_and_falls_back_to_popularity_for_unknown_input(tagger, caplog):
    result = tagger.suggest(["zzz"], text="words", k=2)
    assert (result.basis, result.suggestions) == (["popularity"], [("c", 0.75), ("Grunge", 0.5)])
    assert "only popular tags" in caplog.text


@pytest.mark.parametrize(("min_score", "outcome"), [(0.7, "popular tags"), (0.8, "no suggestions")])
def test_fallback_warning_matches_the_results(tagger, caplog, min_score, outcome):
    list(tagger.suggest_all(Dataset.from_lists([[], [], ["a"]]), min_score=min_score))
    assert caplog.messages == [f"2 items had no input that ease knows, and got {outcome}."]
    tagger.suggest(min_score=min_score)
    assert outcome in caplog.messages[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"min_score": float("nan")}, "min_score must be a finite number"),
        ({"min_score": "0.5"}, "min_score must be a finite number"),
        ({"label": ["a"]}, "label must be a string"),
        ({"title": b"a"}, "title must be a string"),
        ({"tags": 5}, "tags must be a list"),
        ({"tags": b"a"}, "tags must be a list"),
        ({"tags": [["a", "b"]]}, "element of tags must be a string"),
        ({"k": 2.5}, "k must be an integer"),
        ({"features": ["x"]}, "features must be a list of numbers"),
        ({"features": [1e300]}, "NaN or infinity"),
    ],
)
def test_suggest_rejects_invalid_arguments(tagger, arguments, message):
    with pytest.raises(TagjaxError, match=message):
        tagger.suggest(**arguments)


def test_suggest_accepts_pandas_cell_values(tagger):
    assert tagger.suggest(np.nan, pd.NA, label=np.nan) == tagger.suggest()
    assert tagger.suggest(["a", None]) == tagger.suggest(np.array(["a"]))
    assert tagger.suggest(label=3).label == tagger.suggest(label=3.0).label == "3"


def test_suggest_all_keeps_the_order_with_a_partial_last_batch(tagger):
    tag_lists = [[name] for name in FIVE_TAGS.tag_names] * 101
    results = list(tagger.suggest_all(Dataset.from_lists(tag_lists)))
    assert [result.id for result in results] == [str(number) for number in range(1, 506)]
    expected = [tagger.suggest(tags).tags for tags in tag_lists[:5]]
    assert [result.tags for result in results] == expected * 101


def test_evidence_is_never_suggested_and_aliases_apply_to_queries(tmp_path):
    data = tagjax.clean(FIVE_TAGS, aliases={"b": "a"}, evidence_only=["C"])
    tagjax.train(data, "knn").save(tmp_path / "m")
    tagger = tagjax.load(tmp_path / "m")
    assert "c" not in tagger.suggest().tags + tagger.suggest(["a"]).tags
    assert tagger.suggest(["c"]).basis == ["tags"]
    assert tagger.suggest(["b"]) == tagger.suggest(["a"]) == tagger.suggest(["a", "b"])


def test_new_process_gives_the_same_scores(topics, tmp_path):
    tagger = tagjax.train(topics, "tr-aae", **SETTINGS["tr-aae"])
    tagger.save(tmp_path / "m")
    command = [sys.executable, "-m", "tagjax", "suggest", "m", "--tags", "code1", "--json"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(output) == tagger.suggest(["code1"]).to_dict()


def test_training_from_a_tagger_keeps_its_tag_ids_and_parameters(topics):
    initial = tagjax.train(topics, "tr-aae", **SETTINGS["tr-aae"])
    data = topics.keep_tags(np.array(topics.tag_names) != "bread0")
    actual = tagjax.train(data, params=initial, epochs=1, learning_rate=1e-9)
    assert actual.encoder.tag_names == initial.encoder.tag_names
    assert set(actual.suggest(["code1"], k=7).tags) == set(initial.suggest(["code1"], k=7).tags)


def test_forked_child_gets_an_error_instead_of_a_deadlock(tagger, tmp_path):
    tagger.save(tmp_path / "m")
    code = """
import os, signal, tagjax
tagger = tagjax.load("m")
if os.fork() == 0:
    signal.alarm(60)
    try:
        tagger.suggest(["a"])
    except tagjax.TagjaxError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    command = [sys.executable, "-c", code]
    assert b"forked" in subprocess.run(command, cwd=tmp_path, capture_output=True).stdout


def test_from_params_equals_the_trained_tagger(tagger):
    encoder, _ = tagjax.Encoder.fit(FIVE_TAGS, tagger.model.inputs)
    actual = tagjax.Tagger.from_params(tagger.model, tagger.params, encoder)
    for tags in (["a"], []):
        assert actual.suggest(tags) == tagger.suggest(tags)
    other_encoder, _ = tagjax.Encoder.fit(Dataset.from_lists([["a"]]), tagger.model.inputs)
    with pytest.raises(TagjaxError, match="params does not match ease"):
        tagjax.Tagger.from_params(tagger.model, tagger.params, other_encoder)


def test_bfloat16_params_are_saved_and_loaded(tagger, tmp_path):
    params = jax.tree.map(lambda array: np.asarray(array).astype(jnp.bfloat16), tagger.params)
    expected = tagjax.Tagger.from_params(tagger.model, params, tagger.encoder)
    expected.save(tmp_path / "m")
    actual = tagjax.load(tmp_path / "m")
    assert {leaf.dtype.name for leaf in jax.tree.leaves(actual.params)} == {"bfloat16"}
    assert actual.suggest(["a"]) == expected.suggest(["a"])


def test_train_load_and_suggest_compile_only_the_ranking_program(tmp_path):
    data = Dataset.from_lists([[f"tag{index}" for index in range(37)]])  # a width of its own
    with record_compilations() as log:
        tagjax.train(data, "popularity").save(tmp_path / "m")
        tagjax.load(tmp_path / "m").suggest(["tag1"], min_score=0.1)
    assert log.program_count == 1, log.programs
