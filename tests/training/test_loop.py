from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import tagjax
from tagjax import Run
from tagjax.core.compilation import record_compilations
from tagjax.errors import DivergenceError
from tagjax.models import Encoded
from tagjax.training.batch_schedule import BatchSchedule
from tagjax.training.fit import search_hyperparameter, split_validation
from tagjax.training.loop import State, Trainable
from tests.support import SETTINGS, make_topic_dataset

KEY = jax.random.key(0)
TRACES = []


@dataclass(frozen=True, kw_only=True)
class Counter(Trainable):
    """Counts the tags in its batches, and scores well only after `best_step` steps."""

    increment: float = 1.0
    best_step: float = 3.0

    def init(self, key, batch, n_tags):
        return State({"counts": jnp.zeros(n_tags), "steps": jnp.zeros(())}, (), jnp.zeros((), int))

    def step(self, state, batch, key):
        TRACES.append(1)
        counts = state.params["counts"].at[batch.tags.col].add(self.increment * batch.tags.value)
        params = {"counts": counts, "steps": state.step + 1.0}
        return state._replace(params=params), {"loss": counts.sum()}

    def score(self, params, batch):
        same_topic = jnp.kron(jnp.eye(4), jnp.ones((8, 8)))
        is_best_step = jnp.abs(params["steps"] - self.best_step) < 0.5
        return tagjax.ops.matmul(batch.tags, same_topic) * is_best_step


@pytest.fixture(scope="module")
def data():
    return tagjax.Encoder.fit(make_topic_dataset(203), ["tags"])[1]


def test_epoch_visits_each_pair_once_and_step_is_traced_once(data):
    TRACES.clear()
    for increment in (1.0, 2.0):
        model = Counter(epochs=5, batch_size=50, averaging=0, increment=increment)
        params, info = model.fit(KEY, data)
        np.testing.assert_array_equal(params["counts"], 5 * increment * data.items_per_tag)
    assert (params["steps"], len(info["history"]), len(TRACES)) == (25, 5, 1)


def test_returned_parameters_are_moving_average(data):
    params, _ = Counter(epochs=5, batch_size=50, averaging=0.4).fit(KEY, data)
    expected = 0
    for epoch, decay in enumerate([0, 1 / 5, 2 / 6, 0.4, 0.4], start=1):
        expected = decay * expected + (1 - decay) * 5 * epoch
    assert params["steps"] == pytest.approx(expected)


@pytest.mark.parametrize("dispatch_depth", [0, 2])
def test_early_stopping_returns_best_parameters(data, monkeypatch, dispatch_depth):
    monkeypatch.setattr("tagjax.training.trainer.get_dispatch_depth", lambda: dispatch_depth)
    model, reports = Counter(epochs=100, patience=4, check_every=1, averaging=0), []
    train_items, validation = split_validation(model, data, 0)
    params, info = model.fit(KEY, train_items, Run(reports.append, validation))
    assert (params["steps"], info["best_epoch"]) == (3, 3)
    # An epoch has one step, and training waits at least 60 steps for an improvement.
    assert len(reports) == len(info["history"]) == 63
    assert reports[2].metrics.keys() == {"loss", "recall@5"} and reports[2].metrics["recall@5"] == 1


def test_zero_validation_trains_on_all_items_for_all_epochs(topics):
    tagger = tagjax.train(topics, Counter(epochs=70, validation=0, averaging=0))
    np.testing.assert_array_equal(tagger.params["counts"], 70 * topics.items_per_tag)


def test_non_finite_loss_raises_divergence_error(topics):
    with pytest.raises(DivergenceError, match=r"diverged.*learning rate"):
        tagjax.train(topics, "mult-vae", **SETTINGS["mult-vae"] | {"learning_rate": 1e20})


def test_tr_aae_compiles_at_most_six_programs_and_reuses_them(topics):
    settings = SETTINGS["tr-aae"]
    jax.clear_caches()
    with record_compilations() as first_log:
        tagger = tagjax.train(topics, "tr-aae", **settings)
    assert tagger.quality and 3 <= first_log.program_count <= 6, first_log.programs
    with record_compilations() as second_log:
        tagjax.train(topics, "tr-aae", seed=1, **settings | {"epochs": 4, "smoothing": 0.1})
    assert second_log.programs == []


@pytest.mark.parametrize("long_item_count", [0, 1, 12])
def test_batch_schedule_partitions_items_within_capacity(long_item_count):
    lengths = np.array([900] * long_item_count + [3] * (203 - long_item_count))
    data = Encoded(sparse.csr_array(np.arange(900) < lengths[:, None]))
    schedule = BatchSchedule(data, 20, KEY, size_multiple=8)
    for epoch in range(1, 300):
        rows, ((_, capacity),) = schedule.plan_epoch(epoch)
        assert rows.shape == (11, 20) and sorted(rows[rows >= 0]) == list(range(203))
        assert (lengths[rows] * (rows >= 0)).sum(axis=1).max() <= capacity


def test_validation_items_are_disjoint_from_training_items(data):
    numbered = replace(data, duplicate_groups=np.arange(203))
    train_items, validation = split_validation(Counter(), numbered, 0)
    numbers = [*train_items.duplicate_groups, *set(validation.queries.duplicate_groups)]
    assert sorted(numbers) == list(range(203))


@pytest.mark.parametrize("values", [(1, 2, 3, 4, 5), (1, 3, 7, 8, 9), (0, 1, 2, 3, 4)])
def test_search_hyperparameter_finds_best_value(data, values):
    train_items, validation = split_validation(Counter(), data, 0)
    best_value, _ = search_hyperparameter(
        Counter(),
        lambda value: {"steps": np.float32(value)},
        values,
        train_items,
        Run(validation=validation),
    )
    assert best_value == 3
