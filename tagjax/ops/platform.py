"""Selection of kernels and compiler options by platform. No other package selects by platform."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

import jax
from jax.extend.core import find_top_trace

from tagjax.data.batch import BATCH_SIZE

CPU_KERNEL_PLATFORMS = ("cpu",)
"""The platforms that run the CPU kernels. Tests empty it to run the accelerator kernels on CPU."""

# The autotuner selects kernels by timing them, so two processes may sum in different orders.
# Without it, cuBLAS's heuristics select each kernel from the shapes.
_GPU_COMPILER_OPTIONS = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


def uses_cpu_kernels() -> bool:
    """Return whether JAX's default backend runs the CPU kernels, for decisions on the host."""
    return jax.default_backend() in CPU_KERNEL_PLATFORMS


def get_scoring_batch_size(has_features: bool) -> int:
    """Return the number of queries to score in one call.

    Each call costs an accelerator several transfers, so it gets more than `BATCH_SIZE` queries,
    unless `has_features`: dense features need a [queries, training items] similarity matrix.
    """
    return BATCH_SIZE if uses_cpu_kernels() or has_features else 4 * BATCH_SIZE


def get_embedding_token_count() -> int:
    """Return the number of tokens to embed in one call. On CPU more would overflow the caches."""
    return 1024 if uses_cpu_kernels() else 16_384


def get_dispatch_depth() -> int:
    """Return how many programs a loop should leave queued while it reads an earlier result.

    An accelerator idles while the host waits for a result and prepares the next call. On CPU the
    host and the programs share the cores, so queueing only delays the response to Ctrl-C.
    """
    return 0 if uses_cpu_kernels() else 2


def call_by_platform[Result](
    *operands: Any, cpu: Callable[..., Result], accelerator: Callable[..., Result]
) -> Result:
    """Call `cpu` or `accelerator`, whichever suits the platform that the program is lowered for.

    Args:
        *operands: the arguments of both functions.
        cpu: the implementation for CPU.
        accelerator: the implementation for every other platform, with the same result types.

    Returns:
        The selected function's result.
    """
    cpu_branches = dict.fromkeys(CPU_KERNEL_PLATFORMS, cpu)
    return jax.lax.platform_dependent(*operands, default=accelerator, **cpu_branches)


class Program[Result]:
    """A jitted function that is compiled without autotuning on GPU. See `jit`."""

    def __init__(self, function: Callable[..., Result], **jit_options: Any) -> None:
        self._plain = jax.jit(function, **jit_options)
        self._for_gpu = jax.jit(function, compiler_options=_GPU_COMPILER_OPTIONS, **jit_options)
        update_wrapper(self, function)

    def __call__(self, *args: Any, **kwargs: Any) -> Result:
        """Call the function. An `Array` parameter also accepts NumPy arrays and Python scalars."""
        return self._select_function()(*args, **kwargs)

    def trace(self, *args: Any, **kwargs: Any) -> jax.stages.Traced:
        """Trace the function for these arguments, as `jax.jit(function).trace` does."""
        return self._select_function().trace(*args, **kwargs)

    def lower(self, *args: Any, **kwargs: Any) -> jax.stages.Lowered:
        """Lower the function for these arguments, as `jax.jit(function).lower` does."""
        return self.trace(*args, **kwargs).lower()

    def _select_function(self) -> Any:
        # JAX accepts compiler options only on the outermost `jit`.
        if jax.default_backend() == "gpu" and not _is_tracing():
            return self._for_gpu
        return self._plain


def jit[Result](function: Callable[..., Result], **jit_options: Any) -> Program[Result]:
    """Compile `function` as `jax.jit` does, but on GPU with no kernel chosen by timing.

    The options apply to this program alone, and only where it is the outermost transformation.

    Args:
        function: a pure function of pytrees of arrays.
        **jit_options: options of `jax.jit`, such as `static_argnames` and `donate_argnames`.

    Returns:
        A callable with the signature of `function`, and the methods `trace` and `lower`.
    """
    return Program(function, **jit_options)


def _is_tracing() -> bool:
    current_trace = find_top_trace(())
    with jax.core.eval_context():
        return current_trace is not find_top_trace(())
