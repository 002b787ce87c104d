"""A vocabulary through training, suggestion, evaluation and the command line."""

import csv
import json
from dataclasses import dataclass

import numpy as np
import pytest

import tagjax
from tagjax import Dataset, TagjaxError
from tagjax.evaluation.experiment.definition import load_experiment
from tagjax.evaluation.queries import Split
from tagjax.models import Model
from tagjax.ops import to_dense
from tagjax.tagging.encoder_options import EncoderOptions
from tagjax.tagging.results import Reason, Result, Suggestion

VOCABULARY = {
    "x:1": {"en": ["bread", "loaf"], "de": "Brot"},
    "x:2": {"en": "yeast", "de": "Hefe"},
    "x:3": {"en": "Child, Julia"},
    "x:4": {"en": "stock", "de": "Brühe"},
    "x:5": {"en": "stock", "de": "Aktie"},
}
ITEMS = Dataset.from_lists([["x:1", "Brot", "Hefe"], ["<x:1>", "inbox"], ["LOAF", "stock"]])


@dataclass(frozen=True, kw_only=True)
class MentionCounts(Model):
    inputs = ("text",)
    suggests_unused_tags = True

    def fit(self, key, data, run):
        return {"scale": np.ones(data.n_tags, np.float32)}, {}

    def score(self, params, batch):
        return to_dense(batch.mentions, len(params["scale"])) * params["scale"]

    def thresholds(self, params, precision=0.75):
        return np.array([0.5, 0.5])


@pytest.fixture
def vocabulary_path(write):
    return write("vocabulary.json", json.dumps(VOCABULARY))


def test_training_tags_are_matched_by_id_or_label_and_others_are_counted(caplog):
    tagger = tagjax.train(ITEMS, "popularity", vocabulary=VOCABULARY)
    actual = [(s.tag, s.name, s.score) for s in tagger.suggest(language="de-AT")]
    assert actual == [("x:1", "Brot", 1), ("x:2", "Hefe", pytest.approx(1 / 3))]
    assert tagger.encoder.tag_names == ["x:1", "x:2"]
    assert tagger.suggest("Brot").tags == ["x:2"]
    assert caplog.text.count("1 tag outside the vocabulary, in 1 of 7 item-tag pairs") == 1
    assert "several vocabulary entries" in caplog.text


@pytest.mark.parametrize("data", [None, Dataset.from_lists([[]], texts=["unrelated"])])
def test_entry_without_examples_is_suggested_from_a_mention_alone(data):
    result = tagjax.train(data, MentionCounts, vocabulary=VOCABULARY).suggest(text="Aktien", k=1)
    assert (result.tags, result[0].name, result.basis) == (["x:5"], "stock", ["text"])


def test_entry_without_examples_is_not_a_popular_tag():
    items = Dataset.from_lists([["bread", "yeast"], ["bread"]], texts=["a", "b"])
    tagger = tagjax.train(items, MentionCounts, vocabulary=VOCABULARY)
    assert tagger.suggest(text="unrelated").tags == ["x:1", "x:2"]


def test_stored_label_index_finds_the_same_mentions(monkeypatch):
    monkeypatch.setattr("tagjax.data.encoder._MIN_STORED_INDEX_TAGS", 1)
    encoder, _ = tagjax.Encoder.fit(ITEMS, ["text"], tagjax.read_vocabulary(VOCABULARY))
    stored = encoder.to_stored()
    monkeypatch.setattr("tagjax.data.tag_lookup.MentionFinder", None)
    restored = tagjax.Encoder.from_stored(*stored, encoder.popularity)
    query = Dataset.from_lists([[]], texts=["Aktien by Child, Julia"])
    assert restored.encode(query).mentions.toarray().tolist() == [[0, 0, 1, 0, 0.5]]


def test_cleaning_lists_exclude_entries_without_examples():
    data = tagjax.clean(ITEMS, stop_tags=["Aktie"], evidence_only=["inbox", "x:3"])
    encoder, encoded = tagjax.Encoder.fit(data, ["tags"], tagjax.read_vocabulary(VOCABULARY))
    assert encoder.tag_names == ["x:1", "x:2", "inbox", "x:3", "x:4", "x:5"]
    assert encoded.items_per_tag.tolist() == [3, 1, 1, 0, 0, 0]
    assert np.isfinite(encoder.popularity).tolist() == [True, True, False, False, True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to train on"),
        ({"vocabulary": VOCABULARY, "model": "ease"}, "only tags that have examples"),
        ({"vocabulary": VOCABULARY, "language": "German"}, "ISO 639"),
        ({"vocabulary": []}, "has no tags"),
    ],
)
def test_invalid_training_arguments_are_refused(arguments, message):
    with pytest.raises(TagjaxError, match=message):
        tagjax.train(**arguments)


@pytest.mark.parametrize("header", ["tags", "Fach", "category"])
def test_vocabulary_identifies_the_tag_column_and_its_separator(write, header):
    path = write("items.csv", f'title,{header}\nA,"Child, Julia"\nB,bread\nC,"Child, Julia"\n')
    tagger = tagjax.train(path, "popularity", vocabulary=VOCABULARY)
    assert tagger.suggest().tags == ["x:3", "x:1"]


def test_command_line_shows_ids_and_names(cli, write, vocabulary_path, tmp_path):
    items = write("items.csv", "title,tags\nA,bread;yeast\nB,Brot\nC,\n")
    model, output = tmp_path / "m.tagjax", tmp_path / "out.csv"
    options = ["--vocabulary", vocabulary_path, "--language", "de", "--model", "popularity"]
    assert "Without an example: 3 of" in cli("train", items, "-o", model, *options).stdout
    vocabulary_path.unlink()

    assert cli("suggest", model).stdout.split()[:5] == ["tag", "name", "score", "x:1", "Brot"]
    result = json.loads(cli("suggest", model, "--json", "--language", "en").stdout)
    assert result["suggestions"][0] == {"tag": "x:1", "name": "bread", "score": 1}
    assert "3 items" in cli("suggest", model, "--input", items, "-o", output).stderr
    rows = list(csv.DictReader(output.read_text("utf-8-sig").splitlines()))
    assert (rows[1]["tag_1"], rows[1]["name_1"]) == ("x:2", "Hefe")
    error = cli("suggest", model, "--language", "fr", status=2).stderr
    assert "no labels in the language 'fr'. Choose from: de, en." in error


def test_apply_writes_ids_and_lists_names(cli, write, tmp_path, monkeypatch):
    tagger = tagjax.train(None, MentionCounts, vocabulary=VOCABULARY)
    monkeypatch.setattr(tagjax, "load", lambda *_: tagger)
    items, output = write("items.csv", "id,text,tags\na,Hefe,\n"), tmp_path / "out.csv"
    listing = cli("apply", "m.tagjax", items, "-o", output).stdout
    assert listing.split() == ["id", "tag", "score", "name", "a", "x:2", "1.00", "yeast"]
    assert output.read_text() == "id,text,tags\na,Hefe,x:2\n"


def test_explanation_has_the_id_and_name_of_a_tag():
    because = {"x:2": [Reason("tag", "x:1", 1), Reason("item", "x:1", 2)]}
    suggestion = Suggestion("x:2", 0.5).with_name("yeast")
    result = Result(None, None, ["tags"], [suggestion], [], because, {"x:1": "bread"})
    assert suggestion == ("x:2", 0.5)
    assert result.to_dict()["suggestions"][0]["because"] == [
        {"tag": "x:1", "name": "bread", "weight": 1},
        {"item": "x:1", "weight": 2},
    ]


def test_models_with_and_without_unused_entries_have_the_same_hidden_tags():
    rng = np.random.default_rng(0)
    tags = [[f"t{i}" for i in rng.choice(300, 5, replace=False)] for _ in range(50)]
    options = EncoderOptions.resolve([f"t{i}" for i in rng.permutation(250)], None, None)
    split = Split.create(options.match_tags(Dataset.from_lists(tags)), 0, False, options=options)
    used, complete = split.encode((), False), split.encode((), True)
    tag_count = used.train.n_tags
    assert tag_count < complete.train.n_tags == 250
    assert (used.test.hidden[:, :tag_count] != complete.test.hidden[:, :tag_count]).nnz == 0
    assert used.test.hidden.nnz == complete.test.hidden.nnz


def test_evaluation_commands_drop_tags_outside_the_vocabulary(cli, write):
    rows = "".join(f"item {i},bread;yeast;other{i}\n" for i in range(30))
    items = write("items.csv", "title,tags\n" + rows)
    option = ("--vocabulary", write("tags.txt", "bread\nyeast\n"))
    output = cli("evaluate", items, "--model", "popularity", "--cold", "--format", "csv", *option)
    assert float(next(csv.DictReader(output.stdout.splitlines()))["recall@5"]) == 1

    experiment = write("e.toml", 'data = ["items.csv"]\ncold = true\n[models.popularity]\n')
    plain, restricted = (
        load_experiment(experiment),
        load_experiment(experiment, vocabulary=option[1]),
    )
    assert restricted.sources[0].data.tag_names == ["bread", "yeast"]
    assert plain.cells[0].fingerprint != restricted.cells[0].fingerprint
