"""Public data sets by name. Their files are never part of the package."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tagjax.data.cleaning import filter_by_frequency
from tagjax.data.dataset import Dataset, make_row_ids, stack_datasets, to_object_array
from tagjax.data.read_options import InputSchema
from tagjax.datasets.download import get_sources, locate_files
from tagjax.datasets.synthetic import sample
from tagjax.errors import logger, make_unknown_name_error
from tagjax.io.formats.arff_parser import parse_arff

_PAPER_MIN_COUNT = 5
_PAPER_TEST_ITEM_COUNT = 2_000


class Entry(NamedTuple):
    """A named data set: the parser of its directory, its authors, and its terms of use."""

    parse: Callable[[Path], Dataset]
    credit: str
    terms: str


def names() -> list[str]:
    """Return the names that `load` accepts."""
    return ["sample", *CATALOG]


def load(name: str, filtered: bool = True, progress: Any = False) -> Dataset:
    """Load a named data set from $TAGJAX_DATA, from the cache, or by downloading it.

    Args:
        name: one of `names()`.
        filtered: whether lastfm and the CiteULike sets get the TR-AAE paper's frequency filter
            and its test set size of 2,000 items.
        progress: a download progress bar, in the form of pooch's `progressbar` argument.

    Returns:
        The data set, named `name`.

    Raises:
        TagjaxError: if `name` is unknown or the download fails.
    """
    if name == "sample":
        return sample()
    if name not in CATALOG:
        raise make_unknown_name_error("data set", name, names())
    parse, credit, terms = CATALOG[name]
    logger.warning(f"{name}: {credit}. Terms: {terms}.")
    data = replace(parse(locate_files(name, get_sources(name), progress)), name=name)
    if filtered and parse in (_parse_lastfm, _parse_citeulike_a, _parse_citeulike_t):
        data = filter_by_frequency(data, _PAPER_MIN_COUNT, _PAPER_MIN_COUNT)
        return replace(data, test_items=_PAPER_TEST_ITEM_COUNT)
    return data


def _parse_lastfm(directory: Path) -> Dataset:
    assignments = np.loadtxt(directory / "user_taggedartists.dat", int, skiprows=1, usecols=(1, 2))
    tag_names = dict(
        line.split("\t") for line in _read_lines(directory / "tags.dat", "latin-1")[1:]
    )
    artists = dict(line.split("\t")[:2] for line in _read_lines(directory / "artists.dat")[1:])
    items, rows = np.unique(assignments[:, 0], return_inverse=True)
    tags, codes = np.unique(assignments[:, 1], return_inverse=True)
    # An artist's name is for display, so it is the id and not a title.
    ids = [artists.get(str(item), f"artist {item}") for item in items]
    return Dataset.from_pairs(ids, rows, codes, [tag_names[str(tag)] for tag in tags])


def _parse_citeulike_a(directory: Path) -> Dataset:
    titles = _read_lines(directory / "citeutitles.txt")
    rows, codes = _read_id_lists(directory / "item-tag.dat")
    ids = map(str, range(len(titles)))
    return Dataset.from_pairs(ids, rows, codes, _read_lines(directory / "tags.dat"), titles=titles)


def _parse_citeulike_t(directory: Path) -> Dataset:
    words = _read_lines(directory / "vocabulary.dat")
    texts = [
        "".join(f"{words[int(word)]} " * int(n) for word, n in re.findall(r"(\d+):(\d+)", line))
        for line in _read_lines(directory / "mult.dat")
    ]
    codes, rows = _read_id_lists(directory / "tag-item.dat")
    ids = map(str, range(len(texts)))
    return Dataset.from_pairs(ids, rows, codes, _read_lines(directory / "tags.dat"), texts=texts)


def _parse_stackexchange(directory: Path) -> Dataset:
    from tagjax.io.reader import read

    # On these sites "untagged" is a tag like any other, and the published counts include it.
    input_schema = InputSchema(tag_keys=frozenset({"untagged"}))
    sites = []
    for source in get_sources("stackexchange"):
        site = source.name.partition(".")[0]
        data = read(directory / source.name, input_schema=input_schema, tag_separator="space")
        sites.append(
            replace(data, ids=f"{site}/" + data.ids, labels=to_object_array([site] * len(data)))
        )
    return replace(stack_datasets(sites), readings=())


def _parse_bibtex(directory: Path) -> Dataset:
    paths = (directory / f"bibtex-{part}.arff" for part in ("train", "test"))
    train, test = (parse_arff(path.read_text("utf-8"), str(path)) for path in paths)
    cells = sparse.vstack([train.cells, test.cells], "csr", np.float32)
    attribute_names = [attribute.name for attribute in train.attributes]
    tags = [name.removeprefix("TAG_") for name in attribute_names if name.startswith("TAG_")]
    pairs, features = cells[:, -len(tags) :].tocoo(), cells[:, : -len(tags)].toarray()
    test_rows = np.arange(train.cells.shape[0], len(features))
    ids = make_row_ids(len(features))
    return Dataset.from_pairs(
        ids, pairs.row, pairs.col, tags, features=features, test_rows=test_rows
    )


def _read_id_lists(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the line index and the id of each entry. A line's first number is its id count."""
    lists = [line.split()[1:] for line in _read_lines(path)]
    line_indices = np.repeat(np.arange(len(lists)), [len(ids) for ids in lists])
    return line_indices, np.array([int(entry) for ids in lists for entry in ids])


def _read_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    return path.read_text(encoding).removesuffix("\n").split("\n")


CATALOG = {
    "lastfm": Entry(
        _parse_lastfm,
        "from Last.fm (last.fm), by Cantador, Brusilovsky and Kuflik, HetRec 2011",
        "non-commercial use only",
    ),
    "citeulike-a": Entry(
        _parse_citeulike_a,
        "from CiteULike, by Wang, Chen and Li 2013, and Wang and Blei 2011",
        "none stated",
    ),
    "citeulike-t": Entry(
        _parse_citeulike_t, "from CiteULike, by Wang, Chen and Li 2013", "none stated"
    ),
    "stackexchange": Entry(_parse_stackexchange, "by Stack Exchange contributors", "CC BY-SA"),
    "bibtex": Entry(_parse_bibtex, "by Katakis, Tsoumakas and Vlahavas 2008", "none stated"),
}
