"""Error responses in the format application/problem+json (RFC 9457)."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tagjax.errors import DivergenceError, TagjaxError
from tagjax.server.batcher import BackendError

PROBLEM_MEDIA_TYPE = "application/problem+json"
_MAX_LISTED_ERRORS = 3
_MAX_DETAIL_LENGTH = 1_000


def create_problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    """Create an error response.

    Args:
        status: the HTTP status code.
        detail: the cause and the remedy.
        headers: further response headers.

    Returns:
        A response with the fields `type`, `title`, `status` and `detail`.
    """
    content = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail[:_MAX_DETAIL_LENGTH].encode(errors="replace").decode(),
    }
    return JSONResponse(content, status, headers, PROBLEM_MEDIA_TYPE)


def add_problem_handlers(app: FastAPI) -> None:
    """Make `app` answer each expected kind of exception with a problem."""

    @app.exception_handler(HTTPException)
    async def handle_http_error(request: Request, error: HTTPException) -> JSONResponse:
        return create_problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_request(
        request: Request, error: RequestValidationError
    ) -> JSONResponse:
        messages = []
        for entry in error.errors()[:_MAX_LISTED_ERRORS]:
            location = ".".join(map(str, entry["loc"])) or "body"
            messages.append(f"{location}: {entry['msg'].removeprefix('Value error, ')}")
        return create_problem(HTTPStatus.BAD_REQUEST, "; ".join(messages))

    @app.exception_handler(BackendError)
    async def handle_backend_error(request: Request, error: BackendError) -> JSONResponse:
        return create_problem(HTTPStatus.SERVICE_UNAVAILABLE, str(error))

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(request: Request, error: ClientDisconnect) -> JSONResponse:
        return create_problem(HTTPStatus.BAD_REQUEST, "The request body is incomplete.")

    @app.exception_handler(TagjaxError)
    async def handle_user_error(request: Request, error: TagjaxError) -> JSONResponse:
        if isinstance(error, DivergenceError):
            return create_problem(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        return create_problem(HTTPStatus.BAD_REQUEST, str(error))
