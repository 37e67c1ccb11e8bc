"""Which pending messages may go, when, and what they interrupt."""

from __future__ import annotations

import os
from collections.abc import Iterator

from msgspec import ValidationError, convert
from msgspec.structs import replace

from midturn.core.base.errors import Conflict, Invalid, NotFound, StorageError, TooLarge
from midturn.core.base.secrets import Secrets
from midturn.core.journal.journal import Journal
from midturn.core.types.events import Delivered, Edited, Queued, Withdrawn
from midturn.core.types.messages import Image, Message, Source, When
from midturn.core.types.setup import Steering

MAX_CHARACTERS = 2_000_000
MAX_IMAGES = 20
MAX_IMAGE_BYTES = 5 * 1024 * 1024
MAX_ID_LENGTH = 200
MAX_PENDING = 1_000
MAX_WAKES = 3


def new_id() -> str:
    return os.urandom(6).hex()


class Inbox:
    def __init__(self, journal: Journal, steering: Steering, secrets: Secrets) -> None:
        self._journal = journal
        self._state = journal.state
        self._steering = steering
        self._secrets = secrets

    def accept(
        self,
        text: str,
        when: When = "now",
        id: str | None = None,
        source: Source = "user",
        images: tuple[Image, ...] = (),
        *,
        refusable: bool = True,
    ) -> str:
        """Queue a message, unless its id is known. Only `stored` acknowledges it."""
        if id is not None and not (isinstance(id, str) and 0 < len(id) <= MAX_ID_LENGTH and id.isprintable()):
            raise Invalid(f"A message's id must be 1 to {MAX_ID_LENGTH} printable characters.")
        if id and self._state.message(id):
            return id
        if len(self._state.pending) >= MAX_PENDING:
            raise TooLarge(f"The inbox is full: {MAX_PENDING:,} messages are pending. Withdraw some, or let them go.")
        message = Message(id=id or new_id(), text=text, when=when, source=source, images=images)
        self._journal.append(Queued(message=self._checked(message)), refusable=refusable)
        return message.id

    async def stored(self, id: str) -> Message:
        await self._journal.try_flush()  # a later record may be the one that fails
        if (message := self._state.message(id)) and id not in self._journal.unstored:
            return message
        raise self._journal.failure or StorageError("The session closed before the message was stored.")

    def remark(self, text: str, id: str | None = None) -> None:
        """Tell the model something with the next request, without causing one."""
        message = Message(id=id or new_id(), text=self._secrets.mask(text), source="system", when="step", quiet=True)
        self._journal.append(Queued(message=message))

    def edit(self, id: str, text: str | None, when: When | None) -> Message:
        old = self._pending(id)
        new = self._checked(replace(old, text=old.text if text is None else text, when=when or old.when))
        self._journal.append(Edited(message=new))
        return new

    def withdraw(self, id: str) -> Message:
        self._pending(id)
        self._journal.append(Withdrawn(id=id))
        return self._state.settled[id]

    def discard(self, id: str) -> None:
        if id in self._state.pending:
            self.withdraw(id)

    @property
    def opener(self) -> Message | None:
        """The message that would start a turn now. The user's go before notices, which ride along."""
        waiting = [message for message in self._unparked() if not message.quiet]
        may_wake = not self._state.hushed and self._state.wakes < MAX_WAKES
        return next((m for m in waiting if not m.is_notice), waiting[0] if waiting and may_wake else None)

    @property
    def has_steers(self) -> bool:
        return any(message.when != "turn" and not message.quiet for message in self._unparked())

    @property
    def user_interrupts(self) -> bool:
        return any(message.source == "user" for message in self._interrupting())

    @property
    def anyone_interrupts(self) -> bool:
        return any(self._interrupting())

    def deliver(self, *, opening: bool, needed: bool) -> bool:
        """Move the stored steers into the history, with a turn's `opening` message even if that is a follow-up.

        Quiet messages go only if a request is `needed` anyway.
        """
        opener = self.opener if opening else None
        due = [m for m in self._unparked() if (m.when != "turn" or m is opener) and m.id not in self._journal.unstored]
        if not due or not (needed or any(not message.quiet for message in due)):
            return False
        self._journal.append(Delivered(messages=tuple(replace(message, state="delivered") for message in due)))
        return True

    def _unparked(self) -> Iterator[Message]:
        return (message for message in self._state.pending.values() if not message.parked)

    def _interrupting(self) -> Iterator[Message]:
        return (m for m in self._unparked() if m.when == "now" and m.source in self._steering.sources)

    def _pending(self, id: str) -> Message:
        message = self._state.message(id)
        if not message:
            raise NotFound(f"There is no message {id!r}.")
        if message.state != "pending":
            raise Conflict(f"Too late: message {id} was already {message.state}.")
        return message

    def _checked(self, message: Message) -> Message:
        for field, kind in (("text", str), ("when", When), ("source", Source)):
            try:
                convert(getattr(message, field), kind)
            except ValidationError:
                allowed = "text" if kind is str else " or ".join(map(repr, getattr(kind, "__args__", ())))
                raise Invalid(f"A message's {field} must be {allowed}, not {getattr(message, field)!r}.") from None
        if len(message.images) > MAX_IMAGES or any(len(i.data) * 3 // 4 > MAX_IMAGE_BYTES for i in message.images):
            raise TooLarge(f"A message may have {MAX_IMAGES} images of {MAX_IMAGE_BYTES >> 20} MB each.")
        return replace(message, text=self._secrets.mask(checked_text(message.text)))


def checked_text(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise TooLarge(
            f"The message has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
            "Put it in a file and ask the agent to read that."
        )
    if not text.strip():
        raise Invalid("The message is empty.")
    return text
