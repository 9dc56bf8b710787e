"""The code in the README and the docs runs."""

import ast
import asyncio
import inspect
import re
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("packages/*/README.md")),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_page(page, monkeypatch):
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    with asyncio.Runner() as runner:
        for block in blocks(page, "python"):
            code = compile(block, str(page), "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(pending := eval(code, vars(module))):
                runner.run(pending)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: str(page.relative_to(ROOT))
)
def test_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch, caplog, request):
    monkeypatch.chdir(tmp_path)
    if any("APP_URL" in block for block in blocks(page, "python")):
        monkeypatch.setenv("APP_URL", request.getfixturevalue("database").app_url)

    run_page(page, monkeypatch)

    assert [record.message for record in caplog.records if record.name == "agentexperience"] == []


def test_the_quick_start_prints_the_lesson_that_the_readme_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    readme = ROOT / "README.md"

    run_page(readme, monkeypatch)

    assert blocks(readme, "text")[0] in capsys.readouterr().out
    assert len([line for line in blocks(readme, "python")[1].splitlines() if line]) <= 10


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))

    assert [link for link in links if not (page.parent / link).exists()] == []
