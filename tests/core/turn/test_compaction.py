import pytest

from midturn import ModelError, Usage
from midturn.events import Compacted, Retrying, Warned
from midturn.testing import Gate, ScriptedModel, call, next_event, think
from support.sessions import held, instant, records, settle

FULL = Usage(input_tokens=9_000)


def compacting(steps, summaries=()):
    scripts = {"step": list(steps), "summary": list(summaries)}

    def reply(request):
        script = scripts[request.purpose]
        return script.pop(0) if script else "SUMMARY" if request.purpose == "summary" else "done"

    return ScriptedModel(reply, context_window=10_000)


def purposes(model):
    return [request.purpose for request in model.requests]


async def test_a_full_context_is_summarised_and_the_journal_keeps_everything(start, store):
    """H4"""
    model = compacting([["OLD DETAIL", call("quick")], [think("hm"), call("quick"), FULL]])
    session = await start(model, instant())
    assert (await session.run("THE TASK")).reason == "done"

    assert purposes(model) == ["step", "step", "summary", "step"]
    assert "OLD DETAIL" in model.text(2) and "OLD DETAIL" not in model.text()
    assert "THE TASK" in model.text() and "SUMMARY" in model.text()
    assert model.requests[-1].signed_from == len(model.requests[-1].history)
    assert b"OLD DETAIL" in store.journals[session.id]
    await session.close()
    assert (await start(model, id=session.id)).history() == session.history()


async def test_an_overflow_is_met_by_one_compaction(start):
    overflow = ModelError("Too long.", "overflow")
    model = compacting([call("quick"), overflow, "fits", overflow, overflow])
    session = await start(model, instant())
    assert (await session.run("go")).text == "fits"
    result = await session.run("more")
    assert (result.reason, result.detail) == ("error", "Too long.")
    assert purposes(model).count("summary") == 2


async def test_the_task_and_a_steer_survive_two_compactions_as_old_news(start):
    """M4"""
    slow = held(on_steer="finish")
    model = compacting([call("slow"), call("quick"), [call("quick"), FULL], [call("quick"), FULL]])
    session = await start(model, slow, instant())
    await session.send("THE TASK")
    await slow.gate.reached()
    await session.steer("USE TABS")
    slow.gate.open()
    await session.wait()

    assert len(records(session, Compacted)) == 2
    text = model.text()
    assert text.count("USE TABS") == 1
    assert text.index("none is new") < text.index("THE TASK") < text.index("USE TABS") < text.index("SUMMARY")


@pytest.mark.parametrize("by_command", [False, True])
async def test_a_stopped_compaction_leaves_the_history_whole(start, by_command):
    """S1, S2"""
    gate = Gate()
    model = compacting(["first answer"] if by_command else [[call("quick"), FULL]], [["half a summary", gate]])
    session = await start(model, instant())
    await session.send("go")
    if by_command:
        await session.wait()
        await session.compact()
    await gate.reached()
    before = session.history()

    assert await session.stop()
    await settle()

    assert gate.cancelled and purposes(model) == ["step", "summary"]
    assert session.history()[: len(before)] == before and not records(session, Compacted)
    assert (await session.run("next")).reason == "done"


async def test_nothing_starts_after_a_stop_on_the_error_that_would_lead_to_compaction(start):
    """S1"""
    model = compacting([["answer", FULL]], [ModelError("Busy.", "transient", retry_after=100)])
    session = await start(model)
    await session.run("go")
    events = session.events()
    await session.send("more")
    await next_event(events, Retrying)
    await session.stop()
    await settle()
    assert purposes(model) == ["step", "summary"] and not records(session, Compacted)


@pytest.mark.parametrize("ending", ["SUMMARY", ModelError("Refused.")])
async def test_a_message_sent_during_compaction_is_delivered_once_verbatim(start, ending):
    """M2"""
    gate = Gate()
    model = compacting([[call("quick"), FULL]], [[gate, ending]])
    session = await start(model, instant())
    events = session.events()
    await session.send("go")
    await gate.reached()
    await session.steer("  KEEP   THIS\n")
    gate.open()
    assert (await session.wait()).reason == "done"

    assert model.text().count("  KEEP   THIS\n") == 1
    if isinstance(ending, ModelError):
        assert "history is unchanged" in (await next_event(events, Warned)).text
        assert not records(session, Compacted)


async def test_compact_takes_a_focus_and_says_when_there_is_nothing_to_do(start):
    model = compacting([])
    session = await start(model)
    events = session.events()
    await session.compact()
    assert "nothing to compact" in (await next_event(events, Warned)).text
    await session.run("go")
    await session.compact("Keep the FILE NAMES.")
    await session.wait()
    assert purposes(model) == ["step", "summary"] and "FILE NAMES" in model.text()
