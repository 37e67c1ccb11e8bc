"""A real PostgreSQL server on loopback, in a temporary folder, and a network to it that can fail."""

import contextlib
import glob
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

PASSWORD = "made-up-password-4711"


def programs():
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    return Path(initdb).resolve().parent if (initdb := shutil.which("initdb") or (debian and debian[-1])) else None


def why_not():
    return None if programs() else "PostgreSQL is not installed (no initdb), so many nodes are not tested"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Postgres:
    """Without `fsync` it still survives its own crash, though not the machine's."""

    def __init__(self, *, fsync=False):
        self.port, self._fsync = free_port(), fsync
        self._names = (f"test{number}" for number in itertools.count())
        nobody = pwd.getpwnam("nobody") if os.getuid() == 0 else None  # it refuses to run as root
        self._as = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if nobody else {}

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="midturn-postgres-", dir="/tmp"))
        (secret := self._folder / "password").write_text(PASSWORD)
        for path in (self._folder, secret) if self._as else ():
            os.chown(path, self._as["user"], self._as["group"])
        options = ["-U", "midturn", "--pwfile", secret, "-A", "password", "-E", "UTF8", "--locale", "C", "--no-sync"]
        command = [programs() / "initdb", "-D", "data", *options]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._as)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        import psycopg

        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        settings |= {"fsync": self._fsync, "shared_buffers": "64MB"}
        command = [programs() / "postgres", "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]
        with (self._folder / "log").open("a") as log:
            self.server = subprocess.Popen(command, cwd=self._folder, stderr=log, start_new_session=True, **self._as)
        while True:
            with contextlib.suppress(psycopg.OperationalError):
                return self.sql(self.url(), "SELECT 1")
            assert self.server.poll() is None, (self._folder / "log").read_text()
            time.sleep(0.05)

    def stop(self):
        """As in a crash: it has to recover when it starts again."""
        self.server.send_signal(signal.SIGQUIT)
        self.server.wait()

    def url(self, database="postgres"):
        return f"postgresql://midturn:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_store(self):
        """The URL of an empty schema, which is far quicker to make and to delete than a database."""
        self.sql(self.url(), f"CREATE SCHEMA {(name := next(self._names))}")
        return f"{self.url()}?options=-csearch_path%3D{name}&application_name={name}"

    def connections(self, url):
        theirs = "application_name = current_setting('application_name') AND pid <> pg_backend_pid()"
        return self.sql(url, f"SELECT count(*) FROM pg_stat_activity WHERE {theirs}")[0][0]

    @staticmethod
    def sql(url, statement, *values):
        import psycopg

        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None


class Relay:
    """Passes each connection on to the next of these loopback ports that answers: a network, or a load balancer."""

    def __init__(self, *ports, port=0):
        self.ports = list(ports)
        self.down = False
        """While it is, new connections are dropped."""
        self.lose_answer_to = None
        """The connection that next sends these bytes is cut once they have been acted on."""
        self._listener = socket.create_server(("127.0.0.1", port))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._doomed, self._turns = set(), set(), itertools.count()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def to(self, url):
        return url.replace(f":{self.ports[0]}/", f":{self.port}/")

    def cut(self, *, and_stay_down=False):
        self.down = and_stay_down
        _hang_up(*self._sockets.copy())

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                if self.down or not (server := self._connect()):
                    client.close()
                    continue
                self._sockets |= {client, server}
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _connect(self):
        for _ in self.ports:
            with contextlib.suppress(OSError):
                return socket.create_connection(("127.0.0.1", self.ports[next(self._turns) % len(self.ports)]))

    def _pass_on(self, source, target):
        with source, contextlib.suppress(OSError):
            while (data := source.recv(65536)) and source not in self._doomed:
                if self.lose_answer_to and self.lose_answer_to in data:
                    self.lose_answer_to = None
                    self._doomed.add(target)
                target.sendall(data)
        _hang_up(target)
        self._sockets.discard(source)


def _hang_up(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
