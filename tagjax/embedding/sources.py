"""Locating a pretrained model: in a directory, in the Hugging Face cache, or by download."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tagjax.embedding.description import MODULES_FILE, ModelDescription, read_description
from tagjax.errors import TagjaxError

DEFAULT_ORGANIZATION = "sentence-transformers"
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


class ModelSource(NamedTuple):
    """Where a model was found.

    Attributes:
        name: an absolute directory, or "ORGANIZATION/MODEL" on the Hugging Face hub.
        revision: the commit on the hub; None for a directory.
        description: the model's configuration and files, all of which exist.
    """

    name: str
    revision: str | None
    description: ModelDescription


def expand_hub_name(name: str) -> str:
    """Return `name` as "ORGANIZATION/MODEL"; the default organization is sentence-transformers."""
    return name if "/" in name else f"{DEFAULT_ORGANIZATION}/{name}"


def locate_model(name: str, revision: str | None = None) -> ModelSource:
    """Find a model, and download it only if `name` is a hub model that is not cached.

    Args:
        name: a directory or, if there is none of that name, a model on the Hugging Face hub.
        revision: the commit of a hub model; by default the cached or the latest one.

    Returns:
        The model's location and description.

    Raises:
        TagjaxError: the model is missing, incomplete or unsupported. The message is a clause.
    """
    path = Path(name).expanduser()
    if name and path.is_dir():
        return open_directory(path)
    if path.is_file():
        raise TagjaxError(f"it is a file, and not the directory that holds {MODULES_FILE}")
    if not _HUB_NAME.fullmatch(name):
        raise TagjaxError("there is no such directory")
    repository = expand_hub_name(name)
    with suppress(TagjaxError):
        return open_cached_model(repository, revision)
    return _download_model(repository, revision)


def open_directory(directory: Path) -> ModelSource:
    """Return the model in `directory`. It raises as `locate_model` does."""
    if not directory.is_dir():
        raise TagjaxError("there is no such directory")
    description = read_description(directory)
    for path in (description.tokenizer_path, *description.weight_paths):
        if not path.is_file():
            raise TagjaxError(f"it has no {path.relative_to(directory).as_posix()}")
    return ModelSource(str(directory.resolve()), None, description)


def open_cached_model(repository: str, revision: str | None) -> ModelSource:
    """Return a hub model from the cache, with no request. It raises as `locate_model` does."""
    from huggingface_hub import try_to_load_from_cache

    path = None
    with suppress(ValueError):  # the hub does not allow this name
        path = try_to_load_from_cache(repository, MODULES_FILE, revision=revision)
    if not isinstance(path, str):
        raise TagjaxError("it is not in the Hugging Face cache")
    return _open_snapshot(repository, Path(path).parent)


def _download_model(repository: str, revision: str | None) -> ModelSource:
    """The weights come last, so that an unsupported model is refused before they are fetched."""
    snapshot = _download_files(repository, revision, ["*.json"])
    weight_paths = read_description(snapshot).weight_paths
    patterns = [path.relative_to(snapshot).as_posix() for path in weight_paths]
    return _open_snapshot(repository, _download_files(repository, snapshot.name, patterns))


def _download_files(repository: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        # One large file dominates, so more connections would gain nothing.
        directory = snapshot_download(
            repository, revision=revision, allow_patterns=patterns, max_workers=1
        )
    except Exception as error:  # the client also passes on the errors of its HTTP library
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise TagjaxError(
            f"there is no such directory, and {repository} could not be downloaded from the "
            f"Hugging Face hub ({type(error).__name__}: {cause})"
        ) from error
    return Path(directory)


def _open_snapshot(repository: str, snapshot: Path) -> ModelSource:
    return ModelSource(repository, snapshot.name, open_directory(snapshot).description)
