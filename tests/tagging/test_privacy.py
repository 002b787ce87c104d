"""A model file holds no readable text, and explanations take their words from the query."""

import json
import re
import zipfile

import pytest

import tagjax
from tagjax import Dataset
from tagjax.data.item_ids import is_plain_key, redact_ids
from tests.stored.make_format1 import DIRECTORY

TITLES = [
    *("The batter for the pancakes", "The thin batter"),
    *("Swordfish 4111111111111111", "Loose chain, flat tyre", "New tyre and chain"),
]
TAGS = [["cooking"], ["cooking"], ["private"], ["bike"], ["bike"]]


@pytest.fixture(scope="module")
def tagger():
    ids = [f"user{index}@example.org" for index in range(len(TITLES))]
    return tagjax.train(Dataset.from_lists(TAGS, ids, titles=TITLES))


def test_model_file_contains_no_training_word_or_address(tagger, tmp_path):
    tagger.save(tmp_path / "m")
    content = (tmp_path / "m").read_bytes().lower()
    for word in (b"batter", b"pancak", b"swordf", b"41111111", b"example.org", b"loose"):
        assert word not in content
    assert tagjax.load(tmp_path / "m").suggest(title="pancakes").tags[0] == "cooking"


def test_format1_model_loses_its_words_when_saved_again(tmp_path):
    with zipfile.ZipFile(DIRECTORY / "blend-text.model") as archive:
        encoder = json.loads(archive.read("header.json"))["encoder"]
    names = " ".join(encoder["tags"] + encoder["labels"])
    words = [word for word in encoder["words"] if len(word) > 5 and word not in names]
    tagjax.load(DIRECTORY / "blend-text.model").save(tmp_path / "m")
    assert words and not re.search("|".join(words).encode(), (tmp_path / "m").read_bytes())


def test_readable_ids_of_a_loaded_model_are_not_saved(tagger, tmp_path):
    readable_ids = json.dumps([f"user{index}@example.org" for index in range(4)]).encode()
    tagjax.Tagger(tagger.fitted, tagger.encoder, item_ids_json=readable_ids).save(tmp_path / "m")
    assert json.loads(tagjax.load(tmp_path / "m").item_ids_json) == ["1", "2", "3", "4"]


def test_explanation_cites_query_words_without_stop_words(tagger):
    reasons = tagger.suggest(title="The battery", k=1, explain=True).because["cooking"]
    assert [name for kind, name, _ in reasons if kind == "word"] == ["battery"]
    assert {name for kind, name, _ in reasons if kind == "item"} == {"1", "2"}


def test_each_item_is_explained_with_its_own_words(tagger):
    items = Dataset.from_lists([[]] * 3, titles=["Chains", "", "chain"], texts=["", "tyres", ""])
    results = tagger.suggest_all(items, k=1, explain=True)
    assert [result.because["bike"][0].name for result in results] == ["chains", "tyres", "chain"]


@pytest.mark.parametrize(
    ("item_id", "expected"),
    [
        *((key, True) for key in ("17", "a", "post-17", "B07XJ8C8F5", "cooking:123", "#4")),
        ("123e4567-e89b-12d3-a456-426614174000", True),
        *((text, False) for text in ("a1@example.org", "Room 101", "john.smith", "北京", "")),
        *((text, False) for text in ("notes/2026.md", "my-secret-plan-2026", "+4915112345678")),
    ],
)
def test_is_plain_key(item_id, expected):
    assert is_plain_key(item_id) == expected


def test_position_cannot_be_mistaken_for_a_kept_id():
    assert redact_ids(["3", "7", "a b"], [1, 2, 3]) == ["3", "7", "#3"]
    assert redact_ids(["3", "c d", "a b"], [1, 2, 3]) == ["1", "2", "3"]
