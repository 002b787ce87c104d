"""Items as numbers: `Encoded` for a whole data set, and `Batch` for a jitted function."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from tagjax.data.tag_names import TagNames

BATCH_SIZE = 500
SPARSE_FIELDS = ("tags", "words", "mentions")
_MIN_CAPACITY = 256

Array = Any  # NumPy on the host, JAX on the device


class Sparse(NamedTuple):
    """A sparse matrix as flat triples, sorted by row and then by descending value.

    Attributes:
        row: int32[capacity]. Padding belongs to the last row.
        col: int32[capacity].
        value: float32[capacity], 0 for padding.
        start: int32[items + 1]. Item i has the triples `start[i]:start[i + 1]`.
        width_marker: an empty array [0, columns], so that shape checks work under `jit`.
    """

    row: Array
    col: Array
    value: Array
    start: Array
    width_marker: Array | None = None

    @property
    def width(self) -> int | None:
        """The number of columns, if it is recorded."""
        return None if self.width_marker is None else self.width_marker.shape[-1]

    @property
    def n_items(self) -> int:
        """The number of rows."""
        return self.start.shape[0] - 1

    @property
    def lengths(self) -> Array:
        """int32[items], the number of triples in each row."""
        return self.start[1:] - self.start[:-1]

    @classmethod
    def from_csr(
        cls, matrix: sparse.csr_array, n_items: int | None = None, capacity: int | None = None
    ) -> Self:
        """Convert a SciPy matrix.

        Args:
            matrix: [items, columns].
            n_items: the number of rows of the result; empty rows are appended.
            capacity: the number of triples of the result, at least `matrix.nnz`.

        Returns:
            The padded triples, as NumPy arrays.
        """
        n_items, capacity = n_items or matrix.shape[0], capacity or max(matrix.nnz, 1)
        start = _pad_rows(matrix.indptr, n_items + 1, matrix.nnz, np.int32)
        rows = np.repeat(np.arange(n_items), np.diff(start))
        order: Any = slice(None)
        max_magnitude = np.abs(matrix.data).max(initial=0)
        if matrix.nnz and max_magnitude > matrix.data.min():
            # The values shift the key by at most 1/4, so that one sort orders rows and values.
            order = np.argsort(rows - matrix.data / (4.0 * max_magnitude), kind="stable")
        return cls(
            _pad_rows(rows, capacity, n_items - 1, np.int32),
            _pad_rows(matrix.indices[order], capacity, 0, np.int32),
            _pad_rows(matrix.data[order], capacity, 0, np.float32),
            start,
            np.empty((0, matrix.shape[1]), bool),
        )


class Batch(NamedTuple):
    """The inputs of B items. An input that the model was not trained on is None.

    Attributes:
        tags: [B, tags], 1 at each known tag.
        words: [B, words], tf-idf rows of unit length.
        mentions: [B, tags], how often each tag's name is in the text; in the title it counts 8.
        features: float32[B, D], zeros where missing.
        label: int32[B], -1 where unknown.
        item: int32[B], the rows in the training data, while training; -1 for padding.
        known_text_fraction: float32[B], the fraction of the text's squared tf-idf length that is in
            `words`; the rest is in words that the training items lack.
        embeddings: float32[B, E], the text's embedding at unit length; zeros where there is none.
        text_mask: bool[B], which items have usable text, if `words` alone does not decide that.
    """

    tags: Sparse
    words: Sparse | None
    mentions: Sparse | None
    features: Array | None
    label: Array
    item: Array | None = None
    known_text_fraction: Array | None = None
    embeddings: Array | None = None
    text_mask: Array | None = None

    def has_text(self) -> Array:
        """Return bool[B], which items have usable text; see `Encoded.has_input`."""
        if self.text_mask is not None:
            return self.text_mask
        if self.words is None:
            return np.zeros(self.tags.n_items, bool)
        return self.words.lengths > 0


@dataclass(frozen=True, eq=False)
class Encoded:
    """M items in an `Encoder`'s ids, as SciPy and NumPy arrays on the host.

    Attributes:
        tags: binary float32[M, N].
        words: float32[M, V], as in `Batch`.
        mentions: float32[M, N], as in `Batch`.
        features: float32[M, D], zeros where missing.
        label: int32[M], -1 where unknown.
        n_labels: the number of distinct labels.
        duplicate_groups: int[M]. Items of one group are never on both sides of a split.
        evidence_only: the ids of the tags that are used as input but never suggested.
        names: the tags' names.
        known_text_fraction: float32[M], as in `Batch`.
        embeddings: float32[M, E], as in `Batch`.
        includes_unused_tags: whether the tags are all entries of a vocabulary, so that a tag can
            be suggested although no item has it.
    """

    tags: sparse.csr_array
    words: sparse.csr_array | None = None
    mentions: sparse.csr_array | None = None
    features: np.ndarray | None = None
    label: np.ndarray | None = None
    n_labels: int = 0
    duplicate_groups: np.ndarray | None = None
    evidence_only: tuple[int, ...] = ()
    names: TagNames | None = None
    known_text_fraction: np.ndarray | None = None
    embeddings: np.ndarray | None = None
    includes_unused_tags: bool = False

    def __len__(self) -> int:
        return self.tags.shape[0]

    @property
    def n_tags(self) -> int:
        """The number of tags, N."""
        return self.tags.shape[1]

    @property
    def tags_per_item(self) -> np.ndarray:
        """int[M], the number of tags of each item."""
        return np.diff(self.tags.indptr)

    @property
    def items_per_tag(self) -> np.ndarray:
        """int[N], the number of items that have each tag."""
        return np.bincount(self.tags.indices, minlength=self.n_tags)

    def get_suggestible_mask(self) -> np.ndarray:
        """Return bool[N], false for the evidence-only tags."""
        return ~np.isin(np.arange(self.n_tags), self.evidence_only)

    def compute_popularity(self) -> np.ndarray:
        """Return float32[N], the fraction of tagged items with each tag; -inf if evidence-only."""
        fractions = self.items_per_tag / max(self.has_input("tags").sum(), 1)
        return np.where(self.get_suggestible_mask(), fractions, -np.inf).astype(np.float32)

    def has_input(self, name: str) -> np.ndarray:
        """Return bool[M], which items have the input `name`: "tags", "text" or "features".

        An item has text if it has a known word or an embedding or, if `includes_unused_tags`,
        mentions a label.
        """
        if name == "tags":
            return self.tags_per_item > 0
        if name == "text":
            return self._find_items_with_text()
        if name == "features" and self.features is not None:
            return np.asarray(self.features.any(axis=1))
        return np.zeros(len(self), bool)

    def encode_labels_one_hot(self) -> sparse.csr_array:
        """Return float32[M, labels], with an empty row where the label is unknown."""
        label = np.full(len(self), -1) if self.label is None else self.label
        rows = np.flatnonzero(label >= 0)
        ones = np.ones(len(rows), np.float32)
        return sparse.csr_array((ones, (rows, label[rows])), (len(self), self.n_labels))

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return the items at `rows`, which are indices or a slice."""
        selected: dict[str, Any] = {
            name: value[rows]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray | sparse.sparray)
        }
        return replace(self, **selected)

    def select_tagged(self) -> Self:
        """Return the items that have a tag. The others are unlabelled, not negative examples."""
        return self.take(np.flatnonzero(self.has_input("tags")))

    def select_inputs(self, inputs: Collection[str]) -> Self:
        """Return the items without their text and their features, unless `inputs` lists them."""
        text_fields = ("words", "mentions", "known_text_fraction", "embeddings")
        removed: dict[str, Any] = {} if "text" in inputs else dict.fromkeys(text_fields)
        return replace(self, features=self.features if "features" in inputs else None, **removed)

    def batch(self, n_items: int | None = None, capacities: dict[str, int] | None = None) -> Batch:
        """Convert all items to one `Batch`.

        Args:
            n_items: the batch size; empty items are appended.
            capacities: for each name in `SPARSE_FIELDS`, the number of triples to pad to.

        Returns:
            A batch of NumPy arrays.
        """
        n_items, capacities = n_items or len(self), capacities or {}
        sparse_fields = {
            name: Sparse.from_csr(matrix, n_items, capacities.get(name))
            for name, matrix in self.get_sparse_fields().items()
        }
        features, label = self.features, np.empty(0) if self.label is None else self.label
        known, embeddings, text_mask = self.known_text_fraction, self.embeddings, None
        if embeddings is not None:
            embeddings = _pad_rows(embeddings, n_items, 0, np.float32)
        if embeddings is not None or self.includes_unused_tags:
            text_mask = _pad_rows(self.has_input("text"), n_items, False, bool)
        return Batch(
            tags=sparse_fields["tags"],
            words=sparse_fields.get("words"),
            mentions=sparse_fields.get("mentions"),
            features=None if features is None else _pad_rows(features, n_items, 0, np.float32),
            label=_pad_rows(label, n_items, -1, np.int32),
            known_text_fraction=None if known is None else _pad_rows(known, n_items, 1, np.float32),
            embeddings=embeddings,
            text_mask=text_mask,
        )

    def batches(self, size: int = BATCH_SIZE) -> Iterator[Batch]:
        """Yield the items in order, in padded batches of one shape and at most `size` items."""
        size = min(size, round_up_to_bucket(len(self), 1))
        matrices = self.get_sparse_fields()
        capacities = {name: compute_capacity(matrix, size) for name, matrix in matrices.items()}
        for start in range(0, len(self), size):
            items = self if len(self) <= size else self.take(slice(start, start + size))
            yield items.batch(size, capacities)

    def get_sparse_fields(self) -> dict[str, sparse.csr_array]:
        """Return the fields in `SPARSE_FIELDS` that are not None, by name."""
        matrices = zip(SPARSE_FIELDS, (self.tags, self.words, self.mentions), strict=True)
        return {name: matrix for name, matrix in matrices if matrix is not None}

    def _find_items_with_text(self) -> np.ndarray:
        has_text = np.zeros(len(self), bool)
        for matrix in (self.words, self.mentions if self.includes_unused_tags else None):
            if matrix is not None:
                has_text |= np.diff(matrix.indptr) > 0
        if self.embeddings is not None:
            has_text |= self.embeddings.any(axis=1)
        return has_text


def compute_capacity(matrix: sparse.csr_array, size: int) -> int:
    """Return a bucket size that holds the entries of each batch of `size` rows of `matrix`."""
    entry_counts = np.diff(matrix.indptr[:-1:size], append=matrix.indptr[-1])
    return round_up_to_bucket(entry_counts.max(initial=0), _MIN_CAPACITY)


def round_up_to_bucket(size: int, min_size: int) -> int:
    """Return the smallest `min_size` · 4ⁿ that is at least `size`, so that few shapes compile."""
    bucket_size = min_size
    while bucket_size < size:
        bucket_size *= 4
    return bucket_size


def round_up_to_capacity(size: int, min_step: int = 64) -> int:
    """Round `size` up in steps of 3–6%, and at least `min_step`, for an array that will grow."""
    step = max(round_up_to_power_of_two(size) // 32, min_step)
    return max(-(-int(size) // step), 1) * step


def round_up_to_power_of_two(size: int) -> int:
    """Return the smallest 2ⁿ that is at least `size`, so that similar data sets share a program."""
    return 1 << max(int(size) - 1, 0).bit_length()


def _pad_rows(values: np.ndarray, length: int, fill_value: float, dtype: type) -> np.ndarray:
    padded: np.ndarray = np.full((length, *values.shape[1:]), fill_value, dtype)
    padded[: len(values)] = values
    return padded
