"""Server processes that do not run as root, and do not outlive us."""

import os
import pwd
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

# The pipe on standard input closes however we end, SIGKILL included, and the server is then signalled.
_TETHERED = 'exec 3<&0; (read _ <&3; kill -"$0" $$) & exec "$@"'
_START_SECONDS = 60


class UnavailableError(Exception):
    """A program that the tests need is not on this machine. The message says how to get it."""


def _unprivileged() -> dict[str, Any]:
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def workspace() -> Iterator[Path]:
    """A temporary folder that belongs to the user who runs the servers."""
    with TemporaryDirectory(prefix="agentexperience-testdb-") as folder:
        if user := _unprivileged():
            os.chown(folder, user["user"], user["group"])
        yield Path(folder)


def run(command: Sequence[str | Path], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **_unprivileged())
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Daemon:
    """Runs `command` in `folder` inside a `with` block, which is entered once it has logged `ready`."""

    def __init__(self, command: Sequence[str | Path], folder: Path, *, ready: str, stop_signal: str) -> None:
        self._command: list[str | Path] = ["sh", "-c", _TETHERED, stop_signal, *command]
        self._folder = folder
        self._ready = ready

    def __enter__(self) -> Daemon:
        log = self._folder / "log"
        with log.open("w") as output:
            self._process = subprocess.Popen(
                self._command,
                cwd=self._folder,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **_unprivileged(),
            )
        deadline = time.monotonic() + _START_SECONDS
        while self._ready not in log.read_text():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"{self._command[4]} did not start:\n{log.read_text()}")
            time.sleep(0.01)
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.communicate(b"\n")

    def restart(self) -> None:
        self.__exit__()
        self.__enter__()
