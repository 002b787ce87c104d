import pytest

from tagjax import Embedder
from tests.embedding.reference import write_model


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TAGJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TAGJAX_EMBEDDER", raising=False)


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "tiny"


@pytest.fixture
def tensors(directory):
    return write_model(directory)


@pytest.fixture
def embedder(directory, tensors):
    return Embedder.load(directory)
