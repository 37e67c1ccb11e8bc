"""One process's part in a store: creating, closing and deleting its sessions, wherever they are."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from midturn.base.errors import Invalid, NotFound
from midturn.base.threads import in_thread
from midturn.core.journal.views import Stored
from midturn.core.session.opening import Opening, as_entry
from midturn.core.types.messages import Entry
from midturn.core.types.store import Listing
from midturn.core.types.view import View
from midturn.core.work.inbox import checked_data
from midturn.host.keeper import Keeper, Open, Phase
from midturn.host.owners import LocalTransport
from midturn.host.peers import Location, Peers
from midturn.host.router import Router
from midturn.protocol.dispatcher import Handlers


class Node:
    """What a pool or a server stands on. Its `Keeper` holds the open sessions, and its `Router` carries commands."""

    def __init__(
        self,
        open: Open,
        peers: Peers,
        *,
        idle_seconds: float,
        takes: Callable[[Listing], bool],
        handlers: Handlers,
        reopened: Callable[[Stored], View] = lambda stored: stored.view,
    ) -> None:
        """`reopened` gives a stored session's view with the settings that it would have here."""
        self.peers = peers
        self._keeper = Keeper(open, peers, idle_seconds, takes, handlers)
        self.start = self._keeper.start
        self.drain = self._keeper.drain
        self.close = self._keeper.close
        self.require_open = self._keeper.require_open
        self.local = self._keeper.local
        self.router = Router(self._keeper, peers, handlers, reopened)
        self.execute = self.router.execute
        self.view = self.router.view
        self.read = self.router.read

    @property
    def phase(self) -> Phase:
        return self._keeper.phase

    async def create(
        self,
        id: str | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
        history: Iterable[Entry | Mapping[str, str]] = (),
    ) -> str:
        """Start a session, unless its id is known. Returns once it is stored."""
        opening = Opening(id, create=id is not None, metadata=metadata, history=tuple(map(as_entry, history)))
        checked = checked_data(dict(metadata or {}), "A session's metadata")
        if b"\\u0000" in msgspec.json.encode(checked):
            raise Invalid("A session's metadata cannot hold a NUL character, which databases refuse.")
        if opening.id is not None:
            with contextlib.suppress(NotFound):
                found = await self.listing(opening.id)
                if found.folder:  # or else it has no record yet
                    return opening.id
        self.peers.require_store()
        owner = await self.router.retry_if_moved(lambda: self._keeper.owner_for(opening))
        if not isinstance(owner, LocalTransport):
            assert opening.id
            return opening.id
        await owner.ownership.flush()
        return owner.session.id

    async def listing(self, id: str) -> Listing:
        """Return a session's listing. For one that is open here it has only what never changes, and needs no store."""
        local = self.local(id)
        if not local:
            return (await self.peers.locate(id)).listing
        header = local.ownership.state.created
        return Listing(
            id=id, folder=header.folder, parent=header.parent, metadata=header.metadata, title="", updated=0, live=True
        )

    async def release(self, id: str) -> bool:
        """Stop a session's work and let it go. False if it was not open."""

        async def attempt() -> bool:
            found = await self.router.find(id)
            if isinstance(found, Location):
                goes_on = found.abandoned or found.listing.state == "working"
                if not goes_on or found.listing.parent:  # a subagent goes on only with its parent
                    return False
                found = await self._keeper.owner_for(Opening(id))  # or its work would go on by itself
            await found.close()
            return True

        return await self.router.retry_if_moved(attempt)

    async def delete(self, id: str) -> None:
        """Delete a session and its subagents' sessions. A fork names those of its original, which stay."""
        await self.release(id)
        stored = await self.read(await self.peers.locate(id))
        for child in filter(None, (job.session for job in stored.state.jobs.values())):
            with contextlib.suppress(NotFound):
                if (await self.listing(child)).parent == id:
                    await self.delete(child)
        await in_thread(self.peers.store.delete, id)
