"""A registry of classes by name, for models, distribution learners and policies."""

import dataclasses
import types
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Any, overload

from tagjax.core.settings import Settings, build_settings, parse_settings
from tagjax.errors import TagjaxError, make_unknown_name_error


class Registry[T: Settings]:
    """The subclasses of `base` that can be selected, saved and loaded by name.

    Only a built-in name or an installed entry point causes an import, so a name that was read from
    a file cannot run code. `name in registry` and iteration over names are supported.

    Args:
        kind: what the classes are called in messages, such as "model".
        base: their base class.
        built_in: for each name, the class or a "module:attribute" path to import on first use.
        entry_point_group: the entry point group through which installed packages add classes.
    """

    def __init__(
        self,
        kind: str,
        base: type[T],
        built_in: Mapping[str, type[T] | str],
        entry_point_group: str | None = None,
    ) -> None:
        self.kind = kind
        self._base = base
        self._built_in = built_in
        self._entry_point_group = entry_point_group
        self._registered: dict[str, type[T]] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._built_in or name in self._registered or name in self.list_names()

    def __iter__(self) -> Iterator[str]:
        return iter(self.list_names())

    @overload
    def register[C: type](self, name: str) -> Callable[[C], C]: ...
    @overload
    def register[C: type](self, name: str, cls: C) -> C: ...
    def register(self, name: str, cls: type | None = None) -> Any:
        """Give a class the name under which it is selected, saved and loaded.

        Args:
            name: any name that is not built in. Registering it again replaces the class.
            cls: a frozen dataclass. Omit it to use `register(name)` as a decorator.

        Returns:
            `cls`, or the decorator.
        """
        if cls is None:
            return lambda cls: self.register(name, cls)
        if name in self._built_in:
            raise TagjaxError(
                f"{name!r} is a built-in {self.kind}. Register yours under another name."
            )
        self._registered[name] = _add_base_class(cls, self._base)
        return cls

    def list_names(self) -> list[str]:
        """Return the built-in, registered and installed names, in that order."""
        return list(dict.fromkeys([*self._built_in, *self._registered, *self._find_entry_points()]))

    def get_class(self, name: str) -> type[T]:
        """Return the class that has `name`, or raise a `TagjaxError` that lists the known names."""
        if name in self._built_in:
            entry = self._built_in[name]
            return resolve_name(entry) if isinstance(entry, str) else entry
        if name not in self._registered:
            entry_points = self._find_entry_points()
            if name not in entry_points:
                error = make_unknown_name_error(self.kind, name, self.list_names())
                raise TagjaxError(
                    f"{error} A {self.kind} from other code must be installed, or registered in a "
                    "module that is loaded with `tagjax --import`."
                )
            self.register(name, entry_points[name].load())
        return self._registered[name]

    def create(self, name: str, /, **values: Any) -> T:
        """Create an instance by name, for example `create("tr-aae", preset="paper")`.

        Args:
            name: the registered name.
            **values: settings. A string is parsed as the setting's type.

        Returns:
            The validated instance.
        """
        return build_settings(self.get_class(name), values)

    def resolve(self, choice: str | type[T] | T, values: Mapping[str, Any] | None = None) -> T:
        """Create an instance from whatever a public function accepts in its place.

        Args:
            choice: a name, a class or an instance.
            values: settings that replace the defaults, or those of the instance.

        Returns:
            The validated instance.
        """
        values = values or {}
        if isinstance(choice, str):
            return self.create(choice, **values)
        if isinstance(choice, type):
            return build_settings(_add_base_class(choice, self._base), values)
        if not isinstance(choice, self._base):
            choice = _add_base_class(type(choice), self._base)(**vars(choice))
        if not values:
            return choice
        return dataclasses.replace(choice, **parse_settings(type(choice), values))

    def get_name(self, instance: T) -> str:
        """Return the registered name of the instance's class, or else the class's own name."""
        return self._find_name(type(instance)) or type(instance).__name__

    def to_stored(self, instance: T) -> tuple[str, dict[str, Any]]:
        """Return the name and the settings from which `create` rebuilds `instance`.

        Raises:
            TagjaxError: if the instance's class is not registered.
        """
        name = self._find_name(type(instance))
        if name is None:
            raise TagjaxError(
                f"Register the {self.kind} {type(instance).__name__} with `register(name)` before "
                "saving it."
            )
        return name, instance.get_settings()

    def _find_name(self, cls: type) -> str | None:
        path = f"{cls.__module__}:{cls.__qualname__}"
        entries = {**self._built_in, **self._registered}
        return next((name for name, entry in entries.items() if entry in (cls, path)), None)

    def _find_entry_points(self) -> dict[str, Any]:
        if self._entry_point_group is None:
            return {}
        from importlib.metadata import entry_points

        return {point.name: point for point in entry_points(group=self._entry_point_group)}


@cache
def _add_base_class(cls: type, base: type) -> Any:
    """A frozen dataclass that only defines the required methods gains the defaults of `base`."""
    if not dataclasses.is_dataclass(cls) or cls.__hash__ is None:
        raise TagjaxError(
            f"{cls.__name__} must be a frozen dataclass of settings, such as a subclass of "
            f"{base.__name__}."
        )
    return cls if issubclass(cls, base) else types.new_class(cls.__name__, (cls, base))
