"""The shell command in a tool call's arguments, however the agent's host wraps it."""

import shlex
from collections.abc import Mapping
from typing import Any

_COMMAND_KEYS = ("command", "cmd", "keystrokes", "script", "commands")


def shell_command(facts: Mapping[str, Any], args: object) -> str:
    """The command of a recorded call. Empty unless its `facts` say that it went to a shell."""
    return command_in(args, shell=True) if "shell" in facts else ""


def beside_command(args: object) -> dict[str, Any]:
    """A shell call's other arguments."""
    if not isinstance(args, dict):
        return {}
    holder = next((key for key in _COMMAND_KEYS if key in args), None)
    return {key: value for key, value in args.items() if key != holder}


def command_in(args: object, *, shell: bool) -> str:
    """Empty if there is none. Bare text or words are a command only for a `shell` tool."""
    if isinstance(args, dict):
        if args.keys().isdisjoint(_COMMAND_KEYS):
            return ""
        args = next(args[key] for key in _COMMAND_KEYS if key in args)
    elif not shell:
        return ""
    if isinstance(args, list):
        words = [word for word in args if isinstance(word, str)]
        if len(words) == 3 and words[1] in ("-c", "-lc"):
            return words[2]
        return "\n".join(words) if words and " " in words[0] else shlex.join(words)
    return args if isinstance(args, str) else ""
