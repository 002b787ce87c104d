import numpy as np
import pandas as pd
import pytest
from scipy import io

from tagjax import TagjaxError, distributions
from tagjax.distributions import System

FEATURES, DEGREES = [[1.5, 0], [2, 1]], [[0.25, 0.75], [1, 0]]
RECORDS = [{"x": 1.5, "y": 0, "a": 0.25, "b": 0.75}, {"y": 1, "x": 2, "a": 1, "b": 0}]
LIST_RECORDS = [{"id": 7, "x": x, "degrees": y} for x, y in zip(FEATURES, DEGREES, strict=True)]


def assert_is_example_system(system):
    assert (system.features.tolist(), system.degrees.tolist()) == (FEATURES, DEGREES)


@pytest.mark.parametrize(
    ("degrees", "label_names", "message"),
    [
        ([[1, 0], [1.2, -0.2]], "ab", "Row 2 has the negative degree -0.2 for the label 'b'"),
        ([[1, 0], [2, 3]], "ab", "row 2 sum to 5.*--normalise"),
        ([[1, 0], [np.nan, 1]], "ab", "Row 2, column 1"),
        ([[1, 0]], "ab", "features has 2 rows, but degrees has 1"),
        (DEGREES, "abc", "3 names for 2 columns"),
        (DEGREES, "aa", "label_names must be distinct"),
    ],
)
def test_invalid_system_error_names_cause(degrees, label_names, message):
    with pytest.raises(TagjaxError, match=message):
        System(FEATURES, degrees, label_names)


def test_array_files_give_same_system(tmp_path):
    io.savemat(tmp_path / "data.mat", {"features": FEATURES, "labels": DEGREES})
    np.savez(tmp_path / "data.npz", features=FEATURES, labels=DEGREES)
    assert_is_example_system(distributions.read(tmp_path / "data.mat"))
    assert_is_example_system(distributions.read(tmp_path / "data.npz"))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("id;name;x;y;a;b\n1;p;1,5;0;0,25;0,75\n\n2;q;2;1;1;0\n", {}),
        ("1.5,0,0.25,0.75\n2,1,1,0\n", {"label_columns": ["3", "4"]}),
        ("x,a,b,y\n1.5,1,3,0\n2,7,0,1\n", {"label_columns": ["a", "b"], "normalise": True}),
        ("x,y,a,b\n１.５,０,0.25,0.75\n２,１,1,0\n", {}),
        ('{"x": [1.5, 0], "p": [0.25, 0.75]}\n{"x": [2, 1], "p": [1, 0]}\n', {}),
    ],
)
def test_text_tables_give_same_system(tmp_path, content, options):
    (tmp_path / "data").write_text(content, "utf-8")
    assert_is_example_system(distributions.read(tmp_path / "data", **options))


@pytest.mark.parametrize(
    ("source", "label_columns"),
    [
        (RECORDS, ()),
        (LIST_RECORDS, ()),
        (LIST_RECORDS, ["degrees"]),
        (pd.DataFrame(RECORDS), ()),
        (pd.DataFrame(RECORDS).to_records(index=False), ()),
        ((np.array(FEATURES), np.array(DEGREES)), ()),
        ((FEATURES, DEGREES), ()),
        ({"features": np.array(FEATURES), "labels": DEGREES}, ()),
        (np.hstack([FEATURES, DEGREES]), [3, 4]),
    ],
)
def test_in_memory_sources_give_same_system(source, label_columns):
    assert_is_example_system(distributions.read(source, label_columns))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([{"x": 1.5, "a": 1, "b": 3}, {"x": 2, "a": 7, "b": 0}], "no adjacent.*--label-column"),
        ([*RECORDS, {"x": 1, "a": 1, "b": 0}], "item 3: the column 'y' must hold a number"),
        ([*LIST_RECORDS, {"x": [1], "degrees": [1, 0]}], "item 3: the list in 'x' has length 1"),
        ([{"name": "text"}], "no adjacent"),
        (np.zeros(3), r"\[rows, columns\]"),
        (3, "Cannot read the int as a table"),
    ],
)
def test_invalid_source_error_names_cause(source, message):
    with pytest.raises(TagjaxError, match=message):
        distributions.read(source)


def test_predict_finds_features_by_name():
    predictor = distributions.train(RECORDS, "knn", neighbours=1)
    reordered = [{"y": 0, "note": "text", "x": 1.5}, {"y": 1, "note": "text", "x": 2}]
    for source in (reordered, pd.DataFrame(reordered), pd.DataFrame(FEATURES), np.array(FEATURES)):
        np.testing.assert_allclose(predictor.predict(source), DEGREES, atol=1e-5)
    with pytest.raises(TagjaxError, match="0 columns called 'y'"):
        predictor.predict([{"x": 1.0}])


def test_read_named_data_set(real_data):
    assert real_data("ldl", lambda _: distributions.read("sjaffe")).features.shape == (213, 243)
