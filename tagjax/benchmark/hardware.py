"""The default device: its measured rates and its memory in use."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from tagjax.benchmark.timing import time_calls

_SAMPLING_INTERVAL_SECONDS = 0.005


@dataclass
class MemoryUsage:
    """The result of `track_memory`.

    Attributes:
        peak_bytes: the most memory in use so far.
    """

    peak_bytes: int = 0


def measure_device_rates(small: bool = False) -> dict[str, float]:
    """Measure the default device's peak rates on large arrays.

    Args:
        small: use arrays that take milliseconds. The rates then understate a large device's.

    Returns:
        The floating-point operations per second of a square matrix product in float32 at the
        "default" and the "highest" precision, and in "bfloat16"; and as "memory", the bytes per
        second that an elementwise operation reads and writes.
    """
    size = 512 if small else 2_048 if jax.default_backend() == "cpu" else 8_192
    matrix = jax.random.uniform(jax.random.key(0), (size, size))
    rates = {}
    for name in ("default", "highest", "bfloat16"):
        operand = matrix.astype(jnp.bfloat16) if name == "bfloat16" else matrix
        multiply = jax.jit(partial(jnp.matmul, precision="highest" if name == "highest" else None))
        rates[name] = 2 * size**3 / _measure_median_seconds(partial(multiply, operand, operand))

    vector = jnp.ones(16 * size**2)
    scale = jax.jit(lambda x: x * 1.0001, donate_argnums=0)

    def scale_in_place() -> jax.Array:
        nonlocal vector
        vector = scale(vector)
        return vector

    traffic_bytes = 2 * vector.nbytes
    return rates | {"memory": traffic_bytes / _measure_median_seconds(scale_in_place)}


@contextmanager
def track_memory() -> Iterator[MemoryUsage]:
    """Track the memory in use on the default device, or on CPU the process's resident memory.

    It is sampled every 5 ms. The allocator's own peak covers the whole process, so it counts only
    if it rises inside the block.

    Yields:
        The usage, which is final when the block ends.
    """
    device, process = jax.local_devices()[0], psutil.Process()
    earlier_peak = (device.memory_stats() or {}).get("peak_bytes_in_use", 0)
    usage, finished = MemoryUsage(), threading.Event()

    def take_sample() -> None:
        stats = device.memory_stats() or {"bytes_in_use": process.memory_info().rss}
        usage.peak_bytes = max(usage.peak_bytes, stats["bytes_in_use"])
        if stats.get("peak_bytes_in_use", 0) > earlier_peak:
            usage.peak_bytes = max(usage.peak_bytes, stats["peak_bytes_in_use"])

    def sample_until_finished() -> None:
        while not finished.wait(_SAMPLING_INTERVAL_SECONDS):
            take_sample()
        take_sample()

    sampler = threading.Thread(target=sample_until_finished)
    sampler.start()
    try:
        yield usage
    finally:
        finished.set()
        sampler.join()


def _measure_median_seconds(dispatch: Callable[[], jax.Array]) -> float:
    dispatch().block_until_ready()
    seconds, _ = time_calls(lambda: dispatch().block_until_ready(), repeats=5)
    return float(np.median(seconds))
