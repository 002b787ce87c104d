"""SKOS vocabularies, in any RDF syntax that rdflib parses. Nothing is ever fetched."""

import json
import logging
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tagjax.data.vocabulary import VocabularyEntry
from tagjax.errors import TagjaxError
from tagjax.io.sources import Source
from tagjax.io.table import pause_garbage_collection
from tagjax.io.vocabulary_columns import log_deprecated_count

_SYNTAX_BY_SUFFIX = {
    **dict.fromkeys((".rdf", ".xml", ".owl", ".rdfs"), "xml"),
    **dict.fromkeys((".jsonld", ".json-ld"), "json-ld"),
    **dict.fromkeys((".nq", ".nquads"), "nquads"),
    **{".ttl": "turtle", ".n3": "n3", ".nt": "nt", ".trig": "trig", ".trix": "trix"},
}
_SYNTAX_BY_START = {
    r"<(?:\?xml|!--|!DOCTYPE rdf|rdf:RDF)": "xml",
    r"(?:@prefix|@base|(?i:prefix)) +[\w.-]*:? *<|<[^<>\s]+> +<[^<>\s]+> +[<\"]": "turtle",
    r'(?s:[\[{].*"@(?:context|id)"\s*:)': "json-ld",
}
_LEADING_COMMENTS = re.compile(r"(?:\s+|#[^\n]*)*+")
_SAMPLE_CHARACTERS = 2**16
# Relative IRIs are resolved against this, and not against the path of the working directory.
_BASE = "http://vocabulary.invalid/"

_SKOS, _SKOS_XL = "http://www.w3.org/2004/02/skos/core#", "http://www.w3.org/2008/05/skos-xl#"
_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_DEPRECATED = "http://www.w3.org/2002/07/owl#deprecated"
_NOTATION, _LITERAL_FORM = f"{_SKOS}notation", f"{_SKOS_XL}literalForm"
# In order of precedence.
_PREFERRED = (
    f"{_SKOS}prefLabel",
    f"{_SKOS_XL}prefLabel",
    "http://www.w3.org/2000/01/rdf-schema#label",
)
_ALTERNATIVE = tuple(f"{ns}{kind}Label" for kind in ("alt", "hidden") for ns in (_SKOS, _SKOS_XL))
_PREDICATES = (_TYPE, _DEPRECATED, _NOTATION, _LITERAL_FORM, *_PREFERRED, *_ALTERNATIVE)

Triples = dict[str, dict[Any, list[Any]]]
"""For each of `_PREDICATES`, the objects of each subject, in the order of the file."""


def detect_syntax(source: Source) -> str | None:
    """Return rdflib's name for the RDF syntax of `source`, or None if it is not RDF."""
    declared = _SYNTAX_BY_SUFFIX.get(source.suffix)
    if declared not in (None, "xml", "turtle"):
        return declared
    # Downloads often have Turtle in a .rdf file, or no extension at all.
    start = _LEADING_COMMENTS.sub("", source.text[:_SAMPLE_CHARACTERS], count=1)
    matches = (syntax for pattern, syntax in _SYNTAX_BY_START.items() if re.match(pattern, start))
    return next(matches, declared)


def read_concepts(source: Source, syntax: str) -> Iterator[VocabularyEntry]:
    """Read each `skos:Concept` that is not marked `owl:deprecated`.

    Args:
        source: the file.
        syntax: the result of `detect_syntax`.

    Yields:
        The entries. A concept without any label is labelled by the last part of its URI.

    Raises:
        TagjaxError: the file is malformed, has no concept, or refers to a remote JSON-LD context.
    """
    triples = _parse_triples(source, syntax)
    concepts = [
        subject for subject, types in triples[_TYPE].items() if f"{_SKOS}Concept" in map(str, types)
    ]
    if not concepts:
        raise TagjaxError(f"{source.name} is RDF, but has no skos:Concept. Name a SKOS vocabulary.")
    deprecated_count = 0
    for concept in concepts:
        if any(str(value).lower() in ("true", "1") for value in triples[_DEPRECATED][concept]):
            deprecated_count += 1
        else:
            yield _build_entry(triples, concept)
    log_deprecated_count(source.name, deprecated_count)


def _build_entry(triples: Triples, concept: Any) -> VocabularyEntry:
    from rdflib import BNode

    uri = str(concept).removeprefix(_BASE)
    labels = _list_labels(triples, concept, _PREFERRED) or [
        ("", re.split("[/#:]", uri.rstrip("/"))[-1])
    ]
    alternatives = [label for _, label in _list_labels(triples, concept, _ALTERNATIVE)]
    notation = next(map(str, triples[_NOTATION][concept]), "")
    # The identifier of a blank node differs on every read.
    entry_id = labels[0][1] if isinstance(concept, BNode) else uri
    return VocabularyEntry(entry_id, labels, alternatives, notation)


def _list_labels(
    triples: Triples, concept: Any, predicates: tuple[str, ...]
) -> list[tuple[str, str]]:
    """Return (language, label) pairs, with "en" before "en-GB" under each predicate."""
    from rdflib import Literal

    labels = []
    for predicate in predicates:
        values = triples[predicate].get(concept, [])
        if predicate.startswith(_SKOS_XL):
            values = [form for value in values for form in triples[_LITERAL_FORM][value]]
        tagged = [(v.language or "", str(v)) for v in values if isinstance(v, Literal)]
        tagged.sort(key=lambda pair: "-" in pair[0])
        labels += [(tag.partition("-")[0].lower(), label) for tag, label in tagged]
    return labels


@pause_garbage_collection()
def _parse_triples(source: Source, syntax: str) -> Triples:
    """Only the required triples are kept: an indexed graph takes far more time and memory."""
    from rdflib import Graph
    from rdflib.store import Store

    triples: Triples = {predicate: defaultdict(list) for predicate in _PREDICATES}

    class Collector(Store):
        context_aware = formula_aware = graph_aware = True

        def add(self, triple: Any, context: Any, quoted: bool = False) -> None:
            subject, predicate, value = triple
            if not quoted and str(predicate) in triples:
                triples[str(predicate)][subject].append(value)

        def add_graph(self, graph: Any) -> None:
            pass

        remove_graph = add_graph

    # XML declares its own encoding.
    content = source.content.lstrip() if syntax in ("xml", "trix") else source.text
    rdflib_logger = logging.getLogger("rdflib")
    level = rdflib_logger.level
    try:
        # rdflib logs a traceback for each invalid date, and uses its own deprecated classes.
        rdflib_logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            if syntax == "json-ld":
                json.loads(content, object_pairs_hook=lambda pairs: _check_context(pairs, source))
            Graph(Collector()).parse(data=content, format=syntax, publicID=_BASE)
    except (TagjaxError, MemoryError):
        raise
    except Exception as error:  # each parser has its own exceptions
        detail = " ".join(str(error).split())[:200]
        raise TagjaxError(f"{source.name} is not valid RDF in {syntax} syntax: {detail}") from None
    finally:
        rdflib_logger.setLevel(level)
    return triples


def _check_context(pairs: list[tuple[str, Any]], source: Source) -> dict[str, Any]:
    """A JSON-LD parser would download a context, or open a file, that is given by reference."""
    references = [value for key, value in pairs if key in ("@context", "@import")]
    while references:
        reference = references.pop()
        if isinstance(reference, list):
            references += reference
        elif isinstance(reference, str):
            raise TagjaxError(
                f"{source.name} refers to the JSON-LD context {reference!r:.200}, which tagjax "
                "does not fetch. Use the vocabulary's Turtle or RDF/XML file."
            )
    return {}
