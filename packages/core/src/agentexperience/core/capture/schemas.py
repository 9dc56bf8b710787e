"""Reading a tool's declared argument names and closed sets from its JSON Schema or its signature."""

import dataclasses
import inspect
import typing
from annotationlib import Format, call_evaluate_function, get_annotations
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, EnumType
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Annotated, Any, Literal

from agentexperience.core.callbacks import signature_of
from agentexperience.core.record.tools import Scalar, ToolSpec

_DEEPEST = 4  # No argument is stored below this depth.
_MOST_NODES = 20_000
_MOST_ALIASES = 8  # At one path. A generic alias can expand without end.


class _Declared:
    """The paths found so far. One path may be reached many times, through unions, and gathers every value."""

    def __init__(self) -> None:
        self._values: dict[tuple[str, ...], dict[tuple[type, Scalar], None]] = {}
        self._visited: set[tuple[object, tuple[str, ...]]] = set()

    def enter(self, node: object, path: tuple[str, ...]) -> bool:
        """Declare a path, and tell whether `node` is still to be read there."""
        if len(path) > _DEEPEST or len(self._visited) > _MOST_NODES or (node, path) in self._visited:
            return False
        self._visited.add((node, path))
        self._values.setdefault(path, {})
        return True

    def allow(self, path: tuple[str, ...], values: Iterable[object]) -> None:
        for given in values:
            value = given.value if isinstance(given, Enum) else given
            if value is None or isinstance(value, str | int | float):
                self._values[path][type(value), value] = None  # With its type, since True equals 1.

    def spec(self, name: str) -> ToolSpec:
        found = self._values.items()
        return ToolSpec(name, {".".join(path): tuple(v for _, v in values) for path, values in found if path})


def from_json_schema(name: str, schema: Mapping[str, Any] | None) -> ToolSpec:
    """Read a tool's parameters. Whatever is malformed, or refers outside the schema, declares nothing."""
    declared = _Declared()
    pending: list[tuple[Any, tuple[str, ...]]] = [(schema, ())]
    for node, path in pending:  # Grows as it is read, so that depth costs no stack.
        if not declared.enter(id(node), path) or not isinstance(node, Mapping):
            continue
        declared.allow(path, _listed(node.get("enum")))
        if "const" in node:
            declared.allow(path, [node["const"]])
        if isinstance(reference := node.get("$ref"), str):
            pending.append((_resolve(schema, reference), path))
        for keyword in ("anyOf", "oneOf", "allOf", "prefixItems", "items"):
            pending += ((branch, path) for branch in _listed(node.get(keyword)))
        if isinstance(properties := node.get("properties"), Mapping):
            pending += ((child, (*path, str(key))) for key, child in properties.items())
    return declared.spec(name)


def _listed(value: object) -> Iterable[Any]:
    return value if isinstance(value, list | tuple) else [value] if isinstance(value, Mapping) else ()


def _resolve(node: Any, reference: str) -> Any:
    if reference != "#" and not reference.startswith("#/"):
        return None
    for step in reference.split("/")[1:]:
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, Mapping) else None
    return node


def from_function(fn: Callable[..., object], name: str | None = None) -> ToolSpec:
    """Read a function's parameters. `Literal` and `Enum` annotations give the closed sets."""
    # Keyed by the function and not by a bound method, which would keep its object alive.
    if inspect.ismethod(fn):
        return _cached(fn.__func__, name, True)
    return _cached(fn, name, False) if inspect.isfunction(fn) else _read_function(fn, name, False)


def _read_function(fn: Callable[..., object], name: str | None, bound: bool) -> ToolSpec:
    target = inspect.unwrap(fn.func if isinstance(fn, partial) else fn)
    try:
        parameters = list(signature_of(fn).parameters.values())[bound:]
    except TypeError, ValueError:
        parameters = []
    namespace = getattr(target if inspect.isroutine(target) else type(target).__call__, "__globals__", {})
    declared = _Declared()
    for parameter in parameters:
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            _read_type(_evaluated(parameter.annotation, namespace), (parameter.name,), declared)
    return declared.spec(name or getattr(target, "__name__", type(target).__name__))


_cached = lru_cache(maxsize=512)(_read_function)


def _evaluated(annotation: object, namespace: dict[str, Any]) -> object:
    """Resolve one annotation, so that a name imported only for type checking costs only its own argument."""
    holder = SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, namespace, {})["value"]
    except Exception:
        return None


def _read_type(annotation: Any, path: tuple[str, ...], declared: _Declared, aliases: int = 0) -> None:
    if aliases > _MOST_ALIASES or not declared.enter(repr(annotation), path):
        return
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    kind = origin or annotation
    if origin is Literal:
        declared.allow(path, arguments)
    elif origin is Annotated:
        _read_type(arguments[0], path, declared, aliases)
    elif isinstance(kind, typing.TypeAliasType):
        value = call_evaluate_function(kind.evaluate_value, Format.FORWARDREF)
        _read_type(_filled(value, annotation), path, declared, aliases + 1)
    elif isinstance(kind, EnumType):
        declared.allow(path, kind)
    elif isinstance(kind, type) and (fields := _fields(kind)):
        for field, member in fields.items():
            _read_type(_filled(member, annotation), (*path, field), declared)
    # A mapping's keys are chosen by the caller, so nothing under them is declared.
    elif not (isinstance(kind, type) and issubclass(kind, Mapping)):
        for argument in arguments:
            _read_type(argument, path, declared, aliases)


def _filled(member: Any, generic: object) -> object:
    """Put the arguments of a `generic` such as `Page[int]` in place of its parameters in `member`."""
    parameters = getattr(typing.get_origin(generic), "__parameters__", ())
    given = dict(zip(parameters, typing.get_args(generic), strict=False))
    if isinstance(member, typing.TypeVar):
        return given.get(member)
    if not given or typing.get_origin(member) is None:
        return member
    try:
        return member[tuple(given.get(each, each) for each in member.__parameters__)]
    except Exception:  # It has no parameters, or they are variadic.
        return member


def _fields(kind: type) -> dict[str, object]:
    if hasattr(kind, "model_fields"):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    if not (dataclasses.is_dataclass(kind) or issubclass(kind, dict) or hasattr(kind, "__struct_fields__")):
        return {}
    try:
        return typing.get_type_hints(kind, format=Format.FORWARDREF)
    except Exception:
        return dict.fromkeys(get_annotations(kind, format=Format.STRING))
