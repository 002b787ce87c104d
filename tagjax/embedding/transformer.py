"""A BERT-family encoder with sentence pooling, as a Flax module over packed token rows."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.embedding.packing import MIN_SEQUENCE_LENGTH, PackedTokens

# TF32 on GPU and three bfloat16 passes on TPU, where one pass loses the fourth digit of a cosine.
_PRECISION = jax.lax.Precision.HIGH
_Dense = partial(nn.Dense, precision=_PRECISION)
_MAX_RELATIVE_DISTANCE = 128
_MASKED_LOGIT = -1e30


def compute_gelu(x: Array) -> Array:
    """Return x · Φ(x). On CPU `erf` is faster than the `erfc` that `jax.nn.gelu` calls."""
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


ACTIVATIONS = {
    "gelu": compute_gelu,
    "gelu_new": jax.nn.gelu,
    "gelu_pytorch_tanh": jax.nn.gelu,
    "relu": jax.nn.relu,
}
POOLING_MODES = ("cls", "max", "mean", "mean_sqrt_len_tokens")


class Projection(NamedTuple):
    """A dense layer after pooling.

    Attributes:
        output_size: the width of its output.
        has_tanh: whether tanh follows it.
    """

    output_size: int
    has_tanh: bool


@dataclass(frozen=True)
class TransformerConfig:
    """The architecture of a `SentenceTransformer`.

    Attributes:
        vocabulary_size: the number of token ids.
        hidden_size: the width H of a token's state.
        layer_count: the number of transformer layers.
        head_count: the number of attention heads.
        intermediate_size: the width of the feed-forward sublayer.
        position_count: the number of position embeddings, which bounds a sequence's length.
        activation: a key of `ACTIVATIONS`.
        layer_norm_epsilon: added to the variance in layer normalization.
        relative_bucket_count: the number of relative attention biases of MPNet, or 0.
        pooling_modes: elements of `POOLING_MODES`; their results are concatenated.
        projections: the dense layers after pooling.
        normalize: whether the result is scaled to unit length.
    """

    vocabulary_size: int
    hidden_size: int
    layer_count: int
    head_count: int
    intermediate_size: int
    position_count: int
    activation: str = "gelu"
    layer_norm_epsilon: float = 1e-12
    relative_bucket_count: int = 0
    pooling_modes: tuple[str, ...] = ("mean",)
    projections: tuple[Projection, ...] = ()
    normalize: bool = False

    @property
    def output_size(self) -> int:
        """The width E of an embedding."""
        if self.projections:
            return self.projections[-1].output_size
        return self.hidden_size * len(self.pooling_modes)


class TransformerLayer(nn.Module):
    """Self-attention and a feed-forward sublayer, each followed by a residual sum and a norm.

    Attributes:
        config: the architecture.
    """

    config: TransformerConfig

    @nn.compact
    def __call__(self, states: Array, attention_bias: Array) -> Array:
        """Map float32[R · L, H] to the same shape, given float32[R, 1 or heads, L, L] logits."""
        config = self.config
        row_count, row_length = attention_bias.shape[0], attention_bias.shape[-1]
        head_size = config.hidden_size // config.head_count

        projected = _Dense(3 * config.hidden_size, name="query_key_value")(states)
        projected = projected.reshape(row_count, row_length, 3, config.head_count, head_size)
        query, key, value = projected.transpose(2, 0, 3, 1, 4)
        logits = jnp.einsum("rhqd,rhkd->rhqk", query * head_size**-0.5, key, precision=_PRECISION)
        attention = jax.nn.softmax(logits + attention_bias)
        context = jnp.einsum("rhqk,rhkd->rhqd", attention, value, precision=_PRECISION)
        context = context.transpose(0, 2, 1, 3).reshape(states.shape)
        states += _Dense(config.hidden_size, name="attention_output")(context)
        states = _make_layer_norm(config, "attention_norm")(states)

        intermediate = _Dense(config.intermediate_size, name="intermediate")(states)
        intermediate = ACTIVATIONS[config.activation](intermediate)
        states += _Dense(config.hidden_size, name="output")(intermediate)
        return _make_layer_norm(config, "output_norm")(states)


class SentenceTransformer(nn.Module):
    """Maps packed token sequences to one embedding each.

    Attributes:
        config: the architecture.
    """

    config: TransformerConfig

    @nn.compact
    def __call__(self, tokens: PackedTokens) -> Array:
        """Embed every sequence. A token attends only to the tokens of its own sequence.

        Args:
            tokens: R rows of L tokens.

        Returns:
            float32[R, L / 2, E], the embedding of each row's sequences by `tokens.segments`.
            The entries of segments that a row does not have are meaningless.
        """
        config = self.config
        states = nn.Embed(config.vocabulary_size, config.hidden_size, name="words")(tokens.ids)
        embed_positions = nn.Embed(config.position_count, config.hidden_size, name="positions")
        states += embed_positions(tokens.positions)
        states = _make_layer_norm(config, "input_norm")(states.reshape(-1, config.hidden_size))

        is_same_sequence = tokens.segments[:, None, :, None] == tokens.segments[:, None, None, :]
        attention_bias = jnp.where(is_same_sequence, 0.0, _MASKED_LOGIT)
        if config.relative_bucket_count:
            buckets = compute_relative_buckets(tokens.ids.shape[1], config.relative_bucket_count)
            embed_buckets = nn.Embed(config.relative_bucket_count, config.head_count, name="bias")
            attention_bias += embed_buckets(buckets).transpose(2, 0, 1)
        for index in range(config.layer_count):
            states = TransformerLayer(config, name=f"layer_{index}")(states, attention_bias)

        states = states.reshape(*tokens.ids.shape, config.hidden_size)
        pooled = [pool_states(states, tokens, mode) for mode in config.pooling_modes]
        embeddings = jnp.concatenate(pooled, axis=-1)
        for index, projection in enumerate(config.projections):
            embeddings = _Dense(projection.output_size, name=f"projection_{index}")(embeddings)
            embeddings = jnp.tanh(embeddings) if projection.has_tanh else embeddings
        if config.normalize:
            embeddings /= jnp.maximum(jnp.linalg.norm(embeddings, axis=-1, keepdims=True), 1e-12)
        return embeddings


def pool_states(states: Array, tokens: PackedTokens, mode: str) -> Array:
    """Reduce the states of each sequence's tokens that are in `tokens.pooling_mask`.

    Args:
        states: float32[R, L, H].
        tokens: R rows of L tokens.
        mode: "cls" selects the first state and "max" the largest values. "mean" divides the
            sum of the n states by n, and "mean_sqrt_len_tokens" divides it by √n.

    Returns:
        float32[R, L / 2, H].
    """
    segment_count = states.shape[1] // MIN_SEQUENCE_LENGTH
    segments = jnp.where(tokens.pooling_mask, tokens.segments, segment_count)
    if mode == "max":
        reduce_row = partial(jax.ops.segment_max, num_segments=segment_count)
        return jnp.maximum(jax.vmap(reduce_row)(states, segments), -1e9)
    weights = jax.nn.one_hot(segments, segment_count, axis=1)
    if mode == "cls":
        weights = jax.nn.one_hot(weights.argmax(axis=-1), states.shape[1])
    totals = jnp.maximum(weights.sum(axis=-1, keepdims=True), 1e-9)
    sums = jnp.matmul(weights, states, precision=_PRECISION)
    return sums / (jnp.sqrt(totals) if mode == "mean_sqrt_len_tokens" else totals)


def compute_relative_buckets(length: int, bucket_count: int) -> np.ndarray:
    """Return int32[length, length], MPNet's bucket for the offset from each query to each key.

    Each direction has half of the buckets. Half of those hold one distance each, and the others
    grow logarithmically up to a distance of 128.
    """
    offsets = np.arange(length)[None] - np.arange(length)[:, None]
    distances = np.abs(offsets)
    per_direction = bucket_count // 2
    exact_count = per_direction // 2
    growth = np.log2(np.maximum(distances, 1) / exact_count)
    growth /= np.log2(_MAX_RELATIVE_DISTANCE / exact_count)
    far_buckets = exact_count + (growth * (per_direction - exact_count)).astype(int)
    far_buckets = np.minimum(far_buckets, per_direction - 1)
    buckets = np.where(distances < exact_count, distances, far_buckets)
    return (buckets + per_direction * (offsets > 0)).astype(np.int32)


def _make_layer_norm(config: TransformerConfig, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(config.layer_norm_epsilon, use_fast_variance=False, name=name)
