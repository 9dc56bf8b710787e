"""Finding the programs that a shell would run for a command line. Nothing is run or expanded."""

import re
import shlex
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

_LONGEST = 200_000
_DEEPEST = 4
_SUBSTITUTION = r"\$\((?:[^()]++|\([^()]*+\))*+\)|`[^`]*+`"
_QUOTED = r"""'[^']*+'|"(?:[^"\\]++|\\.)*+\""""
_TOKEN = rf"""(?sx) [ \t\r]++ | \\\r?\n | \#[^\n]*+
  | (?P<redirect> [0-9]?(?: <<< | <<-? | &>>? | [<>]& | >[>|]? | < ) )
  | (?P<operator> && | \|[|&]? | [;&\n()] )
  | (?P<word> (?: {_QUOTED} | {_SUBSTITUTION} | \\. | [^ \t\r\n;&|()<>'"\\] )++ )
  | (?P<unclosed> .++ )
"""
_CONDITIONS = frozenset({"if", "elif", "while", "until", "!"})
_KEYWORDS = _CONDITIONS | {"then", "else", "do", "{"}
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh"})
_ENQUIRIES = frozenset({"--help", "--version", "--collect-only", "--co"})
_RUNNER = (
    "--with --with-requirements --with-editable --python -p --project --directory --group --extra --package "
    "--env-file --from --spec -n --name --prefix -C"
)
_LAUNCHERS = {
    **dict.fromkeys(("nohup", "command", "exec", "time"), ""),
    **dict.fromkeys(("uvx", "npx", "bunx", "pnpm exec", "npm exec", "bundle exec", "uv"), _RUNNER),
    **{
        f"{tool} run": _RUNNER for tool in ("uv", "poetry", "pipenv", "pdm", "hatch", "pipx", "pixi", "conda")
    },
    "sudo": "-u -g",
    "env": "-u -C",
    "nice": "-n",
    "timeout": "-s -k --signal --kill-after",
    "xargs": "-n -P -I -L -d",
}
"""Programs that run the rest of their line, each with those of its options that take a value."""

_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)


class Program(NamedTuple):
    names: tuple[str, ...]
    """What it may be called, best first: `python -m pytest` is pytest, and else python."""
    proven: bool
    """Whether exit code 0 for the whole line means that this program ran and succeeded."""
    last: bool


def programs(command: object, depth: int = 0) -> list[Program]:
    """Read a command line, an argv list, or a list of command lines."""
    if isinstance(command, list | tuple) and command and all(isinstance(word, str) for word in command):
        is_lines = " " in command[0] and not _compiled(r"/|\w:").match(command[0])
        command = "\n".join(command) if is_lines else shlex.join(command)
    if not isinstance(command, str) or depth > _DEEPEST:
        return []
    commands = list(_commands(command[:_LONGEST].removeprefix("\ufeff")))
    found: list[Program] = []
    decided_from = max(
        (at + 1 for at, (_, end) in enumerate(commands[:-1]) if end != "&&"),
        default=0,
    )
    if len(command) > _LONGEST or (commands and commands[-1][1] == "&"):
        decided_from = len(commands)
    optional = False
    for at, (words, end) in enumerate(commands):
        for word in words:
            for inner in _compiled(rf"{_SUBSTITUTION}|('[^']*+')").finditer(word):
                if not inner[1]:
                    inside = programs(inner[0].removeprefix("$").strip("`"), depth + 1)
                    found += (Program(each.names, False, False) for each in inside)
        proven = at >= decided_from and not optional and words[0] not in _CONDITIONS
        found += (
            Program(each.names, each.proven and proven, each.last and at == len(commands) - 1)
            for each in _launched([_unquoted(word) for word in words], depth)
        )
        optional = end == "||" or (optional and end not in (";", "\n"))
    return found


def _commands(line: str) -> Iterator[tuple[list[str], str]]:
    """Yield each simple command's words, without redirections, and the operator that ends it."""
    words: list[str] = []
    delimiters: list[str] = []
    redirect, at = "", 0
    while token := _compiled(_TOKEN).match(line, at):
        at, text = token.end(), token[0]
        if token.lastgroup == "redirect":
            redirect = text
        elif token.lastgroup == "word":
            if redirect in ("<<", "<<-"):
                delimiters.append(_unquoted(text))
            elif not redirect:
                words.append(text)
            redirect = ""
        elif token.lastgroup == "operator" and text not in "()":
            if words:
                yield words, text
            words = []
            while text == "\n" and delimiters:  # A here-document is data.
                end = re.compile(rf"(?m)^\t*+{re.escape(delimiters.pop(0))}\r?$").search(line, at)
                at = end.end() if end else len(line)
    if words:
        yield words, ""


def _unquoted(word: str) -> str:
    def inside(match: re.Match[str]) -> str:
        text = match[0]
        if text[0] == '"':
            return _compiled(r'\\(["\\$`])').sub(r"\1", text[1:-1])
        return text[1:-1] if text[0] == "'" else text[1:]

    return _compiled(rf"(?s){_QUOTED}|\\\W").sub(inside, word)


def _launched(words: list[str], depth: int) -> list[Program]:
    """See through assignments, keywords and launchers to the program itself."""
    names: list[str] = []
    at = 0
    while at < len(words):
        word = words[at]
        at += 1
        if word in _KEYWORDS or _compiled(r"\w++\+?=").match(word):
            continue
        name = _compiled(r"[/\\]").split(word)[-1].removesuffix(".exe")
        bare = _compiled(r"(?<![0-9.])[0-9.]++$").sub("", name)
        names[:0] = name, bare
        following = words[at] if at < len(words) else ""
        if name in _SHELLS:
            for flag, script in zip(words[at:], words[at + 1 :], strict=False):
                if _compiled("-[a-z]*c[a-z]*").fullmatch(flag):
                    return programs(script, depth + 1)
        if bare in ("python", "py", "pypy") or (name, following) == ("coverage", "run"):
            at += following == "run"
            while at < len(words) and words[at].startswith("-") and words[at][:2] not in ("-m", "-c"):
                at += 1 + (words[at] in ("-W", "-X"))
            if words[at : at + 1] != ["-m"]:
                break
            at += 1
            continue
        if f"{name} {following}" in _LAUNCHERS:
            name, at = f"{name} {following}", at + 1
        if name not in _LAUNCHERS or (name == "command" and following in ("-v", "-V")):
            break
        while at < len(words) and words[at].startswith("-"):
            at += 1 + (words[at] in _LAUNCHERS[name].split())
        at += name == "timeout"
        if len(names) > 32:
            break
    # A program that was only asked about itself did none of its work.
    if not names or _ENQUIRIES.intersection(words[at:]) or words[at:] in (["-h"], ["-V"]):
        return []
    return [Program(tuple(dict.fromkeys(names)), True, True)]
