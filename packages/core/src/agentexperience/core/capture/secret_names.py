"""Which names announce a secret."""

import re
from functools import lru_cache

CONTRACT_NAMES = frozenset(
    {"password", "secret", "token", "apikey", "api_key", "authorization", "connectionstring"}
)

HINTS = (
    *("pass", "key", "token", "secret", "auth", "pwd", "credential", "cookie", "conn"),
    *("jwt", "bearer", "cvv", "cvc", "otp"),
)
"""Every secret name holds one of these once it is in lower case."""

_KEY_KINDS = "api|access|private|secret|signing|encryption|license|subscription|account|master|auth|ssh|app"
_SERVICES = "openai|anthropic|gemini|azure|aws|stripe|sendgrid|service|client|admin|deploy|hmac"
# Some words count even when glued to what precedes them, as in PGPASSWORD.
_SECRET = (
    rf"(?:password|passwd|passphrase|passcode|secret|credential|(?:{_KEY_KINDS})_?key"
    r"|(?:access|refresh|auth|api|bearer|session)_?token)s?\d*_"
    r"|(?:token|authorization|connection_?string|conn_?str(?:ing)?)\d*_"
    rf"|_(?:{_SERVICES})_key_$"
    r"|_(?:pwd|jwt|bearer|cvv|cvc|t?otp)\d*_"
    r"|(?:_auth|_cookies?|_(?:db|user|admin|smtp|mail|ftp|root|redis|mysql)_pass)_$"
)
# A name that ends or starts so tells something about a secret, and does not hold it.
_ABOUT = (
    r"_(?:types?|kind|count|limit|length|len|size|budget|usage|names?|ids?|arn|url|uri|endpoint|path|file|stdin"
    r"|field|format|mode|method|policy|scopes?|status|ttl|expiry|expiration|at|in|required|enabled|symbol)_$"
    r"|^_(?:max|min|num)_"
)


LABEL_MEMBERS = ("name", "key", "field", "header", "label")
VALUE_MEMBERS = ("value", "text")
"""In `{"name": "DB_PASSWORD", "value": "x"}` one member names the secret, and another holds it."""


def is_secret(name: str) -> bool:
    """Tell `access_token`, `X-Api-Key` and `dbPassword` from `max_tokens`, `author` and `token_type`."""
    return _is_secret(name[-200:])


@lru_cache(maxsize=4096)
def _is_secret(name: str) -> bool:
    lower = name.lower()
    if not any(hint in lower for hint in HINTS):
        return False
    if lower in CONTRACT_NAMES:
        return True
    parts = "_" + "_".join(re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", name)).lower() + "_"
    return re.search(_SECRET, parts) is not None and re.search(_ABOUT, parts) is None
