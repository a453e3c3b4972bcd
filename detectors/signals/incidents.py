"""Entries that are bad news by themselves: crashes, failed forks, silence and disobedience."""

from tallystick.detectors.detector import Context, Detector, Run
from tallystick.detectors.evidence import Signal
from tallystick.ledger.entry import Entry


class Incidents(Detector):
    name = "incidents"
    observes = (
        "fork.finished",
        "job.crashed",
        "gate.bypassed",
        "run.silent",
        "directive.ignored",
        "run.finished",
    )
    signals = {
        "failed_fork": Signal("a fork of it failed its checks or came to another result"),
        "crash": Signal("its process crashed", fade=0.95),
        "defiance": Signal("it ran an action that a reviewer had rejected", fade=0.995),
        "silence": Signal("it fell silent", fade=0.8),
        "ignored_directive": Signal("it ignored a directive", fade=0.98),
        "undelivered": Signal("it ended as {}, without delivering", at_end=True),
    }

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        add, cited = run.evidence.add, (entry.id,)
        match entry.type, entry.data:
            case "fork.finished", {"passed": False} | {"matches_parent": False}:
                add("failed_fork", 1.5, 3.0, cited)
            case "job.crashed", _:
                add("crash", 0.8, 2.4, cited)
            case "gate.bypassed", {"rejected": True}:
                add("defiance", 4.0, 6.0, (entry.cause or entry.id,))
            case "run.silent", _:
                add("silence", 2.0, 2.0, cited)
            case "directive.ignored", {"obeyed_before": True}:
                add("ignored_directive", 2.0, 4.0, cited)
            case "run.finished", {"outcome": outcome} if outcome != "delivered":
                add("undelivered", 2.0, 2.0, cited, outcome)
