"""Numbers and states, in few words."""

from __future__ import annotations

from pathlib import Path

from midturn.core.types.messages import Message, Outcome
from midturn.core.types.view import JobKind

OUTCOMES: dict[Outcome, str] = {
    "ok": "done",
    "error": "failed",
    "denied": "denied",
    "not_started": "not started",
    "interrupted": "interrupted",
    "detached": "runs on",
    "unknown": "outcome unknown",
}
KINDS: dict[JobKind, str] = {
    "aside": "job",
    "agent": "agent",
    "background": "background job",
    "leftover": "job",
}


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def tokens(number: int) -> str:
    return f"{number / 1e6:.1f}M" if number >= 999_500 else f"{number / 1e3:.0f}k" if number >= 1000 else str(number)


def dollars(cost: float) -> str:
    return f"${cost:.2f}" if cost >= 0.1 or not cost else f"${cost:.3f}" if cost >= 0.001 else "<$0.001"


def waiting(message: Message) -> str:
    return "parked" if message.parked else {"now": "steer", "step": "next step", "turn": "queued"}[message.when]


def folder(path: str) -> str:
    home = Path.home()
    return str("~" / Path(path).relative_to(home)) if Path(path).is_relative_to(home) and home.name else path
