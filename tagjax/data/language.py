"""Language codes, and the Snowball stemmer of a language."""

import re

from tagjax.errors import TagjaxError

_LANGUAGE_TAG = re.compile(r"([a-z]{2,3})(?:[-_][a-z0-9]{1,8})*", re.IGNORECASE | re.ASCII)
# Snowball has one Norwegian stemmer, under the code of the macrolanguage.
_STEMMER_CODES = {"nb": "no", "nn": "no"}


def normalize_language(code: str) -> str:
    """Reduce a language tag to its ISO 639 code.

    Args:
        code: a tag such as "de", "DE", "de-AT" or "de_DE".

    Returns:
        The code in lower case, such as "de".

    Raises:
        TagjaxError: `code` is not a language tag.
    """
    match = _LANGUAGE_TAG.fullmatch(code.strip())
    if match is None:
        raise TagjaxError(
            f"language must be an ISO 639 code such as en, de or pt-BR, but is {code!r}."
        )
    return match[1].lower()


def apply_snowball(words: list[str], language: str) -> list[str]:
    """Stem words with the Snowball stemmer of a language.

    Args:
        words: case-folded words.
        language: an ISO 639 code.

    Returns:
        One stem for each word; the words themselves if Snowball has no stemmer for `language`.
    """
    import Stemmer  # Only `language` needs it, and GPU hosts may lack it.

    try:
        # A stemmer is not thread-safe, so each call has its own.
        stemmer = Stemmer.Stemmer(_STEMMER_CODES.get(language, language), maxCacheSize=0)
    except KeyError:
        return words
    return [stem or word for stem, word in zip(stemmer.stemWords(words), words, strict=True)]
