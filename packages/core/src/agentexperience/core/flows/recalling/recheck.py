"""The last look at each chosen record, read whole, before it is shown."""

from collections.abc import Mapping
from uuid import UUID

from agentexperience.core.block.eligibility import Ineligibility, unshowable
from agentexperience.core.block.needs import missing_tool
from agentexperience.core.block.ranked import Ranked
from agentexperience.core.events import Event
from agentexperience.core.flows import borrowing
from agentexperience.core.flows.recalling.access_log import log_access
from agentexperience.core.flows.recalling.request import Request
from agentexperience.core.flows.runtime import Runtime, cause, refusal
from agentexperience.core.flows.signing import vetted_by_id
from agentexperience.core.ports import Access
from agentexperience.core.recall.selection import Choice, Omission
from agentexperience.core.record.index import Noted
from agentexperience.core.record.time import Instant

UNCONFIRMED = "UnconfirmedContent"


async def recheck(
    runtime: Runtime,
    access: Access,
    request: Request,
    chosen: list[Choice],
    omitted: list[Omission],
    now: Instant,
    deadline: float,
) -> list[Ranked]:
    """Read the winners whole, and keep those that are eligible, permitted and new to the thread."""
    if not chosen:
        return []
    ids, borrowed = [each.candidate.id for each in chosen], any(each.candidate.borrowed for each in chosen)
    current = await borrowing.read(runtime, access, ids, borrowed=borrowed)
    current = vetted_by_id(runtime, current)
    ranked = []
    for each in await permitted(runtime, access, request, chosen, current, omitted, now, deadline):
        if request.thread is not None and (why := request.thread.refusal(each)):
            omitted.append(Omission(each.record.id, why))
        else:
            ranked.append(each)
    return ranked


async def permitted(
    runtime: Runtime,
    access: Access,
    request: Request,
    chosen: list[Choice],
    current: Mapping[UUID, Noted],
    omitted: list[Omission],
    now: Instant,
    deadline: float,
) -> list[Ranked]:
    """Keep those of `chosen` that may be shown as they now stand in `current`. Add the rest to `omitted`."""
    ranked = []
    lent = [noted for each in chosen if (noted := current.get(each.candidate.id)) and noted.permit]
    logged = not lent or await log_access(runtime, access, lent, request.correlation_id, deadline)
    for choice in chosen:
        candidate = choice.candidate
        noted = current.get(candidate.id)
        if candidate.borrowed and (noted is None or not logged):
            continue  # It is out of the caller's reach, so it is not named.
        if noted is None or (noted.permit and not logged):
            omitted.append(Omission(candidate.id, "Unreadable"))
        elif (why := why_unshowable(runtime, noted, now)) is Ineligibility.CONTENT_UNCONFIRMED:
            omitted.append(Omission(candidate.id, UNCONFIRMED))
        elif why:
            omitted.append(Omission(candidate.id, "Ineligible", str(why)))
        elif not request.fits(noted.record.payload.environment.metadata):
            omitted.append(Omission(candidate.id, "Ineligible", "EnvironmentMismatch"))
        elif tool := lacked_tool(runtime, request, noted):
            omitted.append(Omission(candidate.id, "ToolUnavailable", tool))
        elif (denial := await _denial(runtime, noted)) is not None:
            omitted.append(Omission(candidate.id, "HostDenied", denial))
        else:
            verified = max(candidate.verified_runs, 1)
            ranked.append(
                Ranked(
                    noted.record,
                    noted.note,
                    choice.score,
                    choice.components,
                    verified,
                    verified + candidate.failed_runs,
                    permit=noted.permit,
                )
            )
    return ranked


def why_unshowable(runtime: Runtime, noted: Noted, now: Instant) -> Ineligibility | None:
    return unshowable(noted.record, runtime.settings.eligibility, runtime.settings.block, now)


def lacked_tool(runtime: Runtime, request: Request, noted: Noted) -> str | None:
    """Name a tool that the lesson needs and the agent does not have."""
    return None if request.tools is None else missing_tool(noted, request.tools, runtime.settings.block)


async def _denial(runtime: Runtime, noted: Noted) -> str | None:
    if runtime.may_show is None:
        return None
    try:
        return await refusal(borrowing.with_permit(runtime.may_show, noted.permit), noted.record)
    except Exception as error:
        reason = f"the risk policy raised {cause(error)}"
        runtime.report(
            Event(
                operation="risk_policy",
                outcome="Failed",
                failed=True,
                reason=reason,
                experience_ids=(noted.record.id,),
            )
        )
        return reason
