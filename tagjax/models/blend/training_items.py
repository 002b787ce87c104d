"""Rebuilding the training items from blend's parameters, whose indices hold most of each item."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagjax.core.types import Params
from tagjax.data.batch import Encoded
from tagjax.data.csr import compute_squared_norms, normalize_rows
from tagjax.models.blend.scorers.name_embeddings import NameEmbeddings
from tagjax.models.blend.scorers.neighbors import Neighbors


class ItemExtras(NamedTuple):
    """The values of M training items that the parameters lack. A missing input is None.

    Attributes:
        duplicate_groups: int32[M], as in `Encoded`.
        mentions: float32[M, N], as in `Encoded`.
        feature_distances: float32[M], each feature vector's distance from the mean, of which the
            parameters keep only the direction; -1 for an item without features.
    """

    duplicate_groups: np.ndarray
    mentions: sparse.csr_array | None = None
    feature_distances: np.ndarray | None = None


def extract_extras(params: Params, items: Encoded) -> ItemExtras:
    """Return what `restore_items` needs, beside `params`, to rebuild the tagged `items`."""
    groups = np.arange(len(items)) if items.duplicate_groups is None else items.duplicate_groups
    distances = None
    if items.features is not None and "feature_mean" in params["search_space"]:
        centered = items.features - np.asarray(params["search_space"]["feature_mean"])
        lengths = np.sqrt(np.einsum("ij,ij->i", centered, centered))
        distances = np.where(items.has_input("features"), lengths, np.float32(-1))
    return ItemExtras(groups.astype(np.int32), items.mentions, distances)


def restore_items(params: Params, extras: ItemExtras) -> Encoded:
    """Rebuild the training items, up to rounding.

    Args:
        params: blend's parameters, as NumPy arrays.
        extras: the result of `extract_extras`.

    Returns:
        The items' per-item fields. Their columns are those of the model's encoder.
    """
    item_count, index = len(extras.duplicate_groups), params["scorers"][Neighbors.name]
    words = known_fractions = features = embeddings = None
    if "word_postings" in index:
        words = read_postings(index["word_postings"], item_count).T.tocsr()
        # The pipeline scaled each vector to the square root of the known fraction of its text.
        squared_lengths = compute_squared_norms(words)
        known_fractions = np.where(squared_lengths > 0, squared_lengths, 1).astype(np.float32)
        words = normalize_rows(words)
    if extras.feature_distances is not None:
        space, distances = params["search_space"], extras.feature_distances[:, None]
        features = space["feature_mean"] + distances * space["unit_features"][:item_count]
        features *= distances >= 0
    if "embedding_space" in params["search_space"]:
        embeddings = np.float32(params["search_space"]["embedding_space"]["items"][:item_count])
    tags = read_postings(index["item_tags"], len(params["tag_counts"]))[:item_count]
    return Encoded(
        tags=tags,
        words=words,
        mentions=extras.mentions,
        features=features,
        label=params["fingerprint_index"]["item_labels"][:item_count],
        duplicate_groups=extras.duplicate_groups,
        known_text_fraction=known_fractions,
        embeddings=embeddings,
    )


def get_tag_embeddings(params: Params) -> np.ndarray | None:
    """Return float32[N, E], the embeddings of the tags' names, or None without an embedder."""
    if NameEmbeddings.name not in params["scorers"]:
        return None
    return np.asarray(params["scorers"][NameEmbeddings.name]["embeddings"], np.float32)


def read_postings(index: Params, column_count: int) -> sparse.csr_array:
    """Return an inverted index as a matrix [lists, `column_count`] that shares its arrays."""
    start = index["start"]
    parts = (index["weights"][: start[-1]], index["ids"][: start[-1]], start)
    return sparse.csr_array(parts, (len(start) - 1, column_count))
