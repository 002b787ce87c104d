"""Choosing the separator of a tag column. It is chosen once, for the whole column."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagjax.data.normalization import normalize_key
from tagjax.data.read_options import InputSchema
from tagjax.io.detect import cells as syntax
from tagjax.io.detect.cells import COMMA_SPACE, DELIMITERS, MIXED, NONE, SPACE, split
from tagjax.io.detect.spellings import ENTITY, clean_spelling
from tagjax.io.table import match_cells

_MAX_SAMPLE_CELLS = 20_000
_MAX_PYTHON_CELLS = 2_000  # for statistics that need a Python loop
_MAX_SCORED_CELLS = 500

_URI = r"[A-Za-z][\w+.-]*:[^\s<>]*[^\s<>,;|]"
_BARE_URIS = rf"^(<{_URI}>\s+)*(https?|urn):[^\s<>]*[^\s<>,;|](\s+<?{_URI}>?)*$"
_WEIGHTED_TAG = r"""('[^']*'|"[^"]*")\s*[:,]\s*([-+\d.eE]+|[Tt]rue|[Ff]alse|null|None)\s*"""
_WEIGHTS = rf"^(\{{\s*{_WEIGHTED_TAG}[,}}]|\[\s*[\[(]\s*{_WEIGHTED_TAG}[\])])"
_OBJECT = r"""[{,]\s*['"](name|tag|label|uri)['"]\s*:\s*['"]"""
_LIST = r"(?s)^(\[.*\]|c?\(\s*['\"].*\)|\{.*\})$"
_QUOTED_TAG = r'(^|[\s,;|])("[^"]*"|“[^“”]*”)'
# Commas that belong to a chemical name or a quantity, whatever the separator is.
_NAME_WITH_COMMA = r"\b(\d\d?|[NOS])['′]?(,(\d\d?|[NOS])['′]?)+-[\pL(\[]|\b\d{1,3}(,\d{3})+ \pL"
_PATH = r"\s(>|->|»|›|→|&gt;)\s|\pL>\pL|\p{Ll}/\p{Lu}\p{Ll}+ \p{Lu}"
_WHITESPACE = r"[\s\pZ]"
# In order of precedence: the least likely to occur inside a tag comes first.
_PUNCTUATION = ("tab", "|", "•", ";", "newline", ",")
_CONNECTIVES = frozenset({"&", "+", "-", "–", "/", "and", "of", "the", "for"})


class SeparatorHints(NamedTuple):
    """What is known about a tag column besides its cells.

    Attributes:
        is_paired: ids repeat, with a different cell in each row.
        is_singular: the header implies one tag per cell, as "tag" and "Labels 2" do.
        input_schema: the schema of the model that the cells are queries for.
    """

    is_paired: bool = False
    is_singular: bool = False
    input_schema: InputSchema | None = None


def choose_separator(cells: pa.Array, hints: SeparatorHints) -> str | None:
    """Choose the separator of a tag column.

    Args:
        cells: large_string[R], trimmed and not empty.
        hints: what else is known about the column.

    Returns:
        A separator as `cells.split` takes it, or None if it is ambiguous whether space is one.
    """
    if not len(cells):
        return NONE
    sample = _sample_evenly(cells, _MAX_SAMPLE_CELLS)
    separator = _detect_markup(sample) or _detect_delimiter(sample, hints)
    if separator == "," and _has_spaced_commas(sample) and syntax.has_inner_commas(cells):
        separator = COMMA_SPACE
    if hints.input_schema and hints.input_schema.tag_keys:
        return _select_by_known_tags(sample, separator, hints.input_schema, hints.is_paired)
    return separator


def count_known_characters(cells: pa.Array, separator: str, known_keys: Collection[str]) -> int:
    """Return the total length of those tags in `cells` whose normalized form is in `known_keys`."""
    tags = pc.list_flatten(split(cells, separator)).to_pylist()
    keys = (normalize_key(clean_spelling(tag)) for tag in tags)
    return sum(len(key) for key in keys if key in known_keys)


def _select_by_known_tags(
    sample: pa.Array, detected: str | None, schema: InputSchema, is_paired: bool
) -> str:
    """A few queries hardly show their separator, but the right one yields the model's tags."""
    trained = [name for name in schema.separators if name != syntax.ONE_HOT]
    candidates = [detected or NONE, *trained, NONE, *_PUNCTUATION]
    if detected in (None, NONE) and not is_paired:
        candidates.append(SPACE)
    cells = sample[:_MAX_SCORED_CELLS]
    scores = {
        name: count_known_characters(cells, name, schema.tag_keys)
        for name in dict.fromkeys(candidates)
    }
    return max(scores, key=scores.__getitem__)  # a tie goes to the file's own evidence


def _detect_markup(sample: pa.Array) -> str | None:
    """Detect the forms in which each tag, or the whole cell, is enclosed or prefixed."""
    if match_cells(sample, _LIST).mean() > 0.5:
        is_weighted = match_cells(sample, _WEIGHTS) & ~match_cells(sample, _OBJECT)
        return syntax.WEIGHTS if is_weighted.any() else syntax.LIST
    is_bracketed = match_cells(sample, r"^(<[^<>]*>[\s,;]*)+$")
    has_bare_uris = match_cells(sample, _BARE_URIS) & ~match_cells(sample, rf"[,;|]\s*{_URI}")
    if has_bare_uris.any() and (has_bare_uris | is_bracketed).mean() > 0.9:
        return SPACE
    if is_bracketed.mean() > 0.5:
        return syntax.ANGLE_BRACKETS
    if match_cells(sample, r"^#[^\s#]").mean() > 0.5:
        # In "#a; b; c" the sign is part of one tag's name.
        unmarked_count = match_cells(sample, r"(?s)^#.*([,;]\s*[^\s#]|\|)").sum()
        if unmarked_count <= 0.2 * match_cells(sample, r"[^#]#[^\s#]").sum():
            return syntax.HASHTAGS
    return None


def _detect_delimiter(sample: pa.Array, hints: SeparatorHints) -> str | None:
    masked = pc.replace_substring_regex(sample, _QUOTED_TAG, r"\1_")
    masked = pc.replace_substring_regex(masked, f"{ENTITY}|{_NAME_WITH_COMMA}", "_")
    counts = {name: match_cells(masked, f"[{DELIMITERS[name]}]").sum() for name in _PUNCTUATION}
    counts[" · "] = match_cells(masked, " · ").sum()
    max_count = max(counts.values())
    delimiter = next(name for name, count in counts.items() if count >= 0.3 * max_count)

    if hints.is_paired or hints.is_singular:
        # One tag per cell is expected, and a tag may contain a comma now and then.
        is_pair_table = hints.is_paired and hints.is_singular
        if max_count < 0.2 * len(sample):
            return SPACE if not hints.is_paired and _are_words_recombined(sample) else NONE
        if is_pair_table and delimiter == "," and not _are_pieces_reused(sample, ","):
            return NONE
        return _resolve_mixed_punctuation(sample, delimiter)

    all_delimiters = "".join(DELIMITERS[name] for name in _PUNCTUATION)
    is_only_spaced = match_cells(masked, _WHITESPACE) & ~match_cells(masked, f"[{all_delimiters}]")
    is_frequent = max_count >= 0.1 * is_only_spaced.sum()
    if max_count and (is_frequent or not _are_words_recombined(sample)):
        return _resolve_mixed_punctuation(sample, delimiter)
    if match_cells(sample, r'^"[^"]*"$|(^|\s)"[^"]*\s[^"]*"(\s|$)').mean() >= 0.05:
        return SPACE  # quotes around a phrase are needed only where space separates tags
    return _detect_space(sample) if is_only_spaced.any() else NONE


def _resolve_mixed_punctuation(sample: pa.Array, delimiter: str) -> str:
    """Decide whether the other characters of `,;|` separate tags too, or are part of them."""
    if delimiter not in (",", ";", "|"):
        return delimiter
    other_pattern = f"[{',;|'.replace(delimiter, '')}]"
    if not match_cells(sample, other_pattern).any():
        return delimiter
    if delimiter == "," and _are_commas_inside_tags(sample):
        return ";"
    piece_counts = Counter(piece for cell in _split_distinct(sample, delimiter) for piece in cell)
    compounds = [piece for piece in piece_counts if re.search(other_pattern, piece)]
    parts = [part.strip() for piece in compounds for part in re.split(other_pattern, piece)]
    if not compounds or np.mean([piece_counts[piece] > 1 for piece in compounds]) > 0.5:
        return delimiter
    are_parts_tags = np.mean([part in piece_counts for part in parts]) >= 0.5
    has_spaced_semicolons = delimiter == "," and any("; " in piece for piece in compounds)
    return MIXED if are_parts_tags or has_spaced_semicolons else delimiter


def _are_commas_inside_tags(sample: pa.Array) -> bool:
    """Whether "Smith, J" in "Smith, J; Doe, A" is also a whole cell, while "Smith" never is."""
    cells = _split_distinct(sample, ";")
    pieces = {piece for cell in cells for piece in cell}
    whole_cells = {cell[0] for cell in cells if len(cell) == 1}
    nested = {piece for cell in cells if len(cell) > 1 for piece in cell if "," in piece}
    parts = {part.strip() for piece in nested for part in piece.split(",")}
    return bool(nested) and 2 * len(nested & whole_cells) >= len(nested) and not parts & pieces


def _detect_space(sample: pa.Array) -> str | None:
    """Decide whether cells without punctuation are lists of words or single phrases."""
    if match_cells(sample, _PATH).mean() >= 0.1:
        return NONE
    if match_cells(sample, " / ").mean() >= 0.1:
        return " / " if _are_pieces_reused(sample, " / ") else NONE
    if _are_words_recombined(sample):
        return SPACE
    cells = _split_distinct(sample, SPACE)
    lengths = [len(cell) for cell in cells if cell] or [1]
    if np.mean([bool(_CONNECTIVES.intersection(cell)) for cell in cells]) >= 0.15:
        return NONE
    mobility = _compute_mobility(cells)
    has_fixed_order = mobility is not None and mobility < 0.25
    distinct_count = len(sample.unique())
    if 2 * distinct_count <= len(sample):
        # The same few cells recur: they are names such as "science fiction", or fixed sets.
        is_short = np.median(lengths) <= 2 and (min(lengths) == 1 or has_fixed_order)
        return NONE if is_short else None
    # People who separate tags by spaces join the words of one tag with a hyphen or an underscore.
    if match_cells(sample, r"\pL[-_]\pL").mean() >= 0.25 or np.median(lengths) > 3:
        return SPACE
    phrases = sample.filter(match_cells(sample, _WHITESPACE))
    if len(phrases.unique()) < len(phrases) and (has_fixed_order or mobility is None):
        return NONE if has_fixed_order or set(lengths) == {2} else None
    is_ambiguous = has_fixed_order and len(cells) >= 5 and set(lengths) == {2}
    return None if is_ambiguous else SPACE


def _compute_mobility(cells: list[list[str]]) -> float | None:
    """Return the fraction of recurring pieces that do not keep to one end of their cells.

    Tags occur in any position, whereas "learning" always ends its phrase. The result is None if
    no piece occurs in two cells.
    """
    positions: dict[str, list[tuple[bool, bool]]] = {}
    for cell in cells:
        for index, piece in enumerate(cell):
            positions.setdefault(piece, []).append((index == 0, index == len(cell) - 1))
    is_mobile = [len(set(ends)) > 1 for ends in positions.values() if len(ends) > 1]
    return float(np.mean(is_mobile)) if is_mobile else None


def _are_pieces_reused(sample: pa.Array, separator: str) -> bool:
    """Whether the pieces of multi-piece cells also occur alone or in other positions."""
    cells = _split_distinct(sample, separator)
    is_common = np.mean([len(cell) > 1 for cell in cells]) >= 0.4
    return bool(is_common and (_compute_mobility(cells) or 0) > 0.5)


def _are_words_recombined(sample: pa.Array) -> bool:
    """Tags combine freely, so there are more distinct cells than distinct words. Phrases do not."""
    distinct = sample.unique()
    if match_cells(distinct, _PATH).mean() >= 0.1:
        return False
    return len(distinct) > len(pc.list_flatten(pc.utf8_split_whitespace(distinct)).unique())


def _has_spaced_commas(sample: pa.Array) -> bool:
    spaced_count = match_cells(sample, r"\pL\S*,\s|,\s\S*\pL").sum()
    masked = pc.replace_substring_regex(sample, syntax.INNER_COMMA, "")
    return bool(spaced_count and spaced_count >= match_cells(masked, r"\pL,\S|,\pL").sum())


def _split_distinct(sample: pa.Array, separator: str) -> list[list[str]]:
    lists = split(_sample_evenly(sample.unique(), _MAX_PYTHON_CELLS), separator).to_pylist()
    return [[normalize_key(piece) for piece in cell if piece.strip()] for cell in lists]


def _sample_evenly(cells: pa.Array, max_count: int) -> pa.Array:
    return cells.take(np.linspace(0, len(cells) - 1, min(len(cells), max_count)).astype(int))
