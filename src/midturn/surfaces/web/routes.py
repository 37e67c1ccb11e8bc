"""The table of routes. Most of those under a session stand for a command of the protocol."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterator

import msgspec
from starlette.responses import Response

from midturn.base.errors import Unavailable
from midturn.base.pace import Traffic
from midturn.base.threads import in_thread
from midturn.core.types.events import AnyEvent
from midturn.core.types.messages import TurnResult
from midturn.core.types.view import View
from midturn.protocol import commands
from midturn.surfaces.web import markdown, openapi, sessions
from midturn.surfaces.web.access import Caller
from midturn.surfaces.web.answers import answer, converted, read_fields
from midturn.surfaces.web.frontends import ag_ui, ai_sdk
from midturn.surfaces.web.openapi import Operation

Handler = Callable[[Caller], Awaitable[Response]]
Routes = dict[str, dict[str, Handler]]
"""By path, then by method."""

# Each has its handler, what that takes, and what it gives.
_OF_SESSIONS: dict[str, tuple[Handler, object, object]] = {
    "GET /sessions": (sessions.search, sessions.SessionQuery, list[sessions.ListedSession]),
    "POST /sessions": (sessions.create, sessions.NewSession, sessions.CreatedSession),
    "GET /sessions/{session}": (sessions.look, None, View),
    "DELETE /sessions/{session}": (sessions.delete, None, sessions.DeletedSession),
    "POST /sessions/{session}/close": (sessions.close, None, sessions.ClosedSession),
    "POST /sessions/{session}/run": (sessions.run, sessions.RunRequest, TurnResult),
    "GET /sessions/{session}/events": (sessions.events, sessions.EventQuery, AnyEvent),
}

# `POST /commands` takes any command. These are shorter forms, whose fields are those of the body and of the path.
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
    "POST /mode": "set_mode",
    "POST /plan/accept": "accept_plan",
    "POST /title": "rename",
    "POST /compact": "compact",
    "POST /undo": "undo",
    "POST /redo": "redo",
    "POST /rewind": "rewind",
    "GET /diff": "diff",
    "GET /history": "history",
    "GET /transcript": "transcript",
    "POST /fork": "fork",
}


def api() -> Routes:
    """List the API routes of `midturn serve`."""
    paths = for_sessions()
    paths["/markdown"] = {"POST": _markdown}
    return {f"/api{path}": handlers for path, handlers in paths.items()} | {"/health": {"GET": _health}}


def for_sessions() -> Routes:
    """List the routes that can be mounted anywhere."""
    paths: Routes = {"/openapi.json": {"GET": _openapi}}
    for method, path, handler, _ in _described():
        paths.setdefault(path, {})[method] = handler
    return paths


def _described(*, privileged: bool = False) -> Iterator[tuple[str, str, Handler, Operation]]:
    """Yield each route's method, path and handler, with what the OpenAPI document says of it."""
    one = "/sessions/{session}"
    for route, (handler, takes, gives) in _OF_SESSIONS.items():
        method, _, path = route.partition(" ")
        operation = Operation(handler.__name__, handler.__doc__ or "", (takes,) if takes else (), (gives,))
        yield method, path, handler, operation._replace(streams=handler is sessions.events)
    kinds = tuple(kind for kind in commands.COMMANDS.values() if privileged or not kind.privileged)
    receipts = tuple(kind.receipt_type() for kind in kinds)
    yield "POST", f"{one}/commands", command(None, []), Operation("command", "Give any command.", kinds, receipts)
    for route, kind in COMMANDS.items():
        method, _, path = route.partition(" ")
        handler = command(kind, re.findall(r"{(\w+)", path))
        yield method, one + path, handler, openapi.of_command(commands.COMMANDS[kind], kind)
    yield "POST", "/ag-ui", ag_ui.run, _about_front_end("ag_ui", ag_ui.run)
    yield "POST", "/ai-sdk", ai_sdk.chat, _about_front_end("ai_sdk", ai_sdk.chat)
    yield "GET", "/ai-sdk/{session}/stream", ai_sdk.resume, _about_front_end("ai_sdk_resume", ai_sdk.resume)


def _about_front_end(name: str, handler: Handler) -> Operation:
    """What it takes and gives is for its own protocol to say."""
    return Operation(name, handler.__doc__ or "", streams=True)


def command(kind: str | None, named_in_path: list[str]) -> Handler:
    """Make the handler of a route that stands for that command, or with None for the one that its body names."""

    async def handle(caller: Caller) -> Response:
        request = caller.request
        if kind and commands.COMMANDS[kind].effect != "none":
            caller.require(kind)
        fields = await read_fields(request, of_command=True)
        if kind and request.method in ("GET", "HEAD"):
            query = request.query_params
            fields |= {name: query.getlist(name) if name == "paths" else query[name] for name in query}
            fields = msgspec.to_builtins(converted(fields, commands.COMMANDS[kind], "query"))
        fields |= {name: request.path_params[name] for name in named_in_path}
        given = commands.parse(fields | {"type": kind} if kind else fields)
        caller.require_command(given)
        receipt = await (await caller.session()).execute(given)
        if isinstance(given, commands.Send):
            await Traffic.here().give_way()  # in a burst, the models hear first
        return answer(receipt)

    return handle


async def _openapi(caller: Caller) -> Response:
    operations: dict[str, dict[str, Operation]] = {}
    for method, path, _, operation in _described(privileged=caller.is_own_user):
        operations.setdefault(path, {})[method] = operation
    return answer(await in_thread(openapi.document, operations, "."))


async def _health(caller: Caller) -> Response:
    if caller.node.phase != "serving":
        return answer({"status": "draining"}, 503)
    try:
        caller.node.peers.require_store()
    except Unavailable:
        return answer({"status": "no database"}, 503)
    return answer({"status": "ok"})


async def _markdown(caller: Caller) -> Response:
    sources = converted((await read_fields(caller.request)).get("sources"), list[markdown.Source], "sources")
    return answer(await in_thread(markdown.render_all, sources))
