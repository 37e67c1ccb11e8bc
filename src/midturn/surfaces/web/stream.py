"""A session's events as server-sent events."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator

import msgspec

from midturn.core.base.errors import MidturnError
from midturn.core.session.commands import Look
from midturn.core.types.events import AnswerDelta, Event, OutputDelta, Snapshot, TextDelta, ThinkingDelta
from midturn.core.types.view import View
from midturn.surfaces.web.pool import Pool, Target
from midturn.surfaces.web.stored import Stored

_BURST = 200
_DELTAS = (TextDelta, ThinkingDelta, OutputDelta, AnswerDelta)
_encode = msgspec.json.Encoder().encode


async def frames(events: AsyncGenerator[Event]) -> AsyncGenerator[bytes]:
    # A relayed session's process may die. Its stream then ends, as it does when a session closes.
    with contextlib.suppress(MidturnError):
        async with contextlib.aclosing(events):
            async for event in events:
                yield b"id: %d\ndata: %b\n\n" % (event.seq, _encode(event))


async def follow(pool: Pool, id: str, found: Target | Stored, after: int, *, snapshots: bool) -> AsyncGenerator[Event]:
    """A session's events until it closes. A stored one has its records, and the rest once somebody opens it."""
    while isinstance(found, Stored):
        for count, record in enumerate((record for record in found.records if record.seq > after), 1):
            yield record
            if count % _BURST == 0:
                await asyncio.sleep(0)
        after = max(after, found.view.seq)
        if snapshots:
            yield Snapshot(seq=after, view=found.view)
        await pool.until_opened(id, found.size)
        found = await pool.find(id)
    async with contextlib.aclosing(_with_snapshots(found, after) if snapshots else found.events(after)) as events:
        async for event in events:
            yield event


async def _with_snapshots(target: Target, after: int) -> AsyncGenerator[Event]:
    """The events, with a snapshot at the start and after each change of the view.

    A view is ahead of the stream, which waits for the disk and for its reader. Each is held back until the stream has
    come as far, so that it is true at its place and deltas can simply be added to it.
    """
    due = await _snapshot(target)
    if due and due.seq <= after:
        yield due
        due = None
    async with contextlib.aclosing(target.events(after)) as events:
        async for event in events:
            yield event
            if due and (event.seq > due.seq or (isinstance(event, Snapshot) and event.seq == due.seq)):
                due = None
            if not due and not isinstance(event, (*_DELTAS, Snapshot)):
                due = await _snapshot(target)
            if due and due.seq == event.seq:
                yield due
                due = None


async def _snapshot(target: Target) -> Snapshot | None:
    """None if the session has closed, though its last events are still to be passed on."""
    try:
        view = msgspec.convert(await target.execute(Look()), View)
    except MidturnError:
        return None
    return Snapshot(seq=view.seq, view=view)
