"""When a session's events end: at a close, whichever node the viewer and the closer are on, and not at a handover."""

import asyncio

import pytest

from midturn import Hooks
from midturn.coding.tools.agents import agent_tools
from midturn.events import ApprovalAsked, Record, TextDelta, TurnEnded
from midturn.host.owners import Moved
from midturn.protocol.commands import End
from midturn.testing import Gate, ScriptedModel, call, next_event
from support.model_requests import until
from support.processes import PATIENCE
from support.sessions import instant

PLACES = ["owner", "other"]
ENDINGS = {"close": lambda session: session.close(), "end": lambda session: session.do(End())}


async def rest_of(events):
    async with asyncio.timeout(PATIENCE):
        return [event async for event in events]


async def gone_from(pool, id):
    await until(lambda: id not in pool.store._handler._sessions)


def is_waiting_for(pool, id):
    """Whether a viewer on that node has found the session stored, and waits for it to be opened."""
    return f"opened {id}" in pool._node.peers._database.listener._subscribers


@pytest.mark.parametrize("is_reading", [True, False], ids=["reading", "behind"])
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("closer", PLACES)
@pytest.mark.parametrize("viewer", PLACES)
async def test_a_close_ends_the_events_after_the_last_record(node, viewer, closer, ending, is_reading):
    pools = {"owner": await node(ScriptedModel(["one ", Gate()])), "other": await node(ScriptedModel())}
    session = await pools["owner"].session()
    events = (await pools[viewer].session(session.id)).events()
    await session.send("count")
    seen = await next_event(events, TextDelta)
    rest = asyncio.create_task(rest_of(events)) if is_reading else rest_of(events)

    await ENDINGS[ending](await pools[closer].session(session.id))
    await gone_from(pools["owner"], session.id)
    records = [event for event in await rest if isinstance(event, Record)]
    assert records == await session.transcript(seen.seq)
    assert records[-1].reason == "stopped"


@pytest.mark.parametrize("viewer", PLACES)
async def test_a_deletion_ends_the_events(node, viewer):
    pools = {"owner": await node(ScriptedModel("one")), "other": await node(ScriptedModel())}
    session = await pools["owner"].session()
    events = (await pools[viewer].session(session.id)).events()
    await session.run("count")
    await next_event(events, TurnEnded)
    await pools["other"].delete(session.id)
    assert await rest_of(events) == []


async def test_an_earlier_close_ends_nothing_for_a_later_viewer(node):
    first, second = await node(ScriptedModel("one", "two", "three")), await node(ScriptedModel())
    session = await first.session()
    await session.run("first")
    await session.close()
    events = (await second.session(session.id)).events()
    assert (await next_event(events, TurnEnded)).text == "one"

    await session.run("second")
    assert (await next_event(events, TurnEnded)).text == "two"
    await first._node.local(session.id).hand_over(0)
    third = asyncio.create_task(next_event(events, TurnEnded))
    await until(lambda: is_waiting_for(second, session.id) or third.done())
    await session.run("third")
    assert (await third).text == "three"


async def test_a_viewers_first_request_is_not_told_of_an_earlier_close(node):
    """It may have come for the session's next opening, which the table shows before the owner answers for it."""
    first, second = await node(ScriptedModel()), await node(ScriptedModel())
    session = await first.session()
    owner = (await second._node.peers.locate(session.id)).owner
    await session.close()
    await gone_from(first, session.id)
    with pytest.raises(Moved):
        await anext(owner.events(0))


async def test_a_subagents_events_end_with_it(node):
    gate = Gate()
    model = ScriptedModel(call("sub_agent", prompt="child work"), ["working", gate], "over")
    first, second = await node(model, *agent_tools(1, 1)), await node(ScriptedModel())
    parent = await first.session()
    await parent.send("go")
    await until(lambda: len(model.requests) == 2)
    events = (await second.session((await parent.view()).running[0].job.session)).events()
    await next_event(events, TextDelta)
    gate.open()
    assert [event.text for event in await rest_of(events) if isinstance(event, TurnEnded)] == ["working"]


async def test_a_subagents_events_go_on_when_its_parent_is_handed_over(node):
    async def ask(context):
        if context.name == "refund":
            await context.approve("Refund?")

    given = [instant("refund"), *agent_tools(1, 1)]
    model = ScriptedModel(call("sub_agent", prompt="refund it"), call("refund"), "It is paid.", "Over.")
    first, second = [await node(model, *given, hooks=Hooks(before_call=ask)) for _ in range(2)]
    parent = await first.session()
    await parent.send("go")
    approval = (await next_event(parent.events(), ApprovalAsked)).approval
    events = (await second.session(approval.session)).events()
    await anext(events)

    await first._node.local(parent.id).hand_over(0)
    ended = asyncio.create_task(next_event(events, TurnEnded))
    await until(lambda: is_waiting_for(second, approval.session) or ended.done())
    await parent.answer(approval.id, "yes")
    assert (await ended).text == "It is paid."
