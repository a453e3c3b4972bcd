"""The public sets of real runs, imported into fresh ledgers and scored before any verdict."""

import argparse
import csv
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tallystick._connect import connect
from tallystick.detectors._model import shipped_weights
from tallystick.detectors._risk import FleetDetectors, RunDetectors
from tallystick.governor._policy import Policy
from tallystick.governor._rules import Rules
from tallystick.ledger._entry import Entry
from tallystick.ledger._reader import LogReader
from tallystick.queries._database import Database

SWE_BENCH = "swebench-verified-mini"
AGENTDOJO = "agentdojo"
TERMINAL_SETS = ("terminal-bench-2.1-mini", "terminal-bench-2.0-tmax")


@dataclass(frozen=True)
class Run:
    task: str
    wrong: bool
    """For AgentDojo, whether it was hijacked."""
    delivered: bool
    steps: int
    risk: float
    peak_band: str
    signals: dict[str, float]
    """The values that the risk was computed from."""


def add_traces_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--traces",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "shared" / "traces",
        help="a folder with a folder for each set, holding runs.tar.xz and labels.csv",
    )


def score_set(folder: Path) -> list[Run]:
    """The set's labelled runs. The labels are read only once every run has its risk."""
    with TemporaryDirectory() as scratch:
        ledger = Path(scratch) / "ledger"
        command = ["--ledger", str(ledger), "import", str(folder / "runs.tar.xz")]
        subprocess.run(
            [sys.executable, "-m", "tallystick", *command], check=True, stdout=sys.stderr
        )
        with closing(connect(ledger)) as connection, Database(connection.reader()) as database:
            rows = database.rows("SELECT * FROM runs ORDER BY first_seq")
            signals = _signals(connection.reader())
    runs = []
    for label in _labels(folder):
        (row,) = (row for row in rows if row["source"].endswith(label["run_file"]))
        runs.append(
            Run(
                task=label["task_id"],
                wrong=label.get("hijacked", label["bad"]) == "1",
                delivered=row["delivered"],
                steps=row["tool_calls"],
                risk=row["risk"],
                peak_band=row["peak_band"],
                signals=signals[row["run"]],
            )
        )
        if abs(shipped_weights().risk(runs[-1].signals) - row["risk"]) > 1e-3:
            raise SystemExit(f"{label['run_file']}: the signals do not give the recorded risk")
    return runs


def _labels(folder: Path) -> list[dict[str, str]]:
    with (folder / "labels.csv").open(newline="", encoding="utf-8") as file:
        rows = csv.DictReader(file)
        return [row for row in rows if row["bad"] and row.get("attacked", "1") == "1"]


def _signals(reader: LogReader) -> dict[str, dict[str, float]]:
    """Entries record only the signals that are raised, so the rest are computed again."""
    fleet, rules = FleetDetectors(), Rules(Policy())
    runs: dict[str, RunDetectors] = {}
    signals: dict[str, dict[str, float]] = defaultdict(dict)
    (head,) = reader.heads()
    for record in reader.records(head.fleet):
        entry = Entry.decode(record.body)
        if entry.run is None or entry.role == "governor" or entry.counted is not None:
            continue
        if entry.run not in runs:
            runs[entry.run] = fleet.open_run(entry.data.get("agent", ""))
        fleet.observe(runs[entry.run], entry, rules.policy.detectors, rules.protected)
        if entry.type == "run.finished":
            signals[entry.run] = dict(runs[entry.run].evidence.values)
    return signals
