"""The versions and hardware that a published measurement should name."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from tagjax._version import __version__


def get_versions() -> dict[str, str]:
    """Return the versions of tagjax, Python and the numerical libraries."""
    packages = {name: version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")}
    return {"tagjax": __version__, "python": platform.python_version()} | packages


def describe_environment() -> dict[str, Any]:
    """Describe what a timing depends on besides its workload.

    Returns:
        The default device's "platform" and kind ("device"), the host's "processor" and "cores",
        the accelerator's "driver" (None on CPU), "xla_flags", JAX's default "matmul_precision",
        and the libraries' "versions".
    """
    device = jax.devices()[0]
    return {
        "platform": device.platform,
        "device": device.device_kind,
        "processor": _get_processor_name(),
        "cores": os.cpu_count(),
        "driver": _get_driver_version(device),
        "xla_flags": os.environ.get("XLA_FLAGS", ""),
        "matmul_precision": jax.config.jax_default_matmul_precision or "default",  # type: ignore[attr-defined]
        "versions": get_versions(),
    }


def _get_processor_name() -> str:
    """On Linux and macOS, `platform.processor` gives no more than the architecture."""
    if platform.system() == "Darwin":
        return _read_first_output_line("sysctl", "-n", "machdep.cpu.brand_string") or "unknown"
    cpu_info = Path("/proc/cpuinfo")
    match = cpu_info.exists() and re.search(r"model name\s*: (.+)", cpu_info.read_text())
    return match[1] if match else platform.processor() or platform.machine()


def _get_driver_version(device: Any) -> str | None:
    if device.platform == "cpu":
        return None
    runtime = " ".join(device.client.platform_version.split())
    query = ("--query-gpu=driver_version", "--format=csv,noheader")
    nvidia_driver = _read_first_output_line("nvidia-smi", *query)
    return f"{nvidia_driver} ({runtime})" if nvidia_driver else runtime


def _read_first_output_line(*command: str) -> str:
    """Return "" if the program is missing or fails."""
    try:
        output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return ""
    return output.partition("\n")[0].strip()
