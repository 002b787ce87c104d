"""k nearest neighbors: the most similar tagged items vote for their tags."""

from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core.model import Info, Model, Space
from tagjax.core.run import Run
from tagjax.core.settings import setting
from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data import csr
from tagjax.data.batch import Batch, Encoded
from tagjax.models import embedding_space
from tagjax.ops.inverted_index import (
    POSTING_BLOCK_SIZE,
    accumulate_postings,
    build_inverted_index,
    map_items,
)
from tagjax.ops.linalg import exact_matmul
from tagjax.ops.ranking import select_top_k_1d
from tagjax.ops.sparse import normalize_rows, pad_rows

# Tags that no neighbor has follow the others, in order of popularity.
_TIE_BREAK_WEIGHT = 1e-6
_MAX_TAGS_PER_NEIGHBOR = 128
_MAX_SEARCH_TERMS = 128


class SearchQuery(NamedTuple):
    """Queries in the form that the similarity search takes. A missing input is None.

    Attributes:
        tags: [B, terms], idf-weighted and of unit length.
        words: [B, terms], tf-idf of unit length.
        unit_features: float32[B, features], centered and of unit length.
        feature_cosines: float32[B, training items].
        centered_embeddings: float32[B, E], of unit length.
        embedding_cosines: float32[B, training items].
    """

    tags: PaddedSparseRows
    words: PaddedSparseRows | None
    unit_features: Array | None = None
    feature_cosines: Array | None = None
    centered_embeddings: Array | None = None
    embedding_cosines: Array | None = None


@dataclass(frozen=True, kw_only=True)
class KNN(Model):
    """A tag's score is the weighted fraction of the nearest tagged items that have it.

    Similarity is the cosine of idf-weighted tags, plus `content_weight` times the cosines of the
    words and of the centered features, and the squared cosine of the centered embeddings.

    Attributes:
        neighbours: the number of items that vote.
        sharpness: the exponent that turns a similarity into a vote.
        content_weight: the weight of words, features and embeddings relative to tags.
        budget: the maximum number of postings that a query reads from an index, rarest terms first.
    """

    neighbours: int = setting(100, least=1)
    sharpness: float = setting(2.0, above=0)
    content_weight: float = setting(1.0, least=0)
    budget: int = setting(32_000, least=POSTING_BLOCK_SIZE)

    inputs: ClassVar[tuple[str, ...]] = ("tags", "text", "features")
    uses_embeddings: ClassVar[bool] = True
    space: ClassVar[Space] = {
        "sharpness": (1.0, 2.0, 3.0, 4.0, 6.0),
        "neighbours": (25, 50, 100, 200),
        "content_weight": (0.5, 1.0, 2.0),
    }

    def fit(self, key: Array, data: Encoded, run: Run = Run()) -> tuple[Params, Info]:
        """Index the tagged items. See `Model.fit`."""
        data = data.select_tagged()
        search_space = fit_search_space(data)
        item_index = build_item_index(data, search_space["tag_idf"])
        popularity = np.maximum(data.compute_popularity(), 0)
        return search_space | item_index | {"popularity": popularity}, {}

    def score(self, params: Params, batch: Batch) -> Array:
        """Return float32[B, N], the votes for each tag. See `Model.score`."""

        def score_item(query: SearchQuery) -> Array:
            tag_cosines, content_cosines = compute_similarities(
                params, query, self.budget, self.budget
            )
            similarities = tag_cosines + self.content_weight * content_cosines
            top_similarities, rows = select_top_k_1d(similarities, self.neighbours)
            votes = normalize_votes(jnp.maximum(top_similarities, 0), self.sharpness)
            return accumulate_postings(
                _TIE_BREAK_WEIGHT * params["popularity"],
                PaddedSparseRows(rows, votes),
                params["item_tags"],
                len(rows) * _MAX_TAGS_PER_NEIGHBOR,
            )

        return map_items(score_item, build_search_queries(params, batch, _MAX_SEARCH_TERMS))


def fit_search_space(data: Encoded) -> Params:
    """Compute what `build_search_queries` needs.

    Args:
        data: the tagged items.

    Returns:
        "tag_idf", float32[N], and if any item has features, their "feature_mean" and the items'
        "unit_features". With an embedder, the result of `fit_embedding_space` is under
        "embedding_space".
    """
    params = {"tag_idf": np.log((1 + len(data)) / (0.5 + data.items_per_tag)).astype(np.float32)}
    has_features = data.has_input("features")
    if data.features is not None and has_features.any():
        mean = data.features[has_features].mean(axis=0, dtype=np.float64).astype(np.float32)
        params["feature_mean"] = mean
        params["unit_features"] = center_and_normalize(data.features, mean, np)
    if data.embeddings is not None:
        params["embedding_space"] = embedding_space.fit_embedding_space(data.embeddings)
    return params


def build_item_index(data: Encoded, tag_idf: np.ndarray) -> Params:
    """Build the inverted indices.

    Args:
        data: the tagged items.
        tag_idf: float32[N], from `fit_search_space`.

    Returns:
        The tags of each item, the items of each tag and, with text, the items of each word.
    """
    weighted_tags = csr.normalize_rows(data.tags @ sparse.diags_array(tag_idf))
    params = {
        "item_tags": build_inverted_index(data.tags),
        "tag_postings": build_inverted_index(weighted_tags.T),
    }
    if data.words is not None:
        params["word_postings"] = build_inverted_index(data.words.T)
    return params


def build_search_queries(search_space: Params, batch: Batch, max_terms: int) -> SearchQuery:
    """Weight and normalize a batch for the search.

    Args:
        search_space: the result of `fit_search_space`.
        batch: the queries.
        max_terms: the number of tags, and of words, that each query keeps.

    Returns:
        The queries, with B as the leading axis.
    """
    tag_weights = batch.tags.value * search_space["tag_idf"][batch.tags.col]
    tags = pad_rows(normalize_rows(batch.tags._replace(value=tag_weights)), max_terms)
    words = None if batch.words is None else pad_rows(batch.words, max_terms)
    queries = SearchQuery(tags, words)
    if "unit_features" in search_space and batch.features is not None:
        features = center_and_normalize(batch.features, search_space["feature_mean"], jnp)
        cosines = exact_matmul(features, search_space["unit_features"].T)
        queries = queries._replace(unit_features=features, feature_cosines=cosines)
    if "embedding_space" in search_space and batch.embeddings is not None:
        space = search_space["embedding_space"]
        centered = embedding_space.center_embeddings(space, batch.embeddings)
        cosines = embedding_space.compute_item_cosines(space, centered)
        queries = queries._replace(centered_embeddings=centered, embedding_cosines=cosines)
    return queries


def compute_similarities(
    item_index: Params,
    query: SearchQuery,
    max_tag_postings: int,
    max_word_postings: int,
    max_postings_per_word: int | None = None,
) -> tuple[Array, Array]:
    """Compare one query with every training item.

    Args:
        item_index: the result of `build_item_index`.
        query: one row of the result of `build_search_queries`.
        max_tag_postings: the number of postings to read from the tag index.
        max_word_postings: the same for the word index.
        max_postings_per_word: `max_list_length` of `accumulate_postings`, for the word index.

    Returns:
        The cosines by tags, and the sums of the similarities by words, features and embeddings:
        float32[items] each.
    """
    zeros = jnp.zeros(len(item_index["item_tags"]["start"]) - 1, jnp.float32)
    by_tags = accumulate_postings(zeros, query.tags, item_index["tag_postings"], max_tag_postings)
    by_content = zeros if query.feature_cosines is None else query.feature_cosines
    if query.embedding_cosines is not None:
        # Even unrelated texts have similar embeddings, so small cosines must count for less.
        by_content += jnp.maximum(query.embedding_cosines, 0) ** 2
    if query.words is not None:
        limits = (max_word_postings, max_postings_per_word)
        by_content = accumulate_postings(
            by_content, query.words, item_index["word_postings"], *limits
        )
    return by_tags, by_content


def normalize_votes(similarities: Array, exponent: float) -> Array:
    """Return non-negative `similarities ** exponent` scaled to a sum of 1, unless all are 0."""
    votes = (similarities / jnp.maximum(similarities.max(), 1e-9)) ** exponent
    return votes / jnp.maximum(votes.sum(), 1)


def center_and_normalize(features: Array, mean: Array, xp: ModuleType) -> Array:
    """Return unit rows, and zeros where features are missing. `xp` is NumPy or `jax.numpy`."""
    # Halving, and dividing by the maximum, keep the difference and the squares within float32.
    centered = (features / 2 - mean / 2) * features.any(axis=1, keepdims=True)
    centered /= xp.maximum(xp.abs(centered).max(axis=1, keepdims=True), 1e-30)
    return centered / xp.maximum(xp.linalg.norm(centered, axis=1, keepdims=True), 1e-30)
