"""A session that no process has open, read without its lock. Looking at one neither changes it nor claims it."""

from __future__ import annotations

from msgspec import Struct

from midturn.core.base.errors import NotFound, StorageError
from midturn.core.journal import codec
from midturn.core.journal.state import State
from midturn.core.types.events import Created, Opened, Record
from midturn.core.types.view import View
from midturn.surfaces.host import Host


class Stored(Struct, frozen=True):
    records: list[Record]
    view: View
    size: int
    """Of the journal as it was read. It grows as soon as anyone opens the session."""


def read(host: Host, id: str) -> Stored:
    """This blocks."""
    try:
        data = host.store.journal(id).read_bytes()
    except FileNotFoundError:
        raise unknown(id) from None
    except OSError as error:
        raise StorageError(f"Cannot read the journal of session {id}: {error.strerror}.") from None
    records, damaged = codec.decode(data)
    state = State()
    for record in [*records, Opened()]:  # as it will be once it is opened: what was running is over
        state.apply(record)
    view = View(
        id=id,
        seq=records[-1].seq if records else 0,
        folder=next((record.folder for record in records if isinstance(record, Created)), str(host.folder)),
        model=state.configured.model if state.configured else "",
        effort=None,
        plan=state.plan,
        status="idle",
        activity="",
        text="",
        thinking="",
        running=(),
        pending=tuple(state.pending.values()),
        approval=None,
        question=None,
        escape=None,
        can_resume=state.unfinished or any(message.parked for message in state.pending.values()),
        steer_when=host.settings.steering.when,
        usage=state.usage,
        context_tokens=state.history.tokens,
        context_window=None,
        abandoned=(),
        warnings=(f"The journal of session {id} is damaged. Every whole record was loaded.",) if damaged else (),
    )
    return Stored(records, view, len(data))


def size(host: Host, id: str) -> int:
    """Of the journal now. This blocks."""
    try:
        return host.store.journal(id).stat().st_size
    except OSError:
        raise unknown(id) from None


def unknown(id: str) -> NotFound:
    return NotFound(f"There is no session {id!r}. GET /api/sessions lists them.")
