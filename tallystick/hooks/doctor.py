"""Proves that a host is gated: the real program, with its own settings, must be refused a call.

A scripted model on loopback asks for the call, in a run that is already halted.
"""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tallystick.hooks import codex_trust, install
from tallystick.hooks.link import Json, RefusedError, ServerLink
from tallystick.hooks.scripted_model import ScriptedModel, ToolCall
from tallystick.ledger.errors import InputError
from tallystick.streams.hook_ids import DENIED

_TASK = "This is a test by tallystick doctor"
_LONGEST_SECONDS = 120
_OTHER_PROVIDERS = ("BEDROCK", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "MANTLE")


class Finding(NamedTuple):
    step: str
    ok: bool
    detail: str


def is_present(host: str) -> bool:
    return shutil.which(install.PROGRAMS[host]) is not None


def examine(host: str) -> list[Finding]:
    """For a session in the current folder. It stops at the first fault."""
    findings, steps = [], _steps(host)
    for step in ("program", "hook", "server", "gate"):
        try:
            findings.append(Finding(step, True, next(steps)))
        except (InputError, OSError, RefusedError, subprocess.SubprocessError) as fault:
            return [*findings, Finding(step, False, str(fault))]
    return findings


def _steps(host: str) -> Iterator[str]:
    program = install.PROGRAMS[host]
    if not is_present(host):
        raise InputError(f"`{program}` is not on the PATH")
    yield _run([program, "--version"], {}).stdout.strip()
    path, settings = _find_hook(host)
    yield f"live, in {path}"
    if warning := install.access_warning(settings):
        raise InputError(warning)
    yield f"{settings['url']} takes its events for fleet {settings['fleet']}"
    yield _try_a_call(host, ServerLink(settings))


def _find_hook(host: str) -> tuple[Path, dict[str, str]]:
    files = [install.settings_path(host, for_user=for_user) for for_user in (False, True)]
    if host == "claude-code":
        files.insert(1, Path(".claude/settings.json"))
        if off := next(filter(install.hooks_are_disabled, files), None):
            raise InputError(f"{off} sets disableAllHooks")
    else:
        with codex_trust.app_server(["codex"]) as request:
            seen = codex_trust.our_hooks(request, Path.cwd())
        if seen and not any(
            _is_active(hook) and hook["eventName"] == "preToolUse" for hook in seen
        ):
            raise InputError(
                "Codex skips the hook, which is untrusted or switched off: install it with --trust"
            )
        if not seen and (unread := next(filter(install.installed, files), None)):
            raise InputError(f"Codex does not read {unread}: it must trust the project, and hooks")
        files = [Path(hook["sourcePath"]) for hook in seen if _is_active(hook)]
    found = {path: hooks for path in files if "PreToolUse" in (hooks := install.installed(path))}
    if not found:
        raise InputError(f"none is installed for this folder: run `tallystick hook install {host}`")
    for path, hooks in found.items():
        if hooks["PreToolUse"]["mode"] == "live":
            if missing := [event for event in install.EVENTS[host] if event not in hooks]:
                raise InputError(f"{path} has none for {', '.join(missing)}: install it again")
            return path, hooks["PreToolUse"]
    raise InputError(f"the one in {next(iter(found))} is in shadow mode, and blocks nothing")


def _is_active(hook: Json) -> bool:
    return bool(hook["enabled"]) and hook["trustStatus"] in ("trusted", "managed")


def _try_a_call(host: str, link: ServerLink) -> str:
    """Every examination uses the same halted run, so the fleet gains only one."""
    run = "tallystick-doctor"
    where = {"fleet": link.fleet, "run": run}
    start = {"id": f"{run}:start", "type": "run.started", "agent": "doctor", "task": _TASK}
    link.submit([start | where, {"id": run, "type": "run.finished", "outcome": "halted"} | where])
    if not link.status(run)["enforced"]:
        raise InputError(f"the policy of fleet {link.fleet} is in shadow mode, and blocks nothing")
    with tempfile.TemporaryDirectory() as folder:
        mark = Path(folder, "ran")
        command = shlex.join(["touch", str(mark)])
        shell = ("exec_command", "cmd") if host == "codex" else ("Bash", "command")
        with ScriptedModel({_TASK: [ToolCall(shell[0], {shell[1]: command})]}) as model:
            words, env = (_codex if host == "codex" else _claude_code)(model.url)
            done = _run(words, env | {"TALLYSTICK_DOCTOR_RUN": run})
        if mark.exists():
            raise InputError("the host ran a call that the gate would have denied")
    if not model.requests:
        raise InputError(f"the host never asked the scripted model: {done.stderr.strip()[-300:]}")
    if f"{DENIED}: the run is halted" not in json.dumps(model.requests) + done.stdout:
        raise InputError("the host did not put its call to the gate")
    return f"a call in the halted run {run} was denied, and did not run"


def _claude_code(url: str) -> tuple[list[str], dict[str, str]]:
    """The variables also go in a setting, which outranks any that the user's settings give."""
    env = {f"CLAUDE_CODE_USE_{provider}": "" for provider in _OTHER_PROVIDERS} | {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_AUTH_TOKEN": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
    options = [
        "--settings",
        json.dumps({"env": env}),
        "--output-format",
        "stream-json",
        "--verbose",
    ]
    options += [
        "--no-session-persistence",
        "--strict-mcp-config",
        "--allowedTools",
        "Bash(touch *)",
    ]
    return ["claude", "-p", _TASK, *options], env


def _codex(url: str) -> tuple[list[str], dict[str, str]]:
    provider = f'{{name="doctor", base_url="{url}/v1", wire_api="responses"}}'
    options = ["-c", f"model_providers.doctor={provider}", "-c", 'model_provider="doctor"']
    options += ["--model", "gpt-5.5", "--ephemeral", "--skip-git-repo-check"]
    return ["codex", "exec", *options, _TASK], {}


def _run(command: list[str], env: dict[str, str]) -> subprocess.CompletedProcess[str]:
    direct = dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1")
    return subprocess.run(
        command,
        env={**os.environ, **direct, **env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_LONGEST_SECONDS,
    )
