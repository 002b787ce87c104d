"""`tagjax serve`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import Columns
from tagjax.cli.terminal import print_to_stderr
from tagjax.server.limits import DEFAULT_HOST, DEFAULT_PORT, TOKEN_VARIABLE


def serve(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="Model files. Each stem is a project id.")
    ],
    columns: Columns,
    host: Annotated[
        str, Option(help="The address to listen on. Any but loopback requires a token.")
    ] = DEFAULT_HOST,
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = DEFAULT_PORT,
    learn: Annotated[
        bool, Option("--learn", help="Let the learn endpoint replace the model files.")
    ] = False,
    review: Annotated[
        Path | None, Option(metavar="FILE", help="Items to review on the page.")
    ] = None,
    changes: Annotated[
        Path | None, Option(help="For --review: the change list that stores the decisions.")
    ] = None,
    embedder: Annotated[
        str | None, Option(metavar="DIRECTORY", help="Where the models' embedder is, if it moved.")
    ] = None,
    token_file: Annotated[
        Path | None, Option(help=f"A file with the token, in place of ${TOKEN_VARIABLE}.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Accept this Host header too. Repeatable.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="Enable CORS for this origin. Repeatable.")
    ] = None,
) -> None:
    """Serve models over Annif's REST API, with a page for trying and reviewing suggestions.

    Example: tagjax serve items.tagjax
    """
    import tagjax

    token = os.environ.get(TOKEN_VARIABLE) or None
    if token_file is not None:
        token = token_file.read_text("utf-8-sig", "replace").strip()
    enable_compilation_cache()
    tagjax.serve(
        models,
        host,
        port,
        learn=learn,
        review=review,
        changes=changes,
        read_options=vars(columns),
        embedder=embedder,
        token=token,
        allowed_hosts=allow_host or (),
        allowed_origins=allow_origin or (),
        on_ready=_print_address,
    )


def _print_address(url: str) -> None:
    print_to_stderr(f"Listening on {url} (API: {url}v1/, reference: {url}docs). Ctrl-C stops it.")
