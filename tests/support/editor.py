"""An editor for tests: the ACP SDK's own client, talking to a real `midturn acp`, behind a blocking face."""

import asyncio
import contextlib
import os
import queue
import tempfile
import threading
from concurrent.futures import Future
from typing import NamedTuple

import acp
import psutil
from acp import schema
from anyio.from_thread import start_blocking_portal

from support.processes import MIDTURN, PATIENCE


class Permission(NamedTuple):
    call: schema.ToolCallUpdate
    options: list
    outcome: Future
    """Cancelled if the agent takes the request back."""

    def choose(self, kind):
        id = next(option.option_id for option in self.options if option.kind == kind)
        self.outcome.set_result(schema.AllowedOutcome(outcome="selected", option_id=id))

    def dismiss(self):
        self.outcome.set_result(schema.DeniedOutcome(outcome="cancelled"))


class Editor:
    def __init__(self, *args, env=None, cwd):
        self.cwd = str(cwd)
        self.id = None
        self.frames = []
        """Every message from the agent, in order, as it was on the wire."""
        self._forgotten = set()
        self._arrival = threading.Condition()
        self._permissions = queue.Queue()
        self._stack = contextlib.ExitStack()
        self._errors = self._stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._portal.call(self._spawn, args, os.environ | (env or {}))
        self.process = psutil.Process(self._child.pid)

    async def _spawn(self, args, env):
        pipe = asyncio.subprocess.PIPE
        self._child = await asyncio.create_subprocess_exec(
            MIDTURN, "acp", *args, env=env, cwd=self.cwd, stdin=pipe, stdout=pipe, stderr=self._errors
        )
        self.agent = acp.connect_to_agent(self, self._child.stdin, self._child.stdout, observers=[self._observe])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._stack:
            with contextlib.suppress(psutil.NoSuchProcess):
                self.process.kill()
            self.wait()
            self._portal.call(self.agent.close)

    # What the SDK calls

    def _observe(self, event):
        if event.direction == "incoming" and event.message.get("params", {}).get("sessionId") not in self._forgotten:
            if event.message.get("method") == "session/update":
                schema.SessionNotification.model_validate(event.message["params"])  # an invalid one is never seen
            with self._arrival:
                self.frames.append(event.message)
                self._arrival.notify_all()

    async def session_update(self, session_id, update, **_):
        pass

    async def request_permission(self, session_id, tool_call, options, **_):
        self._permissions.put(permission := Permission(tool_call, options, Future()))
        return schema.RequestPermissionResponse(outcome=await asyncio.wrap_future(permission.outcome))

    # Acting

    def start(self, method, *args, **params):
        """Call a method of the SDK's connection, and give a future of its result."""
        return self._portal.start_task_soon(lambda: getattr(self.agent, method)(*args, **params))

    def call(self, method, *args, **params):
        return self.start(method, *args, **params).result(PATIENCE)

    def open(self, id=None, mcp_servers=()):
        """Initialise, and start or load a session."""
        self.call("initialize", protocol_version=acp.PROTOCOL_VERSION)
        where = {"cwd": self.cwd, "mcp_servers": list(mcp_servers)}
        if id:
            self.call("load_session", session_id=id, **where)
        self.id = id or self.call("new_session", **where).session_id
        return self

    def start_over(self):
        """Close the session, and forget it."""
        self.call("close_session", session_id=self.id)
        self._forgotten.add(self.id)
        self.frames, self._permissions = [], queue.Queue()

    def prompt(self, *blocks):
        """A future of the response."""
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        return self.start("prompt", session_id=self.id, prompt=blocks)

    def run(self, *blocks):
        """Prompt, and give the stop reason."""
        return stop_reason(self.prompt(*blocks))

    def steer(self, text, **meta):
        params = {"sessionId": self.id, "prompt": [{"type": "text", "text": text}], "_meta": {"steering": meta}}
        return self.call("ext_method", "session/steering", params)

    def cancel(self):
        self.call("cancel", session_id=self.id)

    def hang_up(self):
        self._portal.call(self._child.stdin.close)

    def wait(self):
        return self._portal.start_task_soon(self._child.wait).result(PATIENCE)

    # Looking

    def permission(self):
        return self._permissions.get(timeout=PATIENCE)

    def updates(self, *kinds):
        found = [frame["params"]["update"] for frame in self.frames[:] if frame.get("method") == "session/update"]
        return [update for update in found if not kinds or update["sessionUpdate"] in kinds]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"].get("text", "") for update in self.updates(kind))

    def cards(self):
        """The tool calls as the editor would show them now."""
        cards = {}
        for update in self.updates("tool_call", "tool_call_update"):
            if update["sessionUpdate"] == "tool_call":
                cards[update["toolCallId"]] = {}
            cards[update["toolCallId"]].update(update)
        return list(cards.values())

    def until(self, condition):
        with self._arrival:
            assert self._arrival.wait_for(condition, PATIENCE), f"it never came:\n{self.frames}\n{self.stderr}"

    def see(self, text):
        self.until(lambda: text in self.text() or any(text in str(card.get("content")) for card in self.cards()))

    @property
    def stderr(self):
        self._errors.seek(0)
        return self._errors.read()


def stop_reason(prompt):
    return prompt.result(PATIENCE).stop_reason
