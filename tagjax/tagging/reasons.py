"""The reason for a suggestion, in plain words."""

from collections import defaultdict
from collections.abc import Sequence

from tagjax.tagging.results import Result, Suggestion

_MAX_SIMILAR_ITEMS = 2
_MAX_QUOTE_LENGTH = 80


def format_reason(result: Result, suggestion: Suggestion, has_titles: bool) -> str:
    """Say why a tag is suggested.

    Args:
        result: the item's result.
        suggestion: one of its suggestions.
        has_titles: whether each reason of the kind "item" holds a title, or "" for an unknown one.
            If not, it holds an id, which would tell a reader nothing.

    Returns:
        One to three short sentences. Without explanations, they name the inputs that were used.
    """
    names: dict[str, list[str]] = defaultdict(list)
    for reason in result.because[suggestion.tag] if result.because else ():
        names[reason.kind].append(result.get_reason_name(reason))
    sentences = []
    if names["word"]:
        sentences.append(f"It mentions {_join_quoted(names['word'])}.")
    if names["tag"]:
        sentences.append(f"Items tagged {_join_quoted(names['tag'], 'or')} often have this tag.")
    titles = list(dict.fromkeys(filter(None, names["item"])))[:_MAX_SIMILAR_ITEMS]
    if titles and has_titles:
        subject = "Similar items have" if len(titles) > 1 else "A similar item has"
        sentences.append(f"{subject} this tag: {_join_quoted(titles)}.")
    elif names["item"]:
        sentences.append("Similar training items have this tag.")
    if sentences:
        return " ".join(sentences)
    if result.is_fallback:
        return "It is one of the most common tags."
    return f"Suggested from the item's {_join_words(result.basis, 'and')}."


def _join_quoted(texts: Sequence[str], conjunction: str = "and") -> str:
    limit = _MAX_QUOTE_LENGTH
    quoted = [f"“{text}”" if len(text) <= limit else f"“{text[: limit - 1]}…”" for text in texts]
    return _join_words(quoted, conjunction)


def _join_words(words: Sequence[str], conjunction: str) -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last
