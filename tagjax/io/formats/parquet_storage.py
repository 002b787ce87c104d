"""Reading and writing Parquet so that the way in which each column is stored survives."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tagjax.errors import TagjaxError
from tagjax.io.sources import Source

_ARROW_SCHEMA_KEY = b"ARROW:schema"
_WRITER_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4", "LZ4_HADOOP": "LZ4", "UNKNOWN": "LZ4"}


def read_columns(content: bytes) -> pa.Table:
    """Read all columns of a Parquet file.

    An INT96 timestamp outside the years 1677 to 2262 overflows Arrow's nanoseconds, so a column
    that has one is read in microseconds.

    Args:
        content: the bytes of the file.

    Returns:
        The columns, with their Arrow types.
    """
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(content))
    table = file.read()
    if not any(leaf.physical_type == "INT96" for leaf in _list_leaves(file.metadata)):
        return table
    coarse_table = ParquetFile(pa.BufferReader(content), coerce_int96_timestamp_unit="us").read()
    for index, field in enumerate(coarse_table.schema):
        if field.type != table.field(index).type and _overflows(coarse_table[index], table[index]):
            table = table.set_column(index, field, coarse_table[index])
    return table


def write_columns(
    table: pa.Table, group_ends: Sequence[int], source: Source, metadata: Any
) -> bytes:
    """Write a table with the storage settings of the file that it came from.

    Args:
        table: the edited columns.
        group_ends: the row at which each row group ends.
        source: the original file.
        metadata: its `pyarrow.parquet.FileMetaData`.

    Returns:
        The bytes of the new file.

    Raises:
        TagjaxError: if a column cannot be stored as it was.
    """
    from pyarrow.parquet import ParquetWriter, read_metadata

    leaves, key_values = _list_leaves(metadata), metadata.metadata or {}
    settings = {
        "version": metadata.format_version,
        "store_schema": _ARROW_SCHEMA_KEY in key_values,
        "use_deprecated_int96_timestamps": any(leaf.physical_type == "INT96" for leaf in leaves),
        "use_compliant_nested_type": not any(".list.item" in leaf.path for leaf in leaves),
        "store_decimal_as_integer": any(
            leaf.logical_type.type == "DECIMAL" and "INT" in leaf.physical_type for leaf in leaves
        ),
        "write_time_adjusted_to_utc": any(
            str(leaf.logical_type).startswith("Time(isAdjustedToUTC=true") for leaf in leaves
        ),
    }
    if settings["version"] == "1.0":  # many writers claim 1.0 and use the later logical types
        settings["version"] = "2.6"
    # Codecs are set by leaf path, and the writer may spell a list's path in another way.
    ParquetWriter(probe := pa.BufferOutputStream(), table.schema, **settings).close()
    paths = [leaf.path for leaf in _list_leaves(read_metadata(pa.BufferReader(probe.getvalue())))]
    codecs = [metadata.row_group(0).column(index).compression for index in range(len(leaves))]
    codecs = [_WRITER_CODECS.get(codec, codec) for codec in codecs]
    compression = dict(zip(paths, codecs + codecs[-1:] * len(paths), strict=False))
    output = pa.BufferOutputStream()
    with ParquetWriter(output, table.schema, compression=compression, **settings) as writer:
        for start, end in zip([0, *group_ends], group_ends, strict=False):
            if end > start:
                writer.write_table(table[start:end], row_group_size=end - start)
        writer.add_key_value_metadata(
            {key: value for key, value in key_values.items() if key != _ARROW_SCHEMA_KEY}
        )
    content = output.getvalue().to_pybytes()
    _check_storage(content, table, source)
    return content


def _check_storage(content: bytes, table: pa.Table, source: Source) -> None:
    """Each column whose Arrow type the edit kept must keep its physical type and its precision."""
    from pyarrow.parquet import ParquetFile

    old_file, new_file = (ParquetFile(pa.BufferReader(data)) for data in (source.content, content))
    old_schema, new_schema = old_file.schema_arrow, new_file.schema_arrow
    changed = [
        old.name
        for old, new, edited in zip(old_schema, new_schema, table.schema, strict=False)
        if old.type == edited.type != new.type
    ]
    for old, new in zip(_list_leaves(old_file), _list_leaves(new_file), strict=False):
        if (old.physical_type == "INT96") != (new.physical_type == "INT96"):
            changed.append(old.path)
    for old, edited in zip(old_schema, table.schema, strict=False):
        is_coarsened = pa.types.is_timestamp(old.type) and old.type != edited.type
        if is_coarsened and _loses_nanoseconds(table[old.name], old_file.read([old.name])[0]):
            changed.append(old.name)
    if changed:
        raise TagjaxError(
            f"{source.name}: the column {changed[0]!r} cannot be written with its type and "
            "precision, so no copy was made. Export the file again with Arrow's types."
        )


def _overflows(microseconds: pa.ChunkedArray, nanoseconds: pa.ChunkedArray) -> bool:
    try:
        microseconds.cast(nanoseconds.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return True
    return False


def _loses_nanoseconds(microseconds: pa.ChunkedArray, nanoseconds: pa.ChunkedArray) -> bool:
    """The overflow is modulo 2^64, so an exact value wraps to the same integer in both units."""
    wrapped = pc.multiply(microseconds.cast(pa.int64()).drop_null(), 1000)
    return not pc.all(pc.is_in(wrapped, nanoseconds.cast(pa.int64())), min_count=0).as_py()


def _list_leaves(file: Any) -> list[Any]:
    return [file.schema.column(index) for index in range(len(file.schema))]
