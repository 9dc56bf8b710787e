"""`agentexperience serve`."""

import re
import signal
import subprocess
import sys

import httpx
import pytest
from click.testing import CliRunner

from agentexperience.cli import main


def test_it_serves_loopback_and_refuses_a_foreign_host(tmp_path):
    database = str(tmp_path / "lessons.db")
    assert CliRunner().invoke(main, ["migrate", "--db", database]).exit_code == 0
    command = [sys.executable, "-m", "agentexperience.cli", "serve", "--db", database, "--port", "0"]

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address, port = re.search(r"http://127\.0\.0\.1:(\d+)/", server.stderr.readline()).group(0, 1)
            hosts = (f"127.0.0.1:{port}", f"localhost:{port}", f"other.test:{port}", "localhost.other.test")
            with httpx.Client(trust_env=False, timeout=30) as web:
                statuses = [web.get(address, headers={"Host": host}).status_code for host in hosts]
                erase = web.post(f"{address}api/records/{'1' * 32}/erase", json={"confirm": True})
            taken = CliRunner().invoke(main, ["serve", "--db", database, "--port", port])
        finally:
            server.send_signal(signal.SIGINT)
        rest = server.stderr.read()

    assert statuses == [200, 200, 400, 400]
    assert erase.status_code == 403
    assert "already in use" in taken.stderr
    assert (server.returncode, rest) == (0, "")


@pytest.mark.parametrize("module", ["uvicorn", "agentexperience.web"])
def test_a_missing_part_names_its_install_command(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)

    result = CliRunner().invoke(main, ["serve"])

    assert result.exit_code == 1
    assert 'pip install ".[cli,web]"' in result.stderr


def test_a_missing_database_is_told_before_serving(tmp_path):
    result = CliRunner().invoke(main, ["serve", "--db", str(tmp_path / "absent.db")])

    assert result.exit_code == 1
    assert "absent.db" in result.stderr
