"""The learn endpoint. One test runs blend's learning; the others replace it by a counter."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

import tagjax
from tagjax.core.compilation import record_compilations
from tagjax.data.vocabulary import TagVocabulary, VocabularyEntry
from tagjax.server.app import create_app
from tagjax.server.compiled_tagger import CompiledTagger
from tagjax.server.schemas import IndexedDocument
from tagjax.server.translation import convert_examples
from tests.stored.make_format1 import DIRECTORY

LEARN, SUGGEST = "/v1/projects/model/learn", "/v1/projects/model/suggest"


def create_client(path):
    return TestClient(create_app(path, learn=True), base_url="http://localhost")


def make_documents(*texts):
    return [{"text": text, "subjects": [{"uri": "music-0"}]} for text in texts]


def record_texts(tagger, data):
    """Stands in for `learn`: the texts are appended to a field that the model file stores."""
    texts = tagger.columns.get("learned", []) + list(data.texts)
    return replace(tagger, columns={"learned": texts})


@pytest.fixture
def path(tmp_path):
    return (DIRECTORY / "popularity.model").copy(tmp_path / "model.tagjax")


@pytest.fixture
def client(path, monkeypatch):
    monkeypatch.setattr("tagjax.server.project.check_learnable", lambda _: None)
    monkeypatch.setattr("tagjax.server.project.learn", record_texts)
    with create_client(path) as client:
        yield client


def test_learned_tag_is_on_disk_and_suggested_when_confirmed(tmp_path, monkeypatch):
    for name in ("compile_all", "compile_essential", "compile_remaining"):  # saves six programs
        monkeypatch.setattr(CompiledTagger, name, lambda *_: None)
    path = tmp_path / "model.tagjax"
    tagjax.train(tagjax.Dataset.from_lists([["bread"], ["music"]], texts=["dough", "song"])).save(
        path
    )
    with create_client(path) as client:
        subjects = [{"uri": "http://example.org/1", "label": "kombucha"}]
        response = client.post(LEARN, json=[{"text": "fermented tea", "subjects": subjects}])
        assert (response.status_code, response.content) == (204, b"")
        results = client.post(SUGGEST, data={"text": "fermented tea"}).json()["results"]
        assert results[0]["label"] == "kombucha"
        assert client.get("/v1/vocabs").json()["vocabs"][0]["size"] == 3
        assert "kombucha" in tagjax.load(path).encoder.tag_names


def test_model_of_another_shape_is_compiled_before_it_answers(client, monkeypatch):
    other = tagjax.train(tagjax.Dataset.from_lists([["a", "b"], ["a"]]), "popularity")
    monkeypatch.setattr("tagjax.server.project.learn", lambda *_: other)
    monkeypatch.setattr(CompiledTagger, "compile_remaining", lambda *_: None)
    client.post(LEARN, json=make_documents("a"))
    with record_compilations() as log:
        response = client.post(f"{SUGGEST}-batch", json={"documents": [{"text": "a"}] * 5})
        client.post(LEARN, json=make_documents("the same shape"))
    assert [entry["results"][0]["uri"] for entry in response.json()] == ["a"] * 5
    assert log.programs == []


def test_concurrent_calls_lose_nothing(client, path):
    def learn_text(text):
        assert client.post(LEARN, json=make_documents(text)).status_code == 204
        assert text in tagjax.load(path).columns["learned"]

    texts = [f"text {index}" for index in range(24)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(learn_text, texts))
    assert sorted(tagjax.load(path).columns["learned"]) == sorted(texts)


def test_suggestions_continue_and_the_file_is_unchanged_while_learning(client, path, monkeypatch):
    is_learning, may_continue, original = threading.Event(), threading.Event(), path.read_bytes()

    def learn_slowly(tagger, data):
        is_learning.set()
        may_continue.wait(60)
        return record_texts(tagger, data)

    monkeypatch.setattr("tagjax.server.project.learn", learn_slowly)
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(client.post, LEARN, json=make_documents("from the server"))
        assert is_learning.wait(60)
        assert client.post(SUGGEST, data={"text": "a"}).json()["results"]
        assert not learning.done() and path.read_bytes() == original
        # Another process replaces the file meanwhile.
        replace(tagjax.load(path), columns={"learned": ["from a command"]}).save(path)
        may_continue.set()
    assert learning.result().status_code == 204
    assert tagjax.load(path).columns["learned"] == ["from a command", "from the server"]


def test_failed_save_gets_503_and_changes_nothing(client, path):
    path.chmod(0o444)
    response = client.post(LEARN, json=make_documents("lost"))
    assert response.status_code == 503 and "read-only" in response.json()["detail"]
    path.chmod(0o644)
    client.post(LEARN, json=make_documents("kept"))
    assert tagjax.load(path).columns["learned"] == ["kept"]


def test_incomplete_documents_are_skipped(client, path):
    original = path.read_bytes()
    documents = [{"text": "a"}, {"subjects": [{"uri": "a"}]}, {"text": "a", "subjects": []}]
    assert client.post(LEARN, json=documents).status_code == 204
    assert client.post(LEARN, json=[{"text": "a", "subjects": [{}]}]).status_code == 400
    assert client.post(LEARN, json=[{}] * 1_001).status_code == 400
    assert path.read_bytes() == original


def test_model_that_cannot_learn_gets_503(path):
    response = create_client(path).post(LEARN, json=make_documents("a"))
    assert response.status_code == 503 and "only blend can" in response.json()["detail"]


@pytest.mark.parametrize(
    ("model_tag", "has_vocabulary", "expected"),
    [
        ("bread", False, ["bread", "salt", "yeast"]),
        ("urn:bread", False, ["urn:bread", "urn:salt", "yeast"]),
        ("urn:bread", True, ["urn:bread"]),
    ],
)
def test_subjects_become_tags_of_the_models_kind(model_tag, has_vocabulary, expected):
    vocabulary = TagVocabulary.from_entries([VocabularyEntry(model_tag)])
    data = tagjax.Dataset.from_lists([[model_tag]])
    encoder, _ = tagjax.Encoder.fit(data, ["tags"], vocabulary if has_vocabulary else None)
    subjects = [{"uri": "urn:bread", "label": "Bread"}, {"uri": "urn:salt", "label": "salt"}]
    document = IndexedDocument(text="a", subjects=[*subjects, {"uri": "yeast"}])
    assert convert_examples(encoder, [document])[0].tags == expected
