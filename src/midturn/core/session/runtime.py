"""The parts of a live session, wired together, and the rules for when a turn starts and what a stop ends."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any, Literal

from midturn.core.base.errors import Closed
from midturn.core.base.leases import Lease, Root
from midturn.core.base.secrets import Secrets, storable
from midturn.core.journal.journal import Journal
from midturn.core.session.questions import Questions
from midturn.core.session.timeline import Timeline
from midturn.core.turn.loop import run_turn
from midturn.core.turn.meter import Meter
from midturn.core.turn.turn import Cause, Ending, Turn
from midturn.core.types.events import Configured, Event, Parked, Resumed, Spent, StatusChanged, Warned
from midturn.core.types.messages import Reason, Usage
from midturn.core.types.model import Model, Request
from midturn.core.types.setup import Setup
from midturn.core.types.tool import Tool
from midturn.core.types.view import Status, View
from midturn.core.work.approvals import Approvals
from midturn.core.work.inbox import Inbox
from midturn.core.work.jobs import Job, Jobs


class Runtime:
    def __init__(self, id: str, setup: Setup, journal: Journal, parent: tuple[Runtime, Job] | None = None) -> None:
        self.id = id
        self.loop = asyncio.get_running_loop()
        self.setup = setup
        self.journal = journal
        self.state = journal.state
        self.parent: Runtime | None = parent[0] if parent else None
        self.job: Job | None = parent[1] if parent else None
        """For a subagent: the session that started it, and the job there that it runs as."""
        self.lineage: list[Runtime] = [self, *(self.parent.lineage if self.parent else ())]
        self.root = self.lineage[-1]
        self.meter: Meter | None = None
        """The latest turn's. Subagents go on spending from it after that turn has ended."""
        self.gate: Root = Root(self._abandoned, self.job.lease if self.job else None)
        journal.changed = self.gate.changed
        self.secrets: Secrets = Secrets(setup.secrets)
        self.inbox = Inbox(journal, setup.steering, self.secrets)
        self.jobs: Jobs = Jobs(self)
        self.approvals = Approvals(self.publish, attended=setup.attended)
        self.questions = Questions(self)
        self.timeline = Timeline(self, None if parent else setup.checkpoints)
        self.turn: Turn | None = None
        self.paused = False
        self.models: list[Model] = []
        """Every one that this session has acquired."""
        self.model = setup.model
        self.effort = setup.effort
        stored = self.state.configured.system if self.state.configured else None
        self.system = setup.system if isinstance(setup.system, str) else stored
        self.tools: dict[str, Tool] = {tool.name: tool for tool in setup.tools}
        self.locals: dict[Callable[[], Any], Any] = {}
        self.abandoned: list[str] = []
        self.warnings: list[str] = []
        self._resume_after_stop = False
        self.use_model(setup.model)

    @property
    def label(self) -> str | None:
        """How a subagent is named to the user."""
        return f"subagent {self.job.info.id} ({self.job.title})" if self.job and self.job.info else None

    def hooks(self, name: str) -> list[Callable[..., Any]]:
        return [hook for hooks in self.setup.hooks if (hook := getattr(hooks, name))]

    def publish(self, event: Event) -> None:
        self.journal.feed.publish(event)

    def warn(self, text: str, *, once: bool = True) -> None:
        """Tell the user. A warning given `once` stays in the view, for viewers who come later."""
        text = self.secrets.mask(text)
        if text not in self.warnings:
            self.warnings += [text] if once else []
            self.publish(Warned(text=text))

    def require_open(self) -> None:
        if self.gate.cancelled:
            raise Closed(f"Session {self.id} is closed. Reopen it to go on.")

    # Turns

    def advance(self) -> None:
        """Start a turn if the session is idle and a message calls for one."""
        if not self.turn and not self.gate.cancelled and not self.timeline.busy and (opener := self.inbox.opener):
            self.begin("notice" if opener.is_notice else "message")

    def begin(self, cause: Cause) -> Turn:
        self.turn = Turn(self, cause, run_turn)
        self.meter = self.turn.meter
        self.timeline.turn_started()
        return self.turn

    def turn_ended(self, reason: Reason) -> None:
        self.turn = None
        self.timeline.turn_ended()
        go_on, self._resume_after_stop = self._resume_after_stop, False
        if go_on and self.state.unfinished and not self.gate.cancelled:
            self.begin("resume")
        self.advance()
        self.paused = self.paused and self.turn is not None and reason == "done"

    def resume(self) -> bool:
        stopping = self.turn is not None and self.turn.lease.cancelled
        if not self.can_resume and not stopping:
            return False
        self.paused = False
        self._resume_after_stop = stopping
        self.journal.append(Resumed())
        if not self.turn and self.state.unfinished and not self.timeline.busy:
            self.begin("resume")
        self.advance()
        return True

    def halt(self, ending: Ending | None = None, *, everything: bool = False) -> list[Lease[Any]]:
        """Cancel the turn and what it started. Returns the leases to wait for."""
        jobs = list(self.jobs.running) if everything else self.jobs.stoppable()
        leases: list[Lease[Any]] = [job.lease for job in jobs] + ([self.turn.lease] if self.turn else [])
        if any(not lease.cancelled for lease in leases) or self.inbox.opener or self._resume_after_stop:
            self.journal.append(Parked())
            self.publish(StatusChanged(what="stopping"))
        self.paused = self._resume_after_stop = False
        for job in jobs:
            job.cancel("stop")
            if self.turn:  # so that the turn is not reported as stopped before they are
                job.lease.move_to(self.turn.lease)
        if self.turn:
            self.turn.halt(ending or Ending("stopped"))
        return leases

    def charge(self, usage: Usage, *, recorded: bool = False, against_limits: bool = True) -> None:
        if usage == Usage():
            return
        if not recorded:
            self.journal.append(Spent(usage=usage))
        if self.meter and against_limits:
            self.meter.usage += usage
        if self.parent:
            self.parent.charge(usage, against_limits=against_limits)

    # Requests

    def use_model(self, model: Model | str) -> None:
        if isinstance(model, str):
            model = next((known for known in self.models if known.name == model), None) or self.setup.find_model(model)
        if model not in self.models:
            model.acquire()
            self.models.append(model)
        self.secrets.add(model.secrets)
        self.model = model

    async def load(self, lease: Lease[Any]) -> None:
        """Fetch the system prompt and the tools that are not given outright."""
        if self.system is None and callable(self.setup.system):
            self.system = self.secrets.mask(await lease.run("the system prompt", self.setup.system))
        if self.setup.toolboxes:
            catalogues = await lease.run_all("a tool catalogue", [box.tools for box in self.setup.toolboxes])
            self.tools = {tool.name: tool for tools in (self.setup.tools, *catalogues) for tool in tools}

    def configure(self, *, anew: bool = False) -> None:
        """Journal a break if the next request will not start as the last one did."""
        old, new = self.state.configured, self._configuration()
        if anew or not old or (old.model, old.system, old.tools) != (new.model, new.system, new.tools):
            self.journal.append(new)

    def request(self) -> Request:
        configured, history = self.state.configured or self._configuration(), self.state.history
        return Request(
            system=configured.system,
            tools=configured.tools,
            history=history.entries[:],
            signed_from=history.signed_from,
            effort=self.effort,
            session_id=self.id,
        )

    def _configuration(self) -> Configured:
        specs = tuple(tool.spec for tool in self.tools.values())
        return Configured(model=self.model.name, system=self.system or "", tools=specs)

    # Looking

    @property
    def status(self) -> Status:
        if not self.turn:
            return "stopping" if any(job.lease.cancelled for job in self.jobs.running) else "idle"
        if self.turn.lease.cancelled:
            return "stopping"
        return "working" if not self.paused else "paused" if self.turn.held else "pausing"

    @property
    def can_resume(self) -> bool:
        parked = any(message.parked for message in self.state.pending.values())
        return self.paused or parked or (not self.turn and self.state.unfinished)

    def view(self) -> View:
        turn, draft = self.turn, self.turn.draft if self.turn else None
        approval, question = self.approvals.current, self.questions.open
        activity = turn.activity if turn else ""
        if draft and draft.writing:
            activity = f"writing a call to {draft.writing}"
        escape: Literal["question", "turn", "jobs"] | None
        escape = "question" if question else "turn" if turn else "jobs" if self.jobs.stoppable() else None
        return View(
            id=self.id,
            seq=self.journal.feed.seq,
            folder=storable(str(self.setup.folder)),
            model=self.model.name,
            effort=self.effort,
            plan=self.state.plan,
            status=self.status,
            activity="waiting for approval" if approval else activity,
            text=draft.so_far("text") if draft else "",
            thinking=draft.so_far("thinking") if draft else "",
            running=tuple(job.view() for job in self.jobs.running if job.started is not None),
            pending=tuple(self.state.pending.values()),
            approval=approval,
            question=question,
            escape=escape,
            can_resume=self.can_resume,
            steer_when=self.setup.steering.when,
            usage=self.state.usage,
            context_tokens=self.state.history.tokens,
            context_window=self.model.context_window,
            abandoned=tuple(self.abandoned),
            warnings=tuple(self.warnings),
        )

    def _abandoned(self, name: str) -> None:
        self.abandoned.append(name)
        self.warn(f"Abandoned {name}: it did not end within a second, and may still be running.", once=False)
