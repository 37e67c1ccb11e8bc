"""A pool, on every store: sessions opened on demand, let go when idle, listed, and drained."""

import asyncio
import contextlib
import contextvars
import dataclasses
import os
from pathlib import Path

import pytest

from midturn import Agent, Closed, Conflict, Hooks, Invalid, MemoryStore, NotFound, ToolContext, coding_agent, tool
from midturn.base import paths
from midturn.base.errors import Unavailable
from midturn.base.projects import CHECKOUT_FILE
from midturn.events import ApprovalAsked, CallEnded, Delivered, Opened, Record, TextDelta, TurnEnded, TurnStarted
from midturn.host import keeper
from midturn.host.peers import Query
from midturn.protocol.commands import Stop
from midturn.testing import Gate, ScriptedModel, call, next_event
from support.sessions import held, instant, pass_time, settle

POLL_SECONDS = 0.02


@pytest.fixture
def store(any_store):
    return any_store


@dataclasses.dataclass
class Sum:
    total: int


async def let_go(pool, id):
    async with asyncio.timeout(10):
        while any(found.id == id and found.live for found in await pool.sessions()):
            await asyncio.sleep(POLL_SECONDS)


async def idle_out(pool, id, clock):
    """Advance the clock until the session begins to close, and no further: closing has deadlines of its own."""
    began = clock.now()
    while pool._node.local(id):
        assert clock.now() - began < 3600, "it is never let go"
        await asyncio.sleep(POLL_SECONDS)  # for the store's thread, since what is not stored keeps it open
        await pass_time(clock, 15)
    assert clock.now() - began >= 60
    await let_go(pool, id)


async def ask_first(context):
    return None if await context.approve("Go ahead?") else "No."


async def test_a_session_is_let_go_when_idle_and_its_handle_and_viewers_go_on(store, clock):
    model = ScriptedModel("one", "two")
    async with Agent(model, store=store).pool() as pool:
        session = await pool.session("ticket-17", create=True, metadata={"tenant": "t1"})
        events = session.events()
        assert (await session.run("first")).text == "one"
        seen = [await next_event(events, TurnEnded)]
        await idle_out(pool, session.id, clock)
        assert (await session.view()).status == "idle"
        assert [message.text for message in await session.messages()] == ["first"]
        assert not (await pool.sessions())[0].live, "looking opened it"

        again = await pool.session("ticket-17", create=True, history=[{"role": "user", "content": "unused"}])
        assert again.metadata == {"tenant": "t1"}
        assert (await again.run("second")).text == "two"
        seen += [await next_event(events, Opened), await next_event(events, TurnEnded)]
        assert [seen[0].turn, seen[2].turn] == [1, 2]
        with pytest.raises(NotFound):
            await pool.session("ticket-18")
        with pytest.raises(Invalid):
            await pool.session("../up", create=True)
    with pytest.raises(Closed):
        await session.send("late")


async def test_a_pool_that_was_not_entered_says_so(store):
    pool = Agent(ScriptedModel(), store=store).pool()
    for use in (pool.session(), pool.sessions(), pool.delete("one")):
        with pytest.raises(Closed, match="async with"):
            await use


async def test_work_keeps_a_session_open(store, clock):
    slow = held()
    async with Agent(ScriptedModel(call("slow")), tools=[slow], store=store).pool() as pool:
        busy, idle = await pool.session(), await pool.session()
        await busy.send("go")
        await slow.gate.reached()
        await idle.run("hello")
        await idle_out(pool, idle.id, clock)
        assert ((await busy.view()).status, slow.gate.cancelled) == ("working", False)
        assert await busy.stop()
        assert (await busy.wait()).reason == "stopped"


async def test_jobs_are_listed_and_one_message_can_be_held_back(store):
    slow = held()
    async with Agent(ScriptedModel(call("slow")), tools=[slow], store=store).pool() as pool:
        session = await pool.session()
        await session.send("start")
        await slow.gate.reached()
        later = await session.edit((await session.follow_up("later")).id, parked=True)
        moved = await session.background()
        await session.wait()
        assert await session.jobs() == moved and await session.pending() == [later] and later.parked
        await session.close()
        assert [job.outcome for job in await session.jobs()] == ["interrupted"]


async def test_the_diff_is_the_same_once_the_session_is_only_stored(store, tmp_path):
    (folder := tmp_path / "work").mkdir()
    model = ScriptedModel(call("write_file", path="notes.txt", content="new\n"))
    async with coding_agent(folder, model=model, yes=True, store=store).pool() as pool:
        session = await pool.session()
        await session.run("write it")
        assert "+new" in (diff := await session.diff())
        await session.close()
        assert await session.diff() == diff and not any(found.live for found in await pool.sessions())


async def test_an_approval_waits_in_no_memory_and_its_call_then_runs_once(store, clock):
    """N6: across the idle time, and across a restart."""
    refund, model = instant("refund"), ScriptedModel(call("refund"), "refunded")
    agent = Agent(model, tools=[refund], hooks=Hooks(before_call=ask_first), store=store)
    async with agent.pool() as pool:
        session = await pool.session()
        await session.send("refund it")
        await session.follow_up("then thank them")
        approval = (await next_event(session.events(), ApprovalAsked)).approval
        await idle_out(pool, session.id, clock)
    async with agent.pool() as pool:
        [listed] = await pool.sessions(state="approval")
        session = await pool.session(listed.id)
        waiting = asyncio.create_task(session.wait())
        view = await session.view()
        assert (listed.live, view.status, view.approval, refund.runs) == (False, "working", approval, 0)
        await session.answer(approval.id, "yes")
        assert (await waiting).reason == "done"
    assert (refund.runs, len(model.requests)) == (1, 3)
    assert "then thank them" in model.text()


@pytest.mark.parametrize("control", ["steer", "stop", "close"])
async def test_an_approval_that_waits_in_the_store_is_controlled_as_a_live_one_is(store, control, clock):
    """N6"""
    refund, model = instant("refund"), ScriptedModel(call("refund"), "as you wish")
    agent = Agent(model, tools=[refund], hooks=Hooks(before_call=ask_first), store=store)
    async with agent.pool() as pool:
        session = await pool.session()
        running = asyncio.create_task(session.run("refund it"))
        approval = (await next_event(session.events(), ApprovalAsked)).approval
        await idle_out(pool, session.id, clock)
        if control == "close":
            await session.close()
            await session.answer(approval.id, "no")
        else:
            await (session.steer("never mind") if control == "steer" else session.stop())
        assert (await running).reason == ("stopped" if control == "stop" else "done")
        assert ((await session.view()).approval, refund.runs) == (None, 0)
        assert [found.state for found in await pool.sessions()] == ["idle"]


async def test_a_paused_turn_is_still_paused_after_a_drain(store):
    """N4"""
    slow, model = held(), ScriptedModel(call("slow"), "went on")
    agent = Agent(model, tools=[slow], store=store)
    async with agent.pool() as pool:
        await (session := await pool.session()).send("go")
        await slow.gate.reached()
        await session.pause()
        slow.gate.open()
    async with agent.pool() as pool:
        session = await pool.session(session.id)
        async with asyncio.timeout(10):
            while (await session.view()).status != "paused":
                await asyncio.sleep(POLL_SECONDS)
        assert len(model.requests) == 1 and await session.resume()
        assert (await session.wait()).text == "went on"


async def test_a_drain_hands_over_at_the_steps_end_and_the_next_pool_goes_on_unasked(store):
    """N4: and until then, the session is steered as ever."""
    slow, model = held(on_steer="finish"), ScriptedModel(call("slow"), "all done")
    agent = Agent(model, tools=[slow], store=store)
    pool = await agent.pool().__aenter__()
    session = await pool.session()
    await session.send("go")
    await slow.gate.reached()
    draining = asyncio.create_task(pool.__aexit__())
    await asyncio.sleep(0)
    await session.steer("and be brief")
    slow.gate.open()
    await draining
    assert len(model.requests) == 1

    async with agent.pool() as pool:
        assert (await (await pool.session(session.id)).wait()).text == "all done"
    assert (slow.runs, model.text().count("and be brief")) == (1, 1)
    assert "finished" in model.text()
    assert "stop" not in model.text().lower()


async def test_a_drain_ends_a_call_at_its_deadline_and_it_is_not_run_again(store):
    """N4"""
    slow, model = held(), ScriptedModel(call("slow"), "went on")
    agent = Agent(model, tools=[slow], store=store)
    async with agent.pool(drain_seconds=0) as pool:
        session = await pool.session()
        await session.send("go")
        await slow.gate.reached()
    async with agent.pool() as pool:
        session = await pool.session(session.id)
        assert (await session.wait()).text == "went on"
        ended = await next_event(session.events(), CallEnded)
    assert (slow.runs, ended.result.outcome, ended.cause) == (1, "interrupted", "handover")
    assert "stop" not in model.text().lower()


@pytest.mark.parametrize("any_store", ["files", "postgres"], indirect=True)
async def test_a_command_from_elsewhere_waits_until_the_new_owner_has_taken_up_the_turn(store):
    """N3: or it would start a second turn beside that one, and both would run the same calls."""
    opening, first, last, quick = Gate(), Gate(), Gate(), instant()
    model = ScriptedModel(first, call("quick"), last)
    async with Agent(model, tools=[quick], store=store).pool(drain_seconds=0) as pool:
        await (session := await pool.session()).send("go")
        await first.reached()

    @contextlib.asynccontextmanager
    async def slow_resource(session):
        await opening.hold()
        yield

    slow = Agent(model, tools=[quick], store=store)
    slow._setup = dataclasses.replace(slow._setup, resources=[slow_resource])
    async with slow.pool(drain_seconds=0):
        await opening.reached()
        async with Agent(ScriptedModel(), store=store).pool() as other:
            session = await other.session(session.id)
            sending = asyncio.create_task(session.follow_up("and then"))
            await asyncio.wait([sending], timeout=0.3)
            opening.open()
            await sending
            await last.reached()
            assert sum(isinstance(record, TurnStarted) for record in await session.transcript()) == quick.runs == 1


async def test_two_pools_on_one_folder_of_journals_reach_each_others_sessions():
    model = ScriptedModel(["one ", Gate()], "aside", "two")
    agent = Agent(model)
    async with agent.pool() as first, agent.pool() as second:
        here = await first.session()
        there = await second.session(here.id)
        await here.send("count")
        await next_event(events := there.events(), TextDelta)
        assert await there.ask("how far?") == "aside"
        steer = await there.steer("faster")
        assert (await next_event(events, Delivered)).messages[0].id == steer.id
        assert (await there.wait()).text == "two"
        with pytest.raises(Conflict):
            await there.withdraw(steer.id)
        await events.aclose()


async def test_sessions_are_listed_by_metadata_searched_and_paged(store):
    async with Agent(ScriptedModel(), store=store).pool() as pool:
        for number in range(7):
            session = await pool.session(f"s{number}", create=True, metadata={"tenant": number % 2})
            await session.run(f"Order {number}")
        await session.rename("Refund")
        ids, page = [], None
        while page := await pool.sessions(metadata={"tenant": 0}, limit=3, after=page and page[-1]):
            ids += [found.id for found in page]
        assert ids == ["s6", "s4", "s2", "s0"]
        assert [found.id for found in await pool.sessions(search="order 3")] == ["s3"]
        assert [found.id for found in await pool.sessions(search="refund")] == ["s6"]
        await pool.delete("s6")
        assert len(await pool.sessions()) == 6
        with pytest.raises(NotFound):
            await session.send("still there?")


async def test_past_the_most_that_may_be_idle_the_oldest_is_let_go(store, monkeypatch):
    monkeypatch.setattr(keeper, "MAX_IDLE", 3)
    async with Agent(ScriptedModel(), store=store).pool() as pool:
        for number in range(8):
            await (await pool.session(f"s{number}", create=True)).run("hello")
        await let_go(pool, "s3")
        assert {"s5", "s6", "s7"} <= {found.id for found in await pool.sessions() if found.live}


async def test_a_folders_sessions_include_those_of_its_worktrees(store, tmp_path):
    checkout = Path(os.path.realpath(paths.worktrees_folder())) / "shop"
    checkout.mkdir(parents=True)
    (checkout / CHECKOUT_FILE).write_bytes(bytes(tmp_path))
    for id, folder in {"here": tmp_path, "worktree": checkout / "refunds", "elsewhere": tmp_path / "other"}.items():
        async with Agent(ScriptedModel(), store=store, folder=folder).session(id, create=True) as session:
            await session.run("hello")
    async with Agent(ScriptedModel(), store=store).pool() as pool:
        found = await pool._node.peers.search(Query(folder=str(tmp_path), limit=10))
    assert {listing.id for listing in found} == {"here", "worktree"}


async def test_a_look_for_a_session_that_is_still_being_made_does_not_lose_it(monkeypatch):
    """A new session is listed before the pool holds it, so somebody can look for its owner in between."""
    store, made, looking = MemoryStore(), Gate(), Gate()
    agent = Agent(ScriptedModel(), store=store)
    async with agent.pool() as pool:
        node = pool._node
        open = node._keeper._open

        @contextlib.asynccontextmanager
        async def open_slowly(opening):
            async with open(opening) as session:
                await made.hold()
                yield session

        async def locate_slowly(id):
            await looking.hold()
            raise Unavailable("The store is away.")

        monkeypatch.setattr(node._keeper, "_open", open_slowly)
        monkeypatch.setattr(node.peers, "locate", locate_slowly)
        making = asyncio.create_task(pool.session())
        await made.reached()
        [id] = store.journals
        stopping = asyncio.create_task(node.execute(id, Stop()))
        await looking.reached()
        made.open()
        await making
        looking.open()
        with pytest.raises(Unavailable):
            await stopping
        await settle()
        assert node.local(id)


async def test_commands_that_come_together_open_a_session_once_and_keep_their_order(store):
    async with Agent(ScriptedModel(), store=store).pool() as pool:
        session, *_ = await asyncio.gather(*(pool.session("one", create=True) for _ in range(5)))
        await session.close()
        await asyncio.gather(*(session.follow_up(f"m{number}") for number in range(5)))
        await session.wait()
        assert [message.text for message in await session.messages()] == [f"m{number}" for number in range(5)]
        records = [record for record in await session.transcript() if isinstance(record, Record)]
        assert sum(isinstance(record, Opened) for record in records) == 1


async def test_each_session_has_its_tenants_model_and_no_other_senders_context(store):
    who, seen = contextvars.ContextVar("who", default="nobody"), []

    @tool
    async def look(context: ToolContext) -> str:
        seen.append((who.get(), context.deps, context.message.data))
        return "ok"

    own, usual = ScriptedModel(call("look"), name="own"), ScriptedModel()
    agent = Agent(usual, tools=[look], hooks=Hooks(before_call=ask_first), store=store)
    async with agent.pool(deps="db", model=lambda metadata: own if metadata.get("paying") else None) as pool:
        session = await pool.session(metadata={"paying": True})
        await session.send("look", data={"user": "u7"})
        approval = (await next_event(session.events(), ApprovalAsked)).approval
        await session.close()
        who.set("the approver")
        await session.answer(approval.id, "yes")
        await session.wait()
        await (await pool.session()).run("hello")
    assert (len(own.requests), len(usual.requests), seen) == (2, 1, [("nobody", "db", {"user": "u7"})])


async def test_run_gives_its_own_turns_answer_as_a_type(store):
    model = ScriptedModel('{"total": "many"}', '{"total": 3}', "a", "b", "?", "?", "?")
    async with Agent(model, store=store).pool() as pool:
        session = await pool.session()
        assert (await session.run("add", output=Sum)).output == Sum(3)
        assert [result.text for result in await asyncio.gather(session.run("1"), session.run("2"))] == ["a", "b"]
        assert (await session.run("add", output=Sum)).cause == "output"


@pytest.mark.parametrize("any_store", ["files", "postgres"], indirect=True)
@pytest.mark.parametrize("caller", ["owner", "elsewhere"])
async def test_a_typed_run_outlasts_its_owners_restart_at_an_approval_but_not_its_own(store, caller):
    """N6: and it never passes the answer of the turn before off as its own."""
    refund, model = instant("refund"), ScriptedModel('{"total": 1}', call("refund"), '{"total": "x"}', '{"total": 3}')
    agent = Agent(model, tools=[refund], hooks=Hooks(before_call=ask_first), store=store)
    async with agent.pool() as other:
        async with agent.pool() as pool:
            await (session := await pool.session()).run("add", output=Sum)
            session = session if caller == "owner" else await other.session(session.id)
            running = asyncio.create_task(session.run("refund it, and add again", output=Sum))
            approval = (await next_event(session.events(), ApprovalAsked)).approval
        if caller == "owner":
            with pytest.raises(Closed):
                await running
        async with agent.pool() as pool:
            await (session := await pool.session(session.id)).answer(approval.id, "yes")
            if caller == "owner":
                assert (await session.wait()).text == '{"total": 3}'
            else:
                assert (await running).output == Sum(3)
    assert refund.runs == 1
