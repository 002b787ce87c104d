"""Warnings about the tags and labels of queries that a model does not know."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from tagjax.data.encoder import Encoder
from tagjax.data.normalization import normalize_key
from tagjax.errors import find_closest_match, format_count, logger
from tagjax.tagging.results import Result

_MAX_LISTED_TAGS, _MAX_LISTED_LABELS = 5, 20
# Comparing spellings takes about 5 µs for each known tag.
_MAX_COMPARED_TAGS = 50_000
# URIs and codes that are spelled alike are not related.
_IDENTIFIER = re.compile(r"://|^urn:|\d{3}")


class InputNotices:
    """Reports each unknown input once, however many parts the queries arrive in.

    Args:
        encoder: the model's encoder.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._unknown_keys: set[str] = set()
        self._first_unknown_label = ""
        self._unknown_label_count = 0

    def add_unknown_tags(self, tags: Iterable[str]) -> None:
        """Count `tags`, and log the first few at once."""
        for tag in tags:
            key = normalize_key(tag)
            if key not in self._unknown_keys and len(self._unknown_keys) < _MAX_LISTED_TAGS:
                logger.warning(f"The unknown tag {tag!r} is ignored{self._format_hint(key)}.")
            self._unknown_keys.add(key)

    def add_unknown_labels(self, labels: np.ndarray) -> None:
        """Count `labels`, which has one string for each item with an unknown label."""
        if len(labels):
            self._first_unknown_label = self._first_unknown_label or labels[0]
            self._unknown_label_count += len(labels)

    def log_totals(self) -> None:
        """Log the number of unknown tags that were not listed, and of unknown labels."""
        unlisted_count = len(self._unknown_keys) - _MAX_LISTED_TAGS
        if unlisted_count > 0:
            logger.warning(f"Ignored {format_count(unlisted_count, 'more unknown tag')}.")
        if self._unknown_label_count:
            known = ", ".join(self._encoder.label_names[:_MAX_LISTED_LABELS]) or "no labels"
            logger.warning(
                f"Unknown labels, such as {self._first_unknown_label!r}, are ignored on "
                f"{format_count(self._unknown_label_count, 'item')}. The model knows {known}."
            )

    def _format_hint(self, key: str) -> str:
        if _IDENTIFIER.search(key):
            return ""
        index = self._encoder.tag_index
        is_large = len(index) > _MAX_COMPARED_TAGS
        candidates = [known for known in index if known[:1] == key[:1]] if is_large else index
        match = find_closest_match(key, candidates)
        if match is None:
            return ""
        return f"; the nearest known tag is {self._encoder.names.spellings[index[match]]!r}"


def log_fallbacks(results: Iterable[Result], model_name: str) -> Iterator[Result]:
    """Yield `results`, and then log how many had no input that the model `model_name` knows."""
    popular_count = empty_count = 0
    for result in results:
        if result.is_fallback:
            popular_count += bool(result)
            empty_count += not result
        yield result
    for count, outcome in ((popular_count, "popular tags"), (empty_count, "no suggestions")):
        if count:
            items = format_count(count, "item")
            logger.warning(f"{items} had no input that {model_name} knows, and got {outcome}.")
