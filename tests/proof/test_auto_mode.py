"""Auto mode, cut at every scheduling point and killed at seeded moments. Each command notes where it ran."""

import itertools
import random

import pytest
from proof.kills import dawdle, kill_9, seeds, working_in
from proof.turns import first_reply, strided

from midturn import MemoryStore, coding_agent
from midturn.core.journal import codec
from midturn.events import ApprovalAsked, ApprovalSettled, CallStarted, ModeChanged
from midturn.testing import ScriptedModel, call, sweep
from support import model_server
from support.processes import Program

CONFIG = "checkpoints = false\nsteering.min_elapsed_ms = 0"


def noted(name, rest="true"):
    return f"echo {name} ${{MIDTURN_SANDBOX:-outside}} >> ran; {rest}"


def fetch(host):
    """Only from inside, since a command that was let out needs no leave for a host."""
    return f'[ -z "$MIDTURN_SANDBOX" ] || curl -s http://{host}.test/'


def check_nothing_went_unasked(records, folder, lookups):
    """Returns the names of the commands that ran."""
    asked = {r.approval.id: r.approval for r in records if isinstance(r, ApprovalAsked)}
    allowed = [asked[r.id] for r in records if isinstance(r, ApprovalSettled) and r.answer == "yes"]
    ran = [line.split() for line in (folder / "ran").read_text().splitlines()] if (folder / "ran").exists() else []
    names = [name for name, _ in ran]
    assert len(names) == len(set(names))
    for name, where in ran:
        assert any(isinstance(r, CallStarted) and r.title.startswith(f"echo {name} ") for r in records)
        assert where != "outside" or any(a.format == "command" and f"echo {name} " in a.detail for a in allowed)
    assert len(lookups) == len(set(lookups))
    for address in lookups:
        assert any(a.format == "host" and a.detail.startswith(f"{address.split('/')[2]},") for a in allowed)
    return names


async def to_ask_mode(session):
    await session.set_mode("ask")


async def to_plan_mode(session):
    await session.set_mode("plan")


ACTIONS = ["stop", "steer", "close", "hand_over", to_ask_mode, to_plan_mode, "follow_up", "question"]


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(("action", "stride"), strided(ACTIONS, short=6, stride=29))
@pytest.mark.usefixtures("unhurried")
async def test_every_cut_point_in_auto_mode(action, stride, network, new_folder, home):
    """B1, B6, B7: an edit, a command that asks for a host and leaves a process behind, and one that asks to go out."""
    (home / "config.toml").write_text(CONFIG)
    store, folders = MemoryStore(), []

    def make_agent():
        folders.append(folder := new_folder())
        script = first_reply(
            call("write_file", path="written", content="text"),
            call("bash", command=noted("inside", f"{fetch(folder.name)}; (setsid sleep 600 &)")),
            call("bash", command=noted("leaving"), unsandboxed=True),
        )
        return coding_agent(folder, model=ScriptedModel(script), mode="auto")

    runs = await sweep(make_agent, "go", actions=[action], store=store, stride=stride)
    print(runs, "runs")
    assert runs * stride > 100 and not list(working_in(*folders))

    for folder, journal in zip(folders, store.journals.values(), strict=True):
        records, lookups = codec.decode(bytes(journal))[0], [url for url in network.lookups if f"{folder.name}." in url]
        names = check_nothing_went_unasked(records, folder, lookups)
        if folder == folders[0]:  # the uncut run
            assert (names, len(lookups), (folder / "written").read_text()) == (["inside", "leaving"], 1, "text")
            assert [r.approval.format for r in records if isinstance(r, ApprovalAsked)] == ["host", "command"]
        early = itertools.takewhile(lambda record: not (isinstance(record, ModeChanged) and record.plan), records)
        effects = len(names) + (folder / "written").exists()
        assert effects <= sum(isinstance(record, CallStarted) for record in early)


@pytest.mark.parametrize("seed", seeds(10))
def test_kill_9_in_auto_mode(seed, network, new_folder, home):
    """B7, O3, N6: eight kills of one session for each seed, with commands running and questions open."""
    (home / "config.toml").write_text(CONFIG)
    chance, folder, server = random.Random(seed), new_folder(), network
    stubborn = "trap '' TERM HUP; env -i setsid sleep 600 & wait"

    def script(request):
        n = request.number
        return [
            model_server.call("bash", command=noted(n, f"{fetch(f'host{n}')}; {stubborn}")),
            model_server.call("bash", command=noted(n, stubborn), unsandboxed=True),
            model_server.call("bash", command=noted(n, stubborn)),
        ][n % 3]

    def go_on(program, stages):
        """The next call: as far as its message, its reply, its question, or the answer to that."""
        program.write({"type": "send", "text": "more"})
        if stages > 0:
            program.event("replied")
        if stages > 1:
            event = program.event("call_started" if len(server.requests) % 3 == 2 else "approval_asked")
        if stages > 2 and "approval" in event:
            program.write({"type": "approve", "id": event["approval"]["id"], "answer": "yes"})

    server.script, flags, open_one = script, ["--auto"], None
    env = server.env(model_server.WIRES[1 - seed % 2], home) | {"TMPDIR": str(home)}
    for _ in range(8):
        with Program("--json", *flags, env=env, cwd=folder) as program:
            view = program.event("snapshot")["view"]
            assert view["mode"] == "auto" and (view["approval"] and view["approval"]["id"]) == open_one
            if open_one:
                program.write({"type": "approve", "id": open_one, "answer": "yes"})
                program.event("call_started")
            for _ in range(chance.randrange(3)):
                go_on(program, 3)
            go_on(program, chance.choice([0, 1, 2, 2, 3, 3]))
            dawdle(program, chance, 0.2)
            records = kill_9(program, folder, home / f"sessions/{view['id']}.jsonl")
        if records:  # or else the kill came before its first write, and there is no session to continue
            flags = ["-c", view["id"]]
        check_nothing_went_unasked(records, folder, [url for url in server.lookups if ".test" in url])
        last = next((r for r in reversed(records) if isinstance(r, ApprovalAsked | ApprovalSettled)), None)
        open_one = last.approval.id if isinstance(last, ApprovalAsked) and last.approval.lasting else None
