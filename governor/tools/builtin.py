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
        terminal run_shell_command bash_command Monitor"""
    )
)

EDITORS = frozenset(names("str_replace_editor str_replace_based_edit_tool file_editor"))
"""Their `command` is `view`, or a kind of edit."""

TOOLS = table(
    low="""Read Glob Grep LS NotebookRead TodoRead TodoWrite WebSearch BashOutput TaskOutput
        TaskCreate TaskGet TaskList TaskUpdate AskUserQuestion EnterPlanMode ExitPlanMode
        ToolSearch LSP read_file list_dir grep_files view_image update_plan web_search
        request_user_input think finish task_tracker glob grep submit StructuredOutput ListAgents
        ReportFindings CronList ListMcpResourcesTool ReadMcpResourceTool tool_search wait
        list_agent_models list_mcp_resources list_mcp_resource_templates read_mcp_resource""",
    reversible="""Edit MultiEdit Write NotebookEdit WebFetch Task Agent Skill KillShell KillBash
        TaskStop apply_patch edit_file write_file SendMessage Workflow ScheduleWakeup""",
)

_DELEGATION = table(
    low="list_agents wait_agent",
    reversible="""spawn_agent close_agent resume_agent interrupt_agent followup_task send_input""",
)
# Codex gives its hook a tool's namespace and name as one word. Another `send_message` may be mail.
TOOLS |= _DELEGATION | {
    namespace + name: level
    for namespace in ("collaboration", "multi_agent_v1")
    for name, level in (_DELEGATION | table(reversible="send_message")).items()
}
