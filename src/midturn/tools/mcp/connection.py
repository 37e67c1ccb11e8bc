"""One MCP server, through the official SDK. Only the bridge imports this."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib.metadata import version
from typing import Any

import anyio
import httpx2
import msgspec
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from midturn.core.base.errors import describe
from midturn.core.base.signal import Signal
from midturn.core.types.messages import Image
from midturn.core.types.model import ToolSpec
from midturn.tools.files import MAX_IMAGE_BYTES
from midturn.tools.mcp.protocol import MAX_LINE_BYTES, Answer, Call, Catalogue, Failed, News, Progress, tool_name
from midturn.tools.mcp_config import McpServer

CONNECT_SECONDS = 120
MAX_TOOLS = 1_000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Connection:
    def __init__(self, name: str, server: McpServer, folder: str, say: Callable[[News], None]) -> None:
        self._name = name
        self._server = server
        self._folder = folder
        self._say = say
        self._client: Client | None = None
        self._names: dict[str, str] = {}
        self._failure: str | None = None
        self._scope = anyio.CancelScope()
        self._closing = False
        self._stale = False
        self._refusal: str | None = None
        self._stderr = _LastWords()
        self._changed = Signal()

    async def keep(self) -> None:
        """The SDK wants one task to open and close a client. After a failure, it tries again when a call comes."""
        while True:
            self._refusal, self._stderr = None, _LastWords()
            try:
                with anyio.move_on_after(CONNECT_SECONDS) as self._scope:
                    await self._hold()
                late = anyio.current_time() >= self._scope.deadline
                reason = f"it did not answer in {CONNECT_SECONDS} s" if late else "the connection closed"
            except Exception as error:
                reason = self._refusal or _reason(error)
            self._client, self._closing = None, False
            self._failure = reason.rstrip(".") + "." + self._stderr.told()
            self._say(Failed(self._name, self._failure))
            self._changed.fire()
            await self._changed.until(lambda: not self._failure)

    async def call(self, call: Call, *, again: bool = True) -> Answer:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            count = f"{progress:g}/{total:g}" if total else f"{progress:g}"
            self._say(Progress(call.id, f"[{count}] {message or ''}".rstrip() + "\n"))

        if not (client := await self._connected()):
            return Answer(call.id, f"Not run: the MCP server is not available: {self._failure}", failed=True)
        if call.tool not in self._names:
            return Answer(call.id, "Not run: the MCP server no longer has this tool.", failed=True)
        try:
            result = await client.call_tool(self._names[call.tool], call.arguments, progress_callback=on_progress)
        except Exception as error:
            if isinstance(error, SessionNotFoundError) and again:  # the server has restarted, and ran nothing
                if client is self._client:
                    self._drop()
                return await self.call(call, again=False)
            effects = " It may have had effects." if isinstance(error, ConnectionClosedError) else ""
            return Answer(call.id, f"The MCP call failed: {_reason(error).rstrip('.')}.{effects}", failed=True)
        return _answer(call.id, result)

    async def _connected(self) -> Client | None:
        await self._changed.until(lambda: not self._closing)
        self._failure = None
        self._changed.fire()
        await self._changed.until(lambda: self._client or self._failure)
        return self._client

    def _drop(self) -> None:
        self._client, self._closing = None, True
        self._scope.cancel()

    async def _hold(self) -> None:
        client = Client(
            self._transport(),
            client_info=types.Implementation(name="midturn", version=version("midturn")),
            message_handler=self._on_message,
            validate_tool_results=False,
            cache=None,
            middleware=[_complete_schemas],
        )
        async with client, anyio.create_task_group() as tasks:
            tasks.start_soon(self._subscribe, client)
            while True:
                self._stale = False
                await self._list(client)
                self._client, self._scope.deadline = client, float("inf")
                self._changed.fire()
                await self._changed.until(lambda: self._stale)

    async def _list(self, client: Client) -> None:
        tools: list[types.Tool] = []
        cursor = None
        while client.server_capabilities.tools:
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if len(tools) > MAX_TOOLS:
                raise ValueError(f"it has more than {MAX_TOOLS:,} tools")
            if not (cursor := page.next_cursor):
                break
        named = {tool_name(self._name, tool.name): tool for tool in tools}
        self._names = {name: tool.name for name, tool in named.items()}
        # In an order of our own, since a server's may differ from run to run, and the prompt cache minds that.
        self._say(Catalogue(self._name, [_spec(name, named[name]) for name in sorted(named)]))

    async def _subscribe(self, client: Client) -> None:
        """Newer servers announce a change of tools only to those who ask."""
        if (tools := client.server_capabilities.tools) and tools.list_changed:
            with contextlib.suppress(ListenNotSupportedError, SubscriptionLost, MCPError):
                async with client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._outdate()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._outdate()

    def _outdate(self) -> None:
        self._stale = True
        self._changed.fire()

    def _transport(self) -> contextlib.AbstractAsyncContextManager[Any]:
        if not (url := self._server.url):
            return self._stdio()
        return sse_client(url, self._server.headers) if self._server.type == "sse" else self._http(url)

    @contextlib.asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[Any]:
        async def note_refusal(response: httpx2.Response) -> None:  # the SDK's own error leaves the status out
            if response.status_code in (401, 403):
                self._refusal = f"it answered HTTP {response.status_code}. Check the headers in its config"

        timeout = httpx2.Timeout(30, read=None)
        async with (
            httpx2.AsyncClient(
                headers=self._server.headers, timeout=timeout, event_hooks={"response": [note_refusal]}
            ) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=MAX_LINE_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    @contextlib.asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        """The SDK's transport, and a relay that notices the server's end even while no call is waiting."""
        server = self._server
        program = StdioServerParameters(
            command=os.path.expanduser(server.command or ""),  # noqa: ASYNC240
            args=list(server.args),
            env=server.env,
            cwd=self._folder,
        )
        onward, relayed = anyio.create_memory_object_stream[Any]()

        async def relay(incoming: Any) -> None:
            with onward, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in incoming:
                    await onward.send(message)
            self._drop()

        source, sink = os.pipe()
        with open(source, "rb") as stderr, open(sink, "w") as errlog:  # noqa: ASYNC230
            reading, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: self._stderr, stderr)
            with contextlib.closing(reading):
                async with stdio_client(program, errlog) as (incoming, outgoing), anyio.create_task_group() as tasks:
                    tasks.start_soon(relay, incoming)
                    yield relayed, outgoing
                    tasks.cancel_scope.cancel()


class _LastWords(asyncio.Protocol):
    """The end of a server's stderr, which usually says why it died."""

    def __init__(self) -> None:
        self._data = b""

    def data_received(self, data: bytes) -> None:
        self._data = (self._data + data)[-4096:]

    def told(self) -> str:
        last = self._data.decode(errors="replace").strip().splitlines()[-3:]
        return f" Its last words: {' '.join(' '.join(last).split())}" if last else ""


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, OSError) and error.filename:
        return f"cannot run {error.filename}: {error.strerror}"
    return str(error) or describe(error)


async def _complete_schemas(message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """The SDK refuses a whole catalogue if one tool's schema does not say that it is an object."""
    result = await call_next(message)
    tools = result.get("tools") if message.method == "tools/list" else None
    for tool in tools if isinstance(tools, list) else ():
        if isinstance(tool, dict):
            given = tool.get("inputSchema")
            stated = (
                {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else {}
            )
            tool["inputSchema"] = stated | {"type": "object"}
            tool.pop("outputSchema", None)  # results are not checked against it, so it could only be refused
    return result


def _spec(name: str, tool: types.Tool) -> ToolSpec:
    return ToolSpec(name, tool.description or tool.name, {"type": "object", "properties": {}} | tool.input_schema)


def _answer(id: int, result: types.CallToolResult) -> Answer:
    texts, images = [], []
    for part in result.content:
        match part:
            case types.TextContent():
                texts.append(part.text)
            case types.ImageContent() if part.mime_type in IMAGE_TYPES and len(part.data) <= MAX_IMAGE_BYTES * 4 / 3:
                images.append(Image(part.mime_type, part.data))
            case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
                texts.append(f"[{resource.uri}]\n{resource.text}")
            case types.ResourceLink():
                texts.append(f"[A link to {part.name}: {part.uri}]")
            case _:
                texts.append(f"[A part of type {part.type} is left out: its format or size cannot be shown.]")
    if not texts and result.structured_content is not None:
        texts.append(msgspec.json.encode(result.structured_content).decode())
    return Answer(id, "\n".join(texts), tuple(images), result.is_error)
