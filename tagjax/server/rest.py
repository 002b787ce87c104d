"""The routes of Annif's REST API. They only translate between HTTP and a `Project`."""

from asyncio import wrap_future
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request, Response
from pydantic_core import to_json

from tagjax._version import __version__
from tagjax.server import schemas
from tagjax.server.access import HEALTH_PATH
from tagjax.server.limits import MAX_LEARN_DOCUMENTS
from tagjax.server.problems import PROBLEM_MEDIA_TYPE
from tagjax.server.project import Project
from tagjax.server.suggest_body import describe_suggest_body, parse_suggest_body
from tagjax.server.translation import format_prediction

API_TITLE = "tagjax REST API"

_PROBLEM_CONTENT = {PROBLEM_MEDIA_TYPE: {"schema": schemas.Problem.model_json_schema()}}

router = APIRouter(
    responses={
        "4XX": {"description": "The request is invalid or refused.", "content": _PROBLEM_CONTENT},
        503: {"description": "The model failed, or cannot learn.", "content": _PROBLEM_CONTENT},
    },
    generate_unique_id_function=lambda route: route.name,
)


@router.post(
    "/v1/projects/{project_id}/suggest",
    response_model=schemas.SuggestionList,
    openapi_extra=describe_suggest_body(),
)
async def suggest(project_id: str, request: Request) -> Response:
    """Suggest tags for one item."""
    project = _find_project(request, project_id)
    body = parse_suggest_body(request.headers.get("content-type", ""), await request.body())
    (prediction,) = await wrap_future(project.suggest([body], body))
    return _create_response(format_prediction(prediction, body))


@router.post("/v1/projects/{project_id}/suggest-batch", response_model=list[schemas.SuggestionList])
async def suggest_batch(
    project_id: str,
    request: Request,
    body: schemas.DocumentBatch,
    options: Annotated[schemas.SuggestOptions, Query()],
) -> Response:
    """Suggest tags for several items. The results are in the order of the documents."""
    project = _find_project(request, project_id)
    predictions = await wrap_future(project.suggest(body.documents, options))
    results = [format_prediction(prediction, options) for prediction in predictions]
    for document, suggestions in zip(body.documents, results, strict=True):
        suggestions["document_id"] = document.document_id
    return _create_response(results)


async def _find_learning_project(project_id: str, request: Request) -> Project:
    project = _find_project(request, project_id)
    if not request.app.state.allows_learning:
        detail = "Learning is disabled. Start the server with --learn."
        raise HTTPException(HTTPStatus.FORBIDDEN, detail)
    return project


@router.post("/v1/projects/{project_id}/learn", status_code=HTTPStatus.NO_CONTENT)
async def learn(
    project: Annotated[Project, Depends(_find_learning_project)],
    documents: Annotated[list[schemas.IndexedDocument], Body(max_length=MAX_LEARN_DOCUMENTS)],
) -> Response:
    """Add tagged items to the model. The model file is replaced before the response is sent."""
    await wrap_future(project.learn(documents))
    return Response(status_code=HTTPStatus.NO_CONTENT)


@router.get("/v1/projects")
async def list_projects(request: Request) -> schemas.ProjectList:
    """List the served models."""
    return {"projects": [project.describe() for project in request.app.state.projects.values()]}


@router.get("/v1/projects/{project_id}")
async def get_project(project_id: str, request: Request) -> schemas.ProjectInfo:
    """Describe one model."""
    return _find_project(request, project_id).describe()


@router.get("/v1/vocabs")
async def list_vocabularies(request: Request) -> schemas.VocabularyList:
    """List the models' vocabularies. Each has the id of its project."""
    projects = request.app.state.projects.values()
    return {"vocabs": [project.describe()["vocab"] for project in projects]}


@router.get("/v1/")
async def get_api_info() -> schemas.ApiInfo:
    """Return the API's title and version."""
    return {"title": API_TITLE, "version": __version__}


@router.get(HEALTH_PATH)
async def get_health() -> dict[str, str]:
    """Report that the server is ready. It requires no token."""
    return {"status": "ok"}


def _find_project(request: Request, project_id: str) -> Project:
    projects: dict[str, Project] = request.app.state.projects
    if project_id not in projects:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"Project {project_id!r:.100} not found")
    return projects[project_id]


def _create_response(content: Any) -> Response:
    """The framework would validate each suggestion again."""
    return Response(to_json(content), media_type="application/json")
