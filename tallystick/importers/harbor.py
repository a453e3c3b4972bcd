"""The files that Harbor keeps around a trial's `agent/trajectory.json`.

`result.json` also holds the verifier's reward. Only the fields named here are ever read.
"""

from dataclasses import dataclass, field

from tallystick.importers.fields import Json, amount, count, label, moment, part
from tallystick.importers.run import Log
from tallystick.importers.usage import Usage, provider_usage


@dataclass(frozen=True, slots=True)
class Trial:
    """One attempt at a task, as Harbor describes it. Empty for a log from elsewhere."""

    id: str | None = None
    task: str | None = None
    agent: str | None = None
    model: str | None = None
    started: int | None = None
    ended: int | None = None
    interrupted: bool = False
    usage: Usage | None = None
    timing: list[Json] = field(default_factory=list)
    """A row a model call."""


def trial_beside(log: Log) -> Trial:
    result = log.beside("../result.json") if "/agent/trajectory" in (log.source or "") else None
    if not isinstance(result, dict) or "trial_name" not in result:
        return Trial()
    agent, execution = part(result, "agent_info"), part(result, "agent_execution")
    timing = log.beside("timing.json")
    failure = label(part(result, "exception_info"), "exception_type") or ""
    return Trial(
        id=label(result, "id"),
        task=label(result, "task_name"),
        agent=label(agent, "name"),
        model=label(part(agent, "model_info"), "name"),
        started=moment(execution, "started_at") or moment(result, "started_at"),
        ended=moment(execution, "finished_at") or moment(result, "finished_at"),
        interrupted=bool(failure) and not failure.startswith(("Verifier", "Reward")),
        usage=_usage(part(result, "agent_result"), log.beside("usage.json")),
        timing=[row for row in timing if isinstance(row, dict)] if isinstance(timing, list) else [],
    )


def _usage(totals: Json, own_file: object) -> Usage | None:
    usage = Usage(
        input=count(totals, "n_input_tokens"),
        output=count(totals, "n_output_tokens"),
        cache_read=count(totals, "n_cache_tokens"),
        usd=amount(totals, "cost_usd"),
    ).without_cache()
    if usage.has_tokens:
        return usage
    return provider_usage(own_file) if isinstance(own_file, dict) else None
