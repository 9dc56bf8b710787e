"""Build every distribution, and use it from empty environments outside the checkout. Needs uv and git.

The wheels come from the working tree, by way of their sdists. The git URL gives the last commit.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
import time
import tomllib
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).parents[1]
PACKAGES = sorted(path.parent.name for path in ROOT.glob("packages/*/pyproject.toml"))
_ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("AGENTEXPERIENCE_", "PYTHON", "VIRTUAL_ENV"))
}
_OPTIONAL = ("vectors.mirror", "vectors.models", "vectors.postgres", "vectors.sqlite")
"""Modules that load only once their store, or their extra, is known to be there."""
_IMPORT_ALL = """
import importlib, pkgutil, sys
package = importlib.import_module(sys.argv[1])
for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
    if not module.name.endswith(("__main__", *sys.argv[2:])):
        importlib.import_module(module.name)
"""
_AWAIT = """
import ast, asyncio, sys
asyncio.run(eval(compile(sys.argv[1], "README.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)))
"""
_LOGGED_RUN = {
    "verified": True,
    "messages": [
        {"role": "user", "content": "Release the stuck lock"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "unlock", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "released"},
    ],
}


class InstallError(Exception):
    """A distribution is not what a user needs."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise InstallError(problem)


def run(folder: Path, *command: str | Path, fails: bool = False) -> str:
    done = subprocess.run(command, cwd=folder, env=_ENVIRONMENT, capture_output=True, encoding="utf-8")
    output = done.stdout + done.stderr
    require(bool(done.returncode) == fails, f"{command} exited with {done.returncode}:\n{output}")
    return output


class Installed:
    """A new environment that holds `requirements` and nothing else."""

    def __init__(self, folder: Path, *requirements: str | Path) -> None:
        self.folder = folder
        self._bin = folder / "env/bin"
        run(folder, "uv", "venv", "--python", sys.executable, "env")
        run(folder, "uv", "pip", "install", "--python", self._bin / "python", *requirements)

    def run(self, program: str, *arguments: str, fails: bool = False) -> str:
        return run(self.folder, self._bin / program, *arguments, fails=fails)

    @contextmanager
    def started(self, program: str, *arguments: str) -> Iterator[str]:
        """Yield a program's first line on standard error, and stop the program afterwards."""
        command = [str(self._bin / program), *arguments]
        with subprocess.Popen(command, cwd=self.folder, env=_ENVIRONMENT, stderr=subprocess.PIPE) as process:
            assert process.stderr
            try:
                yield process.stderr.readline().decode()
            finally:
                process.terminate()


def build(name: str, dist: Path, folder: Path) -> None:
    run(folder, "uv", "build", "--python", sys.executable, "--out-dir", dist, ROOT / "packages" / name)
    source = ROOT / "packages" / name / "src"
    expected = {
        Path(parent, file).relative_to(source).as_posix()
        for parent, _, files in os.walk(source, followlinks=True)
        for file in files
        if not file.endswith(".pyc")
    }
    expected.add(f"agentexperience/{name}/py.typed")
    # A checkout without symbolic links has a small text file where each link should be.
    expected |= {f"agentexperience/{name}/sql/{sql.relative_to(ROOT / 'sql' / name)}" for sql in _sql(name)}
    with zipfile.ZipFile(_wheel(dist, name)) as wheel:
        files = {each: wheel.read(each) for each in wheel.namelist()}
    require(expected <= set(files), f"the wheel lacks {sorted(expected - set(files))}")
    about = {Path(each).name: content for each, content in files.items() if ".dist-info/" in each}
    for notice in ("LICENSE", "NOTICE"):
        require(about.get(notice) == (ROOT / notice).read_bytes(), f"the wheel lacks the {notice}")
    with tarfile.open(next(dist.glob(f"agentexperience_{name}-*.tar.gz"))) as sdist:
        require(all(each.isfile() for each in sdist), "the sdist holds a link")
        info = sdist.extractfile(next(each for each in sdist if each.name.endswith("/PKG-INFO")))
        assert info
        for metadata in (about["METADATA"].decode(), info.read().decode()):
            require(f"# agentexperience-{name}\n" in metadata, "the metadata lacks the package's own README")
            local = re.search(rf"file:/|^Requires-Dist:.*@|{re.escape(str(ROOT))}/", metadata, re.MULTILINE)
            require(not local, f"the metadata names a local path: {local}")


def _sql(name: str) -> Iterator[Path]:
    return (ROOT / "sql" / name).rglob("*.sql")


def _wheel(dist: Path, name: str) -> Path:
    return next(dist.glob(f"agentexperience_{name}-*.whl"))


def _with_siblings(dist: Path, name: str) -> set[Path]:
    """Give each sibling by its path, so that no index is asked for a package of that name."""
    project = tomllib.loads((ROOT / "packages" / name / "pyproject.toml").read_text("utf-8"))["project"]
    siblings = re.findall(r"agentexperience-(\w+)", " ".join(project["dependencies"]))
    return {_wheel(dist, name)}.union(*(_with_siblings(dist, sibling) for sibling in siblings))


def alone(name: str, dist: Path, folder: Path) -> None:
    installed = Installed(folder, *_with_siblings(dist, name))
    installed.run("python", "-c", _IMPORT_ALL, f"agentexperience.{name}", *_OPTIONAL)
    if name == "core":
        said = installed.run("python", "-c", "import agentexperience.core as c; c.Memory('a.db')", fails=True)
        require("pip install ./packages/sqlite" in said, said)


def quick_start(requirements: list[str | Path], folder: Path) -> None:
    installed = Installed(folder, *requirements)
    readme = (ROOT / "README.md").read_text("utf-8")
    code, shown = (re.findall(rf"^```{kind}\n(.*?)^```", readme, re.M | re.S) for kind in ("python", "text"))
    printed = installed.run("python", "-c", _AWAIT, "\n".join(code))
    require(shown[0] in printed, f"the quick start printed:\n{printed}")
    _import_a_run(installed)


def _import_a_run(installed: Installed) -> None:
    (installed.folder / "runs.jsonl").write_text(json.dumps(_LOGGED_RUN))
    installed.run("agentexperience", "import", "runs.jsonl")
    block = installed.run("agentexperience", "recall", "Release the stuck lock")
    require("Steps: unlock" in block, f"after an import, recall printed:\n{block}")


def console(folder: Path) -> None:
    installed = Installed(folder, f"{ROOT}[cli,web]")
    _import_a_run(installed)
    with installed.started("agentexperience", "serve", "--port", "0") as said:
        require(said.startswith("Serving"), said)
        with build_opener(ProxyHandler({})).open(said.split()[-1], timeout=30) as page:
            require(b"imported" in page.read(), "the console does not list the imported run")


def missing_parts(folder: Path) -> None:
    installed = Installed(folder, ROOT)
    uses = {
        "maf": "import agentexperience.maf",
        "web": "import agentexperience.web",
        "telemetry": "import agentexperience.telemetry",
        "postgres": "import agentexperience.postgres",
        "local": "import agentexperience.vectors as v; v.LocalEmbedder()",
        "vectors": "import agentexperience.core as c, agentexperience.core.testing as t;"
        "c.Memory('a.db', embedder=t.ScriptedEmbedder())",
    }
    said = {extra: installed.run("python", "-c", code, fails=True) for extra, code in uses.items()}
    said["cli"] = installed.run("agentexperience", "--help", fails=True)
    for extra, output in said.items():
        require(f'pip install ".[{extra}]"' in output.splitlines()[-1], output)


def _passes(title: str, step: Callable[[Path], None]) -> bool:
    with TemporaryDirectory() as folder:
        try:
            step(Path(folder))
        except InstallError as error:
            print(f"FAILED {title}: {error}", flush=True)
            return False
    print(f"ok     {title}", flush=True)
    return True


def _run_all(steps: dict[str, Callable[[Path], None]]) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        if not all(list(pool.map(_passes, steps, steps.values()))):
            sys.exit(1)


def main() -> None:
    started = time.monotonic()
    with TemporaryDirectory() as scratch:
        dist = Path(scratch)
        _run_all({f"{name} builds": partial(build, name, dist) for name in PACKAGES})
        wheels = _with_siblings(dist, "maf") | _with_siblings(dist, "cli")
        url = f"agentexperience[maf,cli] @ git+{ROOT.as_uri()}"
        _run_all(
            {
                "the quick start and import, from a git URL": partial(quick_start, [url]),
                "the quick start and import, from wheels": partial(quick_start, [*wheels]),
                "serve, from .[cli,web]": console,
                "each missing part names its install command": missing_parts,
                **{f"{name} installs alone": partial(alone, name, dist) for name in PACKAGES},
            }
        )
    print(f"Every install works ({time.monotonic() - started:.0f} s)")


if __name__ == "__main__":
    main()
