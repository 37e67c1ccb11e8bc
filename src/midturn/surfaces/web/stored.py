"""What the server asks of a session that no process has open."""

from __future__ import annotations

from midturn.core.base.errors import NotFound
from midturn.core.journal import views
from midturn.core.journal.views import Stored as Stored
from midturn.surfaces.host import Host


def read(host: Host, id: str) -> Stored:
    """This blocks."""
    try:
        return views.read(host.store, id)
    except NotFound:
        raise unknown(id) from None


def size(host: Host, id: str) -> int:
    """Of the journal now. This blocks."""
    try:
        return host.store.journal(id).stat().st_size
    except OSError:
        raise unknown(id) from None


def unknown(id: str) -> NotFound:
    return NotFound(f"There is no session {id!r}. GET /api/sessions lists them.")
