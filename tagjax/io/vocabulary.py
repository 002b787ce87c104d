"""`read_vocabulary`: from a file, a list or a dict to a `TagVocabulary`."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from numbers import Integral
from typing import TYPE_CHECKING, Any

from tagjax.data.language import normalize_language
from tagjax.data.normalization import normalize_key
from tagjax.data.vocabulary import UNSPECIFIED_LANGUAGE, TagVocabulary, VocabularyEntry
from tagjax.errors import TagjaxError
from tagjax.io.files import MODEL, is_file_of_kind

# The parsers import Arrow, which is slow, so functions import them.
if TYPE_CHECKING:
    from tagjax.io.sources import Source


def read_vocabulary(source: Any) -> TagVocabulary:
    """Read the tags that a model may suggest.

    Args:
        source: the path of a file in one of the formats of docs/vocabulary.md; a list of tags; a
            dict from each id to a label, to a list of labels with the preferred one first, or to a
            dict of those by language; a DataFrame or a list of dicts with the columns of a CSV
            file; or a `TagVocabulary`, which is returned unchanged.

    Returns:
        The vocabulary. Entries with the same id are merged, as are unlabelled tags that differ
        only in letter case.

    Raises:
        TagjaxError: the source is malformed or has no entry.
    """
    if isinstance(source, TagVocabulary):
        return source
    if isinstance(source, str | os.PathLike):
        from tagjax.io.sources import open_sources

        if is_file_of_kind(source, MODEL):
            raise TagjaxError(f"{source} is a model file. Name a file that lists the allowed tags.")
        name = str(source)
        entries = (entry for file in open_sources(source) for entry in _read_file(file))
    else:
        name = "The vocabulary"
        entries = (entry for entry in _convert_value(source, name))
    vocabulary = TagVocabulary.from_entries(_clean_entries(entries))
    if not len(vocabulary):
        raise TagjaxError(f"{name} has no tags. List the allowed tags, one on each line.")
    return vocabulary


def _read_file(source: "Source") -> Iterable[VocabularyEntry]:
    from tagjax.io import skos, vocabulary_rows
    from tagjax.io.formats import workbook
    from tagjax.io.vocabulary_columns import convert_rows

    if source.directory is not None:
        raise TagjaxError(f"{source.name} is a directory. Name the vocabulary file in it.")
    if workbook.detect_format(source):
        return convert_rows(workbook.read_rows(source), source.name, "row")
    syntax = skos.detect_syntax(source)
    if syntax is not None:
        return skos.read_concepts(source, syntax)
    if source.suffix == ".json":
        try:
            return _convert_value(json.loads(source.text), source.name)
        except (json.JSONDecodeError, RecursionError) as error:
            raise TagjaxError(f"{source.name} is not valid JSON: {error}.") from None
    return convert_rows(vocabulary_rows.parse_rows(source), source.name, "line")


def _convert_value(value: Any, name: str) -> Iterable[VocabularyEntry]:
    """Convert a Python or JSON value."""
    from tagjax.io.vocabulary_columns import convert_records

    if isinstance(value, Mapping):
        return [_convert_labels(entry_id, labels, name) for entry_id, labels in value.items()]
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise TagjaxError(f"{name} must be a path, a list of tags or a dict, not {value!r:.60}.")
    if "DataFrame" in type(value).__name__:
        frame: Any = value
        columns = {header: list(frame[header]) for header in frame.columns}
        value = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    elements = sorted(value, key=str) if isinstance(value, Set) else list(value)
    if elements and all(isinstance(element, Mapping) for element in elements):
        return convert_records(elements, name)
    return [VocabularyEntry(_convert_string(element, name)) for element in elements]


def _convert_labels(entry_id: Any, labels: Any, name: str) -> VocabularyEntry:
    if isinstance(labels, Mapping):
        by_language = [(normalize_language(str(code)), value) for code, value in labels.items()]
    else:
        by_language = [(UNSPECIFIED_LANGUAGE, labels)]
    pairs = []
    for language, value in by_language:
        for label in value if isinstance(value, list | tuple) else [value]:
            if not isinstance(label, str | None):
                raise TagjaxError(
                    f"{name}: the label of {entry_id!r} must be a string, not {label!r:.60}."
                )
            pairs.append((language, label or ""))
    return VocabularyEntry(_convert_string(entry_id, name), pairs)


def _convert_string(value: Any, name: str) -> str:
    if not isinstance(value, str | Integral):
        raise TagjaxError(f"{name}: each tag must be a string, not {value!r:.60}.")
    return str(value)


def _clean_entries(entries: Iterable[VocabularyEntry]) -> Iterator[VocabularyEntry]:
    """Spell ids and labels as the reader of data does, so that they match."""
    from tagjax.io.detect.spellings import clean_spelling

    def clean_label(label: str) -> str:
        return " ".join(clean_spelling(label).split())

    first_spellings: dict[str, str] = {}
    for entry in entries:
        entry_id = clean_spelling(entry.id)
        labels = [(language, clean_label(label)) for language, label in entry.labels if label]
        # Labelled ids, such as DBpedia's URIs, may differ only in case.
        if not labels or labels[0][1] == entry_id:
            entry_id = first_spellings.setdefault(normalize_key(entry_id), entry_id)
        if entry_id:
            alternatives = list(map(clean_label, entry.alternative_labels))
            yield VocabularyEntry(entry_id, labels, alternatives, entry.notation.strip())
