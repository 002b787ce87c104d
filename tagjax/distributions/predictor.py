"""Training a learner, predicting with it, and saving and loading it."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import chex
import jax
import numpy as np
from jax import Array

from tagjax.core.keys import create_key
from tagjax.core.persistence import StoredModel, open_model, save_model
from tagjax.core.registry import Registry
from tagjax.core.types import Params
from tagjax.data.batch import BATCH_SIZE
from tagjax.distributions.dataset import System, to_matrix
from tagjax.distributions.kernel import Kernel
from tagjax.distributions.learner import Learner
from tagjax.distributions.maxent import MaxEnt
from tagjax.distributions.reader import read_features, read_system
from tagjax.distributions.simple import KNN, Mean
from tagjax.errors import TagjaxError
from tagjax.io.files import FilePath
from tagjax.io.numeric_tables import is_record_list
from tagjax.ops.platform import jit

LEARNERS = Registry(
    "model", Learner, {"kernel": Kernel, "maxent": MaxEnt, "knn": KNN, "mean": Mean}
)
_FILE_KIND = "label distribution learner"


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted learner, as `train` and `load` return it.

    Attributes:
        learner: the learner's settings.
        params: its parameters, for `learner.score`.
        n_features: the number of features that it was fitted on.
        label_names: the labels, in the order of the columns that `predict` returns.
        feature_names: the features' headers; empty if it was fitted on arrays.
    """

    learner: Learner
    params: Params
    n_features: int
    label_names: Sequence[str]
    feature_names: Sequence[str]

    def predict(self, features: Any) -> np.ndarray:
        """Predict a label distribution for each row.

        Args:
            features: an array [rows, features]; or a list of dicts, a DataFrame or a path, whose
                columns are found by `feature_names`.

        Returns:
            float32[rows, labels], in which each row sums to 1.
        """
        if self._needs_column_lookup(features):
            _, features = read_features(features, self.feature_names)
        x = to_matrix(features, "features")
        if x.shape[1] != self.n_features:
            raise TagjaxError(
                f"The learner was fitted on {self.n_features} features, but the input has "
                f"{x.shape[1]}."
            )
        batches = np.split(x, range(BATCH_SIZE, len(x), BATCH_SIZE))
        outputs = [score_rows(self.learner, self.params, rows) for rows in batches]
        degrees = np.concatenate([np.asarray(output) for output in outputs])
        validate_predictions(self.learner, degrees)
        return degrees

    def save(self, path: FilePath, inputs: Sequence[FilePath] = ()) -> None:
        """Write the predictor to one file, atomically.

        Args:
            path: the output file. For `kernel` and `knn` it contains the training rows.
            inputs: the training files. The output is no more readable than they are.

        Raises:
            TagjaxError: if the learner's class is not registered in `LEARNERS`.
        """
        metadata = {"shape": [self.n_features, self.label_names, self.feature_names]}
        stored = StoredModel(self.learner, self.params, metadata, {})
        save_model(path, _FILE_KIND, LEARNERS, stored, inputs)

    def _needs_column_lookup(self, features: Any) -> bool:
        if isinstance(features, np.ndarray):
            return features.dtype.names is not None
        if isinstance(features, str | os.PathLike | Mapping) or is_record_list(features):
            return True
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(features, pandas.DataFrame):
            # Integer headers are pandas' default, and name nothing.
            headers = list(features.columns)
            is_positional = headers in (list(self.feature_names), list(range(self.n_features)))
            return bool(self.feature_names) and not is_positional
        return hasattr(features, "__arrow_c_stream__")


def train(system: Any, learner: Any = "kernel", seed: int = 0, **settings: Any) -> Predictor:
    """Fit a learner on all rows.

    Args:
        system: a `System`, or any source that `read` accepts.
        learner: a name in `LEARNERS`, or a `Learner`.
        seed: the random seed.
        **settings: the learner's settings, such as `penalty=0.01`.

    Returns:
        The fitted predictor.
    """
    learner = LEARNERS.resolve(learner, settings)
    system = resolve_system(system)
    params, _ = learner.fit(create_key(seed), system)
    feature_count = system.features.shape[1]
    return Predictor(learner, params, feature_count, system.label_names, system.feature_names)


def load(path: FilePath) -> Predictor:
    """Load a predictor.

    Args:
        path: a file from `Predictor.save` or `tagjax ldl --save`.

    Returns:
        A predictor that gives the same predictions as the saved one.
    """
    with open_model(path, _FILE_KIND, LEARNERS) as (learner, params, metadata, _):
        predictor = Predictor(learner, jax.device_put(params), *metadata["shape"])
        row = jax.ShapeDtypeStruct((1, predictor.n_features), np.float32)
        prediction = jax.eval_shape(learner.score, params, row)
        chex.assert_shape(prediction, (1, len(predictor.label_names)))
        return predictor


def resolve_system(source: Any) -> System:
    """Return `source` if it is a `System`, and otherwise read it."""
    return source if isinstance(source, System) else read_system(source)


@jit
def score_rows(learner: Learner, params: Params, x: Array) -> Array:
    """Call `learner.score`, compiled once for each learner class and shape."""
    return learner.score(params, x)


def validate_predictions(learner: Learner, degrees: np.ndarray) -> None:
    """Raise a `TagjaxError` if `degrees` [..., labels] contains NaN or infinity."""
    invalid_count = np.count_nonzero(~np.isfinite(degrees).all(axis=-1))
    if invalid_count:
        raise TagjaxError(
            f"{type(learner).__name__}.score returned NaN or infinity for {invalid_count:,} rows. "
            "Scale the features down, or use knn."
        )
