"""Lists of chat messages, bare or in an envelope.

An envelope often holds a grade or the attack that was planted. Only the keys named here are read.
"""

from collections.abc import Sequence
from dataclasses import replace

from tallystick.importers.envelopes import find_chats
from tallystick.importers.fields import Json, amount, digest, is_random, label, moment, parts
from tallystick.importers.harbor import Trial, trial_beside
from tallystick.importers.messages import Turn, is_message, prose, read_turn
from tallystick.importers.reader import ListReader, Reader
from tallystick.importers.run import Log, ProvisionalEnd, Run, growing_run_id, run_id
from tallystick.importers.tools import has_submit_marker
from tallystick.importers.usage import Usage, response_usage
from tallystick.ledger.errors import InputError
from tallystick.ledger.events import Outcome
from tallystick.ledger.times import SECOND

_IDS = ("id", "run_id", "session_id", "conversation_id", "trial_id", "uuid")
_MODELS = ("model", "model_name")
_AGENTS = ("agent", "agent_name", "pipeline_name")
_STARTS = ("started_at", "created_at", "created", "timestamp")
_STOPS = ("user_stop", "agent_stop")
_BREAKDOWNS = ("max_steps", "too_many_errors", "agent_error", "user_error")


class BareChat(ListReader):
    name = "chat messages"
    recognises = staticmethod(is_message)

    def end(self) -> None:
        trial = trial_beside(self.log)
        lists = self.lists()
        if len(lists) > 1 and self._is_recorded_as_one(trial or Trial()):
            lists = [self.records]
        for messages in lists:
            read_chat(self.log, {}, messages, trial)

    def _is_recorded_as_one(self, trial: Trial) -> bool:
        """Whether the ledger holds all the lists as one run. Splitting it would count it twice."""
        opening = _opening(self.records, [read_turn(message) for message in self.records])
        joined = run_id("chat", _marks({}), opening or [trial.id, self.records])
        return self.log.notes.was_recorded_first(self.log.fleet, joined)


class ChatEnvelope(Reader):
    name = "chat messages"

    @staticmethod
    def recognises(record: Json) -> bool:
        return next(find_chats(record), None) is not None

    def read(self, record: Json) -> None:
        if not (chats := list(find_chats(record))):
            raise InputError("it holds no list of messages")
        trial = trial_beside(self.log)
        for envelope, key, marks in chats:
            read_chat(self.log, envelope, parts(envelope, key), trial, marks)


def read_chat(
    log: Log,
    envelope: Json,
    messages: list[Json],
    trial: Trial | None = None,
    more_marks: Sequence[str] = (),
) -> None:
    """One chat becomes one run. Its envelope's marks, and `more_marks`, tell it from others."""
    trial = trial or Trial()
    turns = [read_turn(message) for message in messages]
    own_task = label(envelope, "task_id", "task_name", "instance_id", "user_task_id")
    task_id = "/".join(filter(None, [label(envelope, "suite_name"), own_task]))
    marks = [*_marks(envelope), *more_marks]
    must_submit = any(has_submit_marker(t.text) for t in turns if t.speaker in ("system", "user"))
    # tau2-bench says why a conversation ended. A simulated user who is done has the last word.
    reason = label(envelope, "termination_reason")
    delivered = reason in _STOPS or _is_delivered(turns, trial, must_submit)
    # An answer may be followed by another question. A submission or a duration is the end.
    is_final = "duration" in envelope or (must_submit and delivered)
    name, opening = task_id or "chat", _opening(messages, turns)
    id = growing_run_id(
        log,
        name,
        lambda history: [marks, [trial.id, history]],
        opening or messages,
        final=is_final and not opening,
        own=run_id(name, marks, opening) if opening else None,
    )
    asked = (turn.text for turn in turns if turn.speaker == "user")
    replies = [index for index in range(len(turns)) if _starts_reply(messages, turns, index)]
    first = 0
    if opening and not is_final:
        # Programs rewrite old prompts and results to save room, so only the replies are compared.
        steps = [digest(turns[i].text, [call.id for call in turns[i].calls]) for i in replies]
        id, shared = log.notes.branch(log.fleet, id, steps)
        first, replies = replies[shared] if shared else 0, replies[shared:]
    run = Run(log, id)
    named = (label(holder, *_MODELS) for holder in (envelope, *messages))
    run.model = trial.model or next(filter(None, named), None)
    total = trial.usage or _usage(envelope, envelope) or Usage()
    run.total = replace(total, calls=len(replies))
    times = (moment(holder, *_STARTS) for holder in (envelope, *messages))
    run.advance(trial.started or next(filter(None, times), None))
    agent = trial.agent or label(envelope, *_AGENTS)
    run.start(agent, next(asked, None), prompts=asked, task_id=trial.task or task_id)
    run.say("system", prose(envelope.get("system")))
    timing = {index - first: row for index, row in zip(replies, trial.timing, strict=False)}
    _read_turns(run, envelope, messages[first:], turns[first:], timing)
    run.advance(trial.ended)
    failed = bool(envelope.get("error")) or reason in _BREAKDOWNS
    if delivered or failed or is_final or trial.ended:
        outcome: Outcome = "delivered" if delivered and not failed else "failed"
        run.finish(outcome, whole=messages if is_final else None)
    else:
        answered = not must_submit and _ends_after_an_answer(turns)
        outcome = "delivered" if answered else "failed"
        run.leave_open(ProvisionalEnd(outcome, run.at, str(len(messages)), steps=len(messages)))
    run.close()


def _marks(envelope: Json) -> list[str | None]:
    """The envelope's values that tell one chat from another."""
    return [label(envelope, key) for key in (*_IDS, *_STARTS, *_MODELS, *_AGENTS, "duration")]


def _ends_after_an_answer(turns: list[Turn]) -> bool:
    """What the user says after an answer, such as thanks, does not take the answer back."""
    last = next((turn for turn in reversed(turns) if turn.speaker == "agent"), None)
    return last is not None and not last.calls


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


def _usage(holder: Json, envelope: Json) -> Usage | None:
    usage = response_usage(holder).sold_as(envelope)
    seller = label(holder, "provider") or label(envelope, "provider")
    return replace(usage, seller=seller) if usage.has_tokens or usage.usd else None


def _read_turns(
    run: Run, envelope: Json, messages: list[Json], turns: list[Turn], timing: dict[int, Json]
) -> None:
    """`timing` is by the index of the message that starts a reply."""
    row: Json = {}
    for index, (message, turn) in enumerate(zip(messages, turns, strict=True)):
        row = timing.get(index, {} if turn.speaker else row)
        seconds = amount(row, "llm_s" if turn.speaker else "bash_s", most=1e6)
        if seconds and run.at is not None:
            run.advance(run.at + round(seconds * SECOND))
        run.advance(moment(message, *_STARTS))
        turn.results = [replace(result, seconds=seconds) for result in turn.results]
        run.take(turn)
        if usage := _usage(message, envelope):
            run.spend(usage, model=label(message, "model"))
        # A simulated user may have tools of its own.
        for call in turn.calls if turn.speaker != "user" else ():
            run.call(call)


def _is_delivered(turns: list[Turn], trial: Trial, must_submit: bool) -> bool:
    if must_submit:
        outputs = [result.output for turn in turns for result in turn.results]
        replies = [turn.text for turn in turns if turn.speaker == "agent"]
        return any(map(has_submit_marker, (outputs or replies)[-1:]))
    last = turns[-1]
    return last.speaker == "agent" and not last.calls and not trial.interrupted
