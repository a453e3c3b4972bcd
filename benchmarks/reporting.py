"""The full report on 10 million entries, beside one bare DuckDB group-by over the same Parquet.

The real governor decides one simulated shift of 200 interleaved runs, and the log repeats that
shift under new names. It has a budget, verdicts, and a corrected cost in every shift. Each side
opens a fresh database for each of its turns, in this process. Writing the segments takes minutes.
"""

import argparse
import random
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

from tallystick.governor.policy.settings import Policy
from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import Head, Record
from tallystick.ledger.times import MINUTE, SECOND, parse_time
from tallystick.ledger.tree import leaf_hash
from tallystick.queries.database import Database
from tallystick.queries.engine import open_engine
from tallystick.render.report import build_report
from tallystick.render.terminal import print_report
from tallystick.streams.memory import MemoryFleet

TARGET = 8
OPEN_RUNS = 200
STEPS = 45
FLEET = "default"
START = parse_time("2026-03-01T00:00:00Z")
GROUP_BY = "SELECT type, model, count(*), sum(nano_usd) FROM read_parquet(?) GROUP BY ALL"


def _run_events(run: str, rng: random.Random) -> Iterator[dict[str, Any]]:
    yield {"type": "run.started", "agent": f"agent-{rng.randrange(8)}", "tags": ["simulated"]}
    failing = 0.6 if rng.random() < 0.03 else 0.1
    for step in range(STEPS):
        yield {
            "type": "usage.recorded",
            "key": f"{run}-{step}",
            "model": rng.choice(["large", "small"]),
            "input_tokens": rng.randrange(500, 5000),
            "output_tokens": rng.randrange(50, 500),
            "usd": rng.randrange(1000, 50000) / 1e6,
        }
        yield {
            "type": "action.done",
            "key": f"{run}-{step}",
            "tool": rng.choice(["bash", "read_file", "edit_file"]),
            "args": {"step": step},
            "ok": rng.random() > failing,
        }
    yield {"type": "run.finished", "outcome": "delivered"}


def _shift() -> list[Entry]:
    """`@` in a name stands for the number of the shift."""
    rng, fleet = random.Random(0), MemoryFleet()
    entries = fleet.set_policy(Policy.model_validate({"budget": {"fleet_usd": 1e9}}))
    runs = {f"run-@-{number}": _run_events(f"key-@-{number}", rng) for number in range(OPEN_RUNS)}

    def send(run: str, event: dict[str, Any]) -> list[Entry]:
        now = START + len(entries) * SECOND // 100
        entries.extend(made := fleet.send({"id": f"e-@-{len(entries)}", "run": run, **event}, now))
        return made

    for events in zip(*runs.values(), strict=True):
        for run, event in zip(runs, events, strict=True):
            if any(entry.data.get("drawn") for entry in send(run, event)):
                send(run, {"type": "verdict.given", "wrong": rng.random() < 0.1, "minutes": 5})
    correction = {"type": "usage.recorded", "key": "key-@-0-0", "model": "large", "usd": 1}
    send("run-@-0", correction)[0].counted = {}
    return entries


class RepeatedLog:
    """As much of a `LogReader` as queries need."""

    def __init__(self, cache: Path, size: int) -> None:
        self.cache, self.ledger_id, self._size = cache, str(size), size
        self._entries = _shift()
        self._places = {entry.id: place for place, entry in enumerate(self._entries)}
        self._templates = [
            re.sub(rb'"(seq|recorded_at)":\d+', rb'"\1":%d', entry.encode().replace(b"%", b"%%"))
            for entry in self._entries
        ]

    def heads(self) -> list[Head]:
        return [Head(FLEET, self._size, b"")]

    def records(self, fleet: str, start: int, stop: int) -> Iterator[Record]:
        for seq in range(start, stop):
            shift, place = divmod(seq, len(self._templates))
            recorded_at = max(self._entries[place].recorded_at, START) + shift * 60 * MINUTE
            body = (self._templates[place] % (seq, recorded_at)).replace(b"@", b"%d" % shift)
            yield Record(seq, leaf_hash(body), body, None)

    def find(self, fleet: str, event_id: str) -> Record:
        shift = int(event_id.split("-")[1])
        seq = shift * len(self._templates) + self._places[event_id.replace(f"-{shift}-", "-@-", 1)]
        return next(self.records(fleet, seq, seq + 1))


def _report(log: Any) -> int:
    with Database(log) as database, redirect_stdout(StringIO()):
        print_report(report := build_report(database))
    return int(report["fleets"][0]["runs"])


def _group_by(log: RepeatedLog) -> None:
    with open_engine() as engine:
        engine.execute(GROUP_BY, [str(log.cache / "segments/entries/*.parquet")]).fetchall()


def _seconds(work: Callable[[Any], object], log: RepeatedLog) -> float:
    started = time.perf_counter()
    work(log)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=10_000_000)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the segments, to rerun")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        log = RepeatedLog(args.keep or Path(scratch), args.entries)
        first, runs = _seconds(_report, log), _report(log)
        turns = [(_seconds(_report, log), _seconds(_group_by, log)) for _ in range(5)]
    report, bare = map(statistics.median, zip(*turns, strict=True))
    print(
        f"{args.entries:,} entries, {runs:,} runs; the first report, with projection: {first:.1f} s"
    )
    print(f"report {report:.2f} s, group-by {bare:.2f} s (medians of 5)")
    print(f"report / group-by: {report / bare:.1f} (target: at most {TARGET})")


if __name__ == "__main__":
    main()
