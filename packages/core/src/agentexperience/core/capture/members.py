"""Reading an object's top-level members back from its JSON or its `repr`."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

type Members = list[tuple[str, Any]]

_STRING = r"""(?:"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?)"""
_OPENING = r"\s*+(?:\{|(?:[A-Z]|namespace)[\w.]*+\((?=\w++=))"
_BARE = r"\w++=(?:\S++|(?=['\"]))"
_TOKEN = rf"(?s)({_STRING})\s*+:|(\w++)=|{_STRING}|[][(){{}},]|\w++"
_CONSTANTS = {"None": None, "null": None, "True": True, "true": True, "False": False, "false": False}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}

_compiled = cache(re.compile)


def parse_json(text: str) -> Any:
    """Return the JSON object, array or string that `text` is, or None."""
    if not text.lstrip().startswith(("{", "[", '"')):
        return None
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return None


def members_of_repr(text: str) -> Members:
    """Read `{'ok': False}`, `Result(ok=False)` or `ok=False error=None`. Nested values stay text."""
    if opening := _compiled(_OPENING).match(text):
        return list(_scan(text, opening.end()))
    return list(_scan(text, 0)) if _compiled(_BARE).match(text) and "\n" not in text.rstrip() else []


def _scan(text: str, position: int) -> Iterator[tuple[str, Any]]:
    name, start, depth = None, position, 0
    for token in _compiled(_TOKEN).finditer(text, position):
        mark = token[0]
        depth += (mark in "([{") - (mark in ")]}")
        if depth < 0 or (depth == 0 and (token.lastindex or mark == ",")):
            if name is not None:
                yield name, _literal(text[start : token.start()].strip())
            if depth < 0:
                return
            name, start = token[token.lastindex].strip("'\"") if token.lastindex else None, token.end()
    if name is not None:
        yield name, _literal(text[start:].strip())


def _literal(text: str) -> Any:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if text in ("[]", "{}", "()"):
        return []
    if text.startswith(("'", '"', "b'", 'b"')):
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), text.lstrip("b")[1:-1])
    if re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", text):
        return float(text) if "." in text else int(text)
    return text
