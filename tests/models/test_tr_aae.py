from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import tagjax
from tagjax.models import TRAAE
from tagjax.ops import prior_distance
from tests.support import SETTINGS

MODEL = TRAAE(**SETTINGS["tr-aae"])
KEY = jax.random.key(0)
FROZEN = dict.fromkeys(MODEL.get_phases(), optax.set_to_zero())


@pytest.fixture(scope="module")
def encoded(topics):
    return tagjax.Encoder.fit(topics, ["tags"])[1]


@jax.jit
def compute_first_update(model, batch):
    """Return the initial parameters, and their change in the first step."""
    state = model.init(KEY, batch, 32)
    new_state, _ = model.step(state, batch, KEY)
    return state.params, jax.tree.map(jnp.subtract, new_state.params, state.params)


@pytest.mark.parametrize(
    ("phase", "expected"),
    [
        ("reconstruction", {"encoder", "decoder"}),
        ("discriminator", {"discriminator"}),
        ("generator", {"encoder"}),
    ],
)
def test_phase_updates_only_its_own_parameters(encoded, phase, expected):
    model = MODEL.with_optimizers(**FROZEN | {phase: optax.sgd(0.1)})
    _, update = jax.device_get(compute_first_update(model, encoded.batch()))
    changed = {name for name, part in update.items() if any(map(np.any, jax.tree.leaves(part)))}
    assert changed == expected


def test_overridden_generator_loss_is_differentiated_through_codes_and_params(encoded):
    @dataclass(frozen=True, kw_only=True)
    class Shrinking(TRAAE):
        def generator_loss(self, params, codes, batch, key):
            return codes.mean(axis=0).sum() + 2 * params["encoder"]["layer_1"]["bias"].sum()

    model = Shrinking(hidden=8, code=2).with_optimizers(**FROZEN | {"generator": optax.sgd(1.0)})
    _, update = compute_first_update(model, encoded.batch())
    np.testing.assert_allclose(update["encoder"]["layer_1"]["bias"], [-3, -3], rtol=1e-5)


def test_weight_penalty_adds_its_gradient_to_kernels_only(encoded):
    model = MODEL.with_optimizers(**FROZEN | {"reconstruction": optax.sgd(0.1)})
    params, plain = compute_first_update(model, encoded.batch())
    _, penalized = compute_first_update(replace(model, weight_penalty=0.25), encoded.batch())
    layer = jax.tree.map(np.subtract, penalized, plain)["decoder"]["layer_1"]
    expected = -0.1 * 2 * 0.25 * params["decoder"]["layer_1"]["kernel"]
    np.testing.assert_allclose(layer["kernel"], expected, atol=1e-6)
    assert not layer["bias"].any()


def test_adversary_reduces_distance_to_prior(encoded):
    def compute_distance(model):
        params, info = model.fit(KEY, encoded)
        codes = jax.jit(model.codes)(params, encoded.batch(), KEY)
        assert info["prior_distance"] == pytest.approx(prior_distance(np.asarray(codes)), rel=0.5)
        return info["prior_distance"]

    model = replace(
        MODEL, code=4, epochs=150, learning_rate=2e-3, generator_rate=2e-3, discriminator_rate=4e-3
    )
    assert compute_distance(model) < 0.5 * compute_distance(replace(model, adversary=False))


@pytest.mark.parametrize("kind", ["gaussian", "salt-and-pepper"])
def test_dense_corruption_recovers_topics(topics, kind):
    tagger = tagjax.train(topics, MODEL, corruption=kind, refit=False)
    assert tagger.quality.model["recall@5"] > 0.95


def test_prior_samples_decode_to_single_topics(topics):
    tag_sets = tagjax.train(topics, MODEL, validation=0, epochs=60).sample(n=50, k=3)
    topic_sets = [{tag[:-1] for tag in tags} for tags in tag_sets]
    assert sum(len(topic_set) == 1 for topic_set in topic_sets) > 25
    assert len(set.union(*topic_sets)) > 1


def test_paper_preset_has_published_settings():
    model = tagjax.models.create("tr-aae", preset="paper", epochs="1000")
    assert (model.hidden, model.code, model.activation) == (1000, 200, "relu")
    assert (model.batch_size, model.epochs) == (500, 1000)
    assert (model.noise, model.smoothing, model.weight_penalty) == (0.5, 0.1, 0)
    assert model.learning_rate == model.generator_rate == model.discriminator_rate == 1e-3
