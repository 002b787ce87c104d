"""A model file and its embedder: locations, checksums, and when the hub is contacted."""

import shutil
from fnmatch import fnmatch

import huggingface_hub
import pytest

import tagjax
from tagjax import Dataset, Embedder, TagjaxError
from tagjax.embedding.restore import restore_embedder
from tests.embedding.reference import make_texts, update_json, write_model

REVISION = "0123456789" * 4


@pytest.fixture
def data():
    return Dataset.from_lists([[f"w{row % 3}"] for row in range(12)], texts=make_texts(12))


@pytest.fixture
def downloads(directory, tensors, tmp_path, monkeypatch):
    """Replace the hub by `directory`, and list the (revision, patterns) of each request."""
    requests = []
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))

    def copy_snapshot(repository, revision, allow_patterns, **options):
        requests.append((revision, allow_patterns))
        if repository != "sentence-transformers/tiny-model":
            raise OSError("404 Client Error.\nMore details.")
        root = tmp_path / "hub/models--sentence-transformers--tiny-model"
        snapshot = root / "snapshots" / REVISION
        (snapshot / "1_Pooling").mkdir(parents=True, exist_ok=True)
        for path in directory.rglob("*.*"):
            if any(fnmatch(path.name, pattern) for pattern in allow_patterns):
                shutil.copy(path, snapshot / path.relative_to(directory))
        (root / "refs").mkdir(exist_ok=True)
        (root / "refs/main").write_text(REVISION)
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", copy_snapshot)
    return requests


def test_model_file_finds_and_verifies_its_embedder(
    data, directory, tensors, tmp_path, cli, monkeypatch
):
    path, moved = tmp_path / "model.tagjax", tmp_path / "moved"
    tagger = tagjax.train(data, "knn", embedder=Embedder.load(directory, max_item_tokens=4))
    tagger.save(path)
    expected = tagger.suggest(text="w1 w2 w3 w4")
    assert tagjax.load(path).suggest(text="w1 w2 w3 w4") == expected

    directory.rename(moved)
    error = cli("suggest", path, "--text", "w1", status=2).stderr
    assert f"needs the embedder {directory}, but there is no such directory" in error
    assert tagjax.load(path, moved).suggest(text="w1 w2 w3 w4") == expected
    assert "w0" in cli("suggest", path, "--text", "w1", "--embedder", moved).stdout

    write_model(directory, seed=1)
    with pytest.raises(TagjaxError, match=f"checksum was {tagger.encoder.embedder.checksum[:12]}"):
        tagjax.load(path)
    monkeypatch.setenv("TAGJAX_EMBEDDER", str(moved))
    assert tagjax.load(path).encoder.embedder.name == str(moved)


def test_checksum_covers_configuration_but_not_other_files(embedder, directory):
    (directory / "README.md").write_text("A note.")
    assert Embedder.load(directory).checksum == embedder.checksum
    update_json(directory / "1_Pooling/config.json", pooling_mode="cls")
    assert Embedder.load(directory).checksum != embedder.checksum


def test_hub_is_contacted_only_for_a_named_model_that_is_not_cached(downloads, tmp_path):
    stored = Embedder.load("tiny-model").to_stored()
    assert (stored["name"], stored["revision"]) == ("sentence-transformers/tiny-model", REVISION)
    downloads.clear()
    Embedder.load("sentence-transformers/tiny-model")
    restore_embedder(stored)
    shutil.rmtree(tmp_path / "hub")
    with pytest.raises(TagjaxError, match=r"not in the Hugging Face cache.*name to download it"):
        restore_embedder(stored)
    with pytest.raises(TagjaxError, match="there is no such directory"):
        Embedder.load("./models/tiny-model")
    assert downloads == []

    assert restore_embedder(stored, "tiny-model").checksum == stored["checksum"]
    assert {revision for revision, _ in downloads} == {REVISION}


def test_unsupported_hub_model_is_refused_before_its_weights_are_fetched(downloads, directory):
    update_json(directory / "config.json", model_type="qwen3")
    with pytest.raises(TagjaxError, match="model_type is 'qwen3'"):
        Embedder.load("tiny-model")
    assert downloads == [(None, ["*.json"])]


def test_failed_download_names_the_model_and_the_cause(downloads):
    with pytest.raises(TagjaxError, match=r"transformers/typo could not be downloaded.*404"):
        Embedder.load("typo")


def test_embedder_is_refused_without_text_or_a_model_that_uses_it(data, embedder):
    with pytest.raises(TagjaxError, match="ease cannot use an embedder; blend, knn and clare can"):
        tagjax.train(data, "ease", embedder=embedder)
    with pytest.raises(TagjaxError, match="An embedder needs text"):
        tagjax.train(Dataset.from_lists([["a", "b"]] * 5), "knn", embedder=embedder)
