"""Looks a simple command up in the shipped tables."""

import re
from typing import NamedTuple

from tallystick.governor.tools import programs, targets
from tallystick.governor.tools.builtin import names
from tallystick.governor.tools.programs import COMMANDS
from tallystick.governor.tools.shell import UNKNOWN, Words
from tallystick.ledger.decisions import ToolClass

_LONGEST_ARGUMENTS = 8192
_VERSIONED = re.compile(
    r"(python|pip)3\.\d+"
    r"|(?:llvm-|\w+-(?:linux|none)-\w+-)?(gcc|g\+\+|clang|clang\+\+|objdump|readelf|nm)(?:-\d+)?"
)
_NAMES = frozenset({*COMMANDS, *targets.RUNNERS})
_FAMILIES = frozenset(name.split()[0] for name in COMMANDS if " " in name)
_PROGRAMS = frozenset(
    name.split()[0] for name in (*_NAMES, *programs.VERSION_QUERIES, *programs.CLOUD_QUERIES)
)

_RAISES: dict[str, list[tuple[ToolClass, str]]] = {}
for _listing, _level, _pattern in programs.RISKY_ARGUMENTS:
    for _name in names(_listing):
        _RAISES.setdefault(_name, []).append((_level, _pattern))


class Known(NamedTuple):
    """A command that the shipped tables class."""

    name: str
    tool_class: ToolClass
    arguments: Words
    """All that follows the name, and the options that stood inside it."""


def look_up(words: Words) -> Known | None:
    words, leading = _canonical(words)
    if _asks_about_itself(words):
        return Known(f"{words[0]} --version", "low", ())
    for length in range(min(len(words), 4), 0, -1):
        name, rest = " ".join(words[:length]), words[length:]
        if name in _NAMES:
            return Known(name, _class_of(name, rest), leading + rest)
        if words[0] in _FAMILIES and length == 2 and re.search(f"[{UNKNOWN}*?[]", name):
            return Known(words[0], "irreversible", ())
    query = programs.CLOUD_QUERIES.get(words[0])
    if query and re.match(query, _joined(words[1:])):
        return Known(f"{words[0]} query", "low", leading + words[1:])
    return None


def only_reads(program: str) -> bool:
    return COMMANDS.get(program) == "low"


def _class_of(name: str, rest: Words) -> ToolClass:
    if name in targets.RUNNERS:
        return "reversible" if targets.is_harmless(name, rest) else "irreversible"
    arguments = _joined(rest)
    unread = len(arguments) > _LONGEST_ARGUMENTS
    raises = _RAISES.get(name, ())
    raised = (to for to, pattern in raises if unread or re.search(pattern, arguments, re.S))
    return next(raised, COMMANDS[name])


def _joined(words: Words) -> str:
    return "".join(f" {word}" for word in words)


def _asks_about_itself(words: Words) -> bool:
    if " ".join(words[:2]) in programs.VERSION_QUERIES:
        return all(word in ("--client", "--short") for word in words[2:])
    # Elsewhere than on Linux, the smallest programs take `--help` for a file or ignore it.
    harmless = COMMANDS.get(words[0]) != "irreversible" or words[0] in ("tallystick", "rsync")
    return harmless and words[0] in _PROGRAMS and words[1:] in (("--version",), ("--help",))


def _canonical(words: Words) -> tuple[Words, Words]:
    """`python3 -u -m pytest` is `pytest`. Also gives the options taken from before a subcommand."""
    program = words[0]
    if versioned := _VERSIONED.fullmatch(program):
        program = versioned[1] or versioned[2]
    words = (*programs.SAME_AS.get(program, program).split(" "), *words[1:])
    start = end = 2 if words[:2] == ("docker", "compose") else 1
    family = " ".join(words[:start])
    valued, flags = programs.LEADING_OPTIONS.get(family, ""), programs.LEADING_FLAGS.get(family)
    while end < len(words):
        option, equals, _ = words[end].partition("=")
        if option in valued.split():
            end += 1 if equals else 2
        elif flags and re.fullmatch(flags, words[end]):
            end += 1
        else:
            break
    words, leading = words[:start] + words[end:], words[start:end]
    for _ in range(2):
        for launcher in programs.LAUNCHERS:
            rest = words[len(launcher) :]
            if words[: len(launcher)] == launcher and rest and rest[0] in programs.PACKAGED:
                words = rest
                break
    return words, leading
