"""Where git finds the hooks and settings by which it runs programs. All of this blocks."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from midturn.tools.processes.supervisor import find_program
from midturn.tools.sandbox.memo import Memo

GIT_SECONDS = 10

# `commondir` sends git to another folder for all the rest.
_PARTS = ("config", "config.worktree", "hooks", "commondir", "gitdir")

# What `git init`, `git clone` and everyday set-up write, and what names no program.
_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol"
    r"|sparsecheckout(cone)?)|user\.(name|email)|extensions\.\w+|init\.defaultbranch|pull\.(rebase|ff)|push\.default"
    r"|(commit|tag)\.gpgsign|gc\.auto|lfs\.repositoryformatversion|submodule\.active|submodule\..+\.(url|active)"
    r"|remote\..+\.(url|pushurl|fetch|tagopt|mirror|promisor|partialclonefilter)|branch\..+\.(remote|merge|rebase)"
)


class Repository(NamedTuple):
    store: str
    """The real path of its git folder."""
    tree: str | None = None
    """The folder whose `.git` is that, or leads there."""


class Setting(NamedTuple):
    file: str
    name: str
    value: str


class Repositories:
    """The one that a folder is in, those directly in it, and their submodules and worktrees."""

    def __init__(self, folder: str, memo: Memo) -> None:
        self._folder, self._memo = folder, memo
        self._top = top_of(folder)
        self._git = find_program("git")

    def find(self) -> Iterator[Repository]:
        """Each is given before git is run in it, so that the caller can make it harmless first."""
        waiting = [*self._at(self._folder), *self._at(self._top or self._folder)]
        for child in self._memo.entries(self._folder, folders=True):
            waiting += [Repository(store, child)] if (store := store_of(child)) else []
        seen = set()
        for repository in waiting:
            if repository not in seen:
                seen.add(repository)
                if common := _pointer(repository.store, "commondir"):
                    yield Repository(common)
                    waiting.append(Repository(common))
                yield repository
                waiting += self._within(repository)

    def _at(self, tree: str) -> Iterator[Repository]:
        if store := store_of(tree):
            yield Repository(store, tree)
        if _is_store(tree):  # which git turns to if `.git` is missing or damaged
            yield Repository(tree)

    def _within(self, repository: Repository) -> Iterator[Repository]:
        store, tree = repository
        inner = [*self._memo.entries(f"{store}/worktrees", folders=True), f"{store}/modules"]
        for folder in inner:
            if _is_store(folder):
                yield Repository(folder)
                if link := _pointer(folder, "gitdir"):
                    yield from self._at(os.path.dirname(link))
            else:  # a submodule's name may have slashes
                inner += self._memo.entries(folder, folders=True)
        if tree:
            for path in self._memo.get(repository, lambda: self._submodules(store, tree), lambda _: [f"{store}/index"]):
                yield from self._at(path)

    def _submodules(self, store: str, tree: str) -> list[str]:
        """By the index, since `git status` runs git in each of these, whatever .gitmodules says."""
        listed = self._run("--git-dir", store, "--work-tree", tree, "ls-files", "--stage", "-z", cwd=tree)
        return [os.path.join(tree, path) for path in re.findall(r"\x00160000 [^\t]*\t([^\0]*)", "\0" + listed)]

    def sources(self, repository: Repository) -> list[str]:
        """Every path from which git would take its hooks or settings, be there anything or not."""
        store, tree = repository
        own = [f"{store}/{part}" for part in _PARTS]
        configs = [*own[:2], os.path.expanduser("~/.gitconfig")]
        files, hooks = self._memo.get(("named", repository), lambda: self._named(repository), lambda n: configs + n[0])
        link = [f"{tree}/.git"] if tree and f"{tree}/.git" != store else []
        return [*own, *link, *files, *hooks]

    def _named(self, repository: Repository) -> tuple[list[str], list[str]]:
        """The config files in force or included, and the folders of hooks that those name."""
        files, hooks = [], []
        for file, name, value in self._settings("--git-dir", repository.store, "config"):
            files.append(file)
            if re.fullmatch(r"include(if\..*)?\.path", name):
                files.append(os.path.join(os.path.dirname(file), os.path.expanduser(value)))
            elif name == "core.hookspath" and value:
                hooks.append(os.path.join(repository.tree or repository.store, os.path.expanduser(value)))
        return list(dict.fromkeys(files)), hooks

    def armed(self, store: str) -> dict[str, str | None]:
        """Its hooks, and its config files that may name a program, each with the harmless rest of its text."""
        found: dict[str, str | None] = {}
        hooks = f"{store}/hooks"
        if os.path.islink(hooks) or (os.path.exists(hooks) and not os.access(hooks, os.R_OK)):  # git need not list it
            found[hooks] = None
        else:
            found |= {hook: None for hook in self._memo.entries(hooks) if "." not in os.path.basename(hook)}
        for file in (f"{store}/config", f"{store}/config.worktree"):
            if os.path.islink(file):
                found[file] = None
            elif os.path.isfile(file) and (rest := self._harmless_rest(file)) is not None:
                found[file] = rest
        return found

    def _harmless_rest(self, file: str) -> str | None:
        settings = self._memo.get(file, lambda: self._settings("config", "--file", file), lambda _: [file])
        kept = [setting for setting in settings if self._is_harmless(setting)]
        return None if kept == settings else "".join(map(_written, kept))

    def _is_harmless(self, setting: Setting) -> bool:
        if setting.name == "core.worktree":  # a submodule has it
            tree = os.path.realpath(os.path.join(os.path.dirname(setting.file), setting.value))
            return store_of(tree) == os.path.dirname(setting.file)
        return bool(_HARMLESS.fullmatch(setting.name))

    def _settings(self, *arguments: str) -> list[Setting]:
        fields = self._run(*arguments, "--list", "--show-origin", "-z").split("\0")
        pairs = zip(fields[::2], (entry.partition("\n") for entry in fields[1::2]), strict=False)
        return [
            Setting(origin.removeprefix("file:"), name, value if has_value else "true")
            for origin, (name, has_value, value) in pairs
            if origin.startswith("file:")
        ]

    def _run(self, *arguments: str, cwd: str = "/") -> str:
        if not self._git or not os.path.isdir(cwd):
            return ""
        inherited = {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ}
        done = subprocess.run(
            [self._git, "-c", "core.fsmonitor=false", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=cwd,
            env=inherited | {"GIT_ALLOW_PROTOCOL": ""},  # or a partial clone might fetch
            timeout=GIT_SECONDS,
            start_new_session=True,
        )
        return os.fsdecode(done.stdout)


def top_of(folder: str) -> str | None:
    """The top of the working tree that a folder is in. A repository of the whole home folder does not count."""
    home = os.path.realpath(os.path.expanduser("~"))
    while folder != "/" and not f"{home}/".startswith(f"{folder}/"):
        if store_of(folder):
            return folder
        folder = os.path.dirname(folder)
    return None


def store_of(tree: str) -> str | None:
    if not os.access(link := f"{tree}/.git", os.F_OK):
        return None
    return os.path.realpath(link) if os.path.isdir(link) else _pointer(tree, ".git", "gitdir: ")


def stores_for_commits(folder: str) -> list[str]:
    """What a commit writes to, which is outside the folder if that is a worktree, a submodule or part of a tree."""
    if not (top := top_of(folder)) or not (store := store_of(top)):
        return []
    if store == f"{top}/.git":
        return [store]
    # A command could have written this `.git`, so it counts only if the other end points back.
    if _pointer(store, "gitdir") == f"{top}/.git" and not f"{store}/".startswith(f"{folder}/"):
        return [store, _pointer(store, "commondir") or store]
    tree = re.search(r"^\s*worktree = (.+)$", _text(f"{store}/config"), re.M)
    return [store] if tree and os.path.realpath(os.path.join(store, tree[1])) == top else []


def _is_store(folder: str) -> bool:
    return os.access(f"{folder}/HEAD", os.F_OK, follow_symlinks=False) and any(
        os.path.exists(f"{folder}/{part}") for part in ("objects", "commondir")
    )


def _pointer(folder: str, name: str, prefix: str = "") -> str | None:
    """Where one of git's files that hold a path leads."""
    text = _text(f"{folder}/{name}").partition("\0")[0].rstrip("\r\n")
    return os.path.realpath(os.path.join(folder, text[len(prefix) :])) if text and text.startswith(prefix) else None


def _text(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(1 << 20))
    except OSError:
        return ""


def _written(setting: Setting) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    section, *middle, name = setting.name.split(".")
    heading = f"{section} {quoted('.'.join(middle))}" if middle else section
    return f"[{heading}]\n\t{name} = {quoted(setting.value)}\n"
