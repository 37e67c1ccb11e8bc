"""Steer a slow tool aside, ask a side question, then stop. The model is a script, so this needs no key."""

import asyncio

from midturn import Agent, MemoryStore, ToolContext, tool
from midturn.events import CallEnded, JobEnded, OutputDelta, TextDelta, TurnEnded
from midturn.testing import Gate, ScriptedModel, call, next_event


@tool
async def build(context: ToolContext) -> str:
    """Build the project, which takes ten minutes."""
    for part in range(1, 601):
        await context.write(f"part {part} of 600\n")
        await asyncio.sleep(1)
    return "Built."


async def main() -> None:
    model = ScriptedModel(call("build"), ["Skipping the docs. Meanwhile I", Gate()], "The build is at part 1.")
    async with Agent(model, tools=[build], store=MemoryStore()).session() as session:
        events = session.events()
        await session.send("build the project")
        await next_event(events, OutputDelta)

        await session.steer("skip the docs")
        print("The call:", (await next_event(events, CallEnded)).result.outcome)
        await next_event(events, TextDelta)
        print("On the side:", await session.ask("how far is it?"))

        await session.follow_up("then write a summary")
        await session.stop()
        print("The job:", (await next_event(events, JobEnded)).outcome)
        ended = await next_event(events, TurnEnded)
        print(f"The turn: {ended.reason}, after {ended.text!r}")
        print("Parked:", [message.text for message in session.pending() if message.parked])


if __name__ == "__main__":
    asyncio.run(main())
