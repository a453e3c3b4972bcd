"""A lasting rise in a run's output tokens per call. Input grows in any healthy run."""

import math

from tallystick.detectors.baselines import Drift
from tallystick.detectors.detector import Context, Detector, Learned, Run
from tallystick.detectors.evidence import Signal
from tallystick.ledger.entry import Entry


class Tokens(Drift):
    """The logarithm of each call's output tokens."""


class TokenDrift(Detector):
    name = "token_drift"
    observes = ("usage.recorded", "run.finished")
    signals = {
        name: Signal("its tokens per call have drifted up to {:.1f} times their earlier level")
    }

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        if entry.type == "run.finished":
            run.forget(Tokens)
        elif _is_one_call(entry):
            run.state(Tokens).update(math.log(entry.data["output_tokens"]))
            self._report(run, entry.id)

    def learn(self, run: Run, entry: Entry) -> Learned | None:
        return (
            {"rose_at": entry.id} if _is_one_call(entry) and run.state(Tokens).has_risen() else None
        )

    def recall(self, run: Run, learned: Learned) -> None:
        run.state(Tokens).raise_alarm()
        self._report(run, learned["rose_at"])

    def _report(self, run: Run, event: str) -> None:
        if (drift := run.state(Tokens)).raised:
            run.evidence.add(
                self.name, 2.2, 2.2, (event,), math.exp(drift.recent.mean - drift.before)
            )
        else:
            run.evidence.drop(self.name)


def _is_one_call(entry: Entry) -> bool:
    data = entry.data
    work = data.get("purpose", "work") == "work"
    return work and data.get("calls", 1) == 1 and bool(data.get("output_tokens"))
