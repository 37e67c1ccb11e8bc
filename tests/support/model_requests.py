"""Driving a model by hand, with no session around it."""

import contextlib

import anyio

from midturn.core.types.messages import Prompt, Result, Step, calls_in
from midturn.core.types.model import Draft, Request, ToolSpec
from support.model_server import End, Raw, Reply
from support.wire_writers import sse

BASH = ToolSpec("bash", "Run a command.", {"type": "object", "properties": {"command": {"type": "string"}}})


def request(history=None, **fields):
    defaults = {"system": "Be brief.", "tools": (BASH,), "session_id": "one"}
    return Request(history=history or [Prompt("hello")], **defaults | fields)


async def ask(model, history=None, **fields):
    """One request. Gives how the reply finished, and its draft."""
    draft = Draft()
    return await model.stream(request(history, **fields), draft), draft


def step_of(model, draft):
    parts = draft.parts()
    return Step(parts, tuple(Result(call.id, "ok", "ran") for call in calls_in(parts)), model.name)


async def converse(model, history, **fields):
    """One request. Gives the history with its reply, ready for the next."""
    _, draft = await ask(model, history, **fields)
    step = step_of(model, draft)
    return [*history, step] if step.results else [*history, step, Prompt("go on")]


@contextlib.asynccontextmanager
async def held(model):
    """As a session holds its model."""
    model.acquire()
    try:
        yield model
    finally:
        await model.release()


async def until(condition):
    """For what has no event to wait on, such as a value that background work fills in."""
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.002)


def events(*items):
    """A reply of exactly these events."""
    return Reply(Raw(b"".join(item if isinstance(item, bytes) else sse(item) for item in items)), End())


def delta(finish=None, **fields):
    """A chunk of a chat completion."""
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


DONE = b"data: [DONE]\n\n"
