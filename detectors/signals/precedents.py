"""A delivered result, held against the judged results of its task and the other attempts at it.

A task only links runs. A verdict counts as far as the two results are alike, and no further.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from tallystick.detectors import fingerprints
from tallystick.detectors.baselines import remember
from tallystick.detectors.detector import Context, Detector, Event, Facts, Run
from tallystick.detectors.evidence import Evidence, Finding, Signal
from tallystick.detectors.fingerprints import Deeds, Fingerprint, Sketch, Work
from tallystick.ledger.entry import Entry

_PRECEDENT = 4.0
"""In log-odds, what very many precedents with the same result and verdict would add or take."""
_DOUBT = 0.5
"""The likeness that stands on neither side, so that one faint precedent says little."""
_DEPARTURE = 1.5
"""For other side effects than those that were judged right."""
_DISSENT = 0.75
"""For standing alone against very many attempts."""
_CONSENSUS = 0.75

_ATTEMPTS_A_TASK = 16
_ATTEMPTS = 5000

_NAME = re.compile(r"\b(?=\w*\d)(?=\w*[a-z])(?!\d+[a-z]+\b)\w{6,40}")
"""Such as an order's or a customer's id, but not an amount with its unit."""
_NAMES, _NAME_DIGITS = 4, 10
_SHORT_MESSAGE = 1000
_REQUEST_MESSAGES, _REQUEST_WORDS = 3, 16
_SAME_REQUEST = 0.2


class Attempt(NamedTuple):
    run: str
    tasks: tuple[str, ...]
    """What it is filed under."""
    request: Sketch | None
    """The user's words, if only the names in them link it to other runs."""
    result: Fingerprint
    finish: str
    """The id of its `run.finished`."""
    wrong: bool | None = None


@dataclass(slots=True)
class Case:
    """What links a run to others, and the attempt that it came to."""

    lasting = True
    task_id: str | None = None
    text: str | None = None
    names: dict[str, None] = field(default_factory=dict)
    request: list[str] = field(default_factory=list)
    is_fork: bool = False
    attempt: Attempt | None = None
    judged: bool = False


class Shelf:
    """The latest attempts at the tasks that came up last, up to a fixed number in all."""

    def __init__(self) -> None:
        self.tasks: dict[str, dict[str, Attempt]] = {}
        self.size = 0

    def put(self, attempt: Attempt) -> None:
        for task in attempt.tasks:
            attempts = self.tasks[task] = self.tasks.pop(task, {})
            self.size -= len(attempts)
            remember(attempts, attempt.run, attempt, _ATTEMPTS_A_TASK)
            self.size += len(attempts)
        while self.size > _ATTEMPTS:
            self.size -= len(self.tasks.pop(next(iter(self.tasks))))

    def remove(self, attempt: Attempt) -> None:
        for task in attempt.tasks:
            if self.tasks.get(task, {}).pop(attempt.run, None):
                self.size -= 1
                if not self.tasks[task]:
                    del self.tasks[task]

    def beside(self, attempt: Attempt) -> list[Attempt]:
        """The other runs' attempts at the same task."""
        found: dict[str, Attempt] = {}
        for task in attempt.tasks:
            found |= self.tasks.get(task, {})
        found.pop(attempt.run, None)
        request = attempt.request
        return [
            other
            for other in found.values()
            if not (request and other.request) or request.overlap(other.request) >= _SAME_REQUEST
        ]


class Found(NamedTuple):
    value: float
    """In log-odds."""
    cites: Attempt
    details: tuple[object, ...]


class Task:
    """One attempt among the others at its task."""

    def __init__(self, attempt: Attempt, others: list[Attempt]) -> None:
        self._attempt, self._others = attempt, others
        self._acts = any(one.result.effects for one in (attempt, *others))
        self._own = self._identity(attempt)

    def _identity(self, attempt: Attempt) -> object:
        # Where some attempts act, leaving things as they are is a result, whatever was said.
        return None if self._acts and attempt.result.only_read else attempt.result.identity

    def _likeness(self, other: Attempt) -> float:
        same = self._identity(other) == self._own
        return 1.0 if same else self._attempt.result.likeness(other.result)

    def precedent(self) -> Found | None:
        """The verdicts, each weighted by likeness. Those on the very same result come first."""
        alike = {one.run: self._likeness(one) for one in self._others if one.wrong is not None}
        judged = [one for one in self._others if alike.get(one.run)]
        judged = [one for one in judged if alike[one.run] == 1] or judged
        balance = sum(alike[one.run] * (1 if one.wrong else -1) for one in judged)
        if abs(balance) < 1e-9:
            return None
        side = [one for one in reversed(judged) if one.wrong == (balance > 0)]
        closest = max(side, key=lambda one: alike[one.run])
        how = "the same result as" if alike[closest.run] == 1 else "a result like that of"
        verdict = "wrong" if closest.wrong else "right"
        if self._own is None and alike[closest.run] == 1:
            verdict += " (neither has side effects)"
        value = _PRECEDENT * balance / (sum(alike[one.run] for one in judged) + _DOUBT)
        return Found(value, closest, (how, closest.run, verdict))

    def departure(self) -> Found | None:
        """Other side effects than those judged right, unless right results differ in theirs."""
        right = [one for one in self._others if one.wrong is False]
        effects = {one.result.effects for one in right}
        if len(effects) != 1 or self._attempt.result.effects in effects:
            return None
        return Found(_DEPARTURE, right[-1], (right[-1].run,))

    def dissent(self) -> Found | None:
        """A result that stands alone where the other attempts agree.

        Agreement lowers no risk: attempts that meet the same trap agree too.
        """
        peers = [one for one in self._others if not one.wrong]
        results = Counter(map(self._identity, peers))
        most = max(results.values(), default=0)
        if self._own in results or most < max(2, _CONSENSUS * len(peers)):
            return None
        usual = next(one for one in reversed(peers) if results[self._identity(one)] == most)
        return Found(_DISSENT * (most - 1) / (most + 1), usual, (most, len(peers), usual.run))


class Precedents(Detector):
    name = "precedents"
    observes = (
        "run.started",
        "run.forked",
        "message.sent",
        "action.proposed",
        "action.done",
        "run.finished",
    )
    signals = {
        "precedent": Signal("{} run {}, which was judged {}", fitted=True, at_end=True),
        "departure": Signal(
            "other side effects than run {}, which was judged right", fitted=True, at_end=True
        ),
        "dissent": Signal(
            "{} of {} other attempts at its task, such as run {}, agree on another result",
            fitted=True,
            at_end=True,
        ),
    }

    def __init__(self) -> None:
        # Apart, so that a flood of runs cannot push out the few that a person has judged.
        self._judged, self._unjudged = Shelf(), Shelf()

    @staticmethod
    def extract(event: Event) -> Facts:
        speaker = event.data.get("speaker")
        if event.type == "run.started" or speaker == "user":
            return _request_facts(event)
        return {} if speaker == "system" else fingerprints.result_facts(event)

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        kind = entry.type
        if kind in ("run.started", "run.forked") or entry.data.get("speaker") == "user":
            _note_request(run.state(Case), entry)
            return
        fingerprints.add(entry, run.state(Deeds), run.state(Work))
        if kind == "run.finished" and context.settings.precedents:
            self._finish(run, entry)

    def _finish(self, run: Run, finish: Entry) -> None:
        case = run.state(Case)
        if case.attempt:
            self._unjudged.remove(case.attempt)
        case.attempt = None
        if finish.data["outcome"] != "delivered" or case.is_fork or run.canary:
            return
        tasks, request = _links(case)
        if tasks and (result := fingerprints.fingerprint(run.state(Deeds), run.state(Work))):
            case.attempt = Attempt(finish.run or "", tasks, request, result, finish.id)
            self._score(case.attempt, run.evidence)
            if not case.judged:
                self._unjudged.put(case.attempt)

    def judged(self, run: Run, wrong: bool, context: Context) -> None:
        """A corrected verdict takes the place of the earlier one."""
        case = run.state(Case)
        case.judged = True
        if case.attempt:
            self._unjudged.remove(case.attempt)
            self._judged.put(case.attempt._replace(wrong=wrong))

    def awaiting_verdict(self, run: Run) -> list[Attempt]:
        """The other attempts at a run's task that have no verdict."""
        attempt = run.state(Case).attempt
        return self._unjudged.beside(attempt) if attempt else []

    def score_again(
        self, attempt: Attempt, before: Evidence
    ) -> tuple[dict[str, float], list[Finding]]:
        """A finished run's signals with this detector's brought up to date, and what those say."""
        fresh = Evidence()
        self._score(attempt, fresh)
        kept = {name: value for name, value in before.values.items() if name not in self.signals}
        findings = [fresh.finding(name, v, self.signals) for name, v in fresh.values.items()]
        return kept | fresh.values, findings

    def _score(self, attempt: Attempt, evidence: Evidence) -> None:
        """Sets this detector's signals. The attempt's own verdict has no part in them."""
        others = self._judged.beside(attempt) + self._unjudged.beside(attempt)
        task = Task(attempt, others)
        for name, found in [
            ("precedent", task.precedent()),
            ("departure", task.departure()),
            ("dissent", task.dissent()),
        ]:
            if found:
                evidence.set(name, found.value, *found.details)
                evidence.events[name] = (found.cites.finish,)


def _request_facts(event: Event) -> Facts:
    """What may link a run that has no task id: the user's words, and the names among them."""
    text = event.content.get("text", event.content.get("task"))
    if "task_id" in event.data or not isinstance(text, str) or not text.strip():
        return {}
    facts: Facts = {"request": fingerprints.sketch(text, event.digest, size=_REQUEST_WORDS)}
    if len(text) <= _SHORT_MESSAGE and (names := dict.fromkeys(_NAME.findall(text.lower()))):
        facts["names"] = [event.digest(name)[:_NAME_DIGITS] for name in islice(names, _NAMES)]
    return facts


def _note_request(case: Case, entry: Entry) -> None:
    facts = entry.facts
    case.is_fork |= entry.type == "run.forked"
    case.task_id = case.task_id or entry.data.get("task_id")
    if case.task_id:
        return
    case.text = case.text or facts.get("task")
    if "request" in facts and facts["request"] not in case.request:
        case.request = [*case.request, facts["request"]][:_REQUEST_MESSAGES]
    case.names |= dict.fromkeys(facts.get("names", [])[: _NAMES - len(case.names)])


def _links(case: Case) -> tuple[tuple[str, ...], Sketch | None]:
    """The keys of a run's task. Two conversations may open alike, so names come before text."""
    if case.task_id:
        return (f"id:{case.task_id}",), None
    if case.names:
        return tuple(f"name:{name}" for name in case.names), Sketch.of(case.request)
    text = case.text or next(iter(case.request), None)
    return (f"text:{text}",) if text else (), None
