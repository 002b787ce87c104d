"""The layers through which an autoencoder reads an item's text and features.

Words and features are projected to a small vector, which is added to the encoder's first layer. A
tag that the text names also gets a learnt addition to its logit, because a code of a few dozen
values cannot carry the identity of a rare tag.
"""

import jax
import jax.numpy as jnp
from jax import Array

from tagjax.core.types import Params
from tagjax.data.batch import Batch, Sparse
from tagjax.ops.corruption import apply_masking_noise
from tagjax.ops.products import matmul
from tagjax.ops.sparse import normalize_rows, to_dense

_PROJECTION_SIZE = 128
_INITIAL_DEVIATION = 0.02
_WORD_NOISE = 0.3
_DROP_TAGS_PROBABILITY = 0.15
_DROP_CONTENT_PROBABILITY = 0.15
# Adam moves a parameter by about the learning rate in a step, and these must reach several units.
_SHARED_MENTION_SCALE, _TAG_MENTION_SCALE = 8.0, 3.0
_MIN_DEVIATION = 1e-6


def init_content_layers(key: Array, batch: Batch, n_tags: int, hidden: int) -> Params:
    """Create the parameters for the kinds of content that `batch` has.

    Args:
        key: the PRNG key.
        batch: all training items.
        n_tags: the number of tags, N.
        hidden: the size of the encoder's first layer.

    Returns:
        The parameters, which start with no effect on the output.
    """
    word_key, feature_key = jax.random.split(key)
    initialize = jax.nn.initializers.normal(_INITIAL_DEVIATION)
    params: Params = {"output_kernel": jnp.zeros((_PROJECTION_SIZE, hidden))}
    if batch.words is not None:
        params["word_kernel"] = initialize(word_key, (batch.words.width, _PROJECTION_SIZE))
        params["shared_mention_weight"] = jnp.zeros(())
        params["tag_mention_weights"] = jnp.zeros(n_tags)
    if batch.features is not None:
        features = jnp.asarray(batch.features)
        has_features = features.any(axis=1, keepdims=True)
        shape = (features.shape[1], _PROJECTION_SIZE)
        params["feature_kernel"] = initialize(feature_key, shape)
        params["feature_means"] = jnp.nan_to_num(features.mean(axis=0, where=has_features))
        params["feature_deviations"] = jnp.nan_to_num(features.std(axis=0, where=has_features))
    return params


def drop_inputs(key: Array, batch: Batch) -> Batch:
    """Remove inputs at random, so that the network learns to answer from each kind alone.

    Some items lose all tags, and others all content. The rest lose only some words.

    Args:
        key: the PRNG key.
        batch: items with words or features.

    Returns:
        The same shapes, with zeros at the removed values.
    """
    item_key, word_key = jax.random.split(key)
    samples = jax.random.uniform(item_key, (batch.tags.n_items,))
    keeps_content = samples < 1 - _DROP_CONTENT_PROBABILITY
    has_content = jnp.zeros_like(keeps_content)
    if batch.words is not None and batch.mentions is not None:
        has_content |= batch.words.lengths > 0
        words = normalize_rows(apply_masking_noise(word_key, batch.words, _WORD_NOISE))
        mentions = _mask_rows(batch.mentions, keeps_content)
        batch = batch._replace(words=_mask_rows(words, keeps_content), mentions=mentions)
    if batch.features is not None:
        has_content |= batch.features.any(axis=1)
        batch = batch._replace(features=batch.features * keeps_content[:, None])
    keeps_tags = (samples >= _DROP_TAGS_PROBABILITY) | ~has_content
    return batch._replace(tags=_mask_rows(batch.tags, keeps_tags))


def project_content(params: Params, batch: Batch) -> Array:
    """Return float32[B, hidden], the term that words and features add to the first layer."""
    projections = jnp.zeros((batch.tags.n_items, len(params["output_kernel"])))
    if "word_kernel" in params and batch.words is not None:
        projections += matmul(batch.words, params["word_kernel"], precision="default")
    if "feature_kernel" in params and batch.features is not None:
        projections += _standardize_features(params, batch.features) @ params["feature_kernel"]
    return projections @ params["output_kernel"]


def add_mention_logits(params: Params, logits: Array, batch: Batch) -> Array:
    """Return `logits` + weight[tag] · log(1 + mentions), as float32[B, N]."""
    if "tag_mention_weights" not in params or batch.mentions is None:
        return logits
    strengths = batch.mentions._replace(value=jnp.log1p(batch.mentions.value))
    weights = (
        _SHARED_MENTION_SCALE * params["shared_mention_weight"]
        + _TAG_MENTION_SCALE * params["tag_mention_weights"]
    )
    return logits + weights * to_dense(strengths, logits.shape[1])


def _standardize_features(params: Params, features: Array) -> Array:
    """Rows have about unit length, like the other inputs. A missing row stays zero."""
    statistics = (params["feature_means"], params["feature_deviations"])
    means, deviations = jax.lax.stop_gradient(statistics)
    is_variable = deviations > _MIN_DEVIATION * jnp.abs(means)
    scales = is_variable / jnp.where(is_variable, deviations, 1) / len(means) ** 0.5
    return (features - means) * scales * features.any(axis=1, keepdims=True)


def _mask_rows(x: Sparse, row_mask: Array) -> Sparse:
    return x._replace(value=x.value * row_mask[x.row])
