"""Turning the framework's tool calls into calls on a run."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any

from agent_framework import (
    Content,
    FunctionInvocationContext,
    FunctionTool,
    Message,
    MiddlewareTermination,
)
from agent_framework.exceptions import UserInputRequiredException

from agentexperience.core.record.tools import ToolSpec
from agentexperience.core.run import PendingCall, Run
from agentexperience.maf.faults import Guard
from agentexperience.maf.tools import spec_of

_HOSTED_CALLS = ("mcp_server_tool_call", "search_tool_call", "code_interpreter_tool_call", "shell_tool_call")
_RESULTS = ("function_result", *(kind.removesuffix("call") + "result" for kind in _HOSTED_CALLS))
_REJECTED = "The call was not approved."
_FAILED = "The call failed."


class Calls:
    """One invocation's calls: those that the framework runs, and those that only its messages show."""

    def __init__(self, run: Run, guard: Guard) -> None:
        self._run = run
        self._guard = guard
        self._declared: set[str] = set()
        self._hosted: dict[str | None, PendingCall] = {}
        self.waiting: dict[str, Content] = {}
        """What the model asked for and no middleware has seen yet, by call ID."""
        self.offered: Iterable[object] = ()
        """The tools of the latest request."""

    async def process(
        self, context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]
    ) -> None:
        call = None
        with self._guard:  # Before the first await, so that parallel calls keep the model's order.
            self.waiting.pop(context.metadata.get("call_id", ""), None)
            spec = self._declare(context.function)
            call = self._run.begin_call(spec.name, _arguments(context.arguments, spec))
        if call is None:
            return await call_next()
        try:
            await call_next()
        except MiddlewareTermination as stop:
            with self._guard:
                _end(call, stop.result if context.result is None else context.result, stopped=True)
            raise
        except UserInputRequiredException:
            with self._guard:
                call.discard()
            raise
        except BaseException as error:
            with self._guard:
                call.end(error=_public_type(error))
            raise
        with self._guard:
            _end(call, context.result)
        return None

    def declare_offered(self) -> None:
        """Declare tools whose calls may not have passed through this middleware."""
        for tool in self.offered:
            if isinstance(tool, FunctionTool):
                self._declare(tool)

    def note_rejections(self, messages: Iterable[Message]) -> None:
        """Record as failed the calls that the host's input refuses to approve."""
        for message in messages:
            for content in message.contents:
                if content.type == "function_approval_response" and not content.approved:
                    asked = content.function_call
                    if asked is not None and self.waiting.pop(asked.call_id or "", None) is not None:
                        self._begin(asked).end(error=_REJECTED)

    def note_reply(self, messages: Iterable[Message]) -> None:
        """Read a reply of the model: record what its service ran, and remember what it asks for."""
        for message in messages:
            for content in message.contents:
                if content.type == "function_call" and not (content.informational_only or content.hosted):
                    self.waiting[content.call_id or ""] = content
                elif content.type == "function_call" or content.type in _HOSTED_CALLS:
                    if content.call_id not in self._hosted:
                        self._hosted[content.call_id] = self._begin(content)
                elif content.type in _RESULTS and content.call_id in self._hosted:
                    _answer(self._hosted.pop(content.call_id), content)

    def note_results(self, messages: Sequence[Message]) -> None:
        """Record the waiting calls that were answered unseen: unknown tools, and those the host ran."""
        if not self.waiting:
            return
        answers: dict[str, Content] = {}
        asked: dict[str, Content] = {}
        # Newest first, and no further back than the call itself: models reuse call IDs.
        for content in (content for message in reversed(messages) for content in reversed(message.contents)):
            call_id = content.call_id or ""
            if call_id in self.waiting and call_id not in asked:
                if content.type == "function_result":
                    answers.setdefault(call_id, content)
                elif content.type == "function_call":
                    asked[call_id] = content
        for call_id in [call_id for call_id in self.waiting if call_id in answers]:
            _answer(self._begin(asked.get(call_id, self.waiting[call_id])), answers[call_id])
            del self.waiting[call_id]
        self.declare_offered()

    def _declare(self, tool: FunctionTool) -> ToolSpec:
        spec = spec_of(tool)
        if spec.name not in self._declared:
            self._declared.add(spec.name)
            self._run.declare(spec)
        return spec

    def _begin(self, call: Content) -> PendingCall:
        name = call.name or call.tool_name or call.type.removesuffix("_tool_call")
        if call.type in _HOSTED_CALLS and name not in self._declared:
            self._run.declare(ToolSpec(name))  # The service names its tools; a model cannot invent one.
        arguments = {"commands": call.commands} if call.commands else call.parse_arguments()
        return self._run.begin_call(name, arguments or {})


def _arguments(arguments: Any, spec: ToolSpec) -> Any:
    """Undo the framework's wrapping of arguments that were no JSON object, so that core reports them."""
    if isinstance(arguments, Mapping) and arguments.keys() == {"raw"} and "raw" not in spec.arguments:
        return arguments["raw"]
    return arguments


def _public_type(error: BaseException) -> type[BaseException]:
    """The framework's private errors, such as the one for invalid arguments, count as their public base."""
    return next(
        kind
        for kind in type(error).__mro__
        if not (kind.__name__.startswith("_") and kind.__module__.startswith("agent_framework"))
    )


def _end(call: PendingCall, result: object, *, stopped: bool = False) -> None:
    if (stopped and result is None) or (isinstance(result, Content) and result.user_input_request):
        call.discard()  # It has neither returned nor failed.
    elif isinstance(result, Content) and result.type == "function_result":
        _answer(call, result)
    else:
        call.end(result=_value(result))


def _answer(call: PendingCall, result: Content) -> None:
    # `exception` holds a message, which is never stored. A hosted MCP call that fails has no output.
    if (
        result.exception is not None
        or result.status in ("failed", "incomplete")
        or (result.type == "mcp_server_tool_result" and result.output is None)
    ):
        call.end(error=_FAILED)
    else:
        call.end(result=_value(result.items or result.outputs or result.output or result.result))


def _value(result: object) -> object:
    """Return the text of framework contents, and any other value as it is."""
    parts: Any = [result] if isinstance(result, Content) else result
    if not isinstance(parts, list) or not parts or not all(isinstance(part, Content) for part in parts):
        return result
    if texts := [part.text or "" for part in parts if part.type == "text"]:
        return "\n".join(texts)
    described = [_describe(part) for part in parts if part.type != "text_reasoning"]
    # Core reads failure from one object, so of several commands the one that failed speaks for all.
    failed = next((part for part in described if part.get("exit_code") or part.get("error")), None)
    return failed or (described[0] if len(described) == 1 else described)


def _describe(content: Content) -> dict[str, object]:
    if content.type == "shell_command_output":
        output = {"exit_code": content.exit_code, "stdout": content.stdout, "stderr": content.stderr}
        return {**output, "error": "Timeout"} if content.timed_out else {**output}
    if content.type == "error":
        return {"error": content.message or content.error_code or _FAILED}
    return {"type": content.type, "media_type": content.media_type}  # Binary data is not stored.
