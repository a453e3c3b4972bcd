"""mini-swe-agent trajectories: `mini-swe-agent-1` and `mini-swe-agent-1.1`."""

import re
from dataclasses import replace

from tallystick.importers.fields import (
    Json,
    amount,
    count,
    exit_code,
    label,
    moment,
    part,
    parts,
    text,
)
from tallystick.importers.messages import Turn, read_turn, reasoning
from tallystick.importers.reader import Reader
from tallystick.importers.run import Run, growing_run_id, run_id
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage, response_usage
from tallystick.ledger.errors import InputError

_BASH_BLOCK = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)


class MiniSweAgent(Reader):
    name = "mini-swe-agent"

    @staticmethod
    def recognises(record: Json) -> bool:
        if (label(record, "trajectory_format") or "").startswith("mini-swe-agent"):
            return True
        info = record.get("info")
        return "messages" in record and isinstance(info, dict) and "model_stats" in info

    def read(self, record: Json) -> None:
        info, messages = part(record, "info"), parts(record, "messages")
        status = text(info, "exit_status")
        if record.get("messages") is None:
            raise InputError("it has no `messages`")
        turns = [Turn() if m.get("role") == "exit" else read_turn(m) for m in messages]
        first = next((i for i, turn in enumerate(turns) if turn.speaker == "agent"), None)
        if first is None and status is None:
            return
        reply = {} if first is None else messages[first]
        task_id = text(record, "instance_id")
        # The file is rewritten after each step. Its first reply, if stamped, names it for good.
        stamp = (label(_response(reply), "id"), _time(reply))
        opening = [turn.text for turn in turns[: (first or 0) + 1]]
        if any(stamp):
            id = run_id(task_id, stamp, opening)
        else:
            final = status is not None
            id = growing_run_id(self.log, task_id, lambda own: [stamp, own], messages, final=final)
        run = Run(self.log, id)
        run.model = label(part(info, "config", "model"), "model_name") or label(
            _response(reply), "model"
        )
        stats = part(info, "model_stats")
        run.total = Usage(usd=amount(stats, "instance_cost"), calls=count(stats, "api_calls") or 0)
        run.advance(_time(reply))
        task = next((turn.text for turn in turns if turn.speaker == "user"), None)
        run.start(self.name, task, task_id=task_id)
        _read_steps(run, messages, turns, run.total.usd, _has_own_syntax(info))
        if status is not None:
            cause = None if status == "Submitted" else status
            history = [(turn.text, [call.args for call in turn.calls]) for turn in turns]
            run.finish("failed" if cause else "delivered", cause, whole=history or status)
        run.close()


def _response(message: Json) -> Json:
    if message.get("object") == "response":
        return message
    response = part(message, "extra").get("response")
    return response if isinstance(response, dict) else {}


def _time(message: Json) -> int | None:
    return (
        moment(part(message, "extra"), "timestamp")
        or moment(message, "timestamp")
        or moment(_response(message), "created", "created_at")
    )


def _has_own_syntax(info: Json) -> bool:
    """A run may be set up to find commands by a pattern of its own, which is not run here."""
    return "```bash" not in (label(part(info, "config", "agent"), "action_regex") or "```bash")


def _read_steps(
    run: Run, messages: list[Json], turns: list[Turn], usd: float | None, own_syntax: bool
) -> None:
    usages = [_usage(message) for message in messages]
    if usd and sum(usage.usd or 0 for usage in usages) > usd + 1e-6:
        # The run's total is the authority.
        usages = [replace(usage, usd=None) for usage in usages]
    unanswered = 0
    for message, turn, usage in zip(messages, turns, usages, strict=True):
        response = _response(message)
        run.advance(_time(message))
        if turn.speaker == "agent":
            run.leave_unanswered()
            choice = next(iter(parts(response, "choices")), {})
            turn.reasoning = turn.reasoning or reasoning(part(choice, "message"))
            run.take(turn)
            run.spend(usage)
            commands = _commands(part(message, "extra"), turn)
            for command in commands:
                run.call(Call("bash", {"command": command}))
            unanswered = len(commands)
        elif unanswered:
            unanswered -= 1
            run.answer(_result(message, turn))
        elif own_syntax and turn.text.startswith("<returncode>"):
            run.did(Call("bash"), _result(message, turn))
        else:
            # A reply that could not be parsed is dropped; its bill stays with the complaint.
            if response:
                run.spend(usage)
            run.say("system" if message.get("role") == "system" else "user", turn.text)


def _commands(extra: Json, turn: Turn) -> list[str]:
    if "actions" in extra:
        return [text(action, "command") or "" for action in parts(extra, "actions")]
    blocks = _BASH_BLOCK.findall(turn.text)
    return [blocks[0].strip()] if len(blocks) == 1 else []


def _usage(message: Json) -> Usage:
    if not (response := _response(message)) and "extra" not in message:
        return Usage()
    usage, usd = response_usage(response), amount(part(message, "extra"), "cost")
    return replace(usage, usd=usd) if usd else usage


def _result(message: Json, turn: Turn) -> Result:
    if message.get("role") == "exit":
        return Result(label(message, "content"))
    extra = part(message, "extra")
    stopped = extra.get("exception_info") == "action was not executed"
    return Result(
        turn.results[0].output if turn.results else turn.text,
        exit_code=None if stopped else exit_code(extra.get("returncode")),
    )
