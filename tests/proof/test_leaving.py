"""A hang-up, a join and a detach: at every scheduling point in one process, and at seeded moments in real ones."""

import asyncio
import contextlib
import dataclasses
import itertools
import random
import socket
from collections import Counter

import psutil
import pytest
from proof.kills import seeds, working_in
from proof.turns import TURNS, agent_for, sampled, with_a_point_for_each_event

from midturn import Agent, Closed, FileStore
from midturn import events as e
from midturn.coding.tools.jobs import job_input
from midturn.coding.tools.processes.supervisor import Supervisor
from midturn.coding.tools.shell import bash_tool
from midturn.core.journal import codec
from midturn.core.types.messages import text_in
from midturn.protocol.socket.client import SocketTransport
from midturn.protocol.socket.connection import NotTaken
from midturn.protocol.socket.remote import RemoteClient
from midturn.subcommands.hosting import Hosted
from midturn.subcommands.tether import Tether
from midturn.testing import ScriptedModel
from midturn.testing import call as call_of
from midturn.testing.points import at_every_point
from support.model_server import Endless, ModelServer, call
from support.processes import PATIENCE, hosts_in, run_midturn, survivors
from support.terminal import ENTER, TAB, Terminal


class Run:
    """A host and its starter, joined as the program joins them, and one action at one point."""

    def __init__(self, agent, action, point):
        self.agent = agent
        self.reached = asyncio.Event()
        self.acknowledged = []
        self.joiner_saw = None
        self._action = action
        self._points_left = point
        self._counting = False

    def tick(self):
        if self._counting:
            self._points_left -= 1
            if self._points_left < 0:
                self.reached.set()

    async def go(self):
        """Return the session's records, once its host has let it rest."""
        ours, theirs = socket.socketpair()
        with theirs:
            async with asyncio.timeout(PATIENCE), asyncio.TaskGroup() as tasks, self.agent.session() as session:
                tasks.create_task(self._approve_all(session))
                tasks.create_task(self._start(session, Tether(ours), tasks))
                await Hosted(session, theirs, self._notify).run()
                theirs.close()
        return codec.decode(self.agent.store.read(session.id))[0]

    async def _start(self, session, tether, tasks):
        transport = SocketTransport(self.agent.store, session.id)
        client = RemoteClient(transport, tether.detach)
        async with transport.attached():
            self._counting = True
            sent = [tasks.create_task(self._send(client, text)) for text in ("go", "afterwards")]
            done = tasks.create_task(self._until_done(session, sent))
            await asyncio.wait(
                [done, reached := asyncio.create_task(self.reached.wait())], return_when="FIRST_COMPLETED"
            )
            self._counting = False
            reached.cancel()
            if self._action == "join":
                await self._join(session.id, client)
            client.detach()
            if self._action == "hang_up":  # it is killed straight after, with what it has not yet written
                transport._channel._writer.transport.abort()
        await tether.close()

    async def _until_done(self, session, sent):
        await asyncio.wait(sent)
        await session.wait(jobs=True)

    async def _send(self, client, text):
        with contextlib.suppress(Closed, NotTaken) if self._action == "hang_up" else contextlib.nullcontext():
            self.acknowledged.append((await client.send(text, "turn")).id)

    async def _join(self, id, starter):
        transport = SocketTransport(self.agent.store, id)
        async with transport.attached():
            joiner = RemoteClient(transport)
            view, events = await joiner.follow()
            past = [record for record in await joiner.transcript() if record.seq <= view.seq]
            await self._send(joiner, "from the joiner")
            await starter.wait(jobs=True)
            await transport.end_events()
            self.joiner_saw = [*past, e.TextDelta(text=view.text), *[event async for event in events]]

    async def _approve_all(self, session):
        async for event in session.events(after=0):
            if isinstance(event, e.ApprovalAsked):
                await session.answer(event.approval.id, "yes")

    async def _notify(self, news):
        assert news.reason in ("approval", "done"), news


def check_what_a_joiner_saw(seen, records):
    """Each record once, and each reply that ended after it came as text, from its first word."""
    shown = [event for event in seen if isinstance(event, e.Record)]
    assert shown == records[: len(shown)] and isinstance(shown[-1], e.TurnEnded)
    streamed = None
    for event in seen:
        if isinstance(event, e.TextDelta):
            streamed = (streamed or "") + event.text
        elif isinstance(event, e.Replied) and streamed is not None:
            assert streamed == text_in(event.parts)
            streamed = ""


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("action", "turn"), sampled(["hang_up", "join", "detach"], ["calls", "retry", "subagent"]))
async def test_leaving_and_joining_at_every_point(action, turn, monkeypatch, long):
    """L1, L2, L4"""
    with_a_point_for_each_event(monkeypatch)
    with ModelServer(TURNS[turn][0]) as server:
        for point in itertools.count(0, 1 if long else 7):
            run = Run(agent_for(server, "chat", store=FileStore()), action, point)
            with at_every_point(run.tick) as tasks:
                records = await run.go()
            await asyncio.wait(tasks, timeout=PATIENCE)
            assert all(task.done() for task in tasks), point

            queued = [
                each.message.id for each in records if isinstance(each, e.Queued) and each.message.source == "user"
            ]
            delivered = [
                m.id for each in records if isinstance(each, e.Delivered) for m in each.messages if m.source == "user"
            ]
            assert delivered == queued and set(run.acknowledged) <= set(queued), point
            assert action == "hang_up" or len(queued) == (3 if action == "join" else 2), point
            assert {each.reason for each in records if isinstance(each, e.TurnEnded)} <= {"done"}, point
            if run.joiner_saw:
                check_what_a_joiner_saw(run.joiner_saw, records)
            if not run.reached.is_set():
                break
    print(point, "points")
    assert point > 50


@pytest.mark.timeout(900)
async def test_a_hang_up_at_every_point_of_a_command_with_a_terminal(tmp_path, long):
    """P1, L1"""
    line = "echo begun; read word; echo got $word"
    for point in itertools.count(0, 1 if long else 29):
        supervisor = Supervisor()
        model = ScriptedModel(call_of("bash", command=line, tty=True), call_of("job_input", job_id=1, text="it\n"))
        agent = Agent(model, tools=[bash_tool(supervisor), job_input], folder=tmp_path, store=FileStore())
        agent._setup = dataclasses.replace(agent._setup, resources=[supervisor.attach])
        run = Run(agent, "hang_up", point)
        with at_every_point(run.tick):
            records = await run.go()
        ends = [each.text for each in records if isinstance(each, e.JobEnded)]
        has_begun = any(isinstance(each, e.TurnStarted) for each in records)
        assert ends == ["begun\nit\ngot it"] * has_begun, point
        assert not list(working_in(tmp_path)), point
        if not run.reached.is_set():
            break
    assert point > 50


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", seeds(20))
def test_terminals_come_and_go_under_a_flow_of_messages(seed, home, tmp_path):
    """L1, L2, O3, M2: a message counts once the terminal has taken its Enter, unless a process was then killed."""
    chance, numbers = random.Random(seed), itertools.count()
    (home / "config.toml").write_text("checkpoints = false\n[steering]\nmin_elapsed_ms = 0")
    ways = ["hang_up", "detach", "join", "kill_host", "kill_terminal", "hang_up"]
    chance.shuffle(ways)
    certain, possible = [], []

    def script(request):
        mark = f"echo {request.number} >> ran"
        return [Endless(), call("bash", command=mark), call("bash", command=f"{mark}; sleep 600")][request.number % 3]

    def type_some(terminal):
        texts = [f"note {next(numbers)}." for _ in range(chance.randrange(1, 5))]
        for text in texts:
            terminal.press(text)
            terminal.wait_for(lambda text=text: terminal.box == text)
            terminal.submit("", chance.choice([ENTER, TAB]))
            terminal.wait_for(lambda text=text: terminal.box != text)
        with contextlib.suppress(psutil.TimeoutExpired):
            psutil.Process(terminal.process.pid).wait(chance.random() ** 3 * 0.08)
        return texts

    with ModelServer(script) as server, contextlib.ExitStack() as terminals:
        env = server.env(home=home)

        def join():
            terminal = terminals.enter_context(Terminal("--yes", "-c", id, env=env, cwd=tmp_path))
            terminal.press("x")
            terminal.wait_for(lambda: terminal.box.endswith("x"))  # after any draft that was saved too early
            terminal.press("\x15")
            terminal.wait_for(lambda: not terminal.box.endswith("x"))
            return terminal

        id = run_midturn("--detach", "--yes", "go", env=env, cwd=tmp_path).stdout.strip()
        for way in ways:
            terminal = join()
            texts = type_some(terminal)
            if way == "join":
                other = join()
                texts += type_some(other)
                other.hang_up()
                other.process.wait(PATIENCE)
            if way == "kill_host":
                [host] = hosts_in(home)
                host.kill()
            elif way == "kill_terminal":
                terminal.process.kill()
            elif way == "detach":
                terminal.submit("/detach")
            else:
                terminal.hang_up()
            terminal.process.wait(PATIENCE)
            (possible if way.startswith("kill") else certain).extend(texts)

        assert run_midturn("close", "--session", id, env=env, cwd=tmp_path).returncode == 0
        server.script = []
        commands = '{"type": "resume"}\n{"type": "send", "text": "the end", "when": "turn"}\n'
        assert run_midturn("--json", "-c", id, env=env, cwd=tmp_path, input=commands).returncode == 0

    counts = {text: server.requests[-1].count(text) for text in certain + possible}
    assert all(counts[text] == 1 for text in certain) and max(counts.values()) == 1, counts
    assert not survivors(list(working_in(tmp_path)))
    ran = Counter((tmp_path / "ran").read_text().split() if (tmp_path / "ran").exists() else [])
    assert set(ran.values()) <= {1}
