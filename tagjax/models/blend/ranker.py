"""The network that turns each candidate's signals into a logit.

In all shapes, Q is the number of queries, C the number of candidates and F the number of signals.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.core.persistence import Constant
from tagjax.core.types import Params
from tagjax.ops.platform import jit

_EPOCH_COUNT = 8
_BATCH_SIZE = 32
_LEARNING_RATE = 6e-3
_WEIGHT_DECAY = 0.1
_WARMUP_FRACTION = 0.05
_STANDARDIZATION_QUERY_COUNT = 2_000
_MIN_SIGNAL_STD = 1e-4
_STD_OFFSET = 1e-2
_NOISE_SAMPLE_COUNT = 257
_HIDDEN_SIZE = 64
_ARCHITECTURE = (("hidden_size", _HIDDEN_SIZE), ("context_size", 8), ("logit_offset", -4.0))


class RankerExamples(NamedTuple):
    """The candidates of Q queries.

    Attributes:
        signals: float32[Q, C, F].
        hits: bool[Q, C], true for a hidden tag.
        valid_mask: bool[Q, C], false for padding.
    """

    signals: Any
    hits: Any
    valid_mask: Any


def stack_signals(params: Params, signals: Mapping[str, Array]) -> Array:
    """Return float32[Q, C, F], the `signals` that a trained network takes, in its order."""
    return jnp.stack([signals[name] for name in params["signal_names"].value], axis=-1)


def standardize_signals(params: Params, signals: Array) -> Array:
    """Return `signals` [..., F], NumPy or JAX, shifted and scaled as in training."""
    return (signals - params["mean"]) * params["scale"]


def compute_logits(params: Params, signals: Array) -> Array:
    """Apply the network.

    It has two hidden layers and a linear shortcut. The second layer also receives the mean of the
    first over the leading candidates. It is written without Flax, whose import would add a tenth to
    the time of a first suggestion.

    Args:
        params: the result of `RankerTrainer.train`.
        signals: float32[Q, C, F].

    Returns:
        The logits, float32[Q, C].
    """
    architecture = dict(params["architecture"].value)

    def apply_layer(index: int, inputs: Array) -> Array:
        layer = params["network"][f"Dense_{index}"]
        return inputs @ layer["kernel"] + layer["bias"]

    def rank_query(inputs: Array) -> Array:
        hidden = jax.nn.relu(apply_layer(0, inputs))
        context = apply_layer(1, hidden[: architecture["context_size"]].mean(axis=0))
        hidden = jax.nn.relu(apply_layer(2, hidden) + context)
        logits = apply_layer(3, hidden) + apply_layer(4, inputs)
        return logits[:, 0] + architecture["logit_offset"]

    return jax.vmap(rank_query)(standardize_signals(params, signals))


@dataclass(frozen=True, eq=False)
class RankerTrainer:
    """A compiled training run. Its shapes are known before the signals are computed.

    Attributes:
        program: the compiled `_train_network`.
        initial_params: the architecture and the initial weights.
        batches: int32[steps, batch size], the queries of each step.
        noise: float32[samples, C, F], added to the signals in training.
    """

    program: Callable[..., Any]
    initial_params: Params
    batches: np.ndarray
    noise: np.ndarray

    @classmethod
    def compile(
        cls,
        shape: tuple[int, ...],
        train_count: int,
        first_output: int,
        noise_std: float,
        rng: np.random.Generator,
    ) -> "RankerTrainer":
        """Draw all random numbers on the host, which keeps the program small, and compile it.

        Args:
            shape: (Q, C, F).
            train_count: the number of leading queries to train on.
            first_output: the first query whose logits `train` returns.
            noise_std: the standard deviation of the noise, in the signals' own units.
            rng: the source of the weights, the batch order and the noise.

        Returns:
            The trainer.
        """
        params = {
            "architecture": Constant(_ARCHITECTURE),
            "network": _initialize_network(shape[2], rng),
            "mean": np.zeros(shape[2], np.float32),
            "scale": np.ones(shape[2], np.float32),
        }
        order = np.concatenate([rng.permutation(train_count) for _ in range(_EPOCH_COUNT)])
        batches = np.resize(order, (len(order) // _BATCH_SIZE, _BATCH_SIZE)).astype(np.int32)
        noise = noise_std * rng.standard_normal((_NOISE_SAMPLE_COUNT, *shape[1:]), np.float32)
        mask = jax.ShapeDtypeStruct(shape[:2], bool)
        examples = RankerExamples(jax.ShapeDtypeStruct(shape, np.float32), mask, mask)
        program = _train_network.lower(params, examples, batches, noise, first_output).compile()
        return cls(program, params, batches, noise)

    def train(self, examples: RankerExamples) -> tuple[Params, np.ndarray]:
        """Minimize the logistic loss.

        Args:
            examples: NumPy arrays of the compiled shape.

        Returns:
            The parameters for `compute_logits`, and the logits from query `first_output` on.
        """
        sample = examples.signals[:_STANDARDIZATION_QUERY_COUNT]
        std = sample.std(axis=(0, 1), dtype=np.float64)
        # A signal that is constant in training must have no effect on a query.
        scale = (std > _MIN_SIGNAL_STD) / (std + self.noise.std() + _STD_OFFSET)
        mean = sample.mean(axis=(0, 1), dtype=np.float64)
        params = self.initial_params | {"mean": np.float32(mean), "scale": np.float32(scale)}
        return jax.device_get(self.program(params, examples, self.batches, self.noise))


def _initialize_network(signal_count: int, rng: np.random.Generator) -> Params:
    """LeCun normal kernels in the hidden layers, and zeros elsewhere."""
    first, second = _HIDDEN_SIZE, _HIDDEN_SIZE // 2
    shapes = [
        (signal_count, first),
        (first, second),
        (first, second),
        (second, 1),
        (signal_count, 1),
    ]
    network = {}
    for index, (input_size, output_size) in enumerate(shapes):
        kernel = np.zeros((input_size, output_size), np.float32)
        if output_size > 1:
            kernel = rng.standard_normal(kernel.shape, np.float32) * input_size**-0.5
        network[f"Dense_{index}"] = {"kernel": kernel, "bias": np.zeros(output_size, np.float32)}
    return network


@partial(jit, static_argnames="first_output")
def _train_network(
    params: Params, examples: RankerExamples, batches: Array, noise: Array, first_output: int
) -> tuple[Params, Array]:
    import optax  # scoring does not need this slow import

    step_count = len(batches)
    warmup_steps = int(_WARMUP_FRACTION * step_count)
    schedule = optax.warmup_cosine_decay_schedule(0, _LEARNING_RATE, warmup_steps, step_count)
    optimizer = optax.flatten(optax.adamw(schedule, weight_decay=_WEIGHT_DECAY))

    def compute_loss(network: Params, step: Array) -> Array:
        rows = batches[step]
        signals = examples.signals[rows] + noise[(rows + step) % len(noise)]
        logits = compute_logits(params | {"network": network}, signals)
        losses = optax.sigmoid_binary_cross_entropy(logits, examples.hits[rows])
        return jnp.sum(losses * examples.valid_mask[rows]) / _BATCH_SIZE

    def run_step(step: Array, state: tuple[Params, Any]) -> tuple[Params, Any]:
        network, opt_state = state
        gradients = jax.grad(compute_loss)(network, step)
        updates, opt_state = optimizer.update(gradients, opt_state, network)
        return optax.apply_updates(network, updates), opt_state  # type: ignore[return-value]

    initial_state = (params["network"], optimizer.init(params["network"]))
    network, _ = jax.lax.fori_loop(0, step_count, run_step, initial_state)
    trained = params | {"network": network}
    return trained, compute_logits(trained, examples.signals[first_output:])
