"""A real PostgreSQL server for tests, conformance cases and benchmarks.

Every call blocks, and may be made with or without a running event loop.
"""

from tools.testdb.databases import Db, Server, execute
from tools.testdb.discovery import server
from tools.testdb.pooler import Pooler, pgbouncer
from tools.testdb.processes import UnavailableError
from tools.testdb.replication import Standby, streaming

__all__ = [
    "Db",
    "Pooler",
    "Server",
    "Standby",
    "UnavailableError",
    "execute",
    "pgbouncer",
    "server",
    "streaming",
]
