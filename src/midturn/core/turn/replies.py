"""A step's request: streamed under a lease that a steer can cut, recorded however it ends, and tried again."""

from __future__ import annotations

from functools import partial

import anyio

from midturn.core.base.errors import MidturnError, ModelError, describe
from midturn.core.base.leases import Lease
from midturn.core.journal import notes
from midturn.core.turn.calls import skip_calls
from midturn.core.turn.compaction import Compactor
from midturn.core.turn.retries import Backoff
from midturn.core.turn.turn import Ending, Turn
from midturn.core.types.events import Replied, StepStarted, TextDelta, ThinkingDelta
from midturn.core.types.messages import Cut, calls_in, text_in
from midturn.core.types.model import Channel, Draft, Finish

_CUT_BY: dict[Finish, Cut] = {"length": "length", "refusal": "stop"}


class Replies:
    def __init__(self, turn: Turn, compactor: Compactor) -> None:
        self.verdict: Ending | None = None
        """Set if the latest reply leaves the turn no way on."""
        self._turn = turn
        self._runtime = turn.runtime
        self._compactor = compactor
        self._backoff = Backoff(turn.runtime)
        self._remedied: set[str] = set()
        self._overran = False

    async def request(self) -> bool:
        """Make one attempt. Returns whether a reply came to its end, and raises if there is no hope of one."""
        turn, runtime = self._turn, self._runtime
        if runtime.inbox.user_interrupts:
            return False
        runtime.configure()
        model = runtime.model
        draft: Draft = Draft(lambda channel, text: self._show(draft, channel, text), runtime.state.history.call_ids)
        turn.draft, turn.activity = draft, "waiting for the model"
        runtime.publish(StepStarted(step=turn.meter.steps + 1, model=model.name))
        stream = partial(model.stream, runtime.request(), draft)
        lease = turn.lease.start("the model's reply", stream, partial(self._record, draft, model.name))

        await runtime.gate.changed.until(lambda: lease.ended or runtime.inbox.user_interrupts)
        lease.cancel()
        await lease.wait()
        turn.lease.check()

        if lease.completed:
            self._judge(lease.result(), draft)
        elif lease.error and not lease.cancelled:
            await self._recover(lease.error)
        return lease.completed

    def _show(self, draft: Draft, channel: Channel, text: str) -> None:
        if self._turn.draft is draft:
            self._turn.activity = "writing" if channel == "text" else "thinking"
            self._runtime.publish(TextDelta(text=text) if channel == "text" else ThinkingDelta(text=text))

    def _record(self, draft: Draft, model: str, lease: Lease[Finish]) -> None:
        turn, parts = self._turn, draft.parts()
        cut: Cut | None
        if lease.completed:
            cut = _CUT_BY.get(lease.result())
        else:
            cut = "stop" if turn.lease.cancelled else "steer" if lease.cancelled else "error"
        turn.draft = None
        if parts or lease.completed:
            turn.text = text_in(parts)
        turn.unstarted = {call.id: call for call in calls_in(parts)}
        self._runtime.journal.append(Replied(parts=parts, model=model, usage=draft.usage, cut=cut))
        self._runtime.charge(draft.usage, recorded=True)
        if cut and cut != "length":
            skip_calls(turn, "its reply was cut off")

    def _judge(self, finish: Finish, draft: Draft) -> None:
        turn = self._turn
        turn.meter.steps += 1
        turn.owed = bool(turn.unstarted)
        self._backoff = Backoff(self._runtime)
        self._remedied.clear()
        if self._runtime.setup.limits.max_cost is not None and draft.usage.cost is None:
            self._runtime.warn(f"The price of {self._runtime.model.name} is not known, so max-cost cannot be enforced.")
        overran_before, self._overran = self._overran, finish == "length"
        if finish == "refusal":
            self.verdict = Ending("error", "The model service refused to answer. Reword the request, or /undo it.")
        elif finish == "pause":
            turn.owed = True
            self._runtime.inbox.remark(notes.GO_ON)
        elif finish == "length" and not turn.owed:
            # A call that did not fit may fit in pieces, so the model gets one more try at it.
            turn.owed = draft.writing is not None and not overran_before
            if not turn.owed:
                self.verdict = Ending("limit", "The reply reached the model's output limit. Resume to get the rest.")
        elif not draft.parts():
            self._runtime.warn("The model's reply was empty.", once=False)

    async def _recover(self, error: BaseException) -> None:
        """Do what gives the next attempt a chance, or raise."""
        runtime = self._runtime
        if not isinstance(error, ModelError):
            raise MidturnError(f"The model {runtime.model.name} failed: {describe(error)}") from error
        if error.kind == "transient":
            self._turn.activity = "waiting to retry"
            with anyio.move_on_after(self._backoff.delay(error)):
                await runtime.gate.changed.until(lambda: runtime.inbox.user_interrupts)
            return
        if error.kind == "fatal" or error.kind in self._remedied:
            raise error
        self._remedied.add(error.kind)
        if error.kind == "signature":
            runtime.configure(anew=True)
        else:
            await self._compactor.run_after_overflow(error)
