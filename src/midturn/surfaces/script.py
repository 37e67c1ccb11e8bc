"""What a script gives `-p` besides its task, and what it gets back as JSON."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import msgspec

from midturn.core.session.session import Session
from midturn.core.types.events import CallEnded
from midturn.core.types.messages import TurnResult


@dataclass(frozen=True, kw_only=True)
class Script:
    piped: str = ""
    schema: dict[str, Any] | None = None
    result: bool = False

    @property
    def wants_json(self) -> bool:
        return self.result or self.schema is not None

    def outcome(self, session: Session, result: TurnResult, since: int) -> bytes | None:
        """What to print in the end, if it is not the answer in words. It is ASCII, so no escape can be in it."""
        if not self.result:
            return json.dumps(result.output).encode() if self.wants_json and result.reason == "done" else None
        calls = (record for record in session.transcript() if isinstance(record, CallEnded) and record.seq > since)
        whole = {
            "session_id": session.id,
            "reason": result.reason,
            "text": result.text,
            "output": result.output,
            "usage": msgspec.structs.asdict(result.usage),
            "denied": [{"tool": call.name, "title": call.title} for call in calls if call.result.outcome == "denied"],
        }
        return json.dumps(whole).encode()
