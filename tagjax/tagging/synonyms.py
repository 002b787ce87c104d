"""Finding tags that mean the same, from their spelling, their use and their embeddings."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tagjax.data.batch import Encoded
from tagjax.tagging.name_relations import (
    Relation,
    find_relation,
    list_spelling_candidates,
    parse_spelling,
)
from tagjax.tagging.tag_usage import Usage, UsageComparer, list_nearest_pairs

# The log-odds that two tags with this relation are synonyms, before their items are compared.
_PRIORS = {
    Relation.VARIANT: 4.0,
    Relation.PLURAL: 2.5,
    Relation.TYPO: -0.5,
    Relation.ABBREVIATION: -1.0,
    Relation.INFLECTION: -2.0,
    Relation.SIMILAR: -3.0,
    Relation.UNRELATED: -4.2,
    Relation.NARROWER: -4.7,
    Relation.DISTINCT: -math.inf,
}
# Added for a typo that the texts do not use as a word.
_NON_WORD_BONUS = 1.5
# Two tags on one item are usually meant to say different things, unless the names are related.
_OVERLAP_PENALTY = 4.0
# The prior of two unrelated names rises linearly between these cosines of their embeddings.
_MEANING_COSINES = (0.7, 0.9)
_MAX_MEANING_PRIOR = -0.5
_MEANING_NEIGHBOR_COUNT = 3
_MAX_MEANING_PAIRS = 3_000
# The similarity in use has the mean 1 for synonyms, and this distribution for other candidates.
_OTHER_MEAN, _OTHER_STD = 0.2, 0.3
_SAMPLING_ERROR = 0.6
_MIN_STD, _MIN_STD_OF_RELATED_NAMES = 0.05, 0.12
_MIN_SIMILAR_USE = 0.6


class Synonym(NamedTuple):
    """Two tags that may mean the same.

    Attributes:
        rare: the id of the tag with fewer items.
        frequent: the id of the other tag.
        score: the confidence, from 0 to 1.
        evidence: clauses that say why, such as "the names are singular and plural".
    """

    rare: int
    frequent: int
    score: float
    evidence: list[str]


def find_synonyms(data: Encoded, min_score: float) -> list[Synonym]:
    """Find pairs of tags that are likely to mean the same.

    A pair's log-odds is a prior from its names plus the log-likelihood ratio of how similar its
    items are.

    Args:
        data: the tagged items.
        min_score: pairs that score less are omitted.

    Returns:
        The pairs, most confident first. A tag is `rare` at most once, and is not `frequent` after
        that, so renaming in this order never brings back a name.
    """
    assert data.names is not None
    spellings = [parse_spelling(name) for name in data.names.spellings]
    counts, embeddings = data.items_per_tag, data.names.embeddings
    comparer = UsageComparer(data)
    pairs = list_spelling_candidates(spellings) | comparer.list_candidates()
    if embeddings is not None and data.n_tags > 1:
        tags = np.arange(data.n_tags)
        pairs |= list_nearest_pairs(tags, embeddings, _MEANING_NEIGHBOR_COUNT, _MAX_MEANING_PAIRS)
    is_non_word = np.zeros(data.n_tags, bool)
    if data.mentions is not None:
        is_non_word = (data.mentions >= 1).sum(axis=0) <= counts

    synonyms = []
    for pair in sorted(pairs):
        rare, frequent = sorted(pair, key=lambda tag: (counts[tag], not is_non_word[tag]))
        relation = find_relation(spellings[rare], spellings[frequent])
        if relation is Relation.DISTINCT or not counts[rare] or set(pair) & set(data.evidence_only):
            continue
        cosine = 0.0 if embeddings is None else float(embeddings[rare] @ embeddings[frequent])
        usage = comparer.compare_tags(rare, frequent)
        is_misspelled = is_non_word[rare] and not is_non_word[frequent]
        score, evidence = _score_pair(relation, cosine, usage, is_misspelled)
        if score >= min_score:
            synonyms.append(Synonym(rare, frequent, score, evidence))
    return _drop_conflicts(sorted(synonyms, key=lambda synonym: -synonym.score))


def _score_pair(
    relation: Relation, cosine: float, usage: Usage, is_misspelled: bool
) -> tuple[float, list[str]]:
    prior, evidence = _PRIORS[relation], []
    if relation is Relation.TYPO and is_misspelled:
        prior += _NON_WORD_BONUS
    if _PRIORS[relation] > _PRIORS[Relation.UNRELATED]:
        evidence.append(f"the names {relation.value}")
    if relation is Relation.UNRELATED:
        prior = float(np.interp(cosine, _MEANING_COSINES, (prior, _MAX_MEANING_PRIOR)))
        if cosine >= np.mean(_MEANING_COSINES):
            evidence.append("the names have a similar meaning")

    if evidence and relation is not Relation.SIMILAR:
        # Each item's text uses its own variant of the name, which makes the items look different.
        similarity = max(usage.similarity, usage.context_similarity)
        min_std = _MIN_STD_OF_RELATED_NAMES
    else:
        similarity, min_std = usage.similarity, _MIN_STD
        prior -= _OVERLAP_PENALTY * usage.overlap
    if not usage.item_count:
        return float(expit(prior)), evidence
    if similarity >= _MIN_SIMILAR_USE:
        evidence.append("they are used on the same kind of item")
    std = min_std + _SAMPLING_ERROR / usage.item_count
    return float(expit(prior + _compute_log_ratio(similarity, std))), evidence


def _compute_log_ratio(similarity: float, std: float) -> float:
    """log N(similarity; 1, std²) − log N(similarity; other mean, other std² + std²)."""
    similarity = min(max(similarity, 0), 1)
    other_std = math.hypot(_OTHER_STD, std)
    same, other = (similarity - 1) / std, (similarity - _OTHER_MEAN) / other_std
    return math.log(other_std / std) + (other**2 - same**2) / 2


def _drop_conflicts(synonyms: list[Synonym]) -> list[Synonym]:
    renamed, kept = set(), []
    for synonym in synonyms:
        if synonym.rare not in renamed and synonym.frequent not in renamed:
            renamed.add(synonym.rare)
            kept.append(synonym)
    return kept
