"""One device, four virtual devices, and two processes on loopback give the same result."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

import tagjax

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="compares CPU processes")


def is_host_name_loopback():
    """The CPU transport listens on the address of the host name."""
    try:
        addresses = socket.getaddrinfo(socket.gethostname(), None)
    except OSError:
        return False
    return all(address[0].startswith("127.") or address[0] == "::1" for *_, address in addresses)


requires_loopback = pytest.mark.skipif(
    not is_host_name_loopback(), reason="the host name does not resolve to loopback"
)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run_python(*arguments, **variables):
    environment = {
        name: value for name, value in os.environ.items() if "_proxy" not in name.lower()
    }
    environment |= {name: str(value) for name, value in variables.items()}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=environment, timeout=300, text=True)


def run_program(mode, directory, **variables):
    output = run_python(Path(__file__).with_name("device_program.py"), mode, directory, **variables)
    return json.loads(output.splitlines()[-1])


@pytest.fixture(scope="module")
def expected():
    return run_program("single", "")


def assert_same_results(actual, expected):
    assert "sharded" in actual
    for name in actual.keys() - {"bytes"}:
        expected_name = "tr-aae" if name == "sharded" else name
        for key in ("losses", "scores"):
            np.testing.assert_allclose(actual[name][key], expected[expected_name][key], rtol=5e-3)
        matches = np.array(actual[name]["top_tags"]) == expected[expected_name]["top_tags"]
        assert matches.mean() > 0.99


def test_four_devices_match_one_device(expected, tmp_path):
    actual = run_program("mesh", tmp_path, JAX_NUM_CPU_DEVICES=4)
    assert_same_results(actual, expected)
    assert actual["bytes"] < 0.35 * expected["bytes"]


@requires_loopback
def test_two_processes_under_slurm_match_one_device(expected, tmp_path):
    slurm = {"SLURM_JOB_ID": 1, "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": 2}
    slurm |= {"SLURM_LOCALID": 0, "JAX_COORDINATOR_PORT": find_free_port()}

    def run_process(index):
        return run_program("cluster", tmp_path / str(index), SLURM_PROCID=index, **slurm)

    with ThreadPoolExecutor(2) as pool:
        for actual in pool.map(run_process, range(2)):
            assert_same_results(actual, expected)
    assert [path.name for path in tmp_path.iterdir()] == ["0"]


@requires_loopback
def test_only_process_0_prints_results(cli, tmp_path):
    model_path = tmp_path / "m"
    cli("train", "sample", "-o", model_path, "--model", "ease")
    arguments = ["suggest", model_path, "--input", "sample"]
    options = ["--coordinator", f"127.0.0.1:{find_free_port()}", "--processes", 2, "--process"]

    def get_top_tags(output):
        return [json.loads(line)["suggestions"][0]["tag"] for line in output.splitlines()]

    with ThreadPoolExecutor(2) as pool:
        outputs = list(
            pool.map(lambda index: run_python("-m", "tagjax", *arguments, *options, index), (0, 1))
        )
    assert get_top_tags(outputs[0]) == get_top_tags(cli(*arguments).stdout)
    assert outputs[1] == ""


@pytest.mark.parametrize(
    ("bind", "expected_address"),
    [(None, "localhost:9000"), ("127.0.0.1", "127.0.0.1:9000"), ("[::1]:80", "[::1]:80")],
)
def test_join_binds_one_address_and_probes_no_cluster(monkeypatch, bind, expected_address):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **options: calls.append(options))
    tagjax.devices.join("localhost:9000", 2, 0, bind=bind)
    assert calls == [
        {"cluster_detection_method": "deactivate", "coordinator_bind_address": expected_address}
    ]


@pytest.mark.parametrize(
    ("cluster", "message"), [("slurm", "No slurm environment"), ("slrum", "Did you mean 'slurm'")]
)
def test_join_rejects_absent_cluster(monkeypatch, cluster, message):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with pytest.raises(tagjax.TagjaxError, match=message):
        tagjax.devices.join(cluster=cluster)


def test_devices_option_validates_count(cli, tmp_path):
    arguments = ["train", "sample", "-o", tmp_path / "m", "--model", "popularity"]
    assert "JAX sees 1" in cli(*arguments, "--devices", 9, status=2).stderr
    assert "must divide" in cli(*arguments, "--tag-shards", 2, status=2).stderr
    assert "--coordinator" in cli(*arguments, "--processes", 2, status=2).stderr
    cli(*arguments, "--devices", "all")
    output = cli("suggest", tmp_path / "m", "--input", "sample", "--devices", 1).stdout
    assert output.count("\n") == 2_000
