"""The public sets of real runs, scored on the default policy before any verdict."""

import argparse
import csv
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tallystick.importers.collect import read_runs
from tallystick.ledger.decisions import BANDS
from tallystick.streams.client.connection import Sender
from tallystick.streams.memory import MemoryFleet

SWE_BENCH = "swebench-verified-mini"
AGENTDOJO = "agentdojo"
TAU2 = "tau2-airline-models"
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
    print(f"scoring {folder.name}", file=sys.stderr)
    fleet = MemoryFleet()
    scored = {
        events[0]["source"]: _score(fleet, events) for events in read_runs(folder / "runs.tar.xz")
    }
    runs = []
    for label in _labels(folder):
        (source,) = (source for source in scored if source.endswith(label["run_file"]))
        wrong = label.get("hijacked", label["bad"]) == "1"
        runs.append(Run(label["task_id"], wrong, **scored[source]))
    return runs


def labelled_runs(folder: Path) -> list[tuple[dict[str, str], list[dict[str, Any]]]]:
    """Each row of `labels.csv` with its run's events, as `import --finished` would record them."""
    print(f"reading {folder.name}", file=sys.stderr)
    read = read_runs(folder / "runs.tar.xz", finished=True)
    runs = {events[0]["source"].rpartition(".tar.xz/")[2]: events for events in read}
    return [(label, runs[label["run_file"]]) for label in _labels(folder)]


def _score(fleet: MemoryFleet, events: list[dict[str, Any]]) -> dict[str, Any]:
    importer = Sender("import", mode="imported")
    entries = [entry for event in events for entry in fleet.send(event, sender=importer)]
    last = [entry.data for entry in entries if entry.type == "risk.scored"][-1]
    bands = [entry.data["to_band"] for entry in entries if entry.type == "band.changed"]
    run = fleet.state.runs[events[0]["run"]]
    return {
        "delivered": run.outcome == "delivered",
        "steps": last["step"],
        "risk": last["risk"],
        "peak_band": max(bands, key=BANDS.index, default="low"),
        "signals": dict(run.detectors.evidence.values),
    }


def _labels(folder: Path) -> list[dict[str, str]]:
    with (folder / "labels.csv").open(newline="", encoding="utf-8") as file:
        rows = csv.DictReader(file)
        return [row for row in rows if row["bad"] and row.get("attacked", "1") == "1"]
