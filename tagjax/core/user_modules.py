"""Importing the user's code, whose `@register` calls add models to the registries."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from tagjax.errors import TagjaxError


def import_user_module(module_or_file: str) -> ModuleType:
    """Import a module by its name or by the path of its file, as `tagjax --import` does.

    An exception that the module's own code raises is not caught, so its traceback is shown.

    Args:
        module_or_file: a path that ends in ".py", or the name of a module that is installed or
            in the working directory.

    Returns:
        The module.

    Raises:
        TagjaxError: if there is no such file or module.
    """
    if module_or_file.endswith(".py"):
        return _import_file(Path(module_or_file).expanduser().resolve())
    error = TagjaxError(
        f"No module is named {module_or_file!r}. Give the name of an installed module, or the "
        "path of a .py file."
    )
    if not all(part.isidentifier() for part in module_or_file.split(".")):
        raise error
    _add_search_path(os.getcwd())
    try:
        return importlib.import_module(module_or_file)
    except ModuleNotFoundError as cause:
        # The module may exist, and import another that does not.
        if f"{module_or_file}.".startswith(f"{cause.name}."):
            raise error from None
        raise


def _import_file(path: Path) -> ModuleType:
    # A prefix keeps a file such as "random.py" from replacing the module of that name.
    name = f"tagjax_user_{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise TagjaxError(f"Cannot import {path}: there is no such file.")
    _add_search_path(str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _add_search_path(directory: str) -> None:
    """It goes last, so that the user's files shadow no installed package."""
    if directory not in sys.path:
        sys.path.append(directory)
