"""SWE-agent's `.traj` files. `history` repeats the steps, so only its prompts are read."""

from tallystick.importers.fields import (
    Json,
    amount,
    count,
    label,
    part,
    parts,
    text,
    unquoted,
)
from tallystick.importers.messages import prose
from tallystick.importers.reader import Reader
from tallystick.importers.run import Run, growing_run_id, run_id
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage

_EDIT_THE_OPEN_FILE = ("edit", "insert", "append")
_OWN_TOOLS = (
    *_EDIT_THE_OPEN_FILE,
    "create",
    "find_file",
    "goto",
    "open",
    "scroll_down",
    "scroll_up",
    "search_dir",
    "search_file",
    "submit",
)


class SweAgent(Reader):
    name = "SWE-agent"

    @staticmethod
    def recognises(record: Json) -> bool:
        steps = record.get("trajectory")
        if not isinstance(steps, list) or "info" not in record:
            return False
        return "environment" in record or any(isinstance(s, dict) and "action" in s for s in steps)

    def read(self, record: Json) -> None:
        info, steps = part(record, "info"), parts(record, "trajectory")
        status, stats = text(info, "exit_status"), part(info, "model_stats")
        config = unquoted(record.get("replay_config"))
        config = config if isinstance(config, dict) else {}
        prompts = _prompts(parts(record, "history"))
        task_id = label(part(config, "problem_statement"), "id")
        # The file is rewritten after each step. No two runs take equally long over their first.
        is_timed = bool(steps and steps[0].get("execution_time"))
        name = task_id or self.name.lower()
        id = run_id(name, prompts, steps[:1] if is_timed else [steps, stats])
        if not is_timed:
            final = status is not None
            id = growing_run_id(
                self.log, name, lambda own: [prompts, own], steps, final=final, own=id
            )
        run = Run(self.log, id)
        run.model = label(part(config, "agent", "model"), "name")
        calls = count(stats, "api_calls")
        run.total = Usage(
            input=count(stats, "tokens_sent"),
            output=count(stats, "tokens_received"),
            usd=amount(stats, "instance_cost"),
            calls=len(steps) if calls is None else calls,
        )
        run.start(self.name.lower(), prompts.get("user"), task_id=task_id)
        run.say("system", prompts.get("system"))
        run.say("user", prompts.get("user"))
        for step in steps:
            run.say("agent", label(step, "thought", "response"))
            result = Result(prose(step.get("observation")), seconds=amount(step, "execution_time"))
            run.did(_call(step), result)
        if status is not None:
            # "submitted (exit_cost)" is what the harness handed in after it stopped the agent.
            cause = None if status == "submitted" else status
            run.finish("failed" if cause else "delivered", cause, whole=[steps])
        run.close()


def _prompts(history: list[Json]) -> dict[str, str]:
    prompts: dict[str, str] = {}
    for message in history:
        role = label(message, "role")
        if role in ("system", "user") and not message.get("is_demo"):
            prompts.setdefault(role, prose(message.get("content")))
    return prompts


def _call(step: Json) -> Call:
    action = (text(step, "action") or "").strip()
    tool, first, second, *_ = [*action.split(maxsplit=3), "", "", ""]
    if tool == "str_replace_editor":
        return Call(tool, {"command": first, "path": second.strip("'\""), "input": action})
    if tool not in _OWN_TOOLS:
        return Call("bash", {"command": action})
    state = unquoted(step.get("state"))
    open_file = label(state, "open_file") if isinstance(state, dict) else None
    written = first if tool == "create" else open_file if tool in _EDIT_THE_OPEN_FILE else None
    return Call(tool, {"input": action}, paths=[written] if written and written != "n/a" else None)
