"""Completing slash commands and `@path`."""

from __future__ import annotations

import heapq
import os
import re
import subprocess
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from midturn.core.base.threads import in_thread
from midturn.surfaces.slash import table
from midturn.surfaces.slash.console import Choice
from midturn.surfaces.terminal.dialogs import Menu

MOST_FILES = 100_000
MOST_MATCHES = 50
LISTING_SECONDS = 10
"""How long a listing of the folder is used before it is made again."""

_OPEN_WORD = re.compile(r'^/[\w:.-]*\Z|(?<!\S)@(?:"[^"\n]*|[^\s"]*)\Z')


class Completion:
    def __init__(self, changed: Callable[[], None]) -> None:
        self.word = ""
        """The `/` or `@` word that ends at the cursor."""
        self.menu: Menu | None = None
        self.commands = table.built_in("terminal")
        self._changed = changed
        self._files: list[str] = []
        self._listed: tuple[Path, float] | None = None
        self._searching = False

    def follow(self, before_cursor: str) -> bool:
        """Returns whether `find_paths` should run."""
        found = _OPEN_WORD.search(before_cursor, max(len(before_cursor) - 500, 0))
        word, before = found[0] if found else "", self.word
        self.word = word
        if word != before and not (word[:1] == before[:1] == "@"):
            self.menu = self._command_menu(word[1:]) if word.startswith("/") else None
        return word != before and word.startswith("@") and not self._searching

    def lacks_argument(self, line: str) -> bool:
        return any(line.strip() == f"/{each.name}" and table.needs_more(each.takes) for each in self.commands)

    def dismiss(self, before_cursor: str) -> None:
        self.follow(before_cursor)
        self.menu = None

    def chosen(self) -> str | None:
        """What to put in place of the word."""
        if not self.menu:
            return None
        label = self.menu.choices[self.menu.at].label
        if self.word.startswith("/"):
            return f"{label} "
        if label.endswith("/"):
            return f'@"{label}' if " " in label else f"@{label}"
        return f'@"{label}" ' if " " in label else f"@{label} "

    async def find_paths(self, folder: Path) -> None:
        """Search until the menu has caught up with the typing."""
        self._searching, searched = True, None
        try:
            while (word := self.word) != searched and word.startswith("@"):
                paths = await in_thread(self._search, folder, word[1:].removeprefix('"'))
                if word == self.word:
                    self.menu = Menu([Choice(path, path) for path in paths]) if paths else None
                    self._changed()
                searched = word
        finally:
            self._searching = False

    def _command_menu(self, typed: str) -> Menu | None:
        about = {each.name: each.about for each in self.commands}
        if typed:
            about |= {alias: about[name] for alias, name in table.ALIASES.items()}
        names = sorted((name for name in about if name.startswith(typed)), key=lambda name: name != typed)
        return Menu([Choice(name, f"/{name}", about[name]) for name in names]) if names else None

    def _search(self, folder: Path, typed: str) -> list[str]:
        beside = _beside(folder, typed)
        if not typed or typed.startswith(("/", "~", "../")) or typed.endswith("/"):
            return beside
        if not self._listed or self._listed[0] != folder or time.monotonic() > self._listed[1] + LISTING_SECONDS:
            self._files, self._listed = _files_under(folder), (folder, time.monotonic())
        return list(dict.fromkeys([*beside, *_best(self._files, typed.lower())]))


def _beside(folder: Path, typed: str) -> list[str]:
    """What a shell would offer."""
    parent, slash, start = typed.rpartition("/")
    try:
        with os.scandir(folder / os.path.expanduser(parent + slash)) as entries:
            names = [
                entry.name + "/" * entry.is_dir()
                for entry in islice(entries, MOST_FILES)
                if entry.name.startswith(start) and (start or not entry.name.startswith("."))
            ]
    except (OSError, ValueError):
        return []
    return [parent + slash + name for name in sorted(names)[:MOST_MATCHES]]


def _best(files: list[str], typed: str) -> list[str]:
    """Names that start with it, then names and paths that hold it, then paths that hold its letters in order."""
    in_order = re.compile("".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in typed))

    def rank(path: str) -> tuple[bool, bool, bool, int]:
        name = path.lower().rpartition("/")[2]
        return not name.startswith(typed), typed not in name, typed not in path.lower(), len(path)

    return heapq.nsmallest(MOST_MATCHES, (path for path in files if in_order.match(path.lower())), rank)


def _files_under(folder: Path) -> list[str]:
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    try:
        listed = subprocess.run(
            command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, check=True, timeout=5
        )
        return os.fsdecode(listed.stdout).split("\0", MOST_FILES)[:-1]
    except (OSError, subprocess.SubprocessError):
        pass  # not a repository
    files: list[str] = []
    deadline = time.monotonic() + 1
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name not in ("node_modules", "__pycache__")]
        files += (os.path.join(parent, name)[len(str(folder).rstrip("/")) + 1 :] for name in names)
        if len(files) > MOST_FILES or time.monotonic() > deadline:
            break
    return files
