"""Adds the hook to a host's settings, or takes it out, and leaves the rest of them as they are."""

import json
import os
import re
import shlex
import sys
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from tallystick.hooks import hook
from tallystick.hooks.link import REQUEST_SECONDS, AccessError, RefusedError, ServerLink
from tallystick.ledger.errors import InputError
from tallystick.ledger.files import write_durably
from tallystick.ledger.json import parse_json
from tallystick.streams.home import home
from tallystick.streams.text import decode_text

_COMMON_EVENTS = ["PreToolUse", "PostToolUse", "UserPromptSubmit", "Stop", "SessionEnd"]
EVENTS = {
    "claude-code": [*_COMMON_EVENTS, "PostToolUseFailure", "StopFailure", "SubagentStop"],
    "codex": [*_COMMON_EVENTS, "SubagentStart", "SubagentStop"],
}
PROGRAMS = {"claude-code": "claude", "codex": "codex"}
_SESSION_END_SECONDS = {"claude-code": 60, "codex": 3}
"""The most that each host will wait for a hook as it exits."""
_OURS = re.compile(r"tallystick/\w*hooks/hook\.py")
_FAIL_CLOSED = " || { echo 'The Tallystick hook failed, so this call may not run.' >&2; exit 2; }"


@dataclass(frozen=True, slots=True)
class Setup:
    agent: str
    url: str
    fleet: str = "default"
    shadow: bool = False
    wait_seconds: int = 300
    token_file: Path | None = None
    tags: tuple[str, ...] = ()

    def settings(self, path: Path) -> dict[str, str]:
        """What the hook in the file at `path` is given."""
        mode = "shadow" if self.shadow else "live"
        identity = sha256(f"{self.agent} {self.url} {self.fleet} {mode}".encode()).hexdigest()[:16]
        settings = {
            "agent": self.agent,
            "url": self.url,
            "fleet": self.fleet,
            "mode": mode,
            "wait": self.wait_seconds,
            "state": (home() / "hooks" / identity).absolute(),
            "settings": path.absolute(),
            "token_file": self.token_file and self.token_file.absolute(),
            "tags": json.dumps(self.tags) if self.tags else None,
        }
        return {name: str(value) for name, value in settings.items() if value is not None}


def handlers(settings: dict[str, str], timeout_seconds: int) -> dict[str, list[Any]]:
    """The `hooks` of a host's settings, for a hook that is given `settings`."""
    hooks = {}
    for event in EVENTS[settings["agent"]]:
        words = [f"{name}={value}" for name, value in {"event": event, **settings}.items()]
        # Isolated, so that a `json.py` in the agent's project is never imported.
        command = shlex.join([sys.executable, "-I", "-S", hook.__file__, *words])
        # The shell answers if Python or the script is gone. Exit 2 blocks, so nothing else may.
        handler = {"type": "command", "command": f"{command} || true", "timeout": timeout_seconds}
        if event == "PreToolUse" and settings["mode"] == "live":
            handler |= {"command": command + _FAIL_CLOSED, "onFailure": "block"}
        elif event == "SessionEnd":
            handler["timeout"] = _SESSION_END_SECONDS[settings["agent"]]
        hooks[event] = [{"hooks": [handler]}]
    return hooks


def is_ours(handler: object) -> bool:
    return bool(_OURS.search(str(handler)))


def settings_path(agent: str, *, for_user: bool) -> Path:
    """A project's hook goes in the file that is not shared: it names paths of this machine."""
    if not for_user:
        return Path(".codex/hooks.json" if agent == "codex" else ".claude/settings.local.json")
    if agent == "codex":
        return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "hooks.json"
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"


def install(path: Path, setup: Setup) -> None:
    settings = _without_ours(read_settings(path))
    timeout = setup.wait_seconds + 6 * REQUEST_SECONDS
    for event, groups in handlers(setup.settings(path), timeout).items():
        settings.setdefault("hooks", {}).setdefault(event, []).extend(groups)
    _write(path, settings)


def installed(path: Path) -> dict[str, dict[str, str]]:
    """By event, what our hook in the file is given."""
    return {
        event: dict(w.split("=", 1) for w in shlex.split(handler["command"])[4:] if "=" in w)
        for event, groups in read_settings(path).get("hooks", {}).items()
        for group in groups
        for handler in group.get("hooks", [])
        if is_ours(handler)
    }


def hooks_are_disabled(path: Path) -> bool:
    return bool(read_settings(path).get("disableAllHooks"))


def access_warning(settings: dict[str, str]) -> str | None:
    """Asks the server, just as the hook would, whether it may report."""
    try:
        me = json.loads(ServerLink(settings).request("GET", "/v1/me"))
        if me["role"] == "reviewer":
            raise AccessError(settings, "a reviewer's token cannot report an agent's calls")
        if me["fleets"] is not None and settings["fleet"] not in me["fleets"]:
            raise AccessError(settings, f"its token is not for fleet {settings['fleet']}")
    except AccessError as error:
        return str(error)
    except (OSError, RefusedError, ValueError, KeyError, TypeError):
        url = settings["url"]
        return f"The hook's access could not be checked: is `tallystick serve` at {url}?"
    return None


def uninstall(path: Path) -> bool:
    settings = read_settings(path)
    kept = _without_ours(settings)
    if kept != settings:
        _write(path, kept)
    return kept != settings


def read_settings(path: Path) -> dict[str, Any]:
    return parse_settings(path.read_bytes() if path.exists() else b"", str(path))


def parse_settings(data: bytes, source: str) -> dict[str, Any]:
    try:
        text = decode_text(data)
        settings = parse_json(text) if text.strip() else {}
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        if not isinstance(hooks, dict) or not all(map(_is_list_of_groups, hooks.values())):
            raise InputError("it is not an object whose `hooks` hold lists of hooks")
    except InputError as error:
        raise InputError(f"{source}: {error}; it was left as it is") from None
    return dict(settings)


def _is_list_of_groups(groups: object) -> bool:
    return isinstance(groups, list) and all(
        isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups
    )


def _without_ours(settings: dict[str, Any]) -> dict[str, Any]:
    if not is_ours(settings.get("hooks")):
        return settings
    hooks: dict[str, list[Any]] = {}
    for event, groups in settings["hooks"].items():
        for group in groups:
            theirs = [handler for handler in group.get("hooks", []) if not is_ours(handler)]
            if theirs:
                hooks.setdefault(event, []).append(group | {"hooks": theirs})
    if hooks:
        return settings | {"hooks": hooks}
    return {name: value for name, value in settings.items() if name != "hooks"}


def _write(path: Path, settings: dict[str, Any]) -> None:
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = path.stat().st_mode & 0o777 if path.exists() else 0o666
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    write_durably(path, text.encode(errors="backslashreplace"), mode=mode)
