"""A real PgBouncer in transaction mode."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tools.testdb.databases import Db, Server
from tools.testdb.processes import Daemon, UnavailableError, free_port, workspace

# Round robin hands consecutive transactions to different backends, which is what breaks a careless client.
_CONFIGURATION = """\
[databases]
* = host={host} port={server_port}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = md5
auth_file = users
pool_mode = transaction
default_pool_size = {size}
max_client_conn = 500
server_round_robin = 1
server_login_retry = 0
log_connections = 0
log_disconnections = 0
"""


@dataclass(frozen=True)
class Pooler:
    port: int

    def through(self, db: Db) -> Db:
        """Return `db` with the owner's and the application's URLs pointing here."""
        return db.via(self.port)


@contextmanager
def pgbouncer(server: Server, *, size: int = 3) -> Iterator[Pooler]:
    """Start a pooler for all of the server's databases, with `size` backends for each user of each."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if program is None:
        raise UnavailableError("no PgBouncer was found: install the pgbouncer package")
    (host, server_port), port = server.address, free_port()
    with workspace() as home:
        (home / "users").write_text(
            "".join(f'"{user}" "{word}"\n' for user, word in server.passwords.items())
        )
        (home / "pgbouncer.ini").write_text(
            _CONFIGURATION.format(host=host, server_port=server_port, port=port, size=size)
        )
        # It keeps nothing, and which signal stops it without waiting for clients depends on its version.
        with Daemon([program, "pgbouncer.ini"], home, ready="process up", stop_signal="KILL"):
            yield Pooler(port)
