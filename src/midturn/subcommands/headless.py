from __future__ import annotations

from argparse import Namespace

from midturn.coding import CodingAgent
from midturn.surfaces import process
from midturn.surfaces.headless import Headless
from midturn.workspace.options import Options


def main(args: Namespace) -> int:
    host = CodingAgent(Options.of(args))
    id = host.session_to_continue(args.resume)

    async def run() -> int:
        return await Headless(host, json=args.json, read_input=not args.print).run(id, args.task)

    return process.run(run())
