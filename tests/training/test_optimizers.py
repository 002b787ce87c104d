"""`with_optimizers` and initial parameters, on a loss whose updates have closed forms."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import tagjax
from tagjax import TagjaxError
from tagjax.training.loop import Trainable


@dataclass(frozen=True, kw_only=True)
class Quadratic(Trainable):
    """Minimizes ½‖x − 1‖² from x = 0, in one step per epoch."""

    epochs: int = 2
    validation: float = 0.0
    averaging: float = 0.0

    def init_params(self, key, batch, n_tags):
        return {"x": jnp.zeros(n_tags), "unused": {"y": jnp.full(2, 7.0)}}

    def loss(self, params, batch, key, step):
        return jnp.sum((params["x"] - 1) ** 2) / 2

    def score(self, params, batch):
        return jnp.tile(params["x"], (batch.tags.n_items, 1))


@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        pytest.param(optax.sgd(0.1), 1 - 0.9**2, id="transformation"),
        # Adam's first update has the size of the learning rate.
        pytest.param(optax.linear_schedule(0.3, 0.0, 1), 0.3, id="schedule"),
        # Polyak's step size, loss / ‖gradient‖², is ½.
        pytest.param(optax.polyak_sgd(), 1 - 0.5**2, id="value"),
        pytest.param(optax.lbfgs(), 1.0, id="value_fn"),
    ],
)
def test_custom_optimizer_gives_closed_form_result(topics, optimizer, expected):
    tagger = tagjax.train(topics, Quadratic().with_optimizers(reconstruction=optimizer))
    np.testing.assert_allclose(tagger.params["x"], expected, rtol=1e-4)


def test_optimizer_survives_refit_and_is_not_saved(topics, tmp_path, monkeypatch):
    monkeypatch.setattr(tagjax.models.registry.MODELS, "_registered", {"quadratic": Quadratic})
    model = Quadratic().with_optimizers(reconstruction=optax.sgd(0.1))
    tagjax.train(topics, model, validation=0.1).save(tmp_path / "m")
    loaded = tagjax.load(tmp_path / "m")
    assert loaded.model == Quadratic(validation=0.1)
    np.testing.assert_allclose(loaded.params["x"], 1 - 0.9**2, rtol=1e-4)


def test_with_optimizers_rejects_invalid_arguments():
    with pytest.raises(TagjaxError, match="Unknown phase 'generator'"):
        Quadratic().with_optimizers(generator=optax.sgd(0.1))
    with pytest.raises(TagjaxError, match="Optax transformation or schedule"):
        Quadratic().with_optimizers(reconstruction=0.1)


def test_training_starts_from_given_params_without_donating_them(topics):
    params = {"x": jax.device_put(np.full(32, 3.0, np.float32))}
    model = Quadratic().with_optimizers(reconstruction=optax.polyak_sgd())
    tagger = tagjax.train(topics, model, params=params)
    np.testing.assert_allclose(tagger.params["x"], 1 + 2 * 0.5**2, rtol=1e-4)
    assert tagger.params["unused"]["y"].tolist() == [7, 7] and params["x"][0] == 3


@pytest.mark.parametrize(
    ("model", "params", "message"),
    [
        (Quadratic(), {"x": np.zeros(3)}, r"params\['x'\] has shape \(3,\).*\(32,\)"),
        (Quadratic(), {"z": np.zeros(3)}, "Unknown key of params 'z'"),
        (Quadratic(), {"unused": np.zeros(2)}, "must be a dict"),
        ("popularity", {}, "not trained by gradient descent"),
    ],
)
def test_invalid_initial_params_are_rejected(topics, model, params, message):
    with pytest.raises(TagjaxError, match=message):
        tagjax.train(topics, model, params=params)
