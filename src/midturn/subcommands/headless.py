from __future__ import annotations

from argparse import Namespace

from midturn.assembly import Assembly
from midturn.surfaces import process
from midturn.surfaces.headless import Headless


def main(args: Namespace) -> int:
    host = Assembly(args)
    id = host.session_to_continue()

    async def run() -> int:
        return await Headless(host, json=args.json, read_input=not args.print).run(id, args.task)

    return process.run(run())
