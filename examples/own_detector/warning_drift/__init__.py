"""A detector of one's own: it notices when a run's tools start to print more warnings."""

from river.drift import PageHinkley

from tallystick.detectors import Detector, Signal


class Counts:
    """What the detector keeps of one run."""

    def __init__(self):
        self.test = PageHinkley(min_instances=10, delta=0.5, threshold=15, mode="up")


class WarningDrift(Detector):
    observes = ("action.done",)
    signals = {"rising": Signal("its tools print more warnings: {:.0f} in one call", fade=0.98)}

    @staticmethod
    def extract(event):
        return {"count": str(event.content.get("output", "")).lower().count("warning")}

    def observe(self, run, entry, context):
        count = entry.facts.get("warnings.count", 0)
        test = run.state(Counts).test
        test.update(min(count, 5))
        if test.drift_detected:
            run.evidence.add("rising", 2.0, 3.0, (entry.id,), count)
