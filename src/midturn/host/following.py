"""A session's events, wherever it is and however often it moves."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from midturn.base.errors import Closed, NotFound, Unavailable
from midturn.core.journal.views import Stored
from midturn.core.types.events import Event, Snapshot
from midturn.host.node import Node
from midturn.host.owners import Ended, Moved, pause_after
from midturn.host.peers import Location
from midturn.protocol.commands import Look
from midturn.protocol.local_view import DELTAS
from midturn.protocol.transport import Transport

_BURST = 200
"""How many stored records are passed on before other tasks get their turn."""
_NEED_NO_SNAPSHOT = (*DELTAS, Snapshot)


async def follow(node: Node, id: str, after: int, *, snapshots: bool = False) -> AsyncGenerator[Event]:
    """Yield a session's events until it is closed on purpose. A stored one has its records, and more once opened."""
    has_ended = False
    while node.phase != "closed":
        try:
            found = await (node.peers.locate(id) if has_ended else node.router.find(id))
            if isinstance(found, Location):
                read = node.read if has_ended else node.router.read_unowned
                events = _stored(await read(found), after, snapshots)
            else:
                events = _with_snapshots(found, after) if snapshots else found.events(after)
            async with contextlib.aclosing(events):
                async for event in events:
                    after = max(after, event.seq)
                    yield event
            if has_ended or not isinstance(found, Location):
                return
            await node.router.until_opened(found)
        except Ended:
            has_ended = True
        except NotFound:
            if has_ended:  # it was closed in order to be deleted
                return
            raise
        except Unavailable as error:
            await pause_after(error)


async def _stored(stored: Stored, after: int, snapshots: bool) -> AsyncGenerator[Event]:
    """Yield a stored session's records."""
    for count, record in enumerate((record for record in stored.records if record.seq > after), 1):
        yield record
        if count % _BURST == 0:
            await asyncio.sleep(0)
    if snapshots:
        yield Snapshot(seq=max(after, stored.view.seq), view=stored.view)


async def _with_snapshots(owner: Transport, after: int) -> AsyncGenerator[Event]:
    """Yield the events, with a snapshot at the start and after each change of the view.

    A view is ahead of the stream, which waits for the store and for its reader. Each is held back until the stream has
    come as far, so that it is true at its place and deltas can simply be added to it.
    """
    due = await _snapshot(owner)
    if due and due.seq <= after:
        yield due
        due = None
    async with contextlib.aclosing(owner.events(after)) as events:
        async for event in events:
            yield event
            if due and (event.seq > due.seq or (isinstance(event, Snapshot) and event.seq == due.seq)):
                due = None
            if not due and not isinstance(event, _NEED_NO_SNAPSHOT):
                due = await _snapshot(owner)
            if due and due.seq == event.seq:
                yield due
                due = None


async def _snapshot(owner: Transport) -> Snapshot | None:
    """Take a snapshot. There is none of a session that has closed, whose last events may still be on their way."""
    try:
        view = await owner.execute(Look())
    except (Moved, Closed):
        return None
    return Snapshot(seq=view.seq, view=view)
