"""Document formats, as the programs that people use really write them."""

import random

import pytest

import tagjax
from tagjax import TagjaxError
from tagjax.tagging.changes import Change, apply_changes

BIBTEX = r"""Scopus
EXPORT DATE: 3 March 2024

@string{fn = "Field" # " Notes"}
@comment{jabref-meta: databaseType:bibtex;}
@ARTICLE{ieee,
  author={Group, A.},
  title={Caf{\'e} {\"U}bersicht: 50% of R\&D at \emph{home}},
  keywords={Training;Education, Medical;Task analysis},
  doi={10.1/x}}
@article{ WOS:1,
Title = {{Wrapped
   title}},
Keywords = {{soil moisture; drought}},
}
@inproceedings(springer, title = fn # { 2}, keywords = {first}, keywords = {second})
@misc{mendeley,
title = {{Costs of \$5 and $\alpha$}},
keywords = {1,3-butadiene,{Paris, France},na\"{\i}ve\_bayes}
}
@book{bibsonomy, interhash = {ab}, keywords = {imported  wheat}}
@article{endnote,
   keywords = {cover crops
nitrogen},
}
@book{bare}
@book{quoted,
  title    = "Issue # 5",
  year     = "2020"
}
@book{empty, keywords = {}, author_keywords = {ignored}}
"""
RIS = """Provider: Example Press
Content: text/plain; charset="utf-8"

TY  - JOUR
T1  - Older code
N2  - An abstract
that wraps.
KW  - first
second keyword
third
ID  - 77
ER  -

TY  - CHAP
TI  - One line
KW  - alpha; beta, gamma
KW  - delta
TY  - BOOK
TI  - No end line"""
WEB_OF_SCIENCE = """\ufeffFN Clarivate Analytics Web of Science
VR 1.0
PT J
AU Group, A
   Group, B
TI Root depth under
   drought
DE soil moisture; cover
   crops; wheat
ID DROUGHT; YIELD
AB Roots were measured.
UT WOS:1
ER

PT J
TI No keywords
AB Gauges.
UT WOS:2
ER

EF"""
FIREFOX = """<!DOCTYPE NETSCAPE-Bookmark-file-1>
<!-- This is an automatically generated file. -->
<H1>Bookmarks Menu</H1>
<DL><p>
    <DT><H3 ADD_DATE="1">Sailing</H3>
    <DD>About the folder
    <DL><p>
        <DT><A HREF="https://example.org/?tags=x&a=1" TAGS="R&amp;D,sea">Knots &amp; ropes</A>
        <DD>Line one
line two
        <DT><A HREF="https://example.org/" ICON="data:image/png;base64,AA==">Plain</A>
        <DT><H3>Empty</H3>
        <DD>Not a link's description
    </DL><p>
    <DT><A HREF="https://example.org/" TAGS=bare>Again</A>
    <DT><A HREF="https://example.org/" TAGS="">Blank</A>
</DL>
"""
POCKET = """<!DOCTYPE html><html><head><title>Pocket Export</title></head><body><h1>Unread</h1>
<ul><li><a href="https://example.org" time_added="1" tags="a b,c">Saved</a></li></ul>
</body></html>"""
WORDPRESS = """
<?xml version="1.0" encoding="UTF-8"?>
<rss xmlns:wp="http://wordpress.org/export/1.1/"
  xmlns:excerpt="http://wordpress.org/export/1.1/excerpt/"
  xmlns:content="http://purl.org/rss/1.0/modules/content/"><channel>
  <item><title>Page</title><wp:post_id>1</wp:post_id><wp:post_type>page</wp:post_type></item>
  <item>
    <title><![CDATA[Salt &amp; pepper]]></title>
    <excerpt:encoded>Excerpt</excerpt:encoded>
    <content:encoded><![CDATA[Use <item> and </item>\x0b here]]></content:encoded>
    <wp:post_id>2</wp:post_id><wp:post_type>post</wp:post_type>
    <category domain="category" nicename="food"><![CDATA[Food]]></category>
    <category domain="post_tag" nicename="c"><![CDATA[C]]></category>
    <category domain="post_tag" nicename="r-and-d"><![CDATA[R&amp;D]]></category>
    <wp:comment><wp:comment_content>Nice</wp:comment_content></wp:comment>
  </item>
  <item><wp:post_id>3</wp:post_id><wp:status>trash</wp:status><wp:post_type>post</wp:post_type></item>
  <item>
    <title>Bare</title><wp:post_id>4</wp:post_id><wp:post_type>post</wp:post_type>
  </item>
</channel></rss>"""
FASTTEXT = 'no label, "yet\n__label__a __label__b first\n\nlast words __label__c\n__label__a x\n'
NOTES = {
    "a-hashes.md": "---\ntags: #one #two\n---\n",
    "b-hash-list.md": "---\nTags:\n- #one\n- '#two'\n-\n# comment\n- 007\n---\n",
    "c-jekyll.md": "---\ntitle: Colons: invalid YAML\ntags: one two\ncategory: Food\n---\nText",
    "d-hugo.md": '+++\ntitle = "Zoë"\ntags = [\n  "one",\n  "big, red",\n]\n+++\nText',
    "e-hugo-none.md": '+++\ntitle = "T"\n[params]\nx = 1\n+++\n',
    "f-empty.md": "---\r\ntags:\r\naliases: [x]\r\n---\r\n",
    "g-rule.md": "---\nJust text between rules\n---\n#one",
    "h-inline.md": (
        "# Head #one\n\nSee [[Note #part]], [a](#b), x#y, #12, <i style='color: #abc'>z</i>, "
        "#ff0000.\n\n    #indented\n\n~~~\n#fenced\n~~~\n\n- #a/b and `x #code` #日本語、#no\n"
    ),
    "i-single.md": '\ufeff---\ntags: "fruit trees"\n---\n',
    "j-commas.md": "---\ntags: one, big two # comment\n---\n",
    "k-empty-list.md": "---\ntags: []\n---\n#two #two",
    "l-blank.md": "",
    "m-dash.md": "---\ntags:\n  -\ndate: 2024-01-01\n---\n",
}
ANNIF = {
    "a.txt": "First",
    "a.key": "wheat flour\r\n<http://example.org/p1>\tbread",
    "b.txt": "No subject file",
}

SAMPLES = {
    "library.bib": (
        BIBTEX,
        {
            "ieee": ["Education, Medical", "Task analysis", "Training"],
            "WOS:1": ["drought", "soil moisture"],
            "springer": ["first", "second"],
            "mendeley": ["1,3-butadiene", "naïve_bayes", "Paris, France"],
            "bibsonomy": ["imported", "wheat"],
            "endnote": ["cover crops", "nitrogen"],
            "bare": [],
            "quoted": [],
            "empty": [],
        },
    ),
    "library.ris": (
        RIS,
        {
            "1": ["first", "second keyword", "third"],
            "2": ["alpha", "beta, gamma", "delta"],
            "3": [],
        },
    ),
    "savedrecs.txt": (
        WEB_OF_SCIENCE,
        {"WOS:1": ["cover crops", "soil moisture", "wheat"], "WOS:2": []},
    ),
    "firefox.html": (FIREFOX, {"1": ["R&D", "sea"], "2": [], "3": ["bare"], "4": []}),
    "pocket.html": (POCKET, {"1": ["a b", "c"]}),
    "blog.xml": (WORDPRESS, {"2": ["C", "R&D"], "4": []}),
    "cooking.train": (FASTTEXT, {"1": [], "2": ["a", "b"], "3": ["c"], "4": ["a"]}),
    "corpus": (ANNIF, {"a": ["http://example.org/p1", "wheat flour"], "b": []}),
    "vault": (
        NOTES,
        {
            "a-hashes.md": ["one", "two"],
            "b-hash-list.md": ["007", "one", "two"],
            "c-jekyll.md": ["one", "two"],
            "d-hugo.md": ["big, red", "one"],
            "e-hugo-none.md": [],
            "f-empty.md": [],
            "g-rule.md": ["one"],
            "h-inline.md": ["a/b", "one", "日本語"],
            "i-single.md": ["fruit trees"],
            "j-commas.md": ["big two", "one"],
            "k-empty-list.md": ["two"],
            "l-blank.md": [],
            "m-dash.md": [],
        },
    ),
}


@pytest.fixture
def save(tmp_path, write):
    def save_content(name, content, newline="\n"):
        if isinstance(content, str):
            return write(name, content.replace("\r\n", "\n").replace("\n", newline))
        (tmp_path / name).mkdir()
        for member, text in content.items():
            write(f"{name}/{member}", text.replace("\r\n", "\n").replace("\n", newline))
        return tmp_path / name

    return save_content


def read_tags(path, **options):
    data = tagjax.read(path, **options)
    return {data.ids[row]: data.get_tags(row) for row in range(len(data))}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", SAMPLES)
def test_read_gives_expected_tags(save, name, newline):
    content, expected = SAMPLES[name]
    assert read_tags(save(name, content, newline)) == expected


@pytest.mark.parametrize("name", ["library.bib", "library.ris", "firefox.html", "blog.xml"])
def test_format_is_detected_without_suffix(save, name):
    content, expected = SAMPLES[name]
    assert read_tags(save("download", content)) == expected


@pytest.mark.parametrize(
    ("name", "row", "title", "text"),
    [
        ("library.bib", 0, "Café Übersicht: 50% of R&D at home", None),
        ("library.bib", 1, "Wrapped title", None),
        ("library.bib", 2, "Field Notes 2", None),
        ("library.bib", 3, "Costs of $5 and α", None),
        ("library.bib", 7, "Issue # 5", None),
        ("library.ris", 0, "Older code", "An abstract that wraps."),
        ("savedrecs.txt", 0, "Root depth under drought", "Roots were measured."),
        ("firefox.html", 0, "Knots & ropes", "Line one\nline two"),
        ("firefox.html", 1, "Plain", ""),
        ("blog.xml", 0, "Salt & pepper", "Use <item> and </item>  here"),
        ("vault", 2, "Colons: invalid YAML", "Text"),
        ("vault", 3, "Zoë", "Text"),
        ("vault", 6, "g-rule", "---\nJust text between rules\n---"),
    ],
)
def test_read_gives_expected_title_and_text(save, name, row, title, text):
    data = tagjax.read(save(name, SAMPLES[name][0]))
    assert data.titles[row] == title
    assert text is None or data.texts[row] == text


def test_inline_tags_are_removed_from_text(write):
    data = tagjax.read(write("note.md", "Sharpen #todo the shears #garden"))
    assert data.texts[0] == "Sharpen the shears"


def test_other_columns_can_be_chosen(save):
    path = save("savedrecs.txt", WEB_OF_SCIENCE)
    assert read_tags(path, tags_column="keywords plus")["WOS:1"] == ["DROUGHT", "YIELD"]
    data = tagjax.read(save("firefox.html", FIREFOX), label_column="folder")
    assert list(data.labels) == ["Sailing", "Sailing", "", ""]


def test_annif_directory_reads_json_documents(save):
    document = '{"document_id": "d1", "text": "T", "subjects": [{"uri": "u:1", "label": "x"}]}'
    assert read_tags(save("corpus", {"a.json": document, "b.txt": ""})) == {"d1": ["u:1"], "b": []}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", SAMPLES)
def test_random_changes_read_back_as_expected(save, tmp_path, name, newline):
    content, original = SAMPLES[name]
    source = save(name, content, newline)
    new_tags = ["new", "C#", "true", "2024", "it's", "a&b", "x:y", "Zoë", '"q"']
    new_tags += [] if name == "cooking.train" else ["two words"]
    new_tags += [] if name.endswith(("html", "train")) else ["salt, pepper"]
    for seed in range(6):
        generator, changes = random.Random(f"{seed}{newline}"), []
        expected = {item_id: set(tags) for item_id, tags in original.items()}
        for item_id, tags in original.items():
            unused = generator.sample(new_tags, len(new_tags))
            for tag in generator.sample(tags, generator.randint(0, len(tags))):
                to = unused.pop() if generator.random() < 0.4 else ""
                changes.append(Change(item_id, tag, "rename" if to else "remove", to))
                expected[item_id] = expected[item_id] - {tag} | {to} - {""}
            for tag in unused[: generator.randint(0, 2)]:
                changes.append(Change(item_id, tag))
                expected[item_id].add(tag)
        output = tmp_path / f"{seed}-{name}"
        apply_changes(changes, source, output)
        assert {key: set(tags) for key, tags in read_tags(output).items()} == expected


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("library.bib", [("ieee", "New")], "Medical;Task analysis;New},\n"),
        ("library.bib", [("quoted", "R&D")], '"2020",\n  keywords = "R\\&D"\n}'),
        ("library.ris", [("1", "first", "remove")], "wraps.\nKW  - second keyword\nthird\nID"),
        ("savedrecs.txt", [("WOS:2", "rain")], "TI No keywords\nDE rain\nAB Gauges."),
        ("firefox.html", [("2", "a&b")], 'AA==" TAGS="a&amp;b">Plain'),
        (
            "cooking.train",
            [("1", "x"), ("2", "a", "remove")],
            '__label__x no label, "yet\n__label__b',
        ),
        ("blog.xml", [("4", "R&D")], 'nicename="r-and-d"><![CDATA[R&D]]></category>\n  </item>'),
        (
            "blog.xml",
            [("2", "C#")],
            '\n    <category domain="post_tag" nicename="c-2"><![CDATA[C#]]>',
        ),
    ],
)
def test_edit_follows_conventions_of_file(save, tmp_path, name, changes, expected):
    output = tmp_path / f"new-{name}"
    apply_changes([Change(*change) for change in changes], save(name, SAMPLES[name][0]), output)
    assert expected in output.read_text("utf-8")


@pytest.mark.parametrize(
    ("note", "change", "expected"),
    [
        ("---\ntags: a, b\n---\n", ("c d",), "---\ntags: a, b, c d\n---\n"),
        ("---\ntags: a b\n---\n", ("c d",), "---\ntags: [a, b, c d]\n---\n"),
        ("---\ntags: ['a']\n---\n", ("b",), "---\ntags: ['a', 'b']\n---\n"),
        ("---\ntags: [a]\n---\n", ("yes",), '---\ntags: [a, "yes"]\n---\n'),
        ("---\ntags: \nx: 1\n---\n", ("a",), "---\ntags:\n  - a\nx: 1\n---\n"),
        ("+++\nx = 1\n[p]\n+++\n", ("a",), '+++\nx = 1\ntags = ["a"]\n[p]\n+++\n'),
        ("Do #a now #ab", ("a", "rename", "b"), "Do #b now #ab"),
        ("Do #a now #ab", ("a", "remove"), "Do now #ab"),
        ("Do #a", ("a", "rename", "b c"), "---\ntags:\n  - b c\n---\nDo"),
    ],
)
def test_note_keeps_its_style(write, tmp_path, note, change, expected):
    apply_changes([Change("n.md", *change)], write("n.md", note), tmp_path / "out.md")
    assert (tmp_path / "out.md").read_text() == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.bib",
            "@book{a,\n title = {x}}\n\n@book{b, title = {x,\n@book{c}",
            "line 4: .*malformed",
        ),
        ("a.bib", "% nothing", "no items"),
        ("a.ris", "TY  - JOUR\nER  - \nTI  - Lost\nER  - \n", "line 3: the field TI is outside"),
        ("a.xml", WORDPRESS[:-20], "not valid XML"),
        ("a.xml", "<?xml version='1.0'?><posts/>", "not a WordPress export"),
        ("a.html", "<html><p>a, b</p></html>", "not a bookmarks export"),
        ("a.md", "---\ntags: [a, b\n---\n", "not valid YAML"),
        ("a.md", "---\ntags:\n  a: b\n---\n", "not a list of strings"),
        ("corpus", {"a.json": '{"name": 1}'}, "not an Annif document"),
        ("tables", {"README.txt": "Hi", "a.csv": "tags\nx"}, "Name the files"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_malformed_input_is_refused(save, name, content, message):
    with pytest.raises(TagjaxError, match=message):
        tagjax.read(save(name, content))
