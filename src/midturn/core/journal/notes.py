"""What the runtime itself says to the model.

Those in the first group are added by the fold, so rewording one changes the prefix of every stored session.
That costs a resumed session its cache and its signed thinking, once.
"""

from __future__ import annotations

from midturn.core.types.messages import Cut, Reason

# Added by the fold

MID_WORK = "[The user sent this while you were working. Your task stands, unless this changes it.]"
EARLIER = "[The user wrote this earlier and queued it. It is not an answer to your last reply.]"
GO_ON = "[Go on from where you left off.]"
CRASHED = "[The program ended unexpectedly in the middle of this turn.]"
MISSING = "[A part of the conversation is missing here.]"
NOT_REACHED = "Not started: the program ended before this call began."
UNKNOWN = (
    "Outcome unknown: the program ended while this call ran. It may have had effects, so check before repeating it."
)

CUT: dict[Cut, str] = {
    "steer": "[Your reply was cut off here by a new message.]",
    "stop": "[Your reply was cut off here.]",
    "error": "[A failed connection cut your reply off here. Give that reply again, in full.]",
    "length": "[The output limit cut your reply off here. Any call in progress was dropped: use smaller ones.]",
}

ENDED: dict[Reason, str] = {
    "stopped": "[The turn was stopped here. Do not take its work up again unless you are asked to.]",
    "limit": "[The turn reached a limit here, before it was finished.]",
    "error": "[The turn failed here, before it was finished.]",
}


def job_lost(id: int, title: str) -> str:
    return (
        f"[Job {id} ({title}) was still running when the program ended. It runs no more, and its outcome is unknown.]"
    )


def stray_result(name: str, title: str, text: str) -> str:
    return f"[The result of an earlier call, {name}: {title}]\n{text}"


# Stored in records

INTERRUPTED_BY_STEERING = "TOOL_INTERRUPTED_BY_STEERING"
WRAP_UP = "[Time is nearly up. Finish what you are doing, start nothing new, and report where things stand.]"
PLAN_ON = (
    "[Plan mode is on: you may read and search, but anything that could change something is denied. Propose a plan.]"
)
PLAN_OFF = "[Plan mode is off: you may make changes again.]"
PLAN_DENIES = "Plan mode is on, so only reading is allowed. Describe the change instead of making it."


def so_far(output: str) -> str:
    return f"Output so far:\n{output}" if output else "No output so far."


def moved_aside(id: int, output: str) -> str:
    return (
        f"Still running, as job {id}: a message arrived, so you are not kept waiting. The job follows your earlier "
        f"instructions, so end it with job_kill if the message changes them. You will get its result when it ends.\n"
        f"{so_far(output)}"
    )


def in_background(id: int, output: str) -> str:
    return (
        f"Running in the background as job {id}. You will get its result when it ends; job_output shows it sooner.\n"
        f"{so_far(output)}"
    )


def files_rewound(paths: list[str]) -> str:
    more = f" and {len(paths) - 20} more" if len(paths) > 20 else ""
    return f"[The user put these files back to another version: {', '.join(paths[:20])}{more}.]"
