"""The JSON Schema of a stored record: the structs' shape, with the contract's default limits."""

import json
from typing import Any

import msgspec

from agentexperience.core.record.codec import Row
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.record.values import ELIGIBLE, Status
from agentexperience.core.text import WHITESPACE

CONTRACT_VERSION = "1.5"

type Schema = dict[str, Any]

_ARGUMENT_DEPTH = 4
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"


def _instant(digits: int) -> Schema:
    date = "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
    return {"type": "string", "pattern": rf"^{date}T{_CLOCK}(\.[0-9]{{0,{digits - 1}}}[1-9])?\+00:00$"}


_CUSTOM: dict[type, Schema] = {
    Instant: _instant(7),
    Duration: {"type": "string", "pattern": rf"^-?([1-9][0-9]*\.)?{_CLOCK}(\.[0-9]{{7}})?$"},
}
_UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_NOT_NIL = {"not": {"const": "00000000-0000-0000-0000-000000000000"}}
_NOT_BLANK = {"pattern": f"[^{WHITESPACE}]"}
_COUNT = {"minimum": 0, "maximum": 2**31 - 1}
_SCORE = {"minimum": 0, "maximum": 1}
_TEXT = {"maxLength": 4000}
_LIST = {"maxItems": 32, "items": {"type": "string", "maxLength": 1000}}

_LIMITS: dict[str, dict[str, Schema]] = {
    "Columns": {
        "experience_id": _NOT_NIL,
        "source_run_id": _NOT_NIL,
        **{
            f"{name}_id": _NOT_BLANK
            for name in ("tenant", "application", "project", "team", "agent", "user", "task")
        },
        "reuse_confidence": _SCORE,
        "supporting_validations": _COUNT,
        "contradictions": _COUNT,
        "revision": {"minimum": 1},
        "created_at": _instant(6),
        "updated_at": _instant(6),
    },
    "Payload": {
        "attempts": {"maxItems": 10},
        "completionScore": _SCORE,
        "closedRoundId": _NOT_NIL,
        "origin": {"const": "Finalized"},
    },
    "Attempt": {"sequenceNumber": _COUNT, "toolCalls": {"maxItems": 50}, "result": _TEXT, "error": _TEXT},
    "ToolCall": {
        "sequenceNumber": _COUNT,
        "arguments": {"$ref": "#/$defs/Argument1"},
        "result": _TEXT,
        "error": _TEXT,
        "recipeExcerpt": {"maxLength": 200},
    },
    "Reflection": {
        "lesson": _TEXT | _NOT_BLANK,
        "successfulApproaches": _LIST,
        "failedApproaches": _LIST,
        "preconditions": _LIST,
        "warnings": _LIST,
        "reuseGuidance": _TEXT,
        "completionScore": _SCORE,
        "producer": {"maxLength": 200} | _NOT_BLANK,
        "authorship": {"const": "Model"},
    },
    "Provenance": {"exposedTo": {"minItems": 1, "maxItems": 256}},
    "Exposure": {"experienceId": _NOT_NIL, "revision": {"minimum": 0}},
    "Signature": {"value": {"contentEncoding": "base64"}},
}


def _argument_levels() -> dict[str, Schema]:
    """Describe an argument at each depth, the arguments object being the first and the last a scalar."""
    text = {"maxLength": 1_000_000}
    levels: dict[str, Schema] = {}
    for depth in range(1, _ARGUMENT_DEPTH + 1):
        inner = {"$ref": f"#/$defs/Argument{depth + 1}"}
        levels[f"Argument{depth}"] = text | {
            "maxProperties": 50,
            "propertyNames": {"maxLength": 100, "pattern": r"^[^.\[\]]*$"},
            "additionalProperties": inner,
            "maxItems": 50,
            "items": inner,
        }
    levels[f"Argument{_ARGUMENT_DEPTH + 1}"] = text | {"type": ["string", "number", "boolean", "null"]}
    return levels


def _when(statuses: list[Status], columns: Schema, reflection: str) -> Schema:
    return {
        "if": {"properties": {"columns": {"properties": {"status": {"enum": statuses}}}}},
        "then": {
            "properties": {
                "columns": {"properties": columns},
                "payload": {"properties": {"reflection": {"type": reflection}}},
            }
        },
    }


def _pin_uuids(node: object) -> None:
    """Add a pattern to each UUID, since `format` is only advice and allows upper case."""
    if isinstance(node, dict):
        if node.get("format") == "uuid":
            node["pattern"] = _UUID
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _pin_uuids(child)


def record_schema() -> Schema:
    """Describe what a writer with default limits may store. Readers accept more."""
    schema = msgspec.json.schema(Row, schema_hook=lambda kind: dict(_CUSTOM[kind]))
    definitions = schema["$defs"]
    for name, definition in definitions.items():
        if "properties" not in definition:
            definition.pop("description", None)
            continue
        definition["additionalProperties"] = False
        members = definition["properties"]
        for member, rules in members.items():
            # Null goes last, wherever this version of msgspec puts it.
            rules.get("anyOf", []).sort(key=lambda choice: choice == {"type": "null"})
            if member not in definition["required"]:  # An optional member is left out, never null.
                rules.pop("default", None)
                for choice in rules.pop("anyOf", ()):
                    if choice != {"type": "null"}:
                        rules.update(choice)
        for member, limits in _LIMITS.get(name, {}).items():
            members[member].update(limits)
    definitions["Payload"]["dependentRequired"] = {"closedRoundId": ["origin"]}
    _pin_uuids(definitions)
    unearned = {"reuse_confidence": {"const": 0}, "supporting_validations": {"const": 0}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"Experience record, contract {CONTRACT_VERSION}",
        "$ref": schema["$ref"],
        "allOf": [_when([Status.QUARANTINED], unearned, "null"), _when(sorted(ELIGIBLE), {}, "object")],
        "$defs": definitions | _argument_levels(),
    }


if __name__ == "__main__":
    print(json.dumps(record_schema(), indent=2))
