"""Finding the programs that midturn starts by itself, such as git, so that no checkout can supply one.

A search path may lead into a checkout by a relative entry, as `./bin` does, or by an absolute one, as the `bin` of an
active virtual environment does. Both are passed over.
"""

from __future__ import annotations

import contextlib
import functools
import os
from pathlib import Path

from midturn.coding.tools import checkouts


def find_program(name: str, folder: Path | None = None) -> str | None:
    """Look a program up in PATH, outside the checkouts of `folder` and of the current folder. Answers are kept."""
    return _find_program(name, os.environ.get("PATH", os.defpath), _projects(folder))


def outside_checkouts(search_path: str, folder: Path | None = None) -> str:
    """Return a search path without the entries that `find_program` passes over. This blocks."""
    return os.pathsep.join(_safe_entries(search_path, _projects(folder)))


def checkout_supplies(name: str, folder: Path, cwd: str) -> bool:
    """Whether a shell in `cwd` would run a program of that name which `find_program` passes over. This blocks."""
    entries = os.get_exec_path()
    safe = _safe_entries(os.pathsep.join(entries), _projects(folder))
    for entry in entries:
        if _is_program(os.path.join(cwd, entry, name)):
            return entry not in safe
    return False


@functools.lru_cache(256)
def _find_program(name: str, search_path: str, projects: tuple[str, ...]) -> str | None:
    candidates = (os.path.join(entry, name) for entry in _safe_entries(search_path, projects))
    return next(filter(_is_program, candidates), None)


def _projects(folder: Path | None) -> tuple[str, ...]:
    """Return the session's folder and the current one, where the shell was that gave midturn its PATH."""
    folders = [str(folder)] if folder else []
    with contextlib.suppress(OSError):  # it may have been deleted
        folders.append(os.getcwd())
    return tuple(folders)


def _safe_entries(search_path: str, projects: tuple[str, ...]) -> list[str]:
    """List the entries that are the system's own, or are absolute and outside the projects and their checkouts."""
    tops = []
    for project in projects:
        real = Path(os.path.realpath(project))
        tops += [real, *(checkout.top for checkout in checkouts.around(real))]
    prefixes = tuple(os.path.join(top, "") for top in set(tops) if not checkouts.holds_home(top))
    system = os.defpath.split(os.pathsep)
    entries = filter(os.path.isabs, search_path.split(os.pathsep))
    return [entry for entry in entries if entry in system or not _leads_through(entry, prefixes)]


def _leads_through(entry: str, tops: tuple[str, ...]) -> bool:
    """Whether any folder on the way is in a checkout, whose `bin` could be a link to anywhere."""
    real = "/"
    for name in entry.split("/"):
        real = os.path.normpath(os.path.join(real, name))
        if os.path.islink(real):
            real = os.path.realpath(real)
        if os.path.join(real, "").startswith(tops):
            return True
    return False


def _is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)
