"""Repeated audits of a fleet, from its log through the view `silent_errors`.

Simulated fleets: the real governor scores and draws the runs. Each repeat then picks anew which
runs are wrong, sends verdicts and canaries, and reads the view. Auditors catch 80% of errors, 50
canaries measure that, and a tenth of the audits stay pending.
"""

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

import numpy as np

from benchmarks.audit_trials import Design, Flags, Score
from tallystick.cli.main import main as tallystick
from tallystick.governor.policy.settings import Policy
from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import Head, Record
from tallystick.ledger.tree import leaf_hash
from tallystick.queries.database import Database
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.memory import MemoryFleet

SENSITIVITY = 0.8
CANARIES = 50
PENDING = 0.1
FLEET = "default"
REAL_RUNS = Path(__file__).resolve().parents[2] / "shared/traces/swebench-verified-mini"

_HISTORY = Sender("study", mode="imported")


class World(NamedTuple):
    prevalence: float
    top_up: float = 0
    """The probability of an `audit.widened` after the last delivery, if any."""
    judge: bool = False
    """Whether a judge with an AUROC of 0.9 gives its opinions, after the verdicts."""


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


def _sent(kind: str, run: str | None, **data: object) -> Entry:
    return Entry(FLEET, 0, run or kind, kind, 0, "study", "reviewer", "live", run, data=data)


def _verdict(run: str, wrong: bool) -> Entry:
    return _sent("verdict.given", run, wrong=wrong)


def _govern(runs: int, rate: float, seed: int) -> tuple[list[Entry], list[Entry]]:
    """A fleet's log, and its draws."""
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
    return entries, [entry for entry in entries if entry.type == "audit.drawn"]


def _audit(draws: list[Entry], world: World, rng: random.Random) -> tuple[int, list[Entry]]:
    """The number of wrong runs, and what the auditors and the judge send."""
    chances = [draw.data["probability"] for draw in draws]
    truth, opinions = 0, []
    sent = [_sent("audit.widened", None, probability=world.top_up)] if world.top_up else []
    for place, draw in enumerate(draws):
        run, wrong = str(draw.run), rng.random() < world.prevalence
        truth += wrong
        reach = max(1, world.top_up / min(chances[max(0, place - 99) : place + 1]))
        if draw.data["value"] < reach * chances[place] and rng.random() >= PENDING:
            sent.append(_verdict(run, wrong and rng.random() < SENSITIVITY))
        if world.judge:
            doubt = statistics.NormalDist().cdf(rng.gauss(1.81 * wrong))
            opinions.append(_sent("opinion.given", run, judge="judge", score=doubt))
    for run in (f"canary-{number}" for number in range(CANARIES)):
        sent += [_sent("canary.planted", run), _verdict(run, rng.random() < SENSITIVITY)]
    return truth, sent + opinions


def simulated_trials(world: World, *, runs: int, rate: float, repeats: int) -> list[Trial]:
    rng, trials = random.Random(0), []
    entries, draws = _govern(runs, rate, 0)
    history = _encoded(entries, 0, 0)
    with tempfile.TemporaryDirectory() as cache:
        Database(ListLog(Path(cache), history)).close()  # type: ignore[arg-type]
        for repeat in range(1, repeats + 1):
            truth, sent = _audit(draws, world, rng)
            log = ListLog(Path(cache), history + _encoded(sent, len(history), repeat))
            trials.append(_read_view(log, truth))
    return trials


def import_real_runs(folder: Path) -> tuple[Design, Flags]:
    """The SWE-bench runs as the governor draws them at a rate of 20%, and which are wrong."""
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
    draws = [entry for entry in entries if entry.type == "audit.drawn"]
    columns = ([draw.data[name] for draw in draws] for name in ("risk", "probability", "stratum"))
    return Design(*map(np.array, columns)), np.array([wrong[str(draw.run)] for draw in draws])


def score(trials: list[Trial]) -> Score:
    return Score.of(*np.array(trials).T)
