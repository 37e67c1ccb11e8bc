"""Named subagents: a Markdown file gives one its prompt, its tools and its model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from midturn.core.base.paths import printable
from midturn.workspace.foreign import names
from midturn.workspace.guidance.document import Document
from midturn.workspace.guidance.reader import Reader

UNUSED_FIELDS = ("permissionMode", "maxTurns", "effort", "mcpServers", "hooks", "memory", "isolation", "background")

_WRITING = ["Write", "Edit", "Bash", "mcp__*"]


@dataclass(frozen=True)
class Role:
    name: str
    description: str
    prompt: str
    allowed: list[str]
    forbidden: list[str]
    model: str
    is_own: bool

    def tools(self, offered: Iterable[str]) -> list[str]:
        def among(patterns: list[str], name: str) -> bool:
            return any(fnmatchcase(name, pattern) for pattern in patterns)

        return [name for name in offered if among(self.allowed, name) and not among(self.forbidden, name)]

    def model_beside(self, current: str) -> str | None:
        """None for the parent's. Only the user's own file can name another provider, which is another address."""
        provider = current.partition(":")[0]
        if ":" not in self.model:
            return names.model(self.model, provider)
        return self.model if self.is_own or self.model.startswith(f"{provider}:") else None


def find(reader: Reader) -> list[Role]:
    """Of two with one name, the nearer wins."""
    roles: dict[str, Role] = {}
    for place, checkout in reader.places("agents"):
        for path in reader.markdown_in(place):
            with reader.trying(path):
                if not (document := reader.document(path, checkout)).fields:
                    reader.notes.leave(path, "all of it, since it has no header")
                    continue
                role = _read(document)
                if roles.setdefault(role.name, role) is role:
                    reader.leave_fields(document, UNUSED_FIELDS)
                    if lacking := [name for name in document.words("tools") if not _patterns([name])]:
                        reader.notes.leave(path, f"the tools {', '.join(lacking)}")
    return sorted(roles.values(), key=lambda role: role.name)


def _read(document: Document) -> Role:
    if not document.text("description"):
        raise ValueError("add a `description` to its header, saying when to use it")
    prompt = document.body
    if wanted := document.words("skills"):
        prompt += f"\n\nFirst load these skills: {', '.join(wanted)}."
    only_some = document.fields.get("tools") not in (None, "")
    allowed = [*_patterns(document.words("tools")), "send_message", *["skill"] * bool(wanted)] if only_some else ["*"]
    forbidden = document.words("disallowedTools") + _WRITING * (document.text("permissionMode") == "plan")
    name, model = document.name(printable(document.path.stem)), document.text("model")
    return Role(name, document.description(), prompt, allowed, _patterns(forbidden), model, not document.checkout)


def _patterns(tools: list[str]) -> list[str]:
    """A name in lower case may be one of midturn's. What stands in brackets is the business of the approval rules."""
    bare = [tool.partition("(")[0].strip() for tool in tools]
    ours = [name for name in bare if name == name.lower() and name != "bash"]
    return [*ours, *(pattern for name in bare for pattern in names.tools(name) or names.tools(name.capitalize()))]
