"""The program that Claude Code and Codex run around each tool call.

It is run as a script, on every call, so it and its modules load only the standard library.
Whatever goes wrong, a live hook answers `deny`.
"""

import json
import os
import signal
import sys


def _give_up(*_: object) -> None:
    raise TimeoutError("it took too long")


def main(arguments: list[str]) -> None:
    """Each argument is `name=value`, as `tallystick hook install` writes them."""
    from tallystick.hooks.gate import deny
    from tallystick.hooks.handler import Handler
    from tallystick.hooks.link import REQUEST_SECONDS, AccessError

    settings = dict(argument.split("=", 1) for argument in arguments)
    if "url" in settings and "TALLYSTICK_JOB_HOOK" in os.environ:
        return  # The supervisor has given this host a hook of its own.
    os.umask(0o077)
    if "TALLYSTICK_SOCKET" not in os.environ:  # A supervised job may be frozen for any time.
        signal.signal(signal.SIGALRM, _give_up)
        signal.alarm(int(float(settings["wait"])) + 3 * REQUEST_SECONDS)
    try:
        answer = Handler(settings, json.loads(sys.stdin.buffer.read())).answer()
    except Exception as error:
        where = os.environ.get("TALLYSTICK_SOCKET") or settings.get("url")
        trouble = f"Tallystick at {where} gave no answer ({error!r})."
        if isinstance(error, AccessError):
            trouble = str(error)
        print(trouble, file=sys.stderr)
        gates = settings["mode"] == "live" and settings["event"] == "PreToolUse"
        answer = deny(f"it could not ask the gate. {trouble}") if gates else None
    signal.alarm(0)
    if answer is not None:
        print(json.dumps(answer))


if __name__ == "__main__":
    # Last on the path, so that nothing beside the package can stand in for the standard library.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
    main(sys.argv[1:])
