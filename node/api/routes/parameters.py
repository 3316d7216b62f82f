"""What routes take from a request: the server, the caller's access, a page and a span."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Path, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from node.api.state import ServerState
from node.views.common import ADDRESS, ALL_ROUNDS

MAX_PAGE = 1024
LAST_ROUND = ALL_ROUNDS[-1]


class Problem(BaseModel):
    detail: str


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """They are JSON also where a route's own answer is not."""
    content = {"application/json": {"schema": Problem.model_json_schema()}}
    return {status: {"content": content} for status in statuses}


async def _server(request: Request) -> ServerState:
    server: ServerState = request.app.state.server
    return server


Server = Annotated[ServerState, Depends(_server)]
Address = Annotated[str, Path(pattern=ADDRESS, description="In any letter case.")]
RoundNumber = Annotated[int, Path()]
_bearer = HTTPBearer(auto_error=False, description="The contents of `api.token` in the --dir.")


async def _is_trusted(
    server: Server, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> bool:
    """A page of another origin cannot send this header, and being on loopback proves nothing: a
    reverse proxy is there too."""
    if given is not None and not server.accepts(given.credentials):
        raise unauthorised("that is not the token")
    return given is not None


Trusted = Annotated[bool, Depends(_is_trusted)]
TOKEN_OPTIONAL: dict[str, Any] = {"security": [{}]}


def unauthorised(cause: str) -> HTTPException:
    cure = "send `Authorization: Bearer` with the contents of api.token in the server's --dir"
    return HTTPException(401, f"{cause}; {cure}", {"WWW-Authenticate": "Bearer"})


class Pager:
    def __init__(self, request: Request, response: Response, limit: int, offset: int) -> None:
        self._url, self._headers = request.url, response.headers
        self._limit, self._offset = limit, offset

    def __call__[T](self, items: Sequence[T]) -> Sequence[T]:
        end = self._offset + self._limit
        self._headers["X-Total-Count"] = str(len(items))
        if end < len(items):
            self._headers["Link"] = (
                f'<?{self._url.include_query_params(offset=end).query}>; rel="next"'
            )
        return items[self._offset : end]


async def _pager(
    request: Request,
    response: Response,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = MAX_PAGE,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Pager:
    return Pager(request, response, limit, offset)


async def _span(
    from_round: Annotated[int, Query(ge=0, le=LAST_ROUND)] = 0,
    to_round: Annotated[int, Query(ge=0, le=LAST_ROUND)] = LAST_ROUND,
) -> range:
    return range(from_round, to_round + 1)


Page = Annotated[Pager, Depends(_pager)]
Span = Annotated[range, Depends(_span)]
