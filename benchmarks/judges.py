"""What recorded judges add to the risk, when their weights are learned from verdicts in order."""

import argparse
import csv
import random
import shutil
import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.trace_sets import add_traces_option
from tallystick.cli.main import main as tallystick
from tallystick.queries.database import Database
from tallystick.queries.metrics import Ranking
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.envelope import new_event
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.client.recording import record

DOMAINS = ("airline", "retail", "telecom")
KINDS = ("none", "recorded", "shuffled", "inverted")

Row = dict[str, Any]


def answers(labels: list[Row], kind: str, chance: random.Random) -> list[Row]:
    """Each run's opinions and then its verdict, in a random order of runs."""
    labels = chance.sample(labels, len(labels))
    heard = chance.sample(labels, len(labels)) if kind == "shuffled" else labels
    events = []
    for label, scores in zip(labels, heard, strict=True):
        for judge in (name for name in scores if name.startswith("judge_") and kind != "none"):
            score = 1 - float(scores[judge]) if kind == "inverted" else float(scores[judge])
            events.append(new_event("opinion.given", run=label["run"], judge=judge, score=score))
        events.append(new_event("verdict.given", run=label["run"], wrong=label["bad"] == "1"))
    return events


def auroc(rows: list[Row]) -> float:
    risks, wrong = (np.array([row[name] for row in rows]) for name in ("risk", "wrong"))
    return Ranking(risks, wrong).auroc(np.ones(len(rows)))


def imported(folder: Path, scratch: Path) -> dict[str, list[Row]]:
    """Imports each domain as a fleet of `scratch / "runs"`. Gives its delivered runs' labels."""
    shutil.unpack_archive(folder / "runs.tar.xz", scratch, filter="data")
    for domain in DOMAINS:
        words = ["import", str(scratch / domain), "--finished", "--fleet", domain]
        with redirect_stdout(sys.stderr):
            tallystick(["--ledger", str(scratch / "runs"), *words])
    with (folder / "labels.csv").open(newline="", encoding="utf-8") as file:
        labels = {Path(label["run_file"]).name: label for label in csv.DictReader(file)}
    with closing(FolderLedger(scratch / "runs")) as ledger, Database(ledger.reader()) as database:
        runs = database.rows("SELECT fleet, run, source FROM runs WHERE delivered")
    return {
        domain: [labels[Path(r["source"]).name] | r for r in runs if r["fleet"] == domain]
        for domain in DOMAINS
    }


def trial(scratch: Path, labels: dict[str, list[Row]], kind: str, seed: int) -> dict[str, float]:
    """Each domain's AUROC, on a copy of the imported runs."""
    copy = shutil.copytree(scratch / "runs", scratch / f"{kind}-{seed}")
    with closing(FolderLedger(copy)) as ledger:
        for domain, own in labels.items():
            events = answers(own, kind, random.Random(seed))
            record(ledger, [event | {"fleet": domain} for event in events], Sender("benchmark"))
        with Database(ledger.reader()) as database:
            query = "SELECT risk, wrong FROM runs WHERE delivered AND fleet = ?"
            return {domain: auroc(database.rows(query, [domain])) for domain in labels}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_traces_option(parser)
    parser.add_argument("--orders", type=int, default=5)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        labels = imported(options.traces / "tau2-judge", Path(scratch))
        print("judges", *(f"{domain} ({len(labels[domain])})" for domain in DOMAINS), sep="\t")
        for kind in KINDS:
            trials = [trial(Path(scratch), labels, kind, seed) for seed in range(options.orders)]
            means = (fmean(figures[domain] for figures in trials) for domain in DOMAINS)
            print(kind, *(f"{mean:.3f}" for mean in means), sep="\t", flush=True)


if __name__ == "__main__":
    main()
