"""TR-AAE: a denoising autoencoder whose codes are matched to N(0, I) by adversarial training.

Gao and Yu, "Adversarial autoencoder-based tag recommendation algorithm".
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tagjax.core.model import Info, Space
from tagjax.core.run import Run
from tagjax.core.settings import setting
from tagjax.core.types import Params
from tagjax.data.batch import Batch, Encoded, Sparse
from tagjax.models.autoencoder import Autoencoder
from tagjax.models.layers import apply_layers, init_layers
from tagjax.ops.losses import mean_over_tagged, prior_distance, smoothed_cross_entropy
from tagjax.ops.platform import jit
from tagjax.training.epoch import Metrics, State
from tagjax.training.loop import RECONSTRUCTION, create_adam

DISCRIMINATOR, GENERATOR = "discriminator", "generator"

_PHASE_PARAMS = {
    RECONSTRUCTION: ("encoder", "decoder", "content"),
    DISCRIMINATOR: ("discriminator",),
    GENERATOR: ("encoder",),
}
_DISCRIMINATOR_SIZES = (100, 20, 1)
_PRIOR_DISTANCE_ITEMS = 4_000


@dataclass(frozen=True, kw_only=True)
class TRAAE(Autoencoder):
    """An adversarial autoencoder with label smoothing.

    Each step has three phases. "reconstruction" updates the encoder and the decoder on `loss`,
    "discriminator" the discriminator on `discriminator_loss`, and "generator" the encoder on
    `generator_loss`.

    Attributes:
        smoothing: ε, the fraction of the target that is spread over the tags that an item lacks.
        adversary: whether to run the second and third phases.
        discriminator_rate: the learning rate of the second phase.
        generator_rate: the learning rate of the third phase.
        adversary_momentum: Adam's β₁ in those two phases.
    """

    activation: Literal["relu", "tanh"] = "relu"
    code: int = setting(64, least=1)
    smoothing: float = setting(0.2, least=0, below=1)
    adversary: bool = True
    discriminator_rate: float = setting(1e-3, above=0)
    generator_rate: float = setting(3e-4, above=0)
    adversary_momentum: float = setting(0.5, least=0, below=1)

    space: ClassVar[Space] = {
        "noise": (0.4, 0.5, 0.6, 0.7),
        "smoothing": (0.05, 0.1, 0.2, 0.4),
        "learning_rate": (1.5e-3, 3e-3, 6e-3),
        "dropout": (0.2, 0.4, 0.6),
    }
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            "code": 200,
            "content": False,
            "dropout": 0.0,
            "renormalise": False,
            "adversary_momentum": 0.9,
            "noise": 0.5,
            "smoothing": 0.1,
            "weight_penalty": 0.0,
            "learning_rate": 1e-3,
            "discriminator_rate": 1e-3,
            "generator_rate": 1e-3,
            "averaging": 0.0,
            "epochs": 200,
            "patience": 0,
            "refit": False,
        }
    }

    def init_params(self, key: Array, batch: Batch, n_tags: int) -> Params:
        """Return the autoencoder's parameters and the "discriminator"."""
        autoencoder_key, discriminator_key = jax.random.split(key)
        discriminator = init_layers(discriminator_key, self.code, *_DISCRIMINATOR_SIZES)
        params = super().init_params(autoencoder_key, batch, n_tags)
        return params | {"discriminator": discriminator}

    def item_losses(self, logits: Array, tags: Sparse) -> Array:
        """Return float32[B], the cross-entropy to the smoothed target."""
        return smoothed_cross_entropy(logits, tags, self.smoothing)

    def discriminator_loss(self, params: Params, codes: Array, batch: Batch, key: Array) -> Array:
        """Compute the mean of −log σ(D(z)) − log(1 − σ(D(code))), where z ~ N(0, I).

        Args:
            params: all parameters.
            codes: float32[B, code], from `codes`.
            batch: the items.
            key: the PRNG key for z.

        Returns:
            float32[].
        """
        prior_logits = self.compute_discriminator_logits(
            params, jax.random.normal(key, codes.shape)
        )
        code_logits = self.compute_discriminator_logits(params, codes)
        losses = jax.nn.softplus(-prior_logits) + jax.nn.softplus(code_logits)
        return mean_over_tagged(losses, batch.tags)

    def generator_loss(self, params: Params, codes: Array, batch: Batch, key: Array) -> Array:
        """Compute the mean of −log σ(D(code)). The arguments are those of `discriminator_loss`."""
        code_logits = self.compute_discriminator_logits(params, codes)
        return mean_over_tagged(jax.nn.softplus(-code_logits), batch.tags)

    def compute_discriminator_logits(self, params: Params, codes: Array) -> Array:
        """Map float32[B, code] to float32[B], the logit that each code is a prior sample."""
        return apply_layers(params["discriminator"], codes)[..., 0]

    def codes(self, params: Params, batch: Batch, key: Array) -> Array:
        """Return float32[B, code], the codes of the input after corruption with `key`."""
        return self.encode_corrupted(params, batch, key)[0]

    def sample(self, params: Params, key: Array, n: int) -> Array:
        """Return float32[n, N], the tag distributions that `n` prior samples decode to."""
        return jax.nn.softmax(self.decode(params, jax.random.normal(key, (n, self.code))))

    def get_phases(self) -> tuple[str, ...]:
        """Return "reconstruction", "discriminator" and "generator"."""
        return tuple(_PHASE_PARAMS)

    def select_phase_params(self, phase: str, params: Params) -> Params:
        """Return the entries of `params` that `phase` updates."""
        return {name: params[name] for name in _PHASE_PARAMS[phase] if name in params}

    def create_default_optimizer(
        self, phase: str, schedule: optax.Schedule | None = None
    ) -> optax.GradientTransformation:
        """Create Adam with the phase's settings. See `Trainable.create_default_optimizer`."""
        if phase == RECONSTRUCTION:
            return super().create_default_optimizer(phase, schedule)
        learning_rate = self.discriminator_rate if phase == DISCRIMINATOR else self.generator_rate
        return create_adam(schedule or learning_rate, b1=self.adversary_momentum)

    def step(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        """Run the three phases. The metrics are "loss", "discriminator" and "generator"."""
        noise_key, prior_key, generator_key = jax.random.split(key, 3)
        state, metrics = super().step(state, batch, noise_key)
        if not self.adversary:
            return state, metrics

        def compute_codes(encoder: Params) -> Array:
            return self.codes(state.params | encoder, batch, noise_key)

        # The discriminator's update does not change the encoder, so both phases use one pass.
        encoder = self.select_phase_params(GENERATOR, state.params)
        codes, pull_back = jax.vjp(compute_codes, encoder)
        discriminated, discriminator_loss = self.run_phase(
            DISCRIMINATOR,
            state,
            lambda params: self.discriminator_loss(params, codes, batch, prior_key),
        )

        def compute_objective(encoder: Params, codes: Array) -> tuple[Array, Array]:
            loss = self.generator_loss(discriminated.params | encoder, codes, batch, generator_key)
            return loss + self.compute_penalty(GENERATOR, encoder), loss

        differentiate = jax.value_and_grad(compute_objective, argnums=(0, 1), has_aux=True)
        (objective, generator_loss), (direct_grads, code_grads) = differentiate(encoder, codes)
        grads = jax.tree.map(jnp.add, direct_grads, *pull_back(code_grads))
        new_state = self.apply_phase_gradients(
            GENERATOR,
            discriminated,
            grads,
            objective,
            lambda encoder: compute_objective(encoder, compute_codes(encoder))[0],
        )
        return new_state, metrics | {DISCRIMINATOR: discriminator_loss, GENERATOR: generator_loss}

    def fit(self, key: Array, data: Encoded, run: Run = Run()) -> tuple[Params, Info]:
        """Train the model. `info` also has the "prior_distance" of the training items' codes."""
        params, info = super().fit(key, data, run)
        if not run.needs_diagnostics:
            return params, info
        rows = np.random.default_rng(0).permutation(np.flatnonzero(data.has_input("tags")))
        sampled_items = data.take(rows[:_PRIOR_DISTANCE_ITEMS])
        model = self.strip_training_settings()
        batch_codes = [
            _compute_codes(model, params, batch, key) for batch in sampled_items.batches()
        ]
        distance = prior_distance(np.concatenate(batch_codes)[: len(sampled_items)])
        return params, info | {"prior_distance": float(distance)}


@jit
def _compute_codes(model: TRAAE, params: Params, batch: Batch, key: Array) -> Array:
    return model.codes(params, batch, key)
