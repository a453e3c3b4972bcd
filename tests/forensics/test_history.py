"""A history that has caught up equals one that is read whole, and reads only what is new."""

import json
import random
from unittest import mock

import pytest

from tallystick.ledger.entry import Entry
from tallystick.ledger.runs import summarise
from tallystick.queries.database import Database
from tallystick.queries.incidents.history import History
from tallystick.queries.incidents.incident import Incident
from tallystick.render.incident_json import incident_json
from tallystick.render.incident_wording import Rows, explain
from tallystick.streams.client.connection import Sender
from tests.support import event

SPENT = "SELECT run, purpose, sum(usd) AS usd FROM spend GROUP BY ALL ORDER BY ALL"


def send(ledger, events):
    assert not [receipt.error for receipt in ledger.submit(events, Sender("test")) if receipt.error]


def some_event(rng):
    name, key = f"c{rng.randrange(5)}", f"k{rng.randrange(40)}"
    kind, fields = rng.choice(
        [
            ("action.done", {"tool": "edit", "paths": [f"{name}.py"], "usd": 0.25, "key": key}),
            ("action.done", {"tool": "bash", "args": {"command": name}, "exit_code": 2}),
            ("usage.recorded", {"usd": 0.5, "key": f"u{key}"}),
            ("checkpoint.taken", {"checkpoint": name}),
            ("check.done", {"suite": "unit", "passed": True}),
            ("check.done", {"suite": "golden", "passed": rng.random() < 0.7, "checkpoint": name}),
            ("action.proposed", {"action": key, "tool": "deploy"}),
            ("run.finished", {"outcome": "delivered"}),
        ]
    )
    return event(kind, rng.choice(["r", "r", "r", "late"]), **fields)


def told(history):
    found = explain(Incident(history))
    plain = {name: [*v] if isinstance(v, Rows) else v for name, v in found.items()}
    assert "".join(incident_json(found)) == json.dumps(plain, indent=2) + "\n"
    return plain


def test_catching_up_gives_what_reading_it_whole_gives(ledger):
    rng = random.Random(3)
    send(ledger, [event("run.started")])
    with Database(ledger.reader()) as database:
        kept = History(database, "default", "r")
        # A fork joins as it begins; `late` joins with entries that were passed over.
        joining = [
            [],
            [event("run.forked", "f", parent="r", checkpoint="c0")],
            [event("run.started", "late", parent="r")],
            [event("verdict.given", wrong=True, onset=2)],
        ]
        for joins in joining:
            send(ledger, [*(some_event(rng) for _ in range(25)), *joins])
            database.refresh()
            kept.catch_up()
            assert told(kept) == told(History(database, "default", "r"))
        entries = [Entry.decode(record.body) for record in ledger.reader().records("default")]
        for run in ("r", "f", "late"):
            assert kept.fold(run) == summarise(run, entries)
        spent = [{name: row[name] for name in ("run", "purpose", "usd")} for row in kept.spend()]
        assert spent == database.rows(SPENT)


def test_routine_entries_are_not_read_and_catching_up_asks_only_for_new_ones(ledger):
    def steps(start, stop):
        return [event("action.done", tool="read", args={"n": n}) for n in range(start, stop)]

    send(ledger, steps(0, 300))
    with Database(ledger.reader()) as database:
        history = History(database, "default", "r")
        assert len(history.landmarks) < 10
        [before] = ledger.reader().heads()
        send(ledger, steps(300, 303))
        database.refresh()
        with mock.patch.object(history.outline, "extend", wraps=history.outline.extend) as extend:
            history.catch_up()
        assert min(extend.call_args.args[0]["seq"]) == before.size
        assert history.summary("r")["steps"] == 303


@pytest.mark.parametrize("form", ["text", "json", "html"])
def test_an_opinion_is_withheld_until_the_audit_is_done(cli, form):
    policy = {"id": "p", "type": "policy.set", "policy": {"audit": {"rate": 1}}}
    opinion = event("opinion.given", judge="lint", score=0.8, reason="It has no test.")
    cli.append([policy, event("run.finished", outcome="delivered"), opinion])
    assert "It has no test" not in cli("explain", "r", "--all", "--format", form).out
    cli.append([event("verdict.given", wrong=True)])
    assert "80%: It has no test." in cli("explain", "r", "--format", form).out
