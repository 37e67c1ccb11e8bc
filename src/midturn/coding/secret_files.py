"""Finding the files that hold the user's secrets, so that their values are known before a call can print them."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import anyio

from midturn.base import patterns, secret_values
from midturn.base.secrets import Secret
from midturn.base.text import decode
from midturn.base.threads import in_thread
from midturn.coding.files import read_start
from midturn.coding.tools import git

MAX_FOLDERS = 2_000
"""Of one search, which takes the nearest first."""
HOME_DEPTH = 2
"""Other projects are looked for in ~/NAME and ~/code/NAME."""
MAX_PROJECTS = 100
"""Of the repositories beside this one."""
HEAD_START_SECONDS = 0.2
"""What the program's own start gets before that search."""
MAX_WORDS = 200
MAX_BYTES = 256 << 10

_NAMES = (
    r"\.env(?:[._-][\w.-]+)?|[\w.-]+\.env|\.envrc|\.flaskenv|\.dev\.vars|\.netrc|\.npmrc|\.pypirc|\.pgpass|\.my\.cnf"
    r"|\.git-credentials|\.?(?:credentials|secrets?)(?:\.(?:json|toml|ya?ml|ini|properties))?|[\w.-]+\.tfvars"
    r"|id_(?:rsa|ecdsa|ed25519)|[\w.-]+\.(?:pem|key)"
)
_NAME = patterns.lazy(_NAMES)
_SETTINGS_NAMES = (
    r"[\w.-]{0,50}(?:local|settings|config|secret|credential|database|application|account)[\w.-]{0,50}"
    r"\.(?:json|toml|ya?ml|ini|cfg|conf|properties|py|php|rb|js)"
)
_SETTINGS_NAME = patterns.lazy(_SETTINGS_NAMES)
"""Such a file is taken to hold secrets only if git ignores it."""
_PARTS_OF_NAMES = (
    *("env", ".dev.vars", "rc", ".pgpass", ".cnf", "credential", "secret", ".tfvars", "id_", ".pem", ".key"),
    *("local", "settings", "config", "database", "application", "account"),
)
"""Every name that matches either pattern holds one of these."""
_FOUND_IN = patterns.lazy(rf"^((?:[^\n:]{{0,500}}/)?(?:{_NAMES}|{_SETTINGS_NAMES}))[:-]", re.M)
"""How a search names the file that a line is from."""
_TEMPLATE = patterns.lazy(r"[._-](example|sample|template|dist|defaults)\b")
_IN_HOME = (
    ".aws/credentials",
    ".cargo/credentials.toml",
    ".config/gh/hosts.yml",
    ".docker/config.json",
    ".kube/config",
    ".ssh/id_*",
)
_INSTALLED = {
    "node_modules",
    "site-packages",
    "__pycache__",
    "venv",
    ".venv",
    ".tox",
    ".cache",
    ".git",
    "vendor",
    "target",
}
_ASKS_FIRST = {"Desktop", "Documents", "Downloads", "Library", "Movies", "Music", "Pictures"}
"""macOS asks the user before a program may look into these."""
_WORD = patterns.lazy(r"""[^\s"'`=;|&<>(),:]+""")
_QUOTED = patterns.lazy(r""""([^"\n]+)"|'([^'\n]+)'""")


class _FolderEntries(NamedTuple):
    changed: int
    folders: list[str]
    files: list[str]


class _SecretFile(NamedTuple):
    version: tuple[int, int]
    secrets: list[Secret]


class SecretFiles:
    """The secrets around one folder. Its sessions share this. All but `attach` blocks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._listings: dict[str, _FolderEntries] = {}
        self._files: dict[str, _SecretFile] = {}
        self._in_git: list[Secret] | None = None

    @contextlib.asynccontextmanager
    async def attach(self, session: object) -> AsyncIterator[None]:
        """Make the first search, which is the long one, while the user is still typing."""

        async def search() -> None:
            await anyio.sleep(HEAD_START_SECONDS)
            await in_thread(self.before, "")
            await in_thread(self.after, "")  # for its pattern to be compiled

        async with anyio.create_task_group() as group:
            group.start_soon(search)
            yield
            group.cancel_scope.cancel()

    def before(self, words: str) -> list[Secret]:
        """Return the secrets that something which says `words`, such as a command, is about to reach.

        Those are the ones in the folder, beside it, in the home folder, and in any file or folder that the words name.
        """
        with self._lock:
            paths = [*self._around()] if self._in_git is None else []
            paths += self._search(str(self._folder), depth=0)
            for path in self._named(words):
                paths += self._search(path)
            self._read(paths)
            if self._in_git is None or "git" in words:
                self._in_git = list(secret_values.in_urls("\n".join(git.remote_urls(self._folder))))
            return self._all()

    def after(self, output: str) -> list[Secret]:
        """Return them again, with any that a call has just made, or has found where nobody had looked."""
        with self._lock:
            named = [os.path.join(self._folder, name) for name in _FOUND_IN.findall(output)[:MAX_WORDS]]
            self._read([*self._search(str(self._folder), depth=0), *named])
            return self._all()

    def in_diff(self, diff: str) -> list[Secret]:
        """Return them with those on either side of a diff, in the files that are kept for secrets."""
        found = self.before("")
        for part in re.split(r"(?m)^(?=--- )", diff):
            names = re.findall(r'(?m)^(?:---|\+\+\+) (?:.*/)?(.*?)"?\t?$', part)[:2]
            if any(map(holds_secrets, names)):
                found += secret_values.in_file(re.sub(r"(?m)^[-+ ]", "", part))
        return found

    def _all(self) -> list[Secret]:
        return [*(self._in_git or ()), *(secret for file in self._files.values() for secret in file.secrets)]

    def _around(self) -> Iterator[str]:
        home = os.path.expanduser("~")
        yield from self._search(str(self._folder))
        for project in islice(glob.iglob(os.path.join(glob.escape(str(self._folder.parent)), "*/.git")), MAX_PROJECTS):
            yield from self._list(os.path.dirname(project)).files
        yield from self._search(home, HOME_DEPTH)
        for pattern in _IN_HOME:
            yield from glob.glob(os.path.join(glob.escape(home), pattern))

    def _named(self, words: str) -> Iterator[str]:
        """Yield what exists of the words, taken as paths. A wrong guess costs only a search."""
        words = re.sub(r"\$\{?HOME\}?", "~", words)
        quoted = ("".join(pair) for pair in _QUOTED.findall(words))
        for word in islice(dict.fromkeys([*_WORD.findall(words), *quoted]), MAX_WORDS):
            with contextlib.suppress(ValueError):
                fixed = re.split(r"(?:^|/)[^/]*[*?\[{]", word)[0] or "."
                path = os.path.normpath(os.path.join(self._folder, os.path.expanduser(fixed)))
                if path != "/" and os.path.exists(path):
                    yield path

    def _search(self, start: str, depth: int = MAX_FOLDERS) -> Iterator[str]:
        """Yield the secret files at or under `start`."""
        if not os.path.isdir(start):
            yield from (path for path in (start, os.path.realpath(start)) if _is_candidate(os.path.basename(path)))
            return
        waiting = deque([(start, 0)])
        for _ in range(MAX_FOLDERS):
            if not waiting:
                return
            folder, level = waiting.popleft()
            listing = self._list(folder)
            yield from listing.files
            if level < depth:
                waiting.extend((inner, level + 1) for inner in listing.folders)

    def _list(self, folder: str) -> _FolderEntries:
        try:
            changed = os.stat(folder).st_mtime_ns
            known = self._listings.get(folder)
            if known and known.changed == changed:
                return known
            with os.scandir(folder) as scan:
                entries = list(scan)
            in_project = Path(folder).is_relative_to(self._folder) and folder != os.path.expanduser("~")
            folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
            listing = _FolderEntries(
                changed,
                [entry.path for entry in folders if _may_hold_secrets(entry.name, in_project)],
                _candidates(entries),
            )
        except OSError:
            return _FolderEntries(0, [], [])
        self._listings[folder] = listing
        return listing

    def _read(self, paths: list[str]) -> None:
        """Read the files that are new or have changed. What git tracks here is source code, and no secret."""
        changed: dict[str, tuple[int, int]] = {}
        with_secrets = [name for name, file in self._files.items() if file.secrets]
        for name in dict.fromkeys([*with_secrets, *paths]):
            with contextlib.suppress(OSError, ValueError):
                status = os.stat(name)
                version = (status.st_mtime_ns, status.st_size)
                if name not in self._files or self._files[name].version != version:
                    changed[name] = version
        inside = [Path(path) for path in changed if Path(path).is_relative_to(self._folder)]
        tracked = git.tracked(self._folder, [path for path in inside if holds_secrets(path.name)])
        ignored = git.ignored(self._folder, [path for path in inside if not holds_secrets(path.name)])
        for name, version in changed.items():
            path = Path(name)
            is_secret = path in ignored or (holds_secrets(path.name) and path not in tracked)
            self._files[name] = _SecretFile(version, _secrets_in(path) if is_secret else [])


def holds_secrets(name: str) -> bool:
    """Tell whether a file of that name is one that people keep secrets in."""
    return bool(_NAME.fullmatch(name)) and not _TEMPLATE.search(name)


def _candidates(entries: list[os.DirEntry[str]]) -> list[str]:
    """Return the paths of the files that may hold secrets. One quick look at all the names rules most folders out."""
    names = "/".join(entry.name for entry in entries)
    if not any(part in names for part in _PARTS_OF_NAMES):
        return []
    return [entry.path for entry in entries if _is_candidate(entry.name) and not entry.is_dir()]


def _is_candidate(name: str) -> bool:
    return holds_secrets(name) or bool(_SETTINGS_NAME.fullmatch(name))


def _may_hold_secrets(folder: str, in_project: bool) -> bool:
    asks = sys.platform == "darwin" and folder in _ASKS_FIRST
    hidden = folder.startswith(".") and not in_project
    return not (hidden or folder in _INSTALLED or asks)


def _secrets_in(path: Path) -> list[Secret]:
    try:
        text = decode(read_start(path, MAX_BYTES)).text
    except (OSError, ValueError):
        return []
    if path.name == ".pgpass":
        text = re.sub(r"(?m)^(?:[^:\n]*:){3}([^:\n]*):(.*)", r"\1:password=\2", text)
    return list(secret_values.in_file(text) if holds_secrets(path.name) else secret_values.in_settings(text))
