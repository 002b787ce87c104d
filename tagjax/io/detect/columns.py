"""Which column of a table has which role.

In order of precedence, a role's columns come from the user's options, from a model's input
schema, from the table's format or the program that exported it, and from the headers' words,
checked against the cells.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from tagjax.data.normalization import normalize_key
from tagjax.data.read_options import InputSchema, ReadOptions
from tagjax.io.detect import contents, lookup, renamed_columns
from tagjax.io.detect.exports import find_export_columns, identify_export
from tagjax.io.detect.headers import is_singular_header, rank_header, split_header
from tagjax.io.detect.lookup import make_column_error
from tagjax.io.detect.one_hot import find_indicator_columns, is_indicator
from tagjax.io.table import Column, Table, dictionary_encode

Roles = dict[str, list[Column]]

# In the order in which they are inferred. A column has at most one of these.
_ROLES = ("tags", "features", "title", "text", "label", "id")
_MULTI_COLUMN_ROLES = ("tags", "text")
_BOOLEAN = "(?i)^(true|false|yes|no)$"
_OWNER_WORDS = {"store", "shop", "site", "blog", "vendor", "brand", "group", "account", "seller"}


def find_columns(
    table: Table,
    options: ReadOptions,
    input_schema: InputSchema | None,
    known_roles: Roles | None = None,
) -> Roles:
    """Assign roles to the columns of a table.

    Args:
        table: the cells.
        options: the columns that the user named.
        input_schema: if given, the table holds queries for that model, and needs no tags.
        known_roles: the roles that earlier rows of the same stream decided.

    Returns:
        The columns of each role. A disabled role has an empty list, and one that was not found
        is absent.

    Raises:
        TagjaxError: if the columns are ambiguous, or a required one is missing.
    """
    roles = {
        role: _find_named_columns(table, role, names) for role, names in options.columns().items()
    }
    roles |= known_roles or {}
    fixed_roles = _get_fixed_roles(table)
    vocabulary_schema = None
    if input_schema and input_schema.is_training:
        vocabulary_schema, input_schema = input_schema, None
    if input_schema:
        _add_training_columns(table, roles, fixed_roles, input_schema)
    disabled_roles = {role for role, columns in roles.items() if not columns}
    for role, columns in fixed_roles.items():
        roles.setdefault(role, _select_unused(columns, roles))
    inferred_roles = [role for role in _ROLES if role not in roles]
    for role in inferred_roles:
        roles[role] = _infer_columns(table, role, roles, input_schema)
        # In a one-hot table, one of the tags may itself be called "tags".
        if role == "tags" and all(map(_holds_only_bits, roles[role])):
            one_hot_columns = _infer_one_hot_columns(table, roles | {role: []}, input_schema)
            roles[role] = one_hot_columns or roles[role]

    if input_schema:
        unused = _select_unused(table.columns, roles)
        for role in inferred_roles:
            if not roles[role]:
                renamed_columns.check_missing_column(table, role, unused, input_schema)
    elif "tags" in inferred_roles and len(roles["tags"]) < 2 and _is_all_numeric(table):
        problem = "it holds only numbers, so the tags cannot be told apart"
        raise make_column_error(table, problem, "tags")
    elif not roles["tags"]:
        roles |= _find_substitute_tags(table, roles, inferred_roles, vocabulary_schema)
    if not any(roles[role] for role in ("tags", "title", "text", "features", "id")):
        raise make_column_error(table, "no column looks like tags, a title or text", "text")
    if not roles["id"] and "id" in inferred_roles:
        roles["id"] = _infer_pair_item_column(table, roles)
    return {
        role: roles[role]
        for role in ("id", *_ROLES, "group", "time")
        if roles.get(role) or role in disabled_roles
    }


def _find_substitute_tags(
    table: Table, roles: Roles, inferred_roles: list[str], vocabulary_schema: InputSchema | None
) -> Roles:
    """Return the roles to change in training data that has no column named like tags."""
    labels = roles["label"] if "label" in inferred_roles else []
    # In a classification data set of (text, label), the labels are what is to be predicted.
    if "tags" in inferred_roles and [split_header(c.header) for c in labels] == [["label"]]:
        return {"tags": labels, "label": []}
    if vocabulary_schema is None:
        raise make_column_error(table, "no column looks like tags", "tags")
    candidates = [*_select_unused(table.columns, roles), *labels] * ("tags" in inferred_roles)
    for column in candidates:
        if renamed_columns.holds_known_tags(column, vocabulary_schema):
            return {"tags": [column], "label": [c for c in roles["label"] if c is not column]}
    return {}


def _find_named_columns(table: Table, role: str, names: list[str]) -> list[Column]:
    columns = []
    for name in names:
        if name.lower() == "none" and not lookup.match_columns(table, name):
            continue
        if role in _MULTI_COLUMN_ROLES:
            columns += lookup.find_named_columns(table, name, role)
        else:
            columns.append(lookup.find_column(table, name, role))
    return columns


def _get_fixed_roles(table: Table) -> Roles:
    """Return the roles that the format or the exporting program defines."""
    if table.has_plain_headers:
        return {role: [c for c in table.columns if c.header == role] for role in _ROLES}
    export = identify_export(table)
    if export is None:
        return {}
    roles = {role: find_export_columns(table, choices) for role, choices in export.roles.items()}
    return {
        role: columns if role in _MULTI_COLUMN_ROLES else columns[:1]
        for role, columns in roles.items()
        if columns or role == "id"
    }


def _add_training_columns(
    table: Table, roles: Roles, fixed_roles: Roles, schema: InputSchema
) -> None:
    for role, headers in schema.columns.items():
        keys = set(map(normalize_key, headers))
        # "id" in the training file is not the ID column of a Web of Science export.
        if role in roles or role not in _ROLES or (keys == {role} and role in fixed_roles):
            continue
        matches = [column for column in table.columns if normalize_key(column.header) in keys]
        if matches or not headers:
            roles[role] = _select_unused(matches, roles)


def _infer_columns(
    table: Table, role: str, roles: Roles, schema: InputSchema | None
) -> list[Column]:
    candidates = [
        column
        for column in _select_unused(table.columns, roles)
        if rank_header(role, column.header) is not None
    ]
    if role == "tags" and schema:
        candidates = [c for c in candidates if renamed_columns.is_query_tag_column(c, schema)]
    suitable = [c for c in candidates if contents.has_cells(c) and _is_suitable(role, c, roles)]
    if role == "tags" and not suitable:
        # An empty column is the tag column only if no filled one qualifies.
        suitable = [column for column in candidates if not contents.has_cells(column)][:1]
    best = lookup.select_best_columns(suitable, lambda header: rank_header(role, header))
    if role == "tags" and len({tuple(split_header(column.header)) for column in best}) == 1:
        # "Tag 1", "Tag 2" and so on, including those that are still empty.
        words = split_header(best[0].header)
        return [column for column in candidates if split_header(column.header) == words]
    return best if len(best) < 2 or role == "text" else [_break_tie(table, role, best)]


def _break_tie(table: Table, role: str, columns: list[Column]) -> Column:
    if role == "id":
        for column in columns:
            if contents.count_repeats(column) == 0:
                return column
    by_length = sorted(columns, key=lambda column: len(split_header(column.header)))
    shortest, runner_up = (len(split_header(column.header)) for column in by_length[:2])
    if role == "features" or (role in ("title", "label") and shortest < runner_up):
        return by_length[0]
    headers = " or ".join(repr(column.header) for column in by_length)
    raise make_column_error(table, f"{headers} could be the {role}", role)


def _is_suitable(role: str, column: Column, roles: Roles) -> bool:
    if role == "features":
        return contents.is_vector(column)
    is_exact = rank_header(role, column.header) == 0
    if is_exact and (role != "label" or split_header(column.header) == ["label"]):
        return True
    if role == "id":
        return column.lists is None and _identifies_one_item(column, roles)
    if role == "label":
        cells = column.as_text()[: contents.MAX_SAMPLE_ROWS]
        if column.lists is not None and pc.max(pc.list_value_length(column.lists)).as_py() > 1:
            return False
        return len(cells.unique()) <= max(len(cells) // 2, 20)
    if role == "tags" and contents.compute_match_fraction(column, _BOOLEAN) > 0.9:
        return False
    return not contents.is_numeric(column)


def _infer_one_hot_columns(table: Table, roles: Roles, schema: InputSchema | None) -> list[Column]:
    unused = _select_unused(table.columns, roles)
    if schema and schema.tag_keys:
        return renamed_columns.select_known_indicators(unused, schema)
    # A tag may be called "question" or "summary", so the cells decide, and not the header.
    candidates = [
        column
        for column in unused
        if all(rank_header(role, column.header) is None for role in _ROLES)
        or (is_indicator(column) and rank_header("id", column.header) != 0)
    ]
    return find_indicator_columns(candidates)


def _identifies_one_item(column: Column, roles: Roles) -> bool:
    """A shop's or a blog's id repeats over different items, and must not merge them."""
    repeat_count = contents.count_repeats(column)
    if not repeat_count:
        return True
    descriptions = [*roles["title"], *roles["text"]]
    if not descriptions:
        return _OWNER_WORDS.isdisjoint(split_header(column.header))
    has_both = column.filled() & descriptions[0].filled()
    id_codes = dictionary_encode(column.text)[0].astype(np.int64)[has_both]
    description_codes = dictionary_encode(descriptions[0].text)[0][has_both]
    pair_count = len(np.unique(id_codes * len(has_both) + description_codes))
    conflict_count = pair_count - len(np.unique(id_codes))
    return conflict_count <= repeat_count // 2


def _infer_pair_item_column(table: Table, roles: Roles) -> list[Column]:
    """In a table such as (artist, tag), which has no id, find the column that names the item."""
    if len(roles["tags"]) != 1 or not is_singular_header(roles["tags"][0].header):
        return []
    for column in (roles["title"] or roles["text"])[:1]:
        is_repeated = contents.count_repeats(column) > 0
        is_item = is_repeated and _identifies_one_item(column, roles | {"title": []})
        return [column] if is_item else []
    candidates = [
        column
        for column in _select_unused(table.columns, roles)
        if rank_header("id", f"{column.header} id") is not None and contents.count_repeats(column)
    ]
    if len(candidates) > 1:
        problem = "each row has one tag, and no column clearly names its item"
        raise make_column_error(table, problem, "id")
    return candidates


def _holds_only_bits(column: Column) -> bool:
    return contents.compute_match_fraction(column, "^[01]$") == 1


def _is_all_numeric(table: Table) -> bool:
    return all(map(contents.is_numeric, filter(contents.has_cells, table.columns)))


def _select_unused(columns: Sequence[Column], roles: Roles) -> list[Column]:
    used = {id(column) for role in _ROLES for column in roles.get(role, [])}
    return [column for column in columns if id(column) not in used]
