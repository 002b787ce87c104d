"""The vocabulary, language and embedder, which training and every kind of evaluation take."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

from tagjax.core.model import Model
from tagjax.data.batch import Encoded
from tagjax.data.dataset import Dataset
from tagjax.data.embedder import ProgressReporter, TextEmbedder
from tagjax.data.encoder import Encoder
from tagjax.data.language import normalize_language
from tagjax.data.read_options import InputSchema
from tagjax.data.tag_selection import match_vocabulary
from tagjax.data.vocabulary import TagVocabulary
from tagjax.errors import TagjaxError, logger
from tagjax.io.vocabulary import read_vocabulary


@dataclass(frozen=True, eq=False)
class EncoderOptions:
    """The optional arguments of `Encoder.fit`.

    Attributes:
        vocabulary: the allowed tags.
        language: the normalized code of the text's language.
        embedder: the pretrained text model.
    """

    vocabulary: TagVocabulary | None = None
    language: str | None = None
    embedder: TextEmbedder | None = None

    @classmethod
    def resolve(cls, vocabulary: Any, language: str | None, embedder: Any) -> Self:
        """Validate and load the arguments of `tagjax.train` that have these names.

        Args:
            vocabulary: None, or anything that `tagjax.read_vocabulary` accepts.
            language: None, or a language tag such as "de" or "pt-BR".
            embedder: None, an embedder, or its name or directory.

        Returns:
            The options.
        """
        language = None if language is None else normalize_language(language)
        vocabulary = None if vocabulary is None else read_vocabulary(vocabulary)
        if embedder is not None:
            from tagjax.embedding.restore import resolve_embedder  # it imports Flax

            embedder = resolve_embedder(embedder)
        return cls(vocabulary, language, embedder)

    @property
    def input_schema(self) -> InputSchema | None:
        """The argument with which `tagjax.read` reads training items for the vocabulary."""
        if self.vocabulary is None:
            return None
        return InputSchema(tag_keys=frozenset(self.vocabulary.key_index), is_training=True)

    def match_tags(self, data: Dataset) -> Dataset:
        """Return `data` after `match_vocabulary`, or unchanged if there is no vocabulary."""
        return data if self.vocabulary is None else match_vocabulary(data, self.vocabulary)

    def check_models(self, models: Mapping[str, Model]) -> None:
        """Refuse an embedder that none of `models` uses, and log the names of those that do not."""
        if self.embedder is None:
            return
        names = ", ".join(name for name, model in models.items() if not model.uses_embeddings)
        if not models:
            raise TagjaxError("A trained model keeps the embedder that it was trained with.")
        if not any(model.uses_embeddings for model in models.values()):
            raise TagjaxError(f"{names} cannot use an embedder; blend, knn and clare can.")
        if names:
            logger.warning(f"The embedder is not used by {names}.")

    def fit_encoder(
        self,
        data: Dataset,
        inputs: Collection[str],
        include_unused_tags: bool,
        progress: ProgressReporter | None = None,
    ) -> tuple[Encoder, Encoded]:
        """Call `Encoder.fit` with these arguments and options."""
        return Encoder.fit(
            data,
            inputs,
            self.vocabulary,
            self.language,
            self.embedder,
            include_unused_tags,
            progress,
        )
