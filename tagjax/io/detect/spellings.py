"""From a tag as an export spells it to the tag itself, and values that mean "no tags"."""

import html
import re
from collections.abc import Collection
from html.entities import html5

import numpy as np
import pyarrow as pa

from tagjax.data.dataset import Dataset
from tagjax.data.normalization import normalize_key
from tagjax.errors import format_count, logger
from tagjax.io.table import TEXT, match_cells

# These patterns are valid for both RE2 and Python.
ENTITY = r"&(?:amp;)?(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,30});"
SHEET_ERROR = r"^#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!|NV|#+)$"
NO_TAGS = (
    r"(?i)^[(\[<]?(none|null|nil|nan|n/?a|n\.a\.|\\N|empty|untagged|uncategori[sz]ed|[-–—?]+|"
    rf"no (tags?|keywords?|genres?|topics?|labels?)( listed)?)[)\]>]?$|{SHEET_ERROR}"
)

# The soft hyphen, zero-width spaces, and marks that only control text direction.
_INVISIBLE = "\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff"
# Joiners carry meaning in emoji and in Arabic and Indic scripts, but not after these letters.
_JOINERS = "\u200c\u200d"
_INVISIBLE_RUN = re.compile(f"[{_INVISIBLE}]+|(?<![^ -\u052f])[{_JOINERS}]+")
_BRACKETED_URI = re.compile(r"<([A-Za-z][\w+.-]*:[^<>\s]+)>")
_NEEDS_CLEANING = f"[&<#{_INVISIBLE}{_JOINERS}]"


def decode_entities(text: str) -> str:
    """Decode the HTML entities in `text`. Unlike `html.unescape`, this leaves "R&copy" alone."""
    return re.sub(ENTITY, _decode_entity, text) if "&" in text else text


def clean_spelling(spelling: str) -> str:
    """Return `spelling` without HTML entities, invisible characters or brackets around a URI."""
    cleaned = _INVISIBLE_RUN.sub("", decode_entities(spelling)).strip()
    uri = _BRACKETED_URI.fullmatch(cleaned)
    return uri[1] if uri else cleaned


def make_match_key(spelling: str) -> str:
    """Return a key that is equal for all spellings that the reader may merge into one tag."""
    key = normalize_key(clean_spelling(spelling))
    return key[1:] if _is_hashtag(key) else key


def clean_spellings(spellings: pa.Array, known_keys: Collection[str]) -> list[str]:
    """Clean the distinct spellings of one source.

    "#work" becomes "work" only if that tag exists too: in a reference manager, the sign is part
    of a name such as "#nosource".

    Args:
        spellings: large_string[S].
        known_keys: a model's normalized tags. A spelling among them is left as it is.

    Returns:
        The S cleaned spellings.
    """
    names = spellings.to_pylist()
    candidates = np.flatnonzero(match_cells(spellings, _NEEDS_CLEANING)).tolist()
    indices = [index for index in candidates if normalize_key(names[index]) not in known_keys]
    for index in indices:
        names[index] = clean_spelling(names[index])
    hashtag_indices = [index for index in indices if _is_hashtag(names[index])]
    keys = set(map(normalize_key, names)) if hashtag_indices else set()
    for index in hashtag_indices:
        bare_key = normalize_key(names[index][1:])
        if bare_key in keys or bare_key in known_keys:
            names[index] = names[index][1:]
    return names


def drop_placeholders(data: Dataset, known_keys: Collection[str]) -> Dataset:
    """Drop tags such as "none" that never occur beside another tag, as a real tag would.

    Args:
        data: the items of one source.
        known_keys: a model's normalized tags, which are never dropped.

    Returns:
        The items without those tags.
    """
    is_placeholder = match_cells(pa.array(data.tag_names, TEXT), NO_TAGS)
    if not is_placeholder.any():
        return data
    is_placeholder[data.tags[np.flatnonzero(data.tags_per_item > 1)].indices] = False
    item_counts = data.items_per_tag
    for index in np.flatnonzero(is_placeholder):
        name = data.tag_names[index]
        if normalize_key(name) in known_keys:
            is_placeholder[index] = False
        else:
            count = format_count(int(item_counts[index]), "item")
            logger.warning(f"{data.name}: {name!r} is read as no tags, on {count}.")
    return data.keep_tags(~is_placeholder)


def _decode_entity(match: re.Match[str]) -> str:
    name = match[0][1:].removeprefix("amp;") or "amp;"
    if name.startswith("#") or name in html5:
        return html.unescape(f"&{name}")
    return match[0].replace("&amp;", "&")


def _is_hashtag(tag: str) -> bool:
    """The sign in "#1" is a number sign, so that tag is not "1"."""
    return tag.startswith("#") and len(tag) > 1 and not tag[1:].isdigit() and tag[1] != "#"
