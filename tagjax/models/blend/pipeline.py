"""Fitting all scorers, and running them to select and describe each query's candidates."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core import memory
from tagjax.core.persistence import Constant
from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data.batch import Batch, Encoded, Sparse
from tagjax.models import knn
from tagjax.models.blend.fingerprints import build_fingerprint_index
from tagjax.models.blend.query import (
    CandidateSet,
    LeaveOneOutItem,
    Proposal,
    Query,
    QueryBatch,
    TrainingSet,
)
from tagjax.models.blend.scorers import SCORERS
from tagjax.models.blend.scorers.base import Scorer, Signals
from tagjax.models.blend.scorers.regression import assign_dense_columns
from tagjax.ops.inverted_index import map_items
from tagjax.ops.ranking import select_top_k_1d
from tagjax.ops.scatter import scatter_add
from tagjax.ops.sparse import pad_rows, remap_columns

_BYTES_PER_LABEL = 80_000
_FIT_THREAD_COUNT = 3
_LONG_TAIL_CANDIDATE_COUNT = 64
_LONG_TAIL_MENTION_COUNT = 96


class CandidateSignals(NamedTuple):
    """The candidates of B queries.

    Attributes:
        ids: int32[B, C], by descending retrieval score, and -1 past the end.
        signals: the ranker's inputs by name, float32[B, C] each.
        label_scores: float32[B, labels], or None if the data has no labels.
        has_evidence: bool[B], false where the query has nothing in common with another item or
            with a tag's name.
    """

    ids: Array
    signals: Signals
    label_scores: Array | None
    has_evidence: Array


@dataclass(frozen=True)
class Pipeline:
    """A list of scorers, and the constants by which their proposals are combined.

    Attributes:
        scorers: the scorers.
        candidate_count: C, the number of tags that the ranker sees for each query. `fit` raises
            it, and `max_mentions`, if there are more than D tags.
        max_dense_tags: D, the number of most frequent tags that the regressions cover.
        max_search_terms: how many tags, and how many words, a query is cut to.
        max_known_tags: how many of a query's rarest tags are sources of pair statistics.
        max_mentions: how many of the tags that a text names are used.
        max_hidden_tags: how many hidden tags of a training item are excluded from the counts.
        popularity_weight: the weight of a tag's frequency in the retrieval score.
        retrieval_offset: added to the retrieval score before its logarithm is taken.
        counts_unknown_words: whether unknown words count in the length to which a tf-idf vector is
            normalized, so that similarities and predictions fall with the known part of the text.
    """

    scorers: tuple[Scorer, ...] = SCORERS
    candidate_count: int = 40
    max_dense_tags: int = 8_192
    max_search_terms: int = 128
    max_known_tags: int = 24
    max_mentions: int = 48
    max_hidden_tags: int = 256
    popularity_weight: float = 1e-3
    retrieval_offset: float = 1e-3
    counts_unknown_words: bool = True

    @classmethod
    def from_params(cls, params: Params) -> Self:
        """Return the pipeline that produced `params`, with the constants that it had then."""
        scorers = tuple(
            type(scorer)(**dict(params["scorers"][scorer.name]["constants"].value))
            for scorer in SCORERS
            if scorer.name in params["scorers"]
        )
        return cls(scorers, **dict(params["constants"].value))

    def fit(self, data: Encoded) -> Params:
        """Fit the scorers concurrently, because each SciPy product and compilation uses one core.

        Args:
            data: the tagged items. If there are none, one blank item takes their place.

        Returns:
            The parameters and constants of each applicable scorer under "scorers", beside those
            that all scorers share.
        """
        if not len(data):
            data = _make_blank_item(data)
        has_content = data.words is not None or data.features is not None
        memory.require_memory(
            _BYTES_PER_LABEL * data.n_labels * has_content,
            f"blend with {data.n_labels:,} labels",
            "Check the label column, or turn it off with --label-column none.",
        )
        data = self.scale_training_words(data)
        dense_columns = assign_dense_columns(data.items_per_tag, self.max_dense_tags)
        dense_tags = data.tags[:, np.flatnonzero(dense_columns >= 0)]
        search_space = knn.fit_search_space(data)
        training_set = TrainingSet(data, dense_tags, data.encode_labels_one_hot(), search_space)
        with ThreadPoolExecutor(_FIT_THREAD_COUNT) as pool:
            results = pool.map(lambda scorer: scorer.fit(training_set), self.scorers)
            fingerprint_index = pool.submit(build_fingerprint_index, data)
        return {
            "constants": _store_constants(self._widen_for_long_tail(data.n_tags)),
            "scorers": {
                scorer.name: params | {"constants": _store_constants(scorer)}
                for scorer, params in zip(self.scorers, results, strict=True)
                if params is not None
            },
            "search_space": search_space,
            "fingerprint_index": fingerprint_index.result(),
            "dense_columns": dense_columns,
            "tag_counts": data.items_per_tag.astype(np.float32),
            "popularity": data.compute_popularity(),
        }

    def describe_candidates(
        self, params: Params, batch: Batch, left_out: LeaveOneOutItem, hidden: Sparse | None = None
    ) -> CandidateSignals:
        """Select each query's candidates and compute their signals.

        Args:
            params: the result of `fit`.
            batch: the queries.
            left_out: the training items to exclude.
            hidden: [B, N], the tags that those items have and the queries do not show. It
                requires "drop_rates" and "includes_unused_tags" in `params`.

        Returns:
            The candidates and their signals.
        """
        batch = self.scale_words(batch)
        inputs = self.prepare_inputs(params, batch, left_out, hidden)
        dense_columns = params["dense_columns"]
        known_tags = remap_columns(batch.tags, dense_columns)
        hidden_tags = None if hidden is None else remap_columns(hidden, dense_columns)
        queries = QueryBatch(batch, inputs["search"], left_out, known_tags, hidden_tags)
        prepared = [
            scorer.prepare_batch(params["scorers"][scorer.name], queries) for scorer in self.scorers
        ]
        described, names, signals = map_items(
            lambda item: self._describe_item(params, *item), (inputs, prepared)
        )
        by_name = {name: signals[:, index] for index, name in enumerate(names.value)}
        return described._replace(signals=by_name)

    def scale_words(self, batch: Batch) -> Batch:
        """Return `batch` with its tf-idf vectors scaled as `counts_unknown_words` describes."""
        words, fractions = batch.words, batch.known_text_fraction
        if not self.counts_unknown_words or words is None or fractions is None:
            return batch
        values = words.value * jnp.sqrt(fractions)[words.row]
        return batch._replace(words=words._replace(value=values))

    def scale_training_words(self, data: Encoded) -> Encoded:
        """Return `data` with its tf-idf vectors scaled as in `scale_words`."""
        if not self.counts_unknown_words or data.words is None or data.known_text_fraction is None:
            return data
        words = data.words.copy()
        words.data *= np.repeat(np.sqrt(data.known_text_fraction), np.diff(words.indptr))
        return replace(data, words=words)

    def prepare_inputs(
        self, params: Params, batch: Batch, left_out: LeaveOneOutItem, hidden: Sparse | None = None
    ) -> dict[str, Any]:
        """Return the batch as arrays [B, ...] of fixed widths. `build_query` takes one row."""
        mentions = batch.mentions
        return {
            "search": knn.build_search_queries(
                params["search_space"], batch, self.max_search_terms
            ),
            "mentions": None if mentions is None else pad_rows(mentions, self.max_mentions),
            "known_tag_count": batch.tags.lengths,
            "word_count": None if batch.words is None else batch.words.lengths,
            "label": batch.label,
            "left_out": left_out,
            "hidden": None if hidden is None else pad_rows(hidden, self.max_hidden_tags),
        }

    def build_query(self, params: Params, inputs: dict[str, Any]) -> Query:
        """Return the query for one row of the result of `prepare_inputs`."""
        inputs = dict(inputs)
        hidden, tags = inputs.pop("hidden"), inputs["search"].tags
        hidden_mask = drop_rates = None
        if hidden is not None:
            hidden_mask = jnp.zeros_like(params["tag_counts"]).at[hidden.ids].max(hidden.weights)
            drop_rates = (1 - hidden_mask) * params["drop_rates"]
        weights, indices = select_top_k_1d(tags.weights, self.max_known_tags)
        return Query(
            known_tags=PaddedSparseRows(tags.ids[indices], weights),
            hidden_mask=hidden_mask,
            drop_rates=drop_rates,
            tag_counts=params["tag_counts"],
            dense_columns=params["dense_columns"],
            embedding_space=params["search_space"].get("embedding_space"),
            **inputs,
        )

    def select_candidates(self, query: Query, scores: Array) -> tuple[Array, Array]:
        """Return the C largest of a query's retrieval `scores` [N], and their tags."""
        return select_top_k_1d(scores, self.candidate_count)

    def _widen_for_long_tail(self, tag_count: int) -> Self:
        """Beyond the regressions' tags, the retrieval score is weak and texts name many tags."""
        if tag_count <= self.max_dense_tags:
            return self
        return replace(
            self,
            candidate_count=max(self.candidate_count, _LONG_TAIL_CANDIDATE_COUNT),
            max_mentions=max(self.max_mentions, _LONG_TAIL_MENTION_COUNT),
        )

    def _describe_item(
        self, params: Params, inputs: dict[str, Any], prepared: list[Any]
    ) -> tuple[CandidateSignals, Constant, Array]:
        """One query's candidates, and apart from them its signals' names and values [F, C]."""
        query = self.build_query(params, inputs)
        calls = [
            (scorer, params["scorers"][scorer.name], query._replace(prepared=scorer_inputs))
            for scorer, scorer_inputs in zip(self.scorers, prepared, strict=True)
        ]
        proposals = [
            scorer.propose_candidates(scorer_params, scorer_query)
            for scorer, scorer_params, scorer_query in calls
        ]
        retrieval_scores = self._sum_proposals(params, query, proposals)
        top_scores, ids = self.select_candidates(query, retrieval_scores)
        label_scores = _sum_optional([proposal.label_scores for proposal in proposals])
        label = None
        if label_scores is not None:
            label = jnp.where(query.label >= 0, query.label, label_scores.argmax())
        states = {
            scorer.name: proposal.state
            for scorer, proposal in zip(self.scorers, proposals, strict=True)
        }
        candidates = CandidateSet(ids, jnp.maximum(top_scores, 0), label, states=states)

        signals = {"retrieval_score": jnp.log(candidates.scores + self.retrieval_offset)}
        for scorer, scorer_params, scorer_query in calls:
            with_state = candidates._replace(state=states[scorer.name])
            signals |= scorer.compute_signals(scorer_params, scorer_query, with_state)
        # One array is one copy for each item, and lets XLA fuse the last step of every signal.
        stacked = jnp.stack(
            [jnp.broadcast_to(x, ids.shape) for x in signals.values()], dtype=jnp.float32
        )
        evidence = sum(signals[name] for scorer in self.scorers for name in scorer.evidence_signals)
        # An unused tag that no scorer proposes has the score 0.
        ids = jnp.where(top_scores > 0, ids, -1)
        described = CandidateSignals(ids, {}, label_scores, jnp.any(evidence > 0))
        return described, Constant(tuple(signals)), stacked

    def _sum_proposals(self, params: Params, query: Query, proposals: list[Proposal]) -> Array:
        """The retrieval scores, float32[N], with -inf at the tags that cannot be suggested."""
        scores = self.popularity_weight * params["popularity"]
        dense_scores = _sum_optional([proposal.dense_scores for proposal in proposals])
        if dense_scores is not None:
            scores += dense_scores[query.dense_columns] * (query.dense_columns >= 0)
        if query.hidden_mask is not None and query.drop_rates is not None:
            scores *= 1 - query.drop_rates
            # A tag that no other item has is an unused entry of the vocabulary, or else unknown.
            unused_scores = jnp.minimum(
                scores, jnp.where(params["includes_unused_tags"], 0, -jnp.inf)
            )
            scores = jnp.where(query.tag_counts > query.hidden_mask, scores, unused_scores)
        known = query.search.tags
        scores = scores.at[known.ids].min(jnp.where(known.weights > 0, -jnp.inf, jnp.inf))
        terms = [proposal.tags for proposal in proposals if proposal.tags is not None]
        ids = jnp.concatenate([term.ids.ravel() for term in terms])
        values = jnp.concatenate([term.weights.ravel() for term in terms])
        return scatter_add(scores, ids, values)


def _make_blank_item(data: Encoded) -> Encoded:
    """One item with no input and no tag, so that no per-item array of a model is empty."""
    blank: dict[str, Any] = {}
    for field in fields(data):
        value = getattr(data, field.name)
        if isinstance(value, sparse.sparray):
            blank[field.name] = sparse.csr_array((1, value.shape[1]), dtype=value.dtype)
        elif isinstance(value, np.ndarray):
            blank[field.name] = np.zeros((1, *value.shape[1:]), value.dtype)
    return replace(replace(data, **blank), label=None, n_labels=0)


def _store_constants(instance: Pipeline | Scorer) -> Constant:
    constants = asdict(instance)
    constants.pop("scorers", None)
    return Constant(tuple(constants.items()))


def _sum_optional(terms: list[Array | None]) -> Array | None:
    arrays = [term for term in terms if term is not None]
    return sum(arrays[1:], arrays[0]) if arrays else None
