from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

import tagjax
from tagjax import TagjaxError
from tagjax.data.encoder import Encoder
from tagjax.models import CLARE
from tagjax.models.clare import build_label_tag_graph
from tests.support import make_topic_dataset


@pytest.fixture(scope="module")
def tagger(topics):
    return tagjax.train(topics, "clare")


@pytest.mark.parametrize("max_features", [40, 4000])
def test_zero_alpha_matches_sklearn_ridge_on_rows_with_each_target(max_features):
    data = make_topic_dataset(200)
    tagged, labelled = np.arange(200) % 3 > 0, np.arange(200) % 5 > 0
    tags = sparse.csr_array(data.tags.toarray() * tagged[:, None])
    _, encoded = Encoder.fit(
        replace(data, tags=tags, labels=np.where(labelled, data.labels, "")), ["text"]
    )
    model = CLARE(alpha=0, beta=0.5, max_features=max_features)
    params, _ = model.fit(jax.random.key(0), encoded)
    x = encoded.words.toarray()[:, params["layout"]["word_rows"] >= 0]
    batch = jax.device_put(replace(encoded, label=None).batch())
    for score, y, rows in (
        (model.score, tags.toarray(), tagged),
        (model.score_labels, np.eye(4)[encoded.label], labelled),
    ):
        expected = Ridge(alpha=0.5).fit(x[rows], y[rows]).predict(x)
        np.testing.assert_allclose(score(params, batch), expected, atol=2e-4)


def test_max_features_selects_most_predictive_words(topics):
    tagger = tagjax.train(topics, "clare", max_features=32)
    word_ids = np.flatnonzero(np.asarray(tagger.params["layout"]["word_rows"]) >= 0)
    assert list(word_ids) == list(tagger.encoder.vectorizer.find_columns(topics.tag_names))


def test_frequency_graph_excludes_rare_pairs():
    pair_counts = np.array([[50, 1], [30, 25], [0, 1], [0, 0], [2, 80]])
    assert build_label_tag_graph(pair_counts, "binary").tolist() == (pair_counts > 0).tolist()
    assert build_label_tag_graph(pair_counts, "frequency").tolist() == [
        [1, 0],
        [1, 1],
        [0, 1],
        [0, 0],
        [0, 1],
    ]


def test_suggest_predicts_label_unless_given(tagger):
    assert tagger.suggest(text="music1 music2").label == "music"
    for label in ("music", "SPACE"):
        result = tagger.suggest(text="music1 space1", label=label)
        assert result.tags[0] == f"{label.lower()}1"
        assert all(tag.startswith(label.lower()) for tag in result.tags)
    assert all(tag.startswith("code") for tag in tagger.suggest(label="code").tags)


def test_explain_returns_top_contributing_words(tagger):
    result = tagger.suggest(text="filler3 music1 space2", k=2, explain=True)
    assert {tag: words[0].name for tag, words in result.because.items()} == {
        "music1": "music1",
        "space2": "space2",
    }


def test_reaching_max_steps_logs_warning(topics, caplog):
    tagjax.train(topics, "clare", alpha=3, beta=0.1, max_steps=1, tol=1e-6)
    assert "reached max_steps=1" in caplog.text


def test_data_without_labels_or_inputs_is_rejected(topics):
    with pytest.raises(TagjaxError, match="--label-column"):
        tagjax.train(replace(topics, labels=None), "clare")
    with pytest.raises(TagjaxError, match="needs text or features"):
        tagjax.train(replace(topics, texts=None), "clare")
