"""Recording the time that JAX spends compiling, and the programs that it compiles."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import jax

_EVENT_PREFIX = "/jax/core/compile/"
_BACKEND_EVENT = f"{_EVENT_PREFIX}backend_compile_duration"


@dataclass
class CompilationLog:
    """The compilations that `record_compilations` has seen so far.

    Attributes:
        programs: the name of each program that was compiled, or loaded from the persistent
            compilation cache, in order of completion.
        spans: the (start, end) time of each tracing, lowering and compilation, in seconds.
    """

    programs: list[str] = field(default_factory=list)
    spans: list[tuple[float, float]] = field(default_factory=list)

    @property
    def program_count(self) -> int:
        """The number of `programs`."""
        return len(self.programs)

    @property
    def seconds(self) -> float:
        """The length of the union of `spans`: nested and concurrent spans count once."""
        total = covered_until = 0.0
        for start, end in sorted(self.spans):
            total += max(end - max(start, covered_until), 0)
            covered_until = max(end, covered_until)
        return total


@contextmanager
def record_compilations(current_thread_only: bool = False) -> Iterator[CompilationLog]:
    """Record all tracing, lowering and compilation inside a `with` block. Blocks may be nested.

    Args:
        current_thread_only: ignore what other threads compile meanwhile.

    Yields:
        A log that grows until the block ends.
    """
    log = CompilationLog()
    thread_id = threading.get_ident()

    def record_event(event: str, start_time: float, end_time: float, **details: str | int) -> None:
        if current_thread_only and threading.get_ident() != thread_id:
            return
        if event.startswith(_EVENT_PREFIX):
            log.spans.append((start_time, end_time))
        if event == _BACKEND_EVENT:
            log.programs.append(str(details["fun_name"]))

    jax.monitoring.register_event_time_span_listener(record_event)
    try:
        yield log
    finally:
        jax.monitoring.unregister_event_time_span_listener(record_event)
