"""The routes that are more than one command: finding, making, running, following and removing sessions."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct
from starlette.responses import Response

from midturn.base.errors import Invalid
from midturn.base.threads import in_thread
from midturn.core.types import shapes
from midturn.core.types.store import Listing
from midturn.core.types.view import Status
from midturn.host.node import Node
from midturn.host.peers import Query
from midturn.protocol import commands
from midturn.surfaces.web.access import Caller
from midturn.surfaces.web.answers import answer, converted, read_fields
from midturn.surfaces.web.stream import event_stream

_Seq = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class SessionQuery(Struct, forbid_unknown_fields=True):
    all: bool = False
    limit: Annotated[int, msgspec.Meta(gt=0, le=100_000)] = 1_000
    search: Annotated[str, msgspec.Meta(max_length=200)] = ""
    state: Literal["idle", "working", "approval", "failed"] | None = None
    after: Annotated[str, msgspec.Meta(pattern=r"^\d{1,11}\.\d+_[\w-]+$")] | None = None


class EventQuery(Struct, forbid_unknown_fields=True):
    snapshots: bool = False


class ListedSession(Listing, frozen=True, kw_only=True):
    owned: bool
    """Whether it is open in this server, which then gives its `status`."""
    status: Status | None
    asks: bool
    cursor: str


class Said(Struct, forbid_unknown_fields=True):
    role: Literal["user", "assistant"]
    content: str


class NewSession(Struct, forbid_unknown_fields=True):
    id: str | None = None
    metadata: dict[str, Any] = {}
    history: list[Said] = []


class RunRequest(Struct, forbid_unknown_fields=True):
    text: str
    output: dict[str, Any] | None = None
    data: dict[str, Any] | None = None
    jobs: bool = False


class CreatedSession(Struct):
    id: str


class ClosedSession(Struct):
    closed: bool


class DeletedSession(Struct):
    deleted: bool


async def search(caller: Caller) -> Response:
    """List sessions, the latest first. `after` takes the last `cursor` of the page before.

    `search` looks in the title and the id. With `all`, `midturn serve` lists the sessions of every folder.
    """
    asked = converted(dict(caller.request.query_params), SessionQuery, "query")
    updated, _, id = (asked.after or "").partition("_")
    query = Query(
        folder=None if asked.all else caller.folder,
        metadata=caller.access.metadata,
        search=asked.search,
        state=asked.state,
        after=(float(updated), id) if id else None,
        limit=asked.limit,
    )
    return answer([await _entry(caller.node, caller.shown(found)) for found in await caller.node.peers.search(query)])


async def _entry(node: Node, listing: Listing) -> ListedSession:
    local = node.local(listing.id)
    view = await local.execute(commands.Look()) if local else None
    return ListedSession(
        **msgspec.structs.asdict(listing),
        owned=view is not None,
        status=view.status if view else None,
        asks=view.approval is not None if view else listing.state == "approval",
        cursor=f"{float(listing.updated)!r}_{listing.id}",
    )


async def create(caller: Caller) -> Response:
    """Start a session. If you choose its `id`, asking again changes nothing."""
    caller.require("create")
    fields = await read_fields(caller.request, of_command=True)
    if fields.keys() - set(NewSession.__struct_fields__):
        raise Invalid("A new session takes no fields but metadata, id and history. Then POST to its /messages.")
    new = converted(fields, NewSession, "session")
    history = [msgspec.structs.asdict(said) for said in new.history]
    return answer(CreatedSession(await caller.create(new.id, new.metadata, history)))


async def run(caller: Caller) -> Response:
    """Send a message, and wait for its result. With a JSON schema as `output`, the result's `output` fits it."""
    asked = converted(await read_fields(caller.request, of_command=True), RunRequest, "run")
    caller.require_command(commands.Send(asked.text, schema=asked.output))
    client = await caller.client(caller.request.path_params["session"])
    if asked.output is not None:
        await in_thread(shapes.of_type, asked.output)  # the first time, this loads a library
    return answer(await client.run(asked.text, output=asked.output, data=asked.data, jobs=asked.jobs))


async def look(caller: Caller) -> Response:
    """Give the session's view. A stored session is read without being opened."""
    return answer(await (await caller.session()).execute(commands.Look()))


async def close(caller: Caller) -> Response:
    """Stop the session's work and let it go. It stays stored."""
    caller.require("close")
    return answer(ClosedSession(await (await caller.session()).release()))


async def delete(caller: Caller) -> Response:
    """Stop the session's work, and remove it with its subagents' sessions."""
    caller.require("delete")
    await caller.node.delete((await caller.session()).id)
    return answer(DeletedSession(True))


async def events(caller: Caller) -> Response:
    """Stream the session's events, from its start or from after `Last-Event-ID`.

    The stream ends when the session is closed or deleted, and goes on if it is only let go and opened again. If a
    session in files is open in another process, the stream also ends when that process lets it go.

    A reader that is far behind gets the records and then a `snapshot`, which may repeat the last `seq`. With
    `snapshots`, one also comes once the reader has caught up, and after every change that is not a delta.
    """
    request = caller.request
    session = await caller.session()
    query = converted(dict(request.query_params), EventQuery, "query")
    after = converted(request.headers.get("last-event-id") or 0, _Seq, "Last-Event-ID")
    await session.execute(commands.Look())  # so that a session out of reach is an error, not an empty stream
    if request.method == "HEAD":
        return Response(media_type="text/event-stream")
    return event_stream(session.events(after, snapshots=query.snapshots))
