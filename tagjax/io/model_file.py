"""The model file: an uncompressed zip of `header.json` and raw little-endian arrays.

Nothing in it is executed or imported, and the zip's checksums cover every byte that is used.
"""

import json
import os
import traceback
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tagjax._version import __version__
from tagjax.data.constants import Constant
from tagjax.errors import TagjaxError
from tagjax.io.files import MODEL, FilePath, atomic_write, resolve_path
from tagjax.io.migration import migrate_format1

FORMAT_VERSION = 2
_HEADER_NAME = "header.json"
_NUMERIC_KINDS = "biuf"
_BFLOAT16 = "bfloat16"

Tree = dict[str, Any]


class ModelFile(NamedTuple):
    """The contents of a model file.

    Attributes:
        kind: "tagger", "label distribution learner" or "interactive recommender".
        model: the registered name of the model.
        settings: the fields of the model's dataclass.
        metadata: whatever else the kind stores as JSON.
        arrays: nested, string-keyed dicts whose leaves are numeric arrays or `Constant`s.
    """

    kind: str
    model: str
    settings: Tree
    metadata: Tree
    arrays: Tree


def write_model_file(path: FilePath, contents: ModelFile, inputs: Iterable[FilePath] = ()) -> None:
    """Write `contents` to `path` atomically, in the current format.

    Args:
        path: the output file.
        contents: what to store.
        inputs: the training files. The output is no more readable than they are.

    Raises:
        TagjaxError: a leaf of `contents.arrays` is neither a numeric array nor a `Constant`.
    """
    array_entries: list[Tree] = []
    constant_entries: list[Tree] = []
    with atomic_write(path, inputs, MODEL) as file, zipfile.ZipFile(file, "w") as archive:
        for keys, leaf in _flatten_tree(contents.arrays, []):
            if isinstance(leaf, Constant):
                constant_entries.append({"keys": keys, "value": leaf.value})
                continue
            array, dtype_name = _encode_array(keys, leaf)
            member_info = zipfile.ZipInfo(f"arrays/{len(array_entries)}")
            with archive.open(member_info, "w", force_zip64=True) as member:
                member.write(array.reshape(-1).view(np.uint8).data)
            array_entries.append({"keys": keys, "dtype": dtype_name, "shape": array.shape})
        header = {
            "format": "tagjax",
            "version": FORMAT_VERSION,
            "tagjax": __version__,
            **contents._asdict(),
            "arrays": array_entries,
            "constants": constant_entries,
        }
        archive.writestr(zipfile.ZipInfo(_HEADER_NAME), json.dumps(header))


def read_model_file(path: FilePath, kind: str) -> ModelFile:
    """Read a model file of any released format.

    Args:
        path: the file.
        kind: the expected `ModelFile.kind`.

    Returns:
        The contents, migrated to the current format.

    Raises:
        TagjaxError: the file is missing, corrupt, of a newer format or of another kind.
    """
    if not resolve_path(path).is_file():
        raise TagjaxError(f"The model file {path} does not exist. Create one with `tagjax train`.")
    with resolve_path(path).open("rb") as file, wrap_load_errors(path):
        contents = _read_archive(file, os.fstat(file.fileno()).st_size)
        if contents.kind != kind:
            raise TagjaxError(f"It holds a saved {contents.kind}, not a {kind}.")
        return contents


@contextmanager
def wrap_load_errors(path: FilePath) -> Iterator[None]:
    """Convert the errors that an invalid file causes into one `TagjaxError` that names `path`.

    Errors that say nothing about the file, such as a failed import, are not converted.

    Args:
        path: the file that is being loaded.
    """
    try:
        yield
    except TagjaxError as error:
        raise TagjaxError(f"{path} cannot be opened. {error}") from error
    except Exception as error:
        if isinstance(error, MemoryError | Warning) or _is_import_failure(error):
            raise
        # Flipped bytes and wrong shapes fail in many ways, all with the same remedy.
        raise TagjaxError(
            f"{path} is corrupt or is not a tagjax model file. Copy it again, or train a new one."
        ) from error


def _is_import_failure(error: Exception) -> bool:
    """An incompatible library can raise any exception type while its module body runs."""
    frames = traceback.walk_tb(error.__traceback__)
    in_module_body = any(frame.f_code.co_name == "<module>" for frame, _ in frames)
    return in_module_body or isinstance(error, ImportError)


def _read_archive(file: BinaryIO, file_size: int) -> ModelFile:
    archive = zipfile.ZipFile(file)
    members = archive.infolist()
    # With these two checks, memory is bounded by the size of the file, whatever it declares.
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("a member is compressed")
    if sum(member.compress_size for member in members) > file_size:
        raise ValueError("the members overlap")
    header = json.loads(archive.read(_HEADER_NAME))
    if header.pop("format") != "tagjax":
        raise ValueError("the header's format is not tagjax")
    version = header.pop("version")
    if version > FORMAT_VERSION:
        raise TagjaxError(
            f"It has format {version}, from a newer tagjax; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade tagjax."
        )
    arrays: Tree = {}
    for index, entry in enumerate(header.pop("arrays")):
        values = np.frombuffer(archive.read(f"arrays/{index}"), _decode_dtype(entry["dtype"]))
        _set_leaf(arrays, entry["keys"], values.reshape(entry["shape"]))
    if version == 1:
        header, arrays = migrate_format1(header, arrays)
    else:
        for entry in header["constants"]:
            _set_leaf(arrays, entry["keys"], Constant(entry["value"]))
    return ModelFile(
        header["kind"], header["model"], header["settings"], header["metadata"], arrays
    )


def _flatten_tree(tree: Mapping[str, Any], keys: list[str]) -> Iterator[tuple[list[str], Any]]:
    for key, value in tree.items():
        if not isinstance(key, str):
            raise _make_parameter_error([*keys, key])
        if isinstance(value, Mapping):
            yield from _flatten_tree(value, [*keys, key])
        else:
            yield [*keys, key], value


def _set_leaf(tree: Tree, keys: list[str], value: Any) -> None:
    *parent_keys, leaf_key = keys
    for key in parent_keys:
        tree = tree.setdefault(key, {})
    tree[leaf_key] = value


def _encode_array(keys: list[str], leaf: Any) -> tuple[np.ndarray, str]:
    """A C-contiguous little-endian array, and the name of its dtype for the header."""
    array = np.asarray(leaf, order="C")
    if array.dtype.name == _BFLOAT16:
        return array, _BFLOAT16
    if array.dtype.kind not in _NUMERIC_KINDS:
        raise _make_parameter_error(keys)
    array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return array, array.dtype.str


def _decode_dtype(name: str) -> np.dtype:
    if name == _BFLOAT16:
        import ml_dtypes  # installed with JAX

        return np.dtype(ml_dtypes.bfloat16)
    dtype = np.dtype(name)
    if dtype.kind not in _NUMERIC_KINDS:
        raise ValueError(f"the dtype {name} is not numeric")
    return dtype


def _make_parameter_error(keys: list[str]) -> TagjaxError:
    return TagjaxError(
        f"Cannot save the parameter {keys}: parameters must be nested, string-keyed dicts of "
        "numeric arrays."
    )
