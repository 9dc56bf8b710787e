"""A POST's fields, from a page's form or from JSON."""

from urllib.parse import parse_qsl

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from agentexperience.core import UsageError
from agentexperience.web.guard import is_json

_MOST_BYTES = 256 * 1024


async def read[T: msgspec.Struct](request: Request, kind: type[T]) -> T:
    body = await _body(request)
    try:
        if is_json(request):
            return msgspec.json.decode(body, type=kind)
        fields = {name: value.strip() for name, value in parse_qsl(body.decode(), errors="strict")}
        return msgspec.convert(fields, kind, strict=False)
    except UnicodeError:
        raise UsageError("the body must be in UTF-8") from None
    except msgspec.DecodeError as error:
        raise UsageError(f"the fields are not valid: {error}") from None


async def _body(request: Request) -> bytearray:
    # Starlette's own limit answers in plain text, without the console's headers.
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MOST_BYTES:
                raise HTTPException(413, f"A POST takes at most {_MOST_BYTES:,} bytes.")
    except ClientDisconnect:
        raise UsageError("the body was cut short") from None
    return body
