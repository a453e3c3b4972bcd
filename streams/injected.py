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
# A command that Claude Code runs itself opens with its name. One that is a prompt does not.
_NOTICES = (
    "<command-name>",
    "<task-notification>",
    "[Request interrupted by user",
    "System: Please continue.",
)
_COMMAND_WITH_WORDS = re.compile(r"<command-args>\s*[^<\s]")


def is_injected(text: str) -> bool:
    """A message that has the user's words beside the host's is the user's."""
    at = 0
    while opening := _OPENING.match(text, at):
        closing = f"</{opening[1] or opening[2]}>"
        if (at := text.find(closing, opening.end())) < 0:
            return False
        at += len(closing)
    rest = text[at:].lstrip()
    return rest.startswith(_NOTICES) if rest else at > 0


def task_among(prompts: list[str]) -> str | None:
    """The first that is the user's own, or else the last command that was given words."""
    own = (prompt for prompt in prompts if prompt and not is_injected(prompt))
    commands = (prompt for prompt in reversed(prompts) if _COMMAND_WITH_WORDS.search(prompt))
    return next(own, None) or next(commands, None)
