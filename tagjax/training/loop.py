"""`Trainable`: the base class of models that are trained by gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from tagjax.core.model import Info
from tagjax.core.run import Run
from tagjax.core.settings import NOT_A_SETTING, MissingMethodError
from tagjax.core.types import Params
from tagjax.data.batch import Batch, Encoded
from tagjax.errors import TagjaxError, make_unknown_name_error
from tagjax.training.epoch import Metrics, State
from tagjax.training.loop_settings import LoopSettings
from tagjax.training.trainer import Trainer

__all__ = ["RECONSTRUCTION", "State", "Trainable", "apply_gradients", "create_adam"]

RECONSTRUCTION = "reconstruction"
# √x has no derivative at 0. The root of this offset is far below Adam's ε of 1e-8.
_ADAM_EPS_ROOT = 1e-30

type Optimizer = optax.GradientTransformation | optax.Schedule


@dataclass(frozen=True, kw_only=True)
class Trainable(LoopSettings):
    """A model whose `fit` is the shared training loop; `LoopSettings` lists the loop's settings.

    A subclass defines `score`, and either `init_params` and `loss`, or its own `init` and `step`.
    A step consists of phases, each of which has a loss, an optimizer and a subset of the
    parameters. By default there is one phase, "reconstruction".

    Attributes:
        learning_rate: that of the default optimizer, Adam. A subclass may make it a setting.
        optimizers: the arguments of `with_optimizers`. They are not saved in a model file.
    """

    optimizers: tuple[tuple[str, Optimizer], ...] = field(
        default=(), repr=False, metadata=NOT_A_SETTING
    )
    learning_rate = 1e-3

    def init_params(self, key: Array, batch: Batch, n_tags: int) -> Params:
        """Return the initial parameters. The arguments are those of `init`."""
        raise MissingMethodError(self, "init_params(key, batch, n_tags) or init")

    def loss(self, params: Params, batch: Batch, key: Array, step: Array) -> Array:
        """Compute the loss of the reconstruction phase.

        Args:
            params: the parameters.
            batch: the items. Padding items have no tags.
            key: the PRNG key for noise and dropout.
            step: int32[], the number of updates so far, for annealing.

        Returns:
            float32[].
        """
        raise MissingMethodError(self, "loss(params, batch, key, step) or step")

    def init(self, key: Array, batch: Batch, n_tags: int) -> State:
        """Create the first state.

        Args:
            key: the PRNG key.
            batch: all training items.
            n_tags: the size of the tag vocabulary.

        Returns:
            The initial parameters, an optimizer state for each phase, and step 0.
        """
        params = self.init_params(key, batch, n_tags)
        return State(params, self._init_optimizers(params), jnp.zeros((), jnp.int32))

    def step(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        """Update the parameters once. It is a pure function.

        Args:
            state: the result of `init` or of the previous step.
            batch: the items.
            key: the PRNG key. Pass a different one to each step.

        Returns:
            The new state, whose `step` is one higher, and scalar metrics that include "loss".
        """
        new_state, loss = self.run_phase(
            RECONSTRUCTION, state, lambda params: self.loss(params, batch, key, state.step)
        )
        return new_state._replace(step=state.step + 1), {"loss": loss}

    def fit(self, key: Array, data: Encoded, run: Run = Run()) -> tuple[Params, Info]:
        """Train on the tagged items. See `Model.fit` for the arguments.

        Returns:
            The averaged parameters of the best epoch, and an `info` with the "history" of each
            epoch's metrics and the "best_epoch".
        """
        params, progress = Trainer(self, key, data.select_tagged(), run).train()
        info = {"history": progress.history, "best_epoch": progress.best_epoch}
        return params, info | {"chosen": {"epochs": progress.best_epoch}}

    def with_optimizers(self, **optimizers: Optimizer) -> Self:
        """Replace the optimizers of some phases.

        Args:
            **optimizers: for a phase's name, any Optax transformation, or a schedule for the
                learning rate of the phase's default optimizer. A transformation's `update`
                receives the extra arguments `value`, `grad` and `value_fn`.

        Returns:
            A copy of the model. It can be saved, and is then loaded with the default optimizers.
        """
        for phase, optimizer in optimizers.items():
            if phase not in self.get_phases():
                raise make_unknown_name_error("phase", phase, self.get_phases())
            if not (isinstance(optimizer, optax.GradientTransformation) or callable(optimizer)):
                raise TagjaxError(
                    f"{phase} must be an Optax transformation or schedule, not {optimizer!r}."
                )
        return replace(self, optimizers=tuple(sorted((dict(self.optimizers) | optimizers).items())))

    def get_phases(self) -> tuple[str, ...]:
        """Return the names of the phases; none for a subclass that defines `step` but no `loss`."""
        return () if type(self).loss is Trainable.loss else (RECONSTRUCTION,)

    def select_phase_params(self, phase: str, params: Params) -> Params:
        """Return the top-level entries of `params` that `phase` updates."""
        return params

    def create_default_optimizer(
        self, phase: str, schedule: optax.Schedule | None = None
    ) -> optax.GradientTransformation:
        """Create the optimizer of `phase`. A `schedule` replaces its learning rate."""
        return create_adam(schedule or self.learning_rate)

    def get_optimizer(self, phase: str) -> optax.GradientTransformation:
        """Return the optimizer that `with_optimizers` set for `phase`, or else the default one."""
        optimizer = dict(self.optimizers).get(phase)
        if isinstance(optimizer, optax.GradientTransformation):
            return optimizer
        return self.create_default_optimizer(phase, optimizer)

    def compute_penalty(self, phase: str, params: Params) -> ArrayLike:
        """Return the regularizer on the phase's `params`, which reported losses exclude."""
        return 0.0

    def run_phase(
        self, phase: str, state: State, loss_fn: Callable[[Params], Array]
    ) -> tuple[State, Array]:
        """Update the parameters of one phase. It does not advance `state.step`.

        Args:
            phase: one of `get_phases()`.
            state: the current state.
            loss_fn: maps all parameters to the phase's scalar loss.

        Returns:
            The new state, and the loss before the update.
        """

        def compute_objective(phase_params: Params) -> tuple[Array, Array]:
            loss = loss_fn(state.params | phase_params)
            return loss + self.compute_penalty(phase, phase_params), loss

        phase_params = self.select_phase_params(phase, state.params)
        (objective, loss), grads = jax.value_and_grad(compute_objective, has_aux=True)(phase_params)
        new_state = self.apply_phase_gradients(
            phase, state, grads, objective, lambda params: compute_objective(params)[0]
        )
        return new_state, loss

    def apply_phase_gradients(
        self,
        phase: str,
        state: State,
        grads: Params,
        objective: Array,
        objective_fn: Callable[[Params], Array],
    ) -> State:
        """Apply the optimizer of one phase to gradients that the caller has computed.

        Args:
            phase: one of `get_phases()`.
            state: the current state.
            grads: the objective's gradient in the phase's parameters.
            objective: the loss plus `compute_penalty`.
            objective_fn: maps the phase's parameters to the objective, for a line search.

        Returns:
            The new state, with the same `step`.
        """
        phase_params, opt_state = apply_gradients(
            self.get_optimizer(phase),
            grads,
            self.select_phase_params(phase, state.params),
            state.opt_state[phase],
            value=objective,
            grad=grads,
            value_fn=objective_fn,
        )
        return State(state.params | phase_params, state.opt_state | {phase: opt_state}, state.step)

    def replace_params(self, state: State, params: Params) -> State:
        """Make a first state start from given parameters.

        Args:
            state: the result of `init`.
            params: all or some of the parameters, nested as in `state.params`.

        Returns:
            The new first state.

        Raises:
            TagjaxError: if a parameter's name or shape is not the model's.
        """
        state = state._replace(params=_merge_params(state.params, params, "params"))
        if not self.optimizers:
            return state
        # Some optimizers, unlike Adam, store the initial parameters in their state.
        return state._replace(opt_state=self._init_optimizers(state.params))

    def _init_optimizers(self, params: Params) -> dict[str, optax.OptState]:
        return {
            phase: self.get_optimizer(phase).init(self.select_phase_params(phase, params))
            for phase in self.get_phases()
        }


def create_adam(learning_rate: Any, b1: Any = 0.9) -> optax.GradientTransformation:
    """Create `optax.adam`, with an update that is differentiable where a gradient is zero.

    Args:
        learning_rate: a scalar or a schedule.
        b1: the decay of the first moment.

    Returns:
        The optimizer. Its updates equal those of `optax.adam` up to float32 rounding.
    """
    return optax.adam(learning_rate, b1=b1, eps_root=_ADAM_EPS_ROOT)


def apply_gradients(
    optimizer: optax.GradientTransformation, grads: Any, params: Any, opt_state: Any, **extra: Any
) -> tuple[Any, Any]:
    """Apply one update of an Optax optimizer.

    Args:
        optimizer: the transformation.
        grads: the gradients, with the structure of `params`.
        params: the parameters.
        opt_state: the optimizer's state.
        **extra: arguments such as `value`, for the optimizers that accept them.

    Returns:
        The new parameters and the new optimizer state.
    """
    update = optax.with_extra_args_support(optimizer).update
    updates, opt_state = update(grads, opt_state, params, **extra)
    return optax.apply_updates(params, updates), opt_state


def _merge_params(initial: Any, given: Any, path: str) -> Any:
    if isinstance(initial, dict) != isinstance(given, dict):
        expected = "a dict" if isinstance(initial, dict) else "an array"
        raise TagjaxError(f"{path} must be {expected}, not {type(given).__name__}.")
    if not isinstance(initial, dict):
        if jnp.shape(given) != initial.shape:
            raise TagjaxError(
                f"{path} has shape {jnp.shape(given)}, and the model's settings and the data "
                f"require {initial.shape}."
            )
        return jnp.asarray(given, initial.dtype)
    merged = dict(initial)
    for name, value in given.items():
        if name not in initial:
            raise make_unknown_name_error(f"key of {path}", name, initial)
        merged[name] = _merge_params(initial[name], value, f"{path}[{name!r}]")
    return merged
