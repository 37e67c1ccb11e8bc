"""Listing the stored sessions, from the first lines of their journals. This blocks."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from midturn.core.base.errors import SetupError
from midturn.core.base.secrets import storable
from midturn.core.journal import codec
from midturn.core.journal.store import FileStore
from midturn.core.types.events import Created, Delivered, Queued

_FIRST_LINES = 200


class Listing(Struct, frozen=True, kw_only=True):
    id: str
    folder: str
    parent: str | None
    title: str
    """The start of the first message. An empty session has none."""
    updated: float
    live: bool


def listings(store: FileStore, folder: Path | None = None, *, subagents: bool = False) -> Iterator[Listing]:
    """Latest first, read only as far as they are consumed. Empty sessions are left out unless they are live."""
    dated = [(updated, path) for path in store.folder.glob("*.jsonl") if (updated := _updated(path))]
    for updated, path in sorted(dated, reverse=True):
        try:
            header, title = _read_start(path)
        except OSError:
            continue
        if header and ((folder and header.folder != storable(str(folder))) or (header.parent and not subagents)):
            continue
        live = store.is_live(path.stem)
        if (title or live) and (header or not folder):
            where, parent = (header.folder, header.parent) if header else ("", None)
            yield Listing(id=path.stem, folder=where, parent=parent, title=title, updated=updated, live=live)


def folder_of(store: FileStore, id: str) -> Path | None:
    """Where a session was started, if it exists and its journal still says."""
    try:
        header = _read_start(store.journal(id))[0]
    except OSError:
        return None
    return Path(header.folder) if header else None


def _updated(path: Path) -> float | None:
    try:
        return path.stat().st_mtime
    except OSError:
        return None


def _read_start(path: Path) -> tuple[Created | None, str]:
    header = None
    with path.open("rb") as file:
        for line in itertools.islice(file, _FIRST_LINES):
            try:
                records = codec.decode(line)[0]
            except SetupError:
                return codec.header_of_any_format(line), "(written by a newer midturn)"
            for record in records:
                if isinstance(record, Created):
                    header = record
                elif isinstance(record, Queued | Delivered):
                    for message in [record.message] if isinstance(record, Queued) else record.messages:
                        if not message.quiet:
                            return header, " ".join(message.text[:400].split())[:100]
    return header, ""
