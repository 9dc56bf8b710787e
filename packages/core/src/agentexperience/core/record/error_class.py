"""An error's class: a few tokens, like `exit 3` or `HTTP 404`, that name a failure without quoting it."""

import builtins
import re
import unicodedata
from functools import cache

from agentexperience.core.text import WHITESPACE, prefix

UNCLASSIFIED = "unclassified error"

_SCANNED_UNITS = 8192
_LONGEST_TYPE_NAME = 40
_TIMEOUT = "Timeout"
_WORD_CATEGORIES = frozenset({"Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Nd", "Pc"})

# The contract's list, which is not the running platform's.
_ERRNO_NAMES = frozenset(
    """
    E2BIG EACCES EADDRINUSE EADDRNOTAVAIL EAFNOSUPPORT EAGAIN EALREADY EBADF EBADMSG EBUSY ECANCELED ECHILD
    ECONNABORTED ECONNREFUSED ECONNRESET EDEADLK EDESTADDRREQ EDOM EDQUOT EEXIST EFAULT EFBIG EHOSTUNREACH
    EIDRM EILSEQ EINPROGRESS EINTR EINVAL EIO EISCONN EISDIR ELOOP EMFILE EMLINK EMSGSIZE EMULTIHOP
    ENAMETOOLONG ENETDOWN ENETRESET ENETUNREACH ENFILE ENOBUFS ENODATA ENODEV ENOENT ENOEXEC ENOLCK ENOLINK
    ENOMEM ENOMSG ENOPROTOOPT ENOSPC ENOSR ENOSTR ENOSYS ENOTCONN ENOTDIR ENOTEMPTY ENOTRECOVERABLE ENOTSOCK
    ENOTSUP ENOTTY ENXIO EOPNOTSUPP EOVERFLOW EOWNERDEAD EPERM EPIPE EPROTO EPROTONOSUPPORT EPROTOTYPE ERANGE
    EROFS ESPIPE ESRCH ESTALE ETIME ETIMEDOUT ETXTBSY EWOULDBLOCK EXDEV
    """.split()  # noqa: SIM905
)
_BUILT_IN_EXCEPTIONS = frozenset(
    name
    for name, value in vars(builtins).items()
    if isinstance(value, type) and issubclass(value, BaseException)
)


@cache
def _pattern() -> re.Pattern[str]:
    separator = r"\s*(?:[:=]\s*)?"
    return re.compile(
        rf"""
        \b(?=[A-Zehst])(?:
            (?P<type>[A-Z][A-Za-z0-9]{{0,38}}(?:Exception|Error))
          | (?i:exit(?:ed)?(?:\s+with)?(?:\s+code)?){separator}(?P<exit>-?\d{{1,6}})
          | (?i:http)(?:/\d(?:\.\d)?)?\s*(?P<http>[1-5]\d\d)
          | (?i:status(?:\s+code)?){separator}(?P<status>[1-5]\d\d)
          | (?P<errno>E[A-Z0-9]{{2,15}})
          | (?P<timeout>(?i:time[ -]?out|timed\s+out))
        )\b
        | [Ss](?i:tatus\s+code\s+does\s+not\s+indicate\s+success)\s*:\s*(?P<unsuccessful>[1-5]\d\d)\b
        """,
        re.ASCII | re.VERBOSE,
    )


def _stand_in(character: str) -> str:
    """Return an ASCII character that is white space, or part of a word, when .NET says this one is."""
    if character.isascii():
        return character
    if character in WHITESPACE:
        return "\t"
    in_word = character <= "\uffff" and unicodedata.category(character) in _WORD_CATEGORIES
    return "_" if in_word or character in "\u200c\u200d" else "#"


def tokens(error: str | None) -> tuple[str, ...]:
    """Return every distinct token of an error, in order of first appearance."""
    if not error:
        return ()
    text = prefix(error, _SCANNED_UNITS)
    if not text.isascii():
        text = text.translate({ord(character): _stand_in(character) for character in set(text)})
    found: dict[str, None] = {}
    type_names_timeout = False
    for match in _pattern().finditer(text):
        kind = match.lastgroup
        value = match[kind or 0]
        if kind == "type" and len(value) <= _LONGEST_TYPE_NAME:
            found[value] = None
            type_names_timeout |= "timeout" in value.lower()
        elif kind in ("exit", "status"):
            found[f"{kind} {value}"] = None
        elif kind in ("http", "unsuccessful"):
            found[f"HTTP {value}"] = None
        elif kind == "errno" and value in _ERRNO_NAMES:
            found[value] = None
        elif kind == "timeout":
            found[_TIMEOUT] = None
    if type_names_timeout:
        found.pop(_TIMEOUT, None)
    return tuple(found)


def error_class(error: str | None) -> str:
    """Name a failure by its first three tokens."""
    return ", ".join(tokens(error)[:3]) or UNCLASSIFIED


def first_token(cls: str) -> str:
    """Return the first token of a class."""
    return cls.partition(",")[0]


def safe_class(error: str | None) -> str | None:
    """Return the first token from a closed set, so that whoever wrote the error cannot send words with it."""
    for token in tokens(error):
        kind, _, code = token.partition(" ")
        if kind == "exit":
            if 0 <= int(code) <= 255:
                return f"exit {int(code)}"
        elif code or token == _TIMEOUT or token in _ERRNO_NAMES or token in _BUILT_IN_EXCEPTIONS:
            return token
    return None
