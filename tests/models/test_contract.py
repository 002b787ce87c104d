"""What every model must do."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tagjax
from tagjax import Dataset, Run
from tagjax.data.dataset import stack_datasets
from tagjax.models.registry import BUILT_IN
from tests.support import SETTINGS, TOPICS, make_topic_dataset, mark_slow

KEY = jax.random.key(0)
all_models = pytest.mark.parametrize("name", BUILT_IN)
neural_models = pytest.mark.parametrize("name", ["tr-aae", "mult-dae", "mult-vae", "ncf"])


@cache
def train_tagger(name):
    return tagjax.train(make_topic_dataset(), name, **SETTINGS[name])


def make_batch(tagger, item_count=20):
    return tagger.encoder.encode(make_topic_dataset(item_count, seed=1)).batch()


@jax.jit
def score_batch(model, params, batch):
    return model.score(params, batch)


def compute_scores(tagger, data):
    return np.asarray(score_batch(tagger.model, tagger.params, tagger.encoder.encode(data).batch()))


def shift_params(params, distance):
    """Move the float parameters along a fixed random direction."""
    rng = np.random.default_rng(0)

    def shift_leaf(leaf):
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf
        return leaf + (distance * rng.normal(size=leaf.shape)).astype(leaf.dtype)

    return jax.tree.map(shift_leaf, params)


def project(tree):
    """Reduce a pytree to a scalar that depends on every value, even if they sum to a constant."""
    rng = np.random.default_rng(1)
    return sum(jnp.sum(leaf * rng.normal(size=leaf.shape)) for leaf in jax.tree.leaves(tree))


def compute_derivatives(function, points):
    """Return a scalar function's values, reverse-mode derivatives and second derivatives."""

    def differentiate(point):
        primals, tangents = jax.jvp(jax.value_and_grad(function), (point,), (jnp.ones_like(point),))
        (value, reverse_slope), (forward_slope, curvature) = primals, tangents
        return value, reverse_slope, forward_slope, curvature

    return jax.vmap(differentiate)(points)


@all_models
def test_model_recovers_planted_topics(name):
    tagger = train_tagger(name)
    if name == "popularity":
        data = make_topic_dataset()
        expected = np.sort(data.items_per_tag / len(data))[:-6:-1]
        assert [score for _, score in tagger.suggest()] == pytest.approx(expected)
        return
    for topic in TOPICS:
        known_tags = [f"{topic}{index}" for index in range(3)]
        result = tagger.suggest(known_tags, text=" ".join(known_tags))
        assert set(result.tags) == {f"{topic}{index}" for index in range(3, 8)}


@all_models
def test_empty_and_unknown_input_gets_popular_tags(name):
    for query in ({}, {"tags": ["nonesuch"], "text": "qqq zzz"}):
        result = train_tagger(name).suggest(**query)
        assert result.basis == ["popularity"]
        assert np.isfinite([score for _, score in result]).all() and len(result) == 5
    assert np.isfinite(compute_scores(train_tagger(name), Dataset.from_lists([[]]))).all()


@pytest.mark.parametrize("name", mark_slow(BUILT_IN, "blend"))
def test_eager_score_of_one_item_equals_jitted_score_in_batch(name):
    tagger, data = train_tagger(name), make_topic_dataset(20, seed=1)
    batch_scores = compute_scores(tagger, data)
    assert batch_scores.shape == (20, 32) and batch_scores.dtype == np.float32
    single_item = tagger.encoder.encode(data.take(np.array([7]))).batch()
    eager_scores = tagger.model.score(tagger.params, single_item)
    np.testing.assert_allclose(eager_scores[0], batch_scores[7], rtol=5e-3, atol=2e-3)


@all_models
def test_fit_is_repeatable_and_ignores_untagged_items(name):
    tagger, data = train_tagger(name), make_topic_dataset(120)
    untagged = Dataset.from_lists([[]] * 50)
    first_params, second_params = (
        tagger.model.fit(jax.random.key(1), tagger.encoder.encode(items), Run())[0]
        for items in (data, stack_datasets([data, untagged]))
    )
    leaf_pairs = zip(jax.tree.leaves(first_params), jax.tree.leaves(second_params), strict=True)
    for first, second in leaf_pairs:
        np.testing.assert_allclose(first, second, atol=1e-4 * (name == "clare"), rtol=0)


@all_models
def test_loaded_tagger_gives_same_scores(name, tmp_path):
    tagger, data = train_tagger(name), make_topic_dataset(20, seed=1)
    tagger.save(tmp_path / "model")
    loaded = tagjax.load(tmp_path / "model")
    assert (loaded.model, loaded.quality) == (tagger.model, tagger.quality)
    expected = compute_scores(tagger, data)
    np.testing.assert_allclose(compute_scores(loaded, data), expected, atol=1e-4)


@all_models
def test_model_trains_on_single_item(name):
    data = Dataset.from_lists([["a", "b"]], texts=["some words"], labels=["x"])
    tagger = tagjax.train(data, name, **SETTINGS[name])
    assert tagger.suggest(["a"], text="words").tags == ["b"] and tagger.quality is None


@all_models
def test_exported_scorer_survives_serialization(name):
    tagger = train_tagger(name)
    batch = make_batch(tagger)
    scorer = jax.jit(lambda batch: tagger.model.score(tagger.params, batch))
    exported = jax.export.export(scorer, platforms=["cpu", "cuda", "tpu"])(batch)
    actual = jax.export.deserialize(exported.serialize()).call(batch)
    expected = score_batch(tagger.model, tagger.params, batch)
    np.testing.assert_allclose(actual, expected, rtol=5e-3, atol=2e-3)


@all_models
def test_score_traces_under_vmap_and_second_derivatives(name):
    tagger = train_tagger(name)
    batch = make_batch(tagger, item_count=2)

    def compute_output(distance):
        return project(tagger.model.score(shift_params(tagger.params, distance), batch))

    outputs = jax.eval_shape(lambda points: compute_derivatives(compute_output, points), np.ones(3))
    assert [output.shape for output in outputs] == [(3,)] * 4


@neural_models
def test_derivatives_of_loss_step_and_score_match_finite_differences(name):
    # NCF's score differentiates through the steps that fit a query.
    model = replace(train_tagger(name).model, **{"query_steps": 2} if name == "ncf" else {})
    # Three items lack some tags, so some gradients are zero, where plain Adam has no derivative.
    batch = make_batch(train_tagger(name), item_count=3)._replace(item=np.arange(3))
    initial_state = jax.jit(model.init, static_argnums=2)(KEY, batch, 32)

    def widen(leaf):
        return leaf.astype(np.float64) if leaf.dtype == np.float32 else leaf

    state, batch = jax.tree.map(widen, jax.device_get((initial_state, batch)))

    def compute_output(distance):
        params = shift_params(state.params, distance)
        swept_model = replace(model, learning_rate=distance)
        new_state, metrics = swept_model.step(state._replace(params=params), batch, KEY)
        return project((metrics, new_state.params, model.score(params, batch)))

    interval = 1e-9  # Adam's first update is steep wherever a gradient is near zero.
    with jax.enable_x64():
        points = 0.05 + interval * np.array([-1, 0, 1])
        outputs = jax.jit(lambda points: compute_derivatives(compute_output, points))(points)
    values, reverse_slopes, forward_slopes, curvatures = jax.device_get(outputs)
    expected_slope = (values[2] - values[0]) / (2 * interval)
    expected_curvature = (reverse_slopes[2] - reverse_slopes[0]) / (2 * interval)
    assert reverse_slopes[1] == pytest.approx(expected_slope, rel=1e-4)
    assert forward_slopes[1] == pytest.approx(expected_slope, rel=1e-4)
    assert curvatures[1] == pytest.approx(expected_curvature, rel=1e-3)


@neural_models
def test_step_advances_counter_and_lowers_for_accelerators(name):
    model, batch = train_tagger(name).model, make_batch(train_tagger(name))

    @jax.jit
    def run_first_step(key):
        state = model.init(key, batch, 32)
        return model.step(state, batch, key)[0]

    assert jax.jit(lambda key: run_first_step(key).step)(KEY) == 1
    exported = jax.export.export(run_first_step, platforms=["cuda", "tpu"])(KEY)
    assert exported.out_avals[-1].dtype == np.int32
