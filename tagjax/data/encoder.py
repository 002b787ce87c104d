"""Strings to ids, in the same way for training items and for queries."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from tagjax.data.batch import Encoded
from tagjax.data.csr import move_columns
from tagjax.data.dataset import Dataset, get_features_or_nan
from tagjax.data.embedder import ProgressReporter, TextEmbedder
from tagjax.data.feature_scaling import FeatureScaler
from tagjax.data.language import normalize_language
from tagjax.data.splits import find_duplicate_groups
from tagjax.data.tag_lookup import TagLookup, build_index, find_ids
from tagjax.data.tag_mentions import MentionFinder
from tagjax.data.tag_names import TagNames
from tagjax.data.tag_selection import match_vocabulary, select_tags
from tagjax.data.text import TextAnalyzer, Tokens
from tagjax.data.tfidf import TextVectors, TfidfVectorizer
from tagjax.data.vocabulary import TagVocabulary
from tagjax.errors import TagjaxError

# Fewer queries are a one-off request, which is quick to embed again and would fill the cache.
_MIN_CACHED_QUERIES = 200
# Indexing the labels of fewer tags takes under 0.05 s, so their index is not stored.
_MIN_STORED_INDEX_TAGS = 5_000


@dataclass(frozen=True, eq=False)
class Encoder:
    """Converts a `Dataset` to the ids and vectors that models use. Create one with `Encoder.fit`.

    Attributes:
        tag_names: the N tags of the training items; a tag's id is its index. With a vocabulary
            they are its entries' ids, and the tags that have examples come first.
        label_names: the labels of the training items; a label's id is its index.
        popularity: float32[N], the fraction of the tagged training items that have each tag, and
            -inf for an evidence-only tag.
        vectorizer: maps text to tf-idf vectors; None if the model uses no text.
        n_features: the width D of the feature vectors; 0 if the model uses none.
        feature_scaler: clips extreme feature values; None leaves them unchanged.
        aliases: for each old name, the tag that replaces it.
        vocabulary: the allowed tags and their labels; None allows any tag.
        language: the language in which names are shown.
        embedder: the pretrained text model; None if the model uses none.
        includes_unused_tags: whether `tag_names` has every entry of the vocabulary.
        lookup: a cache of indexes. It is replaced if it was built for other tags.
    """

    tag_names: list[str]
    label_names: list[str]
    popularity: np.ndarray
    vectorizer: TfidfVectorizer | None = None
    n_features: int = 0
    feature_scaler: FeatureScaler | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    vocabulary: TagVocabulary | None = None
    language: str | None = None
    embedder: TextEmbedder | None = None
    includes_unused_tags: bool = False
    lookup: TagLookup = field(default_factory=lambda: TagLookup([], None, {}, None), repr=False)

    def __post_init__(self) -> None:
        analyzer = None if self.vectorizer is None else self.vectorizer.analyzer
        required = TagLookup(self.tag_names, self.vocabulary, self.aliases, analyzer)
        if self.lookup != required:
            object.__setattr__(self, "lookup", required)

    @classmethod
    def fit(
        cls,
        data: Dataset,
        inputs: Collection[str],
        vocabulary: TagVocabulary | None = None,
        language: str | None = None,
        embedder: TextEmbedder | None = None,
        include_unused_tags: bool = True,
        progress: ProgressReporter | None = None,
    ) -> tuple[Self, Encoded]:
        """Learn the tags, labels, word stems and feature bounds of the training items.

        Args:
            data: the training items. With a vocabulary, they need no tag, and there may be none.
            inputs: the model's `inputs`. Text and features are encoded only if they are listed.
            vocabulary: the allowed tags. Any other tag of `data` is dropped, unless it is
                evidence-only.
            language: the code of the language of the text and of the names that are shown.
            embedder: embeds the items' text and the tags' labels.
            include_unused_tags: whether the vocabulary's entries that no item has get a tag id.
            progress: reports the embedder's progress.

        Returns:
            The encoder, and `data` encoded by it.

        Raises:
            TagjaxError: there is no tag to suggest, or no text for the embedder.
        """
        if vocabulary is not None:
            data = match_vocabulary(data, vocabulary)
        encoder = cls(
            select_tags(data, vocabulary, include_unused_tags),
            data.label_names,
            np.empty(0),
            aliases=data.aliases,
            vocabulary=vocabulary,
            language=language,
            embedder=embedder if "text" in inputs else None,
            includes_unused_tags=vocabulary is not None and include_unused_tags,
        )
        if "features" in inputs and data.features is not None:
            scaler = FeatureScaler.fit(data.features)
            encoder = replace(encoder, n_features=data.features.shape[1], feature_scaler=scaler)
        text = mentions = None
        if "text" in inputs and ("text" in data.inputs or encoder.includes_unused_tags):
            analyzer = TextAnalyzer(language=language)
            tokens = tokenize_items(analyzer, data)
            labels = encoder.names.labels if encoder.includes_unused_tags else []
            label_words = analyzer.tokenize_plain(labels).words
            vectorizer, vectors = TfidfVectorizer.fit(analyzer, tokens, data.tags, label_words)
            if len(vectorizer.idf) or encoder.includes_unused_tags:
                encoder = replace(encoder, vectorizer=vectorizer)
                text, mentions = vectors, encoder.lookup.mention_finder.count_mentions(tokens)
        elif encoder.embedder is not None:
            raise TagjaxError(f"An embedder needs text, but no item in {data.name} has any.")
        encoded = encoder._build_encoded(data, text, mentions)
        encoded = encoder._add_training_fields(encoded, data, progress)
        return replace(encoder, popularity=encoded.compute_popularity()), encoded

    def encode(self, data: Dataset, progress: ProgressReporter | None = None) -> Encoded:
        """Encode items. Tags, words and labels that the training items lack are skipped.

        Args:
            data: any items.
            progress: reports the embedder's progress.

        Returns:
            The items in this encoder's ids.

        Raises:
            TagjaxError: the feature vectors of `data` do not have `n_features` values.
        """
        embeddings = self._embed_items(data, progress, store=len(data) >= _MIN_CACHED_QUERIES)
        return replace(self._encode_without_embeddings(data), embeddings=embeddings)

    def encode_for_training(
        self, data: Dataset, progress: ProgressReporter | None = None
    ) -> Encoded:
        """Encode as `encode` does, with duplicate groups, evidence-only tags and tag embeddings."""
        return self._add_training_fields(self._encode_without_embeddings(data), data, progress)

    def encode_all_tags(self, data: Dataset) -> sparse.csr_array:
        """Return the tags of `data` as [items, N + unknown tags], so that metrics count misses."""
        columns = self.find_tag_ids(data.tag_names)
        unknown_mask = columns < 0
        width = len(self.tag_names) + int(unknown_mask.sum())
        columns[unknown_mask] = np.arange(len(self.tag_names), width)
        return _move_tag_columns(data.tags, columns, width)

    def find_tag_ids(self, names: Sequence[str]) -> np.ndarray:
        """Return int32[names], the id of each tag, label or alias in any spelling, or -1."""
        return self.lookup.find_tag_ids(names)

    @cached_property
    def names(self) -> TagNames:
        """The tags' names and labels."""
        return TagNames(self.tag_names, self.vectorizer, self.vocabulary, self.language)

    def get_display_names(self, language: str | None = None) -> Sequence[str] | None:
        """Return the label to show for each tag.

        Args:
            language: a language tag such as "de" or "pt-BR"; by default the training language.

        Returns:
            N strings, or None if there is no vocabulary.

        Raises:
            TagjaxError: there are no labels in `language`.
        """
        code = self.language if language is None else normalize_language(language)
        if code != self.language:
            available = self.vocabulary.languages if self.vocabulary else []
            if code not in available:
                raise _make_language_error(code, available)
        return None if self.vocabulary is None else self.names.list_names(code)

    @property
    def tag_index(self) -> dict[str, int]:
        """The id for each normalized tag name, unambiguous label and alias."""
        return self.lookup.key_index

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the JSON metadata and the nested arrays from which `from_stored` rebuilds this."""
        metadata: dict[str, Any] = {
            "tags": self.tag_names,
            "labels": self.label_names,
            "features": self.n_features,
            "aliases": self.aliases,
            "language": self.language,
            "includes_unused_tags": self.includes_unused_tags,
        }
        if self.vocabulary is not None:
            metadata["vocabulary"] = self.vocabulary.to_stored()
        if self.embedder is not None:
            metadata["embedder"] = self.embedder.to_stored()
        arrays: dict[str, Any] = {}
        if self.vectorizer is not None:
            metadata["analyzer"] = asdict(self.vectorizer.analyzer)
            arrays |= self.vectorizer.to_arrays()
            if len(self.tag_names) >= _MIN_STORED_INDEX_TAGS:
                arrays["mentions"] = self.lookup.mention_finder.to_arrays()
        if self.feature_scaler is not None:
            arrays["feature_scaler"] = self.feature_scaler._asdict()
        return metadata, arrays

    @classmethod
    def from_stored(
        cls,
        metadata: dict[str, Any],
        arrays: dict[str, Any],
        popularity: np.ndarray,
        embedder: TextEmbedder | None = None,
    ) -> Self:
        """Rebuild an encoder from the results of `to_stored`, its `popularity` and `embedder`."""
        vectorizer = scaler = vocabulary = None
        if "vocabulary" in metadata:
            vocabulary = TagVocabulary.from_stored(metadata["vocabulary"])
        if "analyzer" in metadata:
            analyzer = TextAnalyzer(**metadata["analyzer"])
            vectorizer = TfidfVectorizer.from_arrays(analyzer, arrays)
        if "feature_scaler" in arrays:
            scaler = FeatureScaler(**arrays["feature_scaler"])
        encoder = cls(
            metadata["tags"],
            metadata["labels"],
            popularity,
            vectorizer,
            metadata["features"],
            scaler,
            metadata["aliases"],
            vocabulary,
            metadata.get("language"),
            embedder,
            includes_unused_tags=metadata.get("includes_unused_tags", False),
        )
        if "mentions" in arrays:
            finder = MentionFinder.from_arrays(arrays["mentions"], len(encoder.tag_names), analyzer)
            encoder.lookup.mention_finder = finder
        return encoder

    @cached_property
    def _label_index(self) -> dict[str, int]:
        return build_index(self.label_names)

    def _encode_without_embeddings(self, data: Dataset) -> Encoded:
        if self.vectorizer is None:
            return self._build_encoded(data, None, None)
        tokens = tokenize_items(self.vectorizer.analyzer, data)
        mentions = self.lookup.mention_finder.count_mentions(tokens)
        return self._build_encoded(data, self.vectorizer.transform(tokens), mentions)

    def _build_encoded(
        self, data: Dataset, text: TextVectors | None, mentions: sparse.csr_array | None
    ) -> Encoded:
        tag_ids = self.find_tag_ids(data.tag_names)
        return Encoded(
            tags=_move_tag_columns(data.tags, tag_ids, len(self.tag_names)),
            words=None if text is None else text.words,
            known_text_fraction=None if text is None else text.known_fractions,
            mentions=mentions,
            features=self._encode_features(data) if self.n_features else None,
            label=None if data.labels is None else find_ids(data.labels, self._label_index),
            n_labels=len(self.label_names),
            names=self.names,
            includes_unused_tags=self.includes_unused_tags,
        )

    def _add_training_fields(
        self, encoded: Encoded, data: Dataset, progress: ProgressReporter | None
    ) -> Encoded:
        names = self.names
        if self.embedder is not None:
            names = replace(names, embeddings=self.embedder.embed_labels(names.spellings, progress))
        tag_ids = self.find_tag_ids(sorted(data.evidence_only))
        evidence_only = np.union1d(tag_ids[tag_ids >= 0], np.flatnonzero(self.popularity < 0))
        return replace(
            encoded,
            duplicate_groups=find_duplicate_groups(data),
            evidence_only=tuple(evidence_only.tolist()),
            names=names,
            embeddings=self._embed_items(data, progress, store=True),
        )

    def _embed_items(
        self, data: Dataset, progress: ProgressReporter | None, store: bool
    ) -> np.ndarray | None:
        if self.embedder is None:
            return None
        return self.embedder.embed_items(*_get_titles_and_texts(data), progress, store)

    def _encode_features(self, data: Dataset) -> np.ndarray:
        features = get_features_or_nan(data, self.n_features)
        if features.shape[1] != self.n_features:
            raise TagjaxError(
                f"The model was trained on {self.n_features} features per item, and was given "
                f"{features.shape[1]}. Give it vectors of the same kind."
            )
        if self.feature_scaler is None:
            return np.nan_to_num(features)
        clipped = self.feature_scaler.transform(features)
        clipped[np.isnan(clipped)] = 0
        return clipped


def tokenize_items(analyzer: TextAnalyzer, data: Dataset) -> Tokens:
    """Return the tokens that `analyzer` finds in the titles and texts of `data`."""
    return analyzer.tokenize(*_get_titles_and_texts(data))


def _get_titles_and_texts(data: Dataset) -> tuple[Sequence[str], Sequence[str]]:
    empty = [""] * len(data)
    titles = empty if data.titles is None else data.titles
    texts = empty if data.texts is None else data.texts
    return titles, texts


def _make_language_error(language: str | None, available: list[str]) -> TagjaxError:
    remedy = "Train it with a --vocabulary that has them."
    if available:
        remedy = f"Choose from: {', '.join(available)}."
    return TagjaxError(f"The model has no labels in the language {language!r}. {remedy}")


def _move_tag_columns(tags: sparse.csr_array, columns: np.ndarray, width: int) -> sparse.csr_array:
    moved = move_columns(tags, columns, width)
    moved.data[:] = 1  # a tag and its alias were summed
    return moved
