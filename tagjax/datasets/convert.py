"""`convert`: any readable data, written as JSON Lines in the plain form."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tagjax.data.dataset import Dataset
from tagjax.datasets.resolve import resolve_dataset
from tagjax.errors import format_count, logger
from tagjax.io.files import FilePath, OutputKind, atomic_write, check_output_path

# Only a file that starts as this module writes it is replaced, and not a user's own JSON Lines.
PLAIN_FORM = OutputKind(
    "converted items",
    signature=rb'\{"id": "(?:[^"\\]|\\.)*", "(title|text|label|tags)": ',
    suffixes=(".jsonl", ".ndjson"),
)

# JSON allows these unescaped, but `str.splitlines` ends a line at them and terminals act on some.
_ESCAPES = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}


def convert(data: Any, output: FilePath, **options: Any) -> Dataset:
    """Write the items of `data`, as they are read, to a JSON Lines file in the plain form.

    Args:
        data: a Dataset, a data set's name, or any source or list of sources that `read` takes.
        output: the path to write, ending in .jsonl or .ndjson, or "-" for standard output.
        **options: as for `tagjax.read`.

    Returns:
        The items that were written.
    """
    sources = data if isinstance(data, list | tuple) else [data]
    inputs = [source for source in sources if isinstance(source, str | os.PathLike)]
    check_output_path(output, inputs, PLAIN_FORM)
    dataset = resolve_dataset(data, **options)
    write_plain_form(dataset, output, inputs)
    return dataset


def write_plain_form(data: Dataset, output: FilePath, inputs: Iterable[FilePath]) -> None:
    """Write one JSON object per item, with `id`, `tags` and each other field that it has.

    Args:
        data: the items.
        output: as for `convert`.
        inputs: the files that `data` came from, which are never replaced.
    """
    with atomic_write(output, inputs, PLAIN_FORM) as file:
        file.writelines(f"{line}\n".encode() for line in _format_lines(data))


def _format_lines(data: Dataset) -> Iterator[str]:
    fields = {"title": data.titles, "text": data.texts, "label": data.labels}
    encoder = json.JSONEncoder(ensure_ascii=False)
    for row, item_id in enumerate(_make_ids_unique(data.ids)):
        record: dict[str, Any] = {"id": item_id}
        for key, values in fields.items():
            if values is not None and values[row]:
                record[key] = values[row]
        record["tags"] = data.get_tags(row)
        if data.features is not None and np.isfinite(data.features[row]).all():
            # By way of str, a float32 is written as 0.1 and not as 0.10000000149011612.
            record["features"] = list(map(float, data.features[row].astype(str)))
        line = encoder.encode(record)
        yield line if line.isprintable() else line.translate(_ESCAPES)


def _make_ids_unique(ids: np.ndarray) -> list[str]:
    """Append the position to each repeated id: read again, lines with one id would be one item."""
    all_ids = set(ids)
    unique_ids = list(ids)
    seen_ids = set()
    for index, item_id in enumerate(ids):
        if item_id in seen_ids:
            while unique_ids[index] in all_ids:
                unique_ids[index] += f"#{index + 1}"
        seen_ids.add(item_id)
    if len(all_ids) < len(ids):
        count = format_count(len(ids) - len(all_ids), "repeated id")
        logger.warning(f"Appended '#' and the item's position to {count}.")
    return unique_ids
