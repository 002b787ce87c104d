"""ARFF and the extreme-classification format."""

import numpy as np
import pytest
from scipy import sparse
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file

import tagjax
from tagjax import TagjaxError
from tagjax.data.read_options import InputSchema
from tagjax.io.formats.feature_tables import MAX_DENSE_WIDTH
from tagjax.tagging.changes import Change, apply_changes

ATTRIBUTES = """@attribute size numeric
@attribute text {0,1}
@attribute red {0,1}
@attribute 'sky blue' {0,1}
"""
DENSE_ROWS = "@data\n1.5,1,1,0\n0,0,1,1\n-2,0,0,0\n"
SPARSE_ROWS = "@DATA\n{0 1.5, 1 1, 2 1}\n% comment\n{2 1,3 '1'}, {2}\n{ 0 -2 }\n"
MULAN_LABELS = (
    '<labels xmlns="http://mulan.sourceforge.net/labels">'
    '<label name="red"><label name="sky blue"/></label></labels>'
)


def list_tags(data):
    return [data.get_tags(row) for row in range(len(data))]


@pytest.mark.parametrize("rows", [DENSE_ROWS, SPARSE_ROWS])
@pytest.mark.parametrize("declaration", ["meka", "mulan", "options"])
def test_arff_labels_are_found(write, rows, declaration):
    relation = "'x: -C -2 -split 5'" if declaration == "meka" else "x"
    path = write("x-train.arff", f"@relation {relation}\n{ATTRIBUTES}{rows}")
    if declaration == "mulan":
        write("x.xml", MULAN_LABELS)
    options = {"tags_column": ["red", "sky blue"]} if declaration == "options" else {}
    data = tagjax.read(path, **options)
    queries = tagjax.read(path, input_schema=InputSchema(data.readings[0].columns))
    for items in (data, queries):
        assert list_tags(items) == [["red"], ["red", "sky blue"], []]
        np.testing.assert_array_equal(items.features, [[1.5, 1], [0, 0], [-2, 0]])


def test_arff_numbers_match_scipy(write):
    values = np.random.default_rng(0).normal(size=(20, 3))
    header = "".join(f"@attribute f{index} real\n" for index in range(3))
    rows = "".join(f"{a:e}, {b}, {c},{'xyz'[i % 3]}\n" for i, (a, b, c) in enumerate(values))
    path = write("a.arff", f"@relation r\n{header}@attribute kind {{x,y,z}}\n@data\n{rows}")
    expected, _ = arff.loadarff(path)
    data = tagjax.read(path)
    np.testing.assert_allclose(data.features, expected[["f0", "f1", "f2"]].tolist(), rtol=1e-6)
    assert list_tags(data) == [[kind.decode()] for kind in expected["kind"]]


def test_arff_strings_nominals_and_missing_values(write):
    text = (
        "@relation 'r: -C 2'\n@attribute a {YES,NO}\n@attribute b {NO,YES}\n@attribute x integer\n"
        "@attribute colour {r, 'g, h', b}\n@attribute body string\n@data\n"
        "YES,NO,1,'g, h','It\\'s, fine'\nNO,YES,?,b,?\n{2 5}\n"
    )
    data = tagjax.read(write("a.arff", text))
    assert list_tags(data) == [["a"], ["b"], ["a"]]  # an omitted value is the first declared one
    assert list(data.texts) == ["It's, fine", "", ""]
    np.testing.assert_array_equal(data.features, [[1, 0, 1, 0], [3, 0, 0, 1], [5, 1, 0, 0]])


@pytest.mark.parametrize("has_counts", [True, False])
def test_sparse_lines_match_scikit_learn(tmp_path, has_counts):
    features = sparse.random_array((30, 8), density=0.5, rng=0).toarray() + np.eye(30, 8)
    features[:, 0] += 1
    labels = (np.random.default_rng(0).random((30, 5)) < 0.3).astype(int)
    with (tmp_path / "train.txt").open("wb") as file:
        file.write(b"30 8 5\n" * has_counts)
        dump_svmlight_file(features, labels, file, multilabel=True)
    data = tagjax.read(tmp_path / "train.txt")
    np.testing.assert_allclose(data.features, features, rtol=1e-6)
    assert list_tags(data) == [list(map(str, np.flatnonzero(row))) for row in labels]


def test_blank_line_is_an_item_if_counted(write):
    data = tagjax.read(write("a.txt", "3 2 2\n0 1:2\n\n1\n"))
    assert list_tags(data) == [["0"], [], ["1"]]


def test_wide_features_become_words(write, caplog):
    data = tagjax.read(write("a.txt", f"2 {MAX_DENSE_WIDTH + 1} 2\n0 7:1 4000:2\n1 7:0 9:1\n"))
    assert (data.features, list(data.texts)) == (None, ["7 4000", "9"])
    assert "read as a word" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.arff", f"@relation r\n{ATTRIBUTES}{DENSE_ROWS}", "which attributes.*--tags-column"),
        ("a.arff", f"@relation r\n{ATTRIBUTES}@data\n1,0,0\n", "line 7: 3 values where 4"),
        ("a.arff", f"@relation r\n{ATTRIBUTES}@data\n1,0,0,2\n", "line 7: '2' is invalid"),
        ("a.arff", f"@relation r\n{ATTRIBUTES}@data\n{{4 1}}\n", "line 7: a sparse row"),
        ("a.arff", f"@relation r\n{ATTRIBUTES}", "no items"),
        ("a.txt", "3 2 2\n0 1:2\n1 0:1\n", "declares 3 items, but 2 follow"),
        ("a.txt", "2 2 2\n0 1:2\n1 0:x\n", "line 3: expected label numbers"),
        ("a.txt", "1 2 2\n0 7:2\n", "declares 2 features"),
    ],
    ids=lambda value: value[-20:],
)
def test_malformed_input_is_refused(write, name, content, message):
    with pytest.raises(TagjaxError, match=message):
        tagjax.read(write(name, content))


def test_editing_is_refused(write, tmp_path):
    source = write("a.arff", f"@relation 'r: -C -2'\n{ATTRIBUTES}{DENSE_ROWS}")
    with pytest.raises(TagjaxError, match="ARFF"):
        apply_changes([Change("3", "red")], source, tmp_path / "b.arff")
    assert not (tmp_path / "b.arff").exists()


def test_bulk_and_cell_by_cell_parsing_agree(write):
    header = f"@relation 'r: -C -2'\n{ATTRIBUTES}"
    plain_rows = "@data\n{0 1.5,1 1, 2 1}\n{2 1,3 1}\n{0 -2}\n"
    bulk, slow = (tagjax.read(write("a.arff", header + rows)) for rows in (plain_rows, SPARSE_ROWS))
    assert list_tags(bulk) == list_tags(slow)
    np.testing.assert_array_equal(bulk.features, slow.features)
