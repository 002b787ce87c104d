"""How tags are written into each kind of table, and what stops a write."""

import gzip
import json

import pytest
from compression import zstd

import tagjax
from tagjax import TagjaxError
from tagjax.data.read_options import InputSchema, ReadOptions
from tagjax.io.editing.editor import Editor
from tagjax.io.formats import delimited
from tagjax.tagging.changes import Change, apply_changes
from tests.support import list_items

ADDITIONS = [("1", "x"), ("3", "x"), ("3", "y")]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("a|b", "b|c", ("a|b|x", "x|y")),
        ('"a, b"', '"b, c"', ('"a, b, x"', '"x, y"')),
        ("a; b;", "b; c", ("a; b; x", "x; y")),
        ("a b", "b c", ("a b x", "x y")),
        ("<a><b>", "<c>", ("<a><b><x>", "<x><y>")),
        ("#a #b", "#c", ("#a #b #x", "#x #y")),
        ("\"['a', 'b']\"", "['c']", ("\"['a', 'b', 'x']\"", "\"['x', 'y']\"")),
        ('"[""a"",""b""]"', "[]", ('"[""a"",""b"",""x""]"', '"[""x"",""y""]"')),
        ("a", "b", ('"a, x"', '"x, y"')),
    ],
)
def test_added_tags_follow_column_style(edit, first, second, expected):
    fill = "id,tags,price\n1,{},007\n2,{}, 1.10\n3,{},=1+1\n".format
    actual = edit("a.csv", fill(first, second, ""), ADDITIONS).decode()
    assert actual == fill(expected[0], second, expected[1])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a|b|c", "z|c"),
        ("B ;a;  c", "z;  c"),
        ("c, A, b, a", "c, z"),
        ("<b><c><a>", "<c><z>"),
        ("#a #c #b", "#z #c"),
        ("['b', 'a', 'c']", "['z', 'c']"),
        ("['b']", "[]"),
        ("z|a|b", "z"),
    ],
)
def test_remove_and_rename_keep_other_tags_and_separators(edit, before, after):
    fill = "id\ttags\n1\t{}\n".format
    changes = [("1", "b", "remove"), ("", "a", "rename", "z")]
    assert edit("a.tsv", fill(before), changes).decode() == fill(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('id,tags\n1,"a, b"\n2,"c"\n3,"c, d"\n', 'id,tags\n1,b\n2,"z"\n3,"z, d"\n'),
        ('"id","tags"\n"1","a, b"\n"2","c, d"\n', '"id","tags"\n"1","b"\n"2","z, d"\n'),
    ],
)
def test_optional_quotes_follow_the_file(edit, before, after):
    assert edit("a.csv", before, [("1", "a", "remove"), ("", "c", "rename", "z")]).decode() == after


def test_new_tag_may_be_a_uri_in_brackets(edit):
    assert edit("a.tsv", "One\t<urn:a>\n", [("1", "<urn:b>")]) == b"One\t<urn:a> <urn:b>\n"


def test_changes_apply_in_order(edit):
    changes = [
        ("2", "a"),
        ("", "a", "rename", "t"),
        ("", "b", "rename", "a"),
        ("", "t", "rename", "b"),
        ("", "c", "rename", "C"),
    ]
    assert edit("a.csv", "id,tags\n1,a|b\n2,c|d\n", changes) == b"id,tags\n1,b|a\n2,C|d|b\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "windows-1252"])
def test_other_bytes_are_unchanged(edit, encoding):
    top = 'Shop €\r\n\r\nid;text;tags\r\n1; "é;\r\n""z""";{}\r\n'
    fill = (top + '\r\n;;\r\n"2";5" t;b|c\r\n3;u;{}').format
    edited = edit("a.csv", fill("a|b", "(no tags)").encode(encoding), ADDITIONS)
    assert edited == fill("a|b|x", "x|y").encode(encoding)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "user,item_id,tag\nu,1,a\nv,1,b\nu,2,c\nu,3,\n",
            "user,item_id,tag\nu,1,a\nv,1,b\nu,2,c\nu,3,x\n,1,x\n,3,y\n",
        ),
        ("id,tag\n1,a\n2,b\n3,c", "id,tag\n1,a\n2,b\n3,c\n1,x\n3,x\n3,y"),
        ("id,Tag 1,Tag 2\n1,a\n2,b,c\n3,\n", "id,Tag 1,Tag 2\n1,a,x\n2,b,c\n3,x,y\n"),
        ("title\nOne\nTwo\nThree\n", 'title,tags\nOne,x\nTwo,\nThree,"x, y"\n'),
        (
            "id,title,tags\n1,One,\n2,Two,\n3,Three,\n",
            'id,title,tags\n1,One,x\n2,Two,\n3,Three,"x, y"\n',
        ),
        ("One\t<a> <b>\nTwo\t<c>\nThree\n", "One\t<a> <b> <x>\nTwo\t<c>\nThree\t<x> <y>\n"),
        ("One\t\nTwo\t\nThree\t\n", "One\t<x>\nTwo\t\nThree\t<x> <y>\n"),
        (
            '{"tags":["a"],"n":1.10}\n\n{"tags":[]}\n{"id": 3}',
            '{"tags":["a", "x"],"n":1.10}\n\n{"tags":[]}\n{"id": 3, "tags": ["x", "y"]}',
        ),
        (
            '{"n": [1], "all": [{"tags": [\n {"name": "a"}\n]}, {}, {"tags": null}]}',
            '{"n": [1], "all": [{"tags": [\n {"name": "a"},\n {"name": "x"}\n]}, {}, '
            '{"tags": [{"name": "x"}, {"name": "y"}]}]}',
        ),
        (
            '[{"tags": "a|b"}, {"tags": "c"}, {}]',
            '[{"tags": "a|b|x"}, {"tags": "c"}, {"tags": "x|y"}]',
        ),
        (
            '{"1": {"title": "p"}, "2": {}, "3": {\n  "title": "q"\n}}',
            '{"1": {"title": "p", "tags": ["x"]}, "2": {}, "3": {\n  "title": "q",\n  "tags": '
            '["x", "y"]\n}}',
        ),
        (
            '{"id": 1, "text": "p", "x": false, "y": true, "z": true}\n'
            '{"id": 3, "text": "q", "x": false, "y": false, "z": false}\n'
            '{"id": 4, "text": "r", "x": true, "y": false, "z": false}\n',
            '{"id": 1, "text": "p", "x": true, "y": true, "z": true}\n'
            '{"id": 3, "text": "q", "x": true, "y": true, "z": false}\n'
            '{"id": 4, "text": "r", "x": true, "y": false, "z": false}\n',
        ),
    ],
)
def test_additions_follow_table_layout(edit, before, after):
    assert edit("items", before, ADDITIONS).decode() == after


def test_removal_from_pair_table_deletes_rows_but_keeps_items(edit):
    changes = [("", "a", "remove"), ("2", "b", "rename", "c")]
    before = "item_id,tag\r\n1,a\r\n2,a\r\n2,b\r\n3,d\r\n3,a"
    assert edit("a.csv", before, changes) == b"item_id,tag\r\n1,\r\n2,c\r\n3,d"


def test_removal_from_pair_table_keeps_row_that_holds_the_title(edit):
    before = "item_id,title,tag\n1,Loaf,a\n1,,b\n1,,c\n"
    edited = edit("a.csv", before, [("1", "a", "remove"), ("1", "b", "remove")])
    assert edited == b"item_id,title,tag\n1,Loaf,\n1,,c\n"


@pytest.mark.parametrize("separator", ["list", "space", "none", ";"])
def test_style_ignores_training_separator(write, tmp_path, separator):
    schema = InputSchema({"tags": ["tags"]}, [separator], frozenset("abxy"))
    editor = Editor(write("a.csv", "id,tags\n1,a\n2,b\n"), ReadOptions(), schema)
    apply_changes([Change("", "x", item_index=0)], editor, tmp_path / "new.csv")
    assert (tmp_path / "new.csv").read_text() == 'id,tags\n1,"a, x"\n2,b\n'


@pytest.mark.parametrize(
    ("tag", "cause"),
    [("=1+1", "formula"), ("p|q", "separator"), ("北京", "encoding"), ("none", "no tags")],
)
def test_unwritable_tag_is_refused_or_skipped(edit, tmp_path, caplog, tag, cause):
    content, changes = "id,tags\né,a|b\n2,\n".encode("windows-1252"), [("2", tag), ("2", "x")]
    with pytest.raises(TagjaxError, match=f"cannot hold the tag.*{cause}"):
        edit("a.csv", content, changes)
    assert not (tmp_path / "new-a.csv").exists()
    assert edit("a.csv", content, changes, skip_unwritable=True) == content[:-1] + b"x\n"
    assert "Left out 1 tag" in caplog.text


@pytest.mark.parametrize(
    ("content", "change", "message"),
    [
        ("id,tags\n1,a|b\n", ("7", "x"), "no item with the id '7'"),
        ("id,tags\n2,a|b\n,c\n", ("2", "x"), "several items have the id or position '2'"),
        ("id,Tag 1,Tag 2\n1,a,b\n", ("1", "x"), "none is free"),
        ('id,tags\n1,"{""a"": 2}"\n', ("1", "x"), "weight"),
        ("id,tags\n1,a|=1+1\n", ("1", "a", "remove"), "line 2.*formula"),
        ("tags\na|b\nc\n", ("2", "c", "remove"), "failed verification.*1 rows"),
    ],
)
def test_impossible_change_names_its_cause(edit, content, change, message):
    with pytest.raises(TagjaxError, match=message):
        edit("a.csv", content, [change])


@pytest.mark.parametrize(
    ("faulty_copy", "message"),
    [
        ("id,title,tags\n1,One,a|b\n2,Two,c\n", "item '1' would be read with the tags"),
        ("id,title,tags\n1,One,a|b|x\n2,Two,c|x\n", "line 3, 'tags' would change"),
        ("id,title,tags\n1,One,a|b|x\n2,Too,c\n", "line 3, 'title' would change"),
        ("id,title,tags\n1,One,a|b|x\n", "1 rows"),
        ('id,title,tags\n1,One,"a|b|x\n2,Two,c\n', "quote is not closed"),
    ],
)
def test_faulty_copy_fails_verification(edit, monkeypatch, tmp_path, faulty_copy, message):
    monkeypatch.setattr(delimited, "edit_table", lambda *_: faulty_copy.encode())
    with pytest.raises(TagjaxError, match=f"nothing was written.*{message}"):
        edit("a.csv", "id,title,tags\n1,One,a|b\n2,Two,c\n", [("1", "x")])
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("zst", zstd)])
def test_copy_is_compressed_as_its_name_says(edit, suffix, codec):
    edited = edit(f"a.jsonl.{suffix}", codec.compress(b'{"tags": [7]}'), [("1", "8")])
    assert json.loads(codec.decompress(edited)) == {"tags": [7, 8]}
    content = codec.compress(b'{"tags": [7]}', 1)
    assert edit(f"b.jsonl.{suffix}", content, []) == content


def test_directory_copy_never_writes_through_a_link(write, tmp_path):
    note = write("note.md", "---\ntags: [a]\n---\n")
    notes = tmp_path / "notes"
    notes.mkdir()
    (notes / "link.md").symlink_to(note)
    (notes / ".settings").write_text("hidden")
    apply_changes([Change("link.md", "x")], notes, tmp_path / "copy")
    assert "x" not in note.read_text() and "[a, x]" in (tmp_path / "copy/link.md").read_text()
    assert (tmp_path / "copy/.settings").read_text() == "hidden"
    for output, message in [("copy", "exists"), ("notes/copy", "is inside")]:
        with pytest.raises(TagjaxError, match=message):
            apply_changes([], notes, tmp_path / output)


def test_output_extension_must_match_format(write, tmp_path):
    with pytest.raises(TagjaxError, match=r"End its name in \.csv"):
        apply_changes([], write("a.csv", "id,tags\n1,a|b\n"), tmp_path / "copy.xlsx")


def test_editor_writes_several_independent_copies(write, tmp_path):
    editor = Editor(write("a.csv", "id,tags\n1,a|b\n"), ReadOptions())
    for tag in "xy":
        apply_changes([Change("1", tag)], editor, tmp_path / "copy.csv")
        assert list_items(tagjax.read(tmp_path / "copy.csv")) == [("1", ["a", "b", tag])]
