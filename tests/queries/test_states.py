"""The governor, `explain` and the views agree on every run's state."""

import random

import pytest

from tallystick.ledger.entry import Entry
from tallystick.ledger.runs import summarise
from tallystick.queries.database import Database
from tallystick.queries.segments import FileSizes
from tallystick.streams.client.connection import Sender
from tallystick.streams.writer import StatusQuery
from tests.support import event

MOVES = [
    ("run.started", {}),
    ("run.started", {}),
    ("run.paused", {"reviewer": "x"}),
    ("run.paused", {"reviewer": "x"}),
    ("run.resumed", {"reviewer": "x"}),
    ("run.halted", {"reviewer": "x"}),
    *(("run.finished", {"outcome": outcome}) for outcome in ("delivered", "failed", "halted")),
    ("fork.finished", {"passed": True}),
    ("action.proposed", {"action": "a", "tool": "read"}),
    ("action.done", {"tool": "read"}),
    ("check.done", {"suite": "golden", "passed": False}),
    ("usage.recorded", {"usd": 6}),
]
MODES = [["live"], ["live"], ["imported"], ["live", "live", "shadow", "imported"]]


def generated_events(chance, runs):
    """Each run gets a few events and their modes, shuffled among those of the others."""
    moves = [
        (event(kind, f"r{number}", **fields), chance.choice(modes))
        for number in range(runs)
        for modes in [chance.choice(MODES)]
        for kind, fields in chance.choices(MOVES, k=chance.randint(1, 8))
    ]
    return chance.sample(moves, len(moves))


@pytest.mark.parametrize(("seed", "shadow"), [(1, False), (2, True)])
def test_generated_histories_give_one_state(ledger, seed, shadow):
    policy = {"budget": {"run_usd": 10}}
    writer, shadowed = ledger.writer, policy | {"gate": {"shadow": shadow}}
    sent = [
        ({"id": "p1", "type": "policy.set", "policy": policy}, "live"),
        *generated_events(random.Random(seed), runs=400),
        ({"id": "p2", "type": "policy.set", "policy": shadowed}, "live"),
    ]
    answers = writer.commit([writer.admit([e], Sender("test", None, mode)) for e, mode in sent])
    for (one, _), [receipt] in zip(sent, answers, strict=True):
        assert receipt.status == "recorded" or "reviewer" in one, receipt.error

    with Database(ledger.reader(), FileSizes(segment_entries=1500)) as database:
        in_sql = {row["run"]: row["state"] for row in database.rows("FROM runs")}
    held = [] if shadow else ["paused"]
    assert set(in_sql.values()) == {"running", "halted", "finished", *held}
    entries = [Entry.decode(record.body) for record in ledger.reader().records("default")]
    assert in_sql == {run: summarise(run, entries).state for run in in_sql}
    statuses = writer.commit([StatusQuery("default", run) for run in in_sql])
    assert list(in_sql.values()) == [status["state"] for status in statuses]


PAUSE, HALT = ({"type": f"run.{verb}", "reviewer": "x"} for verb in ("paused", "halted"))
DELIVER, STOP = ({"type": "run.finished", "outcome": how} for how in ("delivered", "halted"))
START = {"type": "run.started"}


def test_explain_states_a_run_as_the_views_do(cli):
    histories = {
        "paused": [PAUSE, DELIVER, START],
        "halted": [HALT, DELIVER],
        "stopped": [STOP, DELIVER],
        "running": [DELIVER, START],
    }
    cli.append([event(run=run, **e) for run, told in histories.items() for e in [START, *told]])
    states = {run: run for run in histories} | {"stopped": "halted"}
    assert {r["run"]: r["state"] for r in cli.sql("SELECT run, state FROM runs")} == states
    for run, state in states.items():
        assert f"  {state}; " in cli("explain", run).out
