"""A small simulated fleet, streamed through the real write path, that obeys its directives."""

import random
from collections.abc import Callable, Generator, Iterator
from hashlib import sha256
from itertools import count
from typing import Any, Literal

from tallystick.ledger import times
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import UsageError
from tallystick.streams.client.connection import Connection, Sender
from tallystick.streams.client.recording import record

FLEET = "demo"
RUNS = 120
POLICY = {
    "tools": {
        "low": ["read_file", "run_tests"],
        "reversible": ["edit_file"],
        "irreversible": ["deploy"],
    },
    "budget": {"fleet_usd": 400, "run_usd": 10},
    "audit": {"rate": 0.3},
}

_AGENTS = ["refactorer", "migrator", "optimiser"]
_FAULTS = {None: 78, "contract": 8, "drift": 7, "quiet": 7}
_CHANCE_A_CHECK_SEES = {"contract": 0.9, "drift": 0.25, "quiet": 0.0, None: 0.0}
_HARNESS = Sender("simulation", "supervisor")
_AUDITOR = Sender("simulation", "reviewer")

Event = dict[str, Any]
Script = Generator[list[Event], list[Event], None]
"""Yields events, and is sent the decisions on them."""


class _Run:
    def __init__(self, number: int, began: int) -> None:
        self.name, self.agent = f"run-{number:03}", _AGENTS[number % len(_AGENTS)]
        self._random = random.Random(number)
        [self._coming] = self._random.choices(list(_FAULTS), list(_FAULTS.values()))
        self._deploys = number % 40 == 0
        self._ids, self._now = count(1), began
        self._checkpoint = "start"
        self.fault: str | None = None

    def event(self, kind: str, /, **fields: Any) -> Event:
        self._now += round(self._random.expovariate(1 / 20) * times.SECOND)
        named = {"id": f"{self.name}.{next(self._ids)}", "fleet": FLEET, "run": self.name}
        return {**named, "type": kind, "at": times.format_time(self._now), **fields}

    def script(self) -> Script:
        steps, onset = self._random.randint(45, 75), self._random.randint(15, 35)
        task = f"Simulated task {self.name}: tidy a module without changing its API."
        yield [self.event("run.started", agent=self.agent, task=task, tags=["simulated"])]
        for step in range(steps):
            if step == onset:
                self.fault = self._coming
            decisions = yield self._work(step)
            if not (yield from self._obey(decisions)):
                return
        if self._deploys:
            call = {"tool": "deploy", "args": {"service": "billing", "to": "production"}}
            why = {"reason": "The refactor is done.", "undo": "Deploy the previous build."}
            yield [self.event("action.proposed", action="deploy", **call, **why)]
            return
        yield [self.event("run.finished", outcome="delivered", summary="The module is tidied.")]

    def _work(self, step: int) -> list[Event]:
        chance, tokens = self._random.random, self._random.lognormvariate(6, 0.4)
        failing = {"contract": 0.7, "drift": 0.35}.get(self.fault or "", 0.06)
        tokens *= 2.5 if self.fault == "drift" else 1
        folder = "api" if self.fault == "contract" and chance() < 0.7 else "src"
        path = f"{folder}/module_{self._random.randrange(6)}.py"
        call: Event = {"tool": "read_file", "args": {"path": path, "from_line": step}}
        if folder == "api" or chance() < 0.35:
            call |= {"tool": "edit_file", "paths": [path]}
        usage = {"input_tokens": round(tokens * 6), "output_tokens": round(tokens)}
        return [
            self.event("usage.recorded", model="simulated", usd=round(tokens * 33e-6, 6), **usage),
            self.event("action.done", ok=chance() > failing, **call),
        ]

    def _obey(self, decisions: list[Event]) -> Generator[list[Event], list[Event], bool]:
        """Carries out a run's directives. False if it must wait for a person."""
        while directives := [
            d for d in decisions if d["type"] == "directive.issued" and d["run"] == self.name
        ]:
            if any(decision["type"] == "run.escalated" for decision in decisions):
                return False
            decisions = yield [event for order in directives for event in self._carry_out(order)]
        return not any(decision["type"] == "run.escalated" for decision in decisions)

    def _carry_out(self, directive: Event) -> Iterator[Event]:
        yield self.event("directive.acknowledged", directive=directive["seq"])
        if directive["kind"] == "check":
            self._checkpoint = f"checkpoint-{directive['seq']}"
            seen = self._random.random() < _CHANCE_A_CHECK_SEES[self.fault]
            yield self.event("checkpoint.taken", checkpoint=self._checkpoint)
            for suite in directive["suites"]:
                yield self.event("check.done", suite=suite, passed=suite != "golden" or not seen)
                yield self.event("usage.recorded", purpose="check", cpu_seconds=40, usd=0.01)
        elif directive["kind"] == "fork":
            yield from self._fork(directive)
        elif directive["kind"] == "adopt":
            self.fault = None

    def _fork(self, directive: Event) -> Iterator[Event]:
        """Redoes the last edits. Most forks come to the same files as each other."""
        branch, start = directive["branch"], directive.get("checkpoint", "start")
        usual = self._random.random() < 0.88
        origin = {"parent": self.name, "checkpoint": start, "kind": directive["fork_kind"]}
        yield self.event("run.forked", run=branch, **origin)
        paths = [f"src/module_{number}.py" for number in range(2 if usual else 3)]
        for path in paths:
            edit = {"tool": "edit_file", "args": {"path": path}, "paths": [path]}
            yield self.event("action.done", run=branch, ok=True, **edit)
        yield self.event("usage.recorded", run=branch, usd=0.2, cpu_seconds=160)
        yield self.event(
            "fork.finished",
            run=branch,
            passed=True,
            result=sha256(f"{self.name} {paths}".encode()).hexdigest()[:12],
            matches_parent=usual and self.fault is None,
            summary=f"Redid the work in {len(paths)} modules.",
        )


def stage(ledger: Connection) -> Literal["absent", "begun", "complete"]:
    """How far an earlier demo got. Its verdicts come last, in one commit."""
    reader = ledger.reader()
    if all(head.fleet != FLEET for head in reader.heads()):
        return "absent"
    if _began(ledger) is None:
        raise UsageError(
            f"the ledger has a fleet {FLEET} that is not the simulated one; name another --ledger"
        )
    entries = (Entry.decode(r.body) for r in reader.records(FLEET) if b'"verdict.given"' in r.body)
    judged = any(e.type == "verdict.given" and e.data.get("by") == "simulation" for e in entries)
    return "complete" if judged else "begun"


def _began(ledger: Connection) -> int | None:
    found = ledger.reader().find(FLEET, "policy")
    entry = None if found is None else Entry.decode(found.body)
    return (entry.at or entry.recorded_at) if entry and entry.type == "policy.set" else None


def stream(ledger: Connection, advance: Callable[[int], None]) -> None:
    """Plays a night's work, then the audits of the morning after.

    After an interruption it sends the same events again, and so gets the first answers again.
    """
    began = _began(ledger) or (times.now() // times.MINUTE - 8 * 60) * times.MINUTE
    runs = {(run := _Run(n, began + n * 3 * times.MINUTE)).name: run for n in range(1, RUNS + 1)}
    opening = {"id": "policy", "type": "policy.set", "at": times.format_time(began)}
    _send(ledger, [{**opening, "fleet": FLEET, "policy": POLICY}], Sender("simulation"))
    waiting = [run.script() for run in reversed(runs.values())]
    working: dict[Script, list[Event]] = {}
    while waiting or working:
        if waiting:
            script = waiting.pop()
            working[script] = next(script)
        answers = iter(_send(ledger, [e for events in working.values() for e in events], _HARNESS))
        for script, events in list(working.items()):
            try:
                working[script] = script.send([d for _ in events for d in next(answers)])
            except StopIteration:
                del working[script]
                advance(1)

    entries = (Entry.decode(stored.body) for stored in ledger.reader().records(FLEET))
    drawn = [runs[e.run] for e in entries if e.type == "audit.drawn" and e.run and e.data["drawn"]]
    verdicts = [
        run.event("verdict.given", wrong=run.fault is not None, by="simulation", minutes=6)
        for run in drawn
    ]
    _send(ledger, verdicts, _AUDITOR)


def _send(ledger: Connection, events: list[Event], sender: Sender) -> list[list[Event]]:
    return [receipt.decisions for receipt in record(ledger, events, sender)]
