"""The same scenarios on every surface. After each, no process is left and the key is nowhere."""

import pytest
from scenarios.surfaces import SURFACES

from support.model_server import KEY, Gate, Reply, call
from support.processes import ShellGate, alive, survivors


@pytest.fixture(params=SURFACES)
def start(request, server, home, tmp_path):
    started = []

    def start(*replies, args=("--yes",), id=None):
        server.script += replies
        started.append(SURFACES[request.param](*args, env=server.env(home=home), cwd=tmp_path, id=id))
        return started[-1]

    yield start
    for surface in started:
        with surface:
            if alive(surface.process):
                terminate(surface)
            assert KEY not in surface.output() and "Traceback" not in surface.output()
    assert not [path for path in home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def terminate(surface):
    family = surface.process.children(recursive=True)
    surface.process.terminate()
    assert surface.exit_status() == 143 and not survivors(family, 0)


@pytest.fixture
def command(tmp_path):
    """A held command that has printed a marker and the key, and has hidden a process that ignores TERM."""
    gate, hidden = ShellGate(tmp_path), ShellGate(tmp_path, "hidden")
    (tmp_path / "key").write_text(KEY)
    (tmp_path / "hide.sh").write_text(f"trap '' TERM; {hidden.hold}")
    gate.call = call(
        "bash", command=f"echo MARK-$((6*7)); env; cat key; (setsid sh hide.sh &); {gate.hold}; echo END-$?"
    )
    gate.processes = lambda: [gate.wait(), hidden.wait()]
    return gate


def test_stop_in_a_stream(start, server):
    """S1, S2, H3"""
    surface = start(Reply("HALF-SAID ", Gate()))
    surface.send("go")
    surface.see("HALF-SAID")
    surface.stop()
    assert server.requests[0].hung_up.wait(10)
    surface.send("next")
    surface.see("ALL-DONE")
    assert len(server.requests) == 2 and server.requests[1].texts("assistant") == ["HALF-SAID "]


def test_stop_in_a_command(start, server, command):
    """S3, H2, A2"""
    surface = start(command.call)
    surface.send("go")
    processes = command.processes()
    surface.stop()
    assert not survivors(processes, 0)
    surface.send("next")
    [result] = server.wait_for_request(2).results
    assert "interrupted" in result and "MARK-42" in result and "OPENAI_API_KEY" not in result and KEY not in result


def test_steer_in_a_stream(start, server):
    """T1, M4"""
    surface = start(Reply("HALF-SAID ", Gate()))
    surface.send("go")
    surface.see("HALF-SAID")
    surface.send("change of plan")
    surface.see("ALL-DONE")
    assert server.requests[0].hung_up.is_set() and server.requests[1].texts("assistant") == ["HALF-SAID "]
    assert server.requests[1].last_user_text.endswith("change of plan")


def test_steer_in_a_command(start, server, command):
    """T2"""
    surface = start(command.call)
    surface.send("go")
    processes = command.processes()
    surface.send("change of plan")
    request = server.wait_for_request(2)
    assert "as job 1" in request.results[0] and request.last_user_text.endswith("change of plan")
    assert all(map(alive, processes))
    command.open()
    assert server.wait_for_request(3).count("END-0") == 1


def test_follow_up(start, server):
    """M1, T5"""
    surface = start(Reply(gate := Gate(), call("bash", command="true")), "First done.")
    surface.send("go")
    gate.wait()
    surface.follow_up("afterwards")
    gate.open()
    surface.see("ALL-DONE")
    assert [request.count("afterwards") for request in server.requests] == [0, 0, 1]


def test_a_side_question_and_its_cancellation(start, server):
    """Q1, Q2"""
    gate = Gate()
    surface = start(Reply("MAIN-TEXT ", gate, call("bash", command="true")), "SIDE-ANSWER", Reply(held := Gate()))
    surface.send("go")
    surface.see("MAIN-TEXT")
    surface.ask("how far?")
    surface.see("SIDE-ANSWER")
    surface.ask("and now?")
    held.wait()
    surface.cancel_question()
    assert server.requests[2].hung_up.wait(10)
    gate.open()
    surface.see("ALL-DONE")
    assert server.requests[1].count("MAIN-TEXT") == 1 and not server.requests[3].count("SIDE-ANSWER")


def test_approval(start, server, tmp_path):
    """A1"""
    surface = start(Reply(gate := Gate(), call("bash", command="echo ran >> marker")), args=())
    surface.send("go")
    gate.wait()
    surface.follow_up("y")
    gate.open()
    surface.approve()
    server.wait_for_request(2)
    assert (tmp_path / "marker").read_text() == "ran\n"


def test_sigterm_in_a_command_and_resume(start, server, command, home):
    """O1, S6, T6"""
    surface = start(command.call)
    surface.send("go")
    processes = command.processes()
    surface.follow_up("afterwards")
    terminate(surface)
    assert not survivors(processes, 0)

    [journal] = home.glob("sessions/*.jsonl")
    surface = start(id=journal.stem)
    surface.resume()
    assert server.wait_for_request(3).count("afterwards") == 1
    assert "MARK-42" in server.requests[1].results[0] and not server.requests[1].count("afterwards")
