"""The transport to a session on another node. `handler.py` is the owner's end.

A viewer asks for the events after its cursor, again and again. So nothing is sent while nobody watches, a slow viewer
gets larger batches, and the owner keeps no queue for it.
"""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import AsyncGenerator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from midturn.base.errors import BY_CODE, MidturnError, TooLarge, Unavailable
from midturn.base.ids import new_session_id
from midturn.core.types.events import AnyEvent, Event
from midturn.host.owners import Ended, Moved, in_doubt, owner_gone
from midturn.host.postgres.database import Database
from midturn.host.postgres.rpc import RpcRequest
from midturn.protocol.commands import MAX_BYTES, Command, R

CHECK_SECONDS = 0.5
"""How often whoever waits for a reply makes sure that the session has not moved."""
MAX_CHECKS = 120
REMIND_AT_CHECKS = {1, 2, 4, *range(8, MAX_CHECKS, 8)}
BETWEEN_BATCHES_SECONDS = 0.04

MOVED = "moved"
"""The code of the error for a session that the node does not have."""

_OWNER = "SELECT owner FROM midturn_sessions WHERE id = %s"


class RpcResult(Struct):
    """The body of a reply: a value, or an error's code and message."""

    value: Raw = Raw(b"null")
    code: str | None = None
    message: str = ""


class PostgresTransport:
    """Raises `Moved` once that node no longer has the session, or in `events` `Ended` if it was closed on purpose."""

    def __init__(self, database: Database, id: str, node: str) -> None:
        self._database = database
        self._id = id
        self._node = node

    async def execute(self, command: Command[R]) -> R:
        value = await self._call(command, once=command.effect != "none", if_gone=owner_gone(self._id, command))
        return command.receipt_from(msgspec.json.decode(value))

    async def events(self, after: int | None) -> AsyncGenerator[Event]:
        last = None
        for batch in itertools.count():
            request = {"type": "events", "after": after, "again": batch > 0}
            value = await self._call(request, once=False, if_gone=Moved(self._id))
            for event in msgspec.json.decode(value, type=list[AnyEvent]):
                if event != last:  # the warning of a failing store has no `seq` of its own, and opens every batch
                    yield event
                after = event.seq
                last = event
            await asyncio.sleep(BETWEEN_BATCHES_SECONDS)

    async def close(self) -> None:
        await self._call({"type": "close"}, once=True, if_gone=Moved(self._id))

    async def _call(self, body: Command[Any] | dict[str, Any], *, once: bool, if_gone: Unavailable) -> Raw:
        """Return the owner's answer, or raise its error. `if_gone` is for an owner that goes without answering."""
        sender = self._database.rpc.process
        encoded = msgspec.json.encode(body)
        if len(encoded) > MAX_BYTES:
            raise TooLarge(f"A message with its images may be at most {MAX_BYTES >> 20} MB.")
        request = RpcRequest(new_session_id(), sender, self._id, Raw(encoded), once)
        try:
            reply = await self._reply_to(request)
        except Unavailable as error:
            raise in_doubt(str(error)) from None
        if reply is None:
            raise if_gone
        result = msgspec.json.decode(reply, type=RpcResult)
        if result.code == MOVED:
            raise Moved(self._id)
        if result.code == Ended.code:
            raise Ended(self._id)
        if result.code:
            raise BY_CODE.get(result.code, MidturnError)(result.message)
        return result.value

    async def _reply_to(self, request: RpcRequest) -> bytes | None:
        """Send a request, and wait for its reply. Returns None if the owner went without answering.

        An owner can reply and then let the session go, and the reply may reach us later than that news. So after
        seeing that the session has moved, this waits for one more check before it gives up.
        """
        rpc = self._database.rpc
        moved = False
        with rpc.ask(self._node, request) as reply:
            for check in range(MAX_CHECKS):
                if check in REMIND_AT_CHECKS:
                    rpc.remind(request.ref)
                await asyncio.wait([reply], timeout=CHECK_SECONDS)
                if reply.done():
                    return reply.result()
                if moved:
                    return None
                moved = await self._database.reads.fetch(_OWNER, self._id) != [(self._node,)]
        raise Unavailable(f"The owner of session {self._id} did not answer within {MAX_CHECKS * CHECK_SECONDS:g} s")
