"""Autoencoders that read text and features."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import tagjax
from tagjax import Dataset
from tagjax.models import TRAAE
from tagjax.models.content import drop_inputs, init_content_layers, project_content
from tagjax.ops.sparse import to_dense
from tests.models.test_contract import KEY, train_tagger
from tests.support import SETTINGS, TOPICS, make_topic_dataset


@pytest.mark.parametrize("name", ["tr-aae", "mult-dae", "mult-vae"])
def test_untagged_item_gets_the_tags_of_its_text(name):
    for topic in TOPICS:
        result = train_tagger(name).suggest(text=f"{topic}1 {topic}4 {topic}6")
        assert result.basis == ["text"]
        assert set(result.tags[:3]) == {f"{topic}1", f"{topic}4", f"{topic}6"}
        assert all(tag.startswith(topic) for tag in result.tags)


def test_untagged_item_gets_the_tags_of_features_at_any_scale():
    rng = np.random.default_rng(0)
    topics = make_topic_dataset()
    signal = 5 + np.eye(4)[np.arange(len(topics)) % 4] * 0.01
    noise, constant = rng.normal(size=(len(topics), 1)) * 1e4, np.ones((len(topics), 1))
    features = np.hstack([signal, noise, constant]).astype(np.float32)
    data = replace(topics, texts=None, features=features)
    tagger = tagjax.train(data, "mult-dae", refit=False, validation=0, **SETTINGS["mult-dae"])
    for index, topic in enumerate(TOPICS):
        assert all(tag.startswith(topic) for tag in tagger.suggest(features=features[index]).tags)


def test_paper_preset_reads_only_tags():
    assert TRAAE.preset("paper").inputs == ("tags",)


def test_dropped_inputs_leave_every_item_one_input():
    texts = ["alpha beta gamma delta epsilon zeta eta theta iota kappa", ""] * 500
    data = Dataset.from_lists([["a", "b"]] * len(texts), texts=texts)
    batch = tagjax.Encoder.fit(data, ("tags", "text"))[1].batch()
    dropped = jax.jit(drop_inputs)(KEY, batch)
    has_tags, has_words = (
        np.bincount(x.row, x.value, len(texts)) > 0 for x in (dropped.tags, dropped.words)
    )
    assert (has_tags | has_words).all()
    assert has_tags[::2].mean() == pytest.approx(0.85, abs=0.05)
    assert has_words[::2].mean() == pytest.approx(0.85, abs=0.05)


def test_projection_equals_dense_formula():
    rng = np.random.default_rng(0)
    features = rng.normal(3, 2, (20, 6)).astype(np.float32)
    data = replace(make_topic_dataset(20), features=features)
    batch = tagjax.Encoder.fit(data, ("tags", "text", "features"))[1].batch()
    params = init_content_layers(KEY, batch, 32, 7) | {"output_kernel": rng.normal(size=(128, 7))}
    standardized = (batch.features - batch.features.mean(0)) / batch.features.std(0) / 6**0.5
    words = to_dense(batch.words, batch.words.width)
    projections = words @ params["word_kernel"] + standardized @ params["feature_kernel"]
    expected = projections @ params["output_kernel"]
    np.testing.assert_allclose(project_content(params, batch), expected, atol=2e-3)
