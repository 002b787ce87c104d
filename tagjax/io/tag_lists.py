"""The files that cleaning takes: a list of tags, and a list of aliases."""

import csv

from tagjax.data.normalization import normalize_key
from tagjax.errors import TagjaxError
from tagjax.io.files import FilePath
from tagjax.io.sources import open_sources

_ALIAS_DELIMITERS = ("\t", "=>", "->", ";", ",", "=")


def read_tags(path: FilePath) -> list[str]:
    """Return the tags of the file at `path`, one per line, without a spreadsheet's quotes."""
    return [_split_line(line, "\t")[0] for line in _read_lines(path).values()]


def read_aliases(path: FilePath) -> dict[str, str]:
    """Read a file in which each line has an old tag and its new name.

    Args:
        path: the file. All its lines use one delimiter: a tab, "=>", "->", ";", "," or "=".

    Returns:
        The new name of each old tag.

    Raises:
        TagjaxError: if a line does not have two tags, or an old tag has two new names.
    """
    lines = {
        line_number: line
        for line_number, line in _read_lines(path).items()
        if line.strip(",; ") and not line.startswith("sep=")
    }

    def count_valid_lines(delimiter: str) -> int:
        return sum(len(_split_line(line, delimiter)) == 2 for line in lines.values())

    delimiter = max(_ALIAS_DELIMITERS, key=count_valid_lines)
    aliases: dict[str, tuple[str, str]] = {}
    for line_number, line in lines.items():
        location = f"{path}, line {line_number}"
        cells = _split_line(line, delimiter)
        if len(cells) != 2:
            raise TagjaxError(f"{location}: write two tags, as in: old tag, new tag.")
        old_tag, new_tag = cells
        _, first_new_tag = aliases.setdefault(normalize_key(old_tag), (old_tag, new_tag))
        if normalize_key(first_new_tag) != normalize_key(new_tag):
            raise TagjaxError(f"{location}: {old_tag!r} has two new names. Keep one.")
    return dict(aliases.values())


def _read_lines(path: FilePath) -> dict[int, str]:
    """Return the lines that are not blank, by line number."""
    lines = "\n".join(source.text for source in open_sources(path)).splitlines()
    return {number: line.strip() for number, line in enumerate(lines, 1) if line.strip('" \t')}


def _split_line(line: str, delimiter: str) -> list[str]:
    if len(delimiter) > 1:
        cells = line.split(delimiter)
    else:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells if cell.strip()] or [""]
