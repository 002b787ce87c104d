"""Mult-DAE and Mult-VAE: Liang et al., "Variational Autoencoders for Collaborative Filtering"."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from tagjax.core.model import Space
from tagjax.core.settings import setting
from tagjax.core.types import Params
from tagjax.data.batch import BATCH_SIZE, Batch, Sparse
from tagjax.models.autoencoder import Autoencoder
from tagjax.ops.losses import gaussian_kl, mean_over_tagged, smoothed_cross_entropy


@dataclass(frozen=True, kw_only=True)
class _Multinomial(Autoencoder):
    def item_losses(self, logits: Array, tags: Sparse) -> Array:
        """Return float32[B], −Σ log softmax(logits) over each item's tags."""
        return tags.lengths * smoothed_cross_entropy(logits, tags)


@dataclass(frozen=True, kw_only=True)
class MultDAE(_Multinomial):
    """A denoising autoencoder with a multinomial loss. The paper's λ is 500 × `weight_penalty`."""

    weight_penalty: float = setting(0.1 / BATCH_SIZE, least=0)

    space: ClassVar[Space] = {
        "weight_penalty": tuple(penalty / BATCH_SIZE for penalty in (0.01, 0.1, 1, 10)),
        "noise": (0.4, 0.5, 0.6, 0.7),
        "dropout": (0.2, 0.4, 0.6),
        "learning_rate": (1.5e-3, 3e-3, 6e-3),
    }

    def encode(self, params: Params, x: Sparse | Array, batch: Batch | None = None) -> Array:
        """Map x, [B, N], and the content of `batch` to float32[B, code], with a final tanh."""
        return jnp.tanh(super().encode(params, x, batch))


@dataclass(frozen=True, kw_only=True)
class MultVAE(_Multinomial):
    """A variational autoencoder with a multinomial loss.

    Attributes:
        kl_cap: the final weight of the KL term.
        anneal_steps: the number of steps over which that weight rises linearly from 0.
    """

    kl_cap: float = setting(0.2, least=0)
    anneal_steps: float = setting(2000.0, above=0)
    noise: float = setting(0.5, least=0, below=1)
    dropout: float = setting(0.2, least=0, below=1)
    patience: int = setting(21, least=0)

    head_count: ClassVar[int] = 2
    space: ClassVar[Space] = {
        "kl_cap": (0.05, 0.1, 0.2, 0.4),
        "noise": (0.4, 0.5, 0.6, 0.7),
        "dropout": (0.2, 0.4, 0.6),
        "learning_rate": (1.5e-3, 3e-3, 6e-3),
    }

    def loss(self, params: Params, batch: Batch, key: Array, step: Array) -> Array:
        """Return the mean of the multinomial loss + β · KL(q ‖ N(0, I)). See `Trainable.loss`.

        β = `kl_cap` · min(step / `anneal_steps`, 1).
        """
        noise_key, code_key, dropout_key = jax.random.split(key, 3)
        heads, corrupted = self.encode_corrupted(params, batch, noise_key)
        mean, log_variance = jnp.split(heads, 2, axis=1)
        codes = mean + jnp.exp(log_variance / 2) * jax.random.normal(code_key, mean.shape)
        kl_weight = self.kl_cap * jnp.minimum(step / self.anneal_steps, 1)
        losses = self.item_losses(self.decode(params, codes, dropout_key, corrupted), batch.tags)
        return mean_over_tagged(losses + kl_weight * gaussian_kl(mean, log_variance), batch.tags)
