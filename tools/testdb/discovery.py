"""Finding a server, or the programs to start one."""

import fcntl
import os
import re
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from tools.testdb.databases import Server, attached
from tools.testdb.processes import Daemon, UnavailableError, free_port, run, workspace

_VERSION = 18
# Root's servers run as another user, who cannot read root's home.
_CACHE = (Path("/var/cache") if os.geteuid() == 0 else Path.home() / ".cache") / "agentexperience"
_CONDA = _CACHE / f"postgresql-{_VERSION}"
_USUAL_PLACES = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql@*/bin")
_QUICK = (
    "fsync=off",
    "full_page_writes=off",
    "wal_level=minimal",
    "max_wal_senders=0",
    "shared_buffers=32MB",
)


def server(*, durable: bool = False) -> AbstractContextManager[Server]:
    """Find or start a server, or raise `UnavailableError`. A `durable` one keeps PostgreSQL's defaults."""
    settings = [word for setting in (() if durable else _QUICK) for word in ("-c", setting)]
    if dsn := os.environ.get("AGENTEXPERIENCE_TEST_DSN"):
        return attached(dsn)
    if named := os.environ.get("AGENTEXPERIENCE_TEST_POSTGRES_BIN"):
        return local(Path(named).absolute(), settings)
    if _docker_answers():
        return _container(settings)
    return local(binaries(), settings)


def binaries() -> Path:
    """Return the folder of the newest PostgreSQL with pgvector, fetching one if need be, or else of any."""
    found = _installed()
    if not any(map(_has_pgvector, found)) and shutil.which("micromamba"):
        return from_conda_forge()
    if not found:
        raise UnavailableError(
            "no PostgreSQL was found: set AGENTEXPERIENCE_TEST_DSN to a superuser's URL, start Docker, "
            "or install PostgreSQL or micromamba"
        )
    return max(found, key=lambda folder: (_has_pgvector(folder), _major_version(folder)))


def _installed() -> list[Path]:
    folders = [_CONDA / "bin", *(folder for place in _USUAL_PLACES for folder in Path("/").glob(place))]
    if on_path := shutil.which("initdb"):
        folders.append(Path(on_path).resolve().parent)
    return [each for each in folders if all((each / name).exists() for name in ("postgres", "pg_config"))]


def _configured(folder: Path, option: str) -> str:
    return subprocess.check_output([folder / "pg_config", option], text=True).strip()


def _has_pgvector(folder: Path) -> bool:
    return Path(_configured(folder, "--sharedir"), "extension", "vector.control").exists()


def _major_version(folder: Path) -> int:
    return int(re.findall(r"\d+", _configured(folder, "--version"))[0])


def from_conda_forge() -> Path:
    """Return the folder of conda-forge's PostgreSQL with pgvector, which is fetched once."""
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Test workers start together.
        if not (_CONDA / "share/extension/vector.control").exists():
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(_CONDA)]
            packages = [
                "--override-channels",
                "--channel",
                "conda-forge",
                f"postgresql={_VERSION}",
                "pgvector",
            ]
            done = subprocess.run([*create, *packages], capture_output=True, text=True)
            if done.returncode:
                raise UnavailableError(f"micromamba could not install PostgreSQL:\n{done.stderr}")
    return _CONDA / "bin"


def _docker_answers() -> bool:
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "version"], capture_output=True).returncode == 0


@contextmanager
def _container(settings: list[str]) -> Iterator[Server]:
    from testcontainers.postgres import PostgresContainer  # Slow to import.

    container = PostgresContainer(f"pgvector/pgvector:pg{_VERSION}", driver=None)
    with container.with_command(["postgres", *settings]), attached(container.get_connection_url()) as found:
        yield found


@contextmanager
def local(folder: Path, settings: list[str]) -> Iterator[Server]:
    password = secrets.token_hex(12)
    with workspace() as home:
        (home / "password").write_text(password)
        cluster = ["--pgdata=data", "--no-sync", "--encoding=UTF8", "--locale=C.UTF-8", "--lc-messages=C"]
        login = ["--username=postgres", "--pwfile=password", "--auth=scram-sha-256"]
        run([folder / "initdb", *cluster, *login], home)
        port = free_port()
        with (
            Daemon(
                [folder / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", *settings],
                home,
                ready="ready to accept connections",
                stop_signal="INT",
            ) as daemon,
            attached(f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres", daemon.restart) as found,
        ):
            yield found
