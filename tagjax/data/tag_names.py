"""The names and labels of a model's tags, and the features that are derived from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from tagjax.data.dataset import factorize
from tagjax.data.text import make_name_key
from tagjax.data.tfidf import TfidfVectorizer
from tagjax.data.vocabulary import TagVocabulary

_MAX_NAME_LENGTH = 80
_NGRAM_LENGTH = 4


@dataclass(frozen=True, eq=False)
class TagNames:
    """The names of N tags, from which a model can derive features when it is fitted.

    Attributes:
        ids: the tags as they are written in data, by tag id.
        vectorizer: the vectorizer of the items' text, if they have any.
        vocabulary: supplies the labels. Without it, a tag's only label is the tag itself.
        language: the language of `spellings`.
        embeddings: float32[N, E], an embedding of each tag's labels; None without an embedder.
    """

    ids: Sequence[str]
    vectorizer: TfidfVectorizer | None = None
    vocabulary: TagVocabulary | None = None
    language: str | None = None
    embeddings: np.ndarray | None = None

    @property
    def spellings(self) -> Sequence[str]:
        """One name for each tag: its preferred label."""
        return self.list_names(self.language)

    @property
    def labels(self) -> Sequence[str]:
        """All L labels, in every language, ordered by tag id. Each tag has at least one."""
        return self._labels_with_tag_ids[0]

    @property
    def label_tag_ids(self) -> np.ndarray:
        """int32[L], the tag id of each element of `labels`."""
        return self._labels_with_tag_ids[1]

    def list_names(self, language: str | None) -> Sequence[str]:
        """Return each tag's name in `language`, as `TagVocabulary.get_names` selects it."""
        if self.vocabulary is None:
            return self.ids
        if language not in self._names_by_language:
            names, index = self.vocabulary.get_names(language), self.vocabulary.id_index
            by_tag = [names[index[tag]] if tag in index else tag for tag in self.ids]
            self._names_by_language[language] = by_tag
        return self._names_by_language[language]

    def encode_stems(self) -> sparse.csr_array:
        """Return binary [N, V], the known stems in each name. It requires a `vectorizer`."""
        assert self.vectorizer is not None
        tokens = self.vectorizer.analyzer.tokenize(self.spellings, [""] * len(self.spellings))
        return self.vectorizer.count_stems(tokens).sign()

    def encode_label_terms(self) -> tuple[sparse.csr_array, np.ndarray]:
        """Return binary [L, V], the known prefixes in each label, and int[L], its word count."""
        assert self.vectorizer is not None
        tokens = self.vectorizer.analyzer.tokenize(self.labels, [""] * len(self.labels))
        return self.vectorizer.count_prefixes(tokens).sign(), np.diff(tokens.offsets[::2])

    def encode_ngrams(self) -> sparse.csr_array:
        """Return binary [N, n-grams], the character 4-grams of each name after a leading space."""
        keys = (make_name_key(name)[:_MAX_NAME_LENGTH] for name in self.spellings)
        ngrams_by_tag = [_list_ngrams(f" {key}") for key in keys]
        columns, distinct = factorize(ngram for ngrams in ngrams_by_tag for ngram in ngrams)
        offsets = np.cumsum([0, *map(len, ngrams_by_tag)])
        ones = np.ones(len(columns), np.float32)
        return sparse.csr_array((ones, columns, offsets), (len(ngrams_by_tag), len(distinct)))

    @cached_property
    def _names_by_language(self) -> dict[str | None, list[str]]:
        return {}

    @cached_property
    def _labels_with_tag_ids(self) -> tuple[Sequence[str], np.ndarray]:
        tag_ids = np.arange(len(self.ids), dtype=np.int32)
        if self.vocabulary is None:
            return self.ids, tag_ids
        index, list_labels = self.vocabulary.id_index, self.vocabulary.list_labels
        by_tag = [list_labels(index[tag]) if tag in index else [tag] for tag in self.ids]
        labels = [label for tag_labels in by_tag for label in tag_labels]
        return labels, np.repeat(tag_ids, list(map(len, by_tag)))


def _list_ngrams(key: str) -> list[str]:
    starts = range(max(len(key) - _NGRAM_LENGTH + 1, 1))
    return list(dict.fromkeys(key[start : start + _NGRAM_LENGTH] for start in starts))
