"""Operations that have one implementation for CPU and one for accelerators, and their derivatives.

The fast implementations use `while` loops and integer arithmetic, which JAX cannot differentiate in
reverse mode. A `custom_vjp` would rule out forward mode, so each operation is a JAX primitive whose
derivatives are again such operations. Only the target platform's implementation is ever traced.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tagjax.ops import platform

type Implementation = Callable[..., Array]


@dataclass(frozen=True)
class Kernel:
    """An operation from arrays to one array.

    The derivative comes from `reference` or, for a multilinear operation, from `transposes`.

    Attributes:
        cpu: the implementation for CPU.
        accelerator: the implementation for every other platform.
        shape: the shape of the result. Its dtype is the promoted dtype of the float operands.
        reference: an implementation that JAX can differentiate.
        transposes: one function for each of the leading operands, in each of which the operation is
            linear. It maps (cotangent, *operands) to that operand's cotangent, and gets None in
            place of the operand itself.
    """

    cpu: Implementation
    accelerator: Implementation
    shape: tuple[int, ...]
    reference: Implementation | None = None
    transposes: tuple[Implementation, ...] = ()

    def __call__(self, *operands: Any) -> Array:
        """Apply the operation to `operands`, which are arrays."""
        return _kernel_primitive.bind(*map(jnp.asarray, operands), kernel=self)


def _lower(context: Any, *operands: Any, kernel: Kernel, platform_name: str = "") -> Any:
    on_cpu = platform_name in platform.CPU_KERNEL_PLATFORMS
    implementation = kernel.cpu if on_cpu else kernel.accelerator
    return mlir.lower_fun(implementation, multiple_results=False)(context, *operands)


def _infer_result(*operands: Any, kernel: Kernel) -> jax.core.ShapedArray:
    dtypes = [operand.dtype for operand in operands if jnp.issubdtype(operand.dtype, jnp.floating)]
    return jax.core.ShapedArray(kernel.shape, reduce(jnp.promote_types, dtypes))


def _compute_jvp(primals: Sequence[Any], tangents: Sequence[Any], kernel: Kernel) -> Any:
    perturbed = [index for index, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]

    def substitute(replacements: dict[int, Any]) -> list[Any]:
        return [replacements.get(index, primal) for index, primal in enumerate(primals)]

    if kernel.reference is None:
        terms = [kernel(*substitute({index: tangents[index]})) for index in perturbed]
        return kernel(*primals), reduce(jnp.add, terms)

    reference = kernel.reference
    _, tangent = jax.jvp(
        lambda values: reference(*substitute(values)),
        ({index: primals[index] for index in perturbed},),
        ({index: tangents[index] for index in perturbed},),
    )
    return kernel(*primals), tangent


def _transpose(cotangent: Any, *operands: Any, kernel: Kernel) -> list[Any]:
    known = [None if ad.is_undefined_primal(operand) else operand for operand in operands]
    cotangent = ad.instantiate_zeros(cotangent)
    return [
        kernel.transposes[index](cotangent, *known).astype(operand.aval.dtype)
        if ad.is_undefined_primal(operand)
        else None
        for index, operand in enumerate(operands)
    ]


def _batch(axis_data: Any, operands: Sequence[Any], axes: Sequence[Any], kernel: Kernel) -> Any:
    if all(axis is None for axis in axes):
        return kernel(*operands), None
    axes = tuple(axes)

    def batch_transpose(index: int) -> Implementation:
        in_axes = (0, *axes[:index], None, *axes[index + 1 :])
        if axes[index] is not None:
            return jax.vmap(kernel.transposes[index], in_axes, axes[index])
        return lambda *arguments: jax.vmap(kernel.transposes[index], in_axes)(*arguments).sum(0)

    batched = Kernel(
        jax.vmap(kernel.cpu, axes),
        jax.vmap(kernel.accelerator, axes),
        (axis_data.size, *kernel.shape),
        None if kernel.reference is None else jax.vmap(kernel.reference, axes),
        tuple(map(batch_transpose, range(len(kernel.transposes)))),
    )
    return batched(*operands), 0


@partial(platform.jit, static_argnames="kernel")
def _bind_compiled(*operands: Any, kernel: Kernel) -> Array:
    return kernel(*operands)


def _run_eagerly(*operands: Any, kernel: Kernel) -> Array:
    with jax.disable_jit(False):
        return _bind_compiled(*operands, kernel=kernel)


_kernel_primitive = Primitive("tagjax_kernel")
_kernel_primitive.def_impl(_run_eagerly)
_kernel_primitive.def_abstract_eval(_infer_result)
mlir.register_lowering(_kernel_primitive, _lower)
mlir.register_lowering(_kernel_primitive, partial(_lower, platform_name="cpu"), platform="cpu")
ad.primitive_jvps[_kernel_primitive] = _compute_jvp
ad.primitive_transposes[_kernel_primitive] = _transpose
batching.fancy_primitive_batchers[_kernel_primitive] = _batch
