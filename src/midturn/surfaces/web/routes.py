"""The routes. Each one under a session stands for a command of the core, which holds the rules."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from midturn.core.base.errors import Invalid, MidturnError, NotFound, describe
from midturn.core.base.threads import in_thread
from midturn.core.journal.listing import listings
from midturn.core.session import commands
from midturn.core.types.store import Listing
from midturn.surfaces.web import markdown, stream
from midturn.surfaces.web.answers import answer, read_fields, refusal
from midturn.surfaces.web.pool import Pool, Target
from midturn.surfaces.web.stored import Stored

log = logging.getLogger("midturn")
T = TypeVar("T")
Handler = Callable[[Pool, Request], Awaitable[Response]]
_Seq = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]

# Under /api/sessions/{session}. A command's fields are those of the body and of the path.
COMMANDS = {
    "POST /messages": "send",
    "PATCH /messages/{id:path}": "edit",
    "DELETE /messages/{id:path}": "withdraw",
    "POST /stop": "stop",
    "POST /escape": "escape",
    "POST /pause": "pause",
    "POST /resume": "resume",
    "POST /questions": "ask",
    "DELETE /questions/{id}": "close_question",
    "POST /questions/{id}/share": "share",
    "POST /approvals/{id}": "approve",
    "DELETE /jobs/{job_id:int}": "kill",
    "POST /background": "background",
    "POST /model": "set_model",
    "POST /plan": "set_plan",
    "POST /compact": "compact",
    "POST /undo": "undo",
    "POST /redo": "redo",
    "POST /rewind": "rewind",
    "GET /diff": "diff",
    "POST /fork": "fork",
}

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def api() -> dict[str, dict[str, Handler]]:
    paths: dict[str, dict[str, Handler]] = {
        "/api/sessions": {"GET": _list, "POST": _create},
        "/api/sessions/{session}": {"GET": _look},
        "/api/sessions/{session}/events": {"GET": _events},
        "/api/sessions/{session}/close": {"POST": _close},
        "/api/markdown": {"POST": _markdown},
    }
    for route, kind in COMMANDS.items():
        method, _, path = route.partition(" ")
        paths.setdefault("/api/sessions/{session}" + path, {})[method] = _command(kind)
    return paths


def application(pool: Pool) -> Starlette:
    """This blocks, to read the page's files."""
    paths = api()
    for file in _STATIC.iterdir():
        if file.suffix in _MEDIA_TYPES:
            paths["/" + file.name.removesuffix("index.html")] = {"GET": _file(file)}
    paths["/{anything:path}"] = {}
    return Starlette(routes=[Route(path, _Endpoint(pool, handlers)) for path, handlers in paths.items()])


class _Endpoint:
    """One path: its handler for each method, and JSON for whatever goes wrong."""

    def __init__(self, pool: Pool, handlers: Mapping[str, Handler]) -> None:
        self._pool = pool
        self._handlers = handlers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._answer(Request(scope, receive))
        except MidturnError as error:
            response = refusal(error.code, str(error))
        except Exception as error:
            log.exception("A request failed.")
            response = refusal("error", f"This is a fault in midturn: {describe(error)}")
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        path, method = request.scope["path"], "GET" if request.method == "HEAD" else request.method
        if not self._handlers:
            raise NotFound(f"There is no route {path}. The page is at /, and the API under /api/sessions.")
        if method not in self._handlers:
            allowed = ", ".join(self._handlers)
            return refusal("wrong_method", f"{path} takes {allowed}, not {method}.", {"allow": allowed})
        if method != "GET":
            self._pool.require_open()
        return await self._handlers[method](self._pool, request)


def _command(kind: str) -> Handler:
    async def handle(pool: Pool, request: Request) -> Response:
        in_path = dict(request.path_params)
        id = in_path.pop("session")
        command = commands.parse(await read_fields(request) | in_path | {"type": kind})
        return answer(await (await pool.reach(id)).execute(command))

    return handle


class _Listed(msgspec.Struct, forbid_unknown_fields=True):
    all: bool = False
    limit: Annotated[int, msgspec.Meta(gt=0, le=100_000)] = 1_000


class _Followed(msgspec.Struct, forbid_unknown_fields=True):
    snapshots: bool = False


async def _list(pool: Pool, request: Request) -> Response:
    query = _convert(dict(request.query_params), _Listed, "query")
    found = listings(pool.host.store, None if query.all else pool.host.folder)
    return answer([_entry(pool, listing) for listing in await in_thread(list, itertools.islice(found, query.limit))])


def _entry(pool: Pool, listing: Listing) -> dict[str, Any]:
    session = pool.owned(listing.id)
    view = session.view() if session else None
    here = {"owned": view is not None, "status": view and view.status, "asks": bool(view and view.approval)}
    return msgspec.structs.asdict(listing) | here


async def _create(pool: Pool, request: Request) -> Response:
    if await read_fields(request):
        raise Invalid("A new session takes no fields. Create it, then POST to /api/sessions/ID/messages.")
    return answer({"id": await pool.create()})


async def _look(pool: Pool, request: Request) -> Response:
    return answer(await _view(await pool.find(request.path_params["session"])))


async def _view(found: Target | Stored) -> object:
    return found.view if isinstance(found, Stored) else await found.execute(commands.Look())


async def _close(pool: Pool, request: Request) -> Response:
    return answer({"closed": await pool.release(request.path_params["session"])})


async def _events(pool: Pool, request: Request) -> Response:
    query = _convert(dict(request.query_params), _Followed, "query")
    after = _convert(request.headers.get("last-event-id") or 0, _Seq, "Last-Event-ID")
    id = request.path_params["session"]
    found = await pool.find(id)
    await _view(found)  # so that a session out of reach is an error, not an empty stream
    if request.method == "HEAD":
        return Response(media_type="text/event-stream")
    events = stream.follow(pool, id, found, after, snapshots=query.snapshots)
    return EventSourceResponse(stream.frames(events), sep="\n")


async def _markdown(_: Pool, request: Request) -> Response:
    sources = _convert((await read_fields(request)).get("sources"), list[markdown.Source], "sources")
    return answer(await in_thread(markdown.render_all, sources))


def _file(path: Path) -> Handler:
    content = path.read_bytes()

    async def handle(_: Pool, __: Request) -> Response:
        return Response(content, media_type=_MEDIA_TYPES[path.suffix])

    return handle


def _convert(value: object, kind: type[T], name: str) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"Bad {name}: {error}.") from None
