import gc
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.backend import get_backend
from scipy import sparse

from tagjax.core.compilation import record_compilations
from tagjax.core.model import Model
from tagjax.core.types import Candidates, PaddedSparseRows
from tagjax.data.batch import Encoded
from tagjax.errors import DivergenceError
from tagjax.inference import scoring
from tagjax.inference.programs import ProgramCache
from tagjax.inference.scoring import FittedModel, explain_tags, rank_tags
from tagjax.ops.products import matmul

TAG_COUNT, WORD_COUNT, CANDIDATE_COUNT, TIE_BREAK = 300, 10_000, 12, 1e-9


@dataclass(frozen=True, kw_only=True)
class Linear(Model):
    inputs: ClassVar = ("text",)

    def score(self, params, batch):
        return matmul(batch.words, params["weights"])

    def explain(self, params, batch, tags):
        word_counts = batch.words.lengths[:, None] + jnp.zeros(tags.shape)
        return {"word": PaddedSparseRows(tags[..., None], word_counts[..., None])}


@dataclass(frozen=True, kw_only=True)
class Shortlisted(Linear):
    """Its candidates are the first tags."""

    shortlist: ClassVar = 4
    popularity_tie_break: ClassVar = TIE_BREAK

    def candidates(self, params, batch):
        scores = self.score(params, batch)[:, :CANDIDATE_COUNT]
        ids = jnp.broadcast_to(jnp.arange(CANDIDATE_COUNT), scores.shape)
        return Candidates(ids, scores, None, jnp.ones(len(ids), bool))


def make_fitted(model):
    """Small integers make all sums exact, and produce many ties."""
    rng = np.random.default_rng(0)
    popularity = rng.integers(1, 9, TAG_COUNT).astype(np.float32) / 16
    popularity[[2, 50]] = -np.inf
    weights = rng.integers(1, 4, (WORD_COUNT, TAG_COUNT)).astype(np.float32)
    return FittedModel(model, *jax.device_put(({"weights": weights}, popularity)))


def make_queries(word_counts):
    rng = np.random.default_rng(len(word_counts))
    words = np.zeros((len(word_counts), WORD_COUNT), np.float32)
    for row, count in enumerate(word_counts):
        words[row, rng.choice(WORD_COUNT, count, replace=False)] = 1
    tags = (rng.random((len(words), TAG_COUNT)) < 0.01).astype(np.float32)
    return Encoded(sparse.csr_array(tags), sparse.csr_array(words))


def compute_expected_scores(fitted, queries):
    popularity = np.asarray(fitted.popularity)
    scores = queries.words @ np.asarray(fitted.params["weights"])
    if fitted.model.shortlist:
        scores[:, CANDIDATE_COUNT:] = TIE_BREAK * popularity[CANDIDATE_COUNT:]
    scores[~queries.has_input("text")] = popularity
    return np.where((queries.tags.toarray() > 0) | np.isinf(popularity), -np.inf, scores)


@pytest.fixture(scope="module", params=[Linear(), Shortlisted()], ids=["dense", "candidates"])
def fitted(request):
    return make_fitted(request.param)


@pytest.mark.parametrize(
    "word_counts",
    [[3], [0], [9_000], [1, 0, 5] * 4, [2, 9_000, 5_000, 5_000, 0], [4, 0] * 35],
    ids=["one", "empty", "book", "small", "small with books", "large"],
)
def test_ranking_matches_a_full_sort_for_every_k(fitted, word_counts):
    queries = make_queries(word_counts)
    expected_scores = compute_expected_scores(fitted, queries)
    for k in (1, 4, 5, 6, 20, 21, 100, TAG_COUNT):
        ranking = rank_tags(fitted, queries, k)
        expected_ids = np.argsort(-expected_scores, kind="stable")[:, :k]
        top_scores = np.take_along_axis(expected_scores, expected_ids, 1)
        np.testing.assert_array_equal(ranking.scores, top_scores)
        np.testing.assert_array_equal(ranking.informed, queries.has_input("text"))
        expected_ids[np.isinf(top_scores)] = -1
        np.testing.assert_array_equal(ranking.ids[ranking.informed], expected_ids[ranking.informed])


def test_small_calls_compile_nothing_after_the_listed_compilations(fitted):
    for compile_program in scoring.list_compilations(fitted, make_queries([0])):
        compile_program()
    with record_compilations() as log:
        for word_counts in ([1], [700], [WORD_COUNT], [5, 6], [9_000] * 3, [300] * 32):
            queries = make_queries(word_counts)
            for k in (1, 7, 33, TAG_COUNT):
                explain_tags(fitted, queries, rank_tags(fitted, queries, k).ids)
    assert log.programs == [] and log.seconds == 0


@pytest.mark.parametrize("item_count", [1, 5, 70])
def test_explanations_keep_their_item_and_rank_across_pages(item_count):
    word_counts = np.arange(item_count) % 7 + 1
    ids = np.arange(item_count * 23, dtype=np.int32).reshape(item_count, 23)
    reasons = explain_tags(make_fitted(Linear()), make_queries(word_counts), ids)["word"]
    np.testing.assert_array_equal(reasons.ids[..., 0], ids)
    np.testing.assert_array_equal(reasons.weights[..., 0].T, [word_counts] * 23)


@pytest.mark.parametrize("k", [3, 100])
def test_nan_scores_raise_for_every_k(fitted, k):
    diverged = fitted._replace(params={"weights": fitted.params["weights"] * np.nan})
    with pytest.raises(DivergenceError, match="NaN for 1 of 1 items"):
        rank_tags(diverged, make_queries([3]), k)


def test_programs_are_freed_with_their_cache():
    fitted, cache = make_fitted(Shortlisted()), ProgramCache()
    gc.collect()
    initial_count = len(get_backend().live_executables())
    with cache.activate():
        rank_tags(fitted, make_queries([3]), 1)
    assert len(get_backend().live_executables()) == initial_count + 1
    del cache
    gc.collect()
    assert len(get_backend().live_executables()) == initial_count
