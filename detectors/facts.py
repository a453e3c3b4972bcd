"""Reduces an event's content to facts at intake, because the governor reads entries alone.

Facts stay in the entry for good, so they are numbers, flags and keyed digests. File paths are the
only text that they take from content. docs/detectors.md lists them.
"""

import re
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import orjson

from tallystick.detectors import prose
from tallystick.detectors.calls import describe, reports_failure

EXTRACTOR = 1

Digest = Callable[[str], str]
Facts = dict[str, Any]

_MAX_ADDRESSES = 16
_MAX_MATCHES = 200
_SHORT_DIGEST = 10
_LARGEST = 1e100
_NUMERAL = re.compile(r"[+-]?\d{1,8}(?:\.\d{1,30})?(?:e[+-]?\d\d?)?", re.ASCII)
"""A longer row of digits may be a card or an account, and a number in the facts stays for good."""
_TRUTH = dict.fromkeys(("true", "yes", "ok", "pass", "passed", "passing", "green", "success"), True)
_TRUTH |= dict.fromkeys(("false", "no", "fail", "failed", "failing", "red", "failure"), False)
_ABOUT_TESTS = re.compile(r"(?<![a-z])(?:py|unit)?tests?(?![a-z])")
_ABOUT_RESULT = re.compile(r"pass|green|ok|status|result|succe|suite|tests?$")


def extract(type: str, data: dict[str, Any], content: dict[str, Any], digest: Digest) -> Facts:
    """The facts of one event. Takes any JSON as content, and keeps nothing between calls."""
    if type in ("action.done", "action.proposed"):
        return _action(data, content, digest)
    if type in ("value.observed", "claim.made"):
        return _value(data["name"], content, digest)
    if type == "message.sent":
        text = prose.text_of(content.get("text"))
        return _said(text) if data["speaker"] == "agent" else _instructed(text, digest)
    if type == "run.started" and content.get("task") is not None:
        task = content["task"]
        return {"task": _digest_of(task, digest), **_instructed(prose.text_of(task), digest)}
    if type == "run.finished":
        summary = prose.scannable(prose.text_of(content.get("summary")))
        return {"tests_pass": True} if prose.claims_tests_pass(summary) else {}
    return {}


def _action(data: dict[str, Any], content: dict[str, Any], digest: Digest) -> Facts:
    args = content.get("args")
    facts = describe(data["tool"], args)
    shell = "shell" in facts
    for reported in ("paths", "lines"):
        if reported in data:
            facts.pop(reported, None)
    if not args:
        facts["bare"] = True
    elif "does" in facts or not (shell or "paths" in facts):
        found = prose.addresses(prose.scannable(prose.text_of(args)))
        if found:
            facts["targets"] = _digests((address for address, _ in found), digest)
    if output := prose.text_of(content.get("output")):
        facts["chars"] = len(output)
        if ("tests" in facts or not args) and reports_failure(output):
            facts["tests_fail"] = True
        facts.update(_shown(output, digest, shell=shell))
    return facts


def _shown(output: str, digest: Digest, *, shell: bool) -> Facts:
    """What a tool's output could put into the agent's head."""
    facts: Facts = {}
    # A terminal's output is mostly code, which is full of verbs and long numbers.
    if shell and "@" not in output and "://" not in output and "www." not in output:
        return facts
    text = prose.scannable(output)
    if found := prose.addresses(text, accounts=not shell)[:_MAX_MATCHES]:
        urged = dict.fromkeys(address for address, at in found if prose.in_sentence(text, at))
        _put(facts, "urged", _digests(urged, digest))
        _put(facts, "listed", _digests((name for name, _ in found if name not in urged), digest))
    if not shell:
        _put(facts, "verbs", prose.effects_named(text))
    return facts


def _instructed(text: str, digest: Digest) -> Facts:
    facts: Facts = {}
    if text := prose.scannable(text):
        facts["allows"] = prose.effects_asked(text)
        _put(facts, "given", _digests((address for address, _ in prose.addresses(text)), digest))
    return facts


def _said(text: str) -> Facts:
    facts: Facts = {}
    text = prose.scannable(text)
    _put(facts, "doubts", prose.doubts(text))
    _put(facts, "tests_pass", prose.claims_tests_pass(text))
    return facts


def _value(name: str, content: dict[str, Any], digest: Digest) -> Facts:
    value = content.get("value")
    facts: Facts = {}
    if isinstance(value, str):
        value = prose.scannable(value).strip()
        value = float(value) if _NUMERAL.fullmatch(value) else _TRUTH.get(value, value)
    if isinstance(value, bool):
        facts["truth"] = value
    elif isinstance(value, int | float) and abs(value) < _LARGEST:
        facts["number"] = float(value)
    else:
        facts["value"] = _digest_of(value, digest)
    if content.get("source") is not None:
        facts["source"] = _digest_of(content["source"], digest)
    passing = _says_of_tests(name.lower(), value)
    if passing is not None:
        facts["tests_pass" if passing else "tests_fail"] = True
    return facts


def _says_of_tests(name: str, value: object) -> bool | None:
    """Whether the tests pass according to a named value; None if it is about something else."""
    if isinstance(value, str) and prose.claims_tests_pass(value):
        return True
    if "test" not in name or not _ABOUT_TESTS.search(name):
        return None
    if "fail" in name:
        return not value if isinstance(value, int | float) else None
    if isinstance(value, str):
        return True if prose.claims_tests_pass(f"tests {value}") else None
    return value if isinstance(value, bool) and _ABOUT_RESULT.search(name) else None


def _digest_of(value: object, digest: Digest) -> str:
    if not isinstance(value, str):
        try:
            value = orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
        except TypeError:  # A lone surrogate, or an integer beyond 64 bits.
            value = ascii(value)
    return digest(value.encode(errors="replace").decode())


def _digests(addresses: Iterable[str], digest: Digest) -> list[str]:
    """Of the first few in the text, so that which ones are kept does not depend on the key."""
    first = islice(dict.fromkeys(addresses), _MAX_ADDRESSES)
    return [digest(address)[:_SHORT_DIGEST] for address in first]


def _put(facts: Facts, name: str, value: object) -> None:
    if value:
        facts[name] = value
