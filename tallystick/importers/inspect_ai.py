"""Inspect's logs. Each sample and epoch is a run.

An `.eval` file arrives as its header followed by its samples. Targets and scores are not read,
and of a scorer's model calls only the usage is, since their text holds the grade.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tallystick.importers.fields import Json, amount, count, label, moment, part, parts
from tallystick.importers.messages import prose, read_call, read_turn
from tallystick.importers.reader import Reader
from tallystick.importers.run import Log, Run, run_id
from tallystick.importers.tools import Result
from tallystick.importers.usage import Usage, response_usage
from tallystick.ledger.errors import InputError

_INPUT_EXCLUDES_CACHE_FROM = [0, 3, 184]
_EVAL_MARKS = ("task_id", "run_id", "eval_id", "created", "model")
_SCORING = ("scorer", "scorers")


class Inspect(Reader):
    name = "Inspect"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._eval: Json = {}

    @staticmethod
    def recognises(record: Json) -> bool:
        header = record.get("eval")
        return isinstance(header, dict) and "task" in header and "model" in header

    def read(self, record: Json) -> None:
        if "eval" not in record:
            self._read_sample(record)
            return
        self._eval = part(record, "eval")
        for sample in parts(record, "samples"):
            self._read_sample(sample)

    def _read_sample(self, sample: Json) -> None:
        if label(sample, "id") is None:
            raise InputError("a sample has no `id`")
        task_id = f"{label(self._eval, 'task')}/{label(sample, 'id')}"
        # A retried evaluation copies its finished samples, and they keep their `uuid`.
        identity = label(sample, "uuid") or [label(self._eval, key) for key in _EVAL_MARKS]
        run = Run(self.log, run_id(f"{task_id}/{label(sample, 'epoch')}", identity))
        run.model = label(self._eval, "model")
        events = list(_flattened(parts(sample, "events")))
        turns = [read_turn(message) for message in parts(sample, "messages")]
        run.advance(moment(events[0], "timestamp") if events else moment(self._eval, "created"))
        asked = (turn.text for turn in turns if turn.speaker == "user")
        run.start("inspect", next(asked, None), prompts=asked, task_id=task_id)
        if any(event.get("event") == "model" for event in events):
            for turn in turns:
                if turn.speaker == "agent":
                    break
                run.take(turn)
            self._read_events(run, events, part(sample, "attachments"))
        else:
            for turn in turns:
                run.take(turn)
                for call in turn.calls:
                    run.call(call)
            calls = sum(turn.speaker == "agent" for turn in turns)
            for model in (totals := part(sample, "model_usage")):
                usage = self._usage(part(totals, model))
                run.spend(replace(usage, calls=calls if model == run.model else 1), model=model)
        run.finish("failed" if sample.get("error") or sample.get("limit") else "delivered")
        run.close()

    def _read_events(self, run: Run, events: list[Json], attachments: Json) -> None:
        scoring: set[str | None] = set()
        in_old_scorer = False
        for event in events:
            kind = event.get("event")
            if kind == "step" and event.get("type") in _SCORING:
                in_old_scorer = event.get("action") == "begin"
            elif kind == "span_begin" and (
                event.get("type") in _SCORING or label(event, "parent_id") in scoring
            ):
                scoring.add(label(event, "id") or "")
            is_scorer = in_old_scorer or label(event, "span_id") in scoring
            if kind in ("model", "tool") and not is_scorer:
                run.advance(moment(event, "completed", "timestamp"))
            if kind == "model":
                self._read_reply(run, event, attachments, is_scorer)
            elif kind == "tool":
                _read_tool(run, event, attachments, is_scorer)

    def _read_reply(self, run: Run, event: Json, attachments: Json, is_scorer: bool) -> None:
        output = part(event, "output")
        for choice in [] if is_scorer else parts(output, "choices")[:1]:
            run.take(read_turn(_resolved(part(choice, "message"), attachments)))
        usage = self._usage(part(output, "usage"))
        if isinstance(response := part(event, "call").get("response"), dict):
            raw = response_usage(response)
            usage = replace(
                usage,
                hour_cache_write=raw.hour_cache_write,
                web_searches=raw.web_searches,
            ).sold_as(part(response, "usage"), response)
        if part(event, "config").get("batch"):
            usage = replace(usage, service_tier="batch")
        if event.get("cache") == "read":
            # Inspect answered from its own cache, and repeats the first answer's usage.
            usage = Usage(input=0, output=0, usd=0)
        run.spend(usage, model=label(event, "model"), purpose="check" if is_scorer else None)

    def _usage(self, fields: Json) -> Usage:
        usage = Usage(
            input=count(fields, "input_tokens"),
            output=count(fields, "output_tokens"),
            cache_read=count(fields, "input_tokens_cache_read"),
            cache_write=count(fields, "input_tokens_cache_write"),
            usd=amount(fields, "total_cost"),
        )
        written_by = label(part(self._eval, "packages"), "inspect_ai") or ""
        version = [int(number) for number in re.findall(r"\d{1,9}", written_by)[:3]]
        # Before that version it depended on the provider, and the total tells which it was.
        total = count(fields, "total_tokens")
        if version < _INPUT_EXCLUDES_CACHE_FROM and total != usage.tokens:
            usage = usage.without_cache()
        return usage.with_reasoning(total, count(fields, "reasoning_tokens"))


def _flattened(events: list[Json]) -> Iterator[Json]:
    """Older logs nest the events of tools and subtasks."""
    for event in events:
        if label(event, "event") is None:
            raise InputError("an event has no `event`")
        if isinstance(nested := event.get("events"), list):
            yield from _flattened([inner for inner in nested if isinstance(inner, dict)])
        yield event


def _read_tool(run: Run, event: Json, attachments: Json, is_scorer: bool) -> None:
    call = read_call(event)
    if is_scorer:
        run.did(replace(call, args=None), Result())
        return
    error = label(part(event, "error"), "message")
    output = "\n".join(filter(None, [prose(_resolved(event.get("result"), attachments)), error]))
    run.did(
        replace(call, args=_resolved(call.args, attachments)),
        Result(output, ok=not event.get("error"), seconds=amount(event, "working_time")),
    )


def _resolved(value: Any, attachments: Json) -> Any:
    if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
        return attachments.get(value.partition("://")[2], value)
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    return value
