"""Waiting for a session to come to rest, and which turn's result is whose."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from midturn.core.base.errors import StorageError
from midturn.core.base.ids import new_id
from midturn.core.journal.state import result_of
from midturn.core.session.runtime import Runtime
from midturn.core.types.events import TurnEnded
from midturn.core.types.messages import TurnResult, When


class _Runs(list[str]):
    """The ids of the messages of the `run` calls that overlap, in order."""

    waiting = 0


async def at_rest(runtime: Runtime, *, jobs: bool = False) -> TurnResult:
    """The last turn's result. It is not done until the store has it."""
    state, turns = runtime.state, runtime.turns
    await runtime.journal.changed.until(
        lambda: not turns.current and not (jobs and state.result.reason == "done" and runtime.jobs.stoppable())
    )
    result = state.result
    if jobs and result.reason == "done" and state.mail.hushed and turns.ran:
        result = replace(result, reason="stopped")  # the stop came after the turn, and ended its jobs
    try:
        await runtime.journal.flush(patiently=True)
    except StorageError as error:
        return replace(result, reason="error", detail=str(error), cause="storage")
    return result


async def run(runtime: Runtime, send: Callable[[When, str], Awaitable[object]]) -> TurnResult:
    """The result of the last turn before the next `run` had its own."""
    runs: _Runs = runtime.locals.setdefault(_Runs, _Runs())
    runs.append(id := new_id())
    runs.waiting += 1
    try:
        await send("turn" if runs.waiting > 1 else "now", id)
        result = await at_rest(runtime)
        later = runs[runs.index(id) + 1 :]
    finally:
        runs.waiting -= 1
        if not runs.waiting:
            runs.clear()
    conversation = runtime.state.conversation
    if not (next_turn := next((point.turn for point in map(conversation.point, later) if point), None)):
        return result
    ends = (r for r in reversed(conversation.transcript) if isinstance(r, TurnEnded) and r.turn < next_turn)
    return next(map(result_of, ends), result) if result.cause != "storage" else result
