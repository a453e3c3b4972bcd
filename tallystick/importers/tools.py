"""Tool calls in one form, whichever agent made them."""

import re
import shlex
from dataclasses import dataclass, replace

from tallystick.importers.fields import Json, exit_code, label, unquoted

SUBMIT_MARKERS = ("COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT")
"""What mini-swe-agent, and the harnesses that copy it, print to hand in their work."""

_SHELLS = frozenset(
    {
        "bash",
        "bash_command",
        "container.exec",
        "exec_command",
        "execute_bash",
        "local_shell",
        "run_shell_command",
        "run_terminal_cmd",
        "shell",
        "shell_command",
        "terminal",
    }
)
_TAGGED = re.compile(
    r"(?:<exception>(?P<exception>.*?)</exception>\s*)?"
    r"<returncode>(?P<code>-?\d{1,10})</returncode>\s*(?:<output>\n?)?",
    re.DOTALL,
)
_CODE_FIRST = re.compile(
    r"(?:(?:Chunk ID|Wall time|Command): .*\n)*"
    r"(?:(?:Error: )?Exit code:?|Process exited with code) (-?\d{1,10})\b"
)
_CODE_LAST = re.compile(r"(?:\(exit_code=|finished with exit code )(-?\d{1,10})[)\]]\s*\Z")
_TIMED_OUT = re.compile(r"The last command <command>.*?</command> timed out", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    args: object = None
    id: str | None = None
    paths: list[str] | None = None


@dataclass(frozen=True, slots=True)
class Result:
    output: str | None = None
    id: str | None = None
    """Of its call."""
    ok: bool | None = None
    exit_code: int | None = None
    seconds: float | None = None


def has_submit_marker(text: object) -> bool:
    return isinstance(text, str) and any(marker in text for marker in SUBMIT_MARKERS)


def arguments(call: Call) -> Json | None:
    """Always an object, with a shell's command as one string under `command`."""
    args = unquoted(call.args)
    is_shell = call.tool.lower() in _SHELLS
    if args is None:
        return None
    if not isinstance(args, dict):
        return {"command" if is_shell and isinstance(args, str) else "input": args}
    key = next((key for key in ("command", "cmd", "keystrokes") if key in args), None)
    if not is_shell or key is None:
        return args
    others = {name: value for name, value in args.items() if name != key}
    return {"command": _command_line(args[key]), **others}


def _command_line(command: object) -> object:
    if not isinstance(command, list):
        return command
    words = [str(word) for word in command]
    if len(words) == 3 and words[0].endswith("sh") and words[1] in ("-c", "-lc"):
        return words[2]
    return shlex.join(words)


def with_status(call: Call, result: Result) -> Result:
    """Harnesses write a command's exit code into its output, each in its own way."""
    if result.output and (call.tool.lower() in _SHELLS or call.tool == "apply_patch"):
        stated = _stated(result.output)
        result = replace(
            result,
            output=stated.output,
            ok=stated.ok if result.ok is None else result.ok,
            exit_code=stated.exit_code if result.exit_code is None else result.exit_code,
        )
    if result.exit_code is None:
        return result
    return replace(result, ok=result.exit_code == 0 and result.ok is not False)


def _stated(output: str) -> Result:
    if match := _TAGGED.match(output):
        printed = output[match.end() :].removesuffix("</output>")
        return _ended(printed, int(match["code"]), match["exception"])
    if match := _CODE_FIRST.match(output) or _CODE_LAST.search(output[-80:]):
        return Result(output, exit_code=int(match[1]))
    if _TIMED_OUT.match(output):
        return Result(output, ok=False)
    if isinstance(fields := unquoted(output), dict):
        metadata = fields.get("metadata")
        code = metadata.get("exit_code") if isinstance(metadata, dict) else fields.get("returncode")
        if exit_code(code) is not None:
            pieces = (label(fields, key) for key in ("output", "output_head", "output_tail"))
            printed = "\n[...]\n".join(filter(None, pieces))
            return _ended(printed, exit_code(code), label(fields, "exception_info"))
    return Result(output)


def _ended(printed: str, code: int | None, exception: str | None) -> Result:
    if exception == "action was not executed":
        # mini-swe-agent stops at a submission, and gives it the code -1. That is no failure.
        return Result(printed)
    return Result(f"{printed}\n{exception}" if exception else printed, exit_code=code)
