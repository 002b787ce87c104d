"""Locating the files of a named data set: in $TAGJAX_DATA, in the cache, or by download."""

import csv
import io
import os
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tagjax.errors import TagjaxError

TIMEOUT_SECONDS = 30.0  # to connect, and between two received chunks
RETRY_COUNT = 2


class Source(NamedTuple):
    """One file of a data set.

    Attributes:
        name: the file's name in the data set's directory.
        sha256: the file's checksum, in hexadecimal.
        url: its address. "ARCHIVE_URL!MEMBER" names a member of a zip archive.
    """

    name: str
    sha256: str
    url: str


def get_cache_directory() -> Path:
    """Return $TAGJAX_CACHE, or else tagjax's directory in the user's cache."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("TAGJAX_CACHE") or user_cache_path("tagjax"))


def create_private_cache_directory(name: str) -> Path | None:
    """Return the cache's subdirectory `name`, or None unless only this user can access it."""
    directory = get_cache_directory() / name
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    status = directory.stat()
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077):
        return None
    return directory


def get_sources(name: str) -> list[Source]:
    """Return the files that sources.tsv lists for the data set `name`."""
    with Path(__file__).with_name("sources.tsv").open(encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter="\t"))
    prefix = f"{name}/"
    return [
        Source(path.removeprefix(prefix), sha256, url)
        for path, sha256, url in rows
        if path.startswith(prefix)
    ]


def locate_files(name: str, sources: Sequence[Source], progress: Any = False) -> Path:
    """Return a directory that holds all `sources`, downloading those that the cache lacks.

    A download that fails, stalls for `TIMEOUT_SECONDS` or has a wrong checksum is retried
    `RETRY_COUNT` times.

    Args:
        name: the data set's name, which is also its directory's name.
        sources: the files that it needs.
        progress: a progress bar, in the form of pooch's `progressbar` argument.

    Raises:
        TagjaxError: if the last attempt fails. The message lists the files to fetch manually.
    """
    data_root = os.environ.get("TAGJAX_DATA")
    if data_root and all(Path(data_root, name, source.name).is_file() for source in sources):
        return Path(data_root, name)
    import pooch

    pooch.get_logger().setLevel("ERROR")
    directory = get_cache_directory() / "data" / name
    cache = pooch.create(
        directory,
        base_url="",
        registry={source.name: f"sha256:{source.sha256}" for source in sources},
        urls={source.name: source.url for source in sources},
        retry_if_failed=RETRY_COUNT,
    )
    try:
        for source in sources:
            cache.fetch(source.name, downloader=partial(_download_file, progress))
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        listing = "".join(f"\n  {source.name}  {source.url}" for source in sources)
        raise TagjaxError(
            f"Could not download {name} ({_describe_failure(error)}). Put these files in "
            f"{directory}, or in $TAGJAX_DATA/{name}:{listing}"
        ) from error
    return directory


def _download_file(progress: Any, url: str, path: str, cache: Any) -> None:
    from pooch import HTTPDownloader

    address, _, member = url.partition("!")
    with ExitStack() as cleanup:
        # After an error, pooch closes neither the response nor the progress bar.
        if not isinstance(progress, bool):
            cleanup.callback(progress.close)
        hooks = {"response": lambda response, **_: cleanup.enter_context(response)}
        download = HTTPDownloader(progressbar=progress, timeout=TIMEOUT_SECONDS, hooks=hooks)
        if member:
            archive = io.BytesIO()
            download(address, archive, cache)
            Path(path).write_bytes(zipfile.ZipFile(archive).read(member))
        else:
            download(address, path, cache)


def _describe_failure(error: Exception) -> str:
    if "timed out" in str(error):
        return f"timed out after {TIMEOUT_SECONDS:g} s without data"
    return "checksum mismatch" if "hash of downloaded" in str(error) else type(error).__name__
