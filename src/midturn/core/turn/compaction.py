"""Replacing old history with a summary. One record does it, so a stopped or failed compaction changes nothing."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import anyio

from midturn.core.base.errors import MidturnError, ModelError, describe
from midturn.core.base.threads import in_thread
from midturn.core.journal.history import CHARS_PER_TOKEN, History, estimate
from midturn.core.turn.retries import Backoff
from midturn.core.turn.turn import Turn
from midturn.core.types.events import Compacted, StatusChanged
from midturn.core.types.messages import Entry, Prompt, Step, text_in
from midturn.core.types.model import Draft, Request

ASSUMED_WINDOW = 128_000

# Shares of the context window.
THRESHOLD = 0.85
TRANSCRIPT_SHARE = 0.6
USER_WORDS_SHARE = 0.15
LAST_STEP_SHARE = 0.1

_SYSTEM = "You summarise the work of an agent, so that it can go on from your summary alone."
_INSTRUCTION = (
    "Write a summary of the conversation above. Say what is done, what was found and decided, which files and "
    "commands matter, what is still running, and what remains to do. Be exact about names and paths. "
    "Do not answer the conversation or continue it."
)


class Compactor:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._runtime = turn.runtime
        self._gave_up = False

    @property
    def _window(self) -> int:
        return self._runtime.model.context_window or ASSUMED_WINDOW

    async def run_if_due(self) -> None:
        focus, self._turn.compaction = self._turn.compaction, None
        full = self._turn.owed and not self._gave_up and self._runtime.state.history.tokens > self._window * THRESHOLD
        if focus is None and not full:
            return
        try:
            if not await self._compact(focus or "", keep_last_step=True) and focus is not None:
                self._runtime.warn("There is nothing to compact yet.", once=False)
        except Exception as error:
            failure = f"Compaction failed, and the history is unchanged. {describe(error)}"
            if not self._runtime.state.mid_work:  # it was all that this turn was for
                raise MidturnError(failure) from error
            self._gave_up = True
            self._runtime.warn(failure, once=False)

    async def run_after_overflow(self, overflow: ModelError) -> None:
        if not await self._compact("", keep_last_step=False):
            raise ModelError(f"{overflow} There is nothing to compact: /undo the message and send a shorter one.")

    async def _compact(self, focus: str, *, keep_last_step: bool) -> bool:
        history = self._runtime.state.history
        cut = _cut(history.entries, self._window * LAST_STEP_SHARE if keep_last_step else 0)
        if not cut:
            return False
        self._turn.activity = "compacting"
        self._runtime.publish(StatusChanged(what="compacting"))
        summary = await self._summarise(history.entries[:cut], focus)
        self._turn.lease.check()
        room = int(min(self._window, max(history.tokens, 4000)) * USER_WORDS_SHARE * CHARS_PER_TOKEN)
        text = self._runtime.secrets.mask(_replacement(_user_words(history, cut, room), summary))
        self._runtime.journal.append(Compacted(text=text, kept=len(history.entries) - cut))
        return True

    async def _summarise(self, entries: list[Entry], focus: str) -> str:
        """The history goes as one plain transcript. That misses the cache, but can be trimmed until it fits."""
        runtime = self._runtime
        backoff = Backoff(runtime)
        transcript = await in_thread(lambda: "\n\n".join(line for entry in entries for line in _lines(entry)))
        room = min(len(transcript), int(self._window * TRANSCRIPT_SHARE * CHARS_PER_TOKEN))
        while True:
            text = f"<conversation>\n{_clip(transcript, room)}\n</conversation>\n\n{_INSTRUCTION} {focus}".strip()
            request = Request(system=_SYSTEM, history=[Prompt(text)], purpose="summary", session_id=runtime.id)
            draft = Draft()
            try:
                finish = await self._turn.lease.run("a summary", partial(runtime.model.stream, request, draft))
            except ModelError as error:
                if error.kind == "overflow" and room > 2000:
                    room //= 2
                else:
                    await anyio.sleep(backoff.delay(error))
                continue
            finally:
                if not self._turn.lease.ended:
                    runtime.charge(draft.usage)
            if finish == "refusal" or not (summary := text_in(draft.parts()).strip()):
                raise ModelError("The model gave no summary.")
            return summary


def _cut(entries: list[Entry], last_step_tokens: float) -> int:
    """How many entries to replace. Unanswered prompts stay, and so do results that are new and small."""
    steps = (at for at in range(len(entries) - 1, -1, -1) if isinstance(entries[at], Step))
    last, previous = next(steps, None), next(steps, None)
    if last is None:
        return max(len(entries) - 1, 0)
    step = entries[last]
    fresh = isinstance(step, Step) and step.results and estimate(step) <= last_step_tokens
    return last if fresh and previous is not None else last + 1


def _user_words(history: History, cut: int, room: int) -> list[str]:
    """The first message and as many of the latest as fit. A summary might drop or soften them."""
    texts = [
        _clip(point.message.text, max(room // 2, 2000))
        for point in history.points
        if point.entries is not history.entries or point.length < cut
    ]
    latest: list[str] = []
    for text in reversed(texts[1:]):
        if latest and (room := room - len(text)) < 0:
            break
        latest.append(text)
    return texts[:1] + latest[::-1]


def _replacement(user_words: list[str], summary: str) -> str:
    said = "\n".join(f"<earlier-message>\n{text}\n</earlier-message>" for text in user_words)
    return (
        "[The conversation so far was replaced by this summary.]\n\n"
        "What the user has said, oldest first. You have already received these and acted on them, so none is new. "
        f"What they ask still stands unless a later one changed it.\n{said}\n\n"
        f"<summary>\n{summary}\n</summary>\n\n"
        "[Go on from where the summary ends.]"
    )


def _lines(entry: Entry) -> Iterator[str]:
    if isinstance(entry, Prompt):
        yield f"User: {entry.text}"
        return
    if text := text_in(entry.parts):
        yield f"Agent: {text}"
    for call, result in zip(entry.calls, entry.results, strict=True):
        yield f"Agent called {call.name} {_clip(call.arguments, 1000)}"
        yield f"Result ({result.outcome}): {_clip(result.text, 2000)}"


def _clip(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    head = room // 4
    return f"{text[:head]}\n[{len(text) - room:,} characters left out]\n{text[len(text) - (room - head) :]}"
