"""The command line's one global JAX option: a cache of compiled programs."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

MAX_CACHE_BYTES = 256 * 2**20
_DIRECTORY_NAME = "compiled"
_READ_ERROR = r"Error reading persistent compilation cache entry for '(.*?)'"
_show_warning = warnings.showwarning


def enable_compilation_cache() -> None:
    """Cache compiled programs in the user's cache directory, if that directory is private.

    Whoever can write to the cache can run code as this user. A directory that the user names in
    `JAX_COMPILATION_CACHE_DIR` is left to JAX.
    """
    import jax

    from tagjax.datasets.download import create_private_cache_directory

    if os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        return
    directory = create_private_cache_directory(_DIRECTORY_NAME)
    if directory is None:
        return
    evict_entries(directory, MAX_CACHE_BYTES)
    warnings.filterwarnings("always", _READ_ERROR)
    warnings.showwarning = _handle_warning
    jax.config.update("jax_compilation_cache_dir", str(directory))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def evict_entries(directory: Path, max_bytes: int) -> None:
    """Delete the least recently used entries in `directory` until at most `max_bytes` remain."""
    with suppress(OSError):  # another process may be evicting too
        statuses = {path: path.stat() for path in directory.glob("*-cache")}
        excess_bytes = sum(status.st_size for status in statuses.values()) - max_bytes
        for path in sorted(statuses, key=lambda path: statuses[path].st_atime):
            if excess_bytes <= 0:
                break
            path.unlink()
            excess_bytes -= statuses[path].st_size


def _get_directory() -> Path:
    from tagjax.datasets.download import get_cache_directory  # it imports NumPy and SciPy

    return get_cache_directory() / _DIRECTORY_NAME


def _handle_warning(message: Warning | str, *arguments: Any, **keywords: Any) -> None:
    """JAX warns of a corrupt entry and recompiles, but stores the result only if none exists."""
    match = re.match(_READ_ERROR, str(message))
    if match is None:
        _show_warning(message, *arguments, **keywords)
        return
    # The warning names the program but not its key, so all of the program's entries are deleted.
    with suppress(OSError):
        for path in _get_directory().glob("*-cache"):
            if path.name.startswith(f"{match[1]}-"):
                path.unlink()
