"""How the spellings of two tags are related."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from enum import Enum
from itertools import chain, combinations
from typing import NamedTuple

from tagjax.data.folding import expand_digraphs, fold_marks, stem_word, strip_plural
from tagjax.data.segmentation import find_words, is_unspaced

_MIN_TYPO_LENGTH = 5
_MAX_NAME_LENGTH = 60
_MIN_SIMILARITY = 0.8
_MAX_ABBREVIATION_LENGTH = 5
# A larger group of names with one key is a series, such as "plan-a" to "plan-z".
_MAX_GROUP_SIZE = 12
_MAX_WORD_LENGTH = 12
_VOWELS = "aeiouy"
_SAME_SOUND = str.maketrans("qcz", "kks")
_PLURAL_ENDINGS = (("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"))


class Relation(Enum):
    """A relation between two names. Its value completes the sentence "The names ..."."""

    VARIANT = "differ only in punctuation or accents"
    PLURAL = "are singular and plural"
    TYPO = "differ by one letter"
    INFLECTION = "are forms of the same words"
    ABBREVIATION = "look like an abbreviation and its full form"
    SIMILAR = "are spelled alike"
    UNRELATED = "are unrelated"
    NARROWER = "differ by added words"
    DISTINCT = "differ in a number, a symbol or a derivation"


class Spelling(NamedTuple):
    """The forms of a name that are compared.

    Attributes:
        words: its words, without accents.
        joined: those words without spaces.
        expanded: the same with "ae" for "ä", and so on.
        stems: the stems of the words, sorted.
        numbers: the digits and symbols of each word that has any.
    """

    words: list[str]
    joined: str
    expanded: str
    stems: tuple[str, ...]
    numbers: list[str]


def parse_spelling(name: str) -> Spelling:
    """Return the forms of `name`."""
    accented = find_words(name)
    words = list(map(fold_marks, accented))
    stems = sorted(map(stem_word, words))
    numbers = ["".join(c for c in word if c.isdigit() or c in "+#") for word in words]
    expanded = fold_marks(expand_digraphs("".join(accented)))
    return Spelling(words, "".join(words), expanded, tuple(stems), list(filter(None, numbers)))


def find_relation(first: Spelling, second: Spelling) -> Relation:
    """Return the closest relation between two names."""
    if first.numbers != second.numbers:
        return Relation.DISTINCT
    if not first.joined or not second.joined:
        return Relation.UNRELATED
    if first.joined == second.joined or first.expanded == second.expanded:
        return Relation.VARIANT
    short, long = sorted((first, second), key=lambda spelling: len(spelling.joined))
    if _is_plural(short, long):
        return Relation.PLURAL
    # A final y derives another word: jerk and jerky, bake and bakery.
    if long.joined in (short.joined + "y", short.joined + "ry"):
        return Relation.DISTINCT
    if _is_typo(short, long):
        return Relation.TYPO
    if first.stems == second.stems:
        return Relation.INFLECTION
    if _is_abbreviation(short, long):
        return Relation.ABBREVIATION
    if set(short.stems) < set(long.stems) or short.joined in long.joined:
        return Relation.NARROWER
    is_similar = SequenceMatcher(None, short.joined, long.joined).ratio() >= _MIN_SIMILARITY
    return Relation.SIMILAR if is_similar else Relation.UNRELATED


def list_spelling_candidates(spellings: Sequence[Spelling]) -> set[tuple[int, int]]:
    """Return index pairs (i < j) of names that may be related, without comparing all pairs."""
    groups = defaultdict(list)
    for index, spelling in enumerate(spellings):
        if 0 < len(spelling.joined) <= _MAX_NAME_LENGTH:
            for key in _list_keys(spelling):
                groups[key].append(index)
    small_groups = (group for group in groups.values() if len(group) <= _MAX_GROUP_SIZE)
    pairs = {pair for group in small_groups for pair in combinations(group, 2)}
    return pairs | _list_contraction_pairs(spellings)


def _list_contraction_pairs(spellings: Sequence[Spelling]) -> set[tuple[int, int]]:
    """Pairs of a word and a name that is its first letter and two or three of its consonants."""
    sounds = [spelling.joined.translate(_SAME_SOUND) for spelling in spellings]
    short_names = {sound: index for index, sound in enumerate(sounds) if len(sound) <= 4}
    pairs = set()
    for index, sound in enumerate(sounds):
        if len(spellings[index].words) > 1 or not _MIN_TYPO_LENGTH < len(sound) <= _MAX_WORD_LENGTH:
            continue
        consonants = [letter for letter in sound[1:] if letter not in _VOWELS]
        for letters in chain(combinations(consonants, 2), combinations(consonants, 3)):
            other = short_names.get(sound[0] + "".join(letters))
            if other is not None:
                pairs.add((min(index, other), max(index, other)))
    return pairs


def _list_keys(spelling: Spelling) -> set[str]:
    joined = spelling.joined
    keys = {joined, spelling.expanded, " ".join(spelling.stems), *_list_singulars(joined)}
    if len(spelling.words) > 1:
        keys.add("".join(word[0] for word in spelling.words))
    if len(joined) >= _MIN_TYPO_LENGTH:
        keys.update(joined[:index] + joined[index + 1 :] for index in range(len(joined)))
    return keys


def _list_singulars(word: str) -> Iterable[str]:
    for plural, singular in _PLURAL_ENDINGS:
        if word.endswith(plural) and len(word) - len(plural) + len(singular) >= 3:
            yield word.removesuffix(plural) + singular


def _is_plural(short: Spelling, long: Spelling) -> bool:
    if short.joined in _list_singulars(long.joined):
        return True
    return list(map(strip_plural, short.words)) == list(map(strip_plural, long.words))


def _is_typo(short: Spelling, long: Spelling) -> bool:
    """Whether one insertion, replacement or transposition after the first letter relates them."""
    first, second = short.joined, long.joined
    start = next((i for i, letter in enumerate(first) if letter != second[i]), len(first))
    if len(first) == len(second):
        is_swapped = first[start : start + 2] == second[start : start + 2][::-1]
        end = start + 1 + is_swapped
        is_one_edit = first[end:] == second[end:]
    else:
        is_one_edit = first[start:] == second[start + 1 :]
    # In "vitamin-c" and "vitamin-d", or in an unspaced script, one character is a whole word.
    changed_words = set(long.words) - set(short.words)
    is_long = all(len(word) >= _MIN_TYPO_LENGTH and not is_unspaced(word) for word in changed_words)
    return is_one_edit and is_long and start > 0


def _is_abbreviation(short: Spelling, long: Spelling) -> bool:
    """Whether `short` is the initials of `long`, or its first letter and some consonants."""
    letters, full = short.joined.translate(_SAME_SOUND), long.joined.translate(_SAME_SOUND)
    if not 1 < len(letters) <= _MAX_ABBREVIATION_LENGTH or len(full) < len(letters) + 3:
        return False
    if len(long.words) > 1:
        return short.joined == "".join(word[0] for word in long.words)
    if letters[0] != full[0]:
        return False
    remaining = iter(full)
    has_vowel = not set(letters[1:]).isdisjoint(_VOWELS)
    return not has_vowel and all(letter in remaining for letter in letters)
