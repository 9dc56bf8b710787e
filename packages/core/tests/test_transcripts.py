import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentexperience.core.errors import FormatError
from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.settings import Settings
from agentexperience.core.transcripts import entries
from agentexperience.core.transcripts.entries import ReadLimits, read_entries
from agentexperience.core.transcripts.fields import find, verdict
from agentexperience.core.transcripts.messages import Conversation, LoggedCall, read_messages
from agentexperience.core.transcripts.runs import Fields, read_run
from agentexperience.core.transcripts.tools import read_tools

USER = {"role": "user", "content": "Unlock the ticket"}
NAMES = (
    "role content contents type user assistant tool text tool_calls function name id arguments tool_use "
    "tool_result function_call function_result call_id is_error Role"
)
WORDS = st.sampled_from(NAMES.split())
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS | st.text('a"\\[]{},\né\u2028', max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


def read(data, **limits):
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    return [entry.fault or entry.value for entry in read_entries(stream, ReadLimits(**limits))]


@settings(max_examples=60)
@given(
    st.lists(st.fixed_dictionaries({"v": JSON}), max_size=4),
    st.integers(1, 30),
    st.sampled_from(["\n", "\r\n"]),
)
def test_every_layout_gives_the_same_entries_wherever_the_reads_fall(values, chunk, newline):
    layouts = [
        json.dumps(values),
        json.dumps(values, indent=2, ensure_ascii=False),
        json.dumps(values, indent=0),
        "\n\n".join(json.dumps(value, ensure_ascii=False) for value in values),
        "\n".join(json.dumps(value, indent=1) for value in values),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(entries, "_CHUNK", chunk)
        for text in layouts:
            assert read(("\ufeff\n" + text + "\n\n").replace("\n", newline)) == values


@given(st.text('[]{}",:\\\n 1a', max_size=30))
def test_damaged_text_gives_numbered_entries_or_a_format_error(text):
    try:
        numbers = [entry.number for entry in read_entries(io.BytesIO(text.encode()))]
    except FormatError:
        return
    assert numbers == list(range(1, len(numbers) + 1))


def test_a_list_of_messages_is_one_entry():
    assert read(json.dumps([USER, USER], indent=2)) == [[USER, USER]]
    assert read(f"{json.dumps([USER])}\n{json.dumps([USER])}") == [[USER], [USER]]
    assert read(json.dumps([[USER], [USER]])) == [[USER], [USER]]


@pytest.mark.parametrize("layout", [b'{"a":1}\n\n%s\n{"a":3}', b'[{"a":1},\n\n%s,\n{"a":3}]'])
@pytest.mark.parametrize(
    ("damaged", "cause"),
    [
        (b'{"a":oops}', "not valid JSON"),
        (b'{"a":"caf\xe9"}', "not UTF-8"),
        (b'{"a":' + b"[" * 201 + b"]" * 201 + b"}", "limit of 200 levels"),
        (b'{"a":' + b"1" * 5000 + b"}", "too many digits"),
    ],
    ids=["syntax", "encoding", "depth", "number"],
)
def test_a_damaged_entry_is_placed_and_its_neighbours_are_read(layout, damaged, cause):
    first, bad, last = read_entries(io.BytesIO(layout % damaged))

    assert (first.value, bad.number, bad.line, last.value, last.line) == ({"a": 1}, 2, 3, {"a": 3}, 4)
    assert cause in bad.fault


def test_json_lines_may_open_with_a_cut_line():
    assert read('{"messages": [\n{"a":2}\n{"a":3}')[1:] == [{"a": 2}, {"a": 3}]


@pytest.mark.parametrize("text", ['[{"a":1},{"a":', '[{"a":1}'])
def test_a_cut_array_keeps_its_whole_entries_and_says_that_it_stopped(text):
    whole, fault = read(text)

    assert whole == {"a": 1}
    assert fault.endswith("nothing after it was read")


def test_entries_past_the_limits_are_refused():
    long = json.dumps({"a": "x" * 900_000})

    assert read(f'{long}\n{{"a":2}}', characters=1000) == [
        "it is longer than the limit of 1,000 characters",
        {"a": 2},
    ]
    assert "limit of 1,000 characters" in read(f"[{long}]", characters=1000)[0]
    assert "limit of 200 levels" in read("[" * 1_000_000)[0]


@pytest.mark.parametrize(
    "data", ['[{"a":1}]'.encode("utf-16"), "{}".encode("utf-16-le"), b"id,reward\n1,0\n"]
)
def test_a_stream_that_is_not_json_in_utf8_is_refused_whole(data):
    with pytest.raises(FormatError, match="UTF-8"):
        read(data)


@pytest.mark.parametrize("layout", [b"%s\n", b"%s,"], ids=["lines", "array"])
def test_memory_does_not_grow_with_the_stream(layout):
    body = (layout % json.dumps({"a": "x" * 10_000}).encode()) * 2000
    stream = io.BytesIO(body if body.endswith(b"\n") else b"[" + body[:-1] + b"]")
    tracemalloc.start()
    count = sum(entry.fault is None for entry in read_entries(stream))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert count == 2000
    assert peak < len(body) / 4
    assert not stream.closed


def test_fields_are_found_by_path_and_in_another_case():
    assert find({"Info": {"runs": [{"OK": 1}]}}, "info.runs.0.ok") == 1
    assert find({"info.ok": 2}, "info.ok") == 2
    assert find({"ok": 1, "OK": 0}, "ok") == 1
    assert find({"info": 3}, "info.ok") is None
    with pytest.raises(FormatError, match="could be 'Ok' or 'OK'"):
        find({"Ok": 1, "OK": 0}, "ok")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([True, 1, 1.0, "TRUE", " yes ", "1", "1.00", "Passed"], True),
        ([False, 0, 0.0, "False", "no", "0", "0.0", "FAIL"], False),
        ([None, "", "null"], None),
    ],
)
def test_verdicts_are_read_in_their_usual_spellings(values, expected):
    assert [verdict(value, "reward") for value in values] == [expected] * len(values)


@pytest.mark.parametrize("value", [0.5, 2, -1, float("nan"), "maybe", "0.99", "1.000,5", [True], {}])
def test_an_ambiguous_verdict_is_refused(value):
    with pytest.raises(FormatError, match="'reward'"):
        verdict(value, "reward")


def asks(*calls):
    made = [
        {"id": id, "function": {"name": name, "arguments": json.dumps({"n": n})}} for id, name, n in calls
    ]
    return {"role": "assistant", "content": None, "tool_calls": made}


def answers(id, content, **more):
    return {"role": "tool", "tool_call_id": id, "content": content, **more}


def maf_messages():
    from agent_framework import Content, Message

    messages = [
        Message("user", [Content.from_text("Unlock the ticket")]),
        Message("assistant", [Content.from_function_call(call_id="a", name="unlock", arguments='{"n": 1}')]),
        Message("tool", [Content.from_function_result(call_id="a", result="done")]),
        Message("assistant", [Content.from_text("Unlocked.")]),
    ]
    return [message.to_dict() for message in messages]


DONE = {"role": "assistant", "content": "Unlocked."}
FORMATS = {
    "openai": lambda: [
        USER,
        asks(("a", "unlock", 1)),
        answers("a", [{"type": "text", "text": "done"}]),
        DONE,
    ],
    "legacy": lambda: [
        {"Role": "User", "Content": [{"type": "image_url"}, {"Type": "text", "Text": "Unlock the ticket"}]},
        {"role": "assistant", "function_call": {"name": "unlock", "arguments": '{"n": 1}'}},
        {"role": "function", "name": "unlock", "content": "done"},
        DONE,
    ],
    "responses": lambda: [
        USER,
        {"type": "function_call", "id": "x", "call_id": "a", "name": "unlock", "arguments": '{"n": 1}'},
        {"type": "function_call_output", "call_id": "a", "output": "done"},
        DONE,
    ],
    "anthropic": lambda: [
        USER,
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "a", "name": "unlock", "input": {"n": 1}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "done"}]},
        DONE,
    ],
    "maf": maf_messages,
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_conversation(name):
    assert read_messages(FORMATS[name]()) == Conversation(
        [("Unlock the ticket",)], [LoggedCall("unlock", {"n": 1}, True, "done")], "Unlocked."
    )


def test_a_failure_that_the_log_marks_is_an_error_even_without_text():
    from agent_framework import Content, Message

    messages = [
        asks(("a", "f", 1), ("b", "f", 2)),
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "is_error": True}]},
        Message(
            "tool", [Content.from_function_result(call_id="b", result="locked", exception="x")]
        ).to_dict(),
    ]

    assert [call.error for call in read_messages(messages).calls] == [
        "the log marks this call as failed",
        "locked",
    ]


def test_a_reused_id_answers_the_nearest_open_call():
    messages = [
        asks(("a", "f", 1)),
        asks(("a", "f", 2), ("a", "f", 3), ("a", "g", 4)),
        answers("a", "fourth", name="g"),
        answers("a", "second"),
        answers("a", "third"),
        answers("unknown", "stray"),
    ]

    assert [(call.answered, call.result) for call in read_messages(messages).calls] == [
        (False, None),
        (True, "second"),
        (True, "third"),
        (True, "fourth"),
    ]


@pytest.mark.parametrize(
    "message",
    [
        {"type": "human", "content": "hi"},
        {"role": "model", "parts": []},
        {"role": "assistant", "content": [{"toolUse": {"name": "f"}}]},
        {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "a"}]},
    ],
)
def test_another_format_is_refused_rather_than_read_as_having_no_calls(message):
    with pytest.raises(FormatError, match=r"^message 2: "):
        read_messages([USER, message])


@given(
    st.lists(st.dictionaries(WORDS, JSON, max_size=4), max_size=3),
    st.sampled_from(["assistant", "tool"]),
    JSON,
)
def test_any_messages_give_a_run_or_a_format_error(messages, role, tools):
    entry = {
        "messages": [USER, *({"role": role, **each} for each in messages)],
        "verified": 1,
        "tools": tools,
    }
    try:
        run = read_run(entry, Fields(), Settings())
    except FormatError:
        return
    assert run.turns[0] == "Unlock the ticket"


def test_a_run_id_follows_the_content_and_not_its_spelling():
    def run_id(**entry):
        return read_run(entry, Fields(), Settings()).id

    same = run_id(messages=[USER], verified=True)

    assert run_id(Verified="1", exported="today", messages=json.dumps([dict(reversed(USER.items()))])) == same
    assert run_id(messages=[USER], verified=False) != same
    assert run_id(messages=[USER, DONE], verified=True) != same


SCHEMA = {"type": "object", "properties": {"how": {"enum": ["force", "drain"]}}}


@pytest.mark.parametrize(
    "document",
    [
        [{"type": "function", "function": {"name": "unlock", "parameters": SCHEMA}}, {"type": "web_search"}],
        {"Type": " Function ", "Function": {"Name": "unlock", "Parameters": SCHEMA}},
        {"name": "unlock", "input_schema": SCHEMA},
        {"result": {"tools": [{"name": "unlock", "inputSchema": SCHEMA}]}},
    ],
)
def test_tool_schemas_are_read_in_each_form(document):
    assert read_tools(io.BytesIO(json.dumps(document).encode())) == (
        ToolSpec("unlock", {"how": ("force", "drain")}),
    )
