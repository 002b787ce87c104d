"""The same items, in every format in which people save them."""

import csv
import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse

import tagjax
from tagjax import TagjaxError
from tests.support import list_items

ROWS = [
    ["id", "title", "tags"],
    ["007", 'Café "Zoë", again', "crème brûlée, C++"],
    ["1.10", "Two\nlines", "C#, nan, 007"],
    ["NA", "Untagged", ""],
    ["null", "Last", "machine learning, null, NA, 1.10"],
]
RECORDS = [
    {"id": i, "title": t, "tags": tags.split(", ") if tags else []} for i, t, tags in ROWS[1:]
]
EXPECTED = [(record["id"], sorted(record["tags"])) for record in RECORDS]


def format_delimited(rows=ROWS, **options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", "quoting": csv.QUOTE_MINIMAL} | options).writerows(
        rows
    )
    return text.getvalue()


def format_workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def make_zip(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
TITLES = [["Product tags export", "", ""], ["Exported on", "2024-01-31", ""], ["", "", ""]]
FILES = {
    "plain.csv": format_delimited(),
    "no-ending": format_delimited().rstrip(),
    "bom.csv": format_delimited().encode("utf-8-sig"),
    "crlf.csv": format_delimited(lineterminator="\r\n"),
    "cr.csv": format_delimited(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "utf16.txt": format_delimited(delimiter="\t").encode("utf-16"),
    "windows.csv": format_delimited().encode("cp1252"),
    "semicolons.csv": "sep=;\n" + format_delimited(delimiter=";"),
    "tabs.tsv": format_delimited(delimiter="\t"),
    "blank-rows.csv": format_delimited(
        [[], ROWS[0], ["", "", ""], *ROWS[1:3], [" "], *ROWS[3:], []]
    ),
    "titles.csv": format_delimited([*TITLES, *ROWS]),
    "bare-title.csv": format_delimited([["Tags"], *ROWS]),
    "shouting.csv": format_delimited([[" ID ", "TITLE", "Tag(s)"], *ROWS[1:]]),
    "spaced.csv": format_delimited(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "nul.csv": format_delimited().replace("Last", "Last\0"),
    "fenced.csv": f"```csv\n{format_delimited()}```\n",
    "trimmed.csv": format_delimited().replace("Untagged,", "Untagged"),
    "extra-column.csv": format_delimited([[*row, ""] for row in ROWS]),
    "plain.csv.gz": gzip.compress(format_delimited().encode()),
    "plain.zip": make_zip(
        {"a/x.csv": format_delimited(), "__MACOSX/a/._x.csv": "\0", "README.txt": "Hi"}
    ),
    "lines.jsonl": LINES,
    "lines-no-ending": "\n" + LINES.replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(RECORDS, indent=2).encode("utf-16"),
    "wrapped.json": json.dumps({"count": 4, "items": RECORDS}),
    "numbers.jsonl": LINES.replace('"1.10"', "1.10"),
    "mixed.jsonl": LINES.replace('["C#", "nan", "007"]', '"C#, nan, 007"').replace("[]", "null"),
    "objects.json": json.dumps([r | {"tags": [{"name": t} for t in r["tags"]]} for r in RECORDS]),
    "book.xlsx": format_workbook([["Read me"]], [*TITLES, *ROWS[:2], [], *ROWS[2:]]),
    "lists.parquet": pd.DataFrame(RECORDS).to_parquet(),
    "from-pandas.csv": pd.DataFrame(RECORDS).to_csv(),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_same_items(write, name):
    data = tagjax.read(write(name, FILES[name]))
    assert list_items(data) == EXPECTED
    assert list(data.titles) == [row[1] for row in ROWS[1:]]


def test_dataframes_and_records_give_same_items():
    frame = pd.DataFrame(RECORDS)
    for source in (RECORDS, frame, frame.set_index("id"), pd.DataFrame(ROWS[1:], columns=ROWS[0])):
        assert list_items(tagjax.read(source)) == EXPECTED
    gaps = pd.DataFrame({"id": [1, np.nan, 2e15], "tags": [["a"], np.nan, "a, b"]})
    assert list_items(tagjax.read(gaps)) == [
        ("1", ["a"]),
        ("2", []),
        ("2000000000000000", ["a", "b"]),
    ]
    matrix = sparse.csr_matrix([[0, 2], [1, 1]])
    assert list_items(tagjax.read(matrix, tag_names=["x", "y"])) == [
        ("1", ["y"]),
        ("2", ["x", "y"]),
    ]


def test_several_files_keep_their_own_ids(write):
    data = tagjax.read(
        write("a.csv", "id,tags\n1,A\n"),
        write("b.jsonl", '{"id": 1, "tags": ["a", "b"], "text": "x"}'),
    )
    assert list_items(data) == [("1", ["A"]), ("1", ["A", "b"])] and list(data.texts) == ["", "x"]


def test_annif_corpus_keeps_quotes_and_untagged_lines(write):
    text = '"Quoted start, and more\t<http://x/1> <http://x/2>\nNone here\t\nLast\t<http://x/2>\n'
    data = tagjax.read(write("corpus.tsv", text))
    assert [tags for _, tags in list_items(data)] == [
        ["http://x/1", "http://x/2"],
        [],
        ["http://x/2"],
    ]
    assert data.texts[0] == '"Quoted start, and more'


def test_tsv_may_have_bare_quotes(write):
    data = tagjax.read(write("a.tsv", 'title\ttags\n"Open\ta, b\n5" nail\tc\n'))
    assert list(data.titles) == ['"Open', '5" nail']


def test_features_are_read_from_lists_and_text(write):
    text = '{"tags": ["a"], "features": [1, 2.5]}\n{}\n'
    for path in (write("a.jsonl", text), write("a.csv", 'tags,embedding\na,"[1, 2.5]"\nb,\n')):
        np.testing.assert_array_equal(tagjax.read(path).features, [[1, 2.5], [np.nan, np.nan]])


def test_encoding_option_overrides_detection(write):
    path = write("a.csv", "id,tags\n1,北京\n", "gbk")
    assert tagjax.read(path, encoding="gbk").tag_names == ["北京"]
    with pytest.raises(TagjaxError, match="--encoding"):
        tagjax.read(path, encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "id,tags\n", "no items"),
        ("a.csv", "id,colour\n1,red\n", "no column looks like tags.*2 'colour'.*--tags-column"),
        ("a.csv", "id,tags\n1,a\n\n2,b,c\n", "line 4: 3 cells where the header has 2"),
        ("a.csv", 'Export\nid,tags\n1,"a\nb"\n2,"c\n3,d\n', "line 5: a quote is not closed"),
        ("a.csv", 'id,title,tags\n1,"open,a\n2,"next",b\n', "line 2: a quote is not closed"),
        ("a.csv", "id,title,tags\n1,cut\nin two,a\n", "line 3"),
        ("a.jsonl", '{"tags": []}\n{"tags": ["a"]\n{"tags": []}\n', "line 2: not valid JSON"),
        ("a.jsonl", '{"tags": []}\n\n[1]\n', "line 3: not an object"),
        ("a.json", "[" * 10**5, "nested too deeply"),
        ("a.json", "[]", "no items"),
        ("a.jsonl", '{"tags": ["a"], "features": [1]}\n{"features": [1, 2]}', "line 2: 2 features"),
        ("a.jsonl", '{"tags": ["a"], "features": [1, NaN]}', "line 1: a feature is not a finite"),
        ("a.csv.gz", gzip.compress(b"id,tags\n1,a")[:-6], "cannot be decompressed"),
        ("a.xlsx", format_workbook(ROWS)[:200], "cannot be decompressed"),
        ("a.parquet", b"PAR1....", "corrupt Parquet"),
        ("a.png", b"\x89PNG\0\0", "is not text"),
        ("a.csv", f"id,tags\n1,a\n2,{'x' * 11 * 2**20}\n", "line 3: a cell is over the limit"),
        (
            "a.csv",
            f"id,tags\n1,{'|'.join(map('t{}'.format, range(10_001)))}\n",
            "line 2: an item has over",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_input_raises_with_location(write, name, content, message):
    with pytest.raises(TagjaxError, match=f"{name}.*{message}"):
        tagjax.read(write(name, content))
