"""Checkpoints of a folder, kept in a private git object store. The user's repository is only ever read.

This module is the part on the event loop. The rest blocks, so it is imported and run on a thread.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import anyio

from midturn.core.base.errors import StorageError
from midturn.core.base.threads import in_thread, in_thread_to_the_end
from midturn.core.types.events import FileVersions

if TYPE_CHECKING:
    from midturn.workspace.checkpoints.store import Store

T = TypeVar("T")


class GitCheckpoints:
    """A folder's path ends in a slash, and it has versions like a file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._store: Store | None = None
        self._order = anyio.Lock()
        self._busy = threading.Lock()
        """A cancelled call gives up its place in the order a moment before its thread has ended."""

    async def take(self) -> str:
        cancelled = threading.Event()
        try:
            async with self._order:
                return await in_thread(self._do, lambda store: store.take(cancelled))
        finally:
            cancelled.set()

    async def changes(self, before: str, after: str) -> FileVersions:
        return await in_thread(self._do, lambda store: store.changes(before, after))

    async def versions(self, checkpoint: str, paths: Iterable[str]) -> dict[str, str | None]:
        return await in_thread(self._do, lambda store: store.versions(checkpoint, paths))

    async def restore(self, versions: Mapping[str, str | None]) -> None:
        async with self._order:
            await in_thread_to_the_end(self._do, lambda store: store.restore(versions))

    async def diff(self, before: str, after: str) -> str:
        return await in_thread(self._do, lambda store: store.diff(before, after))

    def _do(self, work: Callable[[Store], T]) -> T:
        from midturn.workspace.checkpoints.store import Store

        with self._busy:
            try:
                self._store = self._store or Store(self._folder)
                return work(self._store)
            except OSError as error:
                where = f" ({error.filename})" if error.filename else ""
                raise StorageError(f"Checkpoints are off: {error.strerror}{where}. Undo leaves files alone.") from None
