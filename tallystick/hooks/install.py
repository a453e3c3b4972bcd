"""Adds the hook to a host's settings, or takes it out, and leaves the rest of them as they are."""

import http.client
import json
import re
import shlex
import sys
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from tallystick.hooks import hook
from tallystick.ledger.errors import InputError
from tallystick.ledger.files import write_durably
from tallystick.ledger.json import parse_json
from tallystick.streams.home import home
from tallystick.streams.text import decode_text

EVENTS = {
    "claude-code": ["PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit", "Stop"],
    "codex": ["PreToolUse", "PostToolUse", "UserPromptSubmit", "Stop"],
}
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

    def command(self, event: str, path: Path) -> str:
        mode = "shadow" if self.shadow else "live"
        identity = sha256(f"{self.agent} {self.url} {self.fleet} {mode}".encode()).hexdigest()[:16]
        settings = {
            "event": event,
            "agent": self.agent,
            "url": self.url,
            "fleet": self.fleet,
            "mode": mode,
            "wait": self.wait_seconds,
            "state": (home() / "hooks" / identity).absolute(),
            "settings": path.absolute(),
            "token_file": self.token_file and self.token_file.absolute(),
        }
        words = [f"{name}={value}" for name, value in settings.items() if value is not None]
        # Isolated, so that a `json.py` in the agent's project is never imported.
        command = shlex.join([sys.executable, "-I", "-S", hook.__file__, *words])
        # The shell answers if Python or the script is gone. Exit 2 blocks, so nothing else may.
        return command + (_FAIL_CLOSED if event == "PreToolUse" and not self.shadow else " || true")


def settings_path(agent: str, *, for_user: bool) -> Path:
    """A project's hook goes in the file that is not shared: it names paths of this machine."""
    if agent == "codex":
        return (Path.home() if for_user else Path()) / ".codex" / "hooks.json"
    if for_user:
        return Path.home() / ".claude" / "settings.json"
    return Path(".claude", "settings.local.json")


def install(path: Path, setup: Setup) -> None:
    settings = _without_ours(_read(path))
    for event in EVENTS[setup.agent]:
        timeout = setup.wait_seconds + 6 * hook.REQUEST_SECONDS
        handler = {"type": "command", "command": setup.command(event, path), "timeout": timeout}
        settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [handler]})
    _write(path, settings)


def hooks_are_disabled(path: Path) -> bool:
    return bool(_read(path).get("disableAllHooks"))


def access_warning(setup: Setup) -> str | None:
    """Asks the server, just as the hook would, whether it may report."""
    settings = {"url": setup.url}
    if setup.token_file:
        settings["token_file"] = str(setup.token_file)
    try:
        me = json.loads(hook.send(settings, "GET", "/v1/me"))
        if me["role"] == "reviewer":
            raise hook.AccessError(settings, "a reviewer's token cannot report an agent's calls")
        if me["fleets"] is not None and setup.fleet not in me["fleets"]:
            raise hook.AccessError(settings, f"its token is not for fleet {setup.fleet}")
    except hook.AccessError as error:
        return str(error)
    except (OSError, http.client.HTTPException, hook.RefusedError, ValueError, KeyError, TypeError):
        return f"The hook's access could not be checked: is `tallystick serve` at {setup.url}?"
    return None


def uninstall(path: Path) -> bool:
    settings = _read(path)
    kept = _without_ours(settings)
    if kept != settings:
        _write(path, kept)
    return kept != settings


def _read(path: Path) -> dict[str, Any]:
    try:
        text = decode_text(path.read_bytes()) if path.exists() else ""
        settings = parse_json(text) if text.strip() else {}
        hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
        if not isinstance(hooks, dict) or not all(map(_is_list_of_groups, hooks.values())):
            raise InputError("it is not an object whose `hooks` hold lists of hooks")
    except InputError as error:
        raise InputError(f"{path}: {error}; it was left as it is") from None
    return dict(settings)


def _is_list_of_groups(groups: object) -> bool:
    return isinstance(groups, list) and all(
        isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups
    )


def _without_ours(settings: dict[str, Any]) -> dict[str, Any]:
    if not _OURS.search(json.dumps(settings.get("hooks"))):
        return settings
    hooks: dict[str, list[Any]] = {}
    for event, groups in settings["hooks"].items():
        for group in groups:
            theirs = [
                handler for handler in group.get("hooks", []) if not _OURS.search(str(handler))
            ]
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
