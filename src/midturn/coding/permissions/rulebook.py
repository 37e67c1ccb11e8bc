"""The rules in force in a folder. All of this blocks."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from midturn.base.errors import SetupError
from midturn.base.projects import project_of
from midturn.coding import config_files
from midturn.coding.files import state_folder
from midturn.coding.rules.rule import ACCESS, Rule
from midturn.coding.settings import Settings, load
from midturn.coding.tools import checkouts
from midturn.coding.worktrees import record

if TYPE_CHECKING:
    from midturn.coding.tools.sandbox.denials import PathRules

Warn = Callable[[str], None]

_in_use: weakref.WeakSet[Rulebook] = weakref.WeakSet()


def remembered_file(folder: Path) -> Path:
    """Return the file with the user's "always" answers for a folder, a rule a line."""
    return state_folder(folder) / "always-allowed.txt"


def remembered(folder: Path, warn: Warn = lambda _: None) -> Iterator[Rule]:
    path = remembered_file(folder)
    try:
        for number, line in enumerate(config_files.read_text(path).splitlines(), 1):
            try:
                if line.strip():
                    yield Rule.parse(line.strip())
            except ValueError as error:
                warn(f"Line {number} of {path} is not a rule: {error}.")
    except SetupError as error:
        warn(str(error))


def _programs(settings: Settings, folder: Path) -> Iterator[str]:
    yield from (re.sub(r":\w+$", "", entry) for entry in settings.tools.modules if os.path.isabs(entry))
    for hook in settings.hooks:
        from midturn.coding.permissions import hook_scripts

        yield from hook_scripts.run_by(hook, folder)  # promise: B4


class Rulebook:
    """One session's allow, ask and deny rules, in the forms that the policy, the tools and the sandbox need."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.folder = folder
        self.programs = list(_programs(settings, folder))
        """The files of the user's own tools and hooks. They run outside the sandbox, so auto mode leaves them alone."""
        self._unsaved: list[Rule] = []
        self._take(settings)
        _in_use.add(self)

    @staticmethod
    def renew_all() -> None:
        """Have this process's open sessions read the config's rules again."""
        for book in list(_in_use):
            with contextlib.suppress(SetupError):
                book._take(load(book.folder))

    def _take(self, settings: Settings) -> None:
        self._sandbox = settings.sandbox
        self._allow = [Rule.parse(rule) for rule in settings.approvals.allow]
        self.ask = self.with_copies(map(Rule.parse, settings.approvals.ask))
        self.deny = self.with_copies(map(Rule.parse, settings.approvals.deny))

    def with_copies(self, rules: Iterable[Rule]) -> list[Rule]:
        """Add the rules that make one about a path of the user's checkout hold in each of its worktrees too."""
        found = list(rules)
        about_paths = [rule for rule in found if rule.pattern and rule.name in ("read", "write", *ACCESS)]
        project = project_of(self.folder)
        if not about_paths or not (checkout := checkouts.find(project)):
            return found
        top = glob.escape(f"{checkout.top}/")
        any_worktree = glob.escape(str(record.home_of(checkout.top))) + "/*/"
        for rule in about_paths:
            if (pattern := rule.glob(project)).startswith(top):
                found.append(replace(rule, pattern=any_worktree + pattern.removeprefix(top)))
                if project != self.folder:
                    found.append(replace(rule, pattern=pattern))
        return found

    def allow(self, warn: Warn = lambda _: None) -> list[Rule]:
        """List the allow rules. The answers are read each time, so that other sessions' and any edits count at once."""
        return [*self._allow, *self._unsaved, *remembered(self.folder, warn)]

    def remember(self, rules: list[str]) -> None:
        """Allow these from now on. If this raises `OSError`, they hold until exit."""
        path = remembered_file(self.folder)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.seek(max(file.tell() - 1, 0))
                gap = "" if file.read() in (b"", b"\n") else "\n"
                file.write((gap + "".join(f"{rule}\n" for rule in rules)).encode())
        except OSError:
            self._unsaved += map(Rule.parse, rules)
            raise

    def unreadable(self, tool: str = "bash") -> Iterable[str]:
        """List what the deny rules keep the tool from reading, as absolute glob patterns."""
        return [rule.glob(self.folder) for rule in self.deny if rule.pattern and rule.is_about(tool, "read")]

    def for_sandbox(self) -> PathRules:
        """Return the paths that the sandbox keeps a command from, by the deny rules and its own settings."""
        from midturn.coding.tools.sandbox.denials import PathRules

        def globs(patterns: Iterable[str]) -> list[str]:
            rules = self.with_copies(Rule(pattern, "read", pattern) for pattern in patterns)
            return [rule.glob(self.folder) for rule in rules]

        unwritable = [rule.glob(self.folder) for rule in self.deny if rule.pattern and rule.is_about("bash", "write")]
        own = self._sandbox
        return PathRules(
            unreadable=[*self.unreadable(), *globs(own.deny_read)],
            unwritable=[*unwritable, *globs(own.deny_write)],
            readable=globs(own.allow_read),
        )

    def hides(self, path: Path, mentioned: bool) -> bool:
        """Whether guidance may not read it. What it has `mentioned` is also kept back by any rule on reading."""
        rules = [*self.deny, *self.ask] if mentioned else [rule for rule in self.deny if rule.pattern]
        return any(r.covers_tool("read_file") or r.covers_path("read_file", "read", path, self.folder) for r in rules)

    def denies_reading(self, path: Path) -> bool:
        """Whether a deny rule names that path."""
        return self.hides(path, mentioned=False)

    @property
    def limits_reading(self) -> bool:
        """Whether any deny or ask rule is about reading files."""
        rules = (*self.deny, *self.ask)
        return any(rule.covers_tool("read_file") or rule.is_about("read_file", "read") for rule in rules)

    def judge_host(self, host: str) -> Literal["allow", "ask", "deny"] | None:
        """Return what the rules say of a sandboxed command's host, or None if none covers it."""
        names = (host, host.partition(":")[0]) if host.count(":") == 1 else (host,)  # `*` forbids a port too
        if any(rule.covers_host("bash", name) for rule in self.deny for name in names):
            return "deny"
        if any(rule.covers_host("bash", name) for rule in self.ask for name in names):
            return "ask"
        return "allow" if any(rule.covers_host("bash", host) for rule in self.allow()) else None

    def remember_host(self, host: str) -> None:
        self.remember([f"host({host})"])
