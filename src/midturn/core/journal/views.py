"""From state to view, for a session that is live and for one that is only stored."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from midturn.core.journal import codec
from midturn.core.journal.state import State
from midturn.core.types.events import FORMAT, Opened, Record
from midturn.core.types.store import Store, completed
from midturn.core.types.view import View


class Stored(NamedTuple):
    records: list[Record]
    view: View
    size: int
    """Of the journal as it was read. It grows as soon as anyone opens the session."""


def view_of(state: State, seq: int, warnings: Iterable[str]) -> View:
    """All that the journal knows. A live session adds what is running."""
    chosen = state.chosen or state.configured
    return View(
        id=state.id,
        seq=seq,
        folder=state.created.folder,
        parent=state.created.parent,
        metadata=state.created.metadata,
        model=chosen.model if chosen else "",
        effort=state.chosen.effort if state.chosen else None,
        mode=state.mode,
        plan=state.plan,
        plan_ready=state.plan_ready,
        todos=state.conversation.todos,
        pending=tuple(state.mail.pending.values()),
        approval=state.approval,
        can_resume=state.can_resume,
        usage=state.usage,
        context_tokens=state.history.tokens,
        warnings=tuple(warnings),
    )


def read(store: Store, id: str) -> Stored:
    """A session as it will be once it is opened. Looking neither changes it nor claims it. This blocks."""
    data = completed(store).read(id)
    records, damaged = codec.decode(data)
    state = State(id, [*records, Opened(format=FORMAT)])
    warnings = [damage_warning(id, damaged)] if damaged else []
    return Stored(records, view_of(state, records[-1].seq if records else 0, warnings), len(data))


def damage_warning(id: str, lines: int) -> str:
    count = "1 line" if lines == 1 else f"{lines} lines"
    return f"The journal of session {id} is damaged: {count} could not be read. Every whole record was loaded."
