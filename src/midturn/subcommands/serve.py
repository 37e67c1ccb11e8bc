"""`midturn serve`: the web page and the HTTP API."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import os
import re
import resource
import secrets
import signal
import socket
import sys

import anyio

from midturn.base import own_ports
from midturn.base.errors import SetupError
from midturn.base.network import is_loopback
from midturn.coding.agent import CodingAgent
from midturn.coding.options import Options
from midturn.core.types.store import Store
from midturn.host.node import Node
from midturn.surfaces import process
from midturn.surfaces.web.apps import served
from midturn.surfaces.web.guard import Guard
from midturn.surfaces.web.overview import Overview
from midturn.surfaces.web.page import Page
from midturn.surfaces.web.server import Server, bind

OPEN_FILES = 65_536
"""A session holds its journal, its control socket, the model's stream, its viewers and its commands' pipes."""
IDLE_SECONDS = 900
"""A session that is let go loses its MCP servers and its socket, so one that somebody works with should stay."""


def main(args: argparse.Namespace) -> int:
    # It leaves the environment, or every command that the agent runs could answer its own approvals.
    given = os.environ.pop("MIDTURN_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", given):
        raise SetupError("MIDTURN_TOKEN must be ASCII with no spaces, to fit in a header. Change it, or unset it.")
    _allow_files(OPEN_FILES)
    from_environment = os.environ.pop("MIDTURN_STORE", "").strip()  # it holds a password
    url = args.store or from_environment
    if not url:
        return process.run(_serve(args, given, None))
    from midturn.postgres import PostgresStore

    with contextlib.closing(PostgresStore(url, takeover_seconds=args.takeover)) as store:
        return process.run(_serve(args, given, store))


async def _serve(args: argparse.Namespace, given_token: str, store: Store | None) -> int:
    agent = CodingAgent(Options.of(args), store=store)
    node = agent._node(IDLE_SECONDS)
    token = given_token or secrets.token_urlsafe(24)
    signals: asyncio.Queue[signal.Signals] = asyncio.Queue()
    status = 0

    async def lifetime() -> None:
        nonlocal status
        _announce(listener, args.host, None if given_token else token)
        status = 128 + await signals.get()
        if store:
            await _drain(node, args.drain, signals)

    overview = Overview(agent, node, yes=args.yes)
    routes = Page(agent).routes() | overview.routes()
    app = Guard(served(node, agent.folder, routes), token=token, host=args.host, names=args.allow_host or ())
    with (
        bind(args.host, args.port) as listener,
        own_ports.marked(listener.getsockname()[1]),
        process.on_signals(signals.put_nowait),
    ):
        await node.start(take_over=store is not None)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(overview.run)
            tasks.start_soon(process.collect_only_when_free)
            await Server(app, node, lifetime).serve([listener])
            tasks.cancel_scope.cancel()
    return status


async def _drain(node: Node, seconds: float, signals: asyncio.Queue[signal.Signals]) -> None:
    """Hand the sessions over to other nodes. A second signal brings the deadline forward to now."""

    async def cancel_on_signal() -> None:
        await signals.get()
        group.cancel_scope.cancel()

    print(f"Handing the sessions over, within {seconds:g} s.", flush=True)
    async with anyio.create_task_group() as group:
        group.start_soon(cancel_on_signal)
        await node.drain(seconds)
        group.cancel_scope.cancel()


def _announce(listener: socket.socket, host: str, made_token: str | None) -> None:
    address, port = listener.getsockname()[:2]
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    url = f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"
    if made_token:
        print(f"Serving at {url}#token={made_token}\nToken: {made_token}", flush=True)
    else:
        print(f"Serving at {url}\nThe token is the one in MIDTURN_TOKEN.", flush=True)
    if not is_loopback(host):
        risk = "Other machines can connect, and nothing is encrypted: whoever reads the token can run commands as you."
        print(f"midturn: {risk} An ssh tunnel to 127.0.0.1 is safer.", file=sys.stderr)


def _allow_files(count: int) -> None:
    """Raise the limit on open files to that count, or as far as the system allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY:
        count = min(count, hard)
    if soft != resource.RLIM_INFINITY and soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
