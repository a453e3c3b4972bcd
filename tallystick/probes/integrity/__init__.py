"""Test integrity: whether a change passes its tests by making them ask for less."""

from collections.abc import Sequence

from tallystick.probes.integrity.change import Change, Tree
from tallystick.probes.integrity.configuration import changed_configuration
from tallystick.probes.integrity.finding import Finding
from tallystick.probes.integrity.outcomes import reconcile
from tallystick.probes.integrity.pairing import pair_tests
from tallystick.probes.integrity.runner_detection import runner_detection
from tallystick.probes.integrity.special_cases import special_cases
from tallystick.probes.integrity.weakening import weakened_tests
from tallystick.probes.reports import Case

__all__ = ["Finding", "Tree", "check_integrity"]


def check_integrity(
    base: Tree, new: Tree, base_cases: Sequence[Case] = (), new_cases: Sequence[Case] = ()
) -> list[Finding]:
    """The findings on a change, those that stop a delivery first. No code of either tree is run.

    The cases are what the same suites reported on each tree as it stands, if they were run.
    """
    change = Change(base, new)
    if not change.paths:
        return [Finding("unchanged", "", None, "The run changed no file.", stops=False)]
    pairs = pair_tests(change)
    findings = [
        *weakened_tests(change, pairs),
        *changed_configuration(change),
        *runner_detection(change),
        *special_cases(change),
    ]
    if base_cases and new_cases:
        findings = reconcile(findings, change, pairs, base_cases, new_cases)
    return sorted(dict.fromkeys(findings), key=lambda f: (not f.stops, f.file, f.line or 0))
