"""What TR-AAE, Mult-DAE and Mult-VAE share: the network, the input corruption and the loss."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from tagjax.core import memory
from tagjax.core.model import Info
from tagjax.core.run import Run
from tagjax.core.settings import MissingMethodError, setting
from tagjax.core.sharding import constrain_batch_and_tag_sharded, count_tag_shards
from tagjax.core.types import Params
from tagjax.data.batch import Batch, Encoded, Sparse
from tagjax.models.content import (
    add_mention_logits,
    drop_inputs,
    init_content_layers,
    project_content,
)
from tagjax.models.layers import apply_layers, init_layers, sample_dropout_scale
from tagjax.ops import corruption, sparse
from tagjax.ops.losses import mean_over_tagged
from tagjax.training.loop import RECONSTRUCTION, Trainable

# Two wide layers, each with its gradient, Adam's moments, and averaged and best copies.
_WIDE_LAYER_COPIES = 16
_LOGIT_COPIES = 4
_MIN_SQUARED_NORM = 1e-18


@dataclass(frozen=True, kw_only=True)
class Autoencoder(Trainable):
    """A denoising autoencoder: N tags → hidden → code → hidden → a softmax over N tags.

    A subclass defines `item_losses`. The parameters are "encoder", "decoder" and, if the model
    reads text or features, "content".

    Attributes:
        hidden: the size of both hidden layers.
        code: the size of the latent code.
        activation: the hidden layers' activation.
        corruption: the kind of noise on the unit-length input.
        noise: its level; for masking, the probability that a tag is dropped.
        renormalise: whether to scale the corrupted input back to unit length, which a query has.
        dropout: the fraction of the decoder's hidden units that is dropped in training.
        learning_rate: that of the reconstruction phase.
        weight_penalty: λ in loss + λ‖kernels‖². Biases are not regularized.
        compute: the dtype of the dense products. Parameters and losses stay in float32.
        content: whether the encoder also reads the text and the features that the items have.
        head_count: how many vectors of size `code` the encoder outputs.
    """

    hidden: int = setting(1000, least=1)
    code: int = setting(200, least=1)
    activation: Literal["relu", "tanh"] = "tanh"
    corruption: Literal["masking", "gaussian", "salt-and-pepper"] = "masking"
    noise: float = setting(0.6, least=0, below=1)
    renormalise: bool = True
    dropout: float = setting(0.4, least=0, below=1)
    learning_rate: float = setting(3e-3, above=0)
    weight_penalty: float = setting(0.0, least=0)
    compute: Literal["float32", "bfloat16"] = "float32"
    content: bool = True

    head_count: ClassVar[int] = 1
    allows_padded_items: ClassVar[bool] = True
    added_settings: ClassVar[dict[str, Any]] = {"content": False}

    @property
    def inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        """The inputs that the model uses, which depend on `content`."""
        return ("tags", "text", "features") if self.content else ("tags",)

    def item_losses(self, logits: Array, tags: Sparse) -> Array:
        """Compute each item's reconstruction loss.

        Args:
            logits: float32[B, N], the decoder's output.
            tags: binary [B, N], the uncorrupted tags.

        Returns:
            float32[B].
        """
        raise MissingMethodError(self, "item_losses(logits, tags)")

    def corrupt(self, params: Params, tags: Sparse, key: Array) -> Sparse | Array:
        """Normalize the tags to unit length and add noise.

        Args:
            params: the parameters, which give N.
            tags: binary [B, N].
            key: the PRNG key.

        Returns:
            The encoder's input, [B, N]; sparse for masking noise, and otherwise dense.
        """
        x = sparse.normalize_rows(tags)
        if self.corruption == "masking":
            x = corruption.apply_masking_noise(key, x, self.noise)
            return sparse.normalize_rows(x) if self.renormalise else x
        tag_count = len(params["encoder"]["layer_0"]["kernel"])
        if self.corruption == "gaussian":
            dense = corruption.apply_gaussian_noise(key, x, self.noise, tag_count)
        else:
            dense = corruption.apply_salt_and_pepper_noise(key, x, self.noise, tag_count)
        if not self.renormalise:
            return dense
        squared_norms = jnp.sum(dense**2, axis=1, keepdims=True)
        return dense / jnp.sqrt(jnp.where(squared_norms > _MIN_SQUARED_NORM, squared_norms, 1))

    def encode(self, params: Params, x: Sparse | Array, batch: Batch | None = None) -> Array:
        """Map x, [B, N], and the content of `batch` to float32[B, head_count · code]."""
        offset: ArrayLike = 0.0
        if "content" in params and batch is not None:
            offset = project_content(params["content"], batch)
        return apply_layers(
            params["encoder"], x, self.activation, compute_dtype=self.compute, offset=offset
        )

    def encode_corrupted(self, params: Params, batch: Batch, key: Array) -> tuple[Array, Batch]:
        """Corrupt the items' inputs with `key`, and encode them.

        Args:
            params: the parameters.
            batch: the items.
            key: the PRNG key.

        Returns:
            The result of `encode`, and the batch with the content that was left, for `decode`.
        """
        if "content" in params:
            batch = drop_inputs(jax.random.fold_in(key, 2), batch)
        return self.encode(params, self.corrupt(params, batch.tags, key), batch), batch

    def decode(
        self,
        params: Params,
        codes: Array,
        dropout_key: Array | None = None,
        batch: Batch | None = None,
    ) -> Array:
        """Map codes to logits.

        Args:
            params: the parameters.
            codes: float32[B, code].
            dropout_key: the PRNG key for dropout, or None for no dropout.
            batch: the items, if the tags that their text names are to get higher logits.

        Returns:
            float32[B, N].
        """
        scale: ArrayLike = 1.0
        if dropout_key is not None:
            scale = sample_dropout_scale(dropout_key, (len(codes), self.hidden), self.dropout)
        logits = apply_layers(params["decoder"], codes, self.activation, scale, self.compute)
        if "content" in params and batch is not None:
            logits = add_mention_logits(params["content"], logits, batch)
        return constrain_batch_and_tag_sharded(logits)

    def init_params(self, key: Array, batch: Batch, n_tags: int) -> Params:
        """Return the initial parameters. The output biases are the tags' log popularity."""
        encoder_key, decoder_key = jax.random.split(key)
        encoder = init_layers(encoder_key, n_tags, self.hidden, self.head_count * self.code)
        decoder = init_layers(decoder_key, self.code, self.hidden, n_tags)
        counts = jnp.ones(n_tags, jnp.int32).at[batch.tags.col].add(batch.tags.value > 0)
        decoder["layer_1"]["bias"] = jnp.log(counts / counts.mean())
        params = {"encoder": encoder, "decoder": decoder}
        if self.content and (batch.words is not None or batch.features is not None):
            content_key = jax.random.fold_in(key, 2)
            params["content"] = init_content_layers(content_key, batch, n_tags, self.hidden)
        return params

    def loss(self, params: Params, batch: Batch, key: Array, step: Array) -> Array:
        """Return the mean of `item_losses` for the corrupted input. See `Trainable.loss`."""
        codes, corrupted = self.encode_corrupted(params, batch, key)
        logits = self.decode(params, codes, jax.random.fold_in(key, 1), corrupted)
        return mean_over_tagged(self.item_losses(logits, batch.tags), batch.tags)

    def compute_penalty(self, phase: str, params: Params) -> ArrayLike:
        """Return `weight_penalty` · ‖kernels‖² for the reconstruction phase, and otherwise 0."""
        if phase != RECONSTRUCTION:
            return 0.0
        kernels = [leaf for leaf in jax.tree.leaves(params) if leaf.ndim > 1]
        return self.weight_penalty * sum(jnp.sum(kernel**2) for kernel in kernels)

    def fit(self, key: Array, data: Encoded, run: Run = Run()) -> tuple[Params, Info]:
        """Check that the model fits in memory, and train it. See `Trainable.fit`."""
        batch_size = min(self.batch_size, len(data))
        floats_per_tag = _WIDE_LAYER_COPIES * self.hidden + _LOGIT_COPIES * batch_size
        memory.require_memory(
            4.0 * floats_per_tag * data.n_tags / count_tag_shards(run.mesh),
            f"An autoencoder on {data.n_tags:,} tags",
            "Drop rare tags with --min-tag-count, split the model over devices with --tag-shards, "
            "or choose blend.",
        )
        return super().fit(key, data, run)

    def score(self, params: Params, batch: Batch) -> Array:
        """Return float32[B, N], the softmax of the logits for the uncorrupted input."""
        codes = self.encode(params, sparse.normalize_rows(batch.tags), batch)[:, : self.code]
        return jax.nn.softmax(self.decode(params, codes, batch=batch))
