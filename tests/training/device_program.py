"""The program that `test_devices.py` runs with different devices. It prints its results as JSON."""

import itertools
import json
import sys

import jax
import numpy as np
from scipy import sparse

import tagjax
from tagjax import Checkpoints, Run
from tagjax.core.sharding import use_mesh
from tagjax.data.batch import Encoded
from tagjax.training.batch_schedule import BatchSchedule
from tagjax.training.epoch import init_state, run_epoch

SETTINGS = {"hidden": 32, "code": 8, "epochs": 6, "batch_size": 50, "refit": False}


def describe_tagger(tagger, data, run):
    results = list(tagger.suggest_all(data, run=run))
    return {
        "losses": [epoch["loss"] for epoch in tagger.info.get("history", [])],
        "scores": [[score for _, score in result] for result in results],
        "top_tags": [result.tags[0] for result in results],
    }


def train_with_interruption(data, mesh, directory):
    """Only the last process asks to stop, and the processes share no checkpoint directory."""
    epochs = itertools.count(1)
    is_last_process = jax.process_index() == jax.process_count() - 1
    run = Run(
        mesh=mesh,
        checkpoints=Checkpoints(directory),
        should_stop=lambda: is_last_process and next(epochs) == 4,
    )
    try:
        tagjax.train(data, "tr-aae", run=run, **SETTINGS)
    except tagjax.Interrupted:
        reports = []
        run = Run(reports.append, mesh=mesh, checkpoints=Checkpoints(directory, resume=True))
        tagger = tagjax.train(data, "tr-aae", run=run, **SETTINGS)
        assert [report.done for report in reports] == [5, 6]
        return tagger
    raise AssertionError("The training was not interrupted.")


def measure_device_bytes(mesh):
    """Return the memory that one device needs for an epoch of a model with 20,001 tags."""
    data, key = Encoded(sparse.eye_array(16, 20_001, format="csr")), jax.random.key(0)
    model, items = tagjax.models.MultDAE(hidden=256, code=8), data.batch()
    rows, capacities = BatchSchedule(data, 8, key).plan_epoch(1)
    with use_mesh(mesh):
        state = init_state(model, key, items, data.n_tags)
        program = run_epoch.lower(model, state, items, rows, key, capacities).compile()
    memory = program.memory_analysis()
    return memory.argument_size_in_bytes + memory.temp_size_in_bytes


def main(mode, directory):
    if mode == "cluster":
        tagjax.devices.join(cluster="slurm", bind="127.0.0.1")
    mesh = None if mode == "single" else tagjax.devices.mesh()
    data, run = tagjax.datasets.sample(301), Run(mesh=mesh)
    data = data.keep_tags(np.arange(len(data.tag_names)) < 117)
    taggers = {"knn": tagjax.train(data, "knn", sharpness=3)}
    # With four devices, the sharded training below also splits each batch.
    if mode != "mesh":
        taggers["tr-aae"] = tagjax.train(data, "tr-aae", run=run, **SETTINGS)
    results = {name: describe_tagger(tagger, data, run) for name, tagger in taggers.items()}
    if mode != "single":
        tag_mesh = tagjax.devices.mesh(tag_shards=2)
        tagger = train_with_interruption(data, tag_mesh, directory)
        assert len(tagger.encoder.tag_names) % 2, "The shards must be uneven."
        results["sharded"] = describe_tagger(tagger, data, Run(mesh=tag_mesh))
    if mode != "cluster":
        results["bytes"] = measure_device_bytes(mesh and tagjax.devices.mesh(tag_shards=4))
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
