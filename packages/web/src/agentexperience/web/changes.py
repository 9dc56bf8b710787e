"""Revoking, superseding and erasing. A GET shows the form, and only a POST changes anything."""

from uuid import UUID

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from agentexperience.core import Commit, CommitOutcome, EraseOutcome, Erasure, UsageError
from agentexperience.web import forms, render
from agentexperience.web.visit import Permission, Visit, no_record

_STATUS: dict[str, int] = {
    CommitOutcome.COMMITTED: 200,
    CommitOutcome.INVALID: 400,
    CommitOutcome.DENIED: 403,
}


class _Revoke(msgspec.Struct, forbid_unknown_fields=True):
    reason: str
    same_steps: bool = False


class _Supersede(msgspec.Struct, forbid_unknown_fields=True):
    replacement: UUID
    reason: str


class _Erase(msgspec.Struct, forbid_unknown_fields=True):
    confirm: bool = False


async def revoke(visit: Visit) -> Response:
    if form := await _form(visit, Permission.REVOKE):
        return form
    asked = await forms.read(visit.request, _Revoke)
    lifecycle = visit.mine.lifecycle
    result = await lifecycle.revoke(visit.record_id, reason=asked.reason, same_steps=asked.same_steps)
    return _committed(visit, Permission.REVOKE, result)


async def supersede(visit: Visit) -> Response:
    if form := await _form(visit, Permission.SUPERSEDE):
        return form
    asked = await forms.read(visit.request, _Supersede)
    result = await visit.mine.lifecycle.supersede(visit.record_id, asked.replacement, reason=asked.reason)
    return _committed(visit, Permission.SUPERSEDE, result)


async def erase(visit: Visit) -> Response:
    if form := await _form(visit, Permission.ERASE):
        return form
    if not (await forms.read(visit.request, _Erase)).confirm:
        raise UsageError("an erasure cannot be undone, so confirm must be true")
    result = await visit.mine.retention.erase(visit.record_id)
    if result.outcome is EraseOutcome.NOT_FOUND:
        raise no_record()
    return _ended(visit, Permission.ERASE, result, 200 if result.outcome is EraseOutcome.DELETED else 409)


async def _form(visit: Visit, change: Permission) -> Response | None:
    """Refuse a caller who may not make this change. Return its form, unless that is being posted."""
    if change not in visit.allowed:
        raise HTTPException(403, f"The host has not allowed you to {change} records.")
    if visit.request.method == "POST":
        return None
    return render.page(visit, "change.html", change=change, lesson=(await visit.described()).lesson)


def _committed(visit: Visit, change: Permission, result: Commit) -> Response:
    if result.outcome in (CommitOutcome.NOT_FOUND, CommitOutcome.DELETED):
        raise no_record()
    return _ended(visit, change, result, _STATUS.get(result.outcome, 409))


def _ended(visit: Visit, change: Permission, result: Commit | Erasure, status: int) -> Response:
    if visit.as_json:
        return render.data(result, status)
    return render.page(visit, "changed.html", status, change=change, result=result, done=status == 200)
