"""The `data` entries of an experiment: reading, cleaning and naming each data set."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from tagjax.data.dataset import Dataset
from tagjax.data.read_options import ReadOptions
from tagjax.datasets import catalog
from tagjax.datasets.resolve import resolve_dataset
from tagjax.errors import TagjaxError, make_unknown_name_error
from tagjax.evaluation.partition import append_test_items
from tagjax.io.cleaning import clean
from tagjax.tagging.encoder_options import EncoderOptions

ENCODER_KEYS = [field.name for field in fields(EncoderOptions)]
_READ_KEYS = [field.name for field in fields(ReadOptions)]
_LIST_KEYS = ["aliases", "stop_tags", "evidence_only"]
_COUNT_KEYS = ["min_tag_count", "min_item_tags"]
_KEYS = ["source", "name", "test", "cold", "inputs", *ENCODER_KEYS]
_KEYS += [*_READ_KEYS, *_LIST_KEYS, *_COUNT_KEYS]
_FIELDS_BY_INPUT = {
    "tags": (),
    "text": ("titles", "texts"),
    "features": ("features",),
    "label": ("labels",),
}


@dataclass(frozen=True, eq=False)
class DataSource:
    """One data set of an experiment.

    Attributes:
        data: the items. Its name is the one that results show.
        cold: whether every tag of a test item is hidden.
        overlap: the counts from `append_test_items`, if there is a test file.
        paths: the files that were read.
        options: the vocabulary, language and embedder.
    """

    data: Dataset
    cold: bool
    overlap: dict[str, int] | None
    paths: list[Path]
    options: EncoderOptions


def load_data_source(entry: Any, base_directory: Path, defaults: Mapping[str, Any]) -> DataSource:
    """Read and clean one entry of an experiment's `data`.

    Args:
        entry: a data set's name, a path or a Dataset; or a table that has one as its "source",
            with the options that docs/experiments.md lists.
        base_directory: the directory against which relative paths are resolved.
        defaults: the values of "cold" and of `ENCODER_KEYS` where the entry has none.

    Returns:
        The data set.
    """
    entry = dict(entry) if isinstance(entry, Mapping) else {"source": entry}
    entry = dict(defaults) | entry
    check_keys(entry, _KEYS, "data key")
    if "source" not in entry:
        raise TagjaxError('A table in data needs a source, as in {source = "items.csv"}.')
    read_options = {key: entry[key] for key in _READ_KEYS if key in entry}
    if "test" in entry and read_options.keys() & {"group_column", "time_column"}:
        raise TagjaxError("test defines the split. Omit group_column and time_column.")
    paths: list[Path] = []

    def resolve_path(source: Any) -> Any:
        if isinstance(source, list):
            return [resolve_path(part) for part in source]
        if isinstance(source, int | float):
            raise TagjaxError(f"A data source must be a name or a path in quotes, not {source!r}.")
        if not isinstance(source, str | os.PathLike):
            return source
        path = base_directory / Path(source).expanduser()
        if source in catalog.names() and not path.is_file():
            return source
        paths.append(path)
        return str(path)

    vocabulary, language, embedder = (entry.get(key) for key in ENCODER_KEYS)
    if isinstance(vocabulary, str | os.PathLike):
        vocabulary = resolve_path(vocabulary)
    if isinstance(embedder, str) and (base_directory / embedder).is_dir():
        embedder = str(base_directory / embedder)
    options = EncoderOptions.resolve(vocabulary, language, embedder)
    read_options["input_schema"] = options.input_schema
    data, overlap = resolve_dataset(resolve_path(entry["source"]), **read_options), None
    if "test" in entry:
        test = resolve_dataset(resolve_path(entry["test"]), **read_options)
        data, overlap = append_test_items(data, test)

    cleaning: dict[str, Any] = {key: get_typed_value(entry, key, 0) for key in _COUNT_KEYS}
    for key in entry.keys() & _LIST_KEYS:
        value = entry[key]
        is_path = isinstance(value, str | os.PathLike)
        cleaning[key] = Path(resolve_path(value)) if is_path else value
    data = options.match_tags(clean(data, **cleaning))
    data = _keep_inputs(data, get_typed_value(entry, "inputs", list(_FIELDS_BY_INPUT)))
    default_name = entry["source"] if isinstance(entry["source"], str) else data.name
    data = replace(data, name=get_typed_value(entry, "name", default_name))
    return DataSource(data, get_typed_value(entry, "cold", False), overlap, paths, options)


def check_keys(table: Mapping[str, Any], known_keys: list[str], kind: str) -> None:
    """Raise a `TagjaxError` that names the first key of `table` that is not in `known_keys`."""
    for key in table:
        if key not in known_keys:
            raise make_unknown_name_error(kind, key, known_keys)


def get_typed_value[T](table: Mapping[str, Any], key: str, default: T) -> T:
    """Return `table[key]` or `default`, raising a `TagjaxError` if their types differ."""
    value = table.get(key, default)
    if type(value) is not type(default):
        raise TagjaxError(f"{key} must be of type {type(default).__name__}, not {value!r}.")
    return value


def _keep_inputs(data: Dataset, inputs: list[str]) -> Dataset:
    check_keys(dict.fromkeys(inputs), list(_FIELDS_BY_INPUT), "input")
    dropped_inputs = _FIELDS_BY_INPUT.keys() - set(inputs)
    dropped: dict[str, Any] = {
        field: None for name in dropped_inputs for field in _FIELDS_BY_INPUT[name]
    }
    return replace(data, **dropped)
