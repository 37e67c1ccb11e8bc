"""Which calls run freely, which are denied, and which the user is asked about. Plan mode is the core's."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from midturn.core.base.errors import SetupError
from midturn.core.base.threads import in_thread, in_thread_to_the_end
from midturn.core.journal.notes import REFUSED
from midturn.core.types.hooks import Hooks
from midturn.core.types.tool import Preview, ToolContext
from midturn.workspace import rules
from midturn.workspace.config_files import read_text
from midturn.workspace.files import state_folder
from midturn.workspace.rules import ACCESS, Rule
from midturn.workspace.schema import Settings

UNATTENDED = "this call needs approval, and nobody is there to give it. Say what you would have done."
UNCLEAR = "a deny rule may cover this command line. Write it plainly, with its programs and files spelled out."


def approval_hooks(
    settings: Settings, folder: Path, *, yes: bool, readable: Callable[[], Iterable[Path]] = tuple
) -> Hooks:
    """`readable` gives the folders besides `folder` that may be read without asking."""
    if yes and not settings.approvals.deny:
        return Hooks()
    allow, deny = ([Rule.parse(rule) for rule in listed] for listed in msgspec.structs.astuple(settings.approvals))
    return Hooks(before_call=_Policy(folder, allow, deny, yes, readable).before_call)


def remembered_file(folder: Path) -> Path:
    """The user's "always" answers for a folder, a rule a line."""
    return state_folder(folder) / "always-allowed.txt"


class _Need(NamedTuple):
    """One thing in a call that is not simply allowed."""

    denied_by: Rule | None = None
    unclear: bool = False
    """Whether a deny rule may cover it, depending on what the shell makes of it."""
    rule: str | None = None
    """What would allow it from now on."""


@dataclass
class _Policy:
    folder: Path
    allow: list[Rule]
    deny: list[Rule]
    yes: bool
    readable: Callable[[], Iterable[Path]]

    async def before_call(self, context: ToolContext) -> str | None:
        needs = await in_thread(self._needs, context)
        if rule := next((need.denied_by for need in needs if need.denied_by), None):
            return f"the user's rule {rule.text} forbids this. Do not try another way to the same end."
        if self.yes or not needs:
            return UNCLEAR if any(need.unclear for need in needs) else None

        tool = context.tool
        preview = await tool.preview(context) if tool.preview else _preview(context.arguments)
        offer = _offer(needs)
        answer = await context.approve(preview.detail, format=preview.format, rule=", ".join(offer) or None)
        if answer == "always":
            try:
                await in_thread_to_the_end(self._remember, offer)
            except OSError as error:
                self.allow += map(Rule.parse, offer)
                context.warn(f"Cannot write {error.filename}: {error.strerror}. The rule holds until exit.")
        if answer != "no":
            return None
        if context.attended:
            return REFUSED
        context.warn("A call was denied, since nobody could be asked. Use --yes, or add an allow rule.")
        return UNATTENDED

    def _needs(self, context: ToolContext) -> list[_Need]:
        name, tool = context.name, context.tool
        if rule := next((rule for rule in self.deny if rule.covers_tool(name)), None):
            return [_Need(rule)]
        allow = self.allow if self.yes else [*self.allow, *self._remembered(context)]
        if name == "bash":
            needs = list(self._of_line(context.arguments["command"], allow))
        elif name in ACCESS:
            free = [self.folder, *context.outputs, *self.readable()]
            needs = list(self._of_path(name, ACCESS[name], context.arguments.get("path") or ".", allow, free))
        else:
            needs = [] if tool.read_only else [_Need(rule=name)]
        if any(rule.covers_tool(name) for rule in allow):
            return [need for need in needs if need.denied_by or need.unclear]
        return needs

    def _of_path(self, tool: str, access: str, given: str, allow: list[Rule], free: list[Path]) -> Iterator[_Need]:
        """It is allowed by where it really leads, and denied by that or by its own name."""
        named = self.folder / os.path.expanduser(given.replace("\0", ""))
        real = Path(os.path.realpath(named))
        for path in (Path(os.path.normpath(named)), real):
            yield from (_Need(rule) for rule in self.deny if rule.covers_path(tool, access, path, self.folder))
        if access == "read" and any(real.is_relative_to(os.path.realpath(place)) for place in free):
            return
        if not any(rule.covers_path(tool, access, real, self.folder) for rule in allow):
            yield _Need(rule=rules.for_path(access, real, self.folder))

    def _of_line(self, text: str, allow: list[Rule]) -> Iterator[_Need]:
        from midturn.workspace.command_lines import parse

        line = parse(text)
        if not line.legible or not line.plain:
            yield _Need(unclear=not line.legible and any(rule.name == "bash" for rule in self.deny))
        for command in (*line.commands, *line.programs):
            yield from (_Need(rule) for rule in self.deny if rule.covers_command(command))
        if any(rule.covers_command(program, perhaps=True) for program in line.programs for rule in self.deny):
            yield _Need(unclear=True)
        for command in line.commands:
            if not any(rule.covers_command(command) for rule in allow):
                yield _Need(rule=rules.for_command(command))
        for access, files in (("read", line.reads), ("write", line.writes)):
            for file in files:
                needs = self._of_path("bash", access, file.text, allow, [self.folder])
                yield from needs if file.known else [_Need(), *(need for need in needs if need.denied_by)]

    def _remembered(self, context: ToolContext) -> Iterator[Rule]:
        """Read for each call, so that other sessions' answers and the user's edits count at once."""
        path = remembered_file(self.folder)
        try:
            for number, line in enumerate(read_text(path).splitlines(), 1):
                try:
                    yield from [Rule.parse(line)] if line.strip() else []
                except ValueError as error:
                    context.warn(f"Line {number} of {path} is not a rule: {error}.")
        except SetupError as error:
            context.warn(str(error))

    def _remember(self, offer: list[str]) -> None:
        path = remembered_file(self.folder)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.seek(max(file.tell() - 1, 0))
            gap = "" if file.read() in (b"", b"\n") else "\n"
            file.write((gap + "".join(f"{rule}\n" for rule in offer)).encode())


def _offer(needs: list[_Need]) -> list[str]:
    """The rules that "always" would add. None, unless they would let this very call through."""
    offer = list(dict.fromkeys(need.rule or "" for need in needs))
    try:
        return [Rule.parse(rule).text for rule in offer] if all(rule.isprintable() for rule in offer) else []
    except ValueError:
        return []


def _preview(arguments: dict[str, Any]) -> Preview:
    return Preview(msgspec.json.format(msgspec.json.encode(arguments, enc_hook=str)).decode())
