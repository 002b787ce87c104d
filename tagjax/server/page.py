"""The routes of the page at `/`: its static files, trying an item, and completing a tag."""

from asyncio import wrap_future
from functools import cache
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, Response

from tagjax.server import review_routes, schemas
from tagjax.server.completion import TagCompleter
from tagjax.server.limits import MAX_NAME_LENGTH
from tagjax.server.project import Project
from tagjax.server.review_session import ReviewSession
from tagjax.tagging.reasons import format_reason
from tagjax.tagging.tagger import Tagger

_SUGGESTION_COUNT = 10
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # Trusted Types make the browser refuse any string that a script would parse as HTML.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}

_router = APIRouter(include_in_schema=False)


class _Item(schemas.Query):
    project: str


def add_page_routes(app: FastAPI, session: ReviewSession | None) -> None:
    """Add the page to `app`, whose `state.projects` has the models. `session` enables reviewing."""
    app.state.review_session, app.state.completers = session, {}
    app.include_router(_router)
    if session is not None:
        app.include_router(review_routes.router)


@_router.get("/")
async def _get_index() -> Response:
    return await _get_static_file("index.html")


@_router.get("/page/static/{name}")
async def _get_static_file(name: str) -> Response:
    content = _load_static_files().get(name)
    if content is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "The page has no such file.")
    return Response(content, headers=_HEADERS, media_type=_MEDIA_TYPES[PurePosixPath(name).suffix])


@_router.get("/page/settings")
def _get_settings(request: Request) -> dict[str, Any]:
    session = request.app.state.review_session
    projects = [
        {"id": project.id, "inputs": project.tagger.model.inputs}
        for project in request.app.state.projects.values()
    ]
    return {"projects": projects, "review": None if session is None else session.get_file_names()}


@_router.post("/page/suggest")
async def _suggest_tags(request: Request, item: _Item) -> dict[str, Any]:
    project = _get_project(request, item.project)
    options = schemas.SuggestOptions.model_validate({"limit": _SUGGESTION_COUNT, "explain": True})
    ((tagger, resolved_item, result),) = await wrap_future(project.suggest([item], options))
    suggestions = [
        {
            "tag": suggestion.tag,
            "name": suggestion.name,
            "score": suggestion.score,
            "reason": format_reason(result, suggestion, has_titles=False),
        }
        for suggestion in result[:_SUGGESTION_COUNT]
    ]
    return {
        "suggestions": suggestions,
        "is_fallback": result.is_fallback and bool(tagger.model.inputs),
        "unknown_tags": resolved_item.unknown_tags,
    }


@_router.get("/page/completions")
def _complete_tag(
    request: Request, project: str, text: Annotated[str, Query(max_length=MAX_NAME_LENGTH)]
) -> list[dict[str, str]]:
    tagger = _get_project(request, project).tagger
    completers: dict[str, tuple[Tagger, TagCompleter]] = request.app.state.completers
    if project not in completers or completers[project][0] is not tagger:  # learning replaces it
        session = request.app.state.review_session
        is_reviewing = session is not None and project == next(iter(request.app.state.projects))
        file_tags = session.data.tag_names if is_reviewing else []
        completers[project] = tagger, TagCompleter(tagger.encoder, file_tags)
    return [completion._asdict() for completion in completers[project][1].complete(text)]


def _get_project(request: Request, project_id: str) -> Project:
    if project_id not in request.app.state.projects:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no model {project_id!r}.")
    return request.app.state.projects[project_id]


@cache
def _load_static_files() -> dict[str, bytes]:
    entries = files("tagjax.server").joinpath("static").iterdir()
    return {
        entry.name: entry.read_bytes()
        for entry in entries
        if PurePosixPath(entry.name).suffix in _MEDIA_TYPES
    }
