"""What the next request is made of, besides the history: the model, the effort, the system prompt and the tools."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from midturn.base.errors import Invalid, ModelError
from midturn.core.journal.journal import Journal
from midturn.core.leases import Lease
from midturn.core.turn.retries import Backoff
from midturn.core.types.events import Chosen, Configured
from midturn.core.types.model import Draft, Finish, Model, Request, ToolSpec
from midturn.core.types.setup import Setup
from midturn.core.types.tool import Occasion, Tool


class Requests:
    def __init__(self, journal: Journal, setup: Setup) -> None:
        self._journal = journal
        self._state = journal.state
        self._setup = setup
        self._acquired: list[Model] = []
        self._chosen = setup.model
        self._falling_back = False
        stored = self._state.configured.system if self._state.configured else None  # promise: H4 false
        self.system = setup.system if isinstance(setup.system, str) else stored
        self.tools = self._offered(list(setup.tools))
        self._masked_from: tuple[object, ...] = ()
        self._masked: tuple[str, tuple[ToolSpec, ...]] = ("", ())
        """The system prompt and the tools without secrets. They seldom change, and nor do the secrets."""

    @property
    def model(self) -> Model:
        return self._setup.fallback if self._falling_back and self._setup.fallback else self._chosen

    @property
    def effort(self) -> str | None:
        return self._state.chosen.effort if self._state.chosen else None

    @property
    def can_fall_back(self) -> bool:
        return self._setup.fallback not in (None, self.model)

    def advice(self, occasion: Occasion) -> str:
        """Return what the offered tools have to say on that occasion, with a space before each sentence."""
        return "".join(f" {tool.advice[occasion]}" for tool in self.tools.values() if occasion in tool.advice)

    def find(self, model: Model | str) -> Model:
        if isinstance(model, Model):
            return model
        known = (each for each in (*self._acquired, self._setup.model) if each.name == model)
        return next(known, None) or self._setup.find_model(model)

    def choose(self, model: Model | str | None, effort: str | None = None) -> None:
        """Change the model and the effort, or neither if one is bad. The effort "default" leaves it to the service."""
        if effort is not None and not effort.isalpha():  # promise: J2 false
            raise Invalid(f"{effort!r} is not a reasoning effort. Try low, medium, high or default.")
        self.use(
            self._chosen if model is None else self.find(model),
            {None: self.effort, "default": None}.get(effort, effort),
        )

    def use(self, model: Model, effort: str | None) -> None:
        self._acquire(model)
        self._falling_back = self._falling_back and model is self._chosen
        self._chosen = model
        old = self._state.chosen
        if not old or (old.model, old.effort) != (model.name, effort):
            self._journal.append(Chosen(model=model.name, effort=effort))

    def fall_back(self, on: bool) -> None:
        self._falling_back = on
        self._acquire(self.model)

    async def release(self) -> None:
        while self._acquired:
            await self._acquired.pop().release()

    async def load(self, lease: Lease[Any]) -> None:
        """Fetch the system prompt and the tools that are not given outright."""
        setup = self._setup
        if self.system is None and callable(setup.system):
            self.system = await lease.run("the system prompt", setup.system)
        if setup.toolboxes:
            boxes = [await lease.call("a toolbox", box.tools) for box in setup.toolboxes]
            self.tools = self._offered([tool for tools in (setup.tools, *boxes) for tool in tools])

    def configure(self, *, anew: bool = False) -> None:
        """Journal a break if the next request will not start as the last one did."""
        old = self._state.configured
        new = self._configuration()
        if anew or not old or (old.model, old.system, old.tools) != (new.model, new.system, new.tools):
            self._journal.append(new)

    def next(self) -> Request:
        configured = self._state.configured or self._configuration()
        history = self._state.history
        return Request(
            system=configured.system,
            tools=configured.tools,
            history=history.entries[:],
            history_tokens=history.tokens,
            signed_from=history.signed_from,
            effort=self.effort,
            session_id=self._state.id,
        )

    def attempt(self, request: Request, draft: Draft) -> Callable[[], Awaitable[Finish]]:
        """Return the work of sending it once, to the model that is in force now."""
        send = partial(self._journal.observer.request, request=request, draft=draft)
        model = self.model
        fallback = self._setup.fallback

        async def aside() -> Finish:
            """Send a side question or a summary, which falls back by itself. A turn does so for all of its steps."""
            try:
                return await send(model)
            except ModelError as error:
                if not fallback or error.kind not in ("fatal", "filtered", "transient") or draft.parts():
                    raise
                self._acquire(fallback)
                return await send(fallback)

        return aside if request.purpose != "step" and self.can_fall_back else partial(send, model)

    def backoff(self, *, announce: bool = True) -> Backoff:
        return Backoff(self._setup.limits, self._journal.publish) if announce else Backoff(self._setup.limits)

    def _acquire(self, model: Model) -> None:
        if model not in self._acquired:
            model.acquire()
            self._acquired.append(model)
        self._journal.secrets.add(model.secrets)

    def _offered(self, tools: list[Tool]) -> dict[str, Tool]:
        return {tool.name: tool for tool in tools if self._setup.only is None or tool.name in self._setup.only}

    def _configuration(self) -> Configured:
        secrets = self._journal.secrets
        specs = [tool.spec for tool in self.tools.values()]
        given = (secrets.version, self.system, specs)
        if given != self._masked_from:
            self._masked_from = given
            self._masked = secrets.mask(self.system or ""), tuple(map(secrets.masked, specs))
        system, tools = self._masked
        return Configured(model=self.model.name, system=system, tools=tools)
