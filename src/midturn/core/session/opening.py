"""Taking a session from its store, and what its new owner says first."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from midturn.base import ids
from midturn.base.errors import Conflict, Invalid, MidturnError, NotFound
from midturn.base.secrets import storable
from midturn.base.threads import in_thread
from midturn.core.journal.history import repaired
from midturn.core.journal.journal import Journal
from midturn.core.journal.views import Stored, damage_warning
from midturn.core.session.runtime import Runtime
from midturn.core.types.events import Created, Rewritten
from midturn.core.types.messages import Entry, Prompt, Step, Text
from midturn.core.types.model import Model
from midturn.core.types.setup import Setup
from midturn.core.types.store import Log, Store
from midturn.core.types.view import View
from midturn.core.work.inbox import checked_data

log = logging.getLogger("midturn")


class Opening(Struct, frozen=True):
    """Which session to open, and how."""

    id: str | None = None
    """None starts a new one."""
    create: bool = False
    """Start it under that id if it does not exist. `history` is for a new one only."""
    metadata: Mapping[str, Any] | None = None
    history: Sequence[Entry] = ()
    takeover: bool = False
    """Go on with the turn in which its last owner died."""
    again: bool = False
    """A pool opens it for reasons of its own, so the setup overrides a choice only if that has changed."""
    no_wider: bool = False
    """It is to have no right that it lacked under the flags that it last had."""


def as_entry(given: Entry | Mapping[str, str]) -> Entry:
    match given:
        case Prompt() | Step():
            return given
        case {"role": "user", "content": str(text)}:
            return Prompt(storable(text))
        case {"role": "assistant", "content": str(text)} if not given.get("tool_calls"):
            return Step((Text(storable(text)),) if text.strip() else ())
    raise Invalid(f"A history holds Prompts, Steps, and user or assistant messages of text, but not {given!r:.200}.")


async def load(store: Store, opening: Opening) -> Journal:
    """Take the lock and fold the journal on a thread. If the caller gives up meanwhile, the lock is let go.

    A thread cannot be cancelled, so it may finish before or after the caller has gone. `turnstile` decides which: if
    the thread comes first it leaves the journal in `loaded` for the caller to close, and else it closes it itself.
    """
    id = ids.new_session_id() if opening.id is None else opening.id
    if opening.create and not ids.is_session_id(id):
        raise Invalid(f"{id!r} cannot name a session. Use {ids.SESSION_ID_RULE}.")
    checked_data(dict(opening.metadata or {}), "A session's metadata")
    turnstile = threading.Lock()
    loaded: list[Journal] = []
    wanted = True

    def take() -> Log:
        try:
            return store.open(id, create=opening.id is None)
        except NotFound:
            if opening.create:
                return store.open(id, create=True)
            raise

    def fold() -> Journal:
        opened = take()
        try:
            journal = Journal(id, opened)
        except BaseException:
            opened.close()
            raise
        with turnstile:
            if wanted:
                loaded.append(journal)
            else:
                opened.close()
        return journal

    try:
        return await in_thread(fold)
    except BaseException:
        with turnstile:
            wanted = False
        for journal in loaded:
            journal.log.close()
        raise


def announce(runtime: Runtime, opening: Opening) -> None:
    """Append a new owner's first records, and then whatever the setup overrides of what the journal says."""
    journal = runtime.journal
    state = runtime.state
    setup = runtime.setup
    given = _given(setup)
    overrides = {name for name, value in given.items() if not opening.again or state.given.get(name) != value}
    is_untouched = len(journal.feed.records) <= 1
    if journal.is_new:
        _create(runtime, opening, given)
    else:
        require_metadata(state.id, state.created.metadata, opening.metadata)
        if journal.unrecorded:
            journal.append(journal.unrecorded)  # promise: O3
        journal.append(state.change_of_owner(takeover=opening.takeover, given=given, flags=setup.flags))
    if journal.damaged:
        journal.warn(warning := damage_warning(state.id, journal.damaged))
        log.warning(warning)
    if state.configured and journal.damaged:
        journal.append(replace(state.configured))  # a break: thinking was signed for a history that is not this one

    kept = state.chosen
    model = _kept_model(runtime, kept.model, quiet=opening.again) if kept and "model" not in overrides else setup.model
    runtime.requests.use(model, kept.effort if kept and "effort" not in overrides else setup.effort)
    if (is_untouched or "mode" in overrides) and setup.mode != state.mode:
        journal.append(state.change_of_mode(setup.mode))


def as_reopened(setup: Setup, stored: Stored) -> View:
    """Return a stored session's view with the settings that it gets once a pool with that setup opens it."""
    if stored.view.parent:  # a subagent is never opened again
        return stored.view
    new: dict[str, Any] = dict(_given(setup).items() - stored.state.given.items())
    if "effort" in new:
        new["effort"] = setup.effort
    if "mode" in new:
        new["plan"] = setup.mode == "plan"
    return replace(stored.view, yes=setup.yes, **new)


def _given(setup: Setup) -> dict[str, str]:
    offered = {"model": setup.model.name, "effort": setup.effort or "default", "mode": setup.mode}
    return {name: offered[name] for name in setup.overrides}


def require_metadata(id: str, stored: Mapping[str, Any], asked: Mapping[str, Any] | None) -> None:
    """Refuse a session that was made with other metadata than was asked for. It is somebody else's."""
    for name, value in checked_data(dict(asked or {}), "A session's metadata").items():
        if name not in stored or stored[name] != value:
            raise Conflict(f"The id {id!r} is taken by a session whose metadata has another {name!r}. Use another id.")


def _create(runtime: Runtime, opening: Opening, given: dict[str, str]) -> None:
    created = Created(
        id=runtime.state.id,
        folder=storable(str(runtime.setup.folder)),
        parent=runtime.parent.runtime.state.id if runtime.parent else None,
        role=runtime.setup.role,
        metadata=checked_data(dict(opening.metadata or {}), "A session's metadata"),
        model=runtime.setup.model.name,
        effort=runtime.setup.effort,
        given=given,
        flags=runtime.setup.flags,
    )
    runtime.journal.append(created)
    if opening.history:
        runtime.journal.append(Rewritten(history=repaired(opening.history, at_rest=True)))


def _kept_model(runtime: Runtime, name: str, *, quiet: bool) -> Model:
    setup: Setup = runtime.setup
    try:
        if (model := runtime.requests.find(name)).name != name:
            raise NotFound("It is not known here.")
    except MidturnError as error:
        runtime.journal.warn(f"This session used {name}, and goes on with {setup.model.name}. {error}")
        return setup.model
    if model is not setup.model and not quiet:
        runtime.journal.warn(f"This session goes on with {name}, which it used before, and not {setup.model.name}.")
    return model
