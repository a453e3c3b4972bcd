"""Gives one command line of Claude Code or Codex a hook of its own, and changes no settings."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tallystick.hooks import codex_trust, install
from tallystick.hooks.link import Json
from tallystick.ledger.errors import InputError, UsageError

HOOKED = "TALLYSTICK_JOB_HOOK"
"""Set for a host that has a hook of its own, so that an installed one stands down."""

_HOSTS = {program: host for host, program in install.PROGRAMS.items()}
_WRAPPERS = ("env", "nice", "nohup", "stdbuf", "time", "timeout")
_LONGEST_HOOK_SECONDS = 8 * 24 * 3600
_HOOKS_OFF = ("--bare", "--safe-mode")


def find_host(command: Sequence[str]) -> tuple[str | None, int]:
    """The host that a command starts, if any, and where its program stands among the words."""
    names = [Path(word).name for word in command]
    for place, name in enumerate(names if names[0] in _WRAPPERS else names[:1]):
        if name in _HOSTS:
            return _HOSTS[name], place
    return None, 0


def require_hooks(command: Sequence[str], env: Mapping[str, str]) -> None:
    host, place = find_host(command)
    switches = [word for word in command[place:] if word in _HOOKS_OFF]
    switches += [name for name in ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE") if env.get(name)]
    if host == "claude-code" and switches:
        raise UsageError(f"{switches[0]} turns Claude Code's hooks off, so no call could be gated")


def with_hook(
    command: Sequence[str], folder: Path, env: Mapping[str, str], settings: dict[str, str]
) -> list[str]:
    """`settings` are the hook's. Claude Code's own go in the file that they name as `settings`."""
    host, place = find_host(command)
    program, words = list(command[: place + 1]), list(command[place + 1 :])
    hooks = install.handlers(settings, _LONGEST_HOOK_SECONDS)
    if host == "codex":
        return program + _codex_words(program, words, folder, env, hooks)
    merged: Json = _take_settings(words, folder) | {"disableAllHooks": False}
    for event, groups in hooks.items():
        merged.setdefault("hooks", {}).setdefault(event, []).extend(groups)
    Path(settings["settings"]).write_text(json.dumps(merged))
    return [*program, "--settings", settings["settings"], *words]


def _take_settings(words: list[str], folder: Path) -> Json:
    """Claude Code heeds only one `--settings`, so the user's leaves the words and joins ours."""
    for place, word in enumerate(words):
        option, joined, value = word.partition("=")
        if option == "--settings" and (joined or words[place + 1 :]):
            value = value if joined else words.pop(place + 1)
            del words[place]
            if value.lstrip().startswith("{"):
                return install.parse_settings(os.fsencode(value), "--settings")
            if not (folder / value).is_file():
                raise InputError(f"--settings {value}: no such file")
            return install.read_settings(folder / value)
    return {}


def _codex_words(
    program: list[str], words: list[str], folder: Path, env: Mapping[str, str], hooks: Json
) -> list[str]:
    """The same options trust the hook, for this command alone."""
    options = ["-c", "features.hooks=true", "-c"]
    with codex_trust.app_server([*program, *options, f"hooks={_toml(hooks)}"], env) as request:
        ours = [h for h in codex_trust.our_hooks(request, folder) if h["source"] == "sessionFlags"]
    if not ours:
        raise InputError("Codex takes no hook from its command line, so no call could be gated")
    options.append(f"hooks={_toml(hooks | {'state': codex_trust.trusted(ours)})}")
    # A `-c` after a subcommand may displace those before it, so ours go beside the user's last.
    theirs = [n for n, word in enumerate(words) if word.partition("=")[0] in ("-c", "--config")]
    place = theirs[-1] if theirs else 0
    return [*words[:place], *options, *words[place:]]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_toml(key)}={_toml(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
