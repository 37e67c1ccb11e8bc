"""A call, as its tool and the hooks see it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from midturn.core.types.view import Answer

if TYPE_CHECKING:
    from midturn.core.session.runtime import Runtime
    from midturn.core.work.jobs import Job

T = TypeVar("T")


class ToolContext:
    """A tool gets one by having a parameter of this type, which the model does not see.

    `job` and `runtime` are for the built-in tools, and may change in any release.
    """

    def __init__(self, runtime: Runtime, job: Job, arguments: dict[str, Any]) -> None:
        self.runtime = runtime
        self.job = job
        self.arguments = arguments

    @property
    def name(self) -> str:
        return self.job.name

    @property
    def call_id(self) -> str | None:
        return self.job.call_id

    @property
    def session_id(self) -> str:
        return self.runtime.id

    @property
    def folder(self) -> Path:
        return self.runtime.setup.folder

    async def write(self, output: str | bytes) -> None:
        """Report progress. Viewers see it live, and the model gets it if the call is interrupted or moved aside."""
        await self.job.output.write(output.encode(errors="replace") if isinstance(output, str) else output)

    async def approve(
        self, detail: str = "", *, format: Literal["text", "command", "diff"] = "text", rule: str | None = None
    ) -> Answer:
        """Ask the user about this call. `rule` says what "always" would allow, and offers that answer."""
        return await self.runtime.root.approvals.ask(self, detail, format, rule)

    def local(self, factory: Callable[[], T]) -> T:
        """The session's own instance of something, made by `factory` on first use."""
        if factory not in self.runtime.locals:
            self.runtime.locals[factory] = factory()
        return cast("T", self.runtime.locals[factory])
