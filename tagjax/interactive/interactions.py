"""Reading which users are interested in which items."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from tagjax.data.dataset import factorize
from tagjax.datasets.download import get_sources, locate_files
from tagjax.datasets.synthetic import sample
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.detect.headers import split_header
from tagjax.io.detect.lookup import find_column, infer_column
from tagjax.io.numeric_tables import NumericTable, open_table
from tagjax.io.table import Column, dictionary_encode

# The order is that of the columns in a table without a header.
_HEADER_WORDS = {
    "user": "user customer visitor reader member person client listener reviewer uid",
    "item": "item movie film product article book song track artist recipe sku asin isbn iid",
    "rating": "rating score stars",
}
_TYPICAL_HEADERS = [
    word + suffix
    for words in _HEADER_WORDS.values()
    for word in words.split()
    for suffix in ("", "id", "_id")
]
# An array of interactions has a user, an item, and at most a rating and a timestamp.
_MAX_ROW_ARRAY_COLUMNS = 4

_MOVIELENS = "movielens-small"
_MOVIELENS_MIN_RATING_COUNT = 10
_MOVIELENS_CREDIT = "from GroupLens, by Harper and Konstan 2015. Terms: non-commercial use only"
_SAMPLE_USER_COUNT, _SAMPLE_ITEM_COUNT = 200, 400


@dataclass(frozen=True, eq=False)
class Interactions:
    """The interests that a simulation hides from the policy.

    Attributes:
        matrix: [users, items], dense or sparse; non-zero where the user is interested in the item.
        users: the id of each row, or empty.
        items: the id of each column, or empty.
        name: the name of the source, for messages.
    """

    matrix: Any
    users: Sequence[str] = ()
    items: Sequence[str] = ()
    name: str = "data"


def read_interactions(
    source: Any,
    user_column: str | None = None,
    item_column: str | None = None,
    rating_column: str | None = None,
    min_rating: float | None = None,
    progress: Any = False,
    encoding: str | None = None,
) -> Interactions:
    """Read users' interests.

    Args:
        source: "sample" or "movielens-small"; a table with one row per (user, item), as a path, a
            DataFrame, a list of dicts or an array; or a [users, items] matrix. Unless a column is
            named, a numeric array is a matrix if it is sparse, is binary or has over four columns.
        user_column: a header or a position from 1. By default it is inferred from the headers; a
            table without headers has the user, the item and the rating first.
        item_column: as `user_column`.
        rating_column: as `user_column`; read only with `min_rating`.
        min_rating: the lowest rating that is an interest. By default every row of a table is one,
            and every positive entry of a matrix.
        progress: a progress bar for a download.
        encoding: the encoding of a text file, or None to detect it.

    Returns:
        The interests, with ids in order of first appearance.
    """
    data_set = source if isinstance(source, str) and not os.path.isfile(source) else None
    if data_set == "sample":
        return make_sample_interactions()
    if data_set == _MOVIELENS:
        logger.warning(f"{_MOVIELENS}: {_MOVIELENS_CREDIT}.")
        source = locate_files(_MOVIELENS, get_sources(_MOVIELENS), progress) / "ratings.csv"
    named_headers = [str(name) for name in (user_column, item_column, rating_column) if name]
    if not named_headers and _is_matrix(source):
        return _convert_matrix(source, min_rating)

    opened = open_table(source, named_headers or _TYPICAL_HEADERS, encoding)
    table = opened.table
    user = _select_column(opened, "user", user_column)
    item = _select_column(opened, "item", item_column)
    if user is item:
        raise TagjaxError(
            f"{user.header!r} cannot be both the user and the item. Name two columns."
        )
    rows = _select_complete_rows(opened, user, item)
    if data_set == _MOVIELENS:
        item_codes, _ = dictionary_encode(item.text)
        rows = rows[np.bincount(item_codes)[item_codes[rows]] >= _MOVIELENS_MIN_RATING_COUNT]
    user_indices, user_ids = _encode_ids(user, rows)
    item_indices, item_ids = _encode_ids(item, rows)
    is_interest = np.ones(len(rows), bool)
    if min_rating is not None:
        ratings = opened.parse_column(_select_column(opened, "rating", rating_column), rows)
        is_interest = ratings >= min_rating
    if not is_interest.any():
        raise TagjaxError(f"{table.source} has no interests. Check the columns and --min-rating.")
    coordinates = user_indices[is_interest], item_indices[is_interest]
    shape = len(user_ids), len(item_ids)
    matrix = sparse.csr_array((is_interest[is_interest], coordinates), shape)
    logger.warning(f"Read {table.source}: users from {user.header}; items from {item.header}.")
    name = _MOVIELENS if data_set == _MOVIELENS else table.source
    return Interactions(matrix, user_ids, item_ids, name)


def read_item_ids(records: Sequence[Mapping[str, Any]]) -> list[str]:
    """Read the ids of a catalogue.

    Args:
        records: one dict per item, with a key "id", or else one such as "item" or "product_id".

    Returns:
        The id of each record.
    """
    keys_by_rank: dict[int, list[str]] = {}
    for key in records[0]:
        rank = -1 if str(key).lower() == "id" else _rank_header("item", str(key))
        if rank is not None:
            keys_by_rank.setdefault(rank, []).append(key)
    keys = keys_by_rank[min(keys_by_rank)] if keys_by_rank else []
    if len(keys) != 1:
        raise TagjaxError(f"Each item needs an 'id' key, but the keys are {list(records[0])}.")
    for position, record in enumerate(records, 1):
        if not isinstance(record, Mapping) or record.get(keys[0]) is None:
            raise TagjaxError(f"Item {position} has no value for the key {keys[0]!r}.")
    return [str(record[keys[0]]) for record in records]


def make_sample_interactions() -> Interactions:
    """Generate users who each prefer one cuisine, a few ingredients and the popular recipes."""
    rng = np.random.default_rng(0)
    recipes = sample(_SAMPLE_ITEM_COUNT)
    assert recipes.labels is not None
    cuisine_matches = rng.choice(recipes.label_names, _SAMPLE_USER_COUNT)[:, None] == recipes.labels
    preferred_tags = rng.random((_SAMPLE_USER_COUNT, len(recipes.tag_names))) < 0.03
    item_bias = rng.normal(size=_SAMPLE_ITEM_COUNT)
    user_bias = rng.normal(-3.5, 0.5, (_SAMPLE_USER_COUNT, 1))
    odds = np.exp(2.5 * cuisine_matches + preferred_tags @ recipes.tags.T + item_bias + user_bias)
    matrix = sparse.csr_array(rng.random(odds.shape) < odds / (1 + odds))
    users = [f"diner-{number}" for number in range(1, _SAMPLE_USER_COUNT + 1)]
    return Interactions(matrix, users, list(recipes.ids), "synthetic diners")


def _is_matrix(source: Any) -> bool:
    """Whether `source` is a [users, items] matrix, as opposed to a table of (user, item) rows."""
    if sparse.issparse(source):
        return True
    if not (isinstance(source, list | tuple) or hasattr(source, "__array_namespace__")):
        return False
    try:
        array = np.asarray(source)
    except ValueError:  # ragged rows, which `open_table` reports
        return False
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        return False
    return array.shape[1] > _MAX_ROW_ARRAY_COLUMNS or bool(np.isin(array, (0, 1)).all())


def _convert_matrix(source: Any, min_rating: float | None) -> Interactions:
    """Zero and NaN mean that there is no rating."""
    matrix = sparse.csr_array(source if sparse.issparse(source) else np.asarray(source), copy=True)
    matrix.eliminate_zeros()
    matrix.data = matrix.data > 0 if min_rating is None else matrix.data >= min_rating
    matrix.eliminate_zeros()
    users, items = ([str(index) for index in range(size)] for size in matrix.shape)
    return Interactions(matrix, users, items, "the matrix")


def _select_column(opened: NumericTable, role: str, name: str | None) -> Column:
    if name is not None:
        return find_column(opened.table, str(name), role)
    default_index = list(_HEADER_WORDS).index(role)
    if opened.is_headerless and default_index < len(opened.table.columns):
        return opened.table.columns[default_index]
    return infer_column(opened.table, role, partial(_rank_header, role))


def _rank_header(role: str, header: str) -> int | None:
    """For the role "user": 0 for "user_id", 1 for "user", 2 for "user name", None for "item"."""
    first_word, *other_words = split_header(header) or [""]
    if not {first_word, first_word.removesuffix("id")} & set(_HEADER_WORDS[role].split()):
        return None
    names_an_id = other_words == ["id"] or first_word.endswith("id")
    return 0 if names_an_id else 1 + len(other_words)


def _select_complete_rows(opened: NumericTable, user: Column, item: Column) -> np.ndarray:
    is_complete = (user.filled() & item.filled())[opened.rows]
    if not is_complete.all():
        count = format_count(int((~is_complete).sum()), "row")
        logger.warning(f"{opened.table.source}: skipped {count} with no user or no item.")
    return opened.rows[is_complete]


def _encode_ids(column: Column, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each row's index among the distinct ids, and those ids, as typed but in Unicode NFC."""
    codes, typed_ids = dictionary_encode(column.as_text().take(rows))
    indices, ids = factorize(unicodedata.normalize("NFC", text) for text in typed_ids.to_pylist())
    return indices[codes], ids
