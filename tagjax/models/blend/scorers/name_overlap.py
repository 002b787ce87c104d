"""How much of a tag's name the text contains. It needs no tagged item.

A name is any label of a tag. A term is a word's prefix, so inflected forms match.
"""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data import text
from tagjax.data.csr import compute_offsets
from tagjax.data.tag_names import TagNames
from tagjax.models.blend.prior import uses_prior
from tagjax.models.blend.query import CandidateSet, ItemChanges, Proposal, Query, TrainingSet
from tagjax.models.blend.scorers import base
from tagjax.models.blend.scorers.incremental import pad_to_shape


@dataclass(frozen=True)
class NameOverlap(base.Scorer):
    """Whole and partial matches between the words of the text and those of the names.

    Each term of a name has a share of it, in proportion to its idf among all names. A term's
    strength is log(1 + its title-weighted count), relative to the text's strongest term.

    Attributes:
        max_names: how many names of each tag are compared.
        max_terms: how many of each name's rarest terms are compared.
        tags_per_term: how many tags each term of the text proposes.
        proposal_weight: the weight of Σ share² · strength in the retrieval score.
        title_weight: the count of one mention in the title.
    """

    max_names: int = 4
    max_terms: int = 4
    tags_per_term: int = 12
    proposal_weight: float = 0.1
    title_weight: float = text.TITLE_WEIGHT

    name: ClassVar[str] = "name_overlap"
    evidence_signals: ClassVar[tuple[str, ...]] = ("name_coverage",)

    def fit(self, data: TrainingSet) -> Params | None:
        """Return the terms of each tag's names, and the tags that each term proposes.

        Where every tag has examples and there are many items, the other scorers are sufficient.
        """
        items = data.items
        if items.words is None or not (items.includes_unused_tags or uses_prior(len(items))):
            return None
        assert items.names is not None
        return self._index_names(items.names)

    def update(self, params: Params, data: TrainingSet, changes: ItemChanges) -> Params:
        """Index the names again, unless they are a vocabulary's, whose terms never change."""
        names = data.items.names
        assert names is not None and names.vectorizer is not None
        if not data.items.includes_unused_tags or len(names.ids) != len(params["name_rows"]):
            return self._index_names(names)
        idf, proposals = names.vectorizer.idf, params["proposals"]
        shape = (len(idf), self.tags_per_term)
        padded = {key: pad_to_shape(array, shape) for key, array in proposals.items()}
        return {"idf": idf, "proposals": padded}

    def propose_candidates(self, params: Params, query: Query) -> Proposal:
        """Propose the tags in whose names the text's terms have the largest shares."""
        assert query.search.words is not None
        ids, tfidf = query.search.words
        strengths = tfidf / jnp.maximum(params["idf"][ids], 1)
        strengths /= jnp.maximum(strengths.max(), 1e-9)
        tags, shares = base.gather_entries(params["proposals"], ids)
        scores = self.proposal_weight * shares**2 * strengths[:, None]
        return Proposal(tags=PaddedSparseRows(tags, scores), state=PaddedSparseRows(ids, strengths))

    def compute_signals(
        self, params: Params, query: Query, candidates: CandidateSet
    ) -> base.Signals:
        """Describe each candidate's best-matching name, and its mentions relative to others."""
        rows = params["name_rows"][candidates.ids]
        terms, shares = base.gather_entries(params["terms"], rows)
        strengths = base.match_weights(candidates.state, terms).sum(axis=-1) * (shares > 0)
        best = jnp.arange(len(rows)), jnp.sum(shares * strengths, axis=-1).argmax(axis=1)
        rows, terms, shares, strengths = rows[best], terms[best], shares[best], strengths[best]

        is_term = shares > 0
        min_strengths = jnp.min(strengths, axis=1, where=is_term, initial=1) * is_term[:, 0]
        word_counts, lengths = params["word_counts"][rows], jnp.log1p(params["lengths"][rows])
        coverages = jnp.sum(shares * (strengths > 0), axis=1)
        signals = {
            "name_coverage": coverages,
            "is_name_covered": min_strengths > 0,
            "mean_name_strength": jnp.sum(shares * strengths, axis=1),
            "min_name_strength": min_strengths,
            "max_name_strength": strengths.max(axis=1),
            "longer_name_strength": _find_longer_matches(terms, is_term, min_strengths),
            "name_word_count": jnp.log(word_counts),
            "name_length": lengths,
            "name_term_frequency": jnp.sum(
                shares * jnp.log1p(params["name_counts"][terms]), axis=1
            ),
        }
        assert query.mentions is not None
        counts = base.match_weights(query.mentions, candidates.ids).sum(axis=-1)
        max_count = jnp.maximum(query.mentions.weights.max(), 1)
        title_tag_count = jnp.sum(query.mentions.weights >= self.title_weight)
        return signals | {
            "is_mentioned": counts > 0,
            "is_phrase_mentioned": (counts > 0) & (word_counts > 1),
            "mentioned_name_length": lengths * (counts > 0),
            "relative_mention_count": jnp.log1p(counts) / jnp.log1p(max_count),
            "title_tag_count": jnp.log1p(title_tag_count),
        }

    def compute_term_shares(self, params: Params, words: PaddedSparseRows, tags: Array) -> Array:
        """Return float32[terms, tags], the largest share of each of `words` in a tag's names."""
        terms, shares = base.gather_entries(params["terms"], params["name_rows"][tags])
        is_match = (words.ids[:, None, None, None] == terms) & (words.weights > 0)[
            :, None, None, None
        ]
        return jnp.max(is_match * shares, axis=(2, 3))

    def _index_names(self, names: TagNames) -> Params:
        assert names.vectorizer is not None
        terms, word_counts = names.encode_label_terms()
        name_counts = np.bincount(terms.indices, minlength=terms.shape[1])
        shares = _compute_shares(terms, word_counts, name_counts)
        proposals = base.select_top_entries(sparse.csr_array(shares.T), self.tags_per_term)
        return {
            "name_rows": _list_name_rows(names, self.max_names),
            "terms": base.select_top_entries(shares, self.max_terms),
            "word_counts": np.float32(np.maximum(word_counts, 1)),
            "lengths": np.float32([len(label) for label in names.labels]),
            "name_counts": np.float32(name_counts),
            "proposals": proposals | {"ids": names.label_tag_ids[proposals["ids"]]},
            "idf": names.vectorizer.idf,
        }


def _compute_shares(
    terms: sparse.csr_array, word_counts: np.ndarray, name_counts: np.ndarray
) -> sparse.csr_array:
    """float32[L, V]. A name's shares sum to the fraction of its words that are known terms."""
    idf = np.log1p(terms.shape[0] / np.maximum(name_counts, 1))
    known_fractions = np.minimum(np.diff(terms.indptr) / np.maximum(word_counts, 1), 1)
    scales = known_fractions / np.maximum(terms @ idf, 1e-9)
    shares = sparse.diags_array(scales) @ terms @ sparse.diags_array(idf)
    return sparse.csr_array(shares, dtype=np.float32)


def _list_name_rows(names: TagNames, max_names: int) -> np.ndarray:
    """int32[N, names], each tag's indices in `names.labels`, padded by repeating the last one."""
    counts = np.bincount(names.label_tag_ids)
    positions = np.minimum(np.arange(min(counts.max(), max_names)), counts[:, None] - 1)
    return np.int32(compute_offsets(counts)[:-1, None] + positions)


def _find_longer_matches(terms: Array, is_term: Array, min_strengths: Array) -> Array:
    """float32[C], the strength of the best matched name that contains each matched name."""
    is_equal = (terms[:, None, :, None] == terms[None, :, None, :]) & is_term[None, :, None, :]
    is_subset = (is_equal.any(axis=3) | ~is_term[:, None, :]).all(axis=2)
    term_counts = is_term.sum(axis=1)
    is_longer = is_subset & (term_counts[None, :] > term_counts[:, None])
    return jnp.max(is_longer * min_strengths, axis=1) * (min_strengths > 0)
