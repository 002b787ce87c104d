"""Tag recommendation on JAX: `read` data, `train` a model, and ask it to `suggest`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tagjax._version import __version__ as __version__

if TYPE_CHECKING:
    from tagjax import datasets, devices, distributions, interactive, models, ops
    from tagjax.benchmark.runner import bench
    from tagjax.core.run import Interrupted, Run
    from tagjax.data.dataset import Dataset
    from tagjax.data.encoder import Encoder
    from tagjax.data.vocabulary import TagVocabulary
    from tagjax.datasets.convert import convert
    from tagjax.embedding.embedder import Embedder
    from tagjax.errors import TagjaxError
    from tagjax.evaluation.experiment.runner import run_experiment
    from tagjax.evaluation.metrics import RankedTags
    from tagjax.evaluation.protocol import evaluate
    from tagjax.evaluation.tuning import tune
    from tagjax.io.cleaning import clean
    from tagjax.io.reader import read
    from tagjax.io.vocabulary import read_vocabulary
    from tagjax.server.run import serve
    from tagjax.tagging.apply import apply
    from tagjax.tagging.audit import audit
    from tagjax.tagging.changes import (
        Change,
        apply_changes,
        read_changes,
        read_decisions,
        write_changes,
    )
    from tagjax.tagging.learn import learn
    from tagjax.tagging.review import review
    from tagjax.tagging.tagger import Tagger, load
    from tagjax.tagging.train import train
    from tagjax.training.checkpoints import Checkpoints

__all__ = [
    "Change",
    "Checkpoints",
    "Dataset",
    "Embedder",
    "Encoder",
    "Interrupted",
    "RankedTags",
    "Run",
    "TagVocabulary",
    "Tagger",
    "TagjaxError",
    "apply",
    "apply_changes",
    "audit",
    "bench",
    "clean",
    "convert",
    "datasets",
    "devices",
    "distributions",
    "evaluate",
    "interactive",
    "learn",
    "load",
    "models",
    "ops",
    "read",
    "read_changes",
    "read_decisions",
    "read_vocabulary",
    "review",
    "run_experiment",
    "serve",
    "train",
    "tune",
    "write_changes",
]

# Names resolve on first use, so that `tagjax --help` and reading data never import JAX.
_HOMES = {
    "Checkpoints": "training.checkpoints",
    "Interrupted": "core.run",
    "Dataset": "data.dataset",
    "Embedder": "embedding.embedder",
    "Encoder": "data.encoder",
    "RankedTags": "evaluation.metrics",
    "Run": "core.run",
    "Tagger": "tagging.tagger",
    "TagjaxError": "errors",
    "apply": "tagging.apply",
    "audit": "tagging.audit",
    "Change": "tagging.changes",
    "apply_changes": "tagging.changes",
    "read_changes": "tagging.changes",
    "read_decisions": "tagging.changes",
    "review": "tagging.review",
    "write_changes": "tagging.changes",
    "bench": "benchmark.runner",
    "clean": "io.cleaning",
    "convert": "datasets.convert",
    "evaluate": "evaluation.protocol",
    "learn": "tagging.learn",
    "load": "tagging.tagger",
    "read": "io.reader",
    "read_vocabulary": "io.vocabulary",
    "TagVocabulary": "data.vocabulary",
    "run_experiment": "evaluation.experiment.runner",
    "serve": "server.run",
    "train": "tagging.train",
    "tune": "evaluation.tuning",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"tagjax.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"tagjax.{name}")
    raise AttributeError(f"module 'tagjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
