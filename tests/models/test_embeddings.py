"""What blend's scorers, knn and clare compute from embeddings, against float64 formulas."""

from dataclasses import replace

import jax
import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse

from tagjax.core.types import PaddedSparseRows
from tagjax.data.batch import Encoded
from tagjax.data.tag_names import TagNames
from tagjax.models import knn
from tagjax.models.blend import scorers
from tagjax.models.blend.query import CandidateSet, LeaveOneOutItem, Query, QueryBatch, TrainingSet
from tagjax.models.blend.ranker_data import sample_ranker_queries
from tagjax.models.blend.scorers.neighbors import NearestItems
from tagjax.models.regression import DesignMatrix, predict_linear
from tests.support import as_sparse


def normalize_rows(x):
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-30)


RNG = np.random.default_rng(0)
TAGS = np.float32(RNG.random((40, 12)) < 0.35)
TAGS[:, 10] = np.arange(40) == 0  # only the excluded item has this tag
TAGS[:, 11] = 0
TAGS[~TAGS.any(axis=1), 0] = 1
EMBEDDINGS = np.float32(normalize_rows(RNG.normal(0.5, 1, (40, 8))))
EMBEDDINGS[5] = 0
NAME_EMBEDDINGS = np.float32(normalize_rows(RNG.normal(0.5, 1, (12, 8))))
MEAN = np.float64(EMBEDDINGS).sum(axis=0) / (39 + 10)
CENTERED = normalize_rows(EMBEDDINGS - MEAN) * (np.arange(40) != 5)[:, None]
NAMES = TagNames(list("abcdefghijkl"), embeddings=NAME_EMBEDDINGS)
ITEMS = Encoded(sparse.csr_array(TAGS), embeddings=EMBEDDINGS, names=NAMES)
SEARCH_SPACE = knn.fit_search_space(ITEMS)
TRAINING_SET = TrainingSet(ITEMS, ITEMS.tags, ITEMS.encode_labels_one_hot(), SEARCH_SPACE)
# Items 1 to 9 are the neighbors. Item 0 only fills the list, as an excluded item may.
NEIGHBOR_TAGS = PaddedSparseRows(np.tile(np.arange(12), (10, 1)), TAGS[:10])
VOTES = np.minimum(np.arange(10), 1) / 9
NEAREST = NearestItems(np.arange(10), None, None, VOTES, NEIGHBOR_TAGS, TAGS[:10].sum(axis=1))


def run_scorer(scorer, row):
    """Return the proposal and the signals for a training item whose tags are all hidden."""

    @jax.jit
    def run(params, search_space, batch, hidden, hidden_mask, tag_counts, rows):
        search = knn.build_search_queries(search_space, batch, 16)
        queries = QueryBatch(batch, search, LeaveOneOutItem(rows, rows), None, hidden)
        prepared = scorer.prepare_batch(params, queries)
        search, prepared = jax.tree.map(lambda array: array[0], (search, prepared))
        ids = jax.numpy.arange(12)
        query = Query(*[None] * len(Query._fields))._replace(
            search=search,
            prepared=prepared,
            hidden_mask=hidden_mask,
            tag_counts=tag_counts,
            dense_columns=ids,
            embedding_space=search_space["embedding_space"],
        )
        proposal = scorer.propose_candidates(params, query)
        candidates = CandidateSet(ids, None, None, proposal.state, {"neighbors": NEAREST})
        return proposal, scorer.compute_signals(params, query, candidates)

    batch, hidden = ITEMS.take([row]).batch(1, {"tags": 16}), as_sparse(TAGS[[row]])
    params, rows = scorer.fit(TRAINING_SET), np.array([row])
    return run(params, SEARCH_SPACE, batch, hidden, TAGS[row], TAGS.sum(axis=0), rows)


def test_embedding_regression_equals_a_refit_without_the_item():
    x, scorer = np.float64(EMBEDDINGS[1:]), scorers.EmbeddingRegression()
    weights = np.linalg.solve(x.T @ x + scorer.penalty * np.eye(8), x.T @ TAGS[1:])
    root = run_scorer(scorer, 0)[1]["embedding_regression"]
    assert_allclose(root * abs(root), EMBEDDINGS[0] @ weights, atol=2e-3)


def test_local_ridge_equals_a_kernel_regression_on_the_neighbors():
    kernel = np.expm1(1.5 * CENTERED[:10] @ CENTERED[:10].T) / np.expm1(1.5)
    expected = np.linalg.solve(kernel[1:, 1:] + 0.4 * np.eye(9), kernel[1:, 0]) @ TAGS[1:10]
    root = run_scorer(scorers.EmbeddingLocalRidge(), 0)[1]["embedding_local_ridge"]
    assert_allclose(root * abs(root), expected, atol=2e-3)


def test_centroids_exclude_the_item():
    expected = normalize_rows(TAGS[1:].T @ CENTERED[1:]) @ CENTERED[0]
    _, signals = run_scorer(scorers.EmbeddingCentroids(), 0)
    assert_allclose(signals["centroid_cosine"], expected, atol=2e-3)
    assert signals["centroid_cosine"][10] == signals["centroid_cosine"][11] == 0


def test_name_cosines_cover_tags_without_examples():
    cosines = np.float64(NAME_EMBEDDINGS) @ EMBEDDINGS[0]
    proposal, signals = run_scorer(scorers.NameEmbeddings(proposal_count=3), 0)
    assert proposal.tags.ids.tolist() == np.argsort(-cosines)[:3].tolist()
    pair_cosines = TAGS * (np.float64(EMBEDDINGS) @ NAME_EMBEDDINGS.T)
    counts = TAGS[np.arange(40) != 5].sum(axis=0)
    prior_sum = 3 * pair_cosines.sum() / counts.sum()
    expected = {
        "typical_name_cosine": (pair_cosines[1:].sum(axis=0) + prior_sum) / (counts - TAGS[0] + 3),
        "name_cosine": cosines,
        "name_cosine_gap": cosines - cosines.max(),
        "name_cosine_z_score": (cosines - cosines.mean()) / cosines.std(),
        "name_cosine_excess": cosines - NAME_EMBEDDINGS @ MEAN,
    }
    for name, values in expected.items():
        assert_allclose(signals[name], values, atol=3e-3, err_msg=name)


def test_name_signals_are_zero_without_text():
    proposal, signals = run_scorer(scorers.NameEmbeddings(), 5)
    assert not proposal.tags.weights.any()
    assert not any(values.any() for values in signals.values())


def test_ranker_queries_withhold_embeddings_with_the_text():
    queries = sample_ranker_queries(ITEMS, np.random.default_rng(0))
    assert not queries.has_all_content.all()
    expected = EMBEDDINGS[queries.rows] * queries.has_all_content[:, None]
    assert_allclose(queries.held.queries.embeddings, expected)


def test_knn_votes_by_the_centered_cosine():
    model, query = knn.KNN(neighbours=40, sharpness=1.5), EMBEDDINGS[:1]
    params, _ = model.fit(jax.random.key(0), ITEMS)
    batch = Encoded(sparse.csr_array((1, 12), dtype=np.float32), embeddings=query).batch()
    votes = np.maximum(CENTERED @ CENTERED[0], 0) ** (2 * 1.5)
    assert_allclose(jax.jit(model.score)(params, batch)[0], votes @ TAGS / votes.sum(), atol=2e-3)


def test_design_matrix_scales_features_and_embeddings_separately():
    items = replace(ITEMS, features=np.float32(RNG.normal(50, 1000, (40, 3))))
    full = DesignMatrix.select_columns(items, items.tags, 100)
    squared_norms = [np.sum(block**2) for block in np.hsplit(full.features, [3])]
    assert_allclose(squared_norms, [40, 39], rtol=1e-4)
    design = DesignMatrix.select_columns(items, items.tags, 9)
    weights = np.float32(RNG.normal(size=(9, 2)))
    actual = jax.jit(predict_linear)(design.layout, weights, items.batch())
    assert_allclose(actual, design.features @ weights, atol=1e-5)
