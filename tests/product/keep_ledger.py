"""Stores a small ledger in the current format, for later releases to open.

Run `python -m tests.product.keep_ledger` once, when the format version changes. The ledger's keys
are committed with it, and protect nothing.
"""

import json
import shutil
from pathlib import Path

from tallystick.ledger.entry import FORMAT_VERSION
from tests.streams.workload import workload
from tests.support import Cli, event, ndjson

QUERIES = [
    "select fleet, type, count(*) as n from entries group by all order by all",
    "select fleet, run, outcome, tool_calls, usd, risk, peak_band from runs order by all",
    "select fleet, delivered, judged, found, estimate, low, high from silent_errors order by all",
    "select count(*) as n from contents",
]
POLICY = {"gate": {"approval_minutes": 10**7}, "budget": {"fleet_usd": 100}, "audit": {"rate": 0.5}}
CALL = {"fleet": "kept", "action": "open"}
EVENTS = [
    {"id": "policy", "type": "policy.set", "fleet": "kept", "policy": POLICY},
    event("action.proposed", "approved", tool="refund", args={"usd": 2**60}, **CALL),
    event("review.decided", "approved", decision="approve", reviewer="on-call", **CALL),
    event("action.done", "odd", fleet="kept", tool="t", output=["\0\ud800é", 2**70, 1e-7, -0.0]),
    event("action.done", "odd", fleet="kept", id="erased", tool="t", output="to be redacted"),
    *workload(1, 120, runs=3),
]

if __name__ == "__main__":
    kept = Path(__file__).with_name("ledgers") / f"format-{FORMAT_VERSION}"
    kept.mkdir(parents=True)
    cli = Cli(kept / "ledger")
    (kept / "events.jsonl").write_text(ndjson(EVENTS))
    answers = cli.append(EVENTS)
    cli("redact", "erased")
    (kept / "anchor").write_text(cli("seal").out)
    cli("export", "odd", "--output", kept / "bundle.jsonl")
    expected = {
        "key": cli("seal", "--public-key").out.strip(),
        "answers": answers,
        "queries": {query: cli.sql(query) for query in QUERIES},
    }
    (kept / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    shutil.rmtree(cli.ledger / "cache")
    for path in [*cli.ledger.glob("*.lock"), cli.ledger / ".gitignore"]:
        path.unlink()
