"""Opening a session, and the one order in which every session closes."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import threading
from collections.abc import AsyncIterator, Sequence

import anyio

from midturn.core.base.errors import StorageError, describe
from midturn.core.base.secrets import storable
from midturn.core.base.threads import in_thread
from midturn.core.journal.journal import Journal
from midturn.core.journal.store import Store
from midturn.core.session.runtime import Runtime
from midturn.core.session.session import Session
from midturn.core.types.events import Configured, Created, Opened
from midturn.core.types.setup import Attachment, Setup
from midturn.core.work.jobs import Job

log = logging.getLogger("midturn")

# Work gets a second to end (S5). With these bounds on the later stages, closing stays within five.
CHECKPOINT_SECONDS = 1.0
JOURNAL_SECONDS = 1.0
RESOURCE_SECONDS = 1.0
TRANSPORT_SECONDS = 0.5
CLOSE_SECONDS = 4.9


@contextlib.asynccontextmanager
async def open_session(
    setup: Setup, id: str | None = None, parent: tuple[Runtime, Job] | None = None
) -> AsyncIterator[Session]:
    create = id is None
    id = id or os.urandom(4).hex()
    journal = await _load(setup.store, id, create)
    try:
        runtime = Runtime(id, setup, journal, parent)
    except BaseException:
        journal.log.close()
        raise
    if journal.is_new:
        journal.append(Created(id=id, folder=storable(str(setup.folder)), parent=parent[0].id if parent else None))
    else:
        journal.append(Opened())
    if journal.damaged:
        lines = "1 line" if journal.damaged == 1 else f"{journal.damaged} lines"
        warning = f"The journal of session {id} is damaged: {lines} could not be read. Every whole record was loaded."
        runtime.warn(warning)
        log.warning(warning)
        if configured := journal.state.configured:  # a break: thinking was signed for a history that is not this one
            journal.append(Configured(model=configured.model, system=configured.system, tools=configured.tools))

    ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def close() -> None:
        if not runtime.gate.cancelled:
            runtime.halt(everything=True)
            runtime.gate.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([keeper], timeout=CLOSE_SECONDS)

    session = Session(runtime, close)
    keeper = asyncio.create_task(_keep(session, runtime, ready), name=f"midturn: session {id}")
    try:
        await asyncio.shield(ready)
        yield session
    finally:
        await close()


async def _load(store: Store, id: str, create: bool) -> Journal:
    """Take the lock and fold the journal on a thread. If the caller gives up meanwhile, the lock is let go."""
    turnstile = threading.Lock()
    loaded: list[Journal] = []
    wanted = True

    def load() -> Journal:
        opened = store.open(id, create=create)
        try:
            journal = Journal(opened)
        except BaseException:
            opened.close()
            raise
        with turnstile:
            loaded.append(journal) if wanted else opened.close()
        return journal

    try:
        return await in_thread(load)
    except BaseException:
        with turnstile:
            wanted = False
        for journal in loaded:
            journal.log.close()
        raise


async def _keep(session: Session, runtime: Runtime, ready: asyncio.Future[None]) -> None:
    """Hold what the session needs until its gate is cancelled and all work under it has ended."""
    setup = runtime.setup
    try:
        async with _attached(session, setup.transports, TRANSPORT_SECONDS):
            try:
                async with _attached(session, () if runtime.parent else setup.resources, RESOURCE_SECONDS):
                    ready.set_result(None)
                    await runtime.gate.wait()
                    await _last_records(runtime)
            finally:
                await _release(runtime)
    except Exception as error:
        if ready.done():
            log.warning("Session %s did not close cleanly: %s", runtime.id, describe(error))
        else:
            ready.set_exception(error)
            await _release(runtime)


async def _last_records(runtime: Runtime) -> None:
    await runtime.timeline.close(CHECKPOINT_SECONDS)
    try:
        with anyio.fail_after(JOURNAL_SECONDS):
            await runtime.journal.flush()
    except (StorageError, TimeoutError) as error:
        if runtime.state.settled:  # else the user has been told already, when the first message was refused
            log.warning("The last records of session %s were not stored. %s", runtime.id, error)


async def _release(runtime: Runtime) -> None:
    with anyio.move_on_after(TRANSPORT_SECONDS):
        await runtime.journal.close()
        while runtime.models:
            await runtime.models.pop().release()


@contextlib.asynccontextmanager
async def _attached(session: Session, attachments: Sequence[Attachment], seconds: float) -> AsyncIterator[None]:
    with anyio.CancelScope() as scope:
        async with contextlib.AsyncExitStack() as stack:
            for attachment in attachments:
                await stack.enter_async_context(attachment(session))
            try:
                yield
            finally:
                scope.deadline = anyio.current_time() + seconds
