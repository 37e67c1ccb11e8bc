"""The fold: a session's state is its records applied in order, the same live and on reopening.

Any record may be missing from a damaged journal, so none relies on an earlier one.
"""

from __future__ import annotations

from msgspec.structs import replace

from midturn.core.journal import notes
from midturn.core.journal.history import History
from midturn.core.types import events as e
from midturn.core.types.messages import Message, Prompt, Result, TurnResult, Usage
from midturn.core.types.view import JobInfo, Question

WRAP_UP_ID = "wrap-up-{turn}"


class State:
    def __init__(self) -> None:
        self.configured: e.Configured | None = None
        self.history = History()
        self.pending: dict[str, Message] = {}
        self.settled: dict[str, Message] = {}
        self.jobs: dict[int, JobInfo] = {}
        self.job_results: dict[int, str] = {}
        self.questions: dict[str, Question] = {}
        self.usage = Usage()
        self.plan = False
        self.turn = 0
        self.result = TurnResult()
        self.unfinished = False
        """The model was interrupted in its work, so `resume` has something to go on with."""
        self.hushed = False
        """Notices start no turn until the user is heard from."""
        self.wakes = 0
        """Turns that notices have started since the user's last word."""
        self.mid_work = False
        """The open turn has given the model something to do."""
        self._replies = 0
        self._replies_when_queued: dict[str, int] = {}

    def message(self, id: str) -> Message | None:
        return self.pending.get(id) or self.settled.get(id)

    def apply(self, record: e.Record) -> None:
        match record:
            case e.CallStarted():
                self.history.settle(Result(record.call_id, "unknown", notes.UNKNOWN))
            case e.CallEnded():
                if not self.history.settle(record.result):
                    self.history.note(notes.stray_result(record.name, record.title, record.result.text))
            case e.Replied():
                self._replied(record)
            case e.Queued():
                self._queue(record.message)
            case e.Edited() if record.message.id in self.pending:
                self.pending[record.message.id] = record.message
            case e.Withdrawn():
                self._withdraw(record.id)
            case e.Delivered():
                self._deliver(record.messages)
            case e.Parked():
                self._park(True)
            case e.Resumed():
                self._park(False)
                self.wakes = 0
            case e.TurnStarted():
                self._start_turn(record)
            case e.TurnEnded():
                self.result = TurnResult(
                    reason=record.reason, text=record.text, detail=record.detail, usage=record.usage
                )
                self._end_turn(notes.ENDED.get(record.reason))
            case e.JobStarted():
                self.jobs[record.job.id] = record.job
            case e.JobEnded():
                self._end_job(record)
            case e.QuestionAsked() | e.QuestionEnded():
                self.questions[record.question.id] = record.question
            case e.Spent():
                self.usage += record.usage
            case e.ModeChanged():
                self.plan = record.plan
            case e.Opened():
                self._reopen()
            case _:
                self._reshape(record)

    def _reshape(self, record: e.Record) -> None:
        history = self.history
        match record:
            case e.Configured():
                self.configured = record
                history.void_signatures()
            case e.Compacted():
                history.start_over([Prompt(record.text), *(history.entries[-record.kept :] if record.kept else [])])
            case e.Rewritten():
                history.start_over(record.history)
            case e.Checkpointed():
                history.checkpoints[record.turn] = record
            case e.Rewound():
                history.rewind(record)
                self.unfinished = self.unfinished and not record.conversation
            case e.Redone():
                history.redo()

    def _queue(self, message: Message) -> None:
        self.pending[message.id] = message
        self._replies_when_queued[message.id] = self._replies
        if message.source == "user":
            self.wakes = 0

    def _withdraw(self, id: str) -> None:
        self._replies_when_queued.pop(id, None)
        if message := self.pending.pop(id, None):
            self.settled[id] = replace(message, state="withdrawn", parked=False)

    def _deliver(self, messages: tuple[Message, ...]) -> None:
        for message in messages:
            self.pending.pop(message.id, None)
            self.settled[message.id] = message
            earlier = self._replies_when_queued.pop(message.id, self._replies) < self._replies
            preface = notes.MID_WORK if self.mid_work else notes.EARLIER if earlier else None
            self.history.say(message, self.turn, preface if message.source == "user" else None)
            if not message.is_notice and not message.quiet:
                self.hushed = False
        self.mid_work = True

    def _park(self, parked: bool) -> None:
        self.hushed = parked
        for id, message in self.pending.items():
            if not message.is_notice and not message.quiet:
                self.pending[id] = replace(message, parked=parked)

    def _start_turn(self, record: e.TurnStarted) -> None:
        self.turn = record.turn
        self.wakes += record.cause == "notice"
        self.mid_work = record.cause == "resume"
        if self.mid_work:
            self.history.note(notes.GO_ON)

    def _replied(self, record: e.Replied) -> None:
        self.usage += record.usage
        if record.parts:
            self._replies += 1
            self.history.reply(record.parts, record.model, 0 if record.cut else record.usage.tokens)
        if record.cut and (record.parts or record.cut == "length"):
            self.history.note(notes.CUT[record.cut])

    def _end_turn(self, note: str | None) -> None:
        if self.mid_work:
            self.unfinished = note is not None
            if note:
                self.history.note(note)
        self.mid_work = False
        self._withdraw(WRAP_UP_ID.format(turn=self.turn))

    def _end_job(self, record: e.JobEnded) -> None:
        job = self.jobs.get(record.job_id) or JobInfo(id=record.job_id, kind="background", title=record.title)
        self.jobs[job.id] = replace(job, outcome=record.outcome)
        self.job_results[job.id] = record.text
        if record.notice:
            self._queue(record.notice)

    def _reopen(self) -> None:
        self._end_turn(notes.CRASHED)
        self._park(True)
        for job in self.jobs.values():
            if job.outcome is None:
                self.jobs[job.id] = replace(job, outcome="unknown")
                self.history.note(notes.job_lost(job.id, job.title))
        for question in self.questions.values():
            if question.state == "answering":
                self.questions[question.id] = replace(question, state="cancelled")
