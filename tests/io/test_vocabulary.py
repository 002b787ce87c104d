import gzip
import io
import json
import os
from unittest import mock

import openpyxl
import pandas as pd
import pytest
import rdflib

import tagjax
from tagjax import TagjaxError
from tagjax.data.vocabulary import AMBIGUOUS, NOT_FOUND
from tagjax.io.model_file import ModelFile, write_model_file
from tagjax.io.vocabulary import read_vocabulary

TAGS = ["bread", "Smith, John", "crème brûlée", "c#", "name"]
URIS = ["http://example.org/1", "http://example.org/2"]
TURTLE = """# A comment.
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix xl: <http://www.w3.org/2008/05/skos-xl#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix ex: <http://example.org/> .
ex:scheme a skos:ConceptScheme ; skos:prefLabel "Food"@en .
ex:color a skos:Concept ; skos:prefLabel "colour"@en-GB, "color"@en, "Färbung"@de ;
    skos:altLabel "hue"@en ; skos:hiddenLabel "colr"@en ; skos:notation "1.2" .
ex:old a skos:Concept ; skos:prefLabel "old"@en ; owl:deprecated true .
ex:rye a skos:Concept ; rdfs:label "rye"@en ; owl:deprecated false ;
    xl:prefLabel [ xl:literalForm "Roggen"@de ] .
ex:spelt a skos:Concept .
"""


def describe(vocabulary):
    return {entry_id: vocabulary.list_labels(i) for i, entry_id in enumerate(vocabulary.ids)}


def make_workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", "\n".join(TAGS)),
        ("windows.txt", "\ufeff" + "\r\n".join(TAGS) + "\r\n"),
        ("mac.txt", "\r".join(TAGS)),
        ("legacy.txt", "\n".join(TAGS).encode("cp1252")),
        ("utf16.txt", "\n".join(TAGS).encode("utf-16")),
        ("header.csv", "\n".join(["Tags", *TAGS])),
        ("title.txt", "\n".join(["Our list", "", "Tag", *TAGS])),
        ("typed.txt", "# allowed\n\n" + " \n\n  ".join([*TAGS, "BREAD", "bread"])),
        ("bullets.md", "Use these:\n" + "".join(f"- {tag}\n" for tag in TAGS)),
        ("quoted.csv", "".join(f'"{tag}"\n' for tag in TAGS)),
        ("padded.csv", "".join(f"{tag};;\n" for tag in TAGS) + ";;\n"),
        ("counts.tsv", "".join(f"{tag}\t12\n" for tag in TAGS)),
        ("counts.csv", "tag,count\n" + "".join(f'"{tag}",12\n' for tag in TAGS)),
        ("line.txt", "; ".join(TAGS)),
        ("list.json", json.dumps(TAGS)),
        ("list.txt.gz", gzip.compress("\n".join(TAGS).encode(), mtime=0)),
        ("list.xlsx", make_workbook([[None, tag] for tag in TAGS])),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 16 else "",
)
def test_list_is_read_however_it_is_saved(write, name, content):
    assert describe(read_vocabulary(write(name, content))) == {tag: [tag] for tag in TAGS}


@pytest.mark.parametrize("rows", [["Topic 1", "Topic 2"], ["go", "ai"], ["a\tA", "name\tName"]])
def test_tags_that_resemble_headers_are_kept(write, rows):
    assert len(read_vocabulary(write("v.txt", "\n".join(rows)))) == 2


def test_unbalanced_quotes_in_annif_tsv_are_text(write):
    vocabulary = read_vocabulary(write("v.tsv", 'x:1\t"rye\nx:2\tdisk 5"\n'))
    assert vocabulary.get_names() == ['"rye', 'disk 5"']


def test_list_of_inverted_names_is_not_a_table(write):
    names = ["Smith, John", "Doe, Jane"]
    assert read_vocabulary(write("names.csv", "\n".join(names))).ids == names


@pytest.mark.parametrize(
    "template",
    [
        '<{0}>\tName\t1.1\n{1}\t5" disk, old\n',
        'uri\tlabel\tnotation\n{0}\tName\t1.1\n{1}\t"5"" disk, old"\t\n',
        'Export\n\nKennung\tBegriff\n{0}\tName\t1.1\n{1}\t"5"" disk,\nold"\n',
        '{0},Name,1.1\n{1},"5"" disk, old",\n',
        'sep=;\nExport;;\n\nNotation;URI;Preferred label\n1.1;{0};Name\n;{1};5" disk, old\n;;\n',
        'uri,label,notation\n{0},Name,1.1\nhttp://example.org/old,,\n{1},"5"" disk, old"\n',
    ],
)
def test_table_gives_ids_labels_and_notations(write, template):
    vocabulary = read_vocabulary(write("subjects.tsv", template.format(*URIS)))
    assert describe(vocabulary) == {URIS[0]: ["Name"], URIS[1]: ['5" disk, old']}
    assert vocabulary.notations == {URIS[0]: "1.1"}


@pytest.mark.parametrize(
    "headers",
    [
        ["uri", "label_de", "label_en", "alt_label_en"],
        ["ID", "Name (DE)", "Name (en-GB)", "Synonyms"],
        ["code", "de", "en", "altLabel"],
        ["Concept URI", "skos:prefLabel@de", "skos:prefLabel@en", "skos:altLabel@en"],
    ],
)
def test_headers_name_languages_and_alternative_labels(write, headers):
    rows = [["7", "Brot", "bread", "loaf|roll, white"], ["8", "Hefe", "", ""]]
    records = [dict(zip(headers, row, strict=True)) for row in rows]
    for source in (
        write("subjects.csv", "".join(";".join(row) + "\n" for row in [headers, *rows])),
        write("subjects.xlsx", make_workbook([headers, [7, *rows[0][1:]], rows[1]])),
        records,
        pd.DataFrame(records),
        {7: {"de": "Brot", "EN": ["bread", "loaf", "roll, white"]}, "8": {"de": "Hefe"}},
    ):
        vocabulary = read_vocabulary(source)
        assert describe(vocabulary) == {
            "7": ["Brot", "bread", "loaf", "roll, white"],
            "8": ["Hefe"],
        }
        assert vocabulary.get_names("de") == ["Brot", "Hefe"]
        assert vocabulary.get_names() == ["bread", "Hefe"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # rdflib's serializers
@pytest.mark.parametrize(
    ("syntax", "name"),
    [
        *[("turtle", "v.ttl"), ("turtle", "v.rdf"), ("turtle", "download"), ("xml", "v.rdf")],
        *[("nt", "v.nt"), ("n3", "v.n3"), ("trig", "v.trig"), ("json-ld", "v.json")],
    ],
)
def test_skos_is_read_in_each_syntax(write, caplog, syntax, name):
    content = rdflib.Graph().parse(data=TURTLE).serialize(format=syntax)
    vocabulary = read_vocabulary(write(name, content))
    by_language = zip(vocabulary.get_names("en"), vocabulary.get_names("de"), strict=True)
    assert dict(zip(vocabulary.ids, by_language, strict=True)) == {
        "http://example.org/color": ("color", "Färbung"),
        "http://example.org/rye": ("rye", "Roggen"),
        "http://example.org/spelt": ("spelt", "spelt"),
    }
    assert sorted(vocabulary.alternative_labels["http://example.org/color"]) == [
        *("colour", "colr", "hue")
    ]
    assert vocabulary.notations == {"http://example.org/color": "1.2"}
    assert vocabulary.languages == ["de", "en"]
    assert "skipped 1 deprecated tag" in caplog.text


@pytest.mark.parametrize("shape", ["{}", "[{{}}, [{}]]", '{{"@import": {}}}'])
def test_json_ld_context_reference_is_refused(write, shape):
    context = shape.format(json.dumps(write("context.json", '{"@context": {}}').as_uri()))
    path = write("v.jsonld", f'{{"@context": {context}, "@id": "a"}}')
    with mock.patch("rdflib.Graph.parse") as parse, pytest.raises(TagjaxError, match="not fetch"):
        read_vocabulary(path)
    parse.assert_not_called()


def test_xml_external_entity_is_not_read(write):
    other = write("other.txt", "private")
    content = f"""<?xml version="1.0"?><!DOCTYPE rdf:RDF [<!ENTITY e SYSTEM "{other.as_uri()}">]>
    <rdf:RDF xmlns:rdf="{rdflib.RDF}" xmlns:skos="{rdflib.SKOS}">
    <skos:Concept rdf:about="c1"><skos:prefLabel>rye&e;</skos:prefLabel></skos:Concept></rdf:RDF>"""
    assert describe(read_vocabulary(write("v.rdf", content))) == {"c1": ["rye"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", "\n \n", "has no tags"),
        ("v.csv", "uri,label_en\n", "has no tags"),
        ("v.csv", "id,label\n1,a\n\n2,Smith, John\n", "line 4: 3 cells where the header has 2"),
        ("v.csv", 'id,label\n1,"a\n2,b\n', "line 2: a quote is not closed"),
        ("v.ttl", TURTLE[:-5] + '"', "not valid RDF in turtle"),
        ("v.ttl", "<a> <b> <c> .", "no skos:Concept"),
        ("v.json", '{"bread": 12}', "label of 'bread' must be a string"),
        ("v.json", "[", "not valid JSON"),
    ],
)
def test_malformed_vocabulary_is_refused(write, name, content, message):
    with pytest.raises(TagjaxError, match=message):
        read_vocabulary(write(name, content))


def test_model_file_is_not_a_vocabulary(tmp_path):
    path = tmp_path / "model.tagjax"
    write_model_file(path, ModelFile("tagger", "ease", {}, {}, {}))
    with pytest.raises(TagjaxError, match="is a model file"):
        read_vocabulary(path)


def test_find_entry_prefers_ids_and_reports_shared_labels():
    vocabulary = read_vocabulary(
        {"x:Cat": ["cat", "bank"], "x:CAT": ["bank", "scan"], "x:3": ["x:4", "scan"], "x:4": "z"}
    )
    spellings = ["x:CAT", "<x:Cat>", "CAT", "bank", "x:4", "scan", "x:cat", "dog"]
    expected = [1, 0, 0, 1, 3, AMBIGUOUS, AMBIGUOUS, NOT_FOUND]
    assert list(map(vocabulary.find_entry, spellings)) == expected


def test_library_vocabulary_is_complete(real_data):
    def read_subjects(name):
        return tagjax.read_vocabulary(f"{os.environ['TAGJAX_DATA']}/{name}/subjects.csv")

    vocabulary = real_data("tib-sid", read_subjects)
    assert (len(vocabulary), vocabulary.languages) == (97_129, ["de", "en"])
