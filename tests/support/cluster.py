"""`make cluster`: a database, three nodes and a round-robin balancer, to try by hand. Arguments go to the nodes."""

import contextlib
import os
import secrets
import signal
import sys

from support.postgres import Postgres, Relay, why_not
from support.served import Served

PORT = 7411


def main():
    if reason := why_not():
        sys.exit(reason)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    token = os.environ.get("MIDTURN_TOKEN") or secrets.token_urlsafe(24)
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(Postgres(fsync=True)).url()
        env = {"MIDTURN_STORE": url, "MIDTURN_TOKEN": token}
        nodes = [stack.enter_context(Served(*sys.argv[1:], env=env, cwd=".")) for _ in range(3)]
        stack.enter_context(Relay(*(node.port for node in nodes), port=PORT))
        for node in nodes:
            print(f"A node at {node.url}: `kill {node.popen.pid}` drains it, and `kill -9 {node.popen.pid}` crashes it")
        print(f"The database: psql {url}\nAll three, in turn: http://127.0.0.1:{PORT}/#token={token}")
        print("Ctrl+C ends them, and deletes the database.", flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    try:
        main()
    except (AssertionError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
