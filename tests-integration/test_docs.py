"""Every code block in the README and the docs is run or checked, and every link leads somewhere.

A page runs from top to bottom in a scratch folder. Its Python blocks share a module, its shell blocks share a
shell, and a `text` block must be in the output of the block before it. Lines that would install, start a
whole suite or need a model are compared with the project instead: see `checked_in_place_of_running`.
"""

import ast
import asyncio
import inspect
import json
import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import tomllib
import types
from contextlib import ExitStack, closing, suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

import pytest

from tools import reference
from tools.testdb.databases import execute

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for pattern in ("*.md", "docs/*.md", "contract/*.md", "packages/*/README.md")
    for page in sorted(ROOT.glob(pattern))
]
HATCH = tomllib.loads((ROOT / "hatch.toml").read_text("utf-8"))["envs"]["default"]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    return FENCED.findall(page.read_text("utf-8"))


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


@cache
def help_of(*command):
    environment = {**os.environ, "PATH": PATH}
    return subprocess.check_output([*command, "--help"], cwd=ROOT, env=environment, encoding="utf-8")


def check_options(words):
    if options := {word for word in words if word.startswith("--")}:
        program = words[: 3 if words[1] == "-m" else 2]
        assert options <= set(re.findall(r"--[\w-]+", help_of(*program))), words


def check_install(requirements):
    """tools/installs.py does the installing. Here, each path, extra and name must be the project's own."""
    for requirement in requirements:
        target, extras = re.match(r"([\w./-]+)(?:\[(.*?)\])?", requirement).groups()
        if target.startswith("."):
            assert (ROOT / target / "pyproject.toml").exists(), requirement
        else:
            assert target in {"hatch", *HATCH["dependencies"]} or "@ git+" in requirement, requirement
        assert not extras or set(extras.split(",")) <= set(EXTRAS), requirement


def check_hatch(script, arguments):
    """The script exists, and so do the module or file that it runs and the options that it is given."""
    assert script == "python" or script in HATCH["scripts"], script
    command = HATCH["scripts"].get(script, "python {args}")
    if isinstance(command, str) and command.startswith("python"):
        words = shlex.split(command.format(args=shlex.join(arguments)))
        assert find_spec(words[2]) if words[1] == "-m" else (ROOT / words[1]).exists(), words
        check_options(words)


def checked_in_place_of_running(line):
    if not re.match(r"pip install |hatch run |.*(--embedder local|--base-url)", line):
        return False
    match shlex.split(line, comments=True):
        case ["pip", "install", *requirements]:
            check_install(requirements)
        case ["hatch", "run", script, *arguments]:
            check_hatch(script, arguments)
        case needs_a_model:
            check_options(needs_a_model)
    return True


class Shell:
    """One bash for a page, so that variables and servers last from block to block."""

    def __init__(self):
        self._process = subprocess.Popen(
            ["bash", "-euo", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PATH": PATH, "no_proxy": "127.0.0.1"},
            encoding="utf-8",
            start_new_session=True,
        )

    def run(self, script):
        """Return what the script printed, on either stream."""
        log = Path(f"{secrets.token_hex(4)}.log")
        print(f"{{\n{script}\n}} </dev/null >{log} 2>&1; echo done", file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "done\n", f"{script}\n{log.read_text('utf-8')}"
        return log.read_text("utf-8")

    def close(self):
        with self._process, suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)


def wait_for(port):
    deadline = time.monotonic() + 60
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert time.monotonic() < deadline, "the page's server did not start"
        time.sleep(0.05)


class Reader:
    """Follows a page as its reader would. Each language that a block may have is a method."""

    def __init__(self, stack, request):
        self._stack, self._fixture = stack, request.getfixturevalue
        self._capsys, self._monkeypatch = self._fixture("capsys"), self._fixture("monkeypatch")
        self._runner = stack.enter_context(asyncio.Runner())
        self._module = types.ModuleType("page")
        self._monkeypatch.setitem(sys.modules, "page", self._module)
        self._monkeypatch.chdir(self._fixture("tmp_path"))
        self._database = None
        self._printed = ""

    def follow(self, found):
        code = "".join(block for _, block in found)
        if re.search(r"(APP|OWNER)_URL", code):
            self._database = self._fixture("empty_database" if "OWNER_URL" in code else "database")
            self._monkeypatch.setenv("OWNER_URL", self._database.owner_url)
            self._monkeypatch.setenv("APP_URL", self._database.app_url)
        for language, block in found:
            assert language in {"python", "sh", "text", "json", "sql", "mermaid"}, f"unchecked:\n{block}"
            getattr(self, language)(block)

    def python(self, block):
        if "LocalEmbedder(" in block and sys.version_info >= (3, 15):
            pytest.importorskip("fastembed", reason="onnxruntime has no build for Python 3.15")
        code = compile(block, "<page>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(pending := eval(code, vars(self._module))):
            self._runner.run(pending)
        self._printed = self._capsys.readouterr().out

    def sh(self, block):
        if "curl " in block and not shutil.which("curl"):
            pytest.skip("this page needs curl")
        self._printed = ""
        script = "\n".join(line for line in block.splitlines() if not checked_in_place_of_running(line))
        if not script.strip():
            return
        if "--db lessons.db" in script and not Path("lessons.db").exists():
            self._shell.run(
                "agentexperience import runs.jsonl --verified passed --db lessons.db "
                "--scope local/support/support"
            )
        if self._database:
            script = re.sub(r"--role \w+", f"--role {self._database.role}", script)
        script = re.sub(r"^agentexperience serve .*", r"\g<0> --port 8000 &", script, flags=re.M)
        self._printed = self._shell.run(script.replace("8000", str(self._port)))
        if script.endswith("&"):
            wait_for(self._port)

    def text(self, block):
        assert block in self._printed

    def json(self, block):
        json.loads(block)

    def sql(self, block):
        """Run it as the administrator, under names that no other test run has."""
        url = self._fixture("postgres").superuser_url
        for statement in block.replace("memory", f"docs_{secrets.token_hex(4)}").split(";")[:-1]:
            self._runner.run(execute(url, statement))
            if made := re.search(r"CREATE (ROLE|DATABASE) \w+", statement):
                drop = made[0].replace("CREATE", "DROP")
                self._stack.callback(lambda drop=drop: self._runner.run(execute(url, drop)))

    def mermaid(self, block):
        """The diagram of the architecture: its groups are closed, and it names every package."""
        words = re.findall(r"\w+", block)
        assert words[0] == "flowchart"
        assert words.count("subgraph") == words.count("end")
        assert {path.parent.name for path in ROOT.glob("packages/*/pyproject.toml")} <= set(words)

    @cached_property
    def _shell(self):
        if not shutil.which("bash") or os.name != "posix":
            pytest.skip("shell blocks need bash on a POSIX system")
        shutil.copytree(ROOT / "examples", "examples")
        shutil.copy(ROOT / "examples/logs/runs.jsonl", ".")
        return self._stack.enter_context(closing(Shell()))

    @cached_property
    def _port(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            return free.getsockname()[1]


@pytest.fixture
def reader(request, monkeypatch):
    for name in list(os.environ):
        if re.match(r"AGENTEXPERIENCE_(?!TEST_|REQUIRE_)|(REPLICA|LARGE)_URL", name):
            monkeypatch.delenv(name)  # A page must never reach the developer's own database.
    with ExitStack() as stack:
        yield Reader(stack, request)


# test_reference.py compares the generated page with the command's help.
@pytest.mark.parametrize(
    "page", [each for each in PAGES if blocks(each) and each != reference.PAGE], ids=name_of
)
def test_a_page_runs_from_top_to_bottom(page, reader, caplog):
    reader.follow(blocks(page))

    assert [record.message for record in caplog.records if record.name == "agentexperience"] == []


@pytest.mark.parametrize(
    "found",
    [
        [("yaml", "a: 1\n")],
        [("sh", "false\ntrue\n")],
        [("sh", "echo one\n"), ("text", "two\n")],
        [("sh", 'pip install ".[no-such-extra]"\n')],
        [("sh", "pip install agentexperience\n")],
        [("sh", "hatch run no-such-script\n")],
        [("sh", "agentexperience reindex --embedder local --no-such-option\n")],
    ],
)
def test_a_wrong_or_unknown_block_fails(found, reader):
    with pytest.raises(AssertionError):
        reader.follow(found)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_block_or_install_command_hides_in_the_prose(page):
    assert not re.search(r"^\s*(```|~~~)", prose(page), re.M)
    for command in re.findall(r'`((?:pip install "?(?:\.|agent|hatch)|hatch run )[^`]*)`', prose(page)):
        assert checked_in_place_of_running(command)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    broken = [
        (target, anchor)
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]

    assert broken == []


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links(ROOT / "README.md")}

    assert {page.resolve() for page in ROOT.glob("docs/*.md")} <= linked


def test_the_quick_start_takes_at_most_ten_lines():
    _, wiring = (block for language, block in blocks(ROOT / "README.md") if language == "python")

    assert len([line for line in wiring.splitlines() if line]) <= 10
