"""The filter that keeps secrets out of the journal, and so from the model and from viewers.

It replaces known values and never guesses from the look of a text, so code that speaks of keys passes untouched.
`Journal` applies it to all that goes in. Only code that is about to cut a text calls it first, since half of a secret
would no longer be recognised.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from midturn.base import pasted

T = TypeVar("T")

MASK = "[key hidden]"
"""What stands for a model service's key."""

# Local servers take placeholder keys such as "x" or "ollama". Masking those would only garble the output.
MIN_LENGTH = 8

_WORDS_FOR_READERS = {
    "cause",
    "command",
    "content",
    "description",
    "detail",
    "diff",
    "error",
    "output",
    "reason",
    "rule",
    "system",
    "text",
    "title",
    "typed",
}
"""The fields that are masked. The others hold ids, paths and the sender's own data, which must stay as they are."""


class Secret(Struct, frozen=True):
    """A value to hide wherever it stands between `before` and `after`.

    One that is also an ordinary word, such as the password `postgres`, is known only with its surroundings.
    """

    name: str
    value: str
    before: str = ""
    after: str = ""

    @property
    def mask(self) -> str:
        return f"[hidden: {self.name}]"


def storable(text: str) -> str:
    """Return `text` without the lone surrogates that UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def masks_in(text: str) -> list[str]:
    """Return whatever in the text has the form of a mask."""
    return re.findall(r"\[hidden: [\w. -]+\]|\[key hidden\]", text)


class Secrets:
    """The values that a session hides, each with its mask."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        self.keys: list[str] = []
        """midturn's own, which commands do not get either."""
        self.version = 0
        """It changes whenever there is more to hide."""
        self._masks: set[str] = set()
        self._texts: dict[str, str] = {}
        """Each text to replace and its replacement, the longest first, since one may hold another."""
        self._bytes: list[tuple[bytes, bytes]] = []
        self.add(keys)

    def add(self, keys: Iterable[str]) -> None:
        """Hide keys of midturn's own from now on."""
        new = {key: MASK for key in keys if len(key) >= MIN_LENGTH and key not in self.keys}
        if new:
            self.keys = sorted({*self.keys, *new}, key=len, reverse=True)
            self._masks = self._masks | {MASK}
            self._use(self._texts | new)

    def learn(self, secrets: Iterable[Secret]) -> None:
        """Hide these of the user's from now on. Programs still get them."""
        new: dict[str, str] = {}
        for secret in secrets:
            text = storable(secret.before + secret.value + secret.after)
            if text not in self._texts and text not in new:
                new[text] = storable(secret.before + secret.mask + secret.after)
                self._masks = self._masks | {secret.mask}
        if new:
            self._use(self._texts | new)

    def mask(self, text: str) -> str:
        """Return `text` as it may be stored and shown."""
        for known, replacement in self._texts.items():
            text = text.replace(known, replacement)
        return storable(text)

    def masked(self, value: T) -> T:
        """Return a struct with its words masked, all the way down. With nothing to mask, it is the same object."""
        changes = self.changes_to(value) if isinstance(value, Struct) else {}
        return cast("T", replace(cast("Struct", value), **changes)) if changes else value

    def changes_to(self, struct: Struct) -> dict[str, Any]:
        """Return the fields of `struct` that masking changes, with their new values."""
        changes: dict[str, Any] = {}
        for name in struct.__struct_fields__:
            old = new = getattr(struct, name)
            if isinstance(old, str) and name in _WORDS_FOR_READERS:
                new = self.mask(old)
            elif isinstance(old, tuple):
                new = tuple(map(self.masked, old))
            elif isinstance(old, Struct):
                new = self.masked(old)
            if new is not old and new != old:
                changes[name] = new
        return changes

    def mask_stream(self, data: bytes) -> tuple[bytes, bytes]:
        """Mask a piece of a stream. Returns what is safe to pass on, and an end that may be the start of a secret."""
        for known, replacement in self._bytes:
            data = data.replace(known, replacement)
        safe = min((_start_of_part(data, known) for known, _ in self._bytes), default=len(data))
        return data[:safe], data[safe:]

    def has_mask(self, mask: str) -> bool:
        """Tell whether that stands for a secret that is known here."""
        return mask in self._masks

    def _use(self, texts: Mapping[str, str]) -> None:
        """Replace these texts from now on, also in the form that they have once they are pasted."""
        as_pasted = {pasted.marked(text): replacement for text, replacement in texts.items() if "@" in text}
        texts = {**as_pasted, **texts}
        # Tools mask on threads, so the tables are replaced and never changed.
        self._texts = {text: texts[text] for text in sorted(texts, key=len, reverse=True)}
        self._bytes = [(text.encode(), replacement.encode()) for text, replacement in self._texts.items()]
        self.version += 1


def _start_of_part(data: bytes, known: bytes) -> int:
    """Return where `data` ends in a beginning of `known`, or its length if it does not."""
    at = data.find(known[:1], max(0, len(data) - len(known)))
    while at >= 0 and not known.startswith(data[at:]):
        at = data.find(known[:1], at + 1)
    return len(data) if at < 0 else at
