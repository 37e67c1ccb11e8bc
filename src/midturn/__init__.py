"""A coding agent, and the runtime under it, that can be stopped and steered at any instant.

The names here, `midturn.events` and `midturn.testing` are the public interface. They load on first use, which
keeps the command line quick to start.
"""

from __future__ import annotations

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from midturn.agent import Agent as Agent
    from midturn.core.context import ToolContext as ToolContext
    from midturn.core.errors import Cancelled as Cancelled
    from midturn.core.errors import Closed as Closed
    from midturn.core.errors import Conflict as Conflict
    from midturn.core.errors import Invalid as Invalid
    from midturn.core.errors import MidturnError as MidturnError
    from midturn.core.errors import ModelError as ModelError
    from midturn.core.errors import NotFound as NotFound
    from midturn.core.errors import SetupError as SetupError
    from midturn.core.errors import StorageError as StorageError
    from midturn.core.errors import ToolError as ToolError
    from midturn.core.messages import Image as Image
    from midturn.core.messages import Message as Message
    from midturn.core.messages import Prompt as Prompt
    from midturn.core.messages import Result as Result
    from midturn.core.messages import Step as Step
    from midturn.core.messages import TurnResult as TurnResult
    from midturn.core.messages import Usage as Usage
    from midturn.core.model import Model as Model
    from midturn.core.session import Session as Session
    from midturn.core.setup import Hooks as Hooks
    from midturn.core.setup import Limits as Limits
    from midturn.core.setup import NextStep as NextStep
    from midturn.core.setup import Steering as Steering
    from midturn.core.setup import StepInfo as StepInfo
    from midturn.core.store import FileStore as FileStore
    from midturn.core.store import MemoryStore as MemoryStore
    from midturn.core.store import Store as Store
    from midturn.core.tool import tool as tool

_MODULES = {
    "agent": "Agent",
    "core.context": "ToolContext",
    "core.errors": "Cancelled Closed Conflict Invalid MidturnError ModelError NotFound SetupError StorageError "
    "ToolError",
    "core.messages": "Image Message Prompt Result Step TurnResult Usage",
    "core.model": "Model",
    "core.session": "Session",
    "core.setup": "Hooks Limits NextStep Steering StepInfo",
    "core.store": "FileStore MemoryStore Store",
    "core.tool": "tool",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'midturn' has no attribute {name!r}")
        return getattr(importlib.import_module(f"midturn.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
