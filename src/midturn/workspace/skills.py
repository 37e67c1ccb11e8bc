"""Skills: folders with a SKILL.md. The prompt lists them, and the model loads one when it needs it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from midturn.core.base import paths, threads
from midturn.core.base.errors import ToolError
from midturn.core.types.function import tool
from midturn.core.types.tool import Tool
from midturn.workspace.files import printable, read_markdown

MAX_BYTES = 128 << 10
MAX_DESCRIPTION = 1024

_PLACES = (".midturn/skills", ".agents/skills", ".claude/skills")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.S | re.M)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: Path
    """Its SKILL.md."""

    @property
    def folder(self) -> Path:
        return self.path.parent


def find(folder: Path) -> tuple[list[Skill], list[str]]:
    """The skills, and a warning for each broken one. Of two with one name, the nearer wins."""
    skills: dict[str, Skill] = {}
    warnings = []
    for path in dict.fromkeys(_files(folder)):
        try:
            skill = _read(path)
            skills.setdefault(skill.name, skill)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            warnings.append(f"The skill in {printable(path)} is skipped. {reason}.")
    return sorted(skills.values(), key=lambda skill: skill.name), warnings


def skill_tool(skills: Sequence[Skill]) -> Tool:
    by_name = {skill.name: skill for skill in skills}

    @tool(read_only=True)
    async def skill(name: str) -> str:
        """Load the instructions of a skill that the system prompt lists."""
        if not (found := by_name.get(name)):
            raise ToolError(f"There is no skill {name!r}. The skills are: {', '.join(by_name) or 'none'}.")
        try:
            text = await threads.in_thread(read_markdown, found.path, MAX_BYTES)
        except OSError as error:
            raise ToolError(f"Cannot read {printable(found.path)}: {error.strerror}.") from None
        front = _FRONT_MATTER.match(text)
        body = text[front.end() :].strip() if front else text
        return f"[The skill's own files are in {printable(found.folder)}.]\n\n{body}"

    return skill


def _files(folder: Path) -> Iterator[Path]:
    upward = [folder, *folder.parents]
    top = next((at for at, place in enumerate(upward) if os.path.exists(place / ".git")), 0)
    home = Path(os.path.expanduser("~"))
    for place in [
        *(base / name for base in upward[: top + 1] for name in _PLACES),
        paths.config_folder() / "skills",
        *(home / name for name in _PLACES),
    ]:
        names = sorted(os.listdir(place)) if os.path.isdir(place) and os.access(place, os.R_OK) else []
        yield from (path for name in names if os.path.lexists(path := place / name / "SKILL.md"))


def _read(path: Path) -> Skill:
    import yaml

    if not (front := _FRONT_MATTER.match(read_markdown(path, MAX_BYTES))):
        raise ValueError("It must start with a `description:` between two lines of `---`")
    try:
        fields = yaml.load(front[1], yaml.BaseLoader)  # every scalar stays text, so `name: no` is a name
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 2}" if mark else ""
        raise ValueError(f"Its header is not valid YAML{where}. Put quotes round a value that has a colon") from None
    description = fields.get("description") if isinstance(fields, dict) else None
    if not isinstance(description, str) or not description.strip():
        raise ValueError("Add a `description:` to its header, saying when to use it")
    name = fields.get("name") or path.parent.name
    if not isinstance(name, str) or len(name) > 64 or not name.isprintable():
        raise ValueError("Its `name:` must be one line of at most 64 characters")
    description = " ".join(description.split())[:MAX_DESCRIPTION]
    return Skill(name, description.encode(errors="replace").decode(), path)
