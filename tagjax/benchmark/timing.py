"""Wall-clock timing of repeated calls. Nothing here needs JAX."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

MIN_SECONDS = 0.5
_MAX_REPEATS = 200


def time_calls[Answer](
    run: Callable[[], Answer], repeats: int, min_seconds: float | None = None
) -> tuple[list[float], Answer]:
    """Call `run` at least `repeats` times, and up to 200 times until `min_seconds` have passed.

    Args:
        run: a function that is already compiled, and that waits for its device before it returns.
        repeats: the minimum number of calls, at least 1.
        min_seconds: the minimum total time. The default is half a second.

    Returns:
        The seconds that each call took, and the last call's answer.
    """
    min_seconds = MIN_SECONDS if min_seconds is None else min_seconds
    seconds: list[float] = []
    while True:
        started = time.perf_counter()
        answer = run()
        seconds.append(time.perf_counter() - started)
        if len(seconds) >= repeats and (
            sum(seconds) >= min_seconds or len(seconds) >= _MAX_REPEATS
        ):
            return seconds, answer
        del answer  # it may be as large as the workload's other arrays together


def summarize_times(seconds: Sequence[float]) -> dict[str, Any]:
    """Summarize timings.

    Args:
        seconds: the time of each call.

    Returns:
        The median as "seconds", the lower and upper "quartiles", and the number of "repeats".
    """
    lower, median, upper = np.quantile(seconds, [0.25, 0.5, 0.75]).tolist()
    return {"seconds": median, "quartiles": [lower, upper], "repeats": len(seconds)}
