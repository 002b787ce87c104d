"""Neural collaborative filtering: He et al., 2017."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from tagjax.core.model import Info, Space
from tagjax.core.run import Run
from tagjax.core.settings import setting
from tagjax.core.sharding import constrain_batch_sharded
from tagjax.core.types import Params
from tagjax.data.batch import Batch, Encoded, Sparse
from tagjax.models.layers import apply_layers, init_layers, sample_dropout_scale
from tagjax.ops.scatter import gather_rows
from tagjax.ops.sparse import sum_rows, to_dense
from tagjax.training.loop import Trainable, apply_gradients, create_adam

_LAYER_SIZES = (128, 20, 1)
_TAGS_PER_CHUNK = 32


@dataclass(frozen=True, kw_only=True)
class NCF(Trainable):
    """An MLP on an item's and a tag's embeddings, with a logistic loss and sampled negatives.

    A query has no embedding, so one is fitted to its known tags while the network stays fixed.

    Attributes:
        embedding: the size of the item and tag embeddings.
        negatives: the number of random tags for each (item, tag) pair.
        learning_rate: Adam's learning rate in training.
        item_penalty: λ in an item's mean loss + λ‖its embedding‖², in training and for queries.
        dropout: the fraction of an item's embedding that is dropped in training.
        query_negatives: the number of fixed random tags that a query's embedding is fitted against.
        query_steps: the number of Adam steps that fit a query's embedding, starting from zero.
        query_rate: the learning rate of those steps.
    """

    embedding: int = setting(128, least=1)
    negatives: int = setting(4, least=1)
    learning_rate: float = setting(1e-2, above=0)
    item_penalty: float = setting(0.1, least=0)
    dropout: float = setting(0.5, least=0, below=1)
    query_negatives: int = setting(64, least=1)
    query_steps: int = setting(20, least=1)
    query_rate: float = setting(0.02, above=0)
    # The validation score rises slowly, and its noise hides the trend for several checks.
    epochs: int = setting(800, least=1)
    patience: int = setting(120, least=0)
    check_every: int = setting(20, least=1)

    scores_are_logits: ClassVar[bool] = True
    former_defaults: ClassVar[dict[str, Any]] = {"epochs": 300, "patience": 40}
    space: ClassVar[Space] = {
        "item_penalty": (0.03, 0.1, 0.3),
        "learning_rate": (5e-3, 1e-2, 2e-2),
        "dropout": (0.3, 0.5, 0.7),
        "query_rate": (0.01, 0.02, 0.04),
    }

    def init_params(self, key: Array, batch: Batch, n_tags: int) -> Params:
        """Return the embeddings "items" and "tags", the "network" and the queries' "negatives"."""
        item_key, tag_key, network_key, negative_key = jax.random.split(key, 4)
        return {
            "items": 0.01 * jax.random.normal(item_key, (batch.tags.n_items, self.embedding)),
            "tags": 0.1 * jax.random.normal(tag_key, (n_tags, self.embedding)),
            "network": init_layers(network_key, 2 * self.embedding, *_LAYER_SIZES),
            # Tag ids as fractions of n_tags: floats with zero gradient survive Adam and averaging.
            "negatives": jax.random.uniform(negative_key, (self.query_negatives,)),
        }

    def loss(self, params: Params, batch: Batch, key: Array, step: Array) -> Array:
        """Return the mean, over (item, tag) pairs, of the logistic loss and the item penalty.

        `batch.item` selects the items' embeddings. If it is None, they are fitted as those of
        queries are, which is about `query_steps` times slower. See `Trainable.loss`.
        """
        tags, tag_count = batch.tags, len(params["tags"])
        tag_terms = _project_tags(params)
        if batch.item is None:
            embeddings = self._fit_query_embeddings(params, tag_terms, tags)
        else:
            embeddings = gather_rows(params["items"], jnp.maximum(batch.item, 0))
        scale = sample_dropout_scale(jax.random.fold_in(key, 1), embeddings.shape, self.dropout)
        item_terms = gather_rows(_project_items(params, embeddings * scale), tags.row)
        item_terms = constrain_batch_sharded(item_terms)

        negatives = jax.random.randint(key, (len(tags.col), self.negatives), 0, tag_count)
        is_absent = 1 - to_dense(tags, tag_count)[tags.row[:, None], negatives]
        positive_logits = _compute_logits(params, item_terms + gather_rows(tag_terms, tags.col))
        negative_logits = _compute_logits(
            params, item_terms[:, None] + gather_rows(tag_terms, negatives)
        )
        pair_losses = jax.nn.softplus(-positive_logits)
        pair_losses += jnp.sum(jax.nn.softplus(negative_logits) * is_absent, axis=1)
        penalty = self._compute_item_penalties(embeddings) * sum_rows(tags, tags.value)
        return (jnp.sum(pair_losses * tags.value) + penalty.sum()) / jnp.maximum(
            tags.value.sum(), 1
        )

    def fit(self, key: Array, data: Encoded, run: Run = Run()) -> tuple[Params, Info]:
        """Train the model, and drop the training items' embeddings, which scoring does not use."""
        params, info = super().fit(key, data, run)
        return {name: value for name, value in params.items() if name != "items"}, info

    def score(self, params: Params, batch: Batch) -> Array:
        """Return float32[B, N], the logit of each tag for each query's fitted embedding."""
        tag_terms = _project_tags(params)
        embeddings = self._fit_query_embeddings(params, tag_terms, batch.tags)
        item_terms = _project_items(params, embeddings)

        def score_tag(tag_term: Array) -> Array:
            return _compute_logits(params, item_terms + tag_term)

        return lax.map(score_tag, tag_terms, batch_size=_TAGS_PER_CHUNK).T

    def _fit_query_embeddings(self, params: Params, tag_terms: Array, tags: Sparse) -> Array:
        negatives = (params["negatives"] * len(tag_terms)).astype(jnp.int32)
        is_absent = 1 - sum_rows(tags, (tags.col[:, None] == negatives) * tags.value[:, None])
        positive_terms = gather_rows(tag_terms, tags.col)
        negative_terms = gather_rows(tag_terms, negatives)

        def compute_loss(embeddings: Array) -> Array:
            item_terms = _project_items(params, embeddings)
            pair_terms = gather_rows(item_terms, tags.row) + positive_terms
            pair_losses = jax.nn.softplus(-_compute_logits(params, pair_terms))
            positive_losses = sum_rows(tags, pair_losses * tags.value) / jnp.maximum(
                tags.lengths, 1
            )
            negative_logits = _compute_logits(params, item_terms[:, None] + negative_terms)
            negative_losses = jnp.mean(jax.nn.softplus(negative_logits) * is_absent, axis=1)
            penalties = self._compute_item_penalties(embeddings)
            return jnp.sum(positive_losses + negative_losses + penalties)

        optimizer = create_adam(self.query_rate)

        def update_embeddings(_: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
            embeddings, opt_state = carry
            grads = jax.grad(compute_loss)(embeddings)
            return apply_gradients(optimizer, grads, embeddings, opt_state)

        zeros = jnp.zeros((tags.n_items, self.embedding), tag_terms.dtype)
        carry = (zeros, optimizer.init(zeros))
        return lax.fori_loop(0, self.query_steps, update_embeddings, carry)[0]

    def _compute_item_penalties(self, embeddings: Array) -> Array:
        return self.item_penalty * jnp.sum(embeddings**2, axis=-1)


# The first layer is a sum of an item's term and a tag's, so neither is computed for every pair.
def _project_items(params: Params, embeddings: Array) -> Array:
    first_layer = params["network"]["layer_0"]
    return embeddings @ jnp.split(first_layer["kernel"], 2)[0] + first_layer["bias"]


def _project_tags(params: Params) -> Array:
    return params["tags"] @ jnp.split(params["network"]["layer_0"]["kernel"], 2)[1]


def _compute_logits(params: Params, first_layer_output: Array) -> Array:
    network = params["network"]
    later_layers = {"layer_0": network["layer_1"], "layer_1": network["layer_2"]}
    return apply_layers(later_layers, jax.nn.relu(first_layer_output))[..., 0]
