"""A session that is opened while its journal is read as a stored one. Its running turn must not pass for a crash."""

import asyncio
import threading

import pytest

from midturn import Agent
from midturn.core.journal import views
from midturn.events import Snapshot
from midturn.host.following import follow
from midturn.protocol.socket.client import SocketTransport
from midturn.protocol.socket.remote import RemoteClient
from midturn.stores.files import FileStore
from midturn.testing import Gate, ScriptedModel, next_event
from support.processes import PATIENCE


@pytest.fixture
def overtaken(monkeypatch):
    """`overtaken(looking, session, reply)` has a turn start just before `looking` reads the journal.

    Returns the task of `looking` once that has read it. The turn is then still held at `reply`.
    """
    due, may_read, has_read = threading.Event(), threading.Event(), threading.Event()
    read = views.read

    def late_read(*args, **options):
        due.set()
        assert may_read.wait(PATIENCE)
        stored = read(*args, **options)
        has_read.set()
        return stored

    async def overtaken(looking, session, reply):
        monkeypatch.setattr(views, "read", late_read)
        task = asyncio.create_task(looking)
        assert await asyncio.to_thread(due.wait, PATIENCE)
        await session.send("go")
        await reply.reached()
        may_read.set()
        assert await asyncio.to_thread(has_read.wait, PATIENCE)
        return task

    return overtaken


async def stored_session(pool):
    session = await pool.session()
    await session.run("hello")
    await session.close()
    return session


async def test_a_wait_gets_the_answer_of_the_turn(any_store, overtaken):
    reply = Gate()
    async with Agent(ScriptedModel("hi", [reply, "the answer"]), store=any_store).pool() as pool:
        session = await stored_session(pool)
        waiting = await overtaken(session.wait(), session, reply)
        reply.open()
        result = await waiting
    assert (result.reason, result.text) == ("done", "the answer")


async def test_a_view_shows_it_working(any_store, overtaken):
    reply = Gate()
    async with Agent(ScriptedModel("hi", reply), store=any_store).pool(drain_seconds=0) as pool:
        session = await stored_session(pool)
        view = await (await overtaken(session.view(), session, reply))
    assert (view.status, view.can_resume) == ("working", False)


async def test_a_viewers_first_snapshot_shows_it_working(any_store, overtaken):
    reply = Gate()
    async with Agent(ScriptedModel("hi", reply), store=any_store).pool(drain_seconds=0) as pool:
        session = await stored_session(pool)
        events = follow(pool._node, session.id, 0, snapshots=True)
        snapshot = await (await overtaken(next_event(events, Snapshot), session, reply))
        await events.aclose()
    assert (snapshot.view.status, snapshot.view.can_resume) == ("working", False)


async def test_a_wait_from_another_process_gets_the_answer_of_the_turn(overtaken):
    reply = Gate()
    async with Agent(ScriptedModel("hi", [reply, "the answer"])).pool() as pool:
        session = await stored_session(pool)
        elsewhere = RemoteClient(SocketTransport(FileStore(), session.id))
        waiting = await overtaken(elsewhere.wait(), session, reply)
        reply.open()
        result = await waiting
    assert (result.reason, result.text) == ("done", "the answer")
