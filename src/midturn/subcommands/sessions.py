from __future__ import annotations

import sys
import time
from argparse import Namespace
from pathlib import Path

import msgspec

from midturn.core.journal.file_store import FileStore
from midturn.core.journal.listing import listings
from midturn.surfaces.text import plain


def main(args: Namespace) -> int:
    found = list(listings(FileStore(), None if args.all else Path.cwd(), subagents=args.all))
    if args.json:
        print(msgspec.json.encode(found).decode())
        return 0
    if not found:
        print("No sessions yet." if args.all else "No sessions in this folder. --all lists every one.", file=sys.stderr)
    for session in found:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(session.updated))
        role = f"[subagent of {session.parent}] " if session.parent else ""
        where = f"  ({session.folder})" if args.all else ""
        state = "live" if session.live else ""
        print(plain(f"{session.id}  {when}  {state:<4}  {role}{session.title or '(empty)'}{where}"))
    return 0
