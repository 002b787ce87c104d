"""The cache of embeddings: reuse, privacy, its bound, and failures."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tagjax import Dataset, Embedder, Encoder
from tagjax.embedding import cache as cache_module
from tagjax.embedding import embedder as embedder_module
from tagjax.embedding.cache import EmbeddingCache, compute_keys
from tests.embedding.reference import make_texts, write_model


def embed_and_count(embedder, texts):
    """Return the embeddings, and the number of texts that were not in the cache."""
    reports = [("", 0, 0)]
    embeddings = embedder.embed_items([""] * len(texts), texts, lambda *args: reports.append(args))
    _, done_count, total = reports[-1]
    assert done_count == total
    return embeddings, total


def make_entries(count, seed=0):
    keys = compute_keys(str(seed), list(map(str, range(count))))
    return keys, np.random.default_rng(seed).random((count, 64), np.float32)


def test_only_new_texts_are_embedded(embedder, directory):
    first, count = embed_and_count(embedder, ["w1 w2", "w3", "w3"])
    assert count == 2
    second, count = embed_and_count(Embedder.load(directory), ["w4", "<p>w3</p>", "w1  w2"])
    assert count == 1
    assert_array_equal(second[1:], first[[1, 0]])


def test_other_weights_or_truncation_do_not_reuse_entries(embedder, directory):
    embed_and_count(embedder, ["w1 w2 w3"])
    assert embed_and_count(Embedder.load(directory, max_item_tokens=3), ["w1 w2 w3"])[1] == 1
    write_model(directory, seed=1)
    assert embed_and_count(Embedder.load(directory), ["w1 w2 w3"])[1] == 1


def test_interrupted_run_keeps_its_finished_chunks(embedder, monkeypatch):
    monkeypatch.setattr(embedder_module, "_TEXTS_PER_CHUNK", 4)
    texts = [f"w{index}" for index in range(10)]

    def interrupt(task, done_count, total):
        if done_count > 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        embedder.embed_items([""] * 10, texts, interrupt)
    embeddings, count = embed_and_count(embedder, texts)
    assert count == 6
    assert_allclose(embeddings, embedder.embed(texts), atol=1e-5)


@pytest.mark.skipif(os.name != "posix", reason="checks POSIX permissions")
def test_cache_is_private_and_holds_no_text(embedder, directory, tmp_path):
    embed_and_count(embedder, ["confidential w1"])
    cache_directory = tmp_path / "cache/embeddings"
    (path,) = cache_directory.iterdir()
    assert cache_directory.stat().st_mode & 0o077 == 0
    assert b"confidential" not in path.read_bytes()
    cache_directory.chmod(0o777)
    assert embed_and_count(Embedder.load(directory), ["confidential w1"])[1] == 1


def test_training_items_and_large_queries_are_cached_but_small_queries_are_not(embedder):
    data = Dataset.from_lists([["a"], ["b"]], texts=["w1 w2", "w1 w3"])
    encoder, _ = Encoder.fit(data, ["text"], embedder=embedder)
    queries = Dataset.from_lists([[]] * 200, texts=make_texts(200))
    encoder.encode(queries.take(np.arange(3)))
    assert embed_and_count(embedder, [*data.texts, *queries.texts[:3]])[1] == 3
    encoder.encode(queries)
    assert embed_and_count(embedder, queries.texts)[1] == 0


def test_oldest_entries_are_evicted(tmp_path):
    cache = EmbeddingCache(tmp_path / "cache.sqlite", max_bytes=300_000)
    for seed in range(12):
        cache.write(*make_entries(300, seed))
    assert cache.path.stat().st_size < 1.5 * cache.max_bytes
    output = np.zeros((300, 64), np.float32)
    assert not cache.read(make_entries(300, 0)[0], output).any()
    keys, vectors = make_entries(300, 11)
    assert cache.read(keys, output).all()
    assert_array_equal(output, vectors)


def test_concurrent_connections_lose_no_entry(tmp_path):
    def write_and_read(seed):
        cache, (keys, vectors) = EmbeddingCache(tmp_path / "cache.sqlite"), make_entries(600, seed)
        cache.write(keys, vectors)
        output = np.zeros_like(vectors)
        cache.read(keys, output)
        assert_array_equal(output, vectors)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_and_read, [0, 1, 2, 0, 1, 2]))


def test_corrupt_file_is_replaced(tmp_path):
    cache, (keys, vectors) = EmbeddingCache(tmp_path / "cache.sqlite"), make_entries(3)
    cache.path.write_bytes(b"not a database" * 100)
    assert not cache.read(keys, np.zeros_like(vectors)).any()
    cache.write(keys, vectors)
    assert cache.read(keys, np.zeros_like(vectors)).all()


def test_locked_cache_is_skipped_with_one_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(cache_module, "_LOCK_TIMEOUT_SECONDS", 0)
    cache, (keys, vectors) = EmbeddingCache(tmp_path / "cache.sqlite"), make_entries(3)
    cache.write(keys, vectors)
    with closing(sqlite3.connect(cache.path)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        assert not cache.read(keys, np.zeros_like(vectors)).any()
        cache.write(keys, vectors)
    assert caplog.text.count("is skipped: database is locked") == 1
    assert cache.read(keys, np.zeros_like(vectors)).all()
