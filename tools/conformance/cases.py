"""What a family of cases is made of."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Case(NamedTuple):
    name: str
    check: Callable[[], object]
    """Sync or async. It raises on a mismatch."""


def case_folders(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_dir, folder.iterdir()))


def load(path: Path) -> Any:
    return json.loads(path.read_bytes())


def expect(actual: object, expected: object, tolerance: float = 0.0) -> None:
    """Compare as JSON: `1`, `1.0` and `true` all differ, and so do null and a missing member.

    With a tolerance, any two numbers that lie within it are equal.
    """
    _compare(actual, expected, tolerance, "$")


def _kind(value: object) -> type:
    if isinstance(value, tuple):
        return list
    return next(
        (kind for kind in (bool, int, float, str, list, dict) if isinstance(value, kind)), type(value)
    )


def _compare(actual: Any, expected: Any, tolerance: float, path: str) -> None:
    kinds = {_kind(actual), _kind(expected)}
    if kinds == {dict}:
        missing = [name for name in expected if name not in actual]
        extra = [name for name in actual if name not in expected]
        if missing or extra:
            raise AssertionError(f"{path}: missing members {missing}, unexpected members {extra}")
        for name in expected:
            _compare(actual[name], expected[name], tolerance, f"{path}.{name}")
    elif kinds == {list}:
        for index, (ours, theirs) in enumerate(zip(actual, expected, strict=False)):
            _compare(ours, theirs, tolerance, f"{path}[{index}]")
        if len(actual) != len(expected):
            raise AssertionError(f"{path}: expected {len(expected)} items, got {len(actual)}")
    elif kinds == {str} and actual != expected:
        pairs = enumerate(zip(actual, expected, strict=False))
        at = next((index for index, (a, b) in pairs if a != b), min(len(actual), len(expected)))
        near = slice(max(at - 40, 0), at + 80)
        raise AssertionError(f"{path}: at character {at}, expected {expected[near]!r}, got {actual[near]!r}")
    else:
        close = tolerance > 0 and kinds <= {int, float} and abs(actual - expected) <= tolerance
        if not close and (len(kinds) > 1 or actual != expected):
            raise AssertionError(f"{path}: expected {expected!r}, got {actual!r}")
