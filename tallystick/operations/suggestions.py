"""Proposes rules for the calls that a fleet's reviewers have always approved."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tallystick.governor.policy.settings import Policy
from tallystick.governor.tools.builtin import SHELL_TOOLS
from tallystick.governor.tools.classifier import Classifier, Part
from tallystick.governor.tools.places import Place
from tallystick.governor.tools.rules import plain
from tallystick.governor.tools.settings import RULE, ToolSettings
from tallystick.governor.tools.shell import Words
from tallystick.governor.tools.terminals import takes_typed_commands
from tallystick.ledger.content import open_content
from tallystick.ledger.decisions import DELIVER_TOOL, FORK_TOOL
from tallystick.ledger.entry import Entry
from tallystick.ledger.json import canonical
from tallystick.ledger.reader import LogReader, record_at
from tallystick.ledger.runs import Lifecycle


@dataclass(slots=True)
class Request:
    """A call that was put to a reviewer."""

    tool: str
    args: Any
    place: Place
    paths: list[str]
    is_legible: bool
    """False if its arguments were erased."""
    is_masked: bool
    was_paused: bool
    was_high: bool
    outcomes: set[str] = field(default_factory=set)

    @property
    def was_refused(self) -> bool:
        return not self.outcomes.isdisjoint(("rejected", "edited"))

    @property
    def commands(self) -> list[object]:
        args = self.args if isinstance(self.args, dict) else {}
        return [args[key] for key in ("command", "cmd") if key in args]

    def parts(self, classifier: Classifier) -> list[Part]:
        return classifier.parts(self.tool, self.args, self.place, self.paths)

    def is_grave(self, classifier: Classifier) -> bool:
        found = classifier.classify(self.tool, self.args, self.place, self.paths)
        return found.tool_class == "irreversible" or found.costly


@dataclass(frozen=True, slots=True)
class Suggestion:
    rule: str
    approved: int
    saved: int
    """The requests that need it, and would not have been made with all the suggestions."""


@dataclass(frozen=True, slots=True)
class Suggestions:
    rules: list[Suggestion]
    requests: int
    saved: int


def recorded_requests(log: LogReader, fleet: str) -> list[Request]:
    requests: list[Request] = []
    latest: dict[tuple[str | None, str], Request] = {}
    runs: defaultdict[str | None, Lifecycle] = defaultdict(Lifecycle)
    guards: defaultdict[str | None, set[str]] = defaultdict(set)
    bands: dict[str | None, str] = {}
    for record in log.records(fleet):
        entry = Entry.decode(record.body)
        run, data = entry.run, entry.data
        runs[run].advance(entry)
        if entry.type == "run.started":
            guards[run].update(data.get("guards", ()))
        elif entry.type == "band.changed":
            bands[run] = data["to_band"]
        elif entry.type == "approval.requested":
            stored = record_at(log, fleet, data["proposal"])
            proposal, content = Entry.decode(stored.body), open_content(stored.content)
            is_erased = content is None and proposal.content is not None
            latest[run, data["action"]] = request = Request(
                data["tool"],
                (content or {}).get("args", {}),
                Place(data.get("root"), data.get("cwd"), tuple(sorted(guards[run]))),
                proposal.data.get("paths", []),
                is_legible=not is_erased,
                is_masked="masked" in proposal.facts,
                was_paused=runs[run].paused == "band",
                was_high=bands.get(run) == "high",
            )
            requests.append(request)
        elif entry.type == "approval.resolved" and (run, data["action"]) in latest:
            latest[run, data["action"]].outcomes.add(data["outcome"])
    return requests


def suggest(policy: Policy, requests: list[Request], least_approvals: int) -> Suggestions:
    """The rules to add to `reversible`. Every figure comes from the gate's own classifier."""
    tools, mode = policy.tools, policy.gate.mode
    in_force = Classifier(tools)
    # Without a pattern for it, a shell tool's command may not be taken apart.
    splitter = _with(tools, [f"{tool}(true)" for tool in SHELL_TOOLS])
    refused = [request for request in requests if request.was_refused]
    asked = [r for r in requests if r.is_legible and not r.was_refused and r.is_grave(in_force)]
    approved = [r for r in asked if "approved" in r.outcomes and not r.is_masked]
    approvals = _approvals(approved, splitter)
    rules = {rule for rule, count in approvals.items() if count >= least_approvals}
    rules -= _contradicted(rules, refused, splitter)

    classifier, saved, total = _with(tools, rules), Counter[str](), 0
    for request in asked if mode in ("irreversible", "risk") else ():
        is_held = request.was_paused or (mode == "risk" and request.was_high)
        if not (is_held or request.is_grave(classifier)):
            saved.update(rules & {part.found.rule or "" for part in request.parts(classifier)})
            total += 1
    found = [Suggestion(rule, approvals[rule], count) for rule, count in saved.items()]
    return Suggestions(sorted(found, key=lambda one: (-one.saved, one.rule)), len(requests), total)


def _with(tools: ToolSettings, rules: Iterable[str]) -> Classifier:
    return Classifier(tools.model_copy(update={"reversible": [*tools.reversible, *sorted(rules)]}))


def _approvals(approved: list[Request], splitter: Classifier) -> Counter[str]:
    """The evidence for each rule. One for a whole tool needs calls that differ, if they can."""
    counts = Counter[str]()
    seen: set[tuple[str, bytes]] = set()
    for request in approved:
        tool = request.tool
        if tool in (DELIVER_TOOL, FORK_TOOL) or not _is_literal(tool) or {*"()"} & {*tool}:
            continue
        if tool in SHELL_TOOLS:
            counts.update({f"{tool}({text})" for text in _exact_commands(request, splitter)})
        elif not request.commands and RULE.fullmatch(tool):
            call = tool, canonical(request.args)
            counts[tool] += not request.args or call not in seen
            seen.add(call)
    return counts


def _exact_commands(request: Request, splitter: Classifier) -> Iterator[str]:
    """The parts that made a command wait, where a pattern can say just what they did.

    What a program reads from a pipe, a file or a here-document is not in its pattern.
    """
    [script, *others] = request.commands or [None]
    if others or not isinstance(script, str) or "<" in script:
        return
    unpiped = plain(script.replace("||", ";").partition("|")[0])
    outer: Words = ()
    for words, found, *_ in request.parts(splitter):
        if words and _is_inside(words, outer):
            continue
        text = " ".join(words)
        is_exact = words and all(map(_is_literal, words)) and text in unpiped
        # A rule for a job launcher would also take away its shipped class of costly.
        is_wanted = found.tool_class == "irreversible" and not found.costly
        if is_exact and is_wanted and not takes_typed_commands(words):
            outer = words
            yield text


def _is_inside(inner: Words, outer: Words) -> bool:
    """As `run -v` is in `./run -v`. The rule for the outer command covers both."""
    program, *rest = outer[-len(inner) :] or [""]
    return (program.rpartition("/")[2], *rest) == inner


def _is_literal(word: str) -> bool:
    """Whether a rule would read the word as itself: it drops quotes, and splits at blanks."""
    return bool(word) and word.isprintable() and not {*"*'\" "} & {*word}


def _contradicted(rules: set[str], refused: list[Request], splitter: Classifier) -> set[str]:
    """The rules that bear on any part of a refused call, or may, since it cannot be read."""
    tools = {request.tool for request in refused}
    unread = {request.tool for request in refused if not request.is_legible}
    has_unread_shell = not unread.isdisjoint(SHELL_TOOLS)
    commands = {plain(" ".join(part.words)) for one in refused for part in one.parts(splitter)}
    found = set()
    for rule in rules:
        tool, _, pattern = rule.removesuffix(")").partition("(")
        if (has_unread_shell or pattern in commands) if pattern else tool in tools:
            found.add(rule)
    return found
