"""Hashes that identify an item without storing its id or its text."""

import re
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tagjax.data.dataset import Dataset
from tagjax.data.normalization import normalize_key

_WHITESPACE = b" \t\r\n"
_LONG_NUMBER_MASK = b"0" * 7
_LONG_NUMBER = re.compile(b"[0-9]{%d,}" % len(_LONG_NUMBER_MASK))
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


class ItemKeys(NamedTuple):
    """Hashes of M items, uint64[M] each. A hash is 0 where the item lacks the field.

    Attributes:
        ids: of the id.
        texts: of the title and the text, concatenated and without whitespace.
        features: of the feature vector.
        tag_sets: of the set of tags that the item had in its file.
    """

    ids: np.ndarray
    texts: np.ndarray
    features: np.ndarray
    tag_sets: np.ndarray

    @classmethod
    def compute(cls, data: Dataset) -> Self:
        """Return the keys of the items of `data`."""
        texts = features = np.zeros(len(data), np.uint64)
        fields = [field for field in (data.titles, data.texts) if field is not None]
        if fields:
            texts = _hash_values(_make_text_key(parts) for parts in zip(*fields, strict=True))
        if data.features is not None:
            vectors = np.asarray(data.features, np.float32)
            features = _hash_values(row.tobytes() for row in vectors)
            features *= (np.abs(vectors) > 0).any(axis=1)
        ids = _hash_values(_encode(str(item_id)) for item_id in data.ids)
        return cls(ids, texts, features, hash_tag_sets(data.tags, data.tag_names))

    @property
    def contents(self) -> np.ndarray:
        """uint64[M], one hash of the text and the features; 0 where the item has neither."""
        return self.texts ^ self.features

    @property
    def contents_or_tags(self) -> np.ndarray:
        """uint64[M]: `contents`, and `tag_sets` for the items that have none."""
        return np.where(self.contents != 0, self.contents, self.tag_sets)

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return the keys at `rows`."""
        return type(self)(*(hashes[rows] for hashes in self))

    def concatenate(self, other: "ItemKeys") -> Self:
        """Return these keys followed by `other`."""
        return type(self)(*map(np.concatenate, zip(self, other, strict=True)))


def hash_tag_sets(tags: sparse.csr_array, tag_names: list[str]) -> np.ndarray:
    """Hash each item's set of tags, whatever their order and letter case.

    Args:
        tags: binary [M, N].
        tag_names: the N tags.

    Returns:
        uint64[M], which is 0 for an item without tags.
    """
    used_ids = np.flatnonzero(np.bincount(tags.indices, minlength=len(tag_names)))
    name_hashes = np.zeros(len(tag_names), np.uint64)
    name_hashes[used_ids] = _hash_values(_encode(normalize_key(tag_names[i])) for i in used_ids)
    # Differences of cumulative sums are exact modulo 2⁶⁴.
    return np.diff(np.cumulative_sum(name_hashes[tags.indices], include_initial=True)[tags.indptr])


def _make_text_key(parts: Iterable[str]) -> bytes:
    """Long numbers enter only through two bytes, or a search over the hash would recover them."""
    text = _encode("".join(parts)).translate(None, _WHITESPACE)
    if _LONG_NUMBER_MASK not in text.translate(_DIGITS_TO_ZERO):  # faster than the pattern
        return text
    return _LONG_NUMBER.sub(b"", text) + blake2b(text, digest_size=2).digest()


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _hash_values(values: Iterable[bytes]) -> np.ndarray:
    digests = (blake2b(value, digest_size=8).digest() if value else bytes(8) for value in values)
    return np.frombuffer(b"".join(digests), "<u8").copy()
