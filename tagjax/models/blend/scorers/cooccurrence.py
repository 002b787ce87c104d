"""How often a candidate shares an item with a source: another tag, a label or a word."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core.types import PaddedSparseRows, Params
from tagjax.models.blend.pair_table import build_pair_table, get_pair_counts
from tagjax.models.blend.query import CandidateSet, ItemChanges, Query, TrainingSet
from tagjax.models.blend.rebalancing import hash_to_uniform
from tagjax.models.blend.scorers import incremental
from tagjax.models.blend.scorers.base import Scorer, Signals, select_top_entries


class PairProbabilities(NamedTuple):
    """Smoothed estimates for S sources and T tags.

    Attributes:
        conditional: P(tag | source), float32[S, T].
        reverse: P(source | tag), float32[S, T].
        prior: P(tag), float32[T].
        pair_counts: the number of other items with both, float32[S, T].
    """

    conditional: Array
    reverse: Array
    prior: Array
    pair_counts: Array


@dataclass(frozen=True)
class Cooccurrence(Scorer):
    """Pair counts. A source is a column of [tags, labels, words], concatenated in that order.

    Attributes:
        top_word_count: how many of an item's words with the highest tf-idf are sources.
        top_candidate_count: how many of the leading candidates are sources.
        lift_smoothing: the number of pseudo-items that pull P(tag | source) toward P(tag).
    """

    top_word_count: int = 24
    top_candidate_count: int = 8
    lift_smoothing: float = 2.0

    name: ClassVar[str] = "cooccurrence"

    def fit(self, data: TrainingSet) -> Params:
        """Return the pair table, and the number of items that have each source."""
        items = data.items
        parts = [items.tags, data.labels]
        if items.words is not None:
            top_words = select_top_entries(items.words, self.top_word_count)
            rows, ranks = np.nonzero(top_words["weights"])
            entries = (np.ones(len(rows), np.float32), (rows, top_words["ids"][rows, ranks]))
            parts.append(sparse.csr_array(entries, items.words.shape))
        columns = sparse.hstack(parts, "csr")
        return {
            "pairs": build_pair_table(columns, items.n_tags),
            "source_counts": columns.sum(axis=0).astype(np.float32),
            "item_count": np.float32(len(items)),
            "first_word_source": np.int32(items.n_tags + items.n_labels),
        }

    def update(self, params: Params, data: TrainingSet, changes: ItemChanges) -> Params:
        """Count again, and add spare buckets."""
        updated = self.fit(data)
        updated["pairs"]["entries"] = incremental.pad_items(updated["pairs"]["entries"])
        return updated

    def compute_signals(self, params: Params, query: Query, candidates: CandidateSet) -> Signals:
        """Return statistics over the known tags, the leading candidates, the words, the label."""
        leading = slice(self.top_candidate_count)
        top_candidates = PaddedSparseRows(candidates.ids[leading], candidates.scores[leading])
        source_groups = {
            "known_tag": (query.known_tags, query.is_training_item),
            "top_candidate": (top_candidates, query.get_hidden_mask(top_candidates.ids)),
        }
        if query.search.words is not None:
            words = self.select_word_sources(params, query.search.words)
            source_groups["word"] = (words, query.is_training_item)
        signals: Signals = {}
        for group, (sources, on_left_out) in source_groups.items():
            statistics = self._summarize(params, query, sources, on_left_out, candidates.ids)
            signals |= {f"{group}_{name}": values for name, values in statistics.items()}
        if candidates.label is not None:
            source = len(query.tag_counts) + candidates.label[None]
            on_left_out = (candidates.label == query.left_out.label) * 1.0
            label = estimate_probabilities(params, query, source, on_left_out, candidates.ids)
            signals["label_conditional"] = jnp.sqrt(label.conditional[0])
            signals["label_reverse"] = label.reverse[0]
        return signals

    def select_word_sources(self, params: Params, words: PaddedSparseRows) -> PaddedSparseRows:
        """Return the sources of a query's top words, weighted by their squared tf-idf."""
        top = slice(self.top_word_count)
        sources = params["first_word_source"] + words.ids[top]
        return PaddedSparseRows(sources, words.weights[top] ** 2)

    def _summarize(
        self,
        params: Params,
        query: Query,
        sources: PaddedSparseRows,
        on_left_out: Array | float,
        tags: Array,
    ) -> Signals:
        """Weighted means and maxima over the sources, for each tag."""
        conditional, reverse, prior, pair_counts = estimate_probabilities(
            params, query, sources.ids, on_left_out, tags
        )
        weights = sources.weights[:, None] * (sources.ids[:, None] != tags)
        conditional, reverse = conditional * (weights > 0), reverse * (weights > 0)
        weights /= jnp.maximum(sources.weights.sum(), 1e-9)
        source_counts = params["source_counts"][sources.ids][:, None]
        if query.hidden_mask is not None:  # the count would reveal that a source is a hidden tag
            source_counts -= jnp.reshape(on_left_out, (-1, 1))
        smoothing = prior * self.lift_smoothing / (source_counts + self.lift_smoothing)
        # One shared item may be chance, so this estimate counts only the further ones.
        repeated = conditional * (1 - 1 / jnp.maximum(pair_counts, 1))
        summands = {
            "mean_conditional": conditional * weights,
            "mean_reverse": reverse * weights,
            "cooccurrence_rate": (conditional > 0) * weights,
            "log_lift": jnp.log((conditional + smoothing) / prior) * weights,
            "conditional_norm": conditional**2,
            "repeated_conditional_norm": repeated**2,
            "reverse_norm": reverse**2,
        }
        sums = dict(zip(summands, jnp.stack(list(summands.values())).sum(axis=1), strict=True))
        maxima = jnp.sqrt(jnp.stack([conditional, reverse, conditional * reverse]).max(axis=1))
        signals = sums | {name: jnp.sqrt(sums[name]) for name in sums if name.startswith("mean")}
        signals |= {name: jnp.sqrt(jnp.sqrt(sums[name])) for name in sums if name.endswith("norm")}
        return signals | {
            "max_conditional": maxima[0],
            "max_reverse": maxima[1],
            "max_cosine": jnp.sqrt(maxima[2]),
        }


def estimate_probabilities(
    params: Params, query: Query, sources: Array, on_left_out: Array | float, tags: Array
) -> PairProbabilities:
    """Estimate probabilities from the counts without the query's training item.

    Args:
        params: the parameters of `Cooccurrence`.
        query: supplies the excluded item.
        sources: int32[S].
        on_left_out: a scalar or float32[S], 1 for a source that the excluded item has.
        tags: int32[T].

    Returns:
        The estimates, with 1 added to each count of a single source or tag.
    """
    sources, on_left_out = sources[:, None], jnp.broadcast_to(on_left_out, sources.shape)[:, None]
    pair_counts = get_pair_counts(params["pairs"], sources, tags)
    pair_counts = jnp.maximum(pair_counts - on_left_out * query.get_hidden_mask(tags), 0)
    source_counts = params["source_counts"][sources] - on_left_out
    if query.drop_rates is not None:
        draws = hash_to_uniform(query.left_out.row, sources, tags)
        on_dropped_item = draws < pair_counts * query.drop_rates[tags]
        pair_counts, source_counts = pair_counts - on_dropped_item, source_counts - on_dropped_item
    tag_counts = query.count_other_items(tags) + 1
    return PairProbabilities(
        conditional=pair_counts / jnp.maximum(source_counts + 1, 1),
        reverse=pair_counts / tag_counts,
        prior=tag_counts / params["item_count"],
        pair_counts=pair_counts,
    )
