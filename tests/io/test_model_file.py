import json
import sys
import zipfile

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

import tagjax
from tagjax import Dataset, TagjaxError
from tagjax.core.persistence import Constant
from tagjax.io.model_file import ModelFile, read_model_file, wrap_load_errors, write_model_file

ARRAYS = numpy_strategies.arrays(
    st.sampled_from(["f2", ">f4", "i4", "u1", "?"]),
    numpy_strategies.array_shapes(min_dims=0, min_side=0),
)
CONSTANTS = st.builds(Constant, st.integers() | st.lists(st.tuples(st.text(), st.booleans())))
TREES = st.recursive(
    ARRAYS | CONSTANTS, lambda inner: st.dictionaries(st.text(), inner, min_size=1), max_leaves=4
)


@pytest.fixture
def model_path(tmp_path):
    data = Dataset.from_lists([["a", "b", "c"], ["c", "d"], ["c", "e"], ["d"]])
    tagjax.train(data, "ease").save(tmp_path / "m.tagjax")
    return tmp_path / "m.tagjax"


def edit_header(path, edit):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["header.json"])
    edit(header)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"header.json": json.dumps(header)}).items():
            archive.writestr(name, content)


@given(TREES, st.lists(st.text()))
def test_model_file_round_trips(tmp_path_factory, tree, tags):
    path = tmp_path_factory.getbasetemp() / "property.tagjax"
    expected = ModelFile("tagger", "name", {}, {"tags": tags}, {"params": tree})
    write_model_file(path, expected)
    np.testing.assert_equal(read_model_file(path, "tagger"), expected)


def test_constant_is_static_under_jit():
    params = {"names": Constant(["b", "a"]), "values": {"a": 1, "b": 2}}
    stack_values = jax.jit(lambda params: [params["values"][key] for key in params["names"].value])
    assert stack_values(params) == [2, 1]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda header: header.update(version=3), "newer tagjax"),
        (lambda header: header.update(format="other"), "not a tagjax model"),
        (lambda header: header.update(kind="interactive recommender"), "not a tagger"),
        (lambda header: header.update(model="os.system"), "Unknown model 'os.system'"),
        (lambda header: header["arrays"][0].update(shape=[10**6, 10**6]), "corrupt"),
        (lambda header: header["arrays"][0].update(shape=[1, 25]), "corrupt"),
        (lambda header: header["arrays"][0].update(dtype="O"), "corrupt"),
        (lambda header: header["metadata"]["encoder"]["tags"].pop(), "corrupt"),
    ],
)
def test_load_rejects_an_invalid_header(model_path, edit, message):
    edit_header(model_path, edit)
    with pytest.raises(TagjaxError, match=message):
        tagjax.load(model_path)


def test_corruption_raises_an_error_or_changes_nothing(model_path):
    original, expected = model_path.read_bytes(), read_model_file(model_path, "tagger")
    for index in range(0, len(original), 7):
        model_path.write_bytes(original[:index])
        with pytest.raises(TagjaxError, match="corrupt"):
            read_model_file(model_path, "tagger")
        flipped = bytearray(original)
        flipped[index] ^= 0x41
        model_path.write_bytes(flipped)
        try:
            actual = read_model_file(model_path, "tagger")
        except TagjaxError:
            continue
        np.testing.assert_equal(actual, expected)


def test_missing_library_is_not_reported_as_corruption(model_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tagjax.models.ease", None)
    with pytest.raises(ImportError):
        tagjax.load(model_path)


def test_library_that_raises_on_import_is_not_reported_as_corruption(write, monkeypatch):
    monkeypatch.syspath_prepend(write("broken_library.py", "raise AttributeError('old')").parent)
    with pytest.raises(AttributeError, match="old"), wrap_load_errors("m.tagjax"):
        import broken_library  # noqa: F401


def test_save_does_not_replace_a_data_file(model_path, write):
    path = write("items", "id,tags\n")
    with pytest.raises(TagjaxError, match="is not a model file"):
        tagjax.load(model_path).save(path)
    assert path.read_text() == "id,tags\n"
