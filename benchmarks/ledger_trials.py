"""How often the 95% interval of `silent_errors` holds the truth.

Simulated fleets: the real governor scores and draws the runs. Each repeat then picks anew which
runs are wrong, sends verdicts and canaries, and reads the view. Auditors catch 80% of errors, 50
canaries measure that, and a tenth of the audits stay pending.

Real runs: the SWE-bench set is imported once at an audit rate of 20%. Each repeat draws again from
the recorded probabilities, as the governor would with another ledger's secret.
"""

import argparse
import csv
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tallystick.cli.main import main as tallystick
from tallystick.governor.policy.settings import Policy
from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import Head, Record
from tallystick.ledger.tree import leaf_hash
from tallystick.queries.database import Database
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.memory import MemoryFleet

LEAST_COVERAGE = 0.93
MOST_WIDTH = 0.7
SENSITIVITY = 0.8
CANARIES = 50
PENDING = 0.1
FLEET = "default"
REAL_RUNS = Path(__file__).resolve().parents[2] / "shared/traces/swebench-verified-mini"

_HISTORY = Sender("study", mode="imported")


class World(NamedTuple):
    prevalence: float
    hidden: bool = False
    """All the errors are among the half of the runs with the least risk."""


WORLDS = [*map(World, (0.3, 0.05, 0.01, 0.003, 0.001)), World(0.01, hidden=True)]


class Trial(NamedTuple):
    truth: int
    estimate: float
    low: int
    high: int


@dataclass
class ListLog:
    """As much of a `LogReader` as queries need. Its tail can be replaced, as by a restore."""

    cache: Path
    bodies: list[bytes]
    ledger_id: str = "study"

    def heads(self) -> list[Head]:
        return [Head(FLEET, len(self.bodies), b"")]

    def records(self, fleet: str, start: int, stop: int) -> Iterator[Record]:
        for seq, body in enumerate(self.bodies[start:stop], start):
            yield Record(seq, leaf_hash(body), body, None)


def _encoded(entries: Sequence[Entry], start: int, repeat: int) -> list[bytes]:
    return [
        replace(entry, seq=seq, recorded_at=repeat).encode()
        for seq, entry in enumerate(entries, start)
    ]


def _read_view(log: Any, truth: int) -> Trial:
    with Database(log) as database:
        [row] = database.rows("SELECT estimate, low, high FROM silent_errors")
    return Trial(truth, **row)


def _verdict(run: str, wrong: bool) -> Entry:
    data = {"wrong": wrong}
    return Entry(FLEET, 0, run, "verdict.given", 0, "study", "reviewer", "live", run, data=data)


def _govern(runs: int, rate: float, seed: int) -> tuple[list[Entry], list[Entry]]:
    """A fleet's log, and its draws from the least risk to the most."""
    rng = random.Random(seed)
    fleet = MemoryFleet(Policy.model_validate({"audit": {"rate": rate}}), seed=seed)
    entries = []
    for number in range(runs):
        failing = rng.betavariate(1, 4)
        steps = [
            {"type": "action.done", "tool": f"tool-{step}", "ok": rng.random() > failing}
            for step in range(rng.randrange(1, 6))
        ]
        for event in [*steps, {"type": "run.finished", "outcome": "delivered"}]:
            envelope = {"id": f"e{len(entries)}", "run": f"run-{number}"}
            entries += fleet.send(event | envelope, sender=_HISTORY)
    draws = [entry for entry in entries if entry.type == "audit.drawn"]
    return entries, sorted(draws, key=lambda draw: draw.data["risk"])


def _audit(draws: list[Entry], world: World, rng: random.Random) -> tuple[int, list[Entry]]:
    """The number of wrong runs, and what the auditors send."""
    truth, sent = 0, []
    for place, draw in enumerate(draws):
        rank = (place + 0.5) / len(draws)
        relative_chance = 2 * (rank < 0.5) if world.hidden else 3 * rank**2
        wrong = rng.random() < world.prevalence * relative_chance
        truth += wrong
        if draw.data["drawn"] and rng.random() >= PENDING:
            sent.append(_verdict(str(draw.run), wrong and rng.random() < SENSITIVITY))
    for number in range(CANARIES):
        verdict = _verdict(f"canary-{number}", rng.random() < SENSITIVITY)
        sent += [replace(verdict, type="canary.planted", data={}), verdict]
    return truth, sent


def simulated_trials(
    worlds: Sequence[World], *, runs: int, rate: float, fleets: int, repeats: int
) -> dict[World, list[Trial]]:
    trials: dict[World, list[Trial]] = {world: [] for world in worlds}
    for seed in range(fleets):
        rng = random.Random(seed)
        entries, draws = _govern(runs, rate, seed)
        history = _encoded(entries, 0, 0)
        with tempfile.TemporaryDirectory() as cache:
            Database(ListLog(Path(cache), history)).close()  # type: ignore[arg-type]
            for repeat, world in enumerate([*worlds] * (repeats // fleets), 1):
                truth, sent = _audit(draws, world, rng)
                log = ListLog(Path(cache), history + _encoded(sent, len(history), repeat))
                trials[world].append(_read_view(log, truth))
    return trials


def _import_real_runs(folder: Path) -> tuple[list[Entry], dict[str, bool]]:
    """Each run's end and draw, and whether the run is wrong."""
    policy = folder / "policy.toml"
    policy.write_text("[audit]\nrate = 0.2\n")
    words = ["import", str(REAL_RUNS / "runs.tar.xz"), "--policy", str(policy), "--fleet", FLEET]
    with redirect_stdout(sys.stderr):
        if tallystick([*words, "--ledger", str(folder / "ledger")]):
            raise SystemExit("the real runs did not import")
    with closing(FolderLedger(folder / "ledger", create=False)) as ledger:
        entries = [Entry.decode(record.body) for record in ledger.reader().records(FLEET)]
    with (REAL_RUNS / "labels.csv").open(newline="") as file:
        labels = {Path(row["run_file"]).name: row["bad"] == "1" for row in csv.DictReader(file)}
    wrong = {
        str(entry.run): labels[Path(entry.data["source"]).name]
        for entry in entries
        if entry.type == "run.started"
    }
    return [entry for entry in entries if entry.type in ("run.finished", "audit.drawn")], wrong


def real_trials(repeats: int) -> list[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        ends, wrong = _import_real_runs(Path(folder))
        trials = []
        for repeat in range(repeats):
            keys, verdicts = MemoryFleet(seed=repeat).keys, []
            for draw in (entry for entry in ends if entry.type == "audit.drawn"):
                run = str(draw.run)
                draw.data["drawn"] = keys.draw(FLEET, run, "audit", 0) < draw.data["probability"]
                verdicts += [_verdict(run, wrong[run])] if draw.data["drawn"] else []
            log = ListLog(Path(folder, "cache"), _encoded(ends + verdicts, 0, repeat))
            trials.append(_read_view(log, sum(wrong.values())))
    return trials


def coverage(trials: list[Trial]) -> float:
    return statistics.fmean(trial.low <= trial.truth <= trial.high for trial in trials)


def width(trials: list[Trial]) -> float:
    return statistics.median((trial.high - trial.low) / max(trial.truth, 1) for trial in trials)


def bias(trials: list[Trial]) -> float:
    return sum(trial.estimate for trial in trials) / sum(trial.truth for trial in trials)


def _print_row(name: str, trials: list[Trial]) -> list[Trial]:
    figures = f"{coverage(trials):10.1%}{width(trials):15.2f}{bias(trials):18.2f}"
    print(f"{name:34}{len(trials):7}{figures}", flush=True)
    return trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100, help="for each row")
    repeats = parser.parse_args().repeats
    print(f"{'':34}repeats  coverage  width / truth  estimate / truth")
    rows = (
        [_print_row("real SWE-bench runs", real_trials(2 * repeats))] if REAL_RUNS.exists() else []
    )
    simulated = simulated_trials(WORLDS, runs=20_000, rate=0.1, fleets=2, repeats=repeats)
    for world, trials in simulated.items():
        hidden = ", hidden" if world.hidden else ""
        rows.append(_print_row(f"simulated, {world.prevalence:.1%} wrong{hidden}", trials))
    worst = min(map(coverage, rows))
    print(f"worst coverage: {worst:.1%} (target: at least {LEAST_COVERAGE:.0%})")
    print(f"width at 5%: {width(simulated[World(0.05)]):.2f} (target: at most {MOST_WIDTH})")


if __name__ == "__main__":
    main()
