"""The parts of `experiments.accelerator` that its quick mode does not reach."""

import pytest

from experiments.accelerator.jobs import compute_agreement
from experiments.accelerator.report import format_report
from experiments.accelerator.worker import Worker, WorkerError


def test_agreement_requires_the_same_tags_in_the_same_order():
    first = [[("a", 0.5), ("b", 0.25)]] * 4
    second = [first[0], [("a", 0.5), ("b", 0.2)], [("b", 0.5), ("a", 0.25)], [("a", 0.5)]]
    assert compute_agreement(first, second) == {"same_tags": 0.5, "same_scores": 0.25}


def test_worker_reports_an_exception_and_an_exit():
    with Worker("builtins:dict") as worker:
        assert worker.call("setdefault", "key", 1) == worker.call("get", "key") == 1
        with pytest.raises(WorkerError, match="KeyError: 'missing'"):
            worker.call("pop", "missing")
    with Worker("sys:exit") as worker, pytest.raises(WorkerError, match="exited"):
        worker.call("run")


def test_speedup_is_against_the_fastest_correct_peer(rates):
    def make_result(seconds, status="ok"):
        return {"seconds": seconds, "status": status, "error": 0.0, "version": "2"}

    peers = {
        "slow": make_result(0.009),
        "fast": make_result(0.003),
        "incorrect": make_result(0.001, "wrong"),
        "broken": {"status": "failed", "traceback": "Traceback\nRuntimeError: capture\nAdvice"},
    }
    limit = {"compile_seconds": 1, "programs": ["a"], "limit_seconds": 0.001, "bound": "memory"}
    environment = {"device": "GPU", "cores": 2, "versions": {"jax": "1"}, "rates": rates}
    jobs = {"ease": make_result(0.002) | limit | {"peers": peers}}
    text = format_report({"environment": environment, "quick": False, "jobs": jobs})
    assert "| 50% memory | 3 ms | 1.50× |" in text and "failed: RuntimeError: capture" in text
