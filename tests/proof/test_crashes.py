"""Journals cut at every byte, with every record missing, and real processes killed at seeded moments."""

import itertools
import random

import pytest
from proof.kills import dawdle, kill_9, receipts, seeds
from proof.turns import TURNS, agent_for, sampled

from midturn import Agent, MemoryStore
from midturn.core.journal import codec
from midturn.events import ApprovalAsked, CallEnded, CallStarted, Delivered, Opened, Queued, TurnEnded
from midturn.testing import ScriptedModel
from support.model_server import WIRES, Endless, ModelServer, call
from support.processes import Program
from support.sessions import results


async def journal_of(turn, wire):
    """With a follow-up, so that a message is pending for most of it."""
    script, task = TURNS[turn]
    with ModelServer(script) as server:
        async with agent_for(server, wire, store=(store := MemoryStore())).session() as session:
            events = session.events()
            await (session.send(task) if isinstance(task, str) else task(session))
            await session.follow_up("afterwards")
            async for event in events:
                if isinstance(event, ApprovalAsked):
                    await session.answer(event.approval.id, "yes")
                if isinstance(event, TurnEnded) and event.turn == 2:
                    break
    return bytes(store.journals[session.id])


def store_with(data):
    store = MemoryStore()
    store.journals["cut"] = bytearray(data)
    return store


def check_nothing_is_lost(session, records):
    queued = {record.message.id for record in records if isinstance(record, Queued)}
    delivered = {message.id for record in records if isinstance(record, Delivered) for message in record.messages}
    assert {message.id for message in session.pending() if message.parked} == queued - delivered
    assert {message.id for message in session.messages()} == delivered
    started = {record.call_id: "unknown" for record in records if isinstance(record, CallStarted)}
    ended = {record.result.call_id: record.result.outcome for record in records if isinstance(record, CallEnded)}
    for result in results(session):
        assert result.outcome == (started | ended).get(result.call_id, "not_started")


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("turn", "wire"), list(zip(TURNS, WIRES, strict=True)))
async def test_a_journal_cut_at_any_byte_opens_and_goes_on(turn, wire, caplog, long):
    """O3, H1, H2"""
    caplog.set_level("ERROR", "midturn")
    data = await journal_of(turn, wire)
    records, _ = codec.decode(data)
    line_ends = {at + near for at, byte in enumerate(data) if byte == ord("\n") for near in (0, 1)}
    for size in sorted({*range(0, len(data), 1 if long else 37), *line_ends}):
        whole = records[: data[: size + 1].count(b"\n")]
        torn = size and b"\n" not in data[size - 1 : size + 1]
        store, model = store_with(data[:size]), ScriptedModel()
        async with Agent(model, store=store).session("cut") as session:
            check_nothing_is_lost(session, whole)
            assert any("damaged" in warning for warning in session.view().warnings) == bool(torn)
            assert (await session.run("next")).reason == "done"
        reread, damaged = codec.decode(bytes(store.journals["cut"]))
        assert (reread[: len(whole)], damaged) == (whole, bool(torn)) and reread[-1].reason == "done"


@pytest.mark.parametrize(("turn", "wire"), sampled(TURNS, WIRES))
async def test_every_wire_accepts_the_history_whichever_record_is_gone(turn, wire):
    """O3, H1"""
    lines = (await journal_of(turn, wire)).splitlines(keepends=True)
    with ModelServer() as server:
        for at, line in enumerate(lines):
            wrecks = (b"\0" * len(line), line[:20] + b"\xff" + line[40:-9] + b"\n")
            for data in (lines[:at], *([*lines[:at], wreck, *lines[at + 1 :]] for wreck in wrecks)):
                async with agent_for(server, wire, store=store_with(b"".join(data))).session("cut") as session:
                    loaded = itertools.takewhile(lambda record: not isinstance(record, Opened), session.transcript())
                    assert len(list(loaded)) == (len(lines) - 1 if data[at:] else at or 1)
                    assert (await session.run("next")).reason == "done"


@pytest.mark.parametrize("seed", seeds(20))
def test_kill_9_under_a_flow_of_messages(seed, home, tmp_path):
    """O3, M2: ten kills of one session for each seed."""
    chance, numbers = random.Random(seed), itertools.count()
    acknowledged = set()
    (home / "config.toml").write_text("checkpoints = false\n[steering]\nmin_elapsed_ms = 0")

    def script(request):
        mark = f"echo {request.number} >> ran"
        slow = f"{mark}; trap '' TERM; setsid sleep 600 & wait"
        return [call("bash", command=mark), call("bash", command=slow), Endless(), None][request.number % 4]

    with ModelServer(script) as server:
        id = []
        for _ in range(10):
            with Program("--json", "--yes", *id, env=server.env(WIRES[seed % 2], home), cwd=tmp_path) as program:
                id = ["-c", program.event("snapshot")["view"]["id"]]
                program.write({"type": "resume"})
                for _ in range(chance.randrange(1, 12)):
                    text = f"note {next(numbers)}."
                    program.write({"type": "send", "text": text, "id": text, "when": chance.choice(["now", "turn"])})
                    program.write({"type": "send", "text": "hurry"})
                    program.event(chance.choice(["queued", "receipt", "delivered", "step_started"]))
                    dawdle(program, chance, 0.08)
                kill_9(program, tmp_path, home / f"sessions/{id[1]}.jsonl")
            acknowledged |= {receipt["id"] for receipt in receipts(program, "send")}

        server.script = []
        with Program("--json", *id, env=server.env(home=home), cwd=tmp_path) as program:
            program.write({"type": "resume"})
            program.write({"type": "send", "text": "the end", "when": "turn"})
            assert program.wait() == 0
    notes = [text for text in acknowledged if text.startswith("note")]
    assert notes and [server.requests[-1].count(text) for text in notes] == [1] * len(notes)
    ran = (tmp_path / "ran").read_text().split() if (tmp_path / "ran").exists() else []
    assert len(ran) == len(set(ran))
