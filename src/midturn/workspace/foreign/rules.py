"""Claude Code's `permissions` and Codex's `prefix_rule`, as `[approvals]`."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any

from midturn.workspace.foreign import names
from midturn.workspace.foreign.notes import Check, Notes, Table, read

VERDICTS = ("deny", "ask", "allow")
MAX_ALTERNATIVES = 200

_ACCESS = {"Read": "read", "Grep": "grep", "Glob": "glob", "Edit": "write", "Write": "write"}
_ACCESS |= {"MultiEdit": "write", "NotebookEdit": "write"}
_DECISIONS = {"forbidden": "deny", "prompt": "ask", "allow": "allow"}

_Entry = tuple[str, str, Callable[[], list[str]]]
"""A verdict, the rule as it was written, and what translates it or raises `ValueError`."""


def of_claude(path: Path, settings: Table, top: str | None, check: Check, notes: Notes) -> Table:
    """`top` is the way from the folder to the project that the file is in. The user's own file has none."""
    permissions = settings.get("permissions") or {}
    if not isinstance(permissions, dict):
        notes.warn(path, "none of its rules apply, since `permissions` is not an object.")
        return {}
    unused = [key for key in settings if key not in ("permissions", "$schema", "disabledMcpjsonServers")]
    if unused := unused + [f"permissions.{key}" for key in permissions if key not in VERDICTS]:
        notes.leave(path, ", ".join(unused))
    if isinstance(hooks := settings.get("hooks"), dict) and hooks.get("PreToolUse"):
        notes.warn(path, "its PreToolUse hooks do not guard midturn's calls. See [[hooks]] in the manual.")
    entries: list[_Entry] = []
    for verdict in VERDICTS:
        listed = permissions.get(verdict) or []
        for rule in listed if isinstance(listed, list) else [listed]:
            entries.append((verdict, str(rule), partial(_claude_rule, rule, verdict == "allow", top, path.parent)))
    return _approvals(path, entries, check, notes)


def of_codex(path: Path, check: Check, notes: Notes) -> Table:
    """The file is Starlark. Plain calls of `prefix_rule` read as Python, and nothing in it is run."""
    import ast

    module = read(path, ast.parse, notes, "none of its rules apply")
    entries: list[_Entry] = []
    for statement in module.body if module else ():
        try:
            call = statement.value
            if call.func.id != "prefix_rule" or call.args:
                raise ValueError
            given = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
            verdict, pattern = _DECISIONS[given.get("decision", "allow")], given["pattern"]
            entries.append((verdict, f"on line {statement.lineno}", partial(_codex_rule, pattern)))
        except (AttributeError, KeyError, TypeError, ValueError):
            notes.warn(path, f"line {statement.lineno} is left out, since it is not a plain prefix_rule.")
    return _approvals(path, entries, check, notes)


def _approvals(path: Path, entries: list[_Entry], check: Check, notes: Notes) -> Table:
    approvals: dict[str, dict[str, None]] = {}
    counts: Counter[str] = Counter()
    for verdict, written, translate in entries:
        try:
            rules = translate()
            if not all(rule.replace("\n", "").isprintable() for rule in rules):
                raise ValueError("it has a character that cannot be seen")
            if fault := check({"approvals": {verdict: rules}}):
                raise ValueError(fault.partition(": ")[2].removesuffix("."))
        except ValueError as error:
            say = notes.leave if verdict == "allow" else notes.warn
            say(path, f"the {verdict} rule {written[:80]} does not apply: {error}.")
            continue
        if rules:
            approvals.setdefault(verdict, {}).update(dict.fromkeys(rules))
            counts[verdict] += 1
        else:
            notes.leave(path, f"the {verdict} rule {written[:80]}, which is about no tool of midturn's")
    if not approvals:
        return {}
    notes.take(path, "rules: " + ", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return {"approvals": {verdict: list(rules) for verdict, rules in approvals.items()}}


def _claude_rule(rule: object, allows: bool, top: str | None, beside: Path) -> list[str]:
    if not isinstance(rule, str) or not (parts := re.fullmatch(r"([\w*.-]+) *(?:\((.*)\))?", rule.strip(), re.S)):
        raise ValueError("a rule is text of the form Tool or Tool(pattern)")
    tool, pattern = parts[1], re.sub(r"\\([()\\])", r"\1", parts[2] or "").strip()
    if tool.islower() and names.tools(tool.capitalize()):
        raise ValueError(f"the tool's name is {tool.capitalize()}")
    if tool in _ACCESS and (pattern or allows):  # a bare allow rule is kept to the folder
        return [f"{_ACCESS[tool]}({_path(pattern, top, beside) if pattern else './**'})"]
    if tool == "Bash":
        return ["bash"] if pattern in ("", "*", ":*") else [f"bash({words})" for words in _commands(pattern)]
    if tool == "*" and not allows:
        return ["*"]
    if pattern in ("", "*"):
        return [_ACCESS[tool]] if tool in ("Read", "Edit") else names.tools(tool)
    if tool == "WebFetch" and pattern.startswith("domain:"):
        return [f"web_fetch({pattern.removeprefix('domain:')})"]
    if names.tools(tool):
        raise ValueError("midturn has no rule of that form")
    return []


def _path(pattern: str, top: str | None, beside: Path) -> str:
    """There, `//` starts an absolute path, and `/` one from the project, or from the user's settings."""
    if pattern.startswith("!"):
        raise ValueError("a rule cannot make an exception to another")
    if pattern.startswith("//"):
        return pattern[1:]
    if pattern.startswith("/"):
        return (top or glob.escape(str(beside))) + pattern
    if top in (None, ".") or pattern.startswith("~") or "/" not in pattern.rstrip("/"):
        return pattern
    return os.path.normpath(f"{top}/{pattern}")


def _commands(pattern: str) -> Iterator[str]:
    """There, a star stands for any text. Here it stays in its word, unless it is a word."""
    pattern = re.sub(r"\?|\[", r"[\g<0>]", re.sub(r" *:\*$", " *", pattern))
    for inner in dict.fromkeys((pattern, re.sub(r"(?<=[^\s*'\"])\*(?=[^\s*'\"])", "* *", pattern))):
        spread = re.sub(r"(?<=[^\s*])\*+(?=\s|$)", "* *", re.sub(r"(?:^|(?<=\s))\*+(?=[^\s*])", "* *", inner))
        yield inner if "'" in inner or '"' in inner else re.sub(r"(?<!\S)\*(?: \*)+(?!\S)", "*", spread)


def _codex_rule(pattern: Any) -> list[str]:
    choices = [[word] if isinstance(word, str) else word for word in pattern] if isinstance(pattern, list) else []
    if not choices or not all(isinstance(some, list) and all(isinstance(w, str) for w in some) for some in choices):
        raise ValueError("its pattern must be a list of words, or of lists of words")
    if len(commands := list(islice(product(*choices), MAX_ALTERNATIVES + 1))) > MAX_ALTERNATIVES:
        raise ValueError(f"it has more than {MAX_ALTERNATIVES} alternatives")
    return [f"bash({shlex.join(map(glob.escape, words))} *)" for words in commands]
