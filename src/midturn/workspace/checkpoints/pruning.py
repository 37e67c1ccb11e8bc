"""Dropping old checkpoints, about once a day. Nobody waits for it, and it is safe to cut off at any point."""

from __future__ import annotations

import contextlib
import shutil
import threading
import time
from pathlib import Path

from midturn.core.base.errors import StorageError
from midturn.workspace.checkpoints.git import Git
from midturn.workspace.checkpoints.snapshot import REFS

KEEP_DAYS = 14
STORE = "checkpoints"
PRUNED = "pruned"
"""A file whose time says when: in a store for its checkpoints, and above all stores for those that are not used."""

_DAY = 24 * 60 * 60


def start_if_due(git: Git) -> None:
    stores = git.store.parents[1]
    for place, work, what in ((git.store, prune, git), (stores, drop_unused, stores)):
        if _age(place / PRUNED) > _DAY:
            (place / PRUNED).touch()
            threading.Thread(target=work, args=(what,), name="midturn-pruning", daemon=True).start()


def prune(git: Git) -> None:
    oldest = (time.time() - KEEP_DAYS * _DAY) * 1e9
    with contextlib.suppress(StorageError, OSError):  # there is another try tomorrow
        refs = git.run("for-each-ref", "--format=%(refname)", REFS).decode().split()
        expired = [ref for ref in refs if int(ref.removeprefix(REFS).partition("-")[0]) < oldest]
        git.run("update-ref", "--stdin", feed=(f"delete {ref}\n".encode() for ref in expired))
        # The hour spares what another session is storing right now.
        git.run("-c", "pack.threads=1", "gc", "--quiet", "--prune=1.hour.ago", timeout=600)


def drop_unused(stores: Path) -> None:
    for store in stores.glob(f"*/{STORE}"):
        if _age(store) > KEEP_DAYS * _DAY:
            with contextlib.suppress(OSError):  # so that nobody finds half a store
                store.rename(store.with_name(f"dropped-{time.time_ns()}"))
    for dropped in stores.glob("*/dropped-*"):
        shutil.rmtree(dropped, ignore_errors=True)


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except FileNotFoundError:
        return float("inf")
