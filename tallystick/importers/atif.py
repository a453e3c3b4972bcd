"""The Agent Trajectory Interchange Format, bare or under a trial's `trajectory` key."""

import re
from dataclasses import replace

from tallystick.importers.fields import (
    Json,
    amount,
    count,
    is_random,
    label,
    moment,
    part,
    parts,
    text,
    unquoted,
    wrong,
)
from tallystick.importers.harbor import Trial, trial_beside
from tallystick.importers.messages import SPEAKERS, prose, read_call, reasoning
from tallystick.importers.reader import Reader
from tallystick.importers.run import Log, Run, growing_run_id, run_id
from tallystick.importers.tools import Result, has_submit_marker
from tallystick.importers.usage import Usage, advisors, hour_cache_write
from tallystick.ledger.errors import InputError
from tallystick.ledger.events import Outcome

_CONTINUATION = re.compile(r"-cont-(\d+)$")
_SUMMARISER = re.compile(r"-summarization-\d+-")
_CLOSING_TOOLS = ("finish", "submit", "mark_task_complete", "task_complete")


def _is_trajectory(value: object) -> bool:
    version = label(value, "schema_version") if isinstance(value, dict) else None
    return (version or "").lower().startswith("atif")


class Atif(Reader):
    name = "ATIF"

    @staticmethod
    def recognises(record: Json) -> bool:
        return _is_trajectory(record) or _is_trajectory(record.get("trajectory"))

    def read(self, record: Json) -> None:
        if _is_trajectory(record):
            self._read(record, trial_beside(self.log))
        elif self.recognises(record):
            trial = Trial(
                id=label(record, "trial_id"),
                task=label(record, "task_name"),
                started=moment(record, "started_at"),
                ended=moment(record, "ended_at", "finished_at"),
            )
            self._read(record["trajectory"], trial, wrapped=True)
        else:
            raise InputError("it has no `schema_version` of ATIF")

    def _read(
        self, trajectory: Json, trial: Trial, parent: str | None = None, *, wrapped: bool = False
    ) -> None:
        agent, steps = part(trajectory, "agent"), parts(trajectory, "steps")
        if not steps:
            raise InputError("the trajectory has no `steps`")
        own = [step for step in steps if not step.get("is_copied_context")]
        number = _continuation(trajectory)
        # Files beside the trajectory may be written later, so they take no part in its name.
        name, trial_id = (trial.task, trial.id) if wrapped else (label(agent, "name"), None)
        run = Run(
            self.log, _run_id(self.log, name, trial_id, trajectory, wrapped and bool(trial.ended))
        )
        run.model = label(agent, "model_name") or trial.model
        run.advance(moment(steps[0], "timestamp") or trial.started)
        asked = (prose(step.get("message")) for step in steps if step.get("source") == "user")
        task = next(asked, None)
        run.start(label(agent, "name"), task, prompts=asked, task_id=trial.task, parent=parent)
        spent = _spending(run, trajectory, own, is_whole=not number)
        for index, step in enumerate(own):
            _read_step(run, step, f"{run.id}:{number}.{index}", spent.get(index))
        run.advance(trial.ended)
        is_subagent = parent or _SUMMARISER.search(label(trajectory, "session_id") or "")
        if not is_subagent and (outcome := _outcome(trajectory, steps[-1], trial)):
            run.finish(outcome, whole=steps if wrapped and trial.ended else None)
        run.close()
        for subagent in parts(trajectory, "subagent_trajectories"):
            self._read(subagent, Trial(), run.id)


def _continuation(trajectory: Json) -> int:
    """Which file of a run this is, from 0. Step ids start again in each."""
    in_id = _CONTINUATION.search(label(trajectory, "session_id") or "")
    stated = count(part(trajectory, "agent", "extra"), "continuation_index")
    return stated or (int(in_id[1][:9]) if in_id else 0)


def _run_id(log: Log, name: str | None, trial: str | None, trajectory: Json, final: bool) -> str:
    """A session's id is shared by its subagents, and in test data by unrelated runs."""
    session = _CONTINUATION.sub("", label(trajectory, "session_id") or "")
    agent, steps = part(trajectory, "agent"), parts(trajectory, "steps")
    in_parts = _continuation(trajectory) or trajectory.get("continued_trajectory_ref")
    history: object = steps
    if in_parts or is_random(session):
        history = steps[0].get("message")
    elif session and (started := moment(steps[0], "timestamp")):
        history = [started, steps[0].get("message")]
    own_id = None if in_parts else label(trajectory, "trajectory_id")
    marks = [session, own_id, label(agent, "name"), label(agent, "model_name")]
    if history is steps:
        return growing_run_id(log, name, lambda own: [trial, [*marks, own]], steps, final=final)
    return run_id(name, trial, [*marks, history])


def _spending(run: Run, trajectory: Json, steps: list[Json], *, is_whole: bool) -> dict[int, Usage]:
    """Each step's usage. `final_metrics` can cover other files too, so it only fills gaps."""
    final = part(trajectory, "final_metrics")
    total = _usage(final, "total_")
    replies = {i: step for i, step in enumerate(steps) if step.get("source") == "agent"}
    spent = {
        index: replace(_usage(metrics), calls=count(step, "llm_call_count") or 1)
        for index, step in replies.items()
        if (metrics := part(step, "metrics"))
    }
    if total.cache_read == 0:
        spent = {i: replace(usage, cache_read=usage.cache_read or 0) for i, usage in spent.items()}
    if not is_whole:
        return spent
    if not any(usage.has_tokens for usage in spent.values()):
        run.total = replace(total, calls=len(replies))
    elif total.cache_read and all(usage.cache_read is None for usage in spent.values()):
        run.total = replace(total, calls=len(spent))
        return {}
    elif not any(usage.usd for usage in spent.values()):
        run.total = Usage(usd=total.usd, calls=0)
    return spent


def _usage(metrics: Json, prefix: str = "") -> Usage:
    extra = part(metrics, "extra")
    usage = Usage(
        input=count(metrics, f"{prefix}prompt_tokens"),
        output=count(metrics, f"{prefix}completion_tokens"),
        cache_read=count(metrics, f"{prefix}cached_tokens"),
        cache_write=count(extra, f"{prefix}cache_creation_input_tokens"),
        usd=amount(metrics, f"{prefix}cost_usd"),
        hour_cache_write=hour_cache_write(extra),
        web_searches=count(part(extra, "server_tool_use"), "web_search_requests"),
        advisors=advisors(extra),
    ).without_cache()
    reasoning = count(extra, "reasoning_tokens", "reasoning_output_tokens")
    return usage.sold_as(extra).with_reasoning(count(extra, "total_tokens"), reasoning or 0)


def _read_step(run: Run, step: Json, place: str, usage: Usage | None) -> None:
    if (speaker := SPEAKERS.get(text(step, "source") or "")) is None:
        raise wrong("source", step.get("source"), "system, user or agent")
    run.advance(moment(step, "timestamp"))
    run.say(speaker, reasoning(step), place)
    run.say(speaker, prose(step.get("message")), place)
    if usage:
        run.spend(usage, place, model=label(step, "model_name"))
    calls = parts(step, "tool_calls")
    for index, call in enumerate(calls):
        run.call(read_call(call), f"{place}.{index}")
    for result in parts(part(step, "observation"), "results"):
        output = prose(result.get("content"))
        if calls:
            run.answer(Result(output, text(result, "source_call_id")))
        else:
            run.say("system", output, place)
    run.leave_unanswered()


def _outcome(trajectory: Json, last: Json, trial: Trial) -> Outcome | None:
    if trajectory.get("continued_trajectory_ref"):
        return None
    calls = [read_call(call) for call in parts(last, "tool_calls")]
    reply = unquoted(last.get("message"))
    if isinstance(reply, dict) and "task_complete" in reply:
        handed_in = reply["task_complete"] is True
    elif calls:
        handed_in = any(c.tool in _CLOSING_TOOLS or has_submit_marker(prose(c.args)) for c in calls)
    else:
        is_over = trial.ended or "final_metrics" in trajectory
        handed_in = bool(is_over) and not last.get("observation") and not trial.interrupted
    if handed_in and last.get("source") == "agent":
        return "delivered"
    return "failed" if trial.ended else None
