"""Questions to the user about calls: one at a time, whichever subagent asks."""

from __future__ import annotations

import typing
from collections.abc import Callable
from typing import Literal

from midturn.core.base.errors import Invalid, NotFound
from midturn.core.base.signal import Signal
from midturn.core.types.events import ApprovalAsked, ApprovalSettled, Event
from midturn.core.types.view import Answer, Approval
from midturn.core.work.context import ToolContext
from midturn.core.work.inbox import new_id


class Approvals:
    def __init__(self, publish: Callable[[Event], None], *, attended: bool) -> None:
        self.attended = attended
        self._publish = publish
        self._queue: list[Approval] = []
        self._answers: dict[str, Answer | None] = {}
        self._settled = Signal()

    @property
    def current(self) -> Approval | None:
        return self._queue[0] if self._queue else None

    async def ask(
        self, context: ToolContext, detail: str, format: Literal["text", "command", "diff"], rule: str | None
    ) -> Answer:
        context.job.lease.check()
        if not self.attended:
            return "no"
        mask = context.runtime.secrets.mask
        approval = Approval(
            id=new_id(),
            call_id=context.call_id,
            tool=context.name,
            title=context.job.title,
            detail=mask(detail),
            format=format,
            rule=rule and mask(rule),
            asker=context.runtime.label,
        )
        self._queue.append(approval)
        if approval is self.current:
            self._publish(ApprovalAsked(approval=approval))
        try:
            await self._settled.until(lambda: approval.id in self._answers)
        finally:
            if approval.id not in self._answers:
                self._settle(approval, None)
            answer = self._answers.pop(approval.id)
        return answer or "no"

    def answer(self, id: str, answer: Answer) -> None:
        if answer not in typing.get_args(Answer):
            raise Invalid(f"An approval is answered with 'yes', 'always' or 'no', not {answer!r}.")
        if not self.current or self.current.id != id:
            raise NotFound(f"Approval {id!r} is not open. It was answered, or its call was stopped or steered away.")
        self._settle(self.current, "yes" if answer == "always" and not self.current.rule else answer)

    def deny_all(self) -> None:
        for approval in self._queue[::-1]:
            self._settle(approval, "no")

    def _settle(self, approval: Approval, answer: Answer | None) -> None:
        was_shown = approval is self.current
        self._queue.remove(approval)
        self._answers[approval.id] = answer
        self._settled.fire()
        if was_shown:
            self._publish(ApprovalSettled(id=approval.id, answer=answer))
            if self.current:
                self._publish(ApprovalAsked(approval=self.current))
