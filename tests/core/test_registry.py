"""Users' own models: registration, `--import`, and mistakes in their definition."""

import sys
from dataclasses import dataclass

import jax.numpy as jnp
import pytest

import tagjax
from tagjax import TagjaxError
from tagjax.core.registry import Registry
from tagjax.models import Model, registry
from tagjax.models.autoencoder import Autoencoder
from tagjax.training.loop import Trainable

SOURCE = """
from dataclasses import dataclass
from tagjax.models import Popularity, register

@register("scaled")
@dataclass(frozen=True, kw_only=True)
class Scaled(Popularity):
    factor: float = 1.0
"""


@pytest.fixture(autouse=True)
def isolate_imports(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(registry.MODELS, "_registered", {})


@pytest.mark.parametrize(
    ("file_name", "argument"), [("random.py", "random.py"), ("my_models.py", "my_models")]
)
def test_import_option_registers_model(cli, write, file_name, argument):
    write(file_name, SOURCE)
    arguments = ["train", "sample", "-o", "m", "--model", "scaled", "--set", "factor=2"]
    assert "--import" in cli(*arguments, status=2).stderr
    cli("--import", argument, *arguments)
    assert tagjax.load("m").model.factor == 2
    assert hasattr(sys.modules["random"], "randint")


@pytest.mark.parametrize("argument", ["missing.py", "missing", "missing.inner", "../x", ""])
def test_import_option_reports_missing_module(cli, argument):
    assert "Error: " in cli("--import", argument, "inspect", "sample", status=2).stderr


def test_import_option_does_not_hide_errors_of_module(cli, write):
    write("broken_models.py", "import missing_dependency")
    with pytest.raises(ModuleNotFoundError, match="missing_dependency"):
        cli("--import", "broken_models", "inspect", "sample")


def test_dataclass_with_only_fit_and_score_is_a_model(topics):
    @registry.register("plain")
    @dataclass(frozen=True)
    class Plain:
        sign: float = 1.0

        def fit(self, key, data, run):
            return {"scores": jnp.arange(data.n_tags, dtype=float)}, {}

        def score(self, params, batch):
            return jnp.tile(self.sign * params["scores"], (batch.tags.n_items, 1))

    tagjax.train(topics, Plain(-1.0)).save("m")
    assert [score for _, score in tagjax.load("m").suggest([topics.tag_names[-1]], k=2)] == [0, -1]


@pytest.mark.parametrize("bases", [(Model, Trainable), (Trainable, Model), (Model, Autoencoder)])
def test_order_of_base_classes_is_irrelevant(bases):
    @dataclass(frozen=True, kw_only=True)
    class Custom(*bases):
        pass

    assert Custom.fit is not Model.fit
    assert Custom(epochs=2).epochs == 2


@pytest.mark.parametrize(
    ("base", "defined", "missing"),
    [
        (Model, "score", "fit"),
        (Model, "fit", "score"),
        (Trainable, "score", "init_params"),
        (Autoencoder, "sample", "item_losses"),
    ],
)
def test_missing_method_is_named(topics, base, defined, missing):
    incomplete = type(base)("Incomplete", (base,), {defined: lambda *_: None})
    with pytest.raises(TagjaxError, match=rf"Incomplete must define the method {missing}\("):
        tagjax.train(topics, incomplete)


def test_registry_rejects_built_in_names_and_unregistered_instances():
    models = Registry("model", Model, {"base": Model})
    with pytest.raises(TagjaxError, match="built-in"):
        models.register("base", Trainable)
    with pytest.raises(TagjaxError, match="frozen dataclass"):
        models.register("other", dict)
    with pytest.raises(TagjaxError, match="Register the model Trainable"):
        models.to_stored(Trainable())
