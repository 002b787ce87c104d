"""Data with a known answer, and settings small enough for tests."""

from contextlib import contextmanager
from unittest import mock

import jax
import numpy as np
import pytest
from scipy import sparse

from tagjax import Dataset
from tagjax.data.batch import Sparse

TOPICS = ("bread", "code", "music", "space")

_SMALL = {"hidden": 32, "code": 8, "epochs": 30, "batch_size": 64, "learning_rate": 1e-2}
SETTINGS = {
    "tr-aae": _SMALL | {"noise": 0.4},
    "mult-dae": _SMALL,
    "mult-vae": _SMALL,
    "ncf": {"embedding": 16, "epochs": 40, "batch_size": 64, "check_every": 20},
    "blend": {},
    "ease": {},
    "knn": {},
    "clare": {},
    "popularity": {},
}


def make_topic_dataset(items=400, seed=0):
    """Each item has five of its topic's eight tags, their names as text, and the topic as label."""
    rng = np.random.default_rng(seed)
    labels = [TOPICS[row % len(TOPICS)] for row in range(items)]
    tags = [[f"{label}{i}" for i in rng.choice(8, 5, replace=False)] for label in labels]
    texts = [f"{' '.join(own[:3])} filler{rng.integers(50)} n{i}" for i, own in enumerate(tags)]
    return Dataset.from_lists(tags, texts=texts, labels=labels)


@contextmanager
def use_accelerator_kernels():
    """Select the accelerator kernels on every platform. Cached traces would keep the old choice."""
    jax.clear_caches()
    try:
        with mock.patch("tagjax.ops.platform.CPU_KERNEL_PLATFORMS", ()):
            yield
    finally:
        jax.clear_caches()


def mark_slow(values, slow_value):
    """Return the test parameters `values`, of which `slow_value` runs only with `-m slow`."""
    return [
        pytest.param(value, marks=[pytest.mark.slow] if value == slow_value else [])
        for value in values
    ]


def as_sparse(dense, padding=3):
    matrix = sparse.csr_array(np.asarray(dense, np.float32))
    return Sparse.from_csr(matrix, capacity=matrix.nnz + padding)


def list_items(data):
    return [(data.ids[row], sorted(data.get_tags(row))) for row in range(len(data))]
