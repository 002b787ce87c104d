"""Checking that a fit has enough memory before it allocates any, and releasing freed memory."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import jax

from tagjax.errors import TagjaxError

_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def require_memory(required_bytes: float, subject: str, remedy: str) -> None:
    """Check an estimate against the memory of the default device, the host and the container.

    Args:
        required_bytes: the estimated peak memory.
        subject: what requires it, for the start of the message.
        remedy: a sentence that says how to require less.

    Raises:
        TagjaxError: if `required_bytes` exceeds any of these limits.
    """
    device_memory = jax.local_devices()[0].memory_stats() or {}
    import psutil  # only training needs it

    limits = [psutil.virtual_memory().total, *_read_cgroup_limits()]
    total_bytes = min(device_memory.get("bytes_limit", float("inf")), *limits)
    if required_bytes > total_bytes:
        raise TagjaxError(
            f"{subject} needs about {required_bytes / 1e9:,.1f} GB of memory, and there are "
            f"{total_bytes / 1e9:,.1f} GB. {remedy}"
        )


def release_free_memory() -> None:
    """Return freed memory to the system. After compiling, glibc would keep hundreds of MB."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _read_cgroup_limits() -> Iterator[int]:
    """The limits in bytes of this process's cgroup (v1 or v2) and of its ancestors."""
    if not _CGROUP_MEMBERSHIP.exists():
        return
    for line in _CGROUP_MEMBERSHIP.read_text().splitlines():
        _, controllers, group_path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        file_name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = PurePosixPath(group_path.lstrip("/"))
        for directory in (group, *group.parents):
            # A container mounts only its own subtree, and "max" means that there is no limit.
            with suppress(OSError, ValueError):
                yield int((_CGROUP_ROOT / controllers / directory / file_name).read_text())
