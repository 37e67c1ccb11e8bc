"""Commands that change the session or its model."""

from __future__ import annotations

import os
import time
from itertools import islice
from typing import TYPE_CHECKING

from midturn import models
from midturn.core.base.errors import Conflict
from midturn.core.base.threads import in_thread
from midturn.core.journal.listing import listings
from midturn.core.types.events import Configured
from midturn.core.types.store import Listing
from midturn.surfaces.terminal import wording
from midturn.surfaces.terminal.dialogs import Choice
from midturn.workspace import mentions

if TYPE_CHECKING:
    from midturn.surfaces.terminal.app import Terminal

MOST_SESSIONS = 200
EFFORTS = ("default", "low", "medium", "high")


async def new(terminal: Terminal, _: str) -> None:
    if await _may_leave(terminal):
        await _switch(terminal, None)


async def pick(terminal: Terminal, id: str) -> None:
    if id == terminal.session.id:
        raise Conflict("That is this session.")
    if not id:
        listed = listings(terminal.host.store, terminal.host.folder)
        found = await in_thread(list, islice(listed, MOST_SESSIONS))
        if not (others := [each for each in found if each.id != terminal.session.id]):
            raise Conflict("This folder has no other session.")
        choices = [Choice(each.title or "(empty)", f"{_age(each)} · {each.id}") for each in others]
        if (at := await terminal.choose("Sessions in this folder", choices)) is None:
            return
        id = others[at].id
    if await _may_leave(terminal):
        await _switch(terminal, id)


async def fork(terminal: Terminal, _: str) -> None:
    session = terminal.session
    if not (messages := session.messages()[::-1]):
        raise Conflict("There is nothing to fork yet.")
    choices = [Choice("The whole conversation"), *(Choice(f"Before: {mentions.typed(m)}") for m in messages)]
    if (at := await terminal.choose("Fork what?", choices)) is not None and await _may_leave(terminal):
        await _switch(terminal, await session.fork(messages[at - 1].id if at else None))
        terminal.painter.flash(f"This is the fork. /sessions {session.id} goes back.", 5)
        if at:
            terminal.controls.give_back(mentions.typed(messages[at - 1]))


async def model(terminal: Terminal, name: str) -> None:
    session, settings = terminal.session, terminal.host.settings
    if not name:
        current = session.view().model
        used = [record.model for record in reversed(session.transcript()) if isinstance(record, Configured)]
        ready = [
            f"{provider}:{default}"
            for provider, default in models.DEFAULT_MODELS.items()
            if provider in settings.providers or os.environ.get(models.PRESETS[provider].api_key_env or "")
        ]
        names = list(dict.fromkeys(filter(None, [current, *used, settings.model, *ready])))
        choices = [Choice(each, "in use" * (each == current)) for each in names]
        at = await terminal.choose("Model", [*choices, Choice("Another", "/model PROVIDER:NAME")])
        if at is None or at == len(names):
            terminal.controls.give_back("" if at is None else "/model ")
            return
        name = names[at]
    await session.set_model(name)
    terminal.say(f"The model is {session.view().model}{_from_when(terminal)}.")


async def effort(terminal: Terminal, level: str) -> None:
    if not level:
        current = terminal.session.view().effort or "default"
        choices = [Choice(each, "in use" * (each == current)) for each in EFFORTS]
        if (at := await terminal.choose("Reasoning effort", choices)) is None:
            return
        level = EFFORTS[at]
    await terminal.session.set_model(effort=level)
    terminal.say(f"The reasoning effort is {level}{_from_when(terminal)}.")


def _from_when(terminal: Terminal) -> str:
    return "" if terminal.session.view().status == "idle" else " from the next step"


async def _may_leave(terminal: Terminal) -> bool:
    view = terminal.session.view()
    if view.status == "idle" and not view.running:
        return True
    return await terminal.confirm("Leaving this session ends its running work. Leave?")


async def _switch(terminal: Terminal, id: str | None) -> None:
    """The model, the effort and plan mode are the user's choices, so they come along."""
    before = terminal.session.view()
    await terminal.switch(id)
    session = terminal.session
    changed = before.model if before.model != session.view().model else None
    await session.set_model(changed, effort=before.effort or "default")
    if before.plan:
        await session.set_plan(True)


def _age(listing: Listing) -> str:
    if listing.live:
        return "open elsewhere"
    minutes = int(time.time() - listing.updated) // 60
    if minutes >= 24 * 60:
        return time.strftime("%Y-%m-%d", time.localtime(listing.updated))
    return f"{wording.count(minutes // 60, 'hour') if minutes >= 60 else f'{minutes} min'} ago"
