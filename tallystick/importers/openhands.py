"""OpenHands: the older list of actions and observations, and the SDK's events."""

from dataclasses import replace

from tallystick.importers.fields import (
    Json,
    amount,
    exit_code,
    label,
    moment,
    part,
    parts,
    text,
)
from tallystick.importers.messages import SPEAKERS, prose, read_call, read_turn, reasoning
from tallystick.importers.reader import ListReader, Reader
from tallystick.importers.run import Log, Run, growing_run_id, run_id
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage, provider_usage, response_usage
from tallystick.ledger.errors import InputError
from tallystick.ledger.events import Outcome

_AGENT = "openhands"
_ENDINGS: dict[str, Outcome] = {"finished": "delivered", "error": "failed", "stuck": "failed"}


class OpenHands(ListReader):
    name = "OpenHands"

    @staticmethod
    def recognises(record: Json) -> bool:
        has_kind = isinstance(record.get("action", record.get("observation")), str)
        return has_kind and "source" in record and "id" in record

    def end(self) -> None:
        _read_history(self.log, self.records, {})


class OpenHandsEvaluation(Reader):
    """A benchmark's `output.jsonl`: a run a line. Its test results are not read."""

    name = "OpenHands"

    @staticmethod
    def recognises(record: Json) -> bool:
        history = record.get("history")
        first = history[0] if isinstance(history, list) and history else None
        return isinstance(first, dict) and (
            OpenHands.recognises(first) or OpenHandsSdk.recognises(first)
        )

    def read(self, record: Json) -> None:
        if not (events := parts(record, "history")):
            raise InputError("it has no `history`")
        if "kind" in events[0]:
            stats = {"usage_to_metrics": {"run": part(record, "metrics")}}
            _read_events(self.log, events, stats, label(record, "instance_id"))
        else:
            _read_history(self.log, events, record)


class OpenHandsSdk(ListReader):
    name = "OpenHands"

    @staticmethod
    def recognises(record: Json) -> bool:
        return (label(record, "kind") or "").endswith("Event") and "source" in record

    def end(self) -> None:
        state = self.log.beside("base_state.json")
        _read_events(self.log, self.records, part(state, "stats") if type(state) is dict else {})


def _open(log: Log, events: list[Json], task_id: str | None) -> Run:
    """Times are to the microsecond, so the first event names the run."""
    name = task_id or _AGENT
    if "timestamp" in events[0]:
        run = Run(log, run_id(name, events[0]))
    else:
        run = Run(log, growing_run_id(log, name, lambda own: [own], events, final=False))
    run.advance(moment(events[0], "timestamp"))
    return run


def _read_history(log: Log, events: list[Json], envelope: Json) -> None:
    task_id = label(envelope, "instance_id")
    run = _open(log, events, task_id)
    responses = [part(event, "tool_call_metadata", "model_response") for event in events]
    run.model = next(filter(None, (label(response, "model") for response in responses)), None)
    metrics = [part(envelope, "metrics"), *(part(event, "llm_metrics") for event in events)]
    if usd := max(amount(held, "accumulated_cost") or 0 for held in metrics):
        run.total = Usage(usd=usd, calls=len(events))
    asked = (e for e in events if e.get("action") == "message" and e.get("source") == "user")
    run.start(_AGENT, label(part(next(asked, {}), "args"), "content"), task_id=task_id)
    counted: set[str] = set()
    outcome: Outcome | None = None
    for event, response in zip(events, responses, strict=True):
        run.advance(moment(event, "timestamp"))
        if text(event, "action"):
            _read_action(run, event, response, counted)
            if event["action"] in ("finish", "message") or response:
                outcome = "delivered" if event["action"] == "finish" else None
        elif text(event, "observation"):
            _read_observation(run, event)
            outcome = _ENDINGS.get(label(part(event, "extras"), "agent_state") or "", outcome)
        else:
            raise InputError("an event has neither `action` nor `observation`")
    if run.total:
        run.total = replace(run.total, calls=len(counted))
    if outcome:
        run.finish(outcome)
    run.close()


def _read_action(run: Run, event: Json, response: Json, counted: set[str]) -> None:
    args, metadata = part(event, "args"), part(event, "tool_call_metadata")
    if event["action"] in ("message", "system"):
        speaker = SPEAKERS.get(label(event, "source") or "", "system")
        run.say("system" if event["action"] == "system" else speaker, label(args, "content"))
    if not metadata:
        return
    message = part(next(iter(parts(response, "choices")), {}), "message")
    if (id := label(response, "id") or str(event.get("id"))) not in counted:
        counted.add(id)
        run.say("agent", reasoning(message))
        run.say("agent", prose(message.get("content")))
        run.spend(response_usage(response), model=label(response, "model"))
    asked = {call.id: call.args for call in map(read_call, parts(message, "tool_calls"))}
    tool = text(metadata, "function_name") or event["action"]
    run.call(Call(tool, asked.get(text(metadata, "tool_call_id"), args), str(event.get("id"))))
    if event["action"] == "finish":
        run.say("agent", label(args, "final_thought"))


def _read_observation(run: Run, event: Json) -> None:
    extras = part(event, "extras")
    code = _ended_with({**extras, **part(extras, "metadata")})
    ok = False if event["observation"] == "error" else None
    run.answer(Result(prose(event.get("content")), str(event.get("cause")), ok, code))


def _ended_with(fields: Json) -> int | None:
    """-1 marks a command that is still running."""
    code = exit_code(fields.get("exit_code"))
    return None if code == -1 else code


def _read_events(log: Log, events: list[Json], saved: Json, task_id: str | None = None) -> None:
    run = _open(log, events, task_id)
    snapshots = [part(event, "value") for event in events if event.get("key") == "stats"]
    spending = _spending([*snapshots, saved], events)
    run.model = next((model for model, _ in spending.values()), None)
    asked = (e for e in events if e.get("kind") == "MessageEvent" and e.get("source") == "user")
    task = prose(part(next(asked, {}), "llm_message").get("content"))
    run.start(_AGENT, task, task_id=task_id)
    outcome: Outcome | None = None
    for event in events:
        run.advance(moment(event, "timestamp"))
        _read_event(run, event)
        if event.get("key") == "execution_status":
            outcome = _ENDINGS.get(label(event, "value") or "")
        elif event["kind"] in ("ActionEvent", "MessageEvent"):
            outcome = "delivered" if event.get("tool_name") == "finish" else None
    for name, (model, usage) in spending.items():
        run.spend(usage, f"{run.id}:{name}", model=model)
    if outcome:
        run.finish(outcome)
    run.close()


def _read_event(run: Run, event: Json) -> None:
    kind = text(event, "kind")
    if kind is None:
        raise InputError("an event has no `kind`")
    if kind == "SystemPromptEvent":
        run.say("system", label(part(event, "system_prompt"), "text"))
    elif kind == "MessageEvent":
        run.take(read_turn(part(event, "llm_message")))
    elif kind == "ActionEvent":
        run.say("agent", reasoning(event))
        run.say("agent", prose(event.get("thought")))
        args = {key: value for key, value in part(event, "action").items() if key != "kind"}
        run.call(read_call({**event, "arguments": args}))
    elif "tool_call_id" in event:
        seen = part(event, "observation")
        output = prose(seen.get("content")) or label(event, "error", "rejection_reason")
        ok = bool(seen) and not seen.get("is_error")
        run.answer(Result(output, str(event["tool_call_id"]), ok, _ended_with(seen)))


def _spending(snapshots: list[Json], events: list[Json]) -> dict[str, tuple[str | None, Usage]]:
    """Snapshots are running totals: the last counts, and each change is at least one call."""
    totals: dict[str, tuple[str | None, Usage]] = {}
    for snapshot in snapshots:
        by_name = part(snapshot, "usage_to_metrics")
        for name in by_name:
            metrics = part(by_name, name)
            usage = provider_usage(part(metrics, "accumulated_token_usage"))
            before = totals[name][1] if name in totals else Usage(calls=0)
            if usage.tokens and usage.tokens >= before.tokens:
                changes = before.calls + (usage.tokens > before.tokens)
                calls = len(parts(metrics, "token_usages")) or changes
                usage = replace(usage, calls=calls, usd=amount(metrics, "accumulated_cost"))
                totals[name] = (label(metrics, "model_name"), usage)
    replies = len({label(event, "llm_response_id") for event in events} - {None})
    main, (model, usage) = next(iter(totals.items()), ("default", (None, Usage(calls=0))))
    if replies > usage.calls:
        totals[main] = (model, replace(usage, calls=replies))
    return totals
