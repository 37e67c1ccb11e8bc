"""After any commands, a session that is reopened is what the live one was, but for what closing does."""

import asyncio
import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from midturn import Agent, Hooks, MemoryStore, MidturnError, Model, ModelError, Steering, ToolContext, tool
from midturn.core.journal import views
from midturn.core.types.messages import Todo, Usage
from midturn.library import agent as agents
from midturn.testing.scripted import problem_in
from support.sessions import crashed, settle


class Puppet(Model):
    """Each reply and each call waits for the next order."""

    def __init__(self, name, world):
        self.name, self.world = name, world

    async def stream(self, request, draft):
        assert problem_in(request) is None
        draft.write("some text")
        draft.usage = Usage(input_tokens=10 * len(request.history))
        if request.purpose == "step":
            self.world.requests.append((self.name, request))
            match await self.world.order():
                case "fail":
                    raise ModelError("as ordered")
                case "work" | "guarded" | "serve" as name:
                    draft.call(f"call-{len(request.history)}-{len(self.world.requests)}", name, "{}")
        return "done"


class World:
    def __init__(self, patch):
        self.requests, self.waiting = [], []
        models = {name: Puppet(name, self) for name in ("usual", "other")}
        patch.setattr(agents, "_find_model", lambda spec: models[spec or "usual"])

    async def order(self):
        self.waiting.append(order := asyncio.get_running_loop().create_future())
        return await order

    def agent(self, store):
        async def work(context: ToolContext):
            context.set_todos([Todo(f"item {len(self.requests)}")])
            if context.name == "serve":
                context.background()
            return await self.order()

        async def ask(context: ToolContext):
            return "no" if context.name == "guarded" and await context.approve() == "no" else None

        tools = [tool(name=name)(work) for name in ("work", "guarded", "serve")]
        return Agent(tools=tools, hooks=Hooks(before_call=ask), store=store, steering=Steering(min_elapsed_ms=0))

    async def do(self, session, name, value):
        if name == "order":
            if waiting := [order for order in self.waiting if not order.done()]:
                waiting[0 if value == "end" else -1].set_result(value)
        elif name == "send":
            await session.send(f"message {session.view().seq}", value)
        elif name == "answer" and (approval := session.view().approval):
            await session.answer(approval.id, value)
        elif name == "withdraw" and (pending := session.pending()):
            await session.withdraw(pending[0].id)
        elif name == "rewind" and (messages := session.messages()):
            await session.rewind(messages[value % len(messages)].id)
        elif name == "effort":
            await session.set_model(effort=value)
        elif name in ("set_model", "set_mode", "ask", "stop", "pause", "resume", "redo", "compact", "share"):
            await getattr(session, name)(*([value] if value else []))


def commands(name, *values):
    return st.tuples(st.just(name), st.sampled_from(values or [None]))


COMMANDS = st.one_of(
    commands("send", "now", "step", "turn"),
    commands("send", "now"),
    commands("order", "text", "fail", "end"),
    commands("order", "work", "guarded", "serve"),
    commands("order", "work", "guarded"),
    commands("answer", "yes", "no"),
    commands("set_model", "usual", "other"),
    commands("effort", "high", "default"),
    commands("set_mode", "ask", "auto", "plan"),
    commands("rewind", 0, -1),
    st.one_of(
        commands("ask", "why?"), *map(commands, ["stop", "pause", "resume", "redo", "compact", "share", "withdraw"])
    ),
)


async def come_to_rest(session):
    journal, seq = session._journal, None
    while seq != (seq := journal.feed.seq):
        await journal.flush()
        await settle()


def lasting(view):
    """Without what belongs to one process."""
    return replace(view, seq=0, warnings=(), activity="", status="idle", escape=None, context_window=None)


async def check(world, steps):
    store = MemoryStore()
    async with world.agent(store).session() as live:
        for step in steps:
            with contextlib.suppress(MidturnError):
                await world.do(live, *step)
            await come_to_rest(live)
        before, quiet = live.view(), not live.pending() and live.view().status == "idle" and not live.view().running
        request, transcript, after_a_crash = live.request(), live.transcript(), crashed(store, live.id)
        fork = await live.fork()
    closed = live.view()

    for source, id in ((store, live.id), (after_a_crash, live.id), (store, fork)):
        stored = views.read(source, id).view
        async with world.agent(source).session(id) as reopened:
            view = reopened.view()
            assert lasting(view) == lasting(stored)
            assert (view.model, view.effort, view.mode, view.todos) == (
                before.model,
                before.effort,
                before.mode,
                before.todos,
            )
            assert view.approval == (before.approval if id == live.id else None)
            assert reopened.transcript()[1 : len(transcript)] == transcript[1:]
            if quiet:  # closing had nothing to end
                assert (lasting(view), reopened.request()) == (
                    replace(lasting(before), id=id),
                    replace(request, session_id=id),
                )
            if source is store and id == live.id:
                assert reopened.request() == live.request()
                assert lasting(view) == replace(lasting(closed), can_resume=view.can_resume, pending=view.pending)
                assert [m.id for m in view.pending] == [m.id for m in closed.pending]


@settings(max_examples=150, deadline=None)
@given(st.lists(COMMANDS, min_size=4, max_size=30))
def test_a_reopened_session_and_a_fork_are_what_the_live_one_was(steps):
    """J1"""
    with pytest.MonkeyPatch.context() as patch:
        asyncio.run(check(World(patch), [("send", "now"), *steps]))
