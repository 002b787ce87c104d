"""Parameters that are not arrays."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Constant:
    """A value in a model's `params` that is fixed at compile time and saved in the model file.

    It is a pytree node with no leaves, so `params["names"].value` is a plain Python value under
    `jit`, and a different value compiles a different program.

    Attributes:
        value: a string, number, boolean or None, or a nested tuple of them. Lists become tuples.
    """

    value: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", _convert_lists(self.value))


def _convert_lists(value: Any) -> Any:
    """JSON has no tuples, and a static value must be hashable."""
    if isinstance(value, list | tuple):
        return tuple(map(_convert_lists, value))
    return value
