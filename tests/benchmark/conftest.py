import pytest

from tagjax.benchmark import runner, timing

RATES = {"default": 4e11, "highest": 2e11, "bfloat16": 8e11, "memory": 1e10}


@pytest.fixture(autouse=True)
def shorten_timing(monkeypatch):
    monkeypatch.setattr(timing, "MIN_SECONDS", 0)


@pytest.fixture
def rates(monkeypatch):
    """Fixed device rates, which take no time to measure."""
    monkeypatch.setattr(runner, "measure_device_rates", lambda small: RATES)
    return RATES
