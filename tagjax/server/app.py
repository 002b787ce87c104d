"""The ASGI application."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_swagger import patch_fastapi

from tagjax._version import __version__
from tagjax.errors import TagjaxError
from tagjax.io.files import FilePath
from tagjax.server import limits, rest
from tagjax.server.access import AccessMiddleware, AccessPolicy
from tagjax.server.page import add_page_routes
from tagjax.server.problems import add_problem_handlers
from tagjax.server.project import load_projects
from tagjax.server.review_session import ReviewSession

# Swagger UI would otherwise send the API's description to an online validator.
_SWAGGER = {"tryItOutEnabled": True, "validatorUrl": None}


def create_app(
    models: FilePath | Sequence[FilePath],
    *,
    learn: bool = False,
    review: FilePath | None = None,
    changes: FilePath | None = None,
    read_options: Mapping[str, Any] | None = None,
    embedder: str | None = None,
    token: str | None = None,
    allowed_hosts: Sequence[str] = (),
    allowed_origins: Sequence[str] = (),
) -> FastAPI:
    """Load and compile models, and create the ASGI application that serves them.

    Args:
        models: one or more model files. A project's id is its file's stem.
        learn: whether the `learn` endpoint may replace the model files.
        review: a file of items to review on the page, with the first model.
        changes: the change list in which the decisions on `review` are stored.
        read_options: the column options of `tagjax.read`, for `review`.
        embedder: where the models' embedder is now, as for `tagjax.load`.
        token: the secret that clients must send. Without it, only loopback clients are served.
        allowed_hosts: accepted values of the Host header, beside loopback and the server's address.
        allowed_origins: the origins, such as "https://example.org", for which CORS is enabled.

    Returns:
        The application. `state.projects` maps each id to its `Project`.

    Raises:
        TagjaxError: a model cannot be loaded, or the options are inconsistent.
    """
    policy = AccessPolicy.create(token, allowed_hosts, allowed_origins)
    if (review is None) != (changes is None):
        raise TagjaxError("--review FILE and --changes CHANGES must be given together.")
    paths = [models] if isinstance(models, str | os.PathLike) else models
    projects = load_projects(paths, embedder)
    session = None
    if review is not None and changes is not None:
        first_project = next(iter(projects.values()))
        session = ReviewSession(first_project.tagger, review, changes, read_options or {})
    for project in projects.values():
        project.compile()

    @asynccontextmanager
    async def close_projects(app: FastAPI) -> AsyncIterator[None]:
        yield
        if session is not None:
            session.close()
        for project in projects.values():
            project.close()

    app = FastAPI(
        title=rest.API_TITLE,
        version=__version__,
        openapi_url="/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        lifespan=close_projects,
        # Telemetry would record validation errors, which quote the request.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.projects, app.state.allows_learning = projects, learn
    add_problem_handlers(app)
    app.include_router(rest.router)
    add_page_routes(app, session)
    patch_fastapi(app, "/docs", redirect_from_root_to_docs=False, swagger_ui_parameters=_SWAGGER)
    _list_project_ids(app.openapi(), list(projects))  # after all routes are added

    app.add_middleware(AccessMiddleware, policy=policy, max_body_bytes=limits.MAX_BODY_BYTES)
    if policy.origins:  # outermost, because a preflight request carries no token
        app.add_middleware(
            CORSMiddleware,
            allow_origins=sorted(policy.origins),
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
        )
    return app


def _list_project_ids(description: dict[str, Any], project_ids: list[str]) -> None:
    """Add the ids to the OpenAPI `description`, so that its page offers them as a choice."""
    operations = (entry for path in description["paths"].values() for entry in path.values())
    for operation in operations:
        for parameter in operation.get("parameters", ()):
            if parameter["name"] == "project_id":
                parameter["schema"]["enum"] = project_ids
