"""What to read when a file of queries lacks a column that the model was trained on."""

from collections.abc import Sequence

import pyarrow.compute as pc

from tagjax.data.normalization import normalize_key
from tagjax.data.read_options import InputSchema
from tagjax.errors import TagjaxError
from tagjax.io.detect import cells, contents
from tagjax.io.detect.headers import PARTIAL_MATCH_PENALTY, rank_header
from tagjax.io.detect.one_hot import is_indicator
from tagjax.io.detect.separators import SeparatorHints, choose_separator
from tagjax.io.detect.spellings import make_match_key
from tagjax.io.table import Column, Table, to_string_lists

_MAX_CHECKED_CELLS = 200
_MIN_KNOWN_TAG_FRACTION = 0.5


def is_query_tag_column(column: Column, schema: InputSchema) -> bool:
    """Return whether a column that the model was not trained on is read as tags without asking.

    A header with the word "tags" is. "keywords" or "topic" may hold something else, which `apply`
    must not append to, so it counts only if the model names no tag column of its own.
    """
    tier = (rank_header("tags", column.header) or 0) % PARTIAL_MATCH_PENALTY
    if tier == 0 or not schema.tag_keys:
        return True
    return not schema.columns.get("tags") and (tier == 1 or holds_known_tags(column, schema))


def check_missing_column(
    table: Table, role: str, unused: Sequence[Column], schema: InputSchema
) -> None:
    """Refuse a table that lacks the training column of `role`, if another could be that column.

    Args:
        table: the queries.
        role: a role for which the table has no column.
        unused: the columns that have no role.
        schema: the model's input schema.

    Raises:
        TagjaxError: naming the training column, the candidate and the option that settles it.
    """
    headers = schema.columns.get(role)
    candidates = [column for column in unused if headers and _could_hold(role, column, schema)]
    if not headers or not candidates:
        return
    candidate = candidates[0].header
    remedy = (
        f"Rename it to {headers[0]!r}, or remove it."
        if role == "features"
        else f"If it is, add --{role}-column {candidate!r}; if not, add --{role}-column none."
    )
    raise TagjaxError(
        f"{table.source} has no column {headers[0]!r}, from which the model's {role} came, but "
        f"{candidate!r} could be that column. {remedy}"
    )


def select_known_indicators(unused: Sequence[Column], schema: InputSchema) -> list[Column]:
    """Return the indicator columns among `unused` whose header is one of the model's tags."""
    known = [column for column in unused if normalize_key(column.header) in schema.tag_keys]
    indicators = list(filter(is_indicator, known))
    return indicators if len(indicators) > 1 and any(map(contents.has_cells, indicators)) else []


def _could_hold(role: str, column: Column, schema: InputSchema) -> bool:
    if role == "tags":
        return holds_known_tags(column, schema)
    if role == "features":
        return contents.is_vector(column)
    return role in ("title", "text") and contents.is_prose(column)


def holds_known_tags(column: Column, schema: InputSchema) -> bool:
    """Return whether at least half of the first tags in `column` are in `schema.tag_keys`."""
    if column.lists is None:
        sample = contents.sample_cells(column)[:_MAX_CHECKED_CELLS]
        separator = choose_separator(sample, SeparatorHints(input_schema=schema))
        lists = cells.split(sample, separator or cells.NONE)
    else:
        lists = to_string_lists(column.lists.filter(column.filled())[:_MAX_CHECKED_CELLS])
    keys = [make_match_key(tag) for tag in pc.list_flatten(lists).drop_null().to_pylist()]
    # A quantity or a year can equal a numeric tag by chance.
    are_tags_numeric = all(map(str.isdigit, schema.tag_keys))
    known_count = sum(
        (key in schema.tag_keys or f"#{key}" in schema.tag_keys)
        and (are_tags_numeric or not key.isdigit())
        for key in keys
    )
    return known_count > 0 and known_count >= _MIN_KNOWN_TAG_FRACTION * sum(map(bool, keys))
