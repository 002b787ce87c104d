"""Choosing the separator of a tag column, and splitting its cells."""

import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tagjax
from tagjax import TagjaxError
from tagjax.data.read_options import InputSchema
from tagjax.io.detect import cells as cell_syntax
from tagjax.io.table import TEXT
from tests.support import list_items

FORMATTERS = {
    ",": ", ".join,
    ";": "; ".join,
    "|": "|".join,
    "newline": "\n".join,
    "<>": lambda tags: "".join(f"<{tag}>" for tag in tags),
    "#": lambda tags: " ".join(f"#{tag}" for tag in tags),
    "python": repr,
    "json": json.dumps,
    "numpy": lambda tags: f"[{' '.join(map(repr, tags))}]",
}
NAMES = ["machine learning", "C++", "C#", "北京", "it's", "007", "1.10", "a.b-c"]


def read_cells(cells, header="tags", **options):
    return [
        tags for _, tags in list_items(tagjax.read([{header: cell} for cell in cells], **options))
    ]


@pytest.mark.parametrize("syntax", FORMATTERS)
@given(st.lists(st.lists(st.sampled_from(NAMES), unique=True), max_size=6))
def test_each_syntax_round_trips(syntax, lists):
    lists = [NAMES[:3], *lists]
    assert read_cells(map(FORMATTERS[syntax], lists)) == [sorted(tags) for tags in lists]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a b", "c", "b  c"], [["a", "b"], ["c"], ["b", "c"]]),
        (
            ["machine learning, python", "deep learning"],
            [["machine learning", "python"], ["deep learning"]],
        ),
        (["Smith, J; Doe, A", "Roe, B"], [["Doe, A", "Smith, J"], ["Roe, B"]]),
        (["R&amp;D, a", "b, c"], [["R&D", "a"], ["b", "c"]]),
        (["北京，上海", "东京、大阪"], [["上海", "北京"], ["东京", "大阪"]]),
        (["#a#b", "#c, #d"], [["a", "b"], ["c", "d"]]),
        (["[a, b c]", "[]", "{d}"], [["a", "b c"], [], ["d"]]),
        (["science fiction", "drama"] * 3, [["science fiction"], ["drama"]] * 3),
        (["a b", "no tags", "N/A", "b c", "#REF!"], [["a", "b"], [], [], ["b", "c"], []]),
        (["none", "none, a"], [["none"], ["a", "none"]]),
        (["Café, b", "cafe\u0301 ", "Café,B, b,,"], [["Café", "b"], ["Café"], ["Café", "b"]]),
    ],
)
def test_separator_is_detected(cells, expected):
    assert read_cells(cells) == expected


def test_ambiguous_space_is_refused():
    cells = ["new york city", "san luis obispo"] * 3
    with pytest.raises(TagjaxError, match="--tag-separator"):
        read_cells(cells)
    assert read_cells(cells, tag_separator="none")[0] == ["new york city"]
    assert read_cells(["a/b"], tag_separator="/") == [["a", "b"]]


def test_placeholders_are_counted(caplog):
    read_cells(["a|b", "(no genres listed)", "(no genres listed)"])
    assert "'(no genres listed)' is read as no tags, on 2 items" in caplog.text


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["AT&T; rock&roll; x", "caf&eacute;; y"], ["AT&T|rock&roll|x", "café|y"]),
        (["R&amp;amp;D; a", "Q&copy; b; c"], ["a|R&D", "c|Q© b"]),
        (
            ["10,000 hours, skill", "3,5 mm", "a,b", "x, y"],
            ["10,000 hours|skill", "3,5 mm", "a|b", "x|y"],
        ),
        (["N,N-dimethylamine, base", "2019,2020, a"], ["base|N,N-dimethylamine", "2019|2020|a"]),
        (["1,2,3", "4, 5"], ["1|2|3", "4|5"]),
        (["1,3-butadiene", "1,4-dioxane"], ["1,3-butadiene", "1,4-dioxane"]),
        (['12" vinyl, 7" single', "“a, b”, c"], ['12" vinyl|7" single', "a, b|c"]),
        (['"Paris, France"', "food"], ["Paris, France", "food"]),
        (["salt\\, pepper", "gift"], ["salt, pepper", "gift"]),
        (
            ["a; Education, Medical", "Education, Medical", "b; a"],
            ["a|Education, Medical", "Education, Medical", "a|b"],
        ),
        (
            ["Doe, A", "Roe, B", "Poe, C", "Loe, D", "Doe, A; Roe, B"],
            ["Doe, A", "Roe, B", "Poe, C", "Loe, D", "Doe, A|Roe, B"],
        ),
        (["a, b", "b, c", "c, d", "d, a", "x; y z"], ["a|b", "b|c", "c|d", "a|d", "x|y z"]),
        (["a|b", "b, a", "c|a"], ["a|b", "a|b", "a|c"]),
        (["sea view · wifi", "log fire"], ["sea view|wifi", "log fire"]),
        (["col·legi", "列夫·托尔斯泰"], ["col·legi", "列夫·托尔斯泰"]),
        (
            ["sea view / wifi", "wifi / log fire", "sea view"],
            ["sea view|wifi", "log fire|wifi", "sea view"],
        ),
        (
            ["Men / Shoes", "Men / Hats", "Kids / Shoes"],
            ["Men / Shoes", "Men / Hats", "Kids / Shoes"],
        ),
        (["Men>Rain Coats", "Men/Wool Socks"], ["Men>Rain Coats", "Men/Wool Socks"]),
        (["#a #b", "#b #c", "x, y"], ["a|b", "b|c", "x, y"]),
        (["Men > Shoes, Sale", "Men > Hats"], ["Men > Shoes|Sale", "Men > Hats"]),
        (
            ["Home & Garden", "Toys and Games", "Books"],
            ["Home & Garden", "Toys and Games", "Books"],
        ),
        (["bread yeast", "baking-stone oven", "sql"], ["bread|yeast", "baking-stone|oven", "sql"]),
        (["طبخ؛ خبز", "سفر"], ["خبز|طبخ", "سفر"]),
        (["{'a': 0.5, 'b, c': 1, 'd': 0}", "{}"], ["a|b, c", ""]),
        (["[('a', 3), ('b', 1)]", '[["c", 2]]'], ["a|b", "c"]),
        (['{"name": "a", "count": 2}', '[{"name": "b"}]'], ["a", "b"]),
        (['c("a", "b c")', 'c("d", "a")', "e"], ["a|b c", "a|d", "e"]),
        (["#todo; sea life", "#todo", "#1; 1"], ["#todo|sea life", "#todo", "#1|1"]),
        (["http://x/a,b http://x/c", "<http://x/c>"], ["http://x/a,b|http://x/c", "http://x/c"]),
        (["http://x/a, http://x/b", "http://x/a"], ["http://x/a|http://x/b", "http://x/a"]),
        (["ca\u200dt, 👩\u200d💻", "cat, می\u200cرود"], ["cat|👩\u200d💻", "cat|می\u200cرود"]),
    ],
)
def test_delimiters_inside_tags_are_kept(cells, expected):
    assert list(map(set, read_cells(cells))) == [set(tags.split("|")) - {""} for tags in expected]


def test_spelling_that_a_model_knows_is_kept():
    schema = InputSchema(tag_keys=frozenset({"r&amp;d", "#work", "work", "home"}))
    assert read_cells(["R&amp;D, #work, #home"], input_schema=schema) == [
        ["#work", "R&amp;D", "home"]
    ]


@pytest.mark.parametrize("separator", [*cell_syntax.DELIMITERS, "space", "#", "none", " / "])
@given(st.text('a1 ,;|#"\\&/，\n', max_size=12).map(str.strip))
def test_tag_spans_agree_with_split(separator, cell):
    def split_cell(text):
        tags = cell_syntax.split(pa.array([text], TEXT), separator)[0].as_py()
        return [tag.strip() for tag in tags if tag.strip()]

    spans = cell_syntax.find_tag_spans(cell, separator)
    assert [tag for start, end in spans for tag in split_cell(cell[start:end])] == split_cell(cell)
