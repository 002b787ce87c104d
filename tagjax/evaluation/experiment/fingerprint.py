"""Digests of data and models that are equal across processes, and change when the content does."""

import dataclasses
import hashlib
import inspect
import json
import sys
from collections.abc import Mapping, Set
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import jax
import numpy as np
from scipy import sparse

from tagjax.data.dataset import Dataset
from tagjax.embedding.embedder import Embedder

_SCALAR_TYPES = (type(None), bool, int, float, str)


def compute_fingerprint(value: object) -> str:
    """Compute a digest of settings, arrays, containers and code.

    A dataclass is described by its fields and its class. Outside tagjax, a class or function is
    described by its bytecode and by the constants and helper functions that it refers to. So an
    edit to a user's model changes the digest, and an edit elsewhere in the same file does not.

    Args:
        value: the value.

    Returns:
        32 hexadecimal digits.
    """
    description = json.dumps(_Describer().describe(value))
    return hashlib.sha256(description.encode()).hexdigest()[:32]


def compute_data_fingerprint(data: Dataset) -> str:
    """Return a digest of everything in `data` that can affect a split, a fit or a metric."""
    return compute_fingerprint(dataclasses.replace(data, ids=np.empty(0), name="", readings=()))


class _Describer:
    """Converts values to JSON values. Each class and function is expanded once."""

    def __init__(self) -> None:
        self._expanded_ids: set[int] = set()

    def describe(self, value: Any) -> Any:
        if isinstance(value, _SCALAR_TYPES):
            return value
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return _describe_array(np.asarray(value))
        if sparse.issparse(value):
            matrix = value.tocsr()
            arrays = (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)
            return self.describe((matrix.shape, *arrays))
        if isinstance(value, Mapping):
            return self.describe(list(value.items()))
        if isinstance(value, Set):
            return sorted(json.dumps(self.describe(element)) for element in value)
        if isinstance(value, list | tuple):
            return [self.describe(element) for element in value]
        if isinstance(value, partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, CodeType):
            return [value.co_code.hex(), value.co_names, self.describe(value.co_consts)]
        if isinstance(value, type):
            return [self._describe_class(base) for base in value.__mro__]
        if isinstance(value, Embedder):  # its paths differ from one host to the next
            return [value.checksum, value.max_item_tokens, value.title_weight]
        if dataclasses.is_dataclass(value):
            fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
            return self.describe((type(value), fields))
        function = inspect.unwrap(value) if callable(value) else None
        if isinstance(function, FunctionType):
            return self._describe_function(function)
        text = repr(value)
        return type(value).__qualname__ if " at 0x" in text else text

    def _describe_class(self, cls: type) -> Any:
        if not self._should_expand(cls):
            return cls.__qualname__
        members = {
            name: member.fget if isinstance(member, property) else member
            for name, member in vars(cls).items()
            if not name.startswith("__") or name in ("__call__", "__post_init__")
        }
        return [cls.__qualname__, self._describe_references(members, cls.__module__)]

    def _describe_function(self, function: FunctionType) -> Any:
        closure = dict(
            zip(
                function.__code__.co_freevars,
                (cell.cell_contents for cell in function.__closure__ or ()),
                strict=True,
            )
        )
        if not self._should_expand(function):
            return function.__qualname__
        if function.__module__.partition(".")[0] == "optax":
            # An optimizer's hyperparameters, schedules and masks are all in its closure.
            return [function.__qualname__, self.describe(closure)]
        names = _list_referenced_names(function.__code__)
        references = {name: function.__globals__.get(name) for name in names} | closure
        code = (function.__code__, function.__defaults__, function.__kwdefaults__)
        return [self.describe(code), self._describe_references(references, function.__module__)]

    def _describe_references(self, references: Mapping[str, Any], module_name: str) -> Any:
        """Mutable values such as caches and logs are skipped, as is other packages' code."""
        descriptions = {}
        for name, value in sorted(references.items()):
            value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
            is_constant = isinstance(value, (*_SCALAR_TYPES, tuple, frozenset, partial))
            is_code = callable(value) and not _is_third_party(value, module_name)
            if value is not None and (is_constant or is_code):
                descriptions[name] = self.describe(value)
        return descriptions

    def _should_expand(self, code: type | FunctionType) -> bool:
        package = (code.__module__ or "builtins").partition(".")[0]
        if package == "tagjax" or package in sys.stdlib_module_names - {"__main__"}:
            return False
        is_new = id(code) not in self._expanded_ids
        self._expanded_ids.add(id(code))
        return is_new


def _describe_array(array: np.ndarray) -> Any:
    content = json.dumps(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return [array.dtype.name, array.shape, hashlib.sha256(content).hexdigest()]


def _list_referenced_names(code: CodeType) -> set[str]:
    nested = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*map(_list_referenced_names, nested))


def _is_third_party(value: Any, referring_module_name: str) -> bool:
    module = inspect.getmodule(inspect.unwrap(value))
    if module is None:
        return False
    is_same_package = module.__name__.partition(".")[0] == referring_module_name.partition(".")[0]
    return not is_same_package and "-packages" in str(module.__spec__ and module.__spec__.origin)
