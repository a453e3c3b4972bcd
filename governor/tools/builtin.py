"""The shipped classes of the common coding agents' tools."""

from tallystick.ledger.decisions import ToolClass

RANK: dict[ToolClass, int] = {"low": 0, "reversible": 1, "irreversible": 2}


def table(**listings: str) -> dict[str, ToolClass]:
    return {name: level for level in RANK for name in names(listings.get(level, ""))}


def names(listing: str) -> list[str]:
    """`git:log|show` stands for `git log` and `git show`."""
    found = []
    for item in listing.split():
        *family, members = item.split(":")
        found += [" ".join([*family, member]) for member in members.split("|")]
    return found


SHELL_TOOLS = frozenset(
    names(
        """bash Bash shell shell_command local_shell exec_command container.exec execute_bash
        terminal run_shell_command bash_command"""
    )
)

EDITORS = frozenset(names("str_replace_editor str_replace_based_edit_tool file_editor"))
"""Their `command` is `view`, or a kind of edit."""

TOOLS = table(
    low="""Read Glob Grep LS NotebookRead TodoRead TodoWrite WebSearch BashOutput TaskOutput
        TaskCreate TaskGet TaskList TaskUpdate AskUserQuestion EnterPlanMode ExitPlanMode
        ToolSearch LSP read_file list_dir grep_files view_image update_plan web_search
        request_user_input think finish task_tracker glob grep submit""",
    reversible="""Edit MultiEdit Write NotebookEdit WebFetch Task Agent Skill KillShell KillBash
        TaskStop apply_patch edit_file write_file spawn_agent""",
)
