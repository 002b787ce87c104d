"""Which item ids a model file may store."""

import re
from collections.abc import Iterable, Sequence

_KEY = re.compile(r"[A-Za-z0-9_.:#-]{1,64}")
_DIGIT = re.compile(r"[0-9]")
_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z]{3,}(?![A-Za-z0-9])")


def is_plain_key(item_id: str) -> bool:
    """Return whether `item_id` is a key such as "17", "post-17" or a UUID, and not readable text.

    A plain key has at most 64 ASCII letters, digits and `_.:#-`. Unless it is shorter than three
    characters, it has a digit and at most one word.
    """
    if not _KEY.fullmatch(item_id):
        return False
    if item_id.isdigit() or len(item_id) < 3:
        return True
    return bool(_DIGIT.search(item_id)) and len(_WORD.findall(item_id)) <= 1


def redact_ids(ids: Sequence[str], positions: Iterable[int]) -> list[str]:
    """Replace the ids that are not plain keys, such as e-mail addresses, by positions.

    Args:
        ids: the items' ids.
        positions: each item's position in the data, counted from 1.

    Returns:
        One id for each item. If most ids are text, all become positions. Otherwise the others are
        kept, and a position gets the prefix "#" so that it cannot be taken for an id.
    """
    plain_mask = list(map(is_plain_key, ids))
    if 2 * sum(plain_mask) < len(ids):
        return list(map(str, positions))
    return [
        item_id if is_plain else f"#{position}"
        for item_id, is_plain, position in zip(ids, plain_mask, positions, strict=True)
    ]
