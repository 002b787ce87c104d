"""What a header's words imply about its column, and which row of a file is the header row."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache

from tagjax.data.normalization import normalize_key
from tagjax.io.detect import header_words

ROWS_SEARCHED = 30
# Added to the rank of a header that has other words beside the role's word.
PARTIAL_MATCH_PENALTY = 10

_EXACT_MATCH_SCORE = 2
_MAX_HEADER_WORDS = 6
_MAX_HEADER_LENGTH = 200
_TIERS = {
    role: [frozenset(words.split()) for words in tiers]
    for role, tiers in header_words.ROLE_WORDS.items()
}
_EXCLUDED = {role: frozenset(words.split()) for role, words in header_words.EXCLUDED_WORDS.items()}


def split_header(header: str) -> list[str]:
    """Split a header into lower-case words without accents, numbering or "(s)".

    For example, "OwnerUserId" gives owner, user and id, and "Tag(s) 2" gives tags.
    """
    return list(_split_header(header[:_MAX_HEADER_LENGTH]))


def rank_header(role: str, header: str) -> int | None:
    """Rank how well `header` suits `role`.

    Args:
        role: "tags", "title", "text", "label", "id" or "features".
        header: a column's header.

    Returns:
        The tier of the role's word in the header, counted from 0, plus `PARTIAL_MATCH_PENALTY` if
        the header has other words too. None if the header does not suit the role.
    """
    words = split_header(header)
    if len(words) > _MAX_HEADER_WORDS or not _EXCLUDED[role].isdisjoint(words):
        return None
    for tier, tier_words in enumerate(_TIERS[role]):
        if not tier_words.isdisjoint(words):
            return tier if len(words) == 1 else tier + PARTIAL_MATCH_PENALTY
    return None


def is_singular_header(header: str) -> bool:
    """Return whether `header` names one tag, as "tag" or "genre" does, and not several."""
    return not set(header_words.SINGULAR_TAG_WORDS.split()).isdisjoint(split_header(header))


def score_header(cells: Sequence[str], named_headers: Collection[str]) -> int:
    """Score how much a row looks like a header row.

    Args:
        cells: the row.
        named_headers: normalized headers that the user or a model named.

    Returns:
        2 for each named header and each role with an exact match, plus 1 for each role with only
        a partial match.
    """
    scores: dict[str, int] = {}
    for cell in cells:
        ranks = {role: rank_header(role, cell) for role in _TIERS}
        matches = {role: rank for role, rank in ranks.items() if rank is not None}
        if normalize_key(cell) in named_headers:
            scores[cell] = _EXACT_MATCH_SCORE
        elif matches:
            role = min(matches, key=matches.__getitem__)
            score = _EXACT_MATCH_SCORE if matches[role] < PARTIAL_MATCH_PENALTY else 1
            scores[role] = max(scores.get(role, 0), score)
    return sum(scores.values())


def find_header(rows: Sequence[Sequence[str]], named_headers: Collection[str]) -> tuple[int, int]:
    """Find the header row among the first rows of a file, which may start with title rows.

    Args:
        rows: up to `ROWS_SEARCHED` rows that are not blank.
        named_headers: normalized headers that the user or a model named.

    Returns:
        The index of the header row, and its `score_header`.
    """
    if not rows:
        return 0, 0
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    scores = [score_header(row, named_headers) for row in rows]
    first_wide = next((i for i, width in enumerate(widths) if 2 * width > max(widths)), 0)
    best = next((i for i in range(first_wide) if scores[i] >= _EXACT_MATCH_SCORE), first_wide)
    for index in range(best + 1, len(rows)):
        # Cells such as "item 1" and "tag 7" are data, so they do not count for a later row.
        cells = [
            cell
            for cell in rows[index]
            if normalize_key(cell) in named_headers or not re.search(r"\d", cell)
        ]
        score = score_header(cells, named_headers)
        is_wider = widths[index] > widths[best]
        is_better = score > scores[best] and (is_wider or scores[best] < _EXACT_MATCH_SCORE)
        follows_title = score == scores[best] and is_wider and widths[best] == 1
        if score >= _EXACT_MATCH_SCORE and (is_better or follows_title):
            best = index
    return best, scores[best]


@lru_cache(maxsize=4096)
def _split_header(header: str) -> tuple[str, ...]:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", header))
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFC", unaccented))
    text = " ".join(re.findall(r"[^\W\d_]+", spaced.lower().replace("(s)", "s")))
    for replacement, pattern in header_words.PHRASES.items():
        text = re.sub(rf"\b(?:{pattern})\b", replacement, text)
    return tuple(re.sub(rf"\B(?:{header_words.COMPOUND_ENDINGS})\b", r" \g<0>", text).split())
