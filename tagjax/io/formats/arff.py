"""ARFF, as MEKA, Mulan and Weka write it. Label attributes are tags, and the rest are features."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from scipy import sparse

from tagjax.data.normalization import normalize_key
from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError
from tagjax.io.detect.headers import rank_header
from tagjax.io.detect.one_hot import FALSE_CELL, TRUE_CELL
from tagjax.io.formats import documents
from tagjax.io.formats.arff_parser import NOMINAL, NUMERIC, STRING, Attribute, Relation, parse_arff
from tagjax.io.formats.feature_tables import build_feature_column, build_tag_column
from tagjax.io.sources import Source
from tagjax.io.table import TEXT, Column, Table, build_column_from_values, format_cell

_MEKA_LABEL_COUNT = re.compile(r"(?<![\w-])-C\s*(-?[0-9]{1,9})")
_PLAIN_HEADERS = {"id", "title", "text", "tags", "features"}
_LABEL_NAME = re.compile(r"(?i)(tag|label|class)[_.\-\d]")
_SPLIT_SUFFIX = re.compile(r"(?i)[-_](train|test|tra|tst)\d*$")


def detect_format(source: Source) -> bool:
    """Return whether the name ends in .arff, or @relation follows any comments."""
    lines = (line for line in documents.get_sample_lines(source) if line.strip()[0] != "%")
    return source.suffix == ".arff" or bool(re.match(r"(?i)\s*@relation\s", next(lines, "")))


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Parse the rows, whose ids are their positions. See `Format.read_table`.

    An attribute that an option names becomes a column of its own, and is then not a feature.
    """
    relation = parse_arff(source.text, source.name)
    # A model's schema lists the plain headers, and a bag of words may have the word "text" too.
    named_keys = set(named_headers) - _PLAIN_HEADERS
    named_keys |= {normalize_key(name) for names in options.columns().values() for name in names}
    named = [
        index
        for index, attribute in enumerate(relation.attributes)
        if normalize_key(attribute.name) in named_keys
    ]
    columns = [_build_attribute_column(relation, i, relation.attributes[i].name) for i in named]
    labels = [] if options.tags_column else _find_label_indices(source, relation, named)
    if labels:
        columns.append(_build_label_column(relation, labels))
    others = sorted(set(range(len(relation.attributes))) - {*labels, *named})
    for index in others:
        attribute = relation.attributes[index]
        role = _get_role(attribute, [column.header for column in columns])
        if role:
            columns.append(_build_attribute_column(relation, index, role))
    features = _collect_features(relation, [i for i in others if _is_feature(relation, i)])
    if features.shape[1]:
        columns.append(build_feature_column(source.name, features))
    return Table(
        source.name,
        "ARFF",
        columns,
        source.encoding,
        lambda row: f"line {relation.line_numbers[row]}",
        keeps_blank_rows=True,
        has_plain_headers=True,
    )


def _find_label_indices(source: Source, relation: Relation, named: Sequence[int]) -> list[int]:
    """Use MEKA's -C, Mulan's XML file, a common prefix such as TAG_, or Weka's class attribute."""
    attributes, count = relation.attributes, len(relation.attributes)
    meka = _MEKA_LABEL_COUNT.search(relation.name)
    if meka and 0 < abs(int(meka[1])) <= count:
        label_count = int(meka[1])
        return list(range(count)[:label_count] if label_count > 0 else range(count)[label_count:])
    mulan_labels = _read_mulan_labels(source)
    listed = [i for i, attribute in enumerate(attributes) if attribute.name in mulan_labels]
    prefixed = [i for i, a in enumerate(attributes) if _LABEL_NAME.match(a.name) and _is_binary(a)]
    if listed or len(prefixed) > 1:
        return listed or prefixed
    has_class = attributes[-1].kind == NOMINAL and not _is_binary(attributes[-1])
    if has_class or (attributes[-1].kind == NOMINAL and "class" in attributes[-1].name.lower()):
        return [count - 1]
    if any(_is_binary(attributes[index]) for index in named):
        return []  # a model's schema names the labels
    raise TagjaxError(
        f"{source.name} does not say which attributes are labels. Put Mulan's XML file beside it, "
        "add MEKA's '-C N' to the @relation name (the first N; negative for the last N), or name "
        "each label with --tags-column."
    )


def _read_mulan_labels(source: Source) -> set[str]:
    path = Path(source.name).expanduser()
    stem = re.sub(r"(?i)\.arff(\.\w+)?$", "", path.name)
    for candidate in (stem, _SPLIT_SUFFIX.sub("", stem)):
        xml_path = path.with_name(f"{candidate}.xml")
        if xml_path.is_file():
            try:
                labels = ElementTree.parse(xml_path).iterfind(".//{*}label")
            except ElementTree.ParseError as error:
                raise TagjaxError(f"{xml_path} is not valid XML ({error}).") from error
            return {label.get("name", "") for label in labels}
    return set()


def _is_binary(attribute: Attribute) -> bool:
    values = attribute.values if attribute.kind == NOMINAL else []
    return (
        len(values) <= 2
        and any(map(_is_true, values))
        and all(_is_true(value) or value == "-1" or re.match(FALSE_CELL, value) for value in values)
    )


def _is_true(value: str) -> bool:
    return bool(re.match(TRUE_CELL, value))


def _build_label_column(relation: Relation, labels: list[int]) -> Column:
    """A binary label's tag is its name, a class's is its value, and any other's is name=value."""
    cells = relation.cells[:, labels].tocsc()
    tag_names: list[str] = []
    indicators = []
    for position, index in enumerate(labels):
        attribute = relation.attributes[index]
        codes = cells[:, [position]].toarray()[:, 0]
        if attribute.kind == NUMERIC:
            tagged_rows = {attribute.name: codes > 0}
        elif _is_binary(attribute) and len(labels) > 1:
            true_codes = np.flatnonzero(list(map(_is_true, attribute.values)))
            tagged_rows = {attribute.name: np.isin(codes, true_codes)}
        else:
            prefix = f"{attribute.name}=" if len(labels) > 1 else ""
            tagged_rows = {prefix + value: codes == i for i, value in enumerate(attribute.values)}
        tag_names += tagged_rows
        indicators += [sparse.csc_array(mask[:, None]) for mask in tagged_rows.values()]
    return build_tag_column(sparse.hstack(indicators, "csr"), pa.array(tag_names, TEXT))


def _build_attribute_column(relation: Relation, index: int, header: str) -> Column:
    attribute, codes = relation.attributes[index], relation.cells[:, [index]].toarray()[:, 0]
    if attribute.kind == NUMERIC:
        return build_column_from_values(header, list(map(format_cell, codes.tolist())))
    values = ["" if np.isnan(code) else attribute.values[int(code)] for code in codes.tolist()]
    return build_column_from_values(header, values)


def _get_role(attribute: Attribute, used_headers: Collection[str]) -> str | None:
    """Return the role of an attribute that is not a feature. Strings are text by default."""
    if attribute.kind != STRING:
        return "id" if _is_id(attribute) and "id" not in used_headers else None
    roles = (role for role in ("id", "title") if rank_header(role, attribute.name) is not None)
    return next((role for role in roles if role not in used_headers), "text")


def _is_id(attribute: Attribute) -> bool:
    # In a bag of words, "id" is a word like any other.
    return attribute.name.lower() == "id" and len(attribute.values) > 2


def _is_feature(relation: Relation, index: int) -> bool:
    return relation.attributes[index].kind != STRING and not _is_id(relation.attributes[index])


def _collect_features(relation: Relation, indices: list[int]) -> sparse.csr_array:
    """One-hot encode nominal attributes with over two values, and impute "?" by the mean."""
    cells, attributes = relation.cells, relation.attributes
    scalar_indices = [index for index in indices if len(attributes[index].values) <= 2]
    scalars = cells[:, scalar_indices]
    is_missing = np.isnan(scalars.data)
    if is_missing.any():
        scalars.data[is_missing] = 0
        missing_counts = np.bincount(scalars.indices[is_missing], minlength=scalars.shape[1])
        means = scalars.sum(axis=0) / np.maximum(scalars.shape[0] - missing_counts, 1)
        scalars.data[is_missing] = means[scalars.indices[is_missing]]
    blocks = [scalars]
    for index in sorted(set(indices) - set(scalar_indices)):
        codes = cells[:, [index]].toarray()[:, 0]
        rows = np.flatnonzero(~np.isnan(codes))
        entries = (np.ones(len(rows)), (rows, codes[rows].astype(int)))
        blocks.append(sparse.csr_array(entries, (len(codes), len(attributes[index].values))))
    with np.errstate(over="ignore"):  # the reader refuses an infinite feature, with its line
        return sparse.hstack(blocks, "csr").astype(np.float32)
