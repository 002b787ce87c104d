"""The routes behind the page's review of a file. They only translate for `ReviewSession`."""

from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field, FiniteFloat

from tagjax.server.limits import MAX_NAME_LENGTH
from tagjax.server.review_index import Filter, State
from tagjax.server.review_session import ReviewSession
from tagjax.tagging.change_rows import Change

_NOT_CACHED = {"Cache-Control": "no-store"}

router = APIRouter(prefix="/review", include_in_schema=False)


def _use_session(request: Request, response: Response) -> Iterator[ReviewSession]:
    response.headers.update(_NOT_CACHED)
    try:
        yield request.app.state.review_session
    except OSError as error:
        detail = f"The server cannot access a file: {error.strerror}."
        raise HTTPException(HTTPStatus.INSUFFICIENT_STORAGE, detail) from error


_Session = Annotated[ReviewSession, Depends(_use_session)]


class _PageQuery(BaseModel):
    show: State | Literal["proposals", "items"] = "undecided"
    tag: str = Field("", max_length=MAX_NAME_LENGTH)
    min_score: FiniteFloat | None = None
    max_score: FiniteFloat | None = None
    start: int = Field(0, ge=0, lt=2**31)
    backward: bool = False


class _Decision(BaseModel):
    id: str
    tag: str
    action: str = "add"
    to: str = ""
    state: State
    previous: State = "undecided"


class _Addition(BaseModel):
    id: str
    tag: str = Field(max_length=MAX_NAME_LENGTH)


@router.get("/groups")
def _get_groups(session: _Session, query: Annotated[_PageQuery, Query()]) -> dict[str, Any]:
    selection = Filter(query.show, query.tag.strip(), query.min_score, query.max_score)
    return session.get_page(selection, query.start, query.backward)


@router.post("/decisions")
def _store_decision(session: _Session, decision: _Decision, response: Response) -> dict[str, Any]:
    change = Change(decision.id, decision.tag, decision.action, decision.to)
    outcome = session.decide(change, decision.state, decision.previous)
    if outcome["entry"]["state"] != decision.state:
        response.status_code = HTTPStatus.CONFLICT
    return outcome


@router.post("/additions")
def _add_tag(session: _Session, addition: _Addition) -> dict[str, Any]:
    return session.add_tag(addition.id, addition.tag)


@router.get("/copy")
def _download_copy(session: _Session) -> Response:
    with TemporaryDirectory(prefix="tagjax-") as directory:
        copy = session.write_copy(Path(directory))
        content = copy.read_bytes()
    # RFC 8187. No character of the name reaches the header unencoded.
    disposition = f"attachment; filename*=UTF-8''{quote(copy.name, safe='', errors='replace')}"
    headers = _NOT_CACHED | {"Content-Disposition": disposition}
    return Response(content, headers=headers, media_type="application/octet-stream")
