"""What a compaction asks, and what it keeps."""

from midturn import ToolContext, tool
from midturn.core.types.messages import Todo
from midturn.events import Compacted
from midturn.testing import ScriptedModel, call
from support.sessions import Limited, extends, records


@tool
async def read(size: int, context: ToolContext) -> str:
    context.set_todos([Todo("THE-NEXT-THING")])
    return "OLD " * size if size else "THE-LATEST"


WORK = [call("read", size=4000), call("read", size=4001), call("read", size=0), "Finished."]


async def compacted(start, model):
    session = await start(model, read)
    await session.run("the task")
    await session.compact()
    return session, await session.wait()


async def test_the_summary_extends_the_last_request_and_the_latest_result_and_the_list_stay(start):
    session, _ = await compacted(start, model := ScriptedModel(*WORK, "THE-SUMMARY"))
    assert model.requests[4].purpose == "summary" and extends(model.requests[4], model.requests[3])
    await session.run("next")
    assert all(text in model.text() for text in ("the task", "THE-SUMMARY", "THE-LATEST", "THE-NEXT-THING"))
    assert "OLD" not in model.text() and "Go on" not in model.text()


async def test_a_summary_at_the_limit_or_with_a_call_is_written_again(start):
    for model in (Limited(*WORK, "HALF", "WHOLE", at_limit={4}), ScriptedModel(*WORK, ["HALF", WORK[0]], "WHOLE")):
        session, _ = await compacted(start, model)
        [record] = records(session, Compacted)
        assert "WHOLE" in record.text and "HALF" not in record.text


async def test_two_summaries_at_the_limit_leave_the_history_and_say_so(start):
    session, result = await compacted(start, Limited(*WORK, "HALF", "HALF", at_limit={4, 5}))
    assert result.reason == "error" and "output limit" in result.detail and not records(session, Compacted)
