"""The multilayer perceptron of the neural models, whose input may be sparse."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tagjax.core.sharding import constrain_batch_and_tag_sharded, count_tag_shards
from tagjax.core.types import Params
from tagjax.data.batch import Sparse
from tagjax.ops.products import matmul
from tagjax.ops.sparse import to_dense

_ACTIVATIONS = {"relu": nn.relu, "tanh": nn.tanh}


class SparseDense(nn.Module):
    """A dense layer, x · kernel + bias, whose input may be a `Sparse` batch.

    Attributes:
        input_size: the size of the input's last dimension.
        output_size: the size of the output's last dimension.
        compute_dtype: the dtype of a dense product. The output has the dtype of the parameters.
    """

    input_size: int
    output_size: int
    compute_dtype: str = "float32"

    @nn.compact
    def __call__(self, x: Sparse | Array) -> Array:
        """Map [..., input_size] to [..., output_size]."""
        shape = (self.input_size, self.output_size)
        kernel = self.param("kernel", nn.initializers.glorot_uniform(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.output_size,))
        if isinstance(x, Sparse):
            if count_tag_shards() == 1:
                return matmul(x, kernel, precision="default") + bias
            # A dense product is partitioned over the kernel's rows; a gather would copy them all.
            x = constrain_batch_and_tag_sharded(to_dense(x, self.input_size))
        # "float32" must not lower the precision of float64 parameters.
        dtype = kernel.dtype if self.compute_dtype == "float32" else self.compute_dtype
        return (x.astype(dtype) @ kernel.astype(dtype)).astype(kernel.dtype) + bias


class MLP(nn.Module):
    """Dense layers named "layer_0", "layer_1" and so on. The last has no activation.

    Attributes:
        sizes: the size of the input, of each hidden layer and of the output.
        activation: the hidden layers' activation.
        compute_dtype: the dtype of the dense products.
    """

    sizes: tuple[int, ...]
    activation: Callable[[Array], Array] = nn.relu
    compute_dtype: str = "float32"

    @nn.compact
    def __call__(self, x: Any, dropout_scale: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> Array:
        """Map [..., sizes[0]] to [..., sizes[-1]]. `apply_layers` describes the arguments."""
        *hidden_layers, output_layer = [
            SparseDense(*shape, self.compute_dtype, name=f"layer_{index}")
            for index, shape in enumerate(pairwise(self.sizes))
        ]
        for layer in hidden_layers:
            x, offset = self.activation(layer(x) + offset), 0.0
        return output_layer(x * dropout_scale)


def init_layers(key: Array, *sizes: int) -> Params:
    """Return the parameters of an `MLP` with these `sizes`: Glorot kernels and zero biases."""
    return MLP(sizes).init(key, jnp.zeros((1, sizes[0])))["params"]


def apply_layers(
    params: Params,
    x: Sparse | Array,
    activation: str = "relu",
    dropout_scale: ArrayLike = 1.0,
    compute_dtype: str = "float32",
    offset: ArrayLike = 0.0,
) -> Any:
    """Apply the `MLP` that has these parameters.

    Args:
        params: the result of `init_layers`.
        x: [..., input size].
        activation: "relu" or "tanh".
        dropout_scale: a factor for the last hidden layer, from `sample_dropout_scale`.
        compute_dtype: the dtype of the dense products.
        offset: added to the first hidden layer before its activation.

    Returns:
        [..., output size].
    """
    kernels = [params[f"layer_{index}"]["kernel"] for index in range(len(params))]
    sizes = (len(kernels[0]), *(kernel.shape[1] for kernel in kernels))
    network = MLP(sizes, _ACTIVATIONS[activation], compute_dtype)
    return network.apply({"params": params}, x, dropout_scale, offset)


def sample_dropout_scale(key: Array, shape: tuple[int, ...], rate: ArrayLike) -> Array:
    """Return float32[shape]: 0 with probability `rate`, and otherwise 1 / (1 − rate)."""
    return (jax.random.uniform(key, shape) >= rate) / (1 - jnp.asarray(rate))
