"""Whether a call failed, and the class of its error that another run may be shown."""

from collections.abc import Callable
from itertools import product
from typing import Any

from agentexperience.core.capture.catch_all import CatchAll, aliases, hides_outcome
from agentexperience.core.capture.classifiers import Classifier, ErrorLabels
from agentexperience.core.capture.failures import REPORTED, failed_tally, failure
from agentexperience.core.record.error_class import safe_class, tokens
from agentexperience.core.text import clip, trim

LONGEST_NAME = 200


class Outcomes:
    """Reads how calls ended, by the host's classifiers and the built-in rules."""

    __slots__ = ("_catch_all", "_classifiers", "_detect_failures", "_report", "_strict_tools")

    def __init__(
        self,
        classifiers: tuple[Classifier, ...],
        catch_all: tuple[CatchAll, ...],
        strict_tools: frozenset[str],
        report: Callable[[str], None],
        *,
        detect_failures: bool,
    ) -> None:
        self._classifiers = classifiers
        self._catch_all = catch_all
        self._strict_tools = strict_tools
        self._report = report
        self._detect_failures = detect_failures

    def of_result(
        self, name: str, arguments: dict[str, Any], result: object, text: str | None
    ) -> tuple[str | None, str | None]:
        """Return the error and the safe class of a call that returned."""
        owner = self.owner(name)
        said = owner.judge(name, result, self._report) if owner else None
        if said is False:
            return None, None
        if isinstance(said, str):
            return _classed(trim(said))
        error = None
        if text and self._detect_failures:
            error = failure(text, strict=not self._strict_tools.isdisjoint(self._aliases(name)))
            if error is None and owner and name != owner.tool and (tally := failed_tally(text)):
                error = tally if hides_outcome(arguments.get(owner.argument)) else None
        if said:
            error = error or REPORTED
        for classifier, tool in product(self._classifiers, self._aliases(name)):
            if isinstance(classifier, ErrorLabels):
                if label := (error and classifier(tool, error)) or (text and classifier(tool, text)):
                    line = classifier.line(label, text or "")
                    return _labelled(label, "\n".join(filter(None, (line, error))) or None), label
                continue
            try:
                answer = classifier(tool, result)
                cls = "" if answer is None else trim(answer)
            except Exception as fault:
                self._report(f"a classifier failed with {type(fault).__name__}")
                continue
            if cls:
                return _classed(cls)
        return (None, None) if error is None else (error, _safe_class(error))

    def of_error(self, tool: str, error: object, text: str) -> tuple[str, str | None]:
        """Return the error and the safe class of a call that the host says has failed."""
        raised = raised_type(error)
        for classifier, name in product(self._classifiers, self._aliases(tool)):
            if isinstance(classifier, ErrorLabels):
                # An exception's message may choose the label, though it is never kept.
                label = classifier(name, text) or (raised and classifier(name, message_of(error)))
                if label:
                    line = classifier.line(label, text)
                    return _labelled(label, f"{line}\n{text}" if line else text), label
        return text, raised or _safe_class(text)

    def owner(self, tool: str) -> CatchAll | None:
        """Return the catch-all tool that a recorded name belongs to."""
        return next((each for each in self._catch_all if each.owns(tool)), None)

    def _aliases(self, tool: str) -> tuple[str, ...]:
        return aliases(tool) if self._catch_all and self.owner(tool) else (tool,)


def raised_type(error: object) -> str | None:
    kind = error if type(error) is type or issubclass(type(error), type) else type(error)
    if isinstance(kind, type) and issubclass(kind, BaseException):
        return clip(kind.__name__, LONGEST_NAME)
    return None


def message_of(error: object) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def _is_class(text: str) -> bool:
    return tokens(text)[:1] == (text,)


def _classed(cls: str) -> tuple[str, str | None]:
    # A host's function may build its answer from the result, so it is not taken as the host's words.
    return (cls, safe_class(cls)) if _is_class(cls) else (REPORTED, None)


def _labelled(label: str, error: str | None) -> str:
    cls = label if _is_class(label) else f"{REPORTED}: {label}"
    return cls if error in (None, REPORTED) else f"{cls}: {error}"


def _safe_class(error: str) -> str | None:
    # A class is read from the start of an error, but a long traceback names its type last.
    return safe_class(error) or (safe_class(error[-2000:].partition("\n")[2]) if len(error) > 4000 else None)
