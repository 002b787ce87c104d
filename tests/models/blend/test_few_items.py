"""Blend with few or no tagged items: the prior, name matches, and tags with no example."""

import jax
import numpy as np
import pytest

import tagjax
from tagjax import Dataset
from tagjax.data.batch import Sparse
from tagjax.models.blend import prior
from tagjax.models.blend.pipeline import Pipeline
from tagjax.models.blend.query import LeaveOneOutItem
from tagjax.models.blend.rebalancing import compute_drop_rates

VOCABULARY = ["iron", "cast iron", "freezing", "sourdough starter", "eggs", "bread", "rye bread"]


@pytest.fixture(scope="module")
def untrained():
    return tagjax.train(vocabulary=VOCABULARY)


@pytest.mark.parametrize(
    ("title", "text", "expected"),
    [
        ("Seasoning cast iron", "", ["cast iron", "iron"]),
        ("Boiling an egg", "I serve it with a starter.", ["eggs", "sourdough starter"]),
        ("Which eggs?", "They go on bread.", ["eggs", "bread", "rye bread"]),
        ("Can I freeze soup?", "", ["freezing"]),
        ("My sourdough is flat", "", ["sourdough starter"]),
    ],
)
def test_vocabulary_alone_ranks_the_matching_labels(untrained, title, text, expected):
    result = untrained.suggest(title=title, text=text)
    assert result.tags == expected
    assert all(0 < score < 1 for _, score in result)


def test_unused_tag_is_explained_by_the_words_of_its_label(untrained):
    reasons = untrained.suggest(title="My sourdough is flat", explain=True).because
    assert [reason.name for reason in reasons["sourdough starter"]] == ["sourdough"]


def test_apply_refuses_a_model_without_measured_precision(untrained, write, tmp_path):
    path = write("new.csv", "id,title\n1,Rye bread\n")
    with pytest.raises(tagjax.TagjaxError, match="precision was not measured"):
        tagjax.apply(untrained, path, tmp_path / "out.csv")


def test_stored_model_keeps_its_prior(untrained, monkeypatch, tmp_path):
    untrained.save(tmp_path / "model")
    monkeypatch.setattr(prior, "WEIGHTS_PATH", tmp_path / "missing.tsv")
    loaded = tagjax.load(tmp_path / "model")
    assert loaded.suggest(title="Rye bread") == untrained.suggest(title="Rye bread")


@pytest.mark.parametrize(
    ("item_count", "has_embedder", "expected"),
    [
        (0, False, [[1, 0], [0, 2]]),
        (31, False, [[2, 0], [0, 4]]),  # √1001 − 1 is about 31
        (3_000, True, [[3, 0], [9, 0]]),
    ],
)
def test_weights_are_interpolated_by_size(write, monkeypatch, item_count, has_embedder, expected):
    rows = ["query signal small large", "no_text a 1 3", "text b 2 6", "embedding a 7 9"]
    table = "\n".join([*rows, "embedding b 0 0"]).replace(" ", "\t")
    monkeypatch.setattr(prior, "WEIGHTS_PATH", write("weights.tsv", table))
    actual = prior.build_prior(item_count, has_embedder)
    assert list(actual["signal_names"].value) == ["a", "b"]
    np.testing.assert_allclose(actual["weights"], expected, atol=0.02)


def test_only_example_of_a_tag_looks_like_an_unused_tag():
    """The first item names "alpha" and "bravo" alike, and is the only item that has either."""
    tags = [["alpha", "common"], ["common"], ["common", "other"], ["other"]]
    titles = ["alpha bravo shared", "shared words", "shared more", "more words"]
    vocabulary = tagjax.read_vocabulary(["alpha", "bravo", "common", "other"])
    data = Dataset.from_lists(tags, titles=titles)
    encoder, items = tagjax.Encoder.fit(data, ("tags", "text"), vocabulary)
    params = Pipeline().fit(items)
    params |= {"drop_rates": compute_drop_rates(items.items_per_tag), "includes_unused_tags": True}
    batch = encoder.encode(Dataset.from_lists([[]], titles=titles[:1])).batch()
    left_out = LeaveOneOutItem(np.array([0]), np.array([-1]))
    describe = jax.jit(Pipeline.from_params(params).describe_candidates)
    described = jax.device_get(describe(params, batch, left_out, Sparse.from_csr(items.tags[:1])))

    candidate_ids = described.ids[0].tolist()
    hidden, unused = map(candidate_ids.index, encoder.find_tag_ids(["alpha", "bravo"]))
    for name, values in described.signals.items():
        assert values[0, hidden] == pytest.approx(values[0, unused], abs=1e-3), name
    # A renamed signal would silently lose its weight in the prior.
    absent = set(prior.build_prior(0, False)["signal_names"].value) - set(described.signals)
    assert absent <= {prior.BIAS_NAME, "feature_regression"}
