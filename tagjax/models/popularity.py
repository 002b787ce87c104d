"""The baseline that every model must beat."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from tagjax.core.model import Info, Model
from tagjax.core.run import Run
from tagjax.core.types import Params
from tagjax.data.batch import Batch, Encoded


@dataclass(frozen=True, kw_only=True)
class Popularity(Model):
    """A tag's score is the fraction of tagged items that have it."""

    inputs: ClassVar[tuple[str, ...]] = ()

    def fit(self, key: Array, data: Encoded, run: Run = Run()) -> tuple[Params, Info]:
        """Count the tags. The parameter "shares" is float32[N], the tags' fractions."""
        return {"shares": data.compute_popularity()}, {}

    def score(self, params: Params, batch: Batch) -> Array:
        """Return float32[B, N], the same fractions for every item."""
        return jnp.tile(params["shares"], (batch.tags.n_items, 1))
