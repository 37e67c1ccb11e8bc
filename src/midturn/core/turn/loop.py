"""The agent loop.

Nothing here handles a stop. The turn's lease is cancelled, whichever line is waiting raises, and the leases
below record what had happened by then.
"""

from __future__ import annotations

from midturn.core.journal.history import mended
from midturn.core.turn.calls import run_calls
from midturn.core.turn.compaction import Compactor
from midturn.core.turn.replies import Replies
from midturn.core.turn.turn import Ending, Turn
from midturn.core.types.events import Rewritten
from midturn.core.types.setup import NextStep


async def run_turn(turn: Turn) -> Ending:
    compactor = Compactor(turn)
    replies = Replies(turn, compactor)
    while await turn.has_work():
        await turn.hold_while_paused()
        if limit := turn.limit_reached():
            return Ending("limit", limit)
        await turn.read_inbox(poll=True)
        await compactor.run_if_due()
        if not turn.owed:
            continue
        await prepare(turn)
        await turn.read_inbox()  # again, for what came while preparing

        if not await replies.request():  # cut by a steer, or failed and worth another try
            continue
        await run_calls(turn)

        if ending := replies.verdict or await stopped_by_hook(turn):
            return ending
    return Ending("done")


async def prepare(turn: Turn) -> None:
    """Settle the model, the system prompt, the tools and the context of the next request."""
    runtime = turn.runtime
    for hook in runtime.hooks("prepare_step"):
        change: NextStep = await turn.hook(hook, turn.info()) or NextStep()
        if change.model is not None:
            runtime.use_model(change.model)
        if change.system is not None:
            runtime.system = change.system
        if change.history is not None and (history := mended(change.history)) != turn.info().history:
            runtime.journal.append(Rewritten(history=history))
    turn.activity = "waiting for tools"
    await runtime.load(turn.lease)


async def stopped_by_hook(turn: Turn) -> Ending | None:
    for hook in turn.runtime.hooks("should_stop"):
        if await turn.hook(hook, turn.info()):
            return Ending("stopped", "A hook ended the turn.") if turn.owed else Ending("done")
    return None
