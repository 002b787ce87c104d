"""The `Embedder`: texts in, vectors out, by way of the tokenizer, the cache and the transformer."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from jax import Array

from tagjax.core.types import Params
from tagjax.data.embedder import ProgressReporter
from tagjax.data.text import strip_html
from tagjax.datasets.download import create_private_cache_directory
from tagjax.embedding import sources
from tagjax.embedding.cache import EmbeddingCache, compute_keys
from tagjax.embedding.packing import PackedTokens, compute_row_length, pack_batches
from tagjax.embedding.transformer import SentenceTransformer, TransformerConfig
from tagjax.errors import TagjaxError, make_unknown_name_error
from tagjax.ops.platform import get_embedding_token_count, jit

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

_REQUIRED_PACKAGES = ("huggingface_hub", "safetensors", "tokenizers")
_TEXTS_PER_CHUNK = 1024  # packed together, and then written to the cache
_MAX_CHARACTERS_PER_TOKEN = 32
_LABEL_SEPARATOR = re.compile(r"_+|(?<=\w)-(?=\w)")
_DOCUMENT_PROMPT_NAMES = ("document", "passage", "corpus")


@dataclass(frozen=True, eq=False, repr=False)
class Embedder:
    """A sentence-transformers model of the BERT family. Create one with `Embedder.load`.

    Attributes:
        source: the model's name, revision and files.
        checksum: the SHA-256 of those files, in hexadecimal.
        max_item_tokens: the length to which an item or a label is truncated, unless the model's
            own maximum is less.
        title_weight: the weight of the title's own embedding in an item's embedding.
    """

    source: sources.ModelSource
    checksum: str
    max_item_tokens: int = 128
    title_weight: float = 0.5

    @classmethod
    def load(cls, name: str | os.PathLike[str], max_item_tokens: int = 128) -> Self:
        """Open a model. Its weights are read when the first text is embedded.

        Args:
            name: a directory, or a model on the Hugging Face hub, such as "all-MiniLM-L6-v2" or
                "intfloat/e5-small-v2". A hub model is downloaded unless it is cached.
            max_item_tokens: the length to which items are truncated. Time grows in proportion.

        Returns:
            The embedder.

        Raises:
            TagjaxError: the extra `embed` is not installed, or the model is missing or unsupported.
        """
        check_installed()
        _check_max_tokens("max_item_tokens", max_item_tokens)
        try:
            source = sources.locate_model(os.fspath(name))
        except TagjaxError as error:
            raise TagjaxError(f"Cannot use the embedder {os.fspath(name)!r}: {error}.") from error
        return cls(source, source.description.compute_checksum(), max_item_tokens)

    def __repr__(self) -> str:
        return f"<Embedder {self.name}: {self.size} dimensions>"

    @property
    def name(self) -> str:
        """The model's absolute directory, or its full name on the hub."""
        return self.source.name

    @property
    def size(self) -> int:
        """The width E of an embedding."""
        return self.module.config.output_size

    @property
    def module(self) -> SentenceTransformer:
        """The Flax module. `module.apply({"params": params}, tokens)` is a pure function."""
        return SentenceTransformer(self.source.description.config)

    @cached_property
    def params(self) -> Params:
        """The pretrained parameters of `module`."""
        from tagjax.embedding.weights import load_params

        return load_params(self.source.description)

    def embed(
        self, texts: Sequence[str], prompt_name: str | None = None, max_tokens: int | None = None
    ) -> np.ndarray:
        """Embed texts as sentence-transformers' `encode` does. The cache is not used.

        Args:
            texts: plain texts.
            prompt_name: the name of one of the model's prompts; by default its default prompt.
            max_tokens: truncates each text further than the model's own maximum does.

        Returns:
            float32[texts, E], at unit length if the model normalizes its output.
        """
        if isinstance(texts, str):
            raise TagjaxError("texts must be a list of strings, and not one string.")
        description = self.source.description
        if prompt_name is not None and prompt_name not in description.prompts:
            raise make_unknown_name_error("prompt", prompt_name, description.prompts)
        prompt = self._get_prompt([] if prompt_name is None else [prompt_name])
        max_tokens = description.max_tokens if max_tokens is None else max_tokens
        _check_max_tokens("max_tokens", max_tokens)
        embeddings = np.zeros((len(texts), self.size), np.float32)
        for start in range(0, len(texts), _TEXTS_PER_CHUNK):
            chunk = [_replace_surrogates(text) for text in texts[start : start + _TEXTS_PER_CHUNK]]
            for indices, vectors in self._embed_batches(chunk, prompt, max_tokens):
                embeddings[start + indices] = vectors
        return embeddings

    def embed_items(
        self,
        titles: Sequence[str],
        texts: Sequence[str],
        progress: ProgressReporter | None = None,
        store: bool = True,
    ) -> np.ndarray:
        """Embed items as e(title and text) + `title_weight` · e(title), where e has unit length.

        Args:
            titles: one string for each of M items, which may be HTML.
            texts: one string for each item, which may be HTML.
            progress: called with the task, the number of texts embedded, and their total.
            store: whether new embeddings are written to the cache. It is read in either case.

        Returns:
            float32[M, E]: rows of unit length, and zeros for an item with no title and no text.
        """
        inputs = []
        for title, text in zip(titles, texts, strict=True):
            plain_title, plain_text = self._clean(strip_html(title)), self._clean(strip_html(text))
            inputs += [f"{plain_title} {plain_text}".strip(), plain_title]
        prompt = self._get_prompt(_DOCUMENT_PROMPT_NAMES)
        vectors, rows = self._embed_distinct(inputs, prompt, "embedding items", progress, store)
        return _normalize(vectors[rows[::2]] + self.title_weight * vectors[rows[1::2]])

    def embed_labels(
        self, labels: Sequence[str], progress: ProgressReporter | None = None
    ) -> np.ndarray:
        """Embed tag labels, in which hyphens and underscores separate words.

        Args:
            labels: N labels.
            progress: as for `embed_items`.

        Returns:
            float32[N, E]: rows of unit length, and zeros for a blank label.
        """
        inputs = [self._clean(_LABEL_SEPARATOR.sub(" ", label)) for label in labels]
        prompt = self._get_prompt(["query"])
        vectors, rows = self._embed_distinct(inputs, prompt, "embedding tags", progress, True)
        return vectors[rows]

    def warm_up(self) -> None:
        """Load the tokenizer and the weights, and compile each program that items can need."""
        description, token_count = self.source.description, get_embedding_token_count()
        max_tokens = min(self.max_item_tokens, description.max_tokens)
        self._tokenize([""], max_tokens)
        for row_length in {compute_row_length(length) for length in range(1, max_tokens + 1)}:
            full_rows = [[0] * min(row_length, max_tokens)] * (token_count // row_length + 1)
            for batch in pack_batches(full_rows, token_count):
                _apply(description.config, self.params, batch.tokens)

    def to_stored(self) -> dict[str, Any]:
        """Return the JSON metadata from which `restore_embedder` finds and verifies the model."""
        return {
            "name": self.name,
            "revision": self.source.revision,
            "checksum": self.checksum,
            "max_item_tokens": self.max_item_tokens,
            "title_weight": self.title_weight,
        }

    @cached_property
    def _tokenizer(self) -> "CompiledTokenizer":
        from tokenizers import Tokenizer

        path = self.source.description.tokenizer_path
        try:
            return Tokenizer.from_file(path).compile()
        except ValueError as error:
            raise TagjaxError(f"{path} is not a valid tokenizer: {error}.") from error

    @cached_property
    def _cache(self) -> EmbeddingCache | None:
        directory = create_private_cache_directory("embeddings")
        return None if directory is None else EmbeddingCache(directory / "embeddings.sqlite")

    def _get_prompt(self, names: Sequence[str]) -> str:
        """The first of the prompts `names` that the model has, or else its default prompt."""
        description = self.source.description
        prompts = (description.prompts[name] for name in names if description.prompts.get(name))
        return next(prompts, description.default_prompt)

    def _clean(self, text: str) -> str:
        """Equivalent texts get one cache key, and a long text is not tokenized in full."""
        words = text.split(maxsplit=self.max_item_tokens * 4)[: self.max_item_tokens * 4]
        text = " ".join(words)[: self.max_item_tokens * _MAX_CHARACTERS_PER_TOKEN]
        return text if text.isascii() else unicodedata.normalize("NFC", _replace_surrogates(text))

    def _embed_distinct(
        self,
        inputs: list[str],
        prompt: str,
        task: str,
        progress: ProgressReporter | None,
        store: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Unit vectors for the distinct inputs, after zeros for "", and the row of each input."""
        row_by_text = {text: row for row, text in enumerate(dict.fromkeys(["", *inputs]))}
        texts = list(row_by_text)
        keys = compute_keys(f"{self.checksum} {self.max_item_tokens} {prompt}", texts)
        vectors = np.zeros((len(texts), self.size), np.float32)
        missing_rows = np.arange(1, len(texts))
        if len(missing_rows) and self._cache is not None:
            missing_rows = missing_rows[~self._cache.read(keys[1:], vectors[1:])]
        done_count = 0
        for start in range(0, len(missing_rows), _TEXTS_PER_CHUNK):
            rows = missing_rows[start : start + _TEXTS_PER_CHUNK]
            chunk = [texts[row] for row in rows]
            for indices, embeddings in self._embed_batches(chunk, prompt, self.max_item_tokens):
                vectors[rows[indices]] = _normalize(embeddings)
                done_count += len(indices)
                if progress is not None:
                    progress(task, done_count, len(missing_rows))
            if store and self._cache is not None:
                self._cache.write([keys[row] for row in rows], vectors[rows])
        return vectors, np.array([row_by_text[text] for text in inputs], np.intp)

    def _embed_batches(
        self, texts: list[str], prompt: str, max_tokens: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each batch, the indices of its texts and their embeddings."""
        description = self.source.description
        sequences = self._tokenize([prompt + text for text in texts], max_tokens)
        pooling_start = 0
        if prompt and not description.pools_prompt:
            pooling_start = len(self._tokenize([prompt], max_tokens)[0]) - 1  # less the end token
        for batch in pack_batches(sequences, get_embedding_token_count(), pooling_start):
            embeddings = np.asarray(_apply(description.config, self.params, batch.tokens))
            embeddings = embeddings[batch.rows, batch.segments]
            if not np.isfinite(embeddings).all():
                raise TagjaxError(
                    f"The embedder {self.name} returned NaN: its weights are not finite, or its "
                    "tokenizer belongs to another model."
                )
            yield batch.sequence_indices, embeddings

    def _tokenize(self, texts: list[str], max_tokens: int) -> list[list[int]]:
        from tokenizers import Truncation

        description = self.source.description
        if description.lowercase:
            texts = [text.lower() for text in texts]
        truncation = Truncation(min(max_tokens, description.max_tokens))
        encodings = self._tokenizer.encode_batch(texts, padding=None, truncation=truncation)
        return [encoding.ids for encoding in encodings]


def check_installed() -> None:
    """Raise a `TagjaxError` unless the packages of the extra `embed` are installed."""
    missing = [package for package in _REQUIRED_PACKAGES if find_spec(package) is None]
    if missing:
        raise TagjaxError(
            f"An embedder needs {', '.join(missing)}. In tagjax's directory, run: "
            'pip install ".[embed]"'
        )


@partial(jit, static_argnums=0)
def _apply(config: TransformerConfig, params: Params, tokens: PackedTokens) -> Array:
    return SentenceTransformer(config).apply({"params": params}, tokens)  # type: ignore[return-value]


def _check_max_tokens(name: str, value: object) -> None:
    if not isinstance(value, int) or value < 3:
        raise TagjaxError(f"{name} must be an integer of at least 3, but is {value!r}.")


def _replace_surrogates(text: str) -> str:
    """The tokenizer rejects a lone surrogate, which a JSON escape can produce."""
    return text.encode(errors="replace").decode()


def _normalize(vectors: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.maximum(norms, 1e-12)[:, None]
