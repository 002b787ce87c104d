"""Errors and warnings for users, and helpers that format their messages."""

import difflib
import logging
from collections.abc import Iterable

# Warnings reach standard error unless the program configures logging.
logger = logging.getLogger("tagjax")


class TagjaxError(ValueError):
    """An error in the user's data, settings or files. The message gives cause and remedy."""


class DivergenceError(TagjaxError):
    """Training produced a non-finite loss, or a model returned NaN scores."""


def find_closest_match(word: str, known: Iterable[str]) -> str | None:
    """Return the element of `known` that is spelled most like `word`, or None if none is close."""
    return next(iter(difflib.get_close_matches(word, list(known), n=1)), None)


def make_unknown_name_error(kind: str, word: str, known: Iterable[str]) -> TagjaxError:
    """Return the error for `word`, the name of a `kind` of thing that is not among `known`."""
    known = list(known)
    match = find_closest_match(word, known)
    hint = f" Did you mean {match!r}?" if match else ""
    return TagjaxError(f"Unknown {kind} {word!r}.{hint} Choose from: {', '.join(known) or 'none'}.")


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or plural, such as "1,200 items"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
