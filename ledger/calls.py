"""What a tool call's arguments and output say of it. Detectors and audits read them alike."""

import re
from typing import Any

_PATH_KEYS = ("file_path", "path", "filePath", "filename", "file", "notebook_path", "target_file")
_OLD_KEYS = ("old_string", "old_str", "oldString", "old_text", "old")
_NEW_KEYS = (
    *("new_string", "new_str", "newString", "new_text", "new", "new_source"),
    *("content", "contents", "file_text", "insert_text", "text"),
)
_ERROR = re.compile(
    r"""\s*(?:<tool_use_error>|\{\s*["']error["']\s*:\s*["'{][^"'}]"""
    r"|(?:\w*(?:error|exception)|failed|traceback)\b)",
    re.IGNORECASE,
)
_SUBMIT = re.compile("COMPLETE_TASK_AND_SUBMIT|MINI_SWE_AGENT_FINAL_OUTPUT")
_DIFF = re.compile(r"^(?:diff --git |--- .*\n\+\+\+ .*\n@@ )", re.MULTILINE)


def edited_path(args: dict[str, Any]) -> str:
    """The file that an editor's arguments name, or an empty string."""
    return _first(args, _PATH_KEYS)


def replacements(args: dict[str, Any]) -> list[tuple[str, str]]:
    """Each text that an editor's call takes out, with the text that it puts in."""
    edits = args.get("edits")
    parts = [part for part in edits if isinstance(part, dict)] if type(edits) is list else []
    return [(_first(part, _OLD_KEYS), _first(part, _NEW_KEYS)) for part in parts or [args]]


def reads_as_error(output: object) -> bool:
    """Whether a tool answered with an error. Chat logs have no other field that says so."""
    if isinstance(output, dict):
        return bool(output.get("error"))
    return isinstance(output, str) and bool(_ERROR.match(output, 0, 80))


def submits(tool: str, args: object) -> bool:
    """Whether a call hands in the work, as those of SWE-agent and its descendants do."""
    command = args.get("command") if isinstance(args, dict) else None
    return tool == "submit" or (isinstance(command, str) and bool(_SUBMIT.search(command, 0, 200)))


def diff_in(text: object) -> str | None:
    """A text from the start of the unified diff that it holds, if it holds one."""
    if isinstance(text, str) and (found := _DIFF.search(text)):
        return text[found.start() :]
    return None


def _first(args: dict[str, Any], keys: tuple[str, ...]) -> str:
    for key in keys:
        if key in args and isinstance(text := args[key], str):
            return text
    return ""
