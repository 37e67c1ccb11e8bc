"""Commands that control the turn, its messages and its jobs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from midturn.core.base.errors import Conflict, Invalid, NotFound
from midturn.core.types.messages import When
from midturn.surfaces.terminal import blocks, markdown, panels, wording
from midturn.surfaces.terminal.dialogs import Choice
from midturn.surfaces.terminal.lines import BOLD, CYAN, DIM, GAP, INDENT, MAGENTA, Line, clip, one_line, paragraph

if TYPE_CHECKING:
    from midturn.surfaces.terminal.app import Terminal

ENDED_JOBS_LISTED = 10


async def stop(terminal: Terminal, what: str) -> None:
    if what not in ("", "all"):
        await kill(terminal, what)
        return
    if not await terminal.session.stop(all=what == "all"):
        terminal.say(
            "Only background jobs run. /stop all ends them." if terminal.session.view().running else "Nothing runs."
        )


async def pause(terminal: Terminal, _: str) -> None:
    if not await terminal.session.pause():
        terminal.say("There is no running turn to pause.")


async def resume(terminal: Terminal, _: str) -> None:
    if not await terminal.session.resume():
        terminal.say("Nothing is paused, parked or unfinished.")


async def leave(terminal: Terminal, _: str) -> None:
    terminal.leave()


async def plan(terminal: Terminal, state: str) -> None:
    if state not in ("", "on", "off"):
        raise Invalid("Write it as: /plan [on|off]")
    on = state == "on" if state else not terminal.session.view().plan
    terminal.painter.flash("Plan mode: the model may read, and change nothing" if on else "Plan mode is off")
    await terminal.session.set_plan(on)


async def compact(terminal: Terminal, focus: str) -> None:
    working = terminal.session.view().status != "idle"
    await terminal.session.compact(focus)
    if working:
        terminal.say("The conversation will be compacted before the next step.")


# Messages


async def steer(terminal: Terminal, text: str) -> None:
    await terminal.send(text, "step")


async def queue(terminal: Terminal, text: str) -> None:
    if text:
        await terminal.send(text, "turn")
        return
    if not (messages := panels.users_pending(terminal.session.view())):
        terminal.say("No message is pending.")
        return
    at = await terminal.choose("Pending messages", [Choice(m.text, wording.waiting(m)) for m in messages])
    if at is None:
        return
    times: list[When] = ["now", "step", "turn"]
    ways = ["Edit", "Withdraw", "Send now", "Send after this step", "Send after this turn"]
    match await terminal.choose(one_line(messages[at].text)[:40], [Choice(way) for way in ways]):
        case 0:
            await terminal.controls.take_back(messages[at])
        case 1:
            await terminal.session.withdraw(messages[at].id)
        case int(way):
            if (await terminal.session.edit(messages[at].id, when=times[way - 2])).parked:
                terminal.say("It stays parked until /continue.")


# Side questions


async def btw(terminal: Terminal, question: str) -> None:
    if question:
        await terminal.session.open_question(question)
        return
    earlier = [each for each in reversed(terminal.session.questions()) if each.answer]
    if not earlier:
        raise Invalid("There is no side answer yet. Ask for one with /btw QUESTION.")
    choices = [Choice(each.text, each.answer) for each in earlier]
    if (at := await terminal.choose("Side questions", choices) if len(earlier) > 1 else 0) is not None:
        columns = terminal.screen.width
        if earlier[at].state != "answering":
            await terminal.session.close_question(earlier[at].id)
        await terminal.show([GAP, *paragraph(earlier[at].text, columns, BOLD, [(MAGENTA, "btw ")])])
        await terminal.show(markdown.render(earlier[at].answer, columns))
        await terminal.show([GAP])
        terminal.reopened_question = earlier[at].id


async def share(terminal: Terminal, _: str) -> None:
    shown = terminal.session.view().question
    await terminal.session.share(shown.id if shown else terminal.reopened_question)
    if shown:
        await terminal.session.close_question(shown.id)


# Jobs


async def shell(terminal: Terminal, command: str) -> None:
    await terminal.session.start_job("bash", {"command": command})


async def background(terminal: Terminal, _: str) -> None:
    if not await terminal.session.background():
        terminal.say("No call is running that can move to the background.")


async def kill(terminal: Terminal, job: str) -> None:
    if not await terminal.session.kill(_job_id(job)):
        terminal.say(f"Job {job} has already ended.")


async def tell(terminal: Terminal, rest: str) -> None:
    job, *text = rest.split(maxsplit=1)
    if not text:
        raise Invalid("Write it as: /tell JOB TEXT")
    await terminal.send(text[0], "now", to=terminal.session.subagent(_job_id(job)))
    terminal.say(f"To agent {job}: {text[0]}", CYAN, "↳")


async def jobs(terminal: Terminal, job: str) -> None:
    session, columns = terminal.session, terminal.screen.width
    running = {each.job.id: each for each in session.view().running if each.job}
    if job:
        if not (each := running.get(id := _job_id(job))):
            known = any(info.id == id for info in session.jobs())
            raise Conflict(f"Job {id} has ended.") if known else NotFound(f"There is no job {id}. /jobs lists them.")
        output = paragraph(each.output.strip() or "No output yet.", columns - 2, mark=[])
        heading: Line = [(CYAN, "○ "), (BOLD, f"job {id} "), ("", one_line(each.title))]
        await terminal.show([GAP, heading, *([*blocks.GUTTER, *row] for row in output), GAP])
        return
    ended = [info for info in session.jobs() if info.outcome][-ENDED_JOBS_LISTED:]
    rows = []
    for info in ended + [info for info in session.jobs() if not info.outcome]:
        age = wording.duration(running[info.id].seconds) if info.id in running else ""
        state = wording.OUTCOMES[info.outcome] if info.outcome else f"running {age}"
        kind = "" if info.kind in ("aside", "leftover") else f"{info.kind}: "
        line = [(BOLD, f"{info.id:>3}  "), (DIM if info.outcome else CYAN, f"{state:<16}"), (DIM, kind)]
        rows.append(clip([*line, ("", one_line(info.title))], columns))
    how = "/jobs N shows one's output · /kill N ends it · /tell N TEXT steers an agent" if running else ""
    await terminal.show([GAP, *rows, *([[*INDENT, (DIM, how or "No job is running.")]]), GAP])


def _job_id(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise Invalid(f"{one_line(text)[:40]!r} is not a job's number. /jobs lists them.")
    return int(text)
