import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace

import jax
import numpy as np
import pytest

import tagjax
from tagjax.benchmark import model_workloads, runner
from tagjax.benchmark.cases import KERNEL_BUILDERS
from tagjax.benchmark.training_workloads import build_training_workload
from tagjax.benchmark.workload import make_tag_data
from tagjax.core.model import Model
from tagjax.models import TRAAE, MultDAE

TINY = {"size": "small", "items": 40, "tags": 10, "repeats": 1}


@dataclass(frozen=True, kw_only=True)
class FeatureRegression(Model):
    scale: float = 1.0
    inputs = ("features",)

    def fit(self, key, data, run):
        return {"weights": data.features.T @ data.tags}, {}

    def score(self, params, batch):
        return self.scale * batch.features @ params["weights"]


def get_column(run, field):
    return [row.get(field) for row in run["workloads"]]


def test_bench_command_times_and_checks_the_standard_workloads(cli):
    options = [f"--{name}={value}" for name, value in TINY.items()]
    run = json.loads(cli("bench", *options, "--batch-size", 40, "--json").stdout)
    assert get_column(run, "name") == list(KERNEL_BUILDERS)
    assert set(get_column(run, "status")) == {"ok"}
    assert all(shape["tags"] == 10 for shape in get_column(run, "shape"))
    assert min(get_column(run, "peak_bytes")) > 0 < min(run["rates"].values())
    assert run["processor"] and run["xla_flags"] == os.environ.get("XLA_FLAGS", "")


@pytest.mark.slow
def test_blend_workloads_pass_their_checks(rates):
    run = tagjax.bench("blend", repeats=1, items=40, tags=10)
    assert get_column(run, "name") == ["blend fit", "blend top-k"]
    assert set(get_column(run, "status")) == {"ok"}


def test_limit_is_the_larger_of_product_time_and_memory_time(rates):
    ease, top_k = tagjax.bench(["ease", "top-k"], **TINY)["workloads"]
    assert (ease["flops"], ease["traffic_bytes"], ease["bound"]) == (1_000, 800, "memory")
    assert ease["share_of_limit"] == pytest.approx(800 / rates["memory"] / ease["seconds"])
    assert top_k["quartiles"][0] <= top_k["seconds"] <= top_k["quartiles"][1]
    workload = build_training_workload(40, 10, 40)
    slow_products = rates | {"default": 1e6}
    assert workload.compute_limit(slow_products) == ("matrix", workload.flops / 1e6)


def test_training_flops_are_a_close_lower_bound_on_xlas_count():
    workload = build_training_workload(500, 400)
    model, key = TRAAE.preset("paper"), jax.random.key(0)
    batch = make_tag_data(500, 400).batch()
    state = jax.eval_shape(lambda: model.init(key, jax.device_put(batch), 400))
    lowered = jax.jit(model.step).trace(state, batch, key).lower(lowering_platforms=("cpu",))
    assert 0.8 < workload.flops / lowered.cost_analysis()["flops"] <= 1


def test_wrong_answers_exit_with_status_1(cli, rates, monkeypatch):
    def perturb(array):
        return array * 1.2 if array.dtype == np.float32 else array

    for name in ("ease", "admm", "top-k"):

        def build_perturbed(build=KERNEL_BUILDERS[name].build, **arguments):
            workload = build(**arguments)
            return replace(workload, dispatch=lambda: jax.tree.map(perturb, workload.run()))

        builder = KERNEL_BUILDERS[name]._replace(build=build_perturbed)
        monkeypatch.setitem(KERNEL_BUILDERS, name, builder)
    options = [f"--{name}={value}" for name, value in TINY.items()]
    workloads = ["--workload=ease", "--workload=admm", "--workload=top-k"]
    result = cli("bench", *options, *workloads, "--json", status=1)
    assert get_column(json.loads(result.stdout), "status") == ["wrong"] * 3
    assert "ease, admm, top-k failed" in result.stderr


def test_training_check_detects_a_wrong_forward_pass(monkeypatch):
    workload = build_training_workload(40, 10, 40)
    params = workload.run()
    decode = TRAAE.decode
    monkeypatch.setattr(TRAAE, "decode", lambda *arguments: 2 * decode(*arguments))
    assert workload.compute_error(params) > workload.tolerance


@pytest.mark.parametrize("shape", [{"tags": 10**11}, {"items": 10**12}, {"tags": 10**7}])
def test_shapes_too_large_for_memory_are_marked(rates, shape):
    run = tagjax.bench(["tr-aae epoch", "ease", "top-k"], **TINY | shape)
    assert get_column(run, "status") == ["out of memory"] * 3


def test_any_model_can_be_timed(rates):
    run = tagjax.bench(model=[FeatureRegression(), "popularity"], **TINY)
    assert get_column(run, "name")[:2] == ["FeatureRegression fit", "FeatureRegression top-k"]
    assert get_column(run, "status") == ["ok"] * 4
    assert get_column(run, "share_of_limit") == [None] * 4


def test_model_with_nan_scores_is_wrong(rates, monkeypatch):
    monkeypatch.setattr(
        FeatureRegression, "fit", lambda *_: ({"weights": np.full((64, 10), np.nan)}, {})
    )
    assert get_column(tagjax.bench(model=FeatureRegression(), **TINY), "status") == ["wrong"] * 2


def test_model_check_detects_a_wrong_ranking():
    workload = model_workloads.build_ranking_workload(FeatureRegression(), 40, 10, 40, batch_size=7)
    ranking = workload.run()
    assert len(ranking.ids) == 40 and workload.compute_error(ranking) < 1e-2
    assert workload.compute_error(ranking._replace(ids=ranking.ids[:, ::-1])) > workload.tolerance


@pytest.mark.slow
def test_sweep_crosses_precisions_with_batch_sizes(rates):
    model = MultDAE(hidden=8, code=4)
    run = tagjax.bench(model=model, sweep=True, batch_size=[10, 40], **TINY)
    rows = {row["variant"]: row for row in run["workloads"]}
    assert set(get_column(run, "status")) == {"ok"}
    for precision in ("default", "bfloat16"):
        small, large = (rows[f"{precision}, batch {size}"] for size in (10, 40))
        assert small["precision"] == precision and small["flops"] == large["flops"]
        assert small["traffic_bytes"] == 4 * large["traffic_bytes"]


def test_scaling_efficiency_is_relative_to_the_same_workload_on_one_device():
    times = [(1, 8.0, "ok"), (2, 5.0, "ok"), (4, 2.0, "ok"), (1, 1.0, "wrong"), (2, 1.0, "ok")]
    rows = [{"devices": count, "seconds": s, "status": status} for count, s, status in times]
    runner.add_scaling_efficiency(rows)
    assert [row.get("scaling_efficiency") for row in rows] == [None, 0.8, 1.0, None, None]


@pytest.mark.slow
def test_bench_runs_on_virtual_devices():
    program = (
        "import json, tagjax; tagjax.bench; tagjax.benchmark.timing.MIN_SECONDS = 0\n"
        "model = tagjax.models.MultDAE(hidden=8, code=4)\n"
        f"print(json.dumps(tagjax.bench(['epoch', 'top-k'], model=model, devices='all', **{TINY})))"
    )
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    run = json.loads(subprocess.check_output([sys.executable, "-c", program], env=environment))
    assert get_column(run, "devices") == [1, 2, 1, 2]
    assert set(get_column(run, "status")) == {"ok"}
    assert all(efficiency > 0 for efficiency in get_column(run, "scaling_efficiency")[1::2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "tpu"], "no TPU"),
        (["--workload", "eaze"], "Did you mean 'ease'"),
        (["--model", "knn", "--workload", "admm"], "knn fit, knn top-k"),
        (["--model", "nonesuch"], "Unknown model"),
        (["--size", "huge"], "Unknown size"),
        (["--size", "small", "--size", "paper", "--tags", 50], "several sizes"),
        (["--tags", 9], "tags must be an integer of at least 10, not 9"),
        (["--items", 0], "items must be"),
        (["--batch-size", -1], "batch_size must be"),
        (["--devices", 0], "devices must be"),
        (["--devices", "two"], "an integer or all"),
        (["--devices", 999], "999 devices"),
        (["--plot", "a.png", "--roofline", "a.png"], "one file"),
        (["--compare"], "requires saved runs"),
        (["--compare", "a.json", "--sweep"], "runs nothing"),
    ],
)
def test_invalid_options_exit_with_status_2(cli, arguments, message):
    assert message in cli("bench", *arguments, status=2).stderr
