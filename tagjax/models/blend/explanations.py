"""The known tags, words and similar items that support a suggestion."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data.batch import Batch
from tagjax.models.blend.fingerprints import find_training_items
from tagjax.models.blend.pipeline import Pipeline
from tagjax.models.blend.query import Query
from tagjax.models.blend.scorers.cooccurrence import (
    Cooccurrence,
    PairProbabilities,
    estimate_probabilities,
)
from tagjax.models.blend.scorers.name_overlap import NameOverlap
from tagjax.models.blend.scorers.neighbors import Neighbors
from tagjax.ops.inverted_index import map_items

_REASONS_PER_KIND = 3
_MIN_ODDS_RATIO = 3.0
_MIN_Z_SCORE = 2.5
_MIN_GAIN = 0.05


def explain_tags(params: Params, batch: Batch, tags: Array) -> dict[str, PaddedSparseRows]:
    """Find the strongest evidence for each suggestion.

    Args:
        params: blend's parameters.
        batch: the queries.
        tags: int32[B, k], the suggestions.

    Returns:
        Ids and weights [B, k, 3] under "tag", "word" and "item". The weight of a tag or word is
        P(suggestion | it) − P(suggestion), and that of an item is its similarity. A word that
        is not clearly associated with the suggestion has weight 0. If no word is, the words of the
        tag's name have their share of the name as their weight.
    """
    pipeline = Pipeline.from_params(params)
    left_out = find_training_items(params["fingerprint_index"], batch)
    inputs = pipeline.prepare_inputs(params, pipeline.scale_words(batch), left_out)
    items = (inputs, jnp.maximum(tags, 0))
    return map_items(lambda item: _explain_item(pipeline, params, *item), items)


def _explain_item(
    pipeline: Pipeline, params: Params, inputs: dict[str, Any], tags: Array
) -> dict[str, PaddedSparseRows]:
    query = pipeline.build_query(params, inputs)
    (neighbors,) = (scorer for scorer in pipeline.scorers if isinstance(scorer, Neighbors))
    nearest = neighbors.find_nearest_items(params["scorers"][neighbors.name], query)
    has_tag = (nearest.tags.ids[..., None] == tags) & (nearest.tags.weights[..., None] > 0)
    similarities = (nearest.tag_cosines + nearest.content_cosines)[:, None]
    reasons = {"item": _select_strongest(nearest.rows, has_tag.any(axis=1) * similarities)}

    (cooccurrence,) = (scorer for scorer in pipeline.scorers if isinstance(scorer, Cooccurrence))
    counts, words = params["scorers"][cooccurrence.name], query.search.words
    source_groups = {"tag": (query.known_tags.ids, query.known_tags)}
    if words is not None:
        source_groups["word"] = (words.ids, cooccurrence.select_word_sources(counts, words))
    for kind, (ids, sources) in source_groups.items():
        estimates = estimate_probabilities(counts, query, sources.ids, query.is_training_item, tags)
        gains = (estimates.conditional - estimates.prior) * (sources.weights > 0)[:, None]
        # A model without a ranker has too few items for any word to be significant.
        if kind == "word" and "ranker" in params:
            gains *= _is_significant(estimates, counts["source_counts"][sources.ids][:, None])
        if kind == "word":
            gains = _add_name_matches(pipeline, params, query, tags, gains)
        reasons[kind] = _select_strongest(ids, gains)
    return reasons


def _add_name_matches(
    pipeline: Pipeline, params: Params, query: Query, tags: Array, gains: Array
) -> Array:
    """`gains` [top words, k] for all words. A tag with no gain gets the words of its name."""
    assert query.search.words is not None
    for scorer in pipeline.scorers:
        if isinstance(scorer, NameOverlap):
            shares = scorer.compute_term_shares(
                params["scorers"][scorer.name], query.search.words, tags
            )
            gains = jnp.pad(gains, ((0, len(shares) - len(gains)), (0, 0)))
            return jnp.where(gains.max(axis=0) > 0, gains, shares)
    return gains


def _is_significant(estimates: PairProbabilities, item_counts: Array) -> Array:
    """Whether a word raises a tag's probability clearly, which a stop word does only by chance."""
    conditional, prior = estimates.conditional, estimates.prior
    gains = conditional - prior
    standard_errors = jnp.sqrt(prior * (1 - prior) / jnp.maximum(item_counts, 1))
    has_high_odds_ratio = conditional * (1 - prior) >= _MIN_ODDS_RATIO * prior * (1 - conditional)
    return has_high_odds_ratio & (gains >= jnp.maximum(_MIN_Z_SCORE * standard_errors, _MIN_GAIN))


def _select_strongest(ids: Array, weights: Array) -> PaddedSparseRows:
    top_weights, indices = lax.top_k(weights.T, min(_REASONS_PER_KIND, len(weights)))
    return PaddedSparseRows(ids[indices], top_weights)
