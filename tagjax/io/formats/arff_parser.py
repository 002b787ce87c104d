"""The syntax of ARFF, dense and sparse. SciPy's reader has neither sparse rows nor strings."""

import re
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagjax.errors import TagjaxError, format_count

NUMERIC, NOMINAL, STRING = "numeric", "nominal", "string"

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_VALUE = re.compile(rf"(?:^|,)\s*+({_QUOTED}|[^,]*)")
_SPARSE_ENTRY = re.compile(rf"(?:^|,)\s*+([0-9]+)\s++({_QUOTED}|[^,]+)|(\S)")
_INSTANCE_WEIGHT = re.compile(r",\s*+\{[0-9.]+\}$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_TYPES = dict.fromkeys(("numeric", "real", "integer"), NUMERIC) | {"string": STRING, "date": STRING}
_BINARY_VALUES = ["0", "1"]


class Attribute(NamedTuple):
    """One column of an ARFF file.

    Attributes:
        name: without quotes.
        kind: NUMERIC, NOMINAL or STRING. A date is a STRING.
        values: a NOMINAL attribute's declared values, or a STRING attribute's values as they
            occur, after an initial "".
    """

    name: str
    kind: str
    values: list[str]


class Relation(NamedTuple):
    """The content of an ARFF file with R rows and A attributes.

    Attributes:
        name: the relation's name, in which MEKA states the number of labels.
        attributes: the A attributes.
        cells: float64[R, A]: a number, or an index into the attribute's values; NaN for "?".
        line_numbers: each row's line, counted from 1.
    """

    name: str
    attributes: list[Attribute]
    cells: sparse.csr_array
    line_numbers: list[int]


def parse_arff(text: str, source_name: str) -> Relation:
    """Parse an ARFF file.

    Args:
        text: its content.
        source_name: its name, for messages.

    Raises:
        TagjaxError: if it is malformed. The message names the line.
    """
    lines = _iterate_lines(text)
    name = ""
    attributes: list[Attribute] = []
    for line_number, line in lines:
        if line.lower().startswith("@data") and attributes:
            break
        if line.lower().startswith("@relation"):
            name = _unquote(line[len("@relation") :])
        else:
            with _report_line(source_name, line_number):
                attributes.append(_parse_attribute(line))
    rows = dict(lines)
    if not rows:
        raise TagjaxError(f"{source_name} has no items: no row follows an @data line.")
    cells = _parse_numeric_rows(list(rows.values()), attributes)
    if cells is None:
        cells = _parse_rows(rows, attributes, source_name)
    cells.eliminate_zeros()
    return Relation(name, attributes, cells, list(rows))


@contextmanager
def _report_line(source_name: str, line_number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise TagjaxError(f"{source_name}, line {line_number}: {error}.") from error


def _parse_numeric_rows(rows: list[str], attributes: list[Attribute]) -> sparse.csr_array | None:
    """Convert the usual file, of plain numbers, at once. Return None if it needs `_parse_rows`."""
    # The nominal values 0 and 1 equal their indices, so they are converted as numbers.
    is_binary = np.array([attribute.values == _BINARY_VALUES for attribute in attributes])
    if not (is_binary | [attribute.kind == NUMERIC for attribute in attributes]).all():
        return None
    lengths = np.array([row.count(",") + 1 for row in rows])
    is_sparse = all(row[0] + row[-1] == "{}" for row in rows)
    try:
        if is_sparse:
            content = " ".join(row[1:-1] for row in rows).replace(",", " ")
            indices, values = np.fromstring(content, sep=" ").reshape(lengths.sum(), 2).T
        elif (lengths == len(attributes)).all():
            values = np.fromstring(",".join(rows), sep=",").reshape(lengths.sum())
            indices = np.tile(np.arange(len(attributes), dtype=np.int32), len(rows))
        else:
            return None
    except ValueError:
        return None
    if not ((indices >= 0) & (indices < len(attributes)) & (indices == np.floor(indices))).all():
        return None
    indices = indices.astype(np.int32)
    if (is_binary[indices] & (values != 0) & (values != 1)).any():
        return None
    entries = (np.ascontiguousarray(values), indices, np.concatenate([[0], np.cumsum(lengths)]))
    return sparse.csr_array(entries, shape=(len(rows), len(attributes)))


def _parse_rows(
    rows: dict[int, str], attributes: list[Attribute], source_name: str
) -> sparse.csr_array:
    codes = [{value: code for code, value in enumerate(a.values)} for a in attributes]
    indices, values, offsets = array("q"), array("d"), [0]
    for line_number, row in rows.items():
        with _report_line(source_name, line_number):
            for index, token in _split_row(_INSTANCE_WEIGHT.sub("", row), len(attributes)):
                indices.append(index)
                values.append(_convert_cell(token, attributes[index], codes[index]))
        offsets.append(len(indices))
    entries = (np.array(values), np.array(indices), offsets)
    return sparse.csr_array(entries, shape=(len(rows), len(attributes)))


def _split_row(row: str, attribute_count: int) -> list[tuple[int, str]]:
    """Return the attribute index and the text of each value."""
    if not row.startswith("{"):
        tokens = _VALUE.findall(row)
        if len(tokens) != attribute_count:
            value_count = format_count(len(tokens), "value")
            raise ValueError(f"{value_count} where {attribute_count} attributes are declared")
        return list(enumerate(tokens))
    entries = _SPARSE_ENTRY.findall(row[1:-1].strip())
    are_valid = (not other and int(index) < attribute_count for index, _, other in entries)
    if not (row.endswith("}") and all(are_valid)):
        raise ValueError(f"a sparse row is {{index value, ...}}, with index < {attribute_count}")
    return [(int(index), token) for index, token, _ in entries]


def _convert_cell(token: str, attribute: Attribute, codes: dict[str, int]) -> float:
    if token.strip() == "?":
        return np.nan
    value = _unquote(token)
    if attribute.kind == STRING:
        attribute.values.append(value)
        return len(attribute.values) - 1
    try:
        return float(value) if attribute.kind == NUMERIC else codes[value]
    except (ValueError, KeyError):
        raise ValueError(
            f"{value[:40]!r} is invalid for the {attribute.kind} attribute {attribute.name!r}"
        ) from None


def _iterate_lines(text: str) -> Iterator[tuple[int, str]]:
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for line_number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("%"):
            yield line_number, line


def _parse_attribute(line: str) -> Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if not match:
        raise ValueError("expected @attribute NAME TYPE, or @data after the attributes")
    name, declaration = _unquote(match[1]), match[2]
    if declaration.startswith("{") and "}" in declaration:
        tokens = _VALUE.findall(declaration[1 : declaration.rindex("}")])
        return Attribute(name, NOMINAL, list(map(_unquote, tokens)))
    kind = _TYPES.get(re.split(r"[\s%]", declaration)[0].lower())
    if kind is None:
        raise ValueError(f"the type of {name!r} is not numeric, string, date or a {{list}}")
    return Attribute(name, kind, [""] if kind == STRING else [])


def _unquote(token: str) -> str:
    token = token.strip()
    if len(token) < 2 or token[0] not in "'\"" or token[0] != token[-1]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])
