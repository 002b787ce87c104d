"""The lifetime of compiled scoring programs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, update_wrapper
from typing import Any

from tagjax.ops.platform import Program, jit


class ProgramCache:
    """Compiled scoring programs, which are freed with this object.

    JAX keeps a function's programs for as long as the function exists. A server whose model keeps
    changing shape therefore gives each shape a cache of its own.
    """

    def __init__(self) -> None:
        self._programs: dict[Callable[..., Any], Program[Any]] = {}

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Make scoring in the current thread use this cache until the `with` block ends."""
        token = _active_cache.set(self)
        try:
            yield
        finally:
            _active_cache.reset(token)

    def get_program(self, function: Callable[..., Any], **jit_options: Any) -> Program[Any]:
        """Return this cache's `ops.jit(function, **jit_options)`, which the first call creates."""
        if function not in self._programs:
            copy = update_wrapper(partial(function), function)
            self._programs.setdefault(function, jit(copy, **jit_options))
        return self._programs[function]


PROCESS_CACHE = ProgramCache()
"""The cache that is active by default."""

_active_cache = ContextVar("active_cache", default=PROCESS_CACHE)


def get_program(function: Callable[..., Any], **jit_options: Any) -> Program[Any]:
    """Return `ProgramCache.get_program` of the active cache."""
    return _active_cache.get().get_program(function, **jit_options)
