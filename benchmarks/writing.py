"""Appending, verifying and gating on a folder ledger, beside the peers.

Our side always has durability, hashing and the default detectors on. Both sides are measured in
turn, several times over; each line gives the medians, and the median and range of the ratios.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.timing import Rate, Stopwatch
from benchmarks.workload import RUNS, events
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.operations.verification import verify_log
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / ".venv" / "peers" / "bin" / "python"
SENDER = Sender("bench")
SINGLES, BATCHED, PIPED, GATES = 3_000, 30_000, 100_000, 300


def peer(name, folder, *sizes):
    folder.mkdir(exist_ok=True)
    command = [
        PEERS,
        "-W",
        "ignore",
        "-m",
        "benchmarks.peers.measure",
        name,
        folder,
        *map(str, sizes),
    ]
    found = json.loads(subprocess.check_output(command, cwd=ROOT))
    return Rate(*found) if isinstance(found, list) else found


def appends(folder, count, batch):
    lines = [json.dumps(sent).encode() for sent in events(RUNS + count)]
    with closing(FolderLedger(folder, create=True)) as ledger:
        ledger.submit(lines[:RUNS], SENDER)
        watch = Stopwatch()
        for at in range(RUNS, len(lines), batch):
            receipts = ledger.submit(lines[at : at + batch], SENDER)
            if any(receipt.status != "recorded" for receipt in receipts):
                raise SystemExit(f"not recorded: {receipts}")
        return watch.rate(count)


def command_appends(folder, count):
    """A new ledger, and the whole process: its start, its workers and its end."""
    folder.mkdir()
    source, ledger = folder / "events.jsonl", folder / "ledger"
    source.write_text("".join(json.dumps(sent) + "\n" for sent in events(count)))
    command = [sys.executable, "-m", "tallystick", "append", "--ledger", ledger]
    with source.open() as lines:
        watch = Stopwatch()
        subprocess.run(command, stdin=lines, capture_output=True, check=True)
        rate = watch.rate(count)
    with closing(SqliteLog(ledger)) as log:
        if (stored := log.select("SELECT count(id) FROM entries")[0][0]) != count:
            raise SystemExit(f"{stored} of {count} events were recorded")
    return rate


def verifies(folder):
    """Entries a second, and events a second: the decisions are entries too."""
    with closing(SqliteLog(folder)) as log:
        watch = Stopwatch()
        [fleet], problems = verify_log(log)
        rates = watch.rate(fleet.entries), watch.rate(RUNS + BATCHED)
    if problems or fleet.problems:
        raise SystemExit(f"the log does not verify: {problems + fleet.problems}")
    return rates


def gate_milliseconds(folder):
    """The median of one durable answer, and of a whole approval: ask, approve, allow."""
    answers, approvals = [], []
    with closing(FolderLedger(folder, create=True)) as ledger:
        ledger.submit(list(events(RUNS)), SENDER)
        for n in range(GATES):
            head = {"fleet": "bench", "run": f"run-{n % RUNS}", "action": f"refund-{n}"}
            proposal = head | {"type": "action.proposed", "tool": "refund", "args": {"order": n}}
            review = head | {"type": "review.decided", "decision": "approve", "reviewer": "bench"}
            start = time.perf_counter()
            ledger.submit([proposal | {"id": f"ask-{n}"}], SENDER)
            answers.append(time.perf_counter() - start)
            ledger.submit([review | {"id": f"review-{n}"}], SENDER)
            [receipt] = ledger.submit([proposal | {"id": f"go-{n}"}], SENDER)
            approvals.append(time.perf_counter() - start)
            if receipt.decisions[-1]["decision"] != "allow":
                raise SystemExit(f"not allowed: {receipt}")
    return statistics.median(answers) * 1000, statistics.median(approvals) * 1000


def one_round(folder, piped):
    """For each comparison: ours, theirs, the unit and the target."""
    single = appends(folder / "single", SINGLES, 1)
    their_single = peer("eventsourcing_appends", folder / "es-single", SINGLES, 1)
    their_batched = peer("eventsourcing_appends", folder / "es-batched", BATCHED, 100)
    whole = command_appends(folder / "command", piped)
    their_whole = peer("eventsourcing_appends", folder / "es-whole", piped, 100)
    batched = appends(folder / "batched", BATCHED, 100)
    toolkit = peer("toolkit_appends", folder / "toolkit", BATCHED)
    entries, by_event = verifies(folder / "batched")
    their_verified = peer("toolkit_verifies", folder / "toolkit", BATCHED)
    answer, approval = gate_milliseconds(folder / "gate")
    langgraph = peer("langgraph_milliseconds", folder / "langgraph", GATES)
    return {
        f"{piped:,} through `append`, beside eventsourcing": (whole, their_whole, "/s", 1.0),
        "appends one at a time, beside eventsourcing": (single, their_single, "/s", 0.9),
        "appends in batches of 100, beside eventsourcing": (batched, their_batched, "/s", 0.8),
        "appends in batches of 100, beside the toolkit": (batched, toolkit, "/s", 2),
        "entries verified, beside the toolkit": (entries, their_verified, "/s", 4),
        "  counting only our events, not our decisions": (by_event, their_verified, "/s", None),
        "a gate decision, p50, beside LangGraph": (answer, langgraph, " ms", 10),
        "  a whole approval (ask, approve, allow)": (approval, langgraph, " ms", None),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--piped", type=int, default=PIPED, help="events through `append`")
    args = parser.parse_args()
    if not PEERS.exists():
        raise SystemExit("The peers are not installed; `make bench` installs them.")
    sizes = [len(json.dumps(sent)) for sent in events(BATCHED)]
    print(f"{statistics.mean(sizes):.0f} bytes an event, {RUNS} open runs, {args.rounds} rounds")
    rounds = []
    for _ in range(args.rounds):
        with tempfile.TemporaryDirectory() as folder:
            rounds.append(one_round(Path(folder), args.piped))
    for name, (_, _, unit, target) in rounds[0].items():
        pairs = [measured[name][:2] for measured in rounds]
        cpu = ""
        if unit == "/s":
            used = (
                statistics.median(r.cpu_microseconds for r in side)
                for side in zip(*pairs, strict=True)
            )
            cpu = "CPU {:.0f} vs {:.0f} µs".format(*used)
            pairs = [(ours.per_second, theirs.per_second) for ours, theirs in pairs]
        ratios = [ours / theirs if unit == "/s" else theirs / ours for ours, theirs in pairs]
        digits = 0 if unit == "/s" else 2
        ours, theirs = (
            f"{statistics.median(side):,.{digits}f}{unit}" for side in zip(*pairs, strict=True)
        )
        ratio = statistics.median(ratios)
        verdict = f"target {target}: {'met' if ratio >= target else 'MISSED'}" if target else ""
        spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:<49}{ours:>10} vs {theirs:>9}  {ratio:5.2f}x {spread}  {cpu}  {verdict}")


if __name__ == "__main__":
    main()
