"""The way in for programs that embed midturn."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from midturn.core.base.errors import SetupError
from midturn.core.journal.file_store import FileStore
from midturn.core.session.lifecycle import open_session
from midturn.core.session.opening import Opening
from midturn.core.session.session import Session
from midturn.core.types.checkpoints import Checkpoints
from midturn.core.types.function import FunctionTool
from midturn.core.types.hooks import Hooks
from midturn.core.types.messages import Entry
from midturn.core.types.model import Model
from midturn.core.types.setup import Attachment, Limits, Setup, Steering
from midturn.core.types.store import Store
from midturn.core.types.tool import Tool

if TYPE_CHECKING:
    import pydantic_ai.models

    AnyModel = Model | pydantic_ai.models.Model | str


class Agent:
    """A model and its tools, from which sessions are opened. It has only the tools given, and reads no config file.

    `model` is a `Model`, ours or pydantic-ai's, `PROVIDER:NAME`, or None for the environment's. The default `store`
    is the one that the `midturn` program uses, and a session in a `FileStore` can be reached by `midturn send`.
    A `fallback` takes over for the rest of a turn in which the model fails. With `checkpoints`,
    undo puts back the files in `folder` as well as the conversation.
    """

    def __init__(
        self,
        model: AnyModel | None = None,
        *,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        system: str | None = None,
        hooks: Hooks | Iterable[Hooks] = (),
        limits: Limits | None = None,
        steering: Steering | None = None,
        effort: str | None = None,
        fallback: AnyModel | None = None,
        store: Store | None = None,
        folder: str | os.PathLike[str] = ".",
        checkpoints: bool = False,
    ) -> None:
        given = [tool if isinstance(tool, Tool) else FunctionTool(tool) for tool in tools]
        names = [tool.name for tool in given]
        if twice := {name for name in names if names.count(name) > 1}:
            raise SetupError(f"Two tools are named {twice.pop()!r}. Give one another name with @tool(name=...).")
        store = store or FileStore()
        folder = Path(folder).resolve()
        given_outright: dict[Literal["model", "effort"], object] = {"model": model, "effort": effort}
        self._setup = Setup(
            model=_model(model),
            fallback=None if fallback is None else _model(fallback),
            insists=[name for name, value in given_outright.items() if value is not None],
            find_model=_find_model,
            system=_no_prompt if system is None else system,
            effort=effort,
            tools=given,
            hooks=[hooks] if isinstance(hooks, Hooks) else list(hooks),
            limits=limits or Limits(),
            steering=steering or Steering(),
            store=store,
            folder=folder,
            checkpoints=checkpoints_for(folder) if checkpoints else None,
            transports=transports_for(store),
        )

    def session(
        self,
        id: str | None = None,
        *,
        create: bool = False,
        metadata: Mapping[str, Any] | None = None,
        history: Iterable[Entry] = (),
        deps: Any = None,
        model: AnyModel | None = None,
    ) -> AbstractAsyncContextManager[Session]:
        """Start a session, or reopen that one, for the length of an `async with`.

        With `create`, an id that is not known yet starts a session. `metadata` and `history` go into a new one only.
        `deps` is for tools to read, and is not stored. `model` replaces the agent's, and may hold another key.
        """
        setup = dataclasses.replace(self._setup, deps=deps)
        if model is not None:
            setup = dataclasses.replace(setup, model=_model(model), insists={*setup.insists, "model"})
        return open_session(setup, Opening(id, create, metadata, tuple(history)))


def transports_for(store: Store) -> list[Attachment]:
    if not isinstance(store, FileStore):
        return []
    from midturn.surfaces.control.server import listen

    return [partial(listen, store)]


def checkpoints_for(folder: Path) -> Checkpoints:
    from midturn.workspace.checkpoints import GitCheckpoints

    return GitCheckpoints(folder)


async def _no_prompt() -> str:
    return ""


def _model(model: AnyModel | None) -> Model:
    if isinstance(model, Model):
        return model
    if model is None or isinstance(model, str):
        return _find_model(model)
    theirs = sys.modules.get("pydantic_ai.models")  # whoever holds one of its models has loaded it
    if not (theirs and isinstance(model, theirs.Model)):
        raise TypeError(f"A model is a Model, a pydantic-ai model or PROVIDER:NAME, not {type(model).__name__}.")
    from midturn.models.pydantic_ai import PydanticAIModel

    return PydanticAIModel(model)


def _find_model(spec: str | None) -> Model:
    from midturn import models

    if model := models.from_environment() if spec is None else models.resolve(spec):
        return model
    raise SetupError(models.missing_model_advice(os.environ))
