"""Finding the embedder that an argument names, or that a model file records."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from tagjax.embedding import sources
from tagjax.embedding.embedder import Embedder, check_installed
from tagjax.errors import TagjaxError

type EmbedderLike = Embedder | str | os.PathLike[str]

LOCATION_VARIABLE = "TAGJAX_EMBEDDER"
_SHOWN_DIGIT_COUNT = 12


def resolve_embedder(embedder: EmbedderLike) -> Embedder:
    """Return `embedder` itself, or the result of `Embedder.load` for a name or a directory."""
    if isinstance(embedder, Embedder):
        return embedder
    if not isinstance(embedder, str | os.PathLike):
        raise TagjaxError(
            "embedder must be a model's name, a directory or a tagjax.Embedder, but is a "
            f"{type(embedder).__name__}."
        )
    return Embedder.load(embedder)


def restore_embedder(stored: dict[str, Any], location: EmbedderLike | None = None) -> Embedder:
    """Open the embedder that a model file records, and verify its checksum.

    Args:
        stored: the result of `Embedder.to_stored`.
        location: where the embedder is now. By default it is the recorded location or, if that
            fails, $TAGJAX_EMBEDDER. Only a hub name from one of these two overrides is downloaded:
            a model file alone causes no request.

    Returns:
        The embedder, with the stored settings.

    Raises:
        TagjaxError: the embedder is missing, or its files differ from those used in training.
    """
    check_installed()
    fallback = os.environ.get(LOCATION_VARIABLE)
    try:
        embedder = _open_verified(stored, location)
    except TagjaxError:
        if location is not None or not fallback:
            raise
        embedder = _open_verified(stored, fallback)
    return replace(
        embedder,
        max_item_tokens=int(stored["max_item_tokens"]),
        title_weight=float(stored["title_weight"]),
    )


def _open_verified(stored: dict[str, Any], location: EmbedderLike | None) -> Embedder:
    name, checksum = stored["name"], stored["checksum"]
    if isinstance(location, Embedder):
        embedder = location
    else:
        source = _locate_source(name, stored["revision"], location)
        embedder = Embedder(source, source.description.compute_checksum())
    if embedder.checksum != checksum:
        raise TagjaxError(
            f"The model was trained with the embedder {name}, whose checksum was "
            f"{checksum[:_SHOWN_DIGIT_COUNT]}, but the files of {embedder.name} have the checksum "
            f"{embedder.checksum[:_SHOWN_DIGIT_COUNT]}. Give the directory of the original files "
            f"as --embedder or {LOCATION_VARIABLE}, or train the model again."
        )
    return embedder


def _locate_source(
    name: str, revision: str | None, location: str | os.PathLike[str] | None
) -> sources.ModelSource:
    if location is not None:
        location = os.fspath(location)
        is_same_repository = sources.expand_hub_name(location) == name
        try:
            return sources.locate_model(location, revision if is_same_repository else None)
        except TagjaxError as error:
            raise TagjaxError(f"Cannot use the embedder {location!r}: {error}.") from error
    try:
        if revision is None:
            return sources.open_directory(Path(name))
        return sources.open_cached_model(name, revision)
    except TagjaxError as error:
        remedy = "" if revision is None else ", or its name to download it"
        raise TagjaxError(
            f"The model needs the embedder {name}, but {error}. Give the embedder's directory as "
            f"--embedder or {LOCATION_VARIABLE}{remedy}."
        ) from error
