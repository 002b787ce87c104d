"""A timed computation, with its minimum cost and a check of its answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax

from tagjax.benchmark import synthetic
from tagjax.core.memory import require_memory
from tagjax.data.batch import Encoded

FLOAT_BYTES = 4.0
_BYTES_PER_ITEM, _BYTES_PER_TAG = 1_000, 100


@dataclass(frozen=True)
class Workload:
    """A computation whose inputs are ready.

    Attributes:
        dispatch: starts the computation, and returns its answer, which may not be ready yet.
        compute_error: maps that answer to its relative error.
        tolerance: the largest error of a correct answer.
        flops: the floating-point operations of the matrix products that the computation needs.
        traffic_bytes: the bytes that it must read and write.
        precision: the products' precision: "default", "highest" or "bfloat16".
    """

    dispatch: Callable[[], Any]
    compute_error: Callable[[Any], float]
    tolerance: float
    flops: float = 0.0
    traffic_bytes: float = 0.0
    precision: str = "default"

    def run(self) -> Any:
        """Do the computation once, and return its answer when the device has finished."""
        return jax.block_until_ready(self.dispatch())

    def compute_limit(self, rates: Mapping[str, float]) -> tuple[str, float]:
        """Compute the roofline limit, max(flops / product rate, traffic / memory rate).

        Args:
            rates: the result of `measure_device_rates`.

        Returns:
            Which term is larger, "matrix" or "memory", and its value in seconds.
        """
        matrix_seconds = self.flops / rates[self.precision]
        memory_seconds = self.traffic_bytes / rates["memory"]
        if matrix_seconds >= memory_seconds:
            return "matrix", matrix_seconds
        return "memory", memory_seconds


def require_bytes(required_bytes: float) -> None:
    """Raise TagjaxError if a workload that needs `required_bytes` cannot fit in memory."""
    require_memory(required_bytes, "The workload", "Use a smaller shape.")


def make_tag_data(items: int, tags: int) -> Encoded:
    """Return a synthetic tag matrix [items, tags] as encoded items, if it fits in memory."""
    require_bytes(_BYTES_PER_ITEM * items + _BYTES_PER_TAG * tags)
    return Encoded(synthetic.make_tag_matrix(items, tags))
