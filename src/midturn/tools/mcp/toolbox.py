"""A session's MCP tools: which ones the model is offered, and when."""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from midturn.core.base.errors import ToolError
from midturn.core.base.signal import Signal
from midturn.core.journal import notes
from midturn.core.types.model import ToolSpec
from midturn.core.types.tool import Tool, ToolContext
from midturn.tools.mcp.link import Link
from midturn.tools.mcp.protocol import Catalogue, Failed, Open, prefix
from midturn.tools.mcp_config import McpServer
from midturn.tools.processes.supervisor import Supervisor

if TYPE_CHECKING:
    from midturn.core.session.session import Session

CATALOGUE_SECONDS = 10.0
"""From the session's opening. A request made later does not wait for a server."""


class McpToolbox:
    """Tools change only when a server says so. One that dies keeps its tools, and a call starts it again."""

    _session: Session
    _tasks: TaskGroup

    def __init__(self, servers: Mapping[str, McpServer], supervisor: Supervisor, folder: Path) -> None:
        self._servers = dict(sorted(servers.items()))
        self._supervisor = supervisor
        self._folder = folder
        self._link: Link | None = None
        self._tools: dict[str, list[Tool]] = {}
        self._awaited = set(servers)
        self._deadline = 0.0
        self._changed = Signal()
        self._reported: set[str] = set()

    @contextlib.asynccontextmanager
    async def attach(self, session: Session) -> AsyncIterator[None]:
        self._session = session
        self._deadline = anyio.current_time() + CATALOGUE_SECONDS
        self._recall(session)
        async with anyio.create_task_group() as self._tasks:
            self._connected()
            yield
            self._tasks.cancel_scope.cancel()

    async def tools(self) -> list[Tool]:
        with anyio.CancelScope(deadline=self._deadline):
            await self._changed.until(lambda: not self._awaited)
        for server in sorted(self._awaited):
            self._report(server, "is slow to start. Its tools will be added once it answers.")
        return [tool for server in self._servers for tool in self._tools.get(server, ())]

    async def call(self, server: str, context: ToolContext) -> object:
        seconds = self._servers[server].timeout
        with anyio.move_on_after(seconds):
            answer = await self._connected().call(server, context.name, context.arguments, context.write)
            if answer.failed:
                raise ToolError(answer.text or "The tool failed, and did not say why.")
            return [answer.text, *answer.images] if answer.images else answer.text
        known = notes.so_far(context.so_far())
        raise ToolError(f"Timed out after {seconds:g} s, and was cancelled. It may have had effects.\n{known}")

    def _recall(self, session: Session) -> None:
        """A reopened session offers the tools that it had, so that its next request extends its last, at once."""
        offered = session.request().tools
        for server in self._servers:
            if specs := [spec for spec in offered if spec.name.startswith(prefix(server))]:
                self._hear(Catalogue(server, specs))

    def _connected(self) -> Link:
        if not self._link or self._link.failure:
            self._link = Link(Open(self._servers, os.fsencode(self._folder)), self._hear)
            self._tasks.start_soon(self._link.run, self._supervisor, name="midturn: the MCP bridge")
        return self._link

    def _hear(self, news: Catalogue | Failed) -> None:
        if isinstance(news, Catalogue):
            self._tools[news.server] = [_McpTool(self, news.server, spec) for spec in news.tools]
        else:
            self._report(news.server, f"is not available: {news.reason}")
        self._awaited.discard(news.server)
        self._changed.fire()

    def _report(self, server: str, trouble: str) -> None:
        if server not in self._reported and not self._session.closed:
            self._reported.add(server)
            self._session.warn(f"The MCP server {server!r} {trouble}")


class _McpTool(Tool):
    """It never counts as read-only. A server's own hint is no reason to let a call through plan mode."""

    def __init__(self, toolbox: McpToolbox, server: str, spec: ToolSpec) -> None:
        super().__init__(spec.name)
        self.spec = spec
        self._toolbox = toolbox
        self._server = server

    async def run(self, context: ToolContext) -> object:
        return await self._toolbox.call(self._server, context)
