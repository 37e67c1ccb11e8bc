"""One turn: its lease, its meter, and the record of how it ended. `loop.py` is what it does."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from midturn.core.base import threads
from midturn.core.base.errors import MidturnError, StorageError, describe
from midturn.core.base.leases import Lease
from midturn.core.journal import notes
from midturn.core.journal.state import WRAP_UP_ID
from midturn.core.turn.calls import skip_calls
from midturn.core.turn.meter import Meter
from midturn.core.types.events import Parked, StatusChanged, TurnEnded, TurnStarted
from midturn.core.types.messages import Call, Reason, When
from midturn.core.types.model import Draft
from midturn.core.types.setup import StepInfo

if TYPE_CHECKING:
    from midturn.core.session.runtime import Runtime

Cause = Literal["message", "notice", "resume", "compact"]


class Ending(NamedTuple):
    reason: Reason
    detail: str = ""


class Turn:
    def __init__(self, runtime: Runtime, cause: Cause, run: Callable[[Turn], Awaitable[Ending]]) -> None:
        limits = runtime.setup.limits
        self.runtime = runtime
        self.number = runtime.state.turn + 1
        self.meter = Meter(limits)
        self.owed = cause == "resume"
        """Whether the history ends in something that the model has yet to answer."""
        self.compaction: str | None = None
        """What to focus on, if the user has asked for a compaction that has not run yet."""
        self.activity = "starting"
        self.draft: Draft | None = None
        self.text = ""
        self.unstarted: dict[str, Call] = {}
        self.held = False
        self._halted: Ending | None = None
        runtime.journal.append(TurnStarted(turn=self.number, cause=cause))
        self.lease = runtime.gate.start("the turn", lambda: run(self), self._end)
        self.meter.set_alarm(limits.max_time, self._out_of_time)
        self.meter.set_alarm(limits.steer_after, self._ask_to_wrap_up)
        self.meter.start_clock()

    def halt(self, ending: Ending) -> None:
        self._halted = self._halted or ending
        self.lease.cancel()

    def limit_reached(self) -> str | None:
        """A subagent spends from the budget of each session above it."""
        above = (runtime.meter.overspent() for runtime in self.runtime.lineage[1:] if runtime.meter)
        return self.meter.exceeded() or next(filter(None, above), None)

    def info(self) -> StepInfo:
        history = tuple(self.runtime.state.history.entries)
        return StepInfo(self.runtime.id, self.meter.steps, history, self.meter.usage, self.text)

    async def hook(self, hook: Callable[..., Any], *args: object) -> Any:
        self.activity = "in a hook"
        try:
            return await self.lease.run("a hook", partial(threads.call, hook, *args))
        except (Exception, SystemExit) as error:
            raise MidturnError(f"A hook failed: {describe(error)}") from error

    async def has_work(self) -> bool:
        """Whether to take another step. The inbox has the last word, after every hook has had its say."""
        if not self._work_in_sight():
            await self._poll("steers", "step")
        if not self._work_in_sight() and self.runtime.state.mid_work:
            for hook in self.runtime.hooks("turn_end"):
                if text := await self.hook(hook, self.info()):
                    self.runtime.inbox.accept(text, "step", source="system", refusable=False)
            if not self._work_in_sight():
                await self._poll("follow_ups", "turn")
        return self._work_in_sight()

    async def hold_while_paused(self) -> None:
        if not self.runtime.paused:
            return
        self.held = True
        self.meter.stop_clock()
        self.runtime.publish(StatusChanged(what="paused"))
        await self.runtime.gate.changed.until(lambda: not self.runtime.paused)
        self.held = False
        self.meter.start_clock()

    async def read_inbox(self, *, poll: bool = False) -> None:
        """Deliver what is due. Messages and results are on disk before any request carries them."""
        if poll:
            await self._poll("steers", "step")
        try:
            await self.runtime.journal.flush()
        except StorageError:
            if self._work_in_sight():  # if not, the turn's only message was refused, and its sender knows
                raise
        self.lease.check()
        self.owed |= self.runtime.inbox.deliver(opening=not self.runtime.state.mid_work, needed=self.owed)

    def _work_in_sight(self) -> bool:
        inbox = self.runtime.inbox
        waiting = inbox.has_steers if self.runtime.state.mid_work else inbox.opener is not None
        return self.owed or waiting or self.compaction is not None

    async def _poll(self, source: Literal["steers", "follow_ups"], when: When) -> None:
        for hook in self.runtime.hooks(source):
            texts = await self.hook(hook) or ()
            for text in [texts] if isinstance(texts, str) else texts:
                self.runtime.inbox.accept(text, when, refusable=False)

    def _ask_to_wrap_up(self) -> None:
        self.runtime.inbox.remark(notes.WRAP_UP, WRAP_UP_ID.format(turn=self.number))

    def _out_of_time(self) -> None:
        self.runtime.halt(
            Ending("limit", f"Reached the time limit of {self.runtime.setup.limits.max_time:g} s (max-time).")
        )

    def _end(self, lease: Lease[Ending]) -> None:
        runtime = self.runtime
        self.meter.stop_clock()
        if self._halted or lease.cancelled:
            ending = self._halted or Ending("stopped")
        else:
            ending = Ending("error", describe(lease.error)) if lease.error else lease.result()
        skip_calls(self, "the turn ended first")
        runtime.inbox.discard(WRAP_UP_ID.format(turn=self.number))
        if ending.reason != "done" and not self._halted:  # a halt parked at once, sparing what was sent after it
            runtime.journal.append(Parked())
        runtime.journal.append(
            TurnEnded(
                turn=self.number,
                reason=ending.reason,
                text=self.text,
                detail=runtime.secrets.mask(ending.detail),
                usage=self.meter.usage,
                seconds=round(self.meter.seconds, 3),
                jobs=tuple(job.info for job in runtime.jobs.running if job.info),
            )
        )
        runtime.turn_ended(ending.reason)
