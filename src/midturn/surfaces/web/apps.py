"""The routes as an application: that of `midturn serve`, with the page, or one to mount in another."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from midturn.base import threads
from midturn.base.errors import MidturnError, NotFound, describe
from midturn.base.secrets import storable
from midturn.host.node import Node
from midturn.host.pool import Pool
from midturn.surfaces.web import routes
from midturn.surfaces.web.access import Access, Caller
from midturn.surfaces.web.answers import refusal
from midturn.surfaces.web.routes import Handler, Routes

log = logging.getLogger("midturn")
Identify = Callable[[Request], Awaitable[Caller | None]]

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def api(pool: Pool, authenticate: Callable[[Request], Access | Awaitable[Access | None] | None]) -> Starlette:
    """Make the routes under `/sessions`, to mount in your own application. For None, the caller gets a 401.

    A session that is not the caller's is a 404, and a command that they may not give is a 403. Nobody here may give
    `shell`, `slash`, `attend`, `end`, `merge` or the terminal's own commands, or send an `appendix`. A caller with
    `metadata` may give no schema that has a `pattern`. A customer gets no `history`, `diff` or subagent's session, and
    may give no history or schema. What a `steers` or `follow_ups` hook sends is shown to them as a person's message.
    """

    async def identify(request: Request) -> Caller | None:
        access = await threads.call(authenticate, request)
        if not isinstance(access, Access | None):
            raise TypeError(f"`authenticate` must return an Access or None, not {type(access).__name__}.")
        return Caller(pool._node, access, request=request) if access else None

    return Starlette(routes=_routes(routes.for_sessions(), identify))


def served(node: Node, folder: Path, page_routes: Routes) -> ASGIApp:
    """Make the application of `midturn serve`, to go behind a `Guard`. This blocks, to read the page's files."""

    async def identify(request: Request) -> Caller:
        return Caller(node, Access(metadata={}), storable(str(folder)), request=request)

    paths = routes.api() | page_routes
    for file in _STATIC.rglob("*"):
        if file.suffix in _MEDIA_TYPES:
            paths["/" + file.relative_to(_STATIC).as_posix().removesuffix("index.html")] = {"GET": _file(file)}
    return Router(_routes(paths, identify))  # endpoints answer for their own errors, so it needs no middleware


def _routes(paths: Routes, identify: Identify) -> list[Route]:
    paths = paths | {"/{anything:path}": {}}
    return [Route(path, _Endpoint(identify, handlers)) for path, handlers in paths.items()]


class _Endpoint:
    """One path: its handler for each method, and JSON for whatever goes wrong."""

    def __init__(self, identify: Identify, handlers: Mapping[str, Handler]) -> None:
        self._identify = identify
        self._handlers = handlers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caller = await self._identify(Request(scope, receive))
        try:
            response = await self._answer(caller) if caller else refusal("unauthorized", "Sign in first.")
        except MidturnError as error:
            response = refusal(error.code, str(error))
        except Exception as error:
            log.exception("A request failed.")
            cause = describe(error) if caller and caller.is_own_user else "see the server's log."
            response = refusal("error", f"This is a fault in midturn: {cause}")
        await response(scope, receive, send)

    async def _answer(self, caller: Caller) -> Response:
        request = caller.request
        path = request.scope["path"]
        method = "GET" if request.method == "HEAD" else request.method
        if not self._handlers:
            advice = " The page is at /, and the API under /api/sessions." if caller.is_own_user else ""
            raise NotFound(f"There is no route {path}.{advice}")
        if method not in self._handlers:
            allowed = ", ".join(self._handlers)
            return refusal("wrong_method", f"{path} takes {allowed}, not {method}.", {"allow": allowed})
        with caller.telling_errors():
            if method != "GET":
                caller.node.require_open()
            return await self._handlers[method](caller)


def _file(path: Path) -> Handler:
    content = path.read_bytes()

    async def handle(_: Caller) -> Response:
        return Response(content, media_type=_MEDIA_TYPES[path.suffix])

    return handle
