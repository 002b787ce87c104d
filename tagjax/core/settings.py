"""Settings are the fields of frozen dataclasses: declaration, validation, parsing and pytrees."""

import copy
import dataclasses
import math
import numbers
import operator
from abc import ABCMeta
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args, get_origin, get_type_hints

import jax
import numpy as np

from tagjax.errors import TagjaxError, make_unknown_name_error

_AUTO = "auto"
_TYPE_NAMES = {bool: "true or false", int: "an integer", float: "a number", str: "a string"}
_COMPARISONS = {
    "at least": operator.ge,
    "above": operator.gt,
    "at most": operator.le,
    "below": operator.lt,
}
NOT_A_SETTING = {"setting": False}
"""Metadata of a field that is not validated, parsed or saved."""


class MissingMethodError(TagjaxError, NotImplementedError):
    """A subclass does not define a method that its base class requires.

    Args:
        instance: the object that lacks the method.
        signature: the method's name and parameters, such as "score(params, batch)".
    """

    def __init__(self, instance: object, signature: str) -> None:
        super().__init__(f"{type(instance).__name__} must define the method {signature}.")


def setting(
    default: Any,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    below: float | None = None,
) -> Any:
    """Declare a finite numeric field of a `Settings` dataclass, with its valid range.

    Args:
        default: the default value. None means that `fit` selects the value.
        least: the inclusive lower bound.
        above: the exclusive lower bound.
        most: the inclusive upper bound.
        below: the exclusive upper bound.

    Returns:
        A dataclass field.
    """
    bounds = {"at least": least, "above": above, "at most": most, "below": below}
    given_bounds = {relation: bound for relation, bound in bounds.items() if bound is not None}
    return dataclasses.field(default=default, metadata={"range": given_bounds})


class _SettingsMeta(ABCMeta):
    """Registers each class as a pytree, and accepts base classes in any order."""

    def __new__(mcs, name: str, bases: tuple[type, ...], *args: Any, **kwargs: Any) -> Any:
        # Python rejects `class A(Model, Trainable)`, because Trainable already extends Model.
        ancestors = {ancestor for base in bases for ancestor in base.__mro__[1:]}
        direct_bases = tuple(base for base in bases if base not in ancestors)
        cls = super().__new__(mcs, name, direct_bases, *args, **kwargs)
        return jax.tree_util.register_pytree_with_keys_class(cls)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(metaclass=_SettingsMeta):
    """The base of models, distribution learners and policies: a validated, frozen dataclass.

    Every subclass is a pytree. Its leaves are the fields that are declared `float` or
    `float | None`, and all other fields are static. An instance can therefore be an argument of a
    jitted function, which is not compiled again when a float changes, and `jax.vmap` and `jax.grad`
    can map over or differentiate those floats.

    Attributes:
        presets: named groups of settings, for `preset`.
    """

    presets: ClassVar[dict[str, dict[str, Any]]] = {}

    def __post_init__(self) -> None:
        validate_settings(self)

    @classmethod
    def preset(cls, name: str, **overrides: Any) -> Self:
        """Create an instance from one of `presets`.

        Args:
            name: the key in `presets`.
            **overrides: settings that replace the preset's values.

        Returns:
            The new instance.
        """
        return build_settings(cls, {"preset": name, **overrides})

    def get_settings(self) -> dict[str, Any]:
        """Return the value of each setting by name. These are what a model file stores."""
        return {name: getattr(self, name) for name in _get_declarations(type(self))}

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], Self]:
        """Return the float settings, and a copy without them as the pytree's static part."""
        names = _get_float_names(type(self))
        children = [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in names]
        return children, _copy_unvalidated(self, dict.fromkeys(names).items())

    @classmethod
    def tree_unflatten(cls, static: Self, children: Iterable[Any]) -> Self:
        """Invert `tree_flatten_with_keys`."""
        return _copy_unvalidated(static, zip(_get_float_names(cls), children, strict=True))


def validate_settings(settings: Settings) -> None:
    """Check that each setting has its declared type and lies in its range.

    A float setting may also be a tracer, which is not checked, or an array of values.

    Args:
        settings: a dataclass instance. Scalars are converted in place to their declared type.

    Raises:
        TagjaxError: naming the first invalid setting and its value.
    """
    for name, (kind, optional, bounds) in _get_declarations(type(settings)).items():
        value = getattr(settings, name)
        if (value is None and optional) or (kind is float and isinstance(value, jax.core.Tracer)):
            continue
        if get_origin(kind) is Literal and value not in get_args(kind):
            raise make_unknown_name_error(name, str(value), get_args(kind))
        if kind not in _TYPE_NAMES:
            continue
        is_array = kind is float and isinstance(value, jax.Array | np.ndarray)
        for scalar in np.asarray(value).ravel().tolist() if is_array else [value]:
            if not _has_type(scalar, kind):
                raise TagjaxError(f"{name} must be {_TYPE_NAMES[kind]}, not {scalar!r}.")
            if bounds is not None:
                _check_range(name, scalar, bounds)
        if not is_array or value.ndim == 0:
            object.__setattr__(settings, name, kind(value))


def build_settings[T: Settings](cls: type[T], values: Mapping[str, Any]) -> T:
    """Create an instance of a settings class from values by name.

    Args:
        cls: the dataclass.
        values: see `parse_settings`.

    Returns:
        The validated instance.
    """
    return cls(**parse_settings(cls, values))


def parse_settings(cls: type[Settings], values: Mapping[str, Any]) -> dict[str, Any]:
    """Convert values from the command line or JSON to the types that `cls` declares.

    Args:
        cls: the dataclass.
        values: settings by name. A string is parsed as the field's type, and "auto" as None. The
            key "preset" supplies the values of one of `cls.presets` for the other settings.

    Returns:
        Keyword arguments for `cls`.

    Raises:
        TagjaxError: if a setting or the preset is unknown.
    """
    values = dict(values)
    presets = cls.presets
    if presets and "preset" in values:
        preset = values.pop("preset")
        if preset not in presets:
            raise make_unknown_name_error("preset", preset, presets)
        values = presets[preset] | values
    declarations = _get_declarations(cls)
    for name, value in values.items():
        if name not in declarations:
            known_names = [*declarations, "preset"] if presets else [*declarations]
            raise make_unknown_name_error("setting", name, known_names)
        if isinstance(value, str):
            values[name] = _parse_value(value, declarations[name])
        elif isinstance(value, list):  # JSON has no tuples, and settings must be hashable.
            values[name] = tuple(value)
    return values


def format_value(value: Any) -> str:
    """Return the string that `parse_settings` and `--set` convert to `value`."""
    if value is None:
        return _AUTO
    return str(value).lower() if isinstance(value, bool) else str(value)


class _Declaration(NamedTuple):
    kind: Any
    optional: bool
    bounds: Mapping[str, float] | None


@cache
def _get_declarations(cls: Any) -> dict[str, _Declaration]:
    hints = get_type_hints(cls)
    declarations = {}
    for field in dataclasses.fields(cls):
        if field.metadata.get("setting", True):
            hint = hints[field.name]
            optional = type(None) in get_args(hint)
            kind = get_args(hint)[0] if optional else hint
            declarations[field.name] = _Declaration(kind, optional, field.metadata.get("range"))
    return declarations


@cache
def _get_float_names(cls: Any) -> tuple[str, ...]:
    return tuple(name for name, field in _get_declarations(cls).items() if field.kind is float)


def _copy_unvalidated[T](settings: T, values: Iterable[tuple[str, Any]]) -> T:
    """JAX unflattens with placeholders as leaves, which `__post_init__` would reject."""
    duplicate = copy.copy(settings)
    for name, value in values:
        object.__setattr__(duplicate, name, value)
    return duplicate


def _has_type(value: Any, kind: type) -> bool:
    if isinstance(value, bool) or kind in (bool, str):
        return type(value) is kind
    return isinstance(value, numbers.Integral if kind is int else numbers.Real)


def _check_range(name: str, value: float, bounds: Mapping[str, float]) -> None:
    is_finite = abs(value) < math.inf
    is_in_range = all(_COMPARISONS[relation](value, bound) for relation, bound in bounds.items())
    if is_finite and is_in_range:
        return
    valid_range = " and ".join(f"{relation} {bound:g}" for relation, bound in bounds.items())
    expected = valid_range if is_finite else f"a finite number {valid_range}".strip()
    raise TagjaxError(f"{name} must be {expected}, not {value}.")


def _parse_value(text: str, declaration: _Declaration) -> Any:
    if declaration.optional and text.lower() == _AUTO:
        return None
    try:
        if declaration.kind is bool:
            return {"true": True, "false": False}[text.lower()]
        return declaration.kind(text) if declaration.kind in (int, float) else text
    except (KeyError, ValueError):
        return text  # `validate_settings` reports the expected type.
