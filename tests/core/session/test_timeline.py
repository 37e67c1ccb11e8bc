import pytest

from midturn import Conflict, NotFound
from midturn.events import JobEnded
from midturn.testing import Gate, ScriptedModel, call, next_event
from support.sessions import in_background, settle


def said(session):
    return [message.text for message in session.messages()]


async def test_undo_and_redo_only_append_to_the_journal(start, store):
    model = ScriptedModel()
    session = await start(model)
    with pytest.raises(Conflict, match="nothing to undo"):
        await session.undo()
    await session.run("one")
    short = session.history()
    await session.run("two")
    long, stored = session.history(), bytes(store.journals[session.id])

    assert (await session.undo(preview=True)).message.text == "two"
    assert session.history() == long
    await session.undo()
    assert session.history() == short
    await session.redo()
    assert session.history() == long

    await session.undo()
    await session.run("three")
    with pytest.raises(Conflict, match="nothing to redo"):
        await session.redo()
    assert store.journals[session.id].startswith(stored)
    await session.close()
    assert said(await start(model, id=session.id)) == ["one", "three"]


async def test_undo_in_mid_turn_ends_the_turn_and_its_jobs_without_a_trace(start):
    server, gate = in_background(), Gate()
    model = ScriptedModel(call("server"), gate)
    session = await start(model, server)
    await session.send("wrong")
    await gate.reached()
    await session.undo()
    assert gate.cancelled and server.gate.cancelled
    await session.run("right")
    assert model.text() == "right"


@pytest.mark.parametrize(
    ("moves", "times"),
    [("undo", 1), ("undo redo", 1), ("undo redo undo", 1), ("undo undo", 0), ("undo undo redo", 1)],
)
async def test_the_end_of_an_earlier_job_is_told_again_if_its_notice_is_undone(start, moves, times):
    server, gate = in_background(), Gate()
    model = ScriptedModel(call("server"), "Started.", gate)
    session = await start(model, server)
    await session.run("start it")
    await session.send("wrong")
    await gate.reached()
    events = session.events()
    server.gate.open()
    await next_event(events, JobEnded)
    gate.open()
    await session.wait()
    assert model.text().count("has ended") == 1

    for move in moves.split():
        await getattr(session, move)()
    assert session.view().status == "idle"
    await session.run("right")
    assert model.text().count("has ended") == times


async def test_rewind_reaches_back_through_a_compaction(start):
    session = await start(ScriptedModel())
    await session.run("one")
    before = session.history()
    await session.run("two")
    await session.compact()
    await session.wait()
    await session.run("three")
    with pytest.raises(NotFound):
        await session.rewind("nonsense")
    await session.rewind(session.messages()[1].id)
    assert session.history() == before


async def test_a_fork_has_the_conversation_and_none_of_the_pending_work(start):
    gate = Gate()
    session = await start(ScriptedModel("first", gate))
    await session.run("one")
    await session.send("two")
    await gate.reached()
    await session.follow_up("pending")

    whole = await start(ScriptedModel(), id=await session.fork())
    part = await start(ScriptedModel(), id=await session.fork(session.messages()[1].id))
    await settle()

    assert (said(whole), said(part), whole.pending()) == (["one", "two"], ["one"], [])
    assert (await part.run("other")).reason == "done"
    assert not gate.cancelled and said(session) == ["one", "two"]
