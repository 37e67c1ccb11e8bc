import asyncio

import pytest

from midturn import Hooks, Limits, ModelError, ToolContext, Usage, tool
from midturn.coding.tools import jobs
from midturn.coding.tools.agents import agent_tools
from midturn.events import ApprovalAsked, TurnStarted
from midturn.testing import Gate, ScriptedModel, call, next_event
from support.sessions import held, in_background, instant, outcomes, records, results, settle, until


class Cast(ScriptedModel):
    """A script for each agent, found by how its first prompt starts."""

    def __init__(self, **scripts):
        super().__init__(self._reply)
        self._scripts = scripts

    def _reply(self, request):
        script = self._scripts.get(request.history[0].text.split()[0])
        return script.pop(0) if script else "done"

    def seen_by(self, name):
        return [self.text(n) for n, request in enumerate(self.requests) if request.history[0].text.startswith(name)]


@pytest.fixture
def run(start):
    async def run(model, *tools, max_parallel=4, max_depth=2, **options):
        session = await start(model, *agent_tools(max_parallel, max_depth), *jobs.TOOLS, *tools, **options)
        await session.send("main")
        return session

    return run


async def test_a_subagent_starts_from_its_prompt_alone_and_has_its_own_journal(run, store):
    model = Cast(main=[call("sub_agent", prompt="child task")], child=["CHILD ANSWER"])
    session = await run(model)
    await session.wait()
    assert model.seen_by("child") == ["child task"]
    assert results(session)[0].text == "CHILD ANSWER"
    assert f'"parent":"{session.id}"'.encode() in store.journals[session.jobs()[0].session]


async def test_subagents_run_side_by_side_under_the_cap(run):
    gates = {name: Gate() for name in "abc"}
    model = Cast(main=[[call("sub_agent", prompt=name) for name in gates]], **{n: [[g, n]] for n, g in gates.items()})
    session = await run(model, max_parallel=2)
    await until(session, lambda: sum(job.session is not None for job in session.jobs()) == 3)
    arrivals = asyncio.as_completed([gate.reached() for gate in gates.values()])  # the first two to be stored
    await next(arrivals)
    await next(arrivals)
    await settle()
    assert sum(bool(model.seen_by(name)) for name in gates) == 2
    for gate in gates.values():
        gate.open()
    await next(arrivals)
    await session.wait()
    assert [result.text for result in results(session)] == ["a", "b", "c"]


async def test_the_depth_is_limited(run):
    model = Cast(main=[call("sub_agent", prompt="child")], child=[call("sub_agent", prompt="grandchild")])
    await (await run(model, max_depth=1)).wait()
    assert "nest only 1 deep" in model.seen_by("child")[-1] and not model.seen_by("grandchild")


async def test_a_stop_ends_every_subagent_and_keeps_their_work(run):
    """S1, S4"""
    quick, gate = instant(), Gate()
    loops = {name: [[f"{name} worked", call("quick")]] * 10_000 for name in "ab"}
    main = [[call("sub_agent", prompt="c", background=True), *(call("sub_agent", prompt=name) for name in "ab")]]
    model = Cast(main=main, c=[gate], **loops)
    session = await run(model, quick, limits=Limits(max_steps=None))
    await gate.reached()
    await until(session, lambda: sum("worked" in running.output for running in session.view().running) == 2)

    assert await session.stop()
    counts = len(model.requests), quick.runs
    await settle()

    assert (len(model.requests), quick.runs) == counts and gate.cancelled
    assert outcomes(session) == ["detached", "interrupted", "interrupted"]
    assert "a worked" in results(session)[1].text
    assert (await session.run("next")).reason == "done"


async def test_one_subagent_can_be_steered_or_stopped_alone(run):
    a, b = Gate(), Gate()
    model = Cast(main=[[call("sub_agent", prompt="a"), call("sub_agent", prompt="b")]], a=[a, "steered"], b=[b])
    session = await run(model)
    await a.reached()
    await b.reached()
    await session.subagent(1).steer("turn left")
    await until(session, lambda: session.jobs()[0].outcome)
    assert not b.cancelled
    await session.kill(2)
    assert (await session.wait()).reason == "done"
    assert outcomes(session) == ["ok", "interrupted"] and results(session)[0].text == "steered"


async def test_a_steer_moves_a_subagent_aside_and_its_end_wakes_the_parent(run):
    """T2, T5"""
    gate = Gate()
    model = Cast(main=[call("sub_agent", prompt="child")], child=[[gate, "CHILD ANSWER"]])
    session = await run(model)
    await gate.reached()
    await session.steer("meanwhile")
    await session.wait()
    assert not gate.cancelled and "meanwhile" not in model.seen_by("child")[-1]
    gate.open()
    await session.wait(jobs=True)
    assert model.seen_by("main")[-1].count("CHILD ANSWER") == 1
    assert [turn.cause for turn in records(session, TurnStarted)] == ["message", "notice"]


async def test_subagents_are_numbered_and_listed_in_the_order_of_their_calls_whichever_starts_first(run):
    check, b = Gate(), Gate()

    async def slow_for_a(context):
        if context.arguments["prompt"] == "a":
            await check.hold()

    model = Cast(main=[[call("sub_agent", prompt=name) for name in "ab"]], b=[[b, "done"]])
    session = await run(model, hooks=Hooks(before_call=slow_for_a))
    await b.reached()
    assert [(job.id, job.title) for job in session.jobs()] == [(2, "b")]
    check.open()
    b.open()
    await session.wait()
    assert [(job.id, job.title) for job in session.jobs()] == [(1, "a"), (2, "b")]


async def test_a_job_does_not_get_the_number_of_a_subagent_that_has_yet_to_start(run):
    check, other = Gate(), Gate()

    async def slow_for_subagents(context):
        if context.name == "sub_agent":
            await check.hold()

    @tool(read_only=True)
    async def watch(context: ToolContext) -> str:
        context.background()
        await other.hold()
        return "seen"

    model = Cast(main=[[call("sub_agent", prompt="a"), call("watch")]])
    session = await run(model, watch, hooks=Hooks(before_call=slow_for_subagents))
    await other.reached()
    check.open()
    await session.wait()
    assert [(job.id, job.kind) for job in session.jobs()] == [(1, "agent"), (2, "background")]


async def test_a_denied_subagent_leaves_its_number_to_the_next(run):
    async def deny_a(context):
        return "no" if context.arguments["prompt"] == "a" else None

    model = Cast(main=[call("sub_agent", prompt=name) for name in "ab"])
    session = await run(model, hooks=Hooks(before_call=deny_a))
    await session.wait()
    assert outcomes(session) == ["denied", "ok"]
    assert [(job.id, job.title) for job in session.jobs()] == [(1, "b")]


async def test_messages_go_down_up_and_across(run):
    a, b, main = Gate(), Gate(), Gate()
    model = Cast(
        main=[
            [call("sub_agent", prompt=name, background=True) for name in "ab"],
            [main, call("send_message", to=1, text="DOWN"), call("send_message", to=9, text="lost")],
        ],
        a=[[a, call("send_message", to="parent", text="UP"), call("send_message", to="sibling:2", text="ACROSS")]],
        b=[[b, "waiting"]],
    )
    session = await run(model)
    await asyncio.gather(a.reached(), b.reached())
    main.open()
    await session.wait()
    a.open()
    await until(session, lambda: session.jobs()[0].outcome)
    b.open()
    await session.wait(jobs=True)

    assert "DOWN" in model.seen_by("a")[-1] and "ACROSS" in model.seen_by("b")[-1]
    assert "[Message from your subagent 1 (a)]\nUP" in model.seen_by("main")[-1]
    assert "You can reach: 1, 2" in results(session)[-1].text
    assert not (a.cancelled or b.cancelled)


async def test_approvals_from_children_come_one_at_a_time_and_a_stop_ends_them(run):
    """S1, A1"""

    async def ask(context):
        if context.name == "quick" and await context.approve() == "no":
            return "no"

    quick = instant()
    model = Cast(main=[[call("sub_agent", prompt=name) for name in "ab"]], a=[call("quick")], b=[call("quick")])
    session = await run(model, quick, hooks=Hooks(before_call=ask))
    events = session.events(after=0)
    first = (await next_event(events, ApprovalAsked)).approval
    await session.answer(first.id, "yes")
    second = (await next_event(events, ApprovalAsked)).approval
    assert {first.asker, second.asker} == {"subagent 1 (a)", "subagent 2 (b)"}
    await until(session, lambda: quick.runs)

    await session.stop()

    assert (quick.runs, session.view().approval) == (1, None)
    assert (await session.run("next")).reason == "done"


async def test_a_childs_usage_counts_against_the_parents_limit(run):
    """H5"""
    model = Cast(main=[call("sub_agent", prompt="child")], child=[[Usage(input_tokens=60), call("quick")]] * 9)
    session = await run(model, instant(), limits=Limits(max_tokens=100))
    result = await session.wait()
    assert (result.reason, result.usage.tokens, session.view().usage.tokens) == ("limit", 120, 120)


async def test_a_settled_subagent_ends_a_wait_and_the_command_runs_on(run):
    """T5"""
    server, child = in_background(), Gate()
    model = Cast(
        main=[
            [call("server"), call("sub_agent", prompt="child", background=True)],
            call("job_output", job_id=1, wait=True, timeout=60),
        ],
        child=[[child, "CHILD ANSWER"]],
    )
    session = await run(model, server)
    await until(session, lambda: any(running.name == "job_output" for running in session.view().running))
    child.open()
    await asyncio.wait_for(session.wait(), 10)

    waited = results(session)[-1].text
    assert waited.startswith("TOOL_INTERRUPTED_BY_STEERING") and "Job 1 (): still running" in waited
    assert "CHILD ANSWER" in model.seen_by("main")[-1] and not server.gate.cancelled


async def test_a_notice_cuts_no_stream_skips_no_call_and_ends_a_wait_that_starts_later(run):
    """T5"""
    first, second, stream, slow = in_background("first"), in_background("second"), Gate(), held()
    waits = [stream, call("slow"), call("job_output", job_id=2, wait=True), call("quick")]
    session = await run(Cast(main=[[call("first"), call("second")], waits]), first, second, slow, instant())
    await stream.reached()
    first.gate.open()
    await until(session, session.pending)
    await settle()
    stream.open()
    await slow.gate.reached()
    await settle()
    slow.gate.open()
    await asyncio.wait_for(session.wait(), 10)
    assert outcomes(session)[2:] == ["ok", "interrupted", "ok"]


@pytest.mark.parametrize("ends_first", [False, True])
async def test_an_awaited_job_gives_its_result_once(run, ends_first):
    """T5"""
    server, gate = in_background(result="THE RESULT"), Gate()
    model = Cast(main=[call("server"), [gate, call("job_output", job_id=1, wait=True)]])
    session = await run(model, server)
    await gate.reached()
    if ends_first:
        server.gate.open()
        await until(session, session.pending)
    gate.open()
    await until(session, lambda: ends_first or any(r.name == "job_output" for r in session.view().running))
    server.gate.open()
    await session.wait()
    assert outcomes(session) == ["detached", "ok"]
    assert model.text().count("THE RESULT") == 1 and len(model.requests) == 3


async def test_notices_wake_at_most_three_times_without_a_word_from_the_user(run):
    servers = [in_background(f"s{n}") for n in range(5)]
    model = Cast(main=[[call(server.name) for server in servers]])
    session = await run(model, *servers)
    for number, server in enumerate(servers[:4]):
        await session.wait()
        server.gate.open()
        await until(session, lambda: session.jobs()[number].outcome)  # noqa: B023
    await session.wait()
    assert [turn.cause for turn in records(session, TurnStarted)] == ["message", "notice", "notice", "notice"]

    await session.run("a word")
    assert "Job 4" in model.text()
    servers[4].gate.open()
    await until(session, lambda: records(session, TurnStarted)[-1].cause == "notice")


async def test_job_kill_and_job_list(run):
    server = in_background()
    script = [call("server"), call("job_list"), call("job_output", job_id=7), call("job_kill", job_id=1)]
    model = Cast(main=script)
    session = await run(model, server)
    await session.wait()
    _, listed, missing, killed = (result.text for result in results(session))
    assert "still running" in listed and "There is no job 7" in missing and "ended, interrupted" in killed
    assert server.gate.cancelled and not session.pending()


async def test_a_workflow_passes_results_on_and_one_failure_spares_its_siblings(run):
    stages = [["a", "b", "c"], "merge {{results}}"]
    model = Cast(main=[call("workflow", stages=stages)], a=["AAA"], b=[ModelError("Broken.")], c=["CCC"], merge=["MMM"])
    session = await run(model)
    await session.wait()
    assert all(words in model.seen_by("merge")[0] for words in ("AAA", "Result 2 (error)", "CCC"))
    assert outcomes(session) == ["ok"] and "MMM" in results(session)[0].text
    assert len(model.seen_by("main")) == 2


async def test_a_stopped_workflow_keeps_what_was_finished(run):
    """S1"""
    gate = Gate()
    model = Cast(main=[call("workflow", stages=["a", "b", "c"])], a=["AAA"], b=[["half of b", gate]])
    session = await run(model)
    await gate.reached()
    await session.stop()
    assert gate.cancelled and not model.seen_by("c")
    assert "AAA" in results(session)[0].text and "half of b" in results(session)[0].text
    assert (await session.run("next")).reason == "done"


async def test_a_steered_workflow_goes_on_in_the_background(run):
    """T2"""
    gate = Gate()
    model = Cast(main=[call("workflow", stages=["a", "b"])], a=[[gate, "AAA"]], b=["BBB"])
    session = await run(model)
    await gate.reached()
    await session.steer("meanwhile")
    await session.wait()
    gate.open()
    await session.wait(jobs=True)
    assert outcomes(session) == ["detached"] and model.seen_by("main")[-1].count("BBB") == 1
