"""Killing a real `midturn --json` at a seeded moment."""

import contextlib
import json

import psutil
import pytest

from midturn.core.journal import codec
from midturn.events import CallEnded, Queued
from support.processes import survivors


def seeds(count):
    """The short run has the first."""
    return [pytest.param(seed, marks=[pytest.mark.long] if seed else []) for seed in range(count)]


def dawdle(program, chance, seconds):
    """Mostly for far less than that."""
    with contextlib.suppress(psutil.TimeoutExpired):
        program.process.wait(chance.random() ** 3 * seconds)


def printed(program, type):
    events = (json.loads(line) for line in program.lines if line.endswith("\n"))
    return [event for event in events if event["type"] == type]


def receipts(program, command):
    return [receipt for receipt in printed(program, "receipt") if receipt["command"] == command]


def working_in(*folders):
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.cwd() in map(str, folders):
                yield process


def kill_9(program, folder, journal):
    """See that no process is left and that all it has shown is stored. Returns the records."""
    family = program.process.children(recursive=True)
    program.popen.kill()
    program.wait()
    assert not survivors([*family, *working_in(folder)])

    records, _ = codec.decode(journal.read_bytes())
    assert {r["id"] for r in receipts(program, "send")} <= {r.message.id for r in records if isinstance(r, Queued)}
    shown = {(event["result"]["call_id"], event["result"]["outcome"]) for event in printed(program, "call_ended")}
    assert shown <= {(r.result.call_id, r.result.outcome) for r in records if isinstance(r, CallEnded)}
    return records
