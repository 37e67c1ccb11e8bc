"""Copying a session's journal into a new session."""

from __future__ import annotations

import contextlib
import os
import time
from typing import TYPE_CHECKING

from midturn.core.base.errors import NotFound, StorageError
from midturn.core.base.threads import in_thread_to_the_end
from midturn.core.journal import codec
from midturn.core.types.events import Created, Opened, Record, Rewound, Withdrawn

if TYPE_CHECKING:
    from midturn.core.session.runtime import Runtime


async def fork(runtime: Runtime, message_id: str | None) -> str:
    if message_id and not any(point.message.id == message_id for point in runtime.state.history.points):
        raise NotFound(f"The conversation has no message {message_id!r} from the user.")
    id, now = os.urandom(4).hex(), round(time.time(), 3)
    copied = [record for record in runtime.journal.feed.records if not isinstance(record, Created)]
    # Running work and pending messages stay with the original.
    added: list[Record] = [Opened(), *(Withdrawn(id=pending) for pending in runtime.state.pending)]
    if message_id:
        added.append(Rewound(message_id=message_id, conversation=True, files={}))
    for seq, record in enumerate(added, runtime.journal.feed.seq + 1):
        record.seq, record.at = seq, now
    records = [Created(seq=1, at=now, id=id, folder=runtime.view().folder), *copied, *added]

    def write() -> None:
        with contextlib.closing(runtime.setup.store.open(id, create=True)) as log:
            log.append(b"".join(map(codec.encode, records)))

    try:
        await in_thread_to_the_end(write)
    except OSError as error:
        raise StorageError(f"Cannot write the fork: {error.strerror}. Free some space and try again.") from None
    return id
