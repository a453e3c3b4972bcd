"""A type of event or decision is declared once, in `ledger/`, and no reader may overlook it.

A new type fails here until each reader handles it, or its list below says why it need not.
"""

import itertools
import json
import re

import pytest

from tallystick.governor.evolve import APPLY
from tallystick.ledger.decisions import DECISION_MODELS
from tallystick.ledger.entry import CLOCK_STEP, TICK, Entry
from tallystick.ledger.events import EVENT_MODELS
from tallystick.ledger.runs import REVIEWS
from tallystick.queries.database import Database
from tallystick.render.narration import PHRASES
from tallystick.server.entries import shown
from tallystick.streams.client.connection import Sender
from tests.support import ROOT, event

DECLARED = EVENT_MODELS.keys() | DECISION_MODELS.keys()


def names_in(*patterns):
    """The quoted strings in these files that have the form of a type."""
    nouns = "|".join({kind.split(".")[0] for kind in DECLARED})
    text = "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    return set(re.findall(rf"""["'`]((?:{nouns})\.[a-z]+)["'`]""", text))


# The SQL of `explain` sorts entries for the timeline, and gives any type a place in it.
PROJECTION = [
    f"queries/sql/{path.name}/*.sql" if path.is_dir() else f"queries/sql/{path.name}"
    for path in (ROOT / "queries/sql").iterdir()
    if path.name != "incident"
]
READERS = {
    "evolve": set(APPLY),
    "narration": set(PHRASES),
    "projection": names_in(*PROJECTION) | REVIEWS,
    "schema": names_in("docs/schema/*.json"),
    "manual": names_in("docs/events.md"),
}
PASSED_OVER = {
    "evolve": {
        "only the detectors and budgets read it, as they do every event of a run": (
            "message.sent usage.recorded value.observed claim.made"
        ),
        "the decisions on it change the state": ("action.proposed job.crashed review.decided"),
        "it changes nothing that a run must obey": "opinion.given opinion.failed run.tagged",
        "it belongs to no run": "policy.set content.redacted audit.widened",
        "it says that nothing changed": "event.ignored",
    },
    "narration": {
        "its name and its reason say it all": (
            "risk.scored approval.requested approval.resolved directive.ignored forks.resolved "
            "run.escalated run.silent run.reopened check.drawn audit.drawn budget.exhausted "
            "reservation.overdue tier.changed floor.changed trust.changed event.ignored "
            "detector.reported risk.revised"
        ),
        "it is in no run's timeline": "policy.set content.redacted audit.widened",
    },
    "projection": {
        "no view but `entries` shows it": (
            "message.sent value.observed claim.made directive.acknowledged "
            "directive.ignored run.silent check.drawn budget.exhausted "
            "tier.changed floor.changed trust.changed detector.reported"
        ),
    },
}


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_handles_each_type_or_passes_over_it_on_purpose(reader):
    passed_over = set(" ".join(PASSED_OVER.get(reader, {}).values()).split())
    assert DECLARED - READERS[reader] == passed_over


def test_no_reader_names_a_type_that_is_not_declared():
    others = names_in(
        "tallystick/server/static/*.js", "tallystick/server/sql/*.sql", "queries/sql/incident/*.sql"
    )
    named = others.union(*READERS.values())
    assert named - DECLARED <= {TICK, CLOCK_STEP, "event.refused", "event.unfinished"}


def test_the_console_takes_its_words_from_the_server(ledger):
    assert not names_in("tallystick/server/static/parts.js")
    sent = [
        event("action.done", id="1", tool="bash", args={"command": "make"}, exit_code=2),
        event("action.done", id="2", tool="bash", args={"command": "grep x y"}, exit_code=1),
        event("check.done", id="3", suite="unit", passed=True),
    ]
    ledger.submit(sent, Sender("test"))
    log = ledger.reader()
    rows = [shown(log, log.find("default", name)) for name in "123"]
    assert [(row["title"], row["tone"]) for row in rows] == [
        ("bash FAILED", "high"),
        ("bash", None),
        ("check unit passed", "low"),
    ]


def test_sql_and_python_agree_on_what_failed_and_on_what_opens_a_run(ledger):
    outcomes = itertools.product([None, True, False], [None, 0, 1, 2, -9], ["grep x y", "make"])
    sent = [
        event("action.done", tool="bash", ok=ok, exit_code=code, args={"command": command})
        for ok, code, command in outcomes
    ]
    for passed in (True, False):
        sent += [event("check.done", suite="s", passed=passed)]
        sent += [event("fork.finished", f"fork-{passed}", passed=passed)]
    sent += [event("job.crashed"), event("job.crashed", exit_code=1)]
    required = {"action": "a", "decision": "reject", "usd": 1, "wrong": True, "score": 0.5}
    required["tags"] = {"team": "x"}
    for kind in REVIEWS - {"audit.widened"}:
        fields = [name for name, f in EVENT_MODELS[kind].model_fields.items() if f.is_required()]
        given = {name: required.get(name, "x") for name in set(fields) - {"id", "type", "run"}}
        sent.append(event(kind, "never-started", **given))
    assert {receipt.error for receipt in ledger.submit(sent, Sender("test"))} == {None}

    with Database(ledger.reader()) as database:
        rows = database.rows("SELECT body, failed FROM segments.entries")
        assert not database.rows("FROM runs WHERE run = 'never-started'")
    assert {row["failed"] for row in rows} == {True, False}
    for row in rows:
        assert row["failed"] is Entry.decode(row["body"].encode()).failed, json.loads(row["body"])
