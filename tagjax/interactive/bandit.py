"""A logistic bandit with randomised exploration, personalised by similar users."""

from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import erfinv

from tagjax.core.settings import setting
from tagjax.interactive.neighbours import get_symmetric_row, sum_weighted_rows
from tagjax.interactive.policy import (
    BROWSED,
    Policy,
    State,
    compute_examined_mask,
    round_down,
    select_masked_top_k,
)
from tagjax.ops.hashing import sample_uniform
from tagjax.ops.ranking import select_top_k_1d

_PRIOR_LOGIT = -3.0
_PASSED_LOGIT_PENALTY = 4.0
# Residuals in [-1, 1] are stored as int8 multiples of 1 / _RESIDUAL_SCALE.
_RESIDUAL_SCALE = 127


@dataclass(frozen=True, kw_only=True)
class Bandit(Policy):
    """A logistic model of interest, P(browse) = σ(−3 + item bias + user bias), plus user votes.

    Each bias has a Gaussian posterior, which one Newton step updates after each list. An item's
    score for a user is

        mean bias + exploration · standard deviation · noise + influence · votes.

    The votes are the residuals (response − probability) of the users whose residuals correlate most
    with this user's. A list is in ascending order of score: a user who browses the first match then
    tests the uncertain items at no cost, and the likely ones remain for later lists.

    Attributes:
        neighbours: the number of users who vote.
        exploration: the scale of the noise, in posterior standard deviations.
        noise: the distribution of the noise, which has mean 0 and variance 1. "gaussian" with
            `exploration=1` is Thompson sampling of the item biases.
        novelty: the fraction of the list, at its top, for items that nobody has browsed.
        influence: the weight of the votes.
    """

    neighbours: int = setting(40, least=1)
    exploration: float = setting(0.5, least=0)
    noise: Literal["uniform", "gaussian"] = "uniform"
    novelty: float = setting(0.1, least=0, below=1)
    influence: float = setting(1.0, least=0)

    def init(self, n_users: int, n_items: int) -> State:
        """Add the posteriors: row 0 of a bias is its mean, and row 1 its precision minus 1."""
        return super().init(n_users, n_items) | {
            "item_bias": jnp.zeros((2, n_items)),
            "user_bias": jnp.zeros((2, n_users)),
            "residuals": jnp.zeros((n_users, n_items), jnp.int8),
            "residual_products": jnp.zeros((n_users, n_users)),
            "browse_counts": jnp.zeros(n_items),
        }

    def recommend(self, state: State, user: Array, key: Array, n: int) -> Array:
        """Select the `n` best available items, worst first; see `Policy.recommend`."""
        scores = self.sample_scores(state, user, key)
        available_mask = self.get_available_mask(state, user)
        items = select_masked_top_k(scores, available_mask, n)

        novel_count = round_down(n * self.novelty)
        max_novel_count = novel_count if isinstance(novel_count, int) else n
        if max_novel_count:
            novel_mask = (available_mask & (state["browse_counts"] == 0)).at[items].set(False)
            novel_items = select_masked_top_k(scores, novel_mask, max_novel_count)
            offsets = jnp.arange(len(items)) - jnp.maximum(len(items) - novel_count, 0)
            replacements = jnp.where(offsets >= 0, novel_items[offsets], -1)
            items = jnp.where(replacements >= 0, replacements, items)
        return items[::-1]

    def sample_scores(self, state: State, user: Array, key: Array) -> Array:
        """Draw the scores by which `recommend` ranks.

        Args:
            state: the current state.
            user: the user's index.
            key: the PRNG key.

        Returns:
            float32[items], differentiable in `exploration` and `influence`.
        """
        mean, information = state["item_bias"]
        noise = self._sample_noise(key, len(mean))
        scores = mean + self.influence * self._compute_votes(state, user)
        scores += self.exploration * noise * lax.rsqrt(1 + information)
        # This matters only without `skip_passed`.
        return scores - _PASSED_LOGIT_PENALTY * (state["seen"][user] > 0)

    def observe(self, state: State, user: Array, shown: Array, browsed: Array) -> State:
        """Update the posteriors, the residuals and their products; see `Policy.observe`."""
        is_browsed = (shown == browsed) & (shown >= 0)
        is_first_response = state["residuals"][user, shown] == 0
        is_informative = compute_examined_mask(shown, browsed) & (is_browsed | is_first_response)
        item_mean, item_information = state["item_bias"][:, shown]
        user_mean, user_information = state["user_bias"][:, user]
        probabilities = jax.nn.sigmoid(_PRIOR_LOGIT + item_mean + user_mean)
        residuals = (is_browsed - probabilities) * is_informative
        # The mean of the Hessian and the squared gradient, which equals |residual| / 2.
        information = is_informative * (probabilities * (1 - probabilities) + residuals**2) / 2
        item_update = _compute_newton_update(item_information, residuals, information)
        user_update = _compute_newton_update(user_information, residuals.sum(), information.sum())

        # Rounding away from zero keeps 0 for "no response yet".
        quantised = jnp.sign(residuals) * jnp.ceil(_RESIDUAL_SCALE * jnp.abs(residuals))
        quantised = (quantised * is_first_response).astype(jnp.int8)
        all_residuals = state["residuals"].at[user, shown].add(quantised)
        products = jnp.sum(all_residuals[:, shown] * residuals, axis=1) / _RESIDUAL_SCALE
        products = products.at[user].set(0)

        # Padding gets distinct out-of-bounds indices, so that no float sum depends on an order.
        items = jnp.where(shown >= 0, shown, len(state["browse_counts"]) + jnp.arange(len(shown)))
        return super().observe(state, user, shown, browsed) | {
            "item_bias": _add_at(state["item_bias"], (slice(None), items), item_update),
            "user_bias": _add_at(state["user_bias"], (slice(None), user), user_update),
            "residuals": all_residuals,
            "residual_products": _add_at(state["residual_products"], (user,), products),
            "browse_counts": _add_at(state["browse_counts"], (items,), is_browsed),
        }

    def forget(self, state: State, user: Array) -> State:
        """Also reverse the user's Newton steps on the item biases; see `Policy.forget`.

        The reversal is approximate for an item that other users responded to later. An item that no
        other user responded to returns to its prior.
        """
        residuals = state["residuals"][user] / _RESIDUAL_SCALE
        mean, information = state["item_bias"]
        mean -= residuals / (1 + information)
        information = jnp.maximum(information - jnp.abs(residuals) / 2, 0)
        state = super().forget(state, user)
        has_responses = (state["seen"] > 0).any(axis=0)
        return state | {
            "item_bias": jnp.where(has_responses, jnp.stack([mean, information]), 0),
            "browse_counts": jnp.sum(state["seen"] == BROWSED, axis=0, dtype=mean.dtype),
        }

    def _sample_noise(self, key: Array, size: int) -> Array:
        uniform = 2 * sample_uniform(key, size) - 1
        if self.noise == "uniform":
            return uniform * 3**0.5
        # Half a step of `sample_uniform`'s grid moves -1 off the pole of erfinv.
        return erfinv(uniform + 2.0**-24) * 2**0.5

    def _compute_votes(self, state: State, user: Array) -> Array:
        norms = state["user_bias"][1] + 2
        products = get_symmetric_row(state["residual_products"], user)
        similarities = products * lax.rsqrt(norms * norms[user])
        weights, neighbours = select_top_k_1d(similarities, self.neighbours)
        rows = state["residuals"][neighbours]
        return sum_weighted_rows(jnp.maximum(weights, 0), rows, lambda row: row / _RESIDUAL_SCALE)


def _compute_newton_update(information: Array, gradient: Array, added_information: Array) -> Array:
    """The changes of a posterior's mean and precision, stacked. The prior has precision 1."""
    return jnp.stack([gradient / (1 + information + added_information), added_information])


def _add_at(array: Array, index: tuple[Array | slice, ...], values: Array) -> Array:
    return array.at[index].add(values.astype(array.dtype), mode="drop", unique_indices=True)
