"""Lists of chat messages, bare or in an envelope.

An envelope often holds a grade or the attack that was planted. Only the keys named here are read.
"""

from dataclasses import replace

from tallystick.ledger._errors import InputError
from tallystick.ledger._events import Outcome
from tallystick.ledger._times import SECOND
from tallystick.streams._importers.fields import Json, amount, is_random, label, moment, part, parts
from tallystick.streams._importers.harbor import Trial, trial_beside
from tallystick.streams._importers.messages import Turn, is_message, prose, read_turn
from tallystick.streams._importers.reader import ListReader, Reader
from tallystick.streams._importers.run import Log, Run, run_id
from tallystick.streams._importers.tools import has_submit_marker
from tallystick.streams._importers.usage import Usage, provider_usage

_LISTS = ("messages", "conversation", "history", "trajectory")
_IDS = ("id", "run_id", "session_id", "conversation_id", "trial_id", "uuid")
_STARTS = ("started_at", "created_at", "created", "timestamp")


class BareChat(ListReader):
    name = "chat messages"
    recognises = staticmethod(is_message)

    def end(self) -> None:
        _read_chat(self.log, {}, self.records, trial_beside(self.log))


class ChatEnvelope(Reader):
    name = "chat messages"

    @staticmethod
    def recognises(record: Json) -> bool:
        return _list_key(record) is not None

    def read(self, record: Json) -> None:
        if (key := _list_key(record)) is None:
            raise InputError("it holds no list of messages")
        _read_chat(self.log, record, parts(record, key), trial_beside(self.log))


def _list_key(record: Json) -> str | None:
    for key in _LISTS:
        values = record.get(key)
        if isinstance(values, list) and any(isinstance(v, dict) and is_message(v) for v in values):
            return key
    return None


def _read_chat(log: Log, envelope: Json, messages: list[Json], trial: Trial) -> None:
    turns = [read_turn(message) for message in messages]
    own_task = label(envelope, "task_id", "task_name", "instance_id", "user_task_id")
    task_id = trial.task or "/".join(filter(None, [label(envelope, "suite_name"), own_task]))
    named = (label(message, "model") for message in messages)
    model = trial.model or label(envelope, "model", "model_name") or next(filter(None, named), None)
    agent = trial.agent or label(envelope, "agent", "agent_name", "pipeline_name")
    marks = [label(envelope, key) for key in (*_IDS, *_STARTS, "duration", "pipeline_name")]
    run = Run(
        log, run_id(task_id or "chat", marks, _opening(messages, turns) or [trial.id, messages])
    )
    run.model = model
    replies = [i for i, turn in enumerate(turns) if _starts_reply(messages, turns, i)]
    if total := trial.usage or _usage(envelope):
        run.total = replace(total, calls=len(replies))
    times = (moment(message, *_STARTS) for message in messages)
    run.advance(trial.started or moment(envelope, *_STARTS) or next(filter(None, times), None))
    run.start(agent, next((t.text for t in turns if t.speaker == "user"), None), task_id=task_id)
    run.say("system", prose(envelope.get("system")))
    _read_turns(run, messages, turns, dict(zip(replies, [*trial.timing, *[{}] * len(replies)])))  # noqa: B905
    run.advance(trial.ended)
    if outcome := _outcome(envelope, turns, trial):
        is_over = trial.ended or "duration" in envelope
        run.finish(outcome, whole=messages if is_over else None)
    run.close()


def _opening(messages: list[Json], turns: list[Turn]) -> list[Json] | None:
    """The messages up to the first id that a provider drew: they name the run even as it grows."""
    for index, (message, turn) in enumerate(zip(messages, turns, strict=True)):
        ids = [label(message, "id"), *(call.id for call in turn.calls)]
        if turn.speaker == "agent" and any(map(is_random, ids)):
            return messages[: index + 1]
    return None


def _starts_reply(messages: list[Json], turns: list[Turn], index: int) -> bool:
    """One reply of the Responses API is several items in a row."""
    if turns[index].speaker != "agent":
        return False
    follows_agent = index > 0 and turns[index - 1].speaker == "agent"
    return not follows_agent or ("role" in messages[index] and "role" in messages[index - 1])


def _usage(holder: Json) -> Usage | None:
    usage = provider_usage(part(holder, "usage"))
    return usage if usage.has_tokens or usage.usd else None


def _read_turns(run: Run, messages: list[Json], turns: list[Turn], timing: dict[int, Json]) -> None:
    """`timing` has a row, perhaps empty, for each message that starts a reply."""
    row: Json = {}
    for index, (message, turn) in enumerate(zip(messages, turns, strict=True)):
        row = timing.get(index, row)
        seconds = amount(row, "llm_s" if index in timing else "bash_s")
        if seconds is not None and run.at is not None and (index in timing or turn.results):
            run.advance(run.at + round(seconds * SECOND))
        run.advance(moment(message, *_STARTS))
        turn.results = [replace(result, seconds=seconds) for result in turn.results]
        run.take(turn)
        usage = _usage(message)
        if usage or (index in timing and run.total is None):
            run.spend(usage or Usage(), model=label(message, "model"))
        for call in turn.calls:
            run.call(call)


def _outcome(envelope: Json, turns: list[Turn], trial: Trial) -> Outcome | None:
    if envelope.get("error"):
        return "failed"
    results = [result for turn in turns for result in turn.results]
    if any(has_submit_marker(turn.text) for turn in turns if turn.speaker in ("system", "user")):
        commands = [turn.text for turn in turns if turn.speaker == "agent"]
        delivered = has_submit_marker(results[-1].output if results else "".join(commands[-1:]))
    else:
        last = turns[-1]
        delivered = last.speaker == "agent" and not last.calls and not trial.interrupted
    if delivered:
        return "delivered"
    return "failed" if trial.ended or "duration" in envelope else None
