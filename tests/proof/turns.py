"""Scripted turns that between them use every part of the loop. A script answers from the history alone."""

import asyncio
import itertools

import pytest

from midturn import Agent, Hooks, Steering, ToolContext, tool
from midturn.base.pace import Pace
from midturn.coding.tools.agents import agent_tools
from midturn.models.wires.http import connection
from support.model_server import HttpError, Think, Tokens, call


@tool(read_only=True, on_steer="interrupt")
async def look(context: ToolContext) -> str:
    await context.write("looking")
    await asyncio.sleep(0)
    return "seen"


@tool
async def change() -> str:
    await asyncio.sleep(0)
    await asyncio.sleep(0)
    return "changed"


async def ask_first(context):
    return "no" if context.name == "change" and await context.approve() == "no" else None


def calls_and_an_approval(request):
    if not request.results:
        return [
            Think("Let me "),
            Think("think."),
            "Two looks, ",
            "one change.",
            call("look"),
            call("look"),
            call("change"),
        ]


def a_retry_and_a_compaction(request):
    if request.number == 1:
        return HttpError(503, headers={"retry-after": "0"})
    if request.count("Write a summary"):
        return "THE SUMMARY"
    if not request.results and not request.count("THE SUMMARY"):
        return [Think("Hm."), call("look"), Tokens(190_000)]


def a_subagent_and_a_question(request):
    if request.texts("user")[0] == "go" and not request.results and not request.count("A side question"):
        return call("sub_agent", prompt="dig")


async def go_and_ask(session):
    await session.send("go")
    await session.ask("what now?")


TURNS = {
    "calls": (calls_and_an_approval, "go"),
    "retry": (a_retry_and_a_compaction, "go"),
    "subagent": (a_subagent_and_a_question, go_and_ask),
}
TOOLS = [look, change, *agent_tools(max_parallel=2, max_depth=1)[:1]]


def agent_for(server, wire, **options):
    server.requests.clear()
    hooks, steering = Hooks(before_call=ask_first), Steering(min_elapsed_ms=0)
    return Agent(server.model(wire), tools=TOOLS, hooks=hooks, steering=steering, **options)


def first_reply(*calls):
    """For a `ScriptedModel`: these calls in answer to "go", and words in answer to anything else."""
    return lambda request: calls if len(request.history) == 1 and request.history[0].text == "go" else "done"


def strided(actions, *, short, stride):
    """Each action at every point. The short run has the first few, at every nth."""
    names = [getattr(action, "__name__", action) for action in actions]
    full = [pytest.param(a, 1, id=name, marks=pytest.mark.long) for a, name in zip(actions, names, strict=True)]
    return [*(pytest.param(actions[n], stride + n, id=f"{names[n]}-sample") for n in range(short)), *full]


def sampled(*axes):
    """Every combination. The short run has the fewest that use every value: all the axes go round in step."""
    cases = []
    for places in itertools.product(*(range(len(axis)) for axis in axes)):
        short = any(places == tuple(n % len(axis) for axis in axes) for n in range(max(map(len, axes))))
        values = (list(axis)[at] for axis, at in zip(axes, places, strict=True))
        cases.append(pytest.param(*values, marks=[] if short else [pytest.mark.long]))
    return cases


def with_a_point_for_each_event(monkeypatch):
    """Have a reply parsed in pieces shorter than an event, and yield after each, though they come in one packet."""
    monkeypatch.setattr(connection, "PIECE_BYTES", 120)
    monkeypatch.setattr(Pace, "is_due", lambda _: True)
