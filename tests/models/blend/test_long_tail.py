"""The scorers and the search that cover every word and every tag, against float64 references."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import sparse

from tagjax.core.types import PaddedSparseRows
from tagjax.data.batch import Encoded
from tagjax.data.dataset import Dataset
from tagjax.data.encoder import Encoder
from tagjax.models.blend import scorers
from tagjax.models.blend.pipeline import Pipeline
from tagjax.models.blend.query import LeaveOneOutItem, Query, TrainingSet
from tagjax.ops.inverted_index import accumulate_postings, build_inverted_index

RNG = np.random.default_rng(0)
TAGS = (RNG.random((30, 12)) < 0.25) | np.eye(12, dtype=bool)[np.arange(30) % 12]
WORDS = RNG.random((30, 20)) * (RNG.random((30, 20)) < 0.3) + np.eye(20)[np.arange(30) % 20]
WORDS /= np.linalg.norm(WORDS, axis=1, keepdims=True)


def normalize(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def predict_by_local_ridge(known_mask, words):
    """The formula of `LocalRidge`, for a query from which item 0 is excluded."""
    idf = np.log((1 + len(TAGS)) / (0.5 + TAGS.sum(axis=0)))
    query = np.concatenate([normalize(known_mask * idf), words])
    matches = np.hstack([normalize(TAGS * idf), WORDS])[1:, query > 0]
    kernel = matches @ matches.T
    np.fill_diagonal(kernel, 1.3 * max(int(known_mask.any()) + int(words.any()), 1))
    return np.linalg.solve(kernel, matches @ query[query > 0]) @ TAGS[1:]


def test_local_ridge_equals_a_float64_solution_without_the_item():
    items = Encoded(sparse.csr_array(np.float32(TAGS)), sparse.csr_array(np.float32(WORDS)))
    pipeline = Pipeline((scorers.Neighbors(), scorers.LocalRidge()))
    known_masks = TAGS[0] & (TAGS[0].cumsum() <= np.array([[0], [2], [2], [0]]))
    words = WORDS[0] * np.array([[1], [1], [0], [0]])
    queries = Encoded(*(sparse.csr_array(np.float32(part)) for part in (known_masks, words)))
    left_out = LeaveOneOutItem(np.zeros(4, np.int32), np.full(4, -1))
    ids, signals, *_ = jax.device_get(
        jax.jit(pipeline.describe_candidates)(pipeline.fit(items), queries.batch(), left_out)
    )
    for row, is_valid in enumerate(ids >= 0):
        expected = predict_by_local_ridge(known_masks[row], words[row])[ids[row, is_valid]]
        np.testing.assert_allclose(signals["local_ridge"][row, is_valid], expected, atol=2e-3)
    assert signals["local_ridge"][:3].max(axis=1).min() > 0.1


def test_cut_lists_are_read_in_the_order_of_the_terms():
    matrix = np.float32(RNG.random((4, 1_000)))
    matrix[3, 10:] = 0  # the shortest list, which is last in the query
    terms = PaddedSparseRows(np.arange(4), np.float32([4, 3, 2, 1]))
    index = build_inverted_index(sparse.csr_array(matrix))
    accumulate = jax.jit(accumulate_postings, static_argnums=(3, 4))
    actual = accumulate(np.zeros(1_000, np.float32), terms, index, 1_024, 512)
    is_read = matrix >= np.sort(matrix, axis=1)[:, [-512]]
    np.testing.assert_allclose(actual, terms.weights[:2] @ (matrix * is_read)[:2], rtol=1e-6)


def test_mention_precision_is_estimated_by_level_without_the_item():
    tags = [["bread"], ["bread"], ["soup"], ["soup"], ["soup"]]
    titles = ["bread", "bread", "bread", "lunch", "dinner"]
    texts = ["", "", "", "bread", "bread"]
    data = Dataset.from_lists(tags, titles=titles, texts=texts)
    encoder, items = Encoder.fit(data, ["tags", "text"])
    scorer = scorers.Mentions(default_prior_weight=1)
    params = scorer.fit(TrainingSet(items, None, None, None))
    # The priors average the defaults with the precisions 0 / 2 in texts and 2 / 3 in titles.
    np.testing.assert_allclose(params["priors"], [0.03, 0.1 / 2, 0.2, (0.3 + 2 / 3) / 2], 1e-6)

    bread = encoder.find_tag_ids(["bread"])
    query = Query(*[None] * len(Query._fields))._replace(
        mentions=PaddedSparseRows(bread, np.float32([8])),
        left_out=LeaveOneOutItem(np.int32(0), np.int32(-1)),
        hidden_mask=items.tags[[0]].toarray()[0],
    )
    (proposed,) = scorer.propose_candidates(params, query).tags.weights
    assert proposed == pytest.approx(0.5 * (1 + params["priors"][3]) / (2 + 1))


@pytest.mark.parametrize(("max_dense_tags", "candidate_count"), [(12, 40), (11, 64)])
def test_more_candidates_are_ranked_beyond_the_dense_tags(max_dense_tags, candidate_count):
    pipeline = replace(Pipeline((scorers.Priors(),)), max_dense_tags=max_dense_tags)
    params = pipeline.fit(Encoded(sparse.csr_array(np.float32(TAGS))))
    assert Pipeline.from_params(params).candidate_count == candidate_count
