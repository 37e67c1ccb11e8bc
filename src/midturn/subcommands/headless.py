"""`midturn -p`, and `midturn` with no terminal."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import sys
import termios
from argparse import Namespace
from pathlib import Path
from typing import Any

from midturn.coding import CodingAgent
from midturn.core.base.errors import Invalid, SetupError, TooLarge
from midturn.core.types import shapes
from midturn.core.work.inbox import MAX_CHARACTERS
from midturn.surfaces import process
from midturn.surfaces.headless import Headless
from midturn.surfaces.script import Script
from midturn.workspace.options import Options

_UNREAD = "midturn: standard input was left unread. To send it with the task, add --stdin."


def main(args: Namespace) -> int:
    schema = _schema(Path(args.output_schema)) if args.output_schema else None
    host = CodingAgent(Options.of(args))
    id, task = host.session_to_continue(args.resume, args.task)
    script, unread = None, args.print and task is not None and not args.stdin
    if args.print:
        piped = "" if unread or (task is None and os.isatty(0)) else _read_input()
        if task is None and not piped.strip():
            raise Invalid('-p needs a task, as in: midturn -p "fix the failing test"')
        if args.stdin and not piped.strip():
            print("midturn: standard input is empty, so the task goes alone.", file=sys.stderr)
        task, piped = (piped, "") if task is None else (task, piped.strip() and f"<stdin>\n{piped}\n</stdin>")
        script = Script(piped=piped, schema=schema, result=args.result)

    async def run() -> int:
        return await Headless(host, json=args.json, script=script).run(id, task)

    if told := unread and _input_waits():
        print(_UNREAD, file=sys.stderr)
    status = process.run(run())
    if unread and not told and _input_waits():  # its writer was slower than the start
        print(_UNREAD, file=sys.stderr)
    return status


def _read_input() -> str:
    with open(0, encoding="utf-8-sig", errors="replace", newline="", closefd=False) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise TooLarge(f"Standard input may have {MAX_CHARACTERS:,} characters. Save it to a file, and name that.")
    if "\0" in text:
        raise Invalid("Standard input is binary or UTF-16. Pipe in UTF-8 text.")
    return text.replace("\r\n", "\n").rstrip("\n")


def _input_waits() -> bool:
    """This reads nothing, since it may be the rest of a `while read` loop's input."""
    with contextlib.suppress(OSError):
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


def _schema(path: Path) -> dict[str, Any]:
    try:
        schema = json.loads(path.read_bytes())
    except OSError as error:
        raise SetupError(f"Cannot read the schema {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise SetupError(f"{path} must hold a JSON schema, which is an object.")
    return shapes.of_type(schema).schema
