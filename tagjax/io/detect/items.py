"""From a table whose columns have roles to a Dataset."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.data.dataset import Dataset
from tagjax.data.read_options import InputSchema, ReadReport
from tagjax.errors import TagjaxError
from tagjax.io import limits
from tagjax.io.detect.columns import Roles
from tagjax.io.detect.features import parse_features
from tagjax.io.detect.rows import Items
from tagjax.io.detect.spellings import clean_spellings, drop_placeholders
from tagjax.io.detect.tag_columns import Separators, split_tag_columns
from tagjax.io.table import Table, as_numpy

_DATASET_FIELDS = {
    "title": "titles",
    "text": "texts",
    "label": "labels",
    "group": "groups",
    "time": "times",
}


class Detection(NamedTuple):
    """All that was decided about a table, so that an editor need not decide it again.

    Attributes:
        roles: the columns of each role.
        items: the grouping of rows into items.
        dataset: the items. `dataset.readings[0].separators` has the tag separators.
    """

    roles: Roles
    items: Items
    dataset: Dataset


def detect_items(
    table: Table,
    roles: Roles,
    separators: Separators,
    input_schema: InputSchema | None,
    item_offset: int = 0,
) -> Detection:
    """Group a table's rows into items, and split its tag cells.

    Args:
        table: the cells.
        roles: the columns of each role, from `find_columns`.
        separators: the value of `--tag-separator`, or the separators of an earlier read by
            header, or None to detect them.
        input_schema: the schema of the model that the items are queries for.
        item_offset: the number of items that precede the table in its stream.

    Raises:
        TagjaxError: if the table has no items, exceeds a limit, or has an ambiguous separator.
    """
    _check_cell_sizes(table, roles)
    items = Items(table, roles["id"][0] if roles.get("id") else None, item_offset)
    if not items.count:
        raise TagjaxError(f"{table.source} has a header and no items. Add some rows.")
    with ThreadPoolExecutor(pa.cpu_count() + 1) as pool:
        fields = pool.submit(_collect_fields, table, roles, items)
        tag_columns = roles.get("tags", [])
        tags = split_tag_columns(table, tag_columns, items, separators, input_schema, pool)
    items.is_pair_table = tags.is_pair_table
    known_keys = input_schema.tag_keys if input_schema else frozenset()
    dataset = Dataset.from_pairs(
        items.ids,
        tags.pairs.item_indices,
        tags.pairs.codes,
        clean_spellings(tags.pairs.spellings, known_keys),
        **fields.result(),
        name=table.source,
        readings=(_make_report(table, roles, items, tags.separators),),
    )
    _check_tag_counts(table, items, dataset)
    return Detection(roles, items, drop_placeholders(dataset, known_keys))


def _collect_fields(table: Table, roles: Roles, items: Items) -> dict[str, Any]:
    fields: dict[str, Any] = {
        field: items.collect_text(role, roles[role])
        for role, field in _DATASET_FIELDS.items()
        if roles.get(role)
    }
    if roles.get("features"):
        fields["features"] = parse_features(table, roles["features"][0], items)
    return fields


def _make_report(
    table: Table, roles: Roles, items: Items, separators: dict[str, str]
) -> ReadReport:
    used = {id(column) for columns in roles.values() for column in columns}
    return ReadReport(
        table.source,
        table.file_format,
        table.encoding,
        {role: [column.header for column in columns] for role, columns in roles.items()},
        [column.header for column in table.columns if id(column) not in used and column.header],
        separators,
        int((items.of_row >= 0).sum()),
    )


def _check_cell_sizes(table: Table, roles: Roles) -> None:
    for column in (column for columns in roles.values() for column in columns):
        rows = np.flatnonzero(as_numpy(pc.binary_length(column.text)) > limits.MAX_CELL_BYTES)
        if rows.size:
            raise limits.make_cell_size_error(table.source, table.format_row_location(int(rows[0])))


def _check_tag_counts(table: Table, items: Items, dataset: Dataset) -> None:
    item_indices = np.flatnonzero(dataset.tags_per_item > limits.MAX_TAGS_PER_ITEM)
    if item_indices.size:
        location = table.format_row_location(int(items.first_rows[item_indices[0]]))
        raise TagjaxError(
            f"{table.source}, {location}: an item has over {limits.MAX_TAGS_PER_ITEM:,} tags, the "
            "limit. Check --tags-column and --id-column."
        )
