"""The worker processes that run tagjax."""

import os
import time
from pathlib import Path

import jax
import numpy as np

import tagjax
from experiments.accelerator.timer import Timer
from tagjax.benchmark import hardware, synthetic
from tagjax.benchmark.shapes import QUERY_COUNT, TAG_MATRIX_SHAPES, TOP_K
from tagjax.core.compilation import record_compilations
from tagjax.core.versions import describe_environment

_SYNTHETIC_SHAPES = {
    "citeulike-a": TAG_MATRIX_SHAPES["paper"],
    "stackexchange": {"items": 41_803, "tags": 1_987, "draws": 3},
}
_QUICK_SHAPE = {"items": 90, "tags": 30, "draws": 6}


class Inspector:
    """Describes the default device."""

    def describe(self, quick):
        """Return `describe_environment()`, with the device's "rates"."""
        return describe_environment() | {"rates": hardware.measure_device_rates(quick)}


class WorkloadTimer(Timer):
    """Times a workload of `tagjax bench`."""

    def build(self, workload_name, shape, rates):
        """Build and compile the workload. Return its tolerance, compile cost and roofline limit."""
        # Not at the top, since a cold training's time includes importing the models.
        from tagjax.benchmark.cases import KERNEL_BUILDERS

        self.implementation = KERNEL_BUILDERS[workload_name].build(**shape)
        with record_compilations() as compilations:
            self.implementation.run()
        bound, limit_seconds = self.implementation.compute_limit(rates)
        return {
            "tolerance": self.implementation.tolerance,
            "compile_seconds": compilations.seconds,
            "programs": compilations.programs,
            "bound": bound,
            "limit_seconds": limit_seconds,
        }


class ColdTrainer:
    """Times the first `tagjax.train` of a process."""

    def train(self, dataset_name, model_name, settings, quick):
        """Load the data and start the device, then time the training. Return its cost."""
        self.data, description = load_dataset(dataset_name, quick)
        self.options = {"model": model_name, "seed": 0} | settings
        jax.device_put(np.zeros(1)).block_until_ready()
        with record_compilations() as compilations:
            seconds = self.time_training()
        return {
            "data": description,
            "shape": {"items": len(self.data), "tags": len(self.data.tag_names)},
            "seconds": seconds,
            "compile_seconds": compilations.seconds,
            "programs": compilations.programs,
        }

    def time_training(self):
        """Train, and return the seconds that it took."""
        started = time.perf_counter()
        self.tagger = tagjax.train(self.data, **self.options)
        jax.block_until_ready(jax.live_arrays())
        return time.perf_counter() - started

    def suggest(self):
        """Return the best five (tag, score) pairs for each of the first 2,000 training items."""
        results = self.tagger.suggest_all(self.data.take(slice(0, QUERY_COUNT)), k=TOP_K)
        return [[(entry.tag, entry.score) for entry in result] for result in results]


def load_dataset(name, quick):
    """Return a named data set from $TAGJAX_DATA or else a synthetic one, and which it is.

    Nothing is downloaded. citeulike-a is reduced to the number of the paper's training items.
    """
    if quick:
        return synthetic.make_text_dataset(**_QUICK_SHAPE), "synthetic data"
    shape = _SYNTHETIC_SHAPES[name]
    data_directory = os.environ.get("TAGJAX_DATA")
    reason = f"{name} is not in $TAGJAX_DATA"
    if data_directory and Path(data_directory, name).is_dir():
        try:
            data = tagjax.datasets.load(name)
        except ImportError as error:
            reason = f"reading {name} needs {error.name}"
        else:
            rows = np.random.default_rng(0).permutation(len(data))[: shape["items"]]
            return data.take(np.sort(rows)), name
    return synthetic.make_text_dataset(**shape), f"synthetic data ({reason})"
