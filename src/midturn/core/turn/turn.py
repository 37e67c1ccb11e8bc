"""One turn while it runs: its phase, its hooks, and how it reads the inbox. `loop.py` is what it does."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal

from midturn.base import threads
from midturn.base.errors import StorageError, describe
from midturn.base.ids import new_id
from midturn.core.journal.journal import Journal
from midturn.core.journal.state import OpenTurn
from midturn.core.leases import Lease, Root
from midturn.core.turn.endings import Ending, Failed
from midturn.core.turn.meter import Budget
from midturn.core.turn.phases import CANCELLED, TRANSITIONS, Phase, Trigger
from midturn.core.turn.typed_answers import TypedAnswers
from midturn.core.types import hooks
from midturn.core.types.events import Checkpointed, Record, Replied, StatusChanged
from midturn.core.types.hooks import Hooks, Note, SessionInfo, StepInfo
from midturn.core.types.messages import Message, When
from midturn.core.types.model import Draft
from midturn.core.types.tool import ToolContext
from midturn.core.work.inbox import Inbox
from midturn.core.work.job import Check


class Turn:
    def __init__(
        self,
        journal: Journal,
        inbox: Inbox,
        budget: Budget,
        hooks: Sequence[Hooks],
        session: Callable[[], SessionInfo],
        root: Root,
        work: Callable[[Turn], Awaitable[Ending]],
        on_end: Callable[[Turn], None],
    ) -> None:
        """Start `work` on the journal's open turn, whether that has just begun or began under an earlier owner."""
        self.journal = journal
        self.state = journal.state
        self.inbox = inbox
        self.budget = budget
        self.record: OpenTurn = self.state.open_turn or OpenTurn()
        """What the journal knows of this turn."""
        asked_again = any(note.kind == "correction" for note in self.state.transient_notes())
        self.reply_due = self.record.mid_work and (self.state.history.awaits_reply or asked_again)
        """Whether the history ends in something that the model has yet to answer."""
        self.compaction: str | None = None
        """What to focus on, if the user has asked for a compaction that has not run yet."""
        self.activity = "starting"
        self.draft: Draft | None = None
        """The reply that is streaming."""
        self.ending: Ending | None = None
        """Why it was stopped, once it has been."""
        self._phase = Phase.RUNNING
        self._hooks = hooks
        self.session = session
        self._screened: dict[tuple[str, str], list[str]] = {}
        """The notes for each message that the `before_message` hooks have let through, by its id and text."""
        self._typed_answers = TypedAnswers(self.state.conversation)
        self.lease: Lease[Ending] = root.start("the turn", partial(work, self), lambda _: on_end(self))

    # Its phase

    @property
    def phase(self) -> Phase:
        if self.lease.cancelled and self._phase not in CANCELLED:
            return Phase.STOPPING  # from above: it is a subagent's, and its parent was stopped
        return self._phase

    def move(self, trigger: Trigger) -> None:
        """Go to the phase that the table gives. Entering one in which the turn is cancelled is what cancels it."""
        self._phase = TRANSITIONS[self.phase].get(trigger, self.phase)
        if self._phase in CANCELLED:
            self.lease.cancel()

    def stop(self, ending: Ending) -> None:
        """Cancel the turn. If it is stopped twice, the first reason stands."""
        if self.phase is not Phase.SUSPENDING:
            self.ending = self.ending or ending
        self.move("stop")

    async def hold_while_paused(self) -> None:
        """Wait here, between two steps, if the user has paused or the session is being handed over."""
        if not self.state.paused and self.phase is not Phase.DRAINING:
            return
        self.move("hold")
        self.budget.meter.stop_clock()
        if self.state.paused:
            self.journal.publish(StatusChanged(what="paused"))
        self.journal.changed.fire()
        await self.journal.changed.until(lambda: self.phase is Phase.PAUSED and not self.state.paused)
        self.move("release")
        self.budget.meter.start_clock()

    # Hooks

    def hooks(self, name: str) -> list[Callable[..., Any]]:
        return hooks.each(self._hooks, name)

    def gives_way(self, hook: Callable[..., Any]) -> bool:
        return any(some.gives_way and hook == some.turn_end for some in self._hooks)

    def checks_of(self, call: ToolContext) -> list[Check]:
        return [
            Check(some.after_call, call, some.gives_way)
            for some in self._hooks
            if some.after_call and (not some.checks or some.checks(call))
        ]

    def info(self) -> StepInfo:
        meter = self.budget.meter
        session = self.session()
        return StepInfo(
            session.session_id,
            meter.steps,
            tuple(self.state.history.entries),
            meter.usage,
            self.record.text,
            metadata=session.metadata,
            deps=session.deps,
            depth=session.depth,
            role=session.role,
            mode=session.mode,
            warn=session.warn,
        )

    async def hook(self, hook: Callable[..., Any], *args: object) -> Any:
        """Call a hook, whose failure fails the turn."""
        if not threads.is_cooperative(hook):  # those are our own, and the user knows of no hook
            self.activity = "in a hook"
        try:
            return await self.lease.call("a hook", hook, *args)
        except (Exception, SystemExit) as error:
            raise _failure(error) from error

    # The inbox

    async def has_work(self) -> bool:
        """Tell whether to take another step. The inbox has the last word, after every hook has had its say."""
        if not self._work_in_sight():
            await self._poll("steers", "step")
        if not self._work_in_sight() and self.record.mid_work:
            await self._check_answer()
            if not self._work_in_sight():
                await self._poll("follow_ups", "turn")
        return self._work_in_sight()

    async def read_inbox(self, *, poll: bool = False) -> None:
        """Deliver what is due. Messages and results are stored before any request carries them."""
        if poll:
            await self._poll("steers", "step")
        for hook in self.hooks("notes"):
            for text in _several(await self.hook(hook, self.session())):
                self.inbox.remark(text, "context")
        try:
            await self.journal.flush(patiently=True, needed=_precedes_delivery)
        except StorageError:
            if self._work_in_sight():  # if not, the turn's only message was refused, and its sender knows
                raise
        while message := self._unscreened():
            await self._screen(message)
        self.lease.check()
        if self.inbox.deliver(opening=not self.record.mid_work, needed=self.reply_due, after=self._notes_after):
            self.reply_due = True
            self.journal.writer.hurry(self.journal.feed.seq)  # it is stored while the request is being prepared

    def _unscreened(self) -> Message | None:
        due = self.inbox.due(opening=not self.record.mid_work) if self.hooks("before_message") else []
        return next((m for m in due if m.source == "user" and (m.id, m.text) not in self._screened), None)

    async def _screen(self, message: Message) -> None:
        """Let the hooks see a message. It stays pending meanwhile, so a stop parks it and an edit starts them anew."""
        notes = []
        for hook in self.hooks("before_message"):
            answer = await self.hook(hook, message, self.session())
            if isinstance(answer, Note):
                notes.append(answer.text)
            elif answer:
                self._turn_away(message, str(answer))
                return
        self._screened[message.id, message.text] = notes

    def _turn_away(self, message: Message, reason: str) -> None:
        """Withdraw a message. If the turn was only for that, it has failed."""
        pending = self.state.mail.pending.get(message.id)
        if not pending or pending.text != message.text:
            return
        self.inbox.withdraw(message.id)
        detail = f"A hook kept your message from the model: {reason}"
        if not self.record.mid_work:
            raise Failed("hook", detail)
        self.journal.warn(detail, once=False)

    def _notes_after(self, message: Message) -> list[str]:
        return self._screened.pop((message.id, message.text), [])

    async def _check_answer(self) -> None:
        """Let the hooks, and the schema of a typed answer, send the model back to work."""
        for hook in self.hooks("turn_end"):
            asking = self._unless_steered if self.gives_way(hook) else self.hook
            if text := await asking(hook, self.info()):
                self.inbox.post(text, "step", "system")
        if correction := await self._typed_answers.correction(self.record.text):
            self.inbox.post(correction, "step", "system")

    async def _unless_steered(self, hook: Callable[..., Any], *args: object) -> Any:
        """Call a hook, or return None if the user steers. If the steer is withdrawn meanwhile, it starts anew."""
        call = self.lease.start("a hook", partial(threads.call, hook, *args))
        self.activity = "in a hook"
        await self.journal.changed.until(lambda: call.ended or self.inbox.user_interrupts)
        call.cancel()
        await call.wait()
        self.lease.check()
        if call.error:
            raise _failure(call.error) from call.error
        if call.completed:
            return call.result()
        return None if self.inbox.user_interrupts else await self._unless_steered(hook, *args)

    def _work_in_sight(self) -> bool:
        if self.reply_due or self.compaction is not None:
            return True
        if self.record.mid_work:
            return self.inbox.has_steers
        return self.state.mail.opener is not None

    async def _poll(self, source: Literal["steers", "follow_ups"], when: When) -> None:
        """Ask the hooks of that name for messages."""
        for hook in self.hooks(source):
            for text in _several(await self.hook(hook, *hooks.arguments(hook, self.session()))):
                self.inbox.accept(Message(id=new_id(), text=text, when=when, by_hook=True), refusable=False)


def _precedes_delivery(record: Record) -> bool:
    """The reply that a steer has cut need not, nor a checkpoint. They share a write with the delivery."""
    return not (isinstance(record, Checkpointed) or (isinstance(record, Replied) and record.cut == "steer"))


def _failure(error: BaseException) -> Failed:
    return Failed("hook", f"A hook failed: {describe(error)}")


def _several(texts: str | Iterable[str] | None) -> Iterable[str]:
    return [texts] if isinstance(texts, str) else texts or ()
