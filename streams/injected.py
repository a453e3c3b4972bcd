"""Tells the text that an agent's host injects as a user's message from the user's own words.

The hook loads this module, so it uses only the standard library.
"""

import re

_TAGS = {
    "Claude Code": "local-command-stdout local-command-stderr local-command-caveat bash-input "
    "bash-stdout bash-stderr system-reminder ide_opened_file ide_selection session-start-hook",
    "Codex": "environment_context user_instructions skill turn_aborted user_shell_command "
    "subagent_notification recommended_plugins codex_internal_context",
    "Gemini CLI": "session_context hook_context",
}
_OPENING = re.compile(
    rf"\s*(?:<({'|'.join(' '.join(_TAGS.values()).split())})(?: [^<>]*)?>"
    r"|# AGENTS\.md instructions.*\s+<(INSTRUCTIONS)>)"
)
_NOTICES = ("<task-notification>", "[Request interrupted by user", "System: Please continue.")
_COMMAND = re.compile(r"<command-name>/?([^<]*)")
"""One that Claude Code runs itself opens with its name. One that expands to a prompt does not."""
_ARGUMENTS = re.compile(r"<command-args>\s*[^<\s]")
_HOUSEKEEPING = {
    *("model", "effort", "fast", "config", "permissions", "mcp", "plugin", "add-dir", "theme"),
    *("color", "output-style", "clear", "compact", "resume", "rename", "export"),
}


def is_injected(text: str) -> bool:
    """A message that has the user's words beside the host's is the user's."""
    at = 0
    while opening := _OPENING.match(text, at):
        closing = f"</{opening[1] or opening[2]}>"
        if (at := text.find(closing, opening.end())) < 0:
            return False
        at += len(closing)
    rest = text[at:].lstrip()
    if command := _COMMAND.match(rest):
        return command[1] in _HOUSEKEEPING or not _ARGUMENTS.search(rest)
    return rest.startswith(_NOTICES) if rest else at > 0
