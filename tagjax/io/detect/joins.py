"""Joining a table of items to a separate table of their tags, as MovieLens ships them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tagjax.data.dataset import Dataset, stack_datasets
from tagjax.data.normalization import normalize_key
from tagjax.data.read_options import InputSchema, ReadOptions
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.detect import contents
from tagjax.io.detect.columns import Roles, find_columns
from tagjax.io.detect.headers import is_singular_header, rank_header, split_header
from tagjax.io.detect.items import detect_items
from tagjax.io.detect.lookup import match_columns
from tagjax.io.table import Table

_CONTENT_ROLES = ("title", "text", "features")


def join_tables(
    tables: Sequence[Table], options: ReadOptions, input_schema: InputSchema | None
) -> Dataset | None:
    """Join item tables to tag tables on their id, if that is what `tables` are.

    A tag table has an id and tags, but no title, text or features. An item table has one of those
    and the same id, but not the tag table's tag column.

    Args:
        tables: the tables of all sources.
        options: the user's overrides. Each applies to the tables that have its column.
        input_schema: the schema of the model that the items are queries for.

    Returns:
        The items of the item tables with their tags, followed by any item that only a tag table
        has. None if the tables are not of these two kinds, and must be stacked.
    """
    if len(tables) < 2 or len({_get_header_keys(table) for table in tables}) != 2:
        return None
    for name in (name for names in options.columns().values() for name in names):
        if name.lower() != "none" and not any(match_columns(table, name) for table in tables):
            return None  # reading the tables one by one reports the unknown column
    try:
        all_roles = [_find_optional_columns(table, options) for table in tables]
    except TagjaxError:
        return None
    item_parts: list[tuple[Table, Roles]] = []
    tag_parts: list[tuple[Table, Roles]] = []
    for table, roles in zip(tables, all_roles, strict=True):
        has_content = any(roles.get(role) for role in _CONTENT_ROLES)
        (item_parts if has_content else tag_parts).append((table, roles))
    if not (item_parts and tag_parts and _can_join(item_parts[0][1], tag_parts[0][1])):
        return None

    tag_roles = tag_parts[0][1]
    item_datasets = []
    for table, roles in item_parts:
        content_roles = {role: columns for role, columns in roles.items() if role != "tags"}
        item_datasets.append(detect_items(table, content_roles, None, input_schema).dataset)
    tag_datasets = [
        detect_items(table, roles, options.tag_separator, input_schema).dataset
        for table, roles in tag_parts
    ]
    return _merge_on_id(item_datasets, tag_datasets, tag_roles["id"][0].header)


def _get_header_keys(table: Table) -> frozenset[str]:
    return frozenset(normalize_key(column.header) for column in table.columns)


def _find_optional_columns(table: Table, options: ReadOptions) -> Roles:
    """Assign roles without requiring tags, and ignore options that name another table's column."""
    overrides: dict[str, Any] = {}
    for role, names in options.columns().items():
        present = [name for name in names if name.lower() == "none" or match_columns(table, name)]
        overrides[f"{role}_column"] = present or None
    return find_columns(table, replace(options, **overrides), InputSchema())


def _can_join(item_roles: Roles, tag_roles: Roles) -> bool:
    if not (item_roles.get("id") and tag_roles.get("id") and tag_roles.get("tags")):
        return False
    item_id, tag_id, tags = item_roles["id"][0], tag_roles["id"][0], tag_roles["tags"][0]
    has_same_id = split_header(item_id.header) == split_header(tag_id.header)
    is_foreign_key = rank_header("id", item_id.header) == 0  # posts.id and tags.post_id
    own_tags = [column for column in item_roles.get("tags", []) if column.filled().any()]
    if not own_tags:
        return has_same_id or is_foreign_key
    # Two tagged collections may number their items alike by chance, so more evidence is needed.
    is_pair_table = is_singular_header(tags.header) and contents.count_repeats(tag_id) > 0
    has_other_tags = split_header(own_tags[0].header) != split_header(tags.header)
    return (has_same_id or is_foreign_key) and is_pair_table and has_other_tags


def _merge_on_id(
    item_datasets: list[Dataset], tag_datasets: list[Dataset], id_header: str
) -> Dataset:
    stacked = stack_datasets([*item_datasets, *tag_datasets])
    item_count = sum(map(len, item_datasets))
    first_rows: dict[str, int] = {}
    target_rows = np.array([first_rows.setdefault(key, row) for row, key in enumerate(stacked.ids)])
    target_rows[:item_count] = np.arange(item_count)
    if (target_rows[item_count:] >= item_count).all():
        raise TagjaxError(
            f"{tag_datasets[0].name} holds tags for {item_datasets[0].name}, but none of its "
            f"values of {id_header!r} is an id there. Name the shared column with --id-column."
        )
    kept_rows, new_indices = np.unique(target_rows, return_inverse=True)
    unmatched_count = len(kept_rows) - item_count
    remark = f"; {format_count(unmatched_count, 'id')} with tags only" if unmatched_count else ""
    logger.warning(f"Joined {stacked.name} on {id_header!r}{remark}.")
    pairs = stacked.tags.tocoo()
    data = stacked.take(kept_rows)
    merged = Dataset.from_pairs(data.ids, new_indices[pairs.row], pairs.col, stacked.tag_names)
    return replace(data, tags=merged.tags, tag_names=merged.tag_names)
