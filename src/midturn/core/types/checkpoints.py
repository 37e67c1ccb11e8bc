"""What undo asks of the folder."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Protocol

from midturn.core.types.events import FileVersions


class Checkpoints(Protocol):
    """Snapshots of the folder. Checkpoints and versions of files are opaque strings; paths are relative."""

    async def take(self) -> str:
        """Raises `MidturnError` if checkpoints are off. Calls finish in the order they were made."""

    async def changes(self, before: str, after: str) -> FileVersions: ...

    async def versions(self, checkpoint: str, paths: Iterable[str]) -> dict[str, str | None]: ...

    async def restore(self, versions: Mapping[str, str | None]) -> None: ...

    async def diff(self, before: str, after: str) -> str: ...
