"""A policy in plain words."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tallystick.governor.policy.compiled import RESOURCES
from tallystick.governor.policy.file import policy_tables
from tallystick.governor.policy.settings import Policy
from tallystick.governor.tools.classifier import WRAPPER_RULE, Classification, Classifier
from tallystick.governor.tools.shell import UNKNOWN
from tallystick.ledger.decisions import BANDS, Band

_WIDTH = 100
_MARGIN = 12
_CLASSES = ("low", "reversible", "irreversible")
_ASKED = {
    "all": "A person is asked about every call.",
    "irreversible": "A person is asked about every irreversible or costly call.",
    "risk": "A person is asked about irreversible and costly calls once a run has left the low "
    "band, and in the high band about all but low ones.",
    "none": "Nobody is asked, except about a costly call with no estimate.",
}


def describe(policy: Policy) -> Iterator[str]:
    days = policy.retention.content_days
    sections = {
        "Gate": _gate(policy),
        "Tools": _tools(policy),
        "Protected": [", ".join(policy.contract.protected) or "Nothing."],
        "Budget": _budget(policy),
        **{f"{band.capitalize()} band": _band(policy, band) for band in BANDS},
        "Floor": _floor(policy),
        "Overhead": _overhead(policy),
        "Fallback": _fallback(policy),
        "Audits": [
            f"About {policy.audit.rate * 100:g}% of delivered runs are drawn. An audit is taken to "
            f"notice {policy.audit.sensitivity * 100:g}% of wrong ones."
        ],
        "Tiers": _tiers(policy),
        "Content": [
            f"It is erased {days:g} days after its run ends." if days else "It is kept for good."
        ],
        "Changed": list(_changes(policy_tables(policy), policy_tables(Policy())))
        or ["Nothing: every key has its default."],
    }
    for title, paragraphs in sections.items():
        lines = [line for text in paragraphs for line in textwrap.wrap(text, _WIDTH - _MARGIN)]
        for number, line in enumerate(lines):
            yield ("" if number else title).ljust(_MARGIN) + line


def _gate(policy: Policy) -> Iterator[str]:
    gate = policy.gate
    if gate.shadow:
        yield "Shadow mode: what follows is recorded, and none of it is enforced."
    yield _ASKED[gate.mode]
    if policy.tiers.enabled:
        yield "A delivery is also put to a person at tier 3, and at tier 1 if no check ran."
    yield (
        f"A request lapses after {gate.request_minutes:g} minutes, and an unused approval after "
        f"{gate.approval_minutes:g}."
    )


def _tools(policy: Policy) -> Iterator[str]:
    tools = policy.tools
    for level in (*_CLASSES, "costly"):
        if rules := getattr(tools, level):
            yield f"{level}: {', '.join(rules)}"
    shipped = "apply where no rule does" if tools.builtin else "are off"
    yield f"The shipped classes {shipped}. Anything else is {tools.unlisted}."


def _budget(policy: Policy) -> Iterator[str]:
    budget = policy.budget
    period = "" if budget.period == "none" else f" each {budget.period} from {budget.resets_at}"
    for scope, who in {"run": "A run", "agent": "An agent", "fleet": "The fleet"}.items():
        caps = {name: getattr(budget, f"{scope}_{name}") for name in RESOURCES}
        limits = [
            f"{cap:,.15g} {'USD' if name == 'usd' else name.replace('_', ' ')}"
            for name, cap in caps.items()
            if cap is not None
        ]
        if limits:
            yield f"{who} may use {', '.join(limits)}{'' if scope == 'run' else period}."
    if budget.run_usd is None and budget.agent_usd is None and budget.fleet_usd is None:
        yield "Money is not capped."


def _band(policy: Policy, band: Band) -> list[str]:
    bands, checks, compute = policy.bands, policy.checks.of(band), policy.compute
    sentences = {
        "low": ["Where every run starts."],
        "medium": [f"From a risk of {bands.medium_up:g}, until it is under {bands.medium_down:g}."],
        "high": [f"From a risk of {bands.high_up:g}, until it is under {bands.high_down:g}."],
    }[band]
    when = ["on entry"] * checks.on_entry
    when += [f"every {checks.every_steps} actions"] * bool(checks.every_steps)
    if checks.surprise_rate:
        when.append(f"by surprise at {checks.surprise_rate * 100:.3g}% of actions")
    sentences.append(f"Checked {_listed(when)}." if when else "No checks beyond the floor.")
    if band != "low" and compute.throttle < 1:
        sentences.append(f"Runs at {compute.throttle * 100:g}% of full speed.")
    if band == "high" and compute.pause and compute.forks:
        sentences.append(
            f"Paused, with forks to try ({', '.join(compute.forks)}), each within "
            f"{compute.fork_minutes:g} minutes and {compute.fork_usd:g} USD. A person decides "
            "unless they agree and pass."
        )
    elif band == "high" and compute.pause:
        sentences.append("Paused until a person decides.")
    return [" ".join(sentences)]


def _floor(policy: Policy) -> Iterator[str]:
    checks = policy.checks
    when = [f"every {checks.floor_steps} actions"] * bool(checks.floor_steps)
    when += [f"every {checks.floor_minutes:g} minutes"] * bool(checks.floor_minutes)
    when += ["before delivery"] * checks.final
    yield f"Every run is checked {_listed(when)}." if when else "None."
    if policy.suites:
        yield f"The suites are {_listed(policy.suites)}."
    else:
        yield "No suite is named, so a run that has no checks of its own is delivered unchecked."


def _overhead(policy: Policy) -> Iterator[str]:
    checks, compute = policy.checks, policy.compute
    earned = compute.earned_forks and compute.pause and bool(compute.forks)
    if not (checks.budgeted or earned):
        yield "Checks and forks run as written, whatever they cost."
        return
    yield (
        f"Checks and forks may add {compute.budget * 100:g}% to the time that runs work, from a "
        f"reserve of {compute.reserve_minutes:g} minutes."
    )
    if checks.budgeted:
        yield (
            "Past that, the low and medium bands get only the floor, once a run has had "
            f"{checks.free_seconds:g} seconds of checks."
        )
    if earned:
        yield (
            "A failed check gets one fork. Any other fork needs room in the budget, and audits "
            "that show that it earns its cost, apart from a few that are tried to find out."
        )


def _fallback(policy: Policy) -> Iterator[str]:
    trust = policy.trust
    if not trust.enabled:
        yield "Off: the risk steers even if it stops warning of errors."
        return
    yield "If the risk stops warning of errors, the fleet falls back to a fixed schedule."
    if trust.floor_steps:
        yield f"Runs are then checked at least every {trust.floor_steps} actions."
    if not trust.obey_bands:
        yield "The medium band is then checked as low, and only a failed check pauses."


def _tiers(policy: Policy) -> list[str]:
    tiers = policy.tiers
    if not tiers.enabled:
        return ["Off."]
    return [
        f"An agent starts at tier {tiers.start}. Every {tiers.review_every} audits it moves up if "
        f"its error rate is under {tiers.error_limit * 100:g}%, with {tiers.confidence * 100:g}% "
        "confidence. It moves down as soon as the rate is as surely above that."
    ]


def _changes(tables: Mapping[str, Any], defaults: Mapping[str, Any], at: str = "") -> Iterator[str]:
    for key, value in tables.items():
        if isinstance(value, dict):
            yield from _changes(value, defaults.get(key, {}), f"{at}{key}.")
        elif value != defaults.get(key):
            yield f"{at}{key} = {json.dumps(value, ensure_ascii=False)}"


def _listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def cautions(policy: Policy) -> Iterator[str]:
    """What is allowed, and probably not meant."""
    tools, budget = policy.tools, policy.budget
    for rule in dict.fromkeys(tools.low + tools.reversible):
        levels = [level for level in _CLASSES if rule in getattr(tools, level)]
        if len(levels) > 1:
            yield f"{rule} is listed as {_listed(levels)}; it is {levels[-1]}"
    for name in RESOURCES:
        run, fleet = getattr(budget, f"run_{name}"), getattr(budget, f"fleet_{name}")
        if None not in (run, fleet) and run > fleet and f"run_{name}" in budget.model_fields_set:
            yield f"run_{name} is above fleet_{name}"
    if not policy.audit.rate:
        yield "with an audit rate of 0, silent errors cannot be estimated and no tier is earned"


def dropped(old: Policy, new: Policy) -> Iterator[str]:
    """The safeguards that `old` has and `new` lacks."""
    caps = [f"{scope}_{name}" for scope in ("run", "agent", "fleet") for name in RESOURCES]
    lost = {
        "caps": [
            f"{key} = {cap:.15g}"
            for key in caps
            if (cap := getattr(old.budget, key)) is not None and getattr(new.budget, key) is None
        ],
        "suites": [name for name in old.suites if name not in new.suites],
        "protected paths": [
            path for path in old.contract.protected if path not in new.contract.protected
        ],
    }
    if old.retention.content_days and not new.retention.content_days:
        lost["retention"] = [f"content_days = {old.retention.content_days:g}"]
    for kind, items in lost.items():
        if items:
            yield f"drops the fleet's {kind}: {', '.join(items)}"


def describe_call(policy: Policy, tool: str, command: str | None) -> Iterator[str]:
    classifier = Classifier(policy.tools)
    args = {} if command is None else {"command": command}
    found = classifier.classify(tool, args)
    yield f"{tool} is {_class(found)}."
    parts = classifier.parts(tool, args)
    if len(parts) > 1:
        for words, part, *_ in parts:
            if part.rule != WRAPPER_RULE or part.tool_class != "low":
                yield f"  {' '.join(words).replace(UNKNOWN, '...')!r} is {_class(part)}"
    yield _answer(policy, found)


def _class(found: Classification) -> str:
    by = f"by the rule {found.rule}" if found.rule else "as unlisted"
    return f"{found.tool_class}{' and costly' * found.costly}, {by}"


def _answer(policy: Policy, found: Classification) -> str:
    mode, grave = policy.gate.mode, found.tool_class == "irreversible" or found.costly
    if policy.gate.shadow:
        return "The gate allows it, as it does everything in shadow mode."
    if mode == "all" or (grave and mode == "irreversible"):
        return "The gate asks a person."
    unless = ["it has no estimate"] * found.costly
    unless += ["the run has left the low band"] * (grave and mode == "risk")
    unless += ["the run is in the high band"] * (
        not grave and mode == "risk" and found.tool_class != "low"
    )
    asks = f"; it asks a person if {' or '.join(unless)}" if unless else ""
    return f"The gate allows it, within the budget and the run's tier{asks}."
