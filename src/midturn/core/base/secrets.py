"""Keeping known keys out of what is stored and shown."""

from __future__ import annotations

from collections.abc import Iterable

MASK = "[key hidden]"

# Local servers take placeholder keys such as "x" or "ollama". Masking those would only garble the output.
MIN_LENGTH = 8


def storable(text: str) -> str:
    """Without the lone surrogates that UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


class Secrets:
    def __init__(self, keys: Iterable[str] = ()) -> None:
        self.keys: list[str] = []
        self.add(keys)

    def add(self, keys: Iterable[str]) -> None:
        self.keys = sorted({*self.keys, *(key for key in keys if len(key) >= MIN_LENGTH)}, key=len, reverse=True)

    def mask(self, text: str) -> str:
        """`text` as it may be stored and shown."""
        for key in self.keys:
            text = text.replace(key, MASK)
        return storable(text)

    def mask_stream(self, data: bytes) -> tuple[bytes, bytes]:
        """Mask a piece of a stream. Returns what is safe to pass on, and an end that may be the start of a key."""
        keys = [key.encode() for key in self.keys]
        for key in keys:
            data = data.replace(key, MASK.encode())
        for at in range(max(0, len(data) - max(map(len, keys), default=0)), len(data)):
            if any(key.startswith(data[at:]) for key in keys):
                return data[:at], data[at:]
        return data, b""
