"""A lesson in a model's words: reading its reply, and the reflector that an adapter completes."""

import json
import re
from abc import ABC, abstractmethod
from enum import StrEnum
from typing import Any, NoReturn

import msgspec

from agentexperience.core.errors import ExperienceError
from agentexperience.core.record.ids import reflection_id
from agentexperience.core.record.runs import CapturedRun, Evaluation
from agentexperience.core.record.time import Instant
from agentexperience.core.record.values import MODEL_REFLECTOR, Reflection
from agentexperience.core.reflect.addresses import names_an_address
from agentexperience.core.reflect.prompt import INSTRUCTIONS, prompt_for
from agentexperience.core.reflect.screening import evidence_ids
from agentexperience.core.text import is_blank, length
from agentexperience.core.verify.evaluate import RULE_VERSION

MAX_REPLY_BYTES = 64 * 1024
_LONGEST_MODEL = 128
_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class Failure(StrEnum):
    MODEL_CALL_FAILED = "ModelCallFailed"
    TIMED_OUT = "TimedOut"
    UNPARSEABLE = "Unparseable"
    EMPTY_LESSON = "EmptyLesson"
    TOOL_CALL_ATTEMPTED = "ToolCallAttempted"
    OUTPUT_TOO_LARGE = "OutputTooLarge"


class ReflectionError(ExperienceError):
    """A model gave no usable lesson. The message is the kind of failure, and at most its cause's type."""


class Reply(msgspec.Struct, frozen=True, kw_only=True):
    text: str
    models: tuple[str | None, ...] = ()
    """The model's name as the response gives it, then as it was configured."""
    called_tool: bool = False


class _Answer(msgspec.Struct, frozen=True, rename="camel"):
    lesson: str | None = None
    successful_approaches: tuple[str, ...] | None = None
    failed_approaches: tuple[str, ...] | None = None
    preconditions: tuple[str, ...] | None = None
    warnings: tuple[str, ...] | None = None
    reuse_guidance: str | None = None


class ModelReflector(ABC):
    """A reflector that asks a model, once for each verified run. The agent does not wait for it."""

    @abstractmethod
    async def ask(self, instructions: str, message: str) -> Reply:
        """Send one request, with no tools."""

    async def __call__(self, run: CapturedRun, evaluation: Evaluation, at: Instant) -> Reflection:
        message = prompt_for(run, evaluation).message
        try:
            reply = await self.ask(INSTRUCTIONS, message)
        except Exception as error:
            raise ReflectionError(f"{Failure.MODEL_CALL_FAILED} ({type(error).__name__})") from None
        return read_reply(reply, run, evaluation, at)


def read_reply(reply: Reply, run: CapturedRun, evaluation: Evaluation, at: Instant) -> Reflection:
    """Take the six texts from the reply, and everything else from the run."""
    if reply.called_tool:
        raise ReflectionError(Failure.TOOL_CALL_ATTEMPTED)
    answer = _answer(reply.text)
    if answer.lesson is None or is_blank(answer.lesson):
        raise ReflectionError(Failure.EMPTY_LESSON)
    return Reflection(
        reflection_id=reflection_id(run.id),
        experience_run_id=run.id,
        lesson=answer.lesson,
        successful_approaches=answer.successful_approaches or (),
        failed_approaches=answer.failed_approaches or (),
        preconditions=answer.preconditions or (),
        warnings=answer.warnings or (),
        reuse_guidance=answer.reuse_guidance,
        evidence_ids=evidence_ids(evaluation),
        verification_status=evaluation.outcome.status,
        completion_score=evaluation.completion_score,
        verification_rule_version=RULE_VERSION,
        producer=f"{MODEL_REFLECTOR}1.0.0 ({_model(reply.models)})",
        created_at=at.truncated(),
        authorship="Model",
    )


def _answer(text: str) -> _Answer:
    if len(text.encode("utf-8", "surrogatepass")) > MAX_REPLY_BYTES:
        raise ReflectionError(Failure.OUTPUT_TOO_LARGE)
    text = text.removeprefix("\ufeff").strip()
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1]
    try:
        return msgspec.convert(json.loads(text, object_pairs_hook=_members, parse_constant=_refuse), _Answer)
    except ValueError, RecursionError, msgspec.ValidationError:
        raise ReflectionError(Failure.UNPARSEABLE) from None


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    return members if len(members) == len(pairs) else _refuse("a repeated member")


def _refuse(what: str) -> NoReturn:
    raise ValueError(what)


def _model(names: tuple[str | None, ...]) -> str:
    """Return the first name that could not be a deployment's address."""
    for name in names:
        if name is None or is_blank(name) or length(name) > _LONGEST_MODEL:
            continue
        if ":" not in name and "/" not in name and not names_an_address(name):
            return re.sub(r"[^A-Za-z0-9._@+-]", "_", name)
    return "unknown"
