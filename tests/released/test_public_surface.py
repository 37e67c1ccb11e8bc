"""What programs may rely on. A line of `public-surface.txt` is never removed or changed; new ones are added."""

import dataclasses
import inspect
from pathlib import Path

import msgspec

import midturn
from midturn import cli, events, postgres, testing, web
from midturn.core.session.commands import COMMANDS
from midturn.core.session.handle import Handle
from midturn.surfaces.web import routes
from midturn.tools import agents, files, jobs, search
from midturn.tools.shell import bash_tool
from midturn.workspace.schema import Config

SNAPSHOT = Path(__file__).with_name("public-surface.txt")


def parameters(name, function):
    for at, given in enumerate(inspect.signature(function).parameters.values()):
        if given.name != "self" and not given.name.startswith("_"):
            place = "" if given.kind is given.KEYWORD_ONLY else f"{at}: "
            yield f"{name}({place}{given.name}{'' if given.default is given.empty else '?'})"


def members(name, thing):
    yield name
    if not inspect.isclass(thing):
        yield from parameters(name, thing) if callable(thing) else ()
    elif issubclass(thing, msgspec.Struct) or dataclasses.is_dataclass(thing):
        yield from (f"{name}.{field}" for field in inspect.signature(thing).parameters)
    else:
        if thing in (
            midturn.Agent,
            midturn.FileStore,
            midturn.ModelError,
            postgres.PostgresStore,
            testing.ScriptedModel,
        ):
            yield from parameters(name, thing)
        for attribute, value in vars(thing).items():
            if not attribute.startswith("_"):
                yield from [f"{name}.{attribute}"] if thing is Handle else members(f"{name}.{attribute}", value)


def settings(kind, place):
    for field in getattr(kind, "fields", ()):
        yield f"{place}{field.name}"
        inner = getattr(field.type, "value_type", None) or getattr(field.type, "item_type", field.type)
        yield from settings(inner, f"{place}{field.name}.")


def surface():
    for module in (midturn, events, postgres, testing, web):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    yield from members("Handle", Handle)
    top, subcommands = cli.all_parsers()
    for parser in (top, *subcommands.values()):
        yield from (f"$ {parser.prog} {flag}" for action in parser._actions for flag in action.option_strings)
    for name, command in COMMANDS.items():
        yield from (f"command {name} {field}".strip() for field in ("", *command.__struct_fields__))
    yield from (f"route {method} {path}" for path, handlers in routes.api().items() for method in handlers)
    for tool in (bash_tool(None), *files.TOOLS, *search.search_tools(None), *jobs.TOOLS, *agents.agent_tools(1, 1)):
        yield from (f"tool {tool.name} {field}".strip() for field in ("", *tool.spec.parameters["properties"]))
    yield from settings(msgspec.inspect.type_info(Config), "config ")


def test_nothing_public_is_gone_and_nothing_became_public_unnoticed():
    released, now = set(SNAPSHOT.read_text().splitlines()), set(surface())
    assert sorted(released - now) == [], "programs rely on these"
    assert sorted(now - released) == [], f"if these are meant to be public, add them to {SNAPSHOT.name}"
