"""Items with their tags, as strings and a sparse matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from tagjax.data import normalization
from tagjax.data.read_options import ReadReport
from tagjax.errors import TagjaxError, format_count

_TEXT_FIELDS = ("titles", "texts", "labels", "groups", "times")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """M items and N tags. An optional field is None where no item has it.

    Attributes:
        ids: str[M].
        tags: binary float32[M, N], in CSR form. An empty row is unlabelled, not negative.
        tag_names: the N tags.
        titles, texts, labels: str[M], "" where missing.
        features: float32[M, D], a row of NaN where missing.
        groups, times: str[M], used only to split the items for an evaluation.
        evidence_only: tags that models may use but never suggest.
        aliases: the tag that replaces each old name.
        test_items: how many items an evaluation holds out, where a protocol fixes it.
        test_rows: which items it holds out, where the data set fixes them.
        readings: how each source file was read.
        excluded_tags: tags that are never suggested even if a vocabulary has them. The items need
            not have them.
    """

    ids: np.ndarray
    tags: sparse.csr_array
    tag_names: list[str]
    titles: np.ndarray | None = None
    texts: np.ndarray | None = None
    labels: np.ndarray | None = None
    features: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    name: str = "data"
    evidence_only: frozenset[str] = frozenset()
    aliases: dict[str, str] = field(default_factory=dict)
    test_items: int | None = None
    test_rows: np.ndarray | None = None
    readings: Sequence[ReadReport] = field(default_factory=tuple)
    excluded_tags: frozenset[str] = frozenset()

    @classmethod
    def from_pairs(
        cls,
        ids: Iterable[str],
        rows: np.ndarray,
        codes: np.ndarray,
        spellings: Sequence[str],
        **fields: Any,
    ) -> Self:
        """Create a data set from (item, tag) pairs. Spellings of one tag are merged.

        Args:
            ids: the ids of the M items.
            rows: int[pairs], the item of each pair.
            codes: int[pairs], the tag of each pair, as an index into `spellings`.
            spellings: the tags as they were written.
            **fields: the optional attributes.

        Returns:
            The data set.
        """
        id_array = to_object_array(ids)
        names, indices = normalization.merge_variants(
            spellings, np.bincount(codes, minlength=len(spellings))
        )
        columns = indices[codes]
        nonblank = columns >= 0 if (indices < 0).any() else slice(None)
        pairs = (rows[nonblank].astype(np.int32, copy=False), columns[nonblank])
        tags = sparse.csr_array(
            (np.ones(len(pairs[0]), np.float32), pairs), (len(id_array), len(names))
        )
        tags.data[:] = 1  # a repeated pair was summed
        for key in _TEXT_FIELDS:
            if fields.get(key) is not None:
                values = to_object_array(fields[key])
                fields[key] = values if any(values) else None
        if fields.get("labels") is not None:
            fields["labels"] = _merge_label_variants(fields["labels"])
        return cls(id_array, tags, names, **fields)

    @classmethod
    def from_lists(
        cls, tags: Sequence[Sequence[str]], ids: Iterable[str] | None = None, **fields: Any
    ) -> Self:
        """Create a data set from lists of strings.

        Args:
            tags: one list of tags for each item.
            ids: the items' ids; by default their positions from 1.
            **fields: the optional attributes, such as `titles` or `features`.

        Returns:
            The data set.
        """
        codes, spellings = factorize(tag for item in tags for tag in item)
        rows = np.repeat(np.arange(len(tags)), [len(item) for item in tags])
        ids = make_row_ids(len(tags)) if ids is None else ids
        return cls.from_pairs(ids, rows, codes, spellings, **fields)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Dataset {self.summary()}>"

    def summary(self) -> str:
        """Return one line with the name and the counts."""
        counts = (
            format_count(count, name.removesuffix("s")) for name, count in self.counts().items()
        )
        return f"{self.name}: {', '.join(counts)}"

    def counts(self) -> dict[str, int]:
        """Return the numbers of "items", "tags", "pairs" and "labels"."""
        return {
            "items": len(self),
            "tags": len(self.tag_names),
            "pairs": self.tags.nnz,
            "labels": len(self.label_names),
        }

    @property
    def label_names(self) -> list[str]:
        """The distinct labels, sorted."""
        return [] if self.labels is None else sorted(set(self.labels) - {""})

    @property
    def tags_per_item(self) -> np.ndarray:
        """int[M], the number of tags of each item."""
        return np.diff(self.tags.indptr)

    @property
    def items_per_tag(self) -> np.ndarray:
        """int[N], the number of items that have each tag."""
        return np.bincount(self.tags.indices, minlength=len(self.tag_names))

    @property
    def inputs(self) -> set[str]:
        """Which of "tags", "text" and "features" a model could use here."""
        availability = {
            "tags": self.tags.nnz > 0,
            "text": self.titles is not None or self.texts is not None,
            "features": self.features is not None,
        }
        return {name for name, present in availability.items() if present}

    def get_tags(self, row: int) -> list[str]:
        """Return the tags of the item at index `row`."""
        columns = self.tags.indices[self.tags.indptr[row] : self.tags.indptr[row + 1]]
        return [self.tag_names[column] for column in columns]

    def take(self, rows: np.ndarray) -> Self:
        """Return the items at `rows`, with the same tag columns."""
        fields = {key: getattr(self, key) for key in ("ids", "tags", "features", *_TEXT_FIELDS)}
        selected = {key: value[rows] for key, value in fields.items() if value is not None}
        test_rows = (
            None if self.test_rows is None else np.flatnonzero(np.isin(rows, self.test_rows))
        )
        return replace(self, test_rows=test_rows, **selected)

    def keep_tags(self, keep: np.ndarray) -> Self:
        """Return the items with only the tag columns where `keep`, bool[N], is true."""
        columns = np.flatnonzero(keep)
        names = [self.tag_names[column] for column in columns]
        return replace(self, tags=self.tags[:, columns], tag_names=names)


def stack_datasets(parts: Sequence[Dataset]) -> Dataset:
    """Concatenate the items of `parts`, in order. An id that is in two parts names two items."""
    if len(parts) == 1:
        return parts[0]
    tags = sparse.block_diag([part.tags for part in parts], format="coo")
    fields: dict[str, Any] = {}
    for key in _TEXT_FIELDS:
        fields[key] = np.concatenate([_get_strings_or_empty(part, key) for part in parts])
    widths = {part.features.shape[1] for part in parts if part.features is not None}
    if len(widths) > 1:
        raise TagjaxError(f"The files have {sorted(widths)} features per item; all must be equal.")
    for width in widths:
        fields["features"] = np.concatenate([get_features_or_nan(part, width) for part in parts])
    return Dataset.from_pairs(
        np.concatenate([part.ids for part in parts]),
        tags.row,
        tags.col,
        [name for part in parts for name in part.tag_names],
        name=", ".join(part.name for part in parts),
        evidence_only=frozenset().union(*(part.evidence_only for part in parts)),
        readings=[reading for part in parts for reading in part.readings],
        **fields,
    )


def get_features_or_nan(data: Dataset, width: int) -> np.ndarray:
    """Return `data.features`, or float32[M, width] of NaN if `data` has none."""
    return (
        np.full((len(data), width), np.nan, np.float32) if data.features is None else data.features
    )


def factorize(values: Iterable[Any]) -> tuple[np.ndarray, list[Any]]:
    """Return each value's index among the distinct `values`, and those in order of appearance."""
    index: dict[Any, int] = {}
    codes = np.fromiter((index.setdefault(value, len(index)) for value in values), np.int64)
    return codes, list(index)


def to_object_array(values: Iterable[str]) -> np.ndarray:
    """Convert `values` to an object array; a fixed-width string dtype would pad each one."""
    return np.asarray(values if isinstance(values, np.ndarray) else list(values), dtype=object)


def make_row_ids(count: int) -> list[str]:
    """Return the ids "1" to `count`."""
    return [str(number) for number in range(1, count + 1)]


def _get_strings_or_empty(data: Dataset, field_name: str) -> np.ndarray:
    values = getattr(data, field_name)
    return to_object_array([""] * len(data)) if values is None else values


def _merge_label_variants(labels: np.ndarray) -> np.ndarray:
    codes, spellings = factorize(labels)
    names, indices = normalization.merge_variants(spellings, np.bincount(codes))
    return to_object_array([*names, ""])[indices[codes]]
