"""The list of formats, and the choice among them."""

from collections.abc import Collection

from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError
from tagjax.io.formats import (
    annif_directory,
    annif_tsv,
    arff,
    bibtex,
    bookmarks,
    delimited,
    extreme_classification,
    fasttext,
    json_records,
    markdown,
    parquet,
    ris,
    web_of_science,
    wordpress,
    workbook,
)
from tagjax.io.formats.protocol import Format
from tagjax.io.sources import Source
from tagjax.io.table import Table

# The first that accepts a source reads it. Binary formats come first, so that they are never
# decoded, and delimited text comes last, because it accepts any file.
FORMATS: tuple[Format, ...] = (
    parquet,
    workbook,
    annif_directory,
    markdown,
    json_records,
    wordpress,
    bookmarks,
    arff,
    bibtex,
    ris,
    web_of_science,
    fasttext,
    extreme_classification,
    annif_tsv,
    delimited,
)


def find_format(source: Source) -> Format:
    """Detect the format of a source.

    Args:
        source: a file or a directory.

    Returns:
        The first of `FORMATS` that accepts it.

    Raises:
        TagjaxError: if it is a directory that no format accepts.
    """
    for file_format in FORMATS:
        if file_format.detect_format(source):
            return file_format
    raise TagjaxError(
        f"{source.name} is a directory with no Markdown notes and no Annif corpus. Name the files "
        f"in it, as in {source.name.rstrip('/')}/*.csv."
    )


def read_table(source: Source, options: ReadOptions, named_headers: Collection[str]) -> Table:
    """Detect the format of a source, and parse it.

    Args:
        source: a file or a directory.
        options: the user's overrides.
        named_headers: normalized headers that the user or a model named.

    Returns:
        The cells.
    """
    return find_format(source).read_table(source, options, named_headers)
