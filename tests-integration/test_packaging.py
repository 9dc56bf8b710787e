"""The bundle and the separate distributions describe the same code."""

import re
import tomllib
from pathlib import Path

from agentexperience.core.version import VERSION

ROOT = Path(__file__).parents[1]
BUNDLE = tomllib.loads((ROOT / "pyproject.toml").read_text())
MEMBERS = {
    path.parent.name: tomllib.loads(path.read_text())["project"]
    for path in ROOT.glob("packages/*/pyproject.toml")
}


def third_parties(project):
    groups = [project["dependencies"], *project.get("optional-dependencies", {}).values()]
    return {each for group in groups for each in group if not re.match("agentexperience", each)}


def test_the_bundle_holds_every_package():
    build = BUNDLE["tool"]["hatch"]["build"]
    sources = {f"packages/{name}/src" for name in MEMBERS}

    assert set(build["dev-mode-dirs"]) == set(BUNDLE["tool"]["mypy"]["mypy_path"]) == sources
    assert set(build["targets"]["wheel"]["packages"]) == {f"{source}/agentexperience" for source in sources}


def test_the_bundle_needs_what_the_packages_need():
    assert third_parties(BUNDLE["project"]) == set().union(*map(third_parties, MEMBERS.values()))
    assert BUNDLE["project"]["scripts"] == MEMBERS["cli"]["scripts"]


def test_the_namespace_has_no_owner_and_each_package_is_typed():
    assert list(ROOT.glob("packages/*/src/agentexperience/__init__.py")) == []
    assert {path.parent.name for path in ROOT.glob("packages/*/src/agentexperience/*/py.typed")} == set(
        MEMBERS
    )
    assert MEMBERS["core"]["version"] == VERSION
