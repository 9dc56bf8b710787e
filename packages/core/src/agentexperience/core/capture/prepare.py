"""The step in front of the contract's capture rules, which lets no run be lost and no secret be stored."""

from collections.abc import Iterable
from typing import Any
from weakref import ref

import msgspec

from agentexperience.core.capture.arguments import Fitter, blank_secrets, survey
from agentexperience.core.capture.catch_all import CatchAll
from agentexperience.core.capture.classifiers import Classifier
from agentexperience.core.capture.marks import bounded, echoes, longest, marks_of
from agentexperience.core.capture.members import parse_json
from agentexperience.core.capture.outcome import LONGEST_NAME, Outcomes, message_of, raised_type
from agentexperience.core.capture.redact import Secrets
from agentexperience.core.capture.secret_text import may_hold_secret
from agentexperience.core.capture.signature import message_digest
from agentexperience.core.capture.values import Copier, dump, text_of
from agentexperience.core.errors import UsageError
from agentexperience.core.record.error_class import tokens
from agentexperience.core.record.runs import Call
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.text import abridge, clip, is_blank, length, storable

UNFINISHED = "UnfinishedCallError"
"""The error of a call that was begun and never ended."""

# Of a huge text only the ends are redacted. A margin at each cut, which may hold half a secret, is dropped.
_MARGIN = 32_768


class PreparePolicy(msgspec.Struct, frozen=True, kw_only=True):
    """What is done before capture. With no switch on and no limit, the contract's rules decide."""

    redact: bool = True
    detect_failures: bool = True
    """Whether a result such as `{"exit_code": 1}` is a failure without a classifier."""
    repair: bool = True
    """Whether values that would cost the whole run are replaced or left out."""
    text_units: int | None = 4000
    """The most kept of a result, an error or a string argument."""
    request_units: int | None = 2000

    def __post_init__(self) -> None:
        if any(units is not None and units < 1 for units in (self.text_units, self.request_units)):
            raise UsageError("text_units and request_units must be at least 1, or None for no limit")


class OpenCall:
    """A call's place in the run. It holds raw text, since a later call may reveal a secret in it."""

    __slots__ = (
        *("_arguments", "_attempt", "_ended_at", "_error", "_prepared", "_recorder", "_result"),
        *("_safe_class", "_secrets_seen", "_started_at", "_suspect", "_tool", "_digest"),
    )

    def __init__(self, recorder: Recorder, tool: str, at: Instant, attempt: int) -> None:
        self._recorder = ref(recorder)  # Weak, or raw text would wait for the cycle collector.
        self._tool = tool
        self._started_at = at
        self._attempt = attempt
        self._arguments: dict[str, Any] = {}
        self._ended_at: int | None = None
        self._result: str | None = None
        self._error: str | None = UNFINISHED
        self._safe_class: str | None = None
        self._digest: int | None = None
        self._suspect = False
        self._prepared: Call | None = None
        self._secrets_seen = 0

    def end(
        self,
        at: Instant,
        *,
        result: object = None,
        error: str | BaseException | type[BaseException] | None = None,
    ) -> None:
        """Record how the call ended. Only the first ending counts."""
        if self._ended_at is not None or (recorder := self._recorder()) is None:
            return
        self._ended_at = at
        self._result = text = None if result is None else recorder._text_of(result)
        if error is None:
            self._error, self._safe_class = recorder.outcomes.of_result(
                self._tool, self._arguments, result, text
            )
        else:
            said = raised_type(error) or recorder._text_of(error)
            self._error, self._safe_class = recorder.outcomes.of_error(self._tool, error, said)
        if isinstance(error, BaseException):
            self._digest = recorder._digest_of(error, self._arguments)
        recorder.failed |= self._error is not None
        self._notice(recorder)

    def discard(self) -> None:
        """Forget a call that never ran. Its secrets stay known."""
        if (recorder := self._recorder()) is not None:
            recorder._calls.pop(self, None)

    def _notice(self, recorder: Recorder) -> None:
        for text in (self._result, self._error):
            if text and recorder._notice(text):
                self._suspect = True


class Recorder:
    """Collects one run's calls. Nothing in it raises, whatever a tool is given or returns."""

    def __init__(
        self,
        policy: PreparePolicy,
        *,
        classifiers: Iterable[Classifier] = (),
        strict_tools: frozenset[str] = frozenset(),
        catch_all: Iterable[CatchAll] = (),
    ) -> None:
        self._catch_all = tuple(catch_all)
        self._policy = policy
        self.request_units = policy.request_units
        self._calls: dict[OpenCall, None] = {}
        self._changes: dict[str, None] = {}
        self.outcomes = Outcomes(
            tuple(classifiers),
            self._catch_all,
            strict_tools,
            self._changes.setdefault,
            detect_failures=policy.detect_failures,
        )
        self.failed = False
        """Whether a call has failed since this was last cleared."""
        self._secrets = Secrets()
        self._marks: dict[int, None] = {}
        self._requests: dict[tuple[str, int, int], str] = {}
        self._reach = _MARGIN * 2 + max(policy.text_units or 0, policy.request_units or 0)

    @property
    def changes(self) -> tuple[str, ...]:
        """What has been replaced or left out so far, without any content."""
        return tuple(self._changes)

    @property
    def marks(self) -> tuple[int, ...]:
        """What lets another recorder recognize the secrets that this one has seen."""
        return bounded((*self._marks, *marks_of(self._secrets.known)))

    def watch_for(self, marks: Iterable[int]) -> None:
        self._marks.update(dict.fromkeys(marks))

    def begin(self, tool: str, arguments: object, at: Instant, attempt: int = 0) -> OpenCall:
        """Reserve the call's place, and copy its arguments before the tool can change them."""
        call = OpenCall(self, self._name(tool), at, attempt)
        self._calls[call] = None
        copier = Copier()
        data = copier.copy(arguments)
        if type(data) is str:  # Models write their arguments as JSON text.
            data = copier.copy(parse_json(data) or data)
        if type(data) is dict:
            call._arguments = data
            for each in self._catch_all:
                if each.tool == call._tool:
                    call._tool = each.named(data, self._report)
        elif data not in (None, "", "{}"):
            self._report("arguments that are not an object were left out")
        if self._policy.redact:
            texts: list[str] = []
            survey(data, texts, copier.secrets)
            # The NUL keeps a name at the end of one text from claiming the next text as its value.
            if (
                self._marks
                or may_hold_secret(_ends("\x00".join(texts), self._reach))
                or sum(map(len, texts)) > self._reach
            ):
                call._suspect = True
                for text in texts:
                    self._notice(text)
            call._suspect |= bool(copier.secrets)
        if copier.secrets or copier.changes:
            self._take_notes(copier)
        return call

    def extend(self, calls: Iterable[Call]) -> None:
        """Add calls that were prepared earlier. Secrets seen from now on are removed from them too."""
        for given in calls:
            call = self.begin(given.tool, given.arguments, given.started_at, given.attempt)
            call._tool = given.tool  # It has been named already.
            call._ended_at = given.started_at + given.duration
            call._result, call._error, call._safe_class = given.result, given.error, given.safe_class
            call._digest = given.message_digest
            call._notice(self)

    def calls(self, at: Instant) -> tuple[Call, ...]:
        """Return every call in start order, redacted with every secret seen so far."""
        return tuple([self._prepare(call, at) for call in tuple(self._calls)])

    def ended(self, at: Instant) -> list[Call]:
        """Do as `calls` does, without those that are still running."""
        return [self._prepare(call, at) for call in tuple(self._calls) if call._ended_at is not None]

    def text(self, value: object) -> str | None:
        """Prepare a final answer or an error. An exception gives only its type's name."""
        if value is None:
            return None
        text = raised_type(value) or self._text_of(value)
        return self._fit(self._redact(text) if self._notice(text) or self._secrets.known else text)

    def request(self, text: str) -> str:
        """Prepare the request. Secrets in it are from then on removed from the calls as well."""
        text = self._text_of(text)
        # A run asks several times, and only a new secret changes the answer.
        key = text, len(self._secrets.known), len(self._marks)
        if key not in self._requests:
            if self._notice(text) or self._secrets.known:
                text = self._redact(text)
            self._requests[key] = self._fit_within(text, self._policy.request_units)
        return self._requests[key]

    def _report(self, change: str) -> None:
        self._changes[change] = None

    def _take_notes(self, copier: Copier) -> None:
        self._changes.update(dict.fromkeys(copier.changes))
        if self._policy.redact:
            self._secrets.add(copier.secrets)

    def _name(self, tool: object) -> str:
        if type(tool) is str and len(tool) <= LONGEST_NAME and tool.isidentifier():
            return tool
        name = text_of(tool)
        if not self._policy.repair:
            return name
        return "unnamed" if is_blank(name) else clip(storable(name), LONGEST_NAME)

    def _text_of(self, value: object) -> str:
        if type(value) is str:
            return value
        copier = Copier()
        text = dump(copier.copy(value))
        self._take_notes(copier)
        return text

    def _digest_of(self, error: BaseException, arguments: dict[str, Any]) -> int | None:
        message = _ends(message_of(error), self._reach)
        if self._policy.redact and (self._secrets.known or may_hold_secret(message)):
            message = self._secrets.redact(message)
        return message_digest(message, arguments)

    def _notice(self, text: str) -> bool:
        """Learn a text's secrets, and tell whether it may hold any."""
        if not self._policy.redact:
            return False
        if self._marks:
            self._recognize(text, 0)
        if len(text) > 2 * self._reach:
            text = _ends(text, self._reach)
        elif not may_hold_secret(text):
            return False
        self._secrets.notice(text)
        return True

    def _recognize(self, text: str, further: int) -> None:
        """Learn the marked secrets in the part of a text that can be kept. Each word tried costs a hash."""
        units = self._policy.text_units, self._policy.request_units
        kept = max(each or self._reach for each in units) + longest(self._marks)
        self._secrets.add(list(echoes(_ends(text, min(kept + further, self._reach)), self._marks)))

    def _recognize_uncovered(self, text: str) -> None:
        """Look further in: removing secrets moves more of a long text into the part that is kept."""
        reach, further = self._reach, 0
        parts = (text[:reach], text[-reach:]) if len(text) > 2 * reach else (text,)
        while further < (
            removed := sum(end - start for part in parts for start, end in self._secrets.spans(part))
        ):
            further = 2 * removed
            self._recognize(text, further)

    def _redact(self, text: str) -> str:
        if self._marks and len(text) > (self._policy.text_units or 0):
            self._recognize_uncovered(text)
        reach, redact = self._reach, self._secrets.redact
        if len(text) > 2 * reach and None not in (self._policy.text_units, self._policy.request_units):
            return f"{redact(text[:reach])[:-_MARGIN]} […] {redact(text[-reach:])[_MARGIN:]}"
        redacted = redact(text)
        if redacted != text:
            self._report("a secret was redacted")
        return redacted

    def _fit(self, text: str) -> str:
        return self._fit_within(text, self._policy.text_units)

    def _fit_within(self, text: str, units: int | None) -> str:
        if text.isascii() and (units is None or len(text) <= units) and "\x00" not in text:
            return text
        if units is not None and length(text[: units + 1]) > units:
            self._report("the middle of a long text was left out")
            text = abridge(text, units)
        if self._policy.repair and (clean := storable(text)) != text:
            self._report("a character that cannot be stored was replaced")
            return clean
        return text

    def _prepare(self, call: OpenCall, at: Instant) -> Call:
        secrets_seen = len(self._secrets.known)
        if call._prepared is not None and call._secrets_seen == secrets_seen:
            return call._prepared
        arguments, result, error = call._arguments, call._result, call._error
        if call._suspect or secrets_seen:
            arguments = blank_secrets(arguments, self._redact, fitted_next=self._policy.repair)
            result, error = result and self._redact(result), error and self._redact(error)
        if self._policy.repair:
            arguments = Fitter(self._fit, self._report).members(arguments)
        if error:
            error = self._fit_error(error, call)
        ended_at = at if call._ended_at is None else call._ended_at
        prepared = Call(
            tool=call._tool,
            arguments=arguments,
            result=result and self._fit(result),
            error=error,
            safe_class=call._safe_class,
            message_digest=call._digest,
            attempt=call._attempt,
            started_at=call._started_at,
            duration=Duration(max(ended_at - call._started_at, 0)),
        )
        if call._ended_at is not None:
            call._prepared, call._secrets_seen = prepared, secrets_seen
        return prepared

    def _fit_error(self, redacted: str, call: OpenCall) -> str:
        """Fit an error, restating its class in front if the cut or the redaction would change it."""
        fitted = self._fit(redacted)
        if fitted == call._error:
            return fitted
        cls = tokens(redacted)[:3] or tokens(call._safe_class)
        if tokens(fitted)[: len(cls)] == cls:
            return fitted
        return self._fit(f"{', '.join(cls)}: {redacted}")


def prepare_request(text: str, policy: PreparePolicy) -> str:
    """Prepare the text of a search that belongs to no run."""
    return Recorder(policy).request(text)


def _ends(text: str, reach: int) -> str:
    return text if len(text) <= 2 * reach else f"{text[:reach]}\n{text[-reach:]}"
