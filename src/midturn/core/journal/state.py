"""The fold: a session's state is its records applied in order, the same live, on reopening and in a fork.

Any record may be missing from a damaged journal, so none relies on an earlier one.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from midturn.core.journal import changes, notes
from midturn.core.journal.conversation import Conversation
from midturn.core.journal.history import shortened, simplified
from midturn.core.journal.mail import Mail
from midturn.core.types import events as e
from midturn.core.types.messages import Call, Message, Mode, Prompt, Result, TurnResult, Usage, calls_in, text_in
from midturn.core.types.view import Answer, Approval, JobInfo, Question

_NOT_IN_TRANSCRIPT = (e.Rewinding, e.RewindDropped, e.Rewound, e.Redone)
_CRASHED = TurnResult(reason="error", cause="crash", detail="The program ended in the middle of this turn.")
_LET_GO = TurnResult(reason="stopped", detail="The session was let go in mid-turn. Its next owner goes on with it.")


class OpenTurn(Struct):
    """What a new owner needs in order to go on with a turn."""

    mid_work: bool = False
    """It has given the model something to do."""
    steps: int = 0
    usage: Usage = Usage()
    text: str = ""
    unstarted: dict[str, Call] = {}
    running: set[str] = set()
    """The calls that have started, and have no result yet."""
    answers: list[tuple[Approval, Answer]] = []
    """The answers that the latest step's calls got before they started."""
    deaths: int = 0
    """Owners that died in it."""
    stopped: bool = False
    """A stop has begun, which the next owner has to finish."""


class State:
    def __init__(self, id: str, records: Iterable[e.Record] = ()) -> None:
        self.id = id
        self.created = e.Created(id=id, folder="")
        self.given: dict[str, str] = {}
        self.flags: dict[str, object] = {}
        """The flags of its latest owner."""
        self.chosen: e.Chosen | None = None
        self.configured: e.Configured | None = None
        self.plan = False
        self.auto = False
        """Whether auto mode is on, or will be again once plan mode ends."""
        self.plan_ready = False
        self.edits_allowed = False
        self.conversation = Conversation()
        self.history = self.conversation.history
        self.last_seen = changes.LastSeen()
        self.mail = Mail()
        self.jobs: dict[int, JobInfo] = {}
        """In the order of their numbers."""
        self.job_results: dict[int, str] = {}
        self.notices: dict[int, str] = {}
        """The id of the message that tells of each job's end."""
        self.questions: dict[str, Question] = {}
        self.approval: Approval | None = None
        self.subagents_answers: list[tuple[Approval, Answer]] = []
        """The answers that subagents' calls got before they started."""
        self.usage = Usage()
        self.turn = 0
        self.open_turn: OpenTurn | None = None
        self.traceparent: str | None = None
        """The span under which the latest turn's work began."""
        self.paused = False
        """The user has asked the turn to hold once its step is over."""
        self.suspended = False
        """The last owner left work for the next one."""
        self.result = TurnResult()
        self.stopped_at_rest = False
        """A stop has come since the last turn, and has ended the jobs that it left."""
        for record in records:
            self.apply(record)

    @property
    def mode(self) -> Mode:
        if self.plan:
            return "plan"
        return "auto" if self.auto else "ask"

    @property
    def mid_work(self) -> bool:
        return self.open_turn is not None and self.open_turn.mid_work

    @property
    def can_resume(self) -> bool:
        parked = any(message.parked for message in self.mail.pending.values())
        return self.paused or parked or (not self.open_turn and self.conversation.unfinished)

    @property
    def lasting_approval(self) -> Approval | None:
        """The open approval, if it outlasts its owner. A subagent's does so even once the turn has ended."""
        approval = self.approval
        return approval if approval and approval.lasting and (self.open_turn or approval.asker) else None

    @property
    def keeps_subagents(self) -> bool:
        """Whether the next owner goes on with the subagents, because one of them awaits approval."""
        approval = self.lasting_approval
        return approval is not None and approval.asker is not None

    def change_of_owner(self, *, takeover: bool, given: dict[str, str], flags: dict[str, object]) -> e.Opened:
        """Return a new owner's first record. A subagent is taken over only as one that is kept, and keeps its own."""
        keeps = self.keeps_subagents or (takeover and self.created.parent is not None)
        kept = tuple(job.call_id for job in self.jobs.values() if keeps and job.call_id and job.is_running_subagent)
        return e.Opened(
            cause="takeover" if takeover else "open",
            format=e.FORMAT,
            given=given,
            flags=flags,
            kept=kept,
            turn_waits=self.open_turn is not None and not self.open_turn.running.isdisjoint(kept),
        )

    def change_of_mode(self, mode: Mode) -> e.ModeChanged:
        """Return the record that would set that mode."""
        if mode == "plan":
            return e.ModeChanged(plan=True, auto=self.auto)
        return e.ModeChanged(plan=False, auto=mode == "auto")

    def transient_notes(self) -> list[Message]:
        """Return the pending notes that mean nothing once their turn is over."""
        return [message for message in self.mail.pending.values() if message.kind in ("correction", "wrap_up")]

    def apply(self, record: e.Record) -> None:
        """Take one record into the state. Each of the four groups below says whether the record was its own."""
        if not (self._in_turn(record) or self._of_messages(record) or self._reshape(record)):
            self._of_session(record)
        if not isinstance(record, _NOT_IN_TRANSCRIPT):
            self.conversation.transcript.append(record)

    def _in_turn(self, record: e.Record) -> bool:
        match record:
            case e.CallStarted():
                self._set_result(Result(record.call_id, "unknown", notes.UNKNOWN))
                if self.open_turn:
                    self.open_turn.running.add(record.call_id)
            case e.CallEnded():
                if not self._set_result(record.result):
                    self.history.note(notes.stray_result(record.name, record.title, record.result.text))
            case e.Replied():
                self._replied(record)
            case e.ApprovalAsked():
                self.approval = record.approval
            case e.ApprovalSettled():
                if record.answer:
                    self._keep_answer(record.answer)
                if record.answer == "edits" and self.mode == "ask":
                    self.edits_allowed = True
                self.approval = None
            case e.TurnStarted():
                self._start_turn(record)
            case e.TurnEnded():
                self.result = result_of(record)
                if self.mid_work:
                    self.plan_ready = self.plan and record.reason == "done"
                self._end_turn(notes.ENDED.get(record.reason))
                self.paused = self.paused and record.reason == "done" and self.mail.opener is not None
            case e.JobStarted():
                self._start_job(record.job)
            case e.JobEnded():
                self._end_job(record)
            case _:
                return False
        return True

    def _of_messages(self, record: e.Record) -> bool:
        match record:
            case e.Queued():
                self.mail.queue(record.message)
            case e.Edited():
                if record.message.id in self.mail.pending:
                    self.mail.pending[record.message.id] = record.message
            case e.Withdrawn():
                self.mail.withdraw(record.id, forget=record.refused)
            case e.Delivered():
                self._deliver(record)
            case e.Paused():
                self.paused = True
            case e.Parked():
                self.mail.park(True)
                self.paused = False
                self._mark_stopped(True)
                self.stopped_at_rest = self.open_turn is None
            case e.Resumed():
                self.stopped_at_rest = False
                self._mark_stopped(False)
                self.mail.park(False)
                self.mail.wakes = 0
                self.paused = False
            case _:
                return False
        return True

    def _reshape(self, record: e.Record) -> bool:
        history = self.history
        match record:
            case e.Configured():
                self.configured = record
                history.void_signatures()
            case e.Compacted():
                history.start_over([Prompt(record.text), *(history.entries[-record.kept :] if record.kept else [])])
            case e.Rewritten():
                history.start_over(record.history)
                self.conversation.left_out.add(record.left_out)
            case e.Simplified(what="length"):
                history.start_over(shortened(history.entries, record.start, record.room, record.notices))
            case e.Simplified(what="image" | "call" | "output" as what):
                history.start_over(simplified(history.entries, what, record.start, record.notices))
            case e.Checkpointed():
                changes.add(self.conversation.changes, record)
                self.last_seen.saw(record)
            case e.Wrote():
                changes.add(self.conversation.changes, record)
                self.last_seen.wrote(record.files, self.turn)
            case e.Rewinding():
                self.conversation.begin(record)  # promise: U6, U6.kill
            case e.RewindDropped():
                self.conversation.half_done = None
            case e.Rewound():
                self.conversation.rewind(record)
                self.last_seen.wrote(record.files, self.turn)
                self.plan_ready = False
            case e.Redone():
                self.conversation.redo(record)
                self.last_seen.wrote(record.files, self.turn)
            case _:
                return False
        return True

    def _of_session(self, record: e.Record) -> None:
        match record:
            case e.Created():
                self.created = record
                self.given = record.given
                self.flags = record.flags
                self.chosen = e.Chosen(model=record.model, effort=record.effort) if record.model else None
            case e.Opened():
                self._reopen(record)
            case e.Suspended():
                self.suspended = True
                self._mark_stopped(False)
                self.result = _LET_GO if self.open_turn else self.result
            case e.Chosen():
                self.chosen = record  # promise: J1
            case e.ModeChanged():
                self.plan = record.plan
                self.auto = record.auto
                self.edits_allowed = False
                self.plan_ready = False
            case e.TodosChanged():
                self.conversation.todos = record.todos
            case e.QuestionAsked() | e.QuestionEnded():
                self.questions[record.question.id] = record.question
            case e.Traced():
                self.traceparent = record.traceparent
            case e.Spent():
                self.usage += record.usage

    def _start_turn(self, record: e.TurnStarted) -> None:
        self.turn = record.turn
        self.stopped_at_rest = False
        self.plan_ready = self.plan_ready and record.cause == "compact"
        self.open_turn = OpenTurn(mid_work=record.cause == "resume")
        if record.cause == "notice":
            self.mail.wakes += 1
        if record.cause == "resume":
            self.history.note(notes.GO_ON)
        else:
            self.traceparent = None

    def _keep_answer(self, answer: Answer) -> None:
        approval = self.lasting_approval
        if approval and approval.asker:
            self.subagents_answers.append((approval, answer))
        elif approval and self.open_turn:
            self.open_turn.answers.append((approval, answer))

    def _mark_stopped(self, stopped: bool) -> None:
        if self.open_turn:
            self.open_turn.stopped = stopped

    def _deliver(self, record: e.Delivered) -> None:
        for message in record.messages:
            predates_reply = self.mail.deliver(message)
            if message.source == "user":
                self.conversation.add_point(message, self.turn, record)
            if self.mid_work:
                self.history.say(message, "mid_work")
            else:
                self.history.say(message, "earlier" if predates_reply else "at_rest")
        self.plan_ready = False
        self.open_turn = self.open_turn or OpenTurn()
        self.open_turn.mid_work = True

    def _replied(self, record: e.Replied) -> None:
        self.usage += record.usage
        self.history.sent()
        if record.parts:
            self.mail.note_reply()
            self.history.reply(record.parts, record.model, 0 if record.cut else record.usage.tokens)
        if record.cut and (record.parts or record.cut == "length"):
            self.history.note(notes.CUT[record.cut])
        if turn := self.open_turn:
            whole = record.cut in (None, "length")
            if whole:
                turn.steps += 1
            turn.usage += record.usage
            turn.text = text_in(record.parts) if record.parts or whole else turn.text
            turn.unstarted = {call.id: call for call in calls_in(record.parts) if whole}
            turn.answers = []

    def _set_result(self, result: Result) -> bool:
        if self.open_turn:
            self.open_turn.unstarted.pop(result.call_id, None)
            self.open_turn.running.discard(result.call_id)
        return self.history.set_result(result)

    def _end_turn(self, note: str | None) -> None:
        if self.mid_work:
            self.conversation.unfinished = note is not None
            if note:
                self.history.note(note)
        self.open_turn = None
        for message in self.transient_notes():
            self.mail.withdraw(message.id)

    def _start_job(self, job: JobInfo) -> None:
        overtaken = job.id not in self.jobs and job.id < next(reversed(self.jobs), 0)
        self.jobs[job.id] = job
        if overtaken:
            self.jobs = dict(sorted(self.jobs.items()))

    def _end_job(self, record: e.JobEnded) -> None:
        job = self.jobs.get(record.job_id) or JobInfo(id=record.job_id, kind="background", title=record.title)
        self.jobs[job.id] = replace(job, outcome=record.outcome)
        self.job_results[job.id] = record.text
        if record.notice:
            self.notices[job.id] = record.notice.id
            self.mail.queue(record.notice)

    def _reopen(self, record: e.Opened) -> None:
        """Work out what a new owner inherits.

        after                     an open turn                     pending messages
        a handover or a takeover  goes on                          stay as they are
        a close or a crash        goes on only to await approval   are parked
        a fork                    ends                             are withdrawn, by records of their own
        """
        forked = record.cause == "fork"
        handed_over = not forked and (self.suspended or record.cause == "takeover")
        if forked:
            self.conversation.half_done = None
            self.conversation.forked_at = record.seq
        self.approval = None if forked else self.lasting_approval
        is_subagent = self.created.parent is not None
        if self.open_turn:
            waits = record.turn_waits or (self.approval is not None and not self.approval.asker)
            self.last_seen = changes.LastSeen()  # what differs from it may be the turn's own work
            self.mail.notices_muted = self.mail.notices_muted and self.open_turn.stopped
            self.history.sent()
            if record.cause == "takeover" and not (self.suspended or waits or is_subagent):
                self.open_turn.deaths += 1
            if not handed_over and not waits:
                self._break_off(self.open_turn, forked)
        if not handed_over:
            self.mail.park(True)
            self.mail.notices_muted = self.open_turn is None
            self.paused = False
        if record.kept and not self.open_turn:  # their ends are still awaited
            self.mail.notices_muted = False
            self.stopped_at_rest = False
        self.suspended = False
        self.given = record.given
        self.flags = record.flags
        for job in self.jobs.values():
            if job.outcome is None and job.call_id not in record.kept:
                self.jobs[job.id] = replace(job, outcome="unknown")
                self.history.note((notes.job_left if forked else notes.job_lost)(job.id, job.title))
        for question in self.questions.values():
            if question.state == "answering":
                self.questions[question.id] = replace(question, state="cancelled")

    def _break_off(self, turn: OpenTurn, forked: bool) -> None:
        """End a turn that its last owner left open, and that does not go on here."""
        if self.mid_work:
            self.result = TurnResult(reason="stopped") if forked else _CRASHED
        if forked:
            for id in turn.unstarted:
                self.history.set_result(Result(id, "not_started", notes.NOT_REACHED_IN_A_FORK))
            for id in turn.running:
                self.history.set_result(Result(id, "unknown", notes.UNKNOWN_IN_A_FORK))
        self._end_turn(notes.FORKED if forked else notes.CRASHED)


def result_of(end: e.TurnEnded) -> TurnResult:
    return TurnResult(reason=end.reason, text=end.text, detail=end.detail, usage=end.usage, cause=end.cause)
