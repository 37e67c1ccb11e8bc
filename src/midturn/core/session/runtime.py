"""The parts of a live session, wired together.

Each part is given only the parts below it. The one way back up is `on_record`, by which the journal drives them.
"""

from __future__ import annotations

import asyncio
import copy
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from midturn.base.errors import Closed
from midturn.base.secrets import storable
from midturn.core.journal.journal import Journal
from midturn.core.journal.views import view_of
from midturn.core.leases import Root
from midturn.core.session.presence import Presence
from midturn.core.session.questions import Questions
from midturn.core.session.timeline import Timeline
from midturn.core.session.turns import Turns
from midturn.core.turn.calls import Calls
from midturn.core.turn.endings import Ending
from midturn.core.turn.loop import run_turn
from midturn.core.turn.meter import Budget
from midturn.core.turn.requests import Requests
from midturn.core.turn.turn import Turn
from midturn.core.types import events as e
from midturn.core.types.hooks import SessionInfo
from midturn.core.types.setup import Setup
from midturn.core.types.tool import ToolContext
from midturn.core.types.view import Approval, View
from midturn.core.work.approvals import Approvals
from midturn.core.work.inbox import Inbox
from midturn.core.work.intake import Intake
from midturn.core.work.job import Job, Services
from midturn.core.work.jobs import Jobs
from midturn.core.work.secret_search import SecretSearch
from midturn.core.work.tracker import Tracker


class Parent(NamedTuple):
    """The session that started a subagent, and the job there that it runs as."""

    runtime: Runtime
    job: Job


class Runtime:
    def __init__(
        self,
        setup: Setup,
        journal: Journal,
        parent: Parent | None,
        context: Callable[[Runtime, Job, dict[str, Any]], ToolContext],
    ) -> None:
        above = parent.runtime if parent else None
        self.loop = asyncio.get_running_loop()
        self.setup = setup
        self.journal = journal
        self.state = journal.state
        self.parent = parent
        self.top: Runtime = above.top if above else self
        """Its mode and its approvals serve every subagent below it."""
        self.depth: int = above.depth + 1 if above else 0
        self.shares_folder = above is not None and above.setup.folder == setup.folder
        """Whether it is a subagent that works in its parent's folder, and so with its parent's resources."""
        self.children: dict[int, Runtime] = {}
        """The running subagents, by their jobs' numbers."""
        self.locals: dict[Callable[[], Any], Any] = {}
        """What tools keep for the session, by `ToolContext.local`."""
        self.opened = asyncio.Event()
        """Set once the last owner's turn is taken up. A command before that would start a second one beside it."""
        self.released = asyncio.Event()
        self.handed_over = False
        """Whether it has begun to close so that another owner can go on with it."""
        self.presence = Presence(journal.changed)
        self._abandoned: list[str] = []

        if above:  # a secret that turns up later is then hidden in all of them
            journal.secrets = above.journal.secrets
        journal.secrets.add(setup.keys)
        journal.secrets.learn(setup.secrets)
        self.secret_search = SecretSearch(setup.secret_finder, journal.secrets)

        self.root = Root(journal.changed, self._abandon, parent.job.lease if parent else None)
        self.intake = Intake(setup, self.secret_search)
        self.inbox = Inbox(journal, setup.steering)
        self.requests = Requests(journal, setup)
        services = Services(journal, self.secret_search, setup.shows_crashes, self.requests.advice, reserved=set())
        self.jobs = Jobs(services, self.root, self.inbox)
        self.approvals: Approvals = above.approvals if above else Approvals(journal, attended=setup.attended)
        self.budget: Budget = Budget(journal, setup.limits, above.budget if above else None)
        self._own_tracker = Tracker(journal, self.inbox, None if above else setup.checkpoints, self._hides)
        self.tracker: Tracker = above.tracker if above and self.shares_folder else self._own_tracker
        self.calls = Calls(
            jobs=self.jobs,
            secret_search=self.secret_search,
            requests=self.requests,
            approvals=self.approvals,
            context=partial(context, self),
            top=self.top.state,
            tracker=self.tracker,
            refusal_halts=setup.refusal_halts,
        )
        self.turns = Turns(journal, self.root, self.inbox, self.jobs, self.budget, setup.hooks, self.info, self._work)
        self.questions = Questions(
            journal, self.root, self.requests, self.budget, setup.hooks, self.info, self.secret_search
        )
        self.timeline = Timeline(journal, self.root, self.inbox, self.jobs, self.turns, self._own_tracker)
        journal.observer = setup.observer(self.state.id)
        journal.listener = self

    def on_record(self, record: e.Record) -> None:
        """Do what must follow a record, whoever has appended it."""
        match record:
            case e.Queued() | e.Edited() | e.Withdrawn() | e.JobEnded():
                self.turns.start_if_due()
            case e.TurnStarted():
                self._own_tracker.prepare()
            case e.Delivered():
                self._own_tracker.mark()
            case e.Replied():
                self._own_tracker.record_first()
            case e.ApprovalSettled():
                self._wake_subagents()
            case e.TurnEnded():
                self._own_tracker.mark()
                self.requests.fall_back(False)

    def on_disowned(self) -> None:
        self.shut(hand_over=True)

    def info(self) -> SessionInfo:
        """Return what hooks are told of the session. The metadata is a copy, since it decides who may reach it."""
        metadata = self.top.state.created.metadata
        return SessionInfo(
            self.state.id,
            metadata=copy.deepcopy(metadata) if metadata else {},
            deps=self.setup.deps,
            depth=self.depth,
            role=self.setup.role,
            mode=self.top.state.mode,
            warn=self.warn,
        )

    def warn(self, text: str) -> None:
        """Show a warning where the user is, which is the top session. This works from any thread."""
        self.loop.call_soon_threadsafe(self.top.journal.warn, text)

    def require_open(self) -> None:
        if self.root.cancelled:
            raise Closed(f"Session {self.state.id} is closed. Reopen it to go on.")

    def shut(self, *, hand_over: bool = False) -> None:
        """Begin to close. A turn that only awaits an approval is left open even if it is not handed over."""
        if self.root.cancelled:
            return
        self.intake.cancel()
        if hand_over:
            self.handed_over = True
            self.turns.suspend()
        elif self.turns.awaits_user:
            self.journal.append(e.Parked())
            self.turns.suspend()
        else:
            self.turns.stop(everything=True)
        self.root.cancel()

    def view(self) -> View:
        """Return what the journal knows, with what is running added."""
        turn = self.turns.current
        approval = self._approval()
        question = self.questions.open
        draft = turn.draft if turn else None
        alarm = self.journal.feed.alarm
        warnings = [*self.journal.warnings, *filter(None, [alarm])]
        return replace(
            view_of(self.state, self.journal.feed.seq, warnings, going_back=self.turns.is_undoing),
            folder=storable(str(self.setup.folder)),
            model=self.requests.model.name,
            mode=self.top.state.mode,
            plan=self.top.state.plan,
            edits_allowed=self.top.state.edits_allowed,
            approval=approval,
            status=self.turns.status,
            activity="waiting for approval" if approval else self._activity(),
            text=draft.so_far("text") if draft else "",
            thinking=draft.so_far("thinking") if draft else "",
            running=tuple(job.view() for job in self.jobs.running if job.started is not None),
            question=question,
            escape=self._escape(),
            steer_when=self.setup.steering.when,
            yes=self.setup.yes,
            context_window=self.requests.model.context_window,
            abandoned=tuple(self._abandoned),
        )

    async def _work(self, turn: Turn) -> Ending:
        await self.timeline.tell_of_half_done()
        return await run_turn(turn, self.requests, self.calls)

    def _hides(self, path: str) -> bool:
        return self.setup.unreadable(Path(os.path.normpath(self.setup.folder / path)))

    def _activity(self) -> str:
        turn = self.turns.current
        if self.approvals.is_asking(self.state.id):
            return "waiting to ask, behind another approval"
        if turn and turn.draft and turn.draft.writing:
            return f"writing a call to {turn.draft.writing}"
        return turn.activity if turn else ""

    def _escape(self) -> Literal["question", "turn", "jobs"] | None:
        """Return what Esc would end."""
        if self.questions.open:
            return "question"
        if self.turns.current:
            return "turn"
        return "jobs" if self.jobs.stoppable() else None

    def _approval(self) -> Approval | None:
        """Return the open approval. A subagent shows only those that it or its own subagents ask."""
        approval = self.top.state.approval
        return approval if approval and (self.top is self or self._includes(approval.session)) else None

    def _wake_subagents(self) -> None:
        for child in self.children.values():
            child.journal.changed.fire()
            child._wake_subagents()

    def _includes(self, id: str) -> bool:
        return id == self.state.id or any(child._includes(id) for child in self.children.values())

    def _abandon(self, name: str) -> None:
        self._abandoned.append(name)
        self.journal.warn(f"Abandoned {name}: it did not end within a second, and may still be running.", once=False)
