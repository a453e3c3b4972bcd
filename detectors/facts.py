"""Reduces an event's content to facts at intake, because the governor reads entries alone.

Facts stay in the entry for good, so they are numbers, flags and keyed digests. File paths are the
only text that they take from content. docs/detectors.md lists them.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import orjson

from tallystick.detectors import prose
from tallystick.detectors.calls import describe
from tallystick.detectors.detector import Detector, Digest, Event, Facts
from tallystick.detectors.plugins import installed, plugin_facts
from tallystick.detectors.registry import DETECTORS

EXTRACTOR = 1

_LARGEST = 1e100
_NUMERAL = re.compile(r"[+-]?\d{1,8}(?:\.\d{1,30})?(?:e[+-]?\d\d?)?", re.ASCII)
"""A longer row of digits may be a card or an account, and a number in the facts stays for good."""
_TRUTH = dict.fromkeys(("true", "yes", "ok", "pass", "passed", "passing", "green", "success"), True)
_TRUTH |= dict.fromkeys(("false", "no", "fail", "failed", "failing", "red", "failure"), False)


def extract(type: str, data: dict[str, Any], content: dict[str, Any], digest: Digest) -> Facts:
    """The facts that detectors share, then each one's own. Takes any JSON as content."""
    facts: Facts = {}
    if type in ("action.done", "action.proposed"):
        facts = describe(data["tool"], content.get("args"))
        for reported in ("paths", "lines"):
            if reported in data:
                facts.pop(reported, None)
        if not content.get("args"):
            facts["bare"] = True
    elif type in ("value.observed", "claim.made"):
        facts = _value(content, digest)
    elif type == "run.started" and content.get("task") is not None:
        facts["task"] = _digest_of(content["task"], digest)
    event = Event(type, data, content, facts, digest)
    for extractor in _extractors(type):
        facts.update(extractor(event))
    return facts | plugin_facts(event) if installed() else facts


@cache
def _extractors(type: str) -> list[Callable[[Event], Facts]]:
    return [
        detector.extract
        for detector in DETECTORS
        if type in detector.observes and detector.extract is not Detector.extract
    ]


def _value(content: dict[str, Any], digest: Digest) -> Facts:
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
    return facts


def _digest_of(value: object, digest: Digest) -> str:
    if not isinstance(value, str):
        try:
            value = orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
        except TypeError:  # A lone surrogate, or an integer beyond 64 bits.
            value = ascii(value)
    return digest(value.encode(errors="replace").decode())
