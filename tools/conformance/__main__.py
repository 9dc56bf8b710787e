"""Run the families of cases that a folder holds, and count what passes."""

import argparse
import asyncio
import importlib
import inspect
import pkgutil
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from tools import testdb
from tools.conformance._stores import sharing
from tools.conformance.cases import load


def implemented() -> list[str]:
    """Name the families that have a module here."""
    modules = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    return sorted(name.replace("_", "-") for name in modules if name != "cases" and not name.startswith("_"))


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))


def _size(folder: Path) -> int:
    """Count a family's cases without running them: each is a folder, or an entry in a cases file."""
    documents = map(load, folder.glob("cases*.json"))
    listed = sum(len(each.get("cases", ()) if isinstance(each, dict) else each) for each in documents)
    return listed + len(_subfolders(folder))


async def _run(folder: Path) -> Counter[str]:
    counts: Counter[str] = Counter()

    def fail(name: str, error: Exception) -> None:
        counts["failed"] += 1
        print(f"FAILED {name}: {type(error).__name__}: {error}")

    try:
        if folder.name not in implemented():
            return Counter(skipped=_size(folder))
        family = importlib.import_module(f"tools.conformance.{folder.name.replace('-', '_')}")
        for case in family.cases(folder):
            try:
                if inspect.isawaitable(result := case.check()):
                    await result
            except testdb.UnavailableError as error:
                counts["skipped"] += 1
                print(f"SKIPPED {folder.name}/{case.name}: {error}")
            except Exception as error:
                fail(f"{folder.name}/{case.name}", error)
            else:
                counts["passed"] += 1
        if not counts:
            raise LookupError("the folder holds no cases")
    except Exception as error:
        fail(folder.name, error)
    return counts


def _summary(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))


def main(
    arguments: Sequence[str] | None = None,
    find_server: Callable[[], AbstractContextManager[testdb.Server]] = testdb.server,
) -> int:
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    parser.add_argument("folder", metavar="DIR", type=Path, help="holds one folder per family")
    parser.add_argument("families", metavar="FAMILY", nargs="*", default=[], help="run only these")
    options = parser.parse_args(arguments)
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    held = {folder.name: folder for folder in _subfolders(options.folder)}
    if unknown := [name for name in options.families if name not in held]:
        parser.error(f"{options.folder} holds no family named {', '.join(unknown)}")
    # Skipping everything in a mistyped folder would look like success.
    if not held.keys() & set(implemented()):
        parser.error(f"{options.folder} holds none of the families {', '.join(implemented())}")

    total: Counter[str] = Counter()
    with sharing(find_server):
        for name in dict.fromkeys(options.families or held):
            counts = asyncio.run(_run(held[name]))
            print(f"{name}: {_summary(counts)}")
            total += counts
    print(_summary(total))
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
