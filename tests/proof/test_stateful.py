"""Random commands, against a model of the contract small enough to read at a glance."""

import asyncio
import contextlib

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from midturn import Agent, Conflict, MemoryStore, Model, ModelError, Steering, tool
from midturn.testing.scripted import problem_in
from support.sessions import crashed, extends, settle

WHEN = st.sampled_from(["now", "step", "turn"])


class Contract:
    """`at` is where the turn waits: in the model's `stream`, in a `call`, `held` by a pause, or None."""

    def __init__(self):
        self.at = None
        self.pending = {}
        self.parked = set()
        self.delivered = []
        self.paused = self.unfinished = self.in_turn = self.reply_due = False

    def waiting(self, *whens):
        return [id for id, when in self.pending.items() if id not in self.parked and when in whens]

    def react(self):
        if not self.at or (self.at != "held" and self.waiting("now")):
            self.next_step(owed=self.at == "call")

    def next_step(self, owed):
        if not owed and not (self.in_turn and self.waiting("now", "step")):
            self.unfinished = self.unfinished and not self.in_turn
            self.in_turn = False
            if not self.waiting("now", "step", "turn"):
                self.at, self.paused = None, False
                return
        if self.paused:
            self.at, self.reply_due = "held", owed
            return
        opener = [] if self.in_turn else self.waiting("now", "step", "turn")[:1]
        due = [id for id in self.pending if id in opener + self.waiting("now", "step")]
        self.delivered += due
        self.pending = {id: when for id, when in self.pending.items() if id not in due}
        self.at, self.in_turn = "stream", True

    def halt(self):
        self.unfinished = self.unfinished or self.in_turn
        self.at, self.paused, self.in_turn, self.parked = None, False, False, set(self.pending)

    def resume(self):
        if not (self.paused or self.parked & set(self.pending) or (not self.at and self.unfinished)):
            return False
        self.paused, self.parked = False, set()
        if self.at == "held":
            self.next_step(self.reply_due)
        elif not self.at and self.unfinished:
            self.in_turn = True
            self.next_step(owed=True)
        else:
            self.react()
        return True


class Puppet(Model):
    """Holds each reply and each call until it is told how to end it."""

    name = "puppet"

    def __init__(self):
        self.last = None
        self.orders = None

    async def order(self):
        self.orders = asyncio.get_running_loop().create_future()
        return await self.orders

    async def stream(self, request, draft):
        assert problem_in(request) is None
        if request.purpose == "question":
            draft.write("an answer")
            return "done"
        assert self.last is None or extends(request, self.last)
        self.last = request
        draft.write("some text")
        match await self.order():
            case "call":
                draft.call("", "order", "{}")
            case "fail":
                raise ModelError("as ordered")
        return "done"


class Commands(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.runner, self.opened = asyncio.Runner(), contextlib.AsyncExitStack()
        self.contract, self.puppet, self.sent = Contract(), Puppet(), []
        self.open(MemoryStore(), None)

    def open(self, store, id):
        order = tool(on_steer="interrupt")(self.puppet.order)
        agent = Agent(self.puppet, tools=[order], store=store, steering=Steering(min_elapsed_ms=0))
        self.store, self.session = store, self.runner.run(self.opened.enter_async_context(agent.session(id)))

    def do(self, command):
        """Run a command, and then everything that follows from it."""

        async def run():
            value = await command
            journal, seq = self.session._runtime.journal, None
            while seq != (seq := journal.feed.seq):
                await journal.flush()
                await settle()
            return value

        return self.runner.run(run())

    def teardown(self):
        self.runner.run(self.opened.aclose())
        self.runner.close()

    @rule(when=WHEN)
    def send(self, when):
        self.sent.append(id := f"<{len(self.sent)}>")
        self.do(self.session.send(id, when, id))
        self.contract.pending[id] = when
        self.contract.react()

    @precondition(lambda self: self.sent)
    @rule(back=st.integers(1, 3), change=st.one_of(WHEN, st.sampled_from(["withdraw", "repeat"])))
    def change(self, back, change):
        id = self.sent[-back:][0]
        if change == "repeat":
            self.do(self.session.send("other words", "now", id))
            return
        with contextlib.nullcontext() if id in self.contract.pending else pytest.raises(Conflict):
            self.do(self.session.withdraw(id) if change == "withdraw" else self.session.edit(id, when=change))
            self.contract.pending.pop(id) if change == "withdraw" else self.contract.pending.update({id: change})
            self.contract.react()

    @precondition(lambda self: self.contract.at in ("stream", "call"))
    @rule(how=st.sampled_from(["text", "call", "fail"]))
    def go_on(self, how):
        self.puppet.orders.set_result(how)
        self.do(asyncio.sleep(0))
        if self.contract.at == "call" or how == "text":
            self.contract.next_step(owed=self.contract.at == "call")
        elif how == "call":
            self.contract.at = "call"
        else:
            self.contract.halt()

    @rule()
    def stop(self):
        assert self.do(self.session.stop()) == bool(self.contract.at)
        self.contract.halt()

    @rule()
    def pause(self):
        paused = self.do(self.session.pause())
        assert paused == (bool(self.contract.at) and not self.contract.paused)
        self.contract.paused |= paused

    @rule()
    def resume(self):
        assert self.do(self.session.resume()) == self.contract.resume()

    @rule()
    def ask(self):
        assert self.do(self.session.ask("how far?")) == "an answer"

    @rule(crash=st.booleans())
    def reopen(self, crash):
        self.do(asyncio.sleep(0))
        store = crashed(self.store, self.session.id) if crash else self.store
        self.runner.run(self.opened.aclose())
        self.open(store, self.session.id)
        self.contract.halt()

    @invariant()
    def agrees(self):
        contract, view = self.contract, self.session.view()
        pending = [(id, when, id in contract.parked) for id, when in contract.pending.items()]
        assert [(message.id, message.when, message.parked) for message in view.pending] == pending
        assert [message.text for message in self.session.messages()] == contract.delivered
        status = {None: "idle", "held": "paused"}.get(contract.at, "pausing" if contract.paused else "working")
        assert (view.status, bool(view.running)) == (status, contract.at == "call")


@pytest.mark.timeout(1200)
def test_random_commands_agree_with_the_contract(long):
    """M1, M2, M3, M4, S2, S6, T1, T6, H1, H4"""
    run_state_machine_as_test(
        Commands,
        settings=settings(max_examples=500 if long else 60, stateful_step_count=40, deadline=None),
    )
