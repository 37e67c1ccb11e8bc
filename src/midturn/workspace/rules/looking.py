"""The short list of commands that plan mode runs where there is no sandbox to keep them from writing."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

from midturn.tools.processes.supervisor import find_program
from midturn.tools.sandbox.memo import Memo
from midturn.tools.sandbox.repositories import GIT_SECONDS, Repositories
from midturn.workspace.rules import programs
from midturn.workspace.rules.command_lines import Command, parse
from midturn.workspace.rules.shell_scope import Scope
from midturn.workspace.rules.shell_words import Word

_PROGRAMS = ("ls", "cat", "head", "tail", "wc", "echo")
_GIT = ("log", "diff", "show", "status", "blame", "ls-files", "rev-parse", "shortlog")
_BRANCH_OPTIONS = re.compile(r"-[arv]+|--(all|list|show-current)")
# Options that write, run another program, or name a file that may be outside. git takes any start of a long one.
_RISKY_OPTION = re.compile(r"--(ou|ext|textc|no-index|he|show-sig|rem(erge|$)|files0|(exclude-)?fr)|-O|-.*[/~]")

# The settings of a repository by which none of those commands runs a program or reads elsewhere.
_HARMLESS = re.compile(
    r"(alias|branch|color|commit|credential|fetch|gc|gui|http|init|lfs|maintenance|pull|push|rebase|rerere|submodule"
    r"|tag|url|user)\..+|remote\..+\.(url|pushurl|fetch|tagopt|gh-resolved)|extensions\.(?!partial)\w+"
    r"|core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf|eol"
    r"|editor|hookspath|quotepath|sparsecheckout(cone)?|untrackedcache|worktree)"
)


def only_looks(text: str, folder: Path) -> bool:
    """Whether the line changes nothing, and reads nothing outside the folder. Blocks."""
    line = parse(text, folder)
    if not (line.plain and line.legible and line.commands):
        return False
    if not all(file.access == "read" and file.sure and _is_inside(file.path, folder) for file in line.redirections):
        return False
    return all(_looks(command.plainly or command, folder) for command in line.commands)


def _looks(command: Command, folder: Path) -> bool:
    words = command.words
    if not words or not all(_is_inside(place, folder) for place in command.folders):
        return False
    if programs.is_inert(words):
        return True
    if not all(_is_tame(word, Scope(command.folders), folder) for word in words[1:]):
        return False
    match [word.text if word.known else None for word in words]:
        case ["git", "branch", *options] if all(_BRANCH_OPTIONS.fullmatch(option or "") for option in options):
            return all(map(_git_is_harmless, command.folders))
        case ["git", action, *rest] if action in _GIT and None not in rest:  # a file's name could pass for an option
            return all(map(_git_is_harmless, command.folders))
        case ["grep", *rest]:  # not through folders, where it would follow links and pass over deny rules
            return not any(re.match(r"-[^-]*[rRdf]|--(rec|der|dir|file)", text or "") for text in rest)
        case [name, *_]:
            return name in _PROGRAMS
    return False


def _is_tame(word: Word, scope: Scope, folder: Path) -> bool:
    if any(piece.expands for piece in word.pieces):
        return False
    if word.is_option:
        return word.known and not _RISKY_OPTION.match(word.text)
    return all(_is_inside(path, folder) for path in scope.paths(word))


def _is_inside(path: str, folder: Path) -> bool:
    return os.path.isabs(path) and Path(os.path.realpath(path)).is_relative_to(folder)


def _git_is_harmless(place: str) -> bool:
    """A repository's own config and hooks can make `git status` run anything. The user's own config is theirs."""
    repositories, places = Repositories(place, Memo()), {place}
    try:
        for repository in repositories.find():
            if any(os.path.lexists(f"{hooks}/post-index-change") for hooks in repositories.sources(repository)):
                return False
            places.add(repository.tree or repository.store)
        return all(_HARMLESS.fullmatch(name) for at in places for name in _own_settings(at))
    except (OSError, subprocess.SubprocessError):
        return False


def _own_settings(place: str) -> list[str]:
    listed = subprocess.run(
        [find_program("git") or "git", "config", "--list", "--show-scope", "--name-only", "-z"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        cwd=place,
        timeout=GIT_SECONDS,
        check=True,
    )
    fields = os.fsdecode(listed.stdout).split("\0")
    return [name for scope, name in zip(fields[::2], fields[1::2], strict=False) if scope in ("local", "worktree")]
