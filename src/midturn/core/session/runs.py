"""Waiting for a session to come to rest, which turn's result is whose, and answers of a given type."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from midturn.core.base.errors import StorageError
from midturn.core.base.ids import new_id
from midturn.core.journal import notes
from midturn.core.journal.state import State, result_of
from midturn.core.session.runtime import Runtime
from midturn.core.turn.endings import Failed
from midturn.core.types.events import TurnEnded
from midturn.core.types.hooks import Hooks, StepInfo
from midturn.core.types.messages import TurnResult, When
from midturn.core.types.shapes import Shape

MAX_CORRECTIONS = 2

_FENCED = re.compile(r"```(?:json)?(.*?)```(?=\s*$)", re.S | re.M | re.I)
_AFTER_WORDS = re.compile(r"[^\[{]*([\[{].*)", re.S)


class _Runs(list[str]):
    """The ids of the messages of the `run` calls that overlap, in order."""

    waiting = 0


async def at_rest(runtime: Runtime, *, jobs: bool = False, unless: Callable[[], bool] = lambda: False) -> TurnResult:
    """The last turn's result. It is not done until the store has it."""
    state, turns = runtime.state, runtime.turns

    def rests() -> bool:
        return not turns.current and not (jobs and state.result.reason == "done" and runtime.jobs.stoppable())

    await runtime.outbox.settled()
    await runtime.journal.changed.until(lambda: rests() or unless())
    result = state.result
    if jobs and result.reason == "done" and state.mail.hushed and turns.ran:
        result = replace(result, reason="stopped")  # the stop came after the turn, and ended its jobs
    try:
        await runtime.journal.flush(patiently=True)
    except StorageError as error:
        return replace(result, reason="error", detail=str(error), cause="storage")
    return result


async def run(
    runtime: Runtime, send: Callable[[When, str], Awaitable[object]], shape: Shape | None, jobs: bool
) -> TurnResult:
    """The result of the last turn before the next `run` had its own, or with a `shape`, before any follow-up did."""
    runs: _Runs = runtime.locals.setdefault(_Runs, _Runs())
    runs.append(id := new_id())
    runs.waiting += 1
    checks = [Hooks(turn_end=_Check(runtime.state, id, shape).turn_end)] if shape else []
    runtime.hooks += checks
    conversation = runtime.state.conversation

    def overtaken() -> bool:
        return conversation.latest is not None and conversation.latest.id in runs[runs.index(id) + 1 :]

    try:
        await send("turn" if runs.waiting > 1 else "now", id)
        result = await at_rest(runtime, jobs=jobs, unless=overtaken)
        later = runs[runs.index(id) + 1 :]
    finally:
        runtime.hooks[:] = [hooks for hooks in runtime.hooks if hooks not in checks]
        runs.waiting -= 1
        if not runs.waiting:
            runs.clear()

    if not (own := conversation.point(id)):  # so the last turn's words are somebody else's
        undone = TurnResult(reason="stopped", detail="The message was withdrawn or undone.")
        return undone if result.reason == "done" else replace(result, text="")
    others = (p.turn for p in conversation.points if p.turn > own.turn and (shape or p.message.id in later))
    if (next_turn := next(others, None)) and result.cause != "storage":
        ends = (r for r in reversed(conversation.transcript) if isinstance(r, TurnEnded) and r.turn < next_turn)
        result = next(map(result_of, ends), result)
    if not shape or result.reason != "done":
        return result
    try:
        return replace(result, output=parse(result.text, shape))
    except ValueError as error:  # a hook ended the turn before it could be asked again
        return replace(result, reason="error", cause="output", detail=misfit(error))


def instruction(shape: Shape) -> str:
    return notes.answer_as(msgspec.json.encode(shape.schema).decode())


class _Check:
    def __init__(self, state: State, message_id: str, shape: Shape) -> None:
        self._conversation, self._id, self._shape = state.conversation, message_id, shape
        self._corrections = 0

    async def turn_end(self, step: StepInfo) -> str | None:
        own = self._conversation.point(self._id)
        if not own or self._conversation.points[-1].turn != own.turn:
            return None
        try:
            parse(step.text, self._shape)
        except ValueError as error:
            if self._corrections == MAX_CORRECTIONS:
                raise Failed("output", misfit(error)) from None
            self._corrections += 1
            return notes.misfit(str(error))
        return None


def parse(text: str, shape: Shape) -> Any:
    """A fence, or a few words before it, does not make an answer wrong."""
    fenced, after_words = _FENCED.findall(text), _AFTER_WORDS.fullmatch(text)
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        inner = fenced[0] if len(fenced) == 1 else after_words[1] if after_words else text
        try:
            value = msgspec.json.decode(inner)
        except RecursionError:
            raise ValueError("it is nested too deep") from None
    return shape.parse(value)


def misfit(error: ValueError) -> str:
    return f"The model's answer does not fit the schema: {error}."
