"""The save and load path of taggers, distribution learners and recommenders."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import jax

from tagjax.core.registry import Registry
from tagjax.core.settings import Settings
from tagjax.core.types import Params
from tagjax.data.constants import Constant
from tagjax.io.files import FilePath
from tagjax.io.model_file import (
    ModelFile,
    Tree,
    read_model_file,
    wrap_load_errors,
    write_model_file,
)

jax.tree_util.register_static(Constant)


__all__ = ["Constant", "StoredModel", "open_model", "save_model"]


class StoredModel[T](NamedTuple):
    """A model with everything that its file stores.

    Attributes:
        model: the frozen dataclass of settings.
        params: its parameters: nested, string-keyed dicts of arrays and `Constant`s.
        metadata: JSON-serializable values that the caller needs beside the model.
        extra_arrays: arrays that the caller needs beside `params`.
    """

    model: T
    params: Params
    metadata: Tree
    extra_arrays: Tree


def save_model[T: Settings](
    path: FilePath,
    kind: str,
    registry: Registry[T],
    stored: StoredModel[T],
    inputs: Iterable[FilePath] = (),
) -> None:
    """Write a model file atomically.

    Args:
        path: the output file.
        kind: "tagger", "label distribution learner" or "interactive recommender".
        registry: the registry that has the model's class.
        stored: the model and what is saved with it.
        inputs: the training files. The output is no more readable than they are.
    """
    name, settings = registry.to_stored(stored.model)
    arrays = {"params": stored.params, **stored.extra_arrays}
    write_model_file(path, ModelFile(kind, name, settings, stored.metadata, arrays), inputs)


@contextmanager
def open_model[T: Settings](
    path: FilePath, kind: str, registry: Registry[T]
) -> Iterator[StoredModel[T]]:
    """Read a model file. An error in the `with` block is reported as an invalid file.

    Args:
        path: the file.
        kind: the `kind` that was passed to `save_model`.
        registry: the registry in which the model's name is looked up.

    Yields:
        What was saved, with NumPy arrays, for the caller to validate.
    """
    contents = read_model_file(path, kind)
    with wrap_load_errors(path):
        model = registry.create(contents.model, **contents.settings)
        params = contents.arrays.pop("params", {})
        yield StoredModel(model, params, contents.metadata, contents.arrays)
