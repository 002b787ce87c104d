"""The format 1 migration of the parameters of blend and knn.

Format 1 stored neither blend's constants nor the names of the ranker's inputs. The values below
are those of the code that wrote it, and must never change.
"""

from typing import Any

import numpy as np

from tagjax.data.constants import Constant

Tree = dict[str, Any]

_PIPELINE_CONSTANTS = {
    "candidate_count": 40,
    "max_dense_tags": 8_192,
    "max_search_terms": 128,
    "max_known_tags": 24,
    "max_mentions": 48,
    "max_hidden_tags": 256,
    "popularity_weight": 1e-3,
    "retrieval_offset": 1e-3,
    "counts_unknown_words": False,
}
_MENTION_PRIORS = (0.1, 0.3)
_SCORER_CONSTANTS: dict[str, dict[str, Any]] = {
    "tag_regression": {"penalty": 10.0, "min_denominator": 0.01},
    "word_regression": {"penalty": 1.5, "max_words": 2_048},
    "feature_regression": {"max_kernel_items": 6_144, "kernel_penalty": 0.5, "linear_penalty": 1.0},
    "neighbors": {
        "neighbor_count": 64,
        "max_tag_postings": 16_384,
        "max_word_postings": 4_096,
        "max_postings_per_word": None,
        "proposal_weight": 0.5,
    },
    "cooccurrence": {"top_word_count": 24, "top_candidate_count": 8, "lift_smoothing": 2.0},
    "name_similarity": {
        "similar_name_count": 12,
        "min_similarity": 0.25,
        "max_names_per_gram": 300,
        "proposal_weight": 0.05,
    },
    "mentions": {
        "title_weight": 8.0,
        "stem_count": 3,
        "level_bounds": (8.0,),
        "default_priors": _MENTION_PRIORS,
        "proposal_weight": 0.5,
    },
    "priors": {"tags_per_label": 32, "proposal_weight": 0.1, "known_per_hidden_tag": 4},
}
_RANKER_ARCHITECTURE = {"hidden_size": 64, "context_size": 8, "logit_offset": -4.0}
_THRESHOLD_PRECISION = 0.75
_NEIGHBOR_TAG_COUNT = 32

# Each table of signals maps a format 1 name to the current name.
_PAIR_STATISTICS = {
    "given": "mean_conditional",
    "given max": "max_conditional",
    "reverse": "mean_reverse",
    "reverse max": "max_reverse",
    "cosine max": "max_cosine",
    "met": "cooccurrence_rate",
    "lift": "log_lift",
}
_TAG_SIGNALS = {
    "from tags": "tag_regression",
    "rough": "retrieval_score",
    "count": "tag_frequency",
    "known": "known_tag_count",
    "cold": "is_untagged",
    "hidden": "hidden_tag_count",
    "votes": "votes",
    "votes sharp": "votes_sharpened",
    "votes by tags": "votes_by_tags",
    "votes by content": "votes_by_content",
    "votes by both": "votes_by_product",
    "votes small": "votes_per_tag",
    "votes large": "votes_by_overlap",
    "nearest by tags": "max_voter_tag_cosine",
    "nearest by content": "max_voter_content_cosine",
    "closest tags": "max_tag_cosine",
    "closest content": "max_content_cosine",
    "mean tags": "mean_tag_cosine",
    "mean content": "mean_content_cosine",
    "neighbour size": "neighbor_tag_count",
    "likeness max": "max_name_similarity",
    "likeness sum": "sum_name_similarity",
    **{f"tag {old}": f"known_tag_{new}" for old, new in _PAIR_STATISTICS.items()},
    **{f"leader {old}": f"top_candidate_{new}" for old, new in _PAIR_STATISTICS.items()},
}
_TEXT_SIGNALS = {
    "from words": "word_regression",
    "words": "word_count",
    "mentions": "mention_count",
    "in title": "is_in_title",
    "in body": "body_mention_count",
    "mention precision": "mention_precision",
    "mention right": "mention_true_positives",
    "stems present": "stem_fraction",
    "stems max": "max_stem_tfidf",
    "stems min": "min_stem_tfidf",
    "stems": "stem_count",
    **{f"word {old}": f"word_{new}" for old, new in _PAIR_STATISTICS.items()},
}
_FEATURE_SIGNALS = {"from features": "feature_regression"}
_LABEL_SIGNALS = {
    "label given": "label_conditional",
    "label reverse": "label_reverse",
    "label known": "has_label",
}

_SEARCH_SPACE_KEYS = {"idf": "tag_idf", "centre": "feature_mean", "features": "unit_features"}
_ITEM_INDEX_KEYS = {
    "tags_of": "item_tags",
    "with_tag": "tag_postings",
    "with_word": "word_postings",
}


def migrate_params(params: Tree) -> Tree:
    """Convert the parameters of blend, knn or a subclass, which are recognized by their keys.

    Args:
        params: any model's format 1 parameters. They are not modified.

    Returns:
        The format 2 parameters of blend or knn, or else `params`.
    """
    if {"slots", "pairs", "memory", "items"} <= params.keys():
        return _migrate_blend(params)
    if {"idf", "tags_of", "with_tag"} <= params.keys():
        new_keys = _SEARCH_SPACE_KEYS | _ITEM_INDEX_KEYS
        return {new_keys.get(key, key): value for key, value in params.items()}
    return params


def _migrate_blend(params: Tree) -> Tree:
    fingerprint_keys = {"marks": "fingerprints", "rows": "rows", "labels": "item_labels"}
    migrated = {
        "constants": Constant(tuple(_PIPELINE_CONSTANTS.items())),
        "scorers": {
            name: arrays | {"constants": Constant(tuple(_SCORER_CONSTANTS[name].items()))}
            for name, arrays in _migrate_scorers(params).items()
        },
        "search_space": _select_renamed(params["items"], _SEARCH_SPACE_KEYS),
        "fingerprint_index": _select_renamed(params["memory"], fingerprint_keys),
        "dense_columns": params["slots"],
        "tag_counts": params["pairs"]["counts"][: len(params["slots"])],
        "popularity": params["popularity"],
    }
    if "ranker" in params:
        migrated["ranker"] = params["ranker"] | {
            "architecture": Constant(tuple(_RANKER_ARCHITECTURE.items())),
            "signal_names": _list_signal_names(params),
        }
        migrated["thresholds"] = {
            "precisions": np.float32([_THRESHOLD_PRECISION]),
            "untagged": params["thresholds"][:1],
            "tagged": params["thresholds"][1:],
        }
    return migrated


def _list_signal_names(params: Tree) -> Constant:
    """Format 1 ordered the ranker's inputs by the names that they had then."""
    signals = dict(_TAG_SIGNALS)
    if "words" in params:
        signals |= _TEXT_SIGNALS
    if "features" in params:
        signals |= _FEATURE_SIGNALS
    if len(params["label_counts"]):
        signals |= _LABEL_SIGNALS
    return Constant([signals[name] for name in sorted(signals)])


def _migrate_scorers(params: Tree) -> Tree:
    names, pairs, label_count = params["names"], params["pairs"], len(params["label_counts"])
    tag_keys = {"others": "weights", "diagonal": "diagonal", "item_weights": "item_weights"}
    pair_keys = {"table": "entries", "first": "first_buckets", "mask": "bucket_masks"}
    scorers = {
        "tag_regression": _select_renamed(params["tags"], tag_keys),
        "neighbors": _select_renamed(params["items"], _ITEM_INDEX_KEYS)
        | {"width_marker": np.zeros(_NEIGHBOR_TAG_COUNT, bool)},
        "cooccurrence": {
            "pairs": _select_renamed(pairs, pair_keys),
            "source_counts": pairs["counts"],
            "item_count": pairs["items"],
            "first_word_source": np.int32(len(params["slots"]) + label_count),
        },
        "name_similarity": {"similar_names": names["lookalikes"]},
        "priors": _select_renamed(names, {"usual": "top_tags_by_label"}),
    }
    if label_count:
        scorers["neighbors"]["item_labels"] = params["memory"]["labels"]
        scorers["neighbors"]["label_ids"] = np.arange(label_count, dtype=np.int32)
    if "words" in params:
        scorers["word_regression"] = _migrate_regression(params["words"])
        scorers["mentions"] = {
            "name_stems": names["stems"],
            "mention_counts": names["mentioned"],
            "true_positive_counts": names["right"],
            "priors": np.float32(_MENTION_PRIORS),
        }
    if "features" in params:
        scorers["feature_regression"] = _migrate_regression(params["features"])
    return scorers


def _migrate_regression(params: Tree) -> Tree:
    keys = {"leverage": "leverages", "slots": "word_columns", "rows": "kernel_rows"}
    weights = {target: params[target] for target in ("tags", "labels") if target in params}
    return _select_renamed(params, keys) | {"weights": weights}


def _select_renamed(params: Tree, new_keys: dict[str, str]) -> Tree:
    return {new_key: params[key] for key, new_key in new_keys.items() if key in params}
