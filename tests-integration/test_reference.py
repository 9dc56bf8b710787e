"""The reference pages say what the code does."""

import inspect
import re
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import msgspec
import pytest

from agentexperience.core import CONTRACT, Memory, Run, ScopedMemory, Settings
from tools import reference

ROOT = Path(__file__).parents[1]
API = (ROOT / "docs/reference.md").read_text("utf-8")
NAMED = {word for code in re.findall(r"`([^`]+)`", API) for word in re.findall(r"\w+", code)}
MODULES = [
    *sorted(path.parent.name for path in ROOT.glob("packages/*/pyproject.toml")),
    "core.testing",
    "maf.testing",
    "postgres.sealing",
]


def flattened(struct, prefix=""):
    for name, value in msgspec.structs.asdict(struct).items():
        if isinstance(value, msgspec.Struct):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def test_the_command_reference_is_the_commands_help():
    page = reference.PAGE.read_text("utf-8")

    assert page == reference.command_reference(), "run: hatch run python -m tools.reference"


@pytest.mark.parametrize("module", MODULES)
def test_every_exported_name_is_in_the_reference(module):
    assert set(import_module(f"agentexperience.{module}").__all__) - NAMED == set()


def test_every_class_in_the_reference_is_exported():
    exported = {name for module in MODULES for name in import_module(f"agentexperience.{module}").__all__}

    assert set(re.findall(r"`((?:[A-Z][a-z]+){2,})`", API)) - exported == {"TimedOut"}  # An outcome.


@pytest.mark.parametrize("handle", [Memory, ScopedMemory, Run])
def test_every_member_of_a_handle_is_in_the_reference(handle):
    assert {name for name in dir(handle) if not name.startswith("_")} - NAMED == set()


@pytest.mark.parametrize("function", [Memory, ScopedMemory.run])
def test_every_argument_is_in_the_reference(function):
    assert set(inspect.signature(function).parameters) - NAMED - {"self"} == set()


def test_every_setting_is_listed_with_its_default_and_the_presets():
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    rows = re.findall(r"^\| `([\w.]+)` \| `(.+?)` \|(?: `(.+?)`)? \|", page, re.M)
    names = {"timedelta": timedelta}

    assert {name: eval(ours, names) for name, ours, _ in rows} == dict(flattened(Settings()))
    assert {name: eval(theirs or ours, names) for name, ours, theirs in rows} == dict(flattened(CONTRACT))
