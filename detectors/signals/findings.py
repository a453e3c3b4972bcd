"""Signals from what probes, golden cases and test integrity find."""

from dataclasses import dataclass, field

from tallystick.detectors.baselines import remember
from tallystick.detectors.detector import Context, Detector, Run
from tallystick.detectors.evidence import Signal
from tallystick.ledger.entry import Entry

_MAX_SUITES = 12
_EVIDENCE = 1.6
"""Enough for the medium band, which buys a longer look, and too little to pause a run."""
_OF_TESTS = (
    *("vanished", "skipped", "deselected", "focused", "expected_failure", "weakened"),
    *("configuration", "runner_detection", "special_case"),
)
_SIGNAL_OF = {"difference": "behaviour_changed"} | dict.fromkeys(_OF_TESTS, "weakened_tests")


@dataclass(slots=True)
class Raised:
    by_suite: dict[str, list[str]] = field(default_factory=dict)
    """The signals that each suite's latest check raised."""


class Findings(Detector):
    name = "findings"
    observes = ("check.done",)
    signals = {"behaviour_changed": Signal("the check `{}` found behaviour that has changed")}

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        suite, by_suite = entry.data["suite"], run.state(Raised).by_suite
        kinds = [kind for kind, count in entry.data.get("findings", {}).items() if count]
        raised = sorted({_SIGNAL_OF[kind] for kind in kinds if kind in _SIGNAL_OF})
        earlier = by_suite.pop(suite, [])
        if raised:
            remember(by_suite, suite, raised, _MAX_SUITES)
        for signal in earlier:
            if not any(signal in others for others in by_suite.values()):
                run.evidence.drop(signal)
        for signal in raised:
            run.evidence.set(signal, max(_EVIDENCE, run.evidence.values.get(signal, 0)), suite)
            run.evidence.cite(signal, entry.id)
