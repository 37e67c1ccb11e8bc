"""Sessions in PostgreSQL, for any number of nodes. docs/nodes.md describes running them."""

import importlib.util

from midturn.core.base.errors import SetupError as _SetupError

if not importlib.util.find_spec("psycopg"):
    raise _SetupError("A store in PostgreSQL needs an extra: pip install 'midturn[postgres]'")

from midturn.nodes.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
