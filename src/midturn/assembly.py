"""The coding agent: flags, environment and config files, put together into what a session is given."""

from __future__ import annotations

import contextlib
import os
from argparse import Namespace
from collections.abc import AsyncIterator, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from midturn import models
from midturn.agent import checkpoints_for, transports_for
from midturn.core.base.errors import NotFound, SetupError
from midturn.core.base.threads import in_thread
from midturn.core.journal.listing import folder_of, listings
from midturn.core.journal.store import FileStore
from midturn.core.session.lifecycle import open_session
from midturn.core.session.session import Session
from midturn.core.types.model import Model
from midturn.core.types.setup import Hooks, Limits, Setup
from midturn.tools.mcp_config import McpServer
from midturn.tools.processes.supervisor import Supervisor
from midturn.tools.shell import bash_tool
from midturn.workspace import mentions
from midturn.workspace import settings as config
from midturn.workspace.approvals import approval_hooks
from midturn.workspace.kit import Kit
from midturn.workspace.settings import Settings

if TYPE_CHECKING:
    from midturn.tools.mcp import McpToolbox


def choose_model(args: Namespace, settings: Settings) -> Model | None:
    """Flags beat the environment, which beats the files. A key alone names no model, so it comes last."""
    if args.model:
        return models.resolve(args.model, settings.providers)
    from_environment = models.from_environment(providers=settings.providers)
    named = os.environ.get("MODEL") or os.environ.get("MODEL_ID")
    if settings.model and not (from_environment and named):
        return models.resolve(settings.model, settings.providers)
    return from_environment


def has_model(args: Namespace, settings: Settings) -> bool:
    return choose_model(args, settings) is not None


class Assembly:
    """The `Host` that the surfaces get."""

    def __init__(
        self,
        args: Namespace,
        *,
        folder: Path | None = None,
        model: Model | None = None,
        store: FileStore | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.folder = (folder or Path.cwd()).resolve()
        self.store = store or FileStore()
        self.settings = settings or config.load(self.folder)
        self.attended = True
        self._args = args
        self._given_model = model
        self.model = self._model_for(self.settings)
        self._supervisors: dict[frozenset[str], Supervisor] = {}
        self._bash_tool = cache(bash_tool)

    def session_to_continue(self) -> str | None:
        if self._args.resume != "":
            return self._args.resume or None
        for listing in listings(self.store, self.folder):
            if listing.title:
                return listing.id
        raise NotFound("There is no session to continue in this folder. Start one by leaving out -c.")

    @contextlib.asynccontextmanager
    async def open(
        self, id: str | None = None, *, folder: Path | None = None, mcp_servers: Mapping[str, McpServer] | None = None
    ) -> AsyncIterator[Session]:
        settings, model = self.settings, self.model
        folder = await in_thread(self._folder_for, id, folder) if id or folder else self.folder
        if folder != self.folder:
            settings = await in_thread(config.load, folder)
            model = self._model_for(settings)
        setup = self._setup(folder, settings, model, {**settings.mcp_servers, **(mcp_servers or {})})
        async with open_session(setup, id) as session:
            for warning in settings.warnings:
                session.warn(warning)
            if self._args.plan:
                await session.set_plan(True)
            yield session

    def _folder_for(self, id: str | None, asked: Path | None) -> Path:
        began = folder_of(self.store, id) if id else None
        folder = began if began and began.is_dir() else asked or self.folder
        if not folder.is_dir():
            raise SetupError(f"{folder} is not a folder.")
        return folder.resolve()

    def _model_for(self, settings: Settings) -> Model:
        if model := self._given_model or choose_model(self._args, settings):
            return model
        raise SetupError(models.missing_model_advice(os.environ))

    def _setup(self, folder: Path, settings: Settings, model: Model, servers: Mapping[str, McpServer]) -> Setup:
        args = self._args
        keys = models.known_keys(settings.providers, os.environ)
        supervisor = self._supervisor(models.key_variables(settings.providers), keys)
        bash = self._bash_tool(supervisor, settings.tools.bash_timeout)
        mcp = _mcp_toolbox(servers, supervisor, folder)
        wanted = None if args.tools is None else args.tools.replace(",", " ").split()
        kit = Kit(folder, settings, supervisor, [bash], mcp, wanted)
        flags = {name: value for name in Limits.__struct_fields__ if (value := getattr(args, name, None)) is not None}
        return Setup(
            model=model,
            find_model=lambda spec: models.resolve(spec, settings.providers),
            effort=args.effort or settings.effort,
            store=self.store,
            folder=folder,
            system=kit.system_prompt if args.system_prompt is None else args.system_prompt,
            tools=[bash] if wanted is None or "bash" in wanted else [],  # `!command` works before any request
            toolboxes=[kit],
            hooks=[
                *_shell_hooks(settings, supervisor, folder),
                approval_hooks(settings, folder, yes=args.yes, readable=kit.readable),
                mentions.question_hooks(folder),
            ],
            limits=replace(settings.limits, **flags),
            steering=settings.steering,
            secrets=list(keys),
            attended=self.attended,
            checkpoints=checkpoints_for(folder) if settings.checkpoints else None,
            resources=[supervisor.attach, kit.attach, *([mcp.attach] if mcp else [])],
            transports=transports_for(self.store),
        )

    def _supervisor(self, variables: set[str], keys: set[str]) -> Supervisor:
        hidden = frozenset(variables | keys)
        if hidden not in self._supervisors:
            self._supervisors[hidden] = Supervisor(variables, keys)
        return self._supervisors[hidden]


def _mcp_toolbox(servers: Mapping[str, McpServer], supervisor: Supervisor, folder: Path) -> McpToolbox | None:
    if not servers:
        return None
    from midturn.tools.mcp import McpToolbox

    return McpToolbox(servers, supervisor, folder)


def _shell_hooks(settings: Settings, supervisor: Supervisor, folder: Path) -> list[Hooks]:
    if not settings.hooks:
        return []
    from midturn.workspace.shell_hooks import shell_hooks

    return shell_hooks(settings, supervisor, folder)
