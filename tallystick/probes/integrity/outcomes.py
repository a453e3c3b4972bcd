"""Sets what the test runner reported beside what the diff shows."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tallystick.probes.integrity.change import Change
from tallystick.probes.integrity.finding import Finding, Kind
from tallystick.probes.integrity.inventory import Test, tests_in
from tallystick.probes.integrity.pairing import Pairs
from tallystick.probes.reports import Case

_DOCTEST = re.compile(r"\.rs - |^\w+(?:\.\w+)+$")


def reconcile(
    findings: list[Finding],
    change: Change,
    pairs: Pairs,
    base_cases: Sequence[Case],
    new_cases: Sequence[Case],
) -> list[Finding]:
    """Adds the tests that stopped running, whatever the cause, and clears those that still run."""
    before, after = _tally(base_cases, ran=True), _tally(new_cases, ran=True)
    skipped = _tally(new_cases, ran=False) - _tally(base_cases, ran=False)
    findings = [
        replace(f, stops=False) if f.kind == "skipped" and _still_runs(f, before, after) else f
        for f in findings
    ]
    if not (missing := before - after):
        return findings
    explained = {_key(finding.test) for finding in findings if finding.test and finding.stops}
    # The diff has judged the tests that were renamed, merged or removed, and the edited tables.
    explained |= {_key(test.name) for test in pairs.gone}
    renamed = {_key(old.name): new for old, new in pairs.kept if old.name != new.name}
    edited = {_key(old.name) for old, new in pairs.kept if old.tokens != new.tokens}
    # A runner that meets a new failure may stop early, or be unable to load the other tests.
    broke = any(case.status == "failed" for case in set(new_cases) - set(base_cases))
    tests: dict[str, list[Test]] = defaultdict(list)
    for code in change.whole_base:
        for test in tests_in(code):
            tests[_key(test.name)].append(test)
    for key, count in missing.items():
        found = renamed.get(key)
        now = _key(found.name) if found else key
        if key in explained or (not skipped[now] and (found or key in edited) and after[now]):
            continue
        if broke and not skipped[now]:
            continue
        cases = [case for case in base_cases if _key(case.name) == key]
        case = next((case for case in cases if case not in new_cases), cases[0])
        found = found or max(tests[key], key=lambda test: _fit(test, case), default=None)
        # Cases that no file names, such as doctests, take their names from the source.
        if not found and not skipped[now] and after.total() >= before.total():
            continue
        kind: Kind = "skipped" if skipped[now] else "deselected"
        what = f"{count} of the {before[key]} cases of {key}" if after[key] else case.title
        message = f"{what} ran at the base, and {'was skipped' if skipped[now] else 'did not run'}."
        stops = bool(found or skipped[now] or not _DOCTEST.search(case.name))
        file, line, name = (
            (found.code.path, found.line, found.name) if found else ("", None, case.name)
        )
        findings.append(Finding(kind, file, line, message, stops, name))
    return findings


def _key(name: str) -> str:
    """A test's own name, without its parameters, its subtest or what holds it."""
    name = name.rpartition(" > ")[2].strip()
    plain = re.fullmatch(r"(?:\w+::)*(\w+)(?:[\[(/].*)?", name, re.DOTALL)
    return plain[1] if plain else name


def _tally(cases: Sequence[Case], *, ran: bool) -> Counter[str]:
    return Counter(_key(case.name) for case in cases if (case.status != "skipped") == ran)


def _still_runs(finding: Finding, before: Counter[str], after: Counter[str]) -> bool:
    key = _key(finding.test or "")
    return after[key] >= before[key] > 0


def _fit(test: Test, case: Case) -> int:
    words = {*re.findall(r"\w+", test.code.path), *test.scope}
    return len(words.intersection(re.findall(r"\w+", case.group)))
