"""An Annif corpus directory: NAME.txt with its subjects in NAME.tsv or NAME.key, or NAME.json."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError
from tagjax.io.edit_plan import EditPlan, replace_spans
from tagjax.io.formats import documents
from tagjax.io.formats.documents import TagGroup
from tagjax.io.sources import Source
from tagjax.io.table import Table

_SUBJECT_SUFFIXES = (".tsv", ".key")
_DOCUMENT_KEYS = {"document_id", "text", "metadata", "subjects"}
_SUBJECT_URI = re.compile(r"\s*<([^<>\s]+)>")


class _Document(NamedTuple):
    """The relative paths of a document, and of its subject file if it has one."""

    path: str
    subject_path: str | None


def detect_format(source: Source) -> bool:
    """Return whether a directory has a text with a subject file, or holds only documents."""
    members = _list_documents(source)
    has_subjects = any(document.subject_path for document in members)
    return has_subjects or 0 < len(members) == len(source.member_paths)


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Parse the documents, whose ids are their names without suffix. See `Format.read_table`."""
    members = _list_documents(source)
    return documents.build_document_table(
        source,
        "Annif corpus",
        [_read_document(source, document) for document in members],
        format_row_location=lambda row: members[row].path,
        layout=members,
        can_store_tag=lambda tag: documents.is_single_line(tag) and not tag.startswith("<"),
    )


def edit_table(source: Source, table: Table, plan: EditPlan) -> Mapping[str, bytes]:
    """Edit subject files, and create one for a text that has none. See `EditableFormat`."""
    edited = {}
    for row, entries in documents.get_list_edits(source, table, plan).items():
        path, subject_path = table.layout[row]
        if path.endswith(".json"):
            raise TagjaxError(
                f"{source.name}: the JSON document {path} cannot be edited as part of a directory. "
                "Name that file itself, or join the documents into one JSON Lines file."
            )
        subjects = source.open_member(subject_path) if subject_path else Source(path, b"", "utf-8")
        text = documents.get_editable_text(subjects)
        newline = documents.detect_newline(text)
        groups = _locate_subjects(text)
        text = replace_spans(text, documents.edit_tag_groups(groups, entries, _encode_subject))
        for tag in documents.select_added_tags(entries):
            text += ("" if text[-1:] in "\r\n" else newline) + _encode_subject(tag) + newline
        subject_path = subject_path or f"{path.removesuffix('.txt')}.tsv"
        edited[subject_path] = documents.encode_member(subjects, text)
    return edited


def _list_documents(source: Source) -> list[_Document]:
    paths = {path for path in source.member_paths if "/" not in path}
    members = []
    for path in sorted(paths):
        if path.endswith(".txt"):
            subject_paths = (path.removesuffix(".txt") + suffix for suffix in _SUBJECT_SUFFIXES)
            members.append(_Document(path, next((p for p in subject_paths if p in paths), None)))
        elif path.endswith(".json"):
            members.append(_Document(path, None))
    return members


def _read_document(source: Source, document: _Document) -> dict[str, Any]:
    member, name = source.open_member(document.path), PurePosixPath(document.path).stem
    if document.path.endswith(".json"):
        return _read_json_document(member, name)
    text = source.open_member(document.subject_path).text if document.subject_path else ""
    lines = [text[slice(*group.spans[0])] for group in _locate_subjects(text)]
    return {"id": name, "text": member.text, "tags": list(map(_decode_subject, lines))}


def _read_json_document(member: Source, name: str) -> dict[str, Any]:
    try:
        document = json.loads(member.text)
        if not document or not _DOCUMENT_KEYS.issuperset(document):
            raise ValueError(f"its keys must be among {', '.join(sorted(_DOCUMENT_KEYS))}")
        subjects = document.get("subjects") or []
        return {
            "id": document.get("document_id") or name,
            "title": (document.get("metadata") or {}).get("title"),
            "text": document.get("text"),
            "tags": [subject.get("uri") or subject.get("label") for subject in subjects],
        }
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise TagjaxError(
            f"{member.name} is not an Annif document ({error}). To read other JSON files, name "
            "them instead of their directory."
        ) from error


def _locate_subjects(text: str) -> list[TagGroup]:
    """A renamed subject replaces its whole line, since the label beside the URI is the old one."""
    lines = (line for line in documents.iterate_lines(text) if line[1].strip())
    return [TagGroup([line.span(1)], line.span()) for line in lines]


def _decode_subject(line: str) -> str:
    uri = _SUBJECT_URI.match(line)
    return uri[1] if uri else line.strip().split("\t")[0]


def _encode_subject(tag: str) -> str:
    return f"<{tag}>" if re.fullmatch(r"(https?|urn):[^<>\s]+", tag) else tag
