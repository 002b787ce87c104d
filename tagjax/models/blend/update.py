"""Updating blend's parameters after a small change to the training items. The ranker stays."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from tagjax.core.types import Params
from tagjax.data.batch import Encoded
from tagjax.models import knn
from tagjax.models.blend.fingerprints import update_fingerprint_index
from tagjax.models.blend.pipeline import Pipeline
from tagjax.models.blend.query import ItemChanges, TrainingSet
from tagjax.models.blend.scorers import incremental

_THREAD_COUNT = 3


def update_params(
    params: Params, items: Encoded, removed: Encoded, kept_rows: np.ndarray
) -> Params:
    """Call `Scorer.update` for each of a model's scorers.

    Args:
        params: blend's parameters, as NumPy arrays.
        items: the new training items: first the kept ones, and then the added ones.
        removed: the other previous items, with the same columns as `items`.
        kept_rows: int[kept], the previous row of each kept item, in ascending order.

    Returns:
        The new parameters.
    """
    pipeline = Pipeline.from_params(params)
    dense_columns = incremental.extend_dense_columns(
        params["dense_columns"], items.items_per_tag, pipeline.max_dense_tags
    )

    def build_training_set(data: Encoded) -> TrainingSet:
        data = pipeline.scale_training_words(data)
        dense_tags = incremental.select_dense_columns(
            data.tags, dense_columns, pipeline.max_dense_tags
        )
        search_space = _build_search_space(params["search_space"], data)
        return TrainingSet(data, dense_tags, data.encode_labels_one_hot(), search_space)

    added = items.take(slice(len(kept_rows), None))
    data = build_training_set(items)
    changes = ItemChanges(kept_rows, build_training_set(added), build_training_set(removed))
    previous = params["scorers"]
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        results = pool.map(
            lambda scorer: scorer.update(previous[scorer.name], data, changes), pipeline.scorers
        )
        fingerprint_index = update_fingerprint_index(params["fingerprint_index"], added, kept_rows)
    return params | {
        "scorers": {
            scorer.name: previous[scorer.name] | (result or {})
            for scorer, result in zip(pipeline.scorers, results, strict=True)
        },
        "search_space": _pad_search_space(data.search_space),
        "fingerprint_index": fingerprint_index,
        "dense_columns": dense_columns,
        "tag_counts": items.items_per_tag.astype(np.float32),
        "popularity": items.compute_popularity(),
    }


def _build_search_space(previous: Params, data: Encoded) -> Params:
    """The mean of the features stays, because the regression's weights depend on it."""
    search_space = previous | knn.fit_search_space(replace(data, features=None))
    if "feature_mean" in previous and data.features is not None:
        mean = previous["feature_mean"]
        search_space["unit_features"] = knn.center_and_normalize(data.features, mean, np)
    return search_space


def _pad_search_space(search_space: Params) -> Params:
    padded = dict(search_space)
    if "unit_features" in padded:
        padded["unit_features"] = incremental.pad_items(padded["unit_features"])
    if "embedding_space" in padded:
        space = padded["embedding_space"]
        by_item = {name: incremental.pad_items(space[name]) for name in ("items", "scales")}
        padded["embedding_space"] = space | by_item
    return padded
