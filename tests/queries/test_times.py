"""A decision has the time of the event behind it."""

import json
import shutil
from contextlib import closing

import pytest

from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.queries import manifest
from tallystick.queries.database import Database
from tallystick.queries.segments import FileSizes
from tests.support import ROOT, event

MISDATED = """
SELECT decision.seq FROM entries AS decision
JOIN entries AS cause ON decision.fleet = cause.fleet AND decision.cause = cause.id
WHERE decision.occurred_at != cause.occurred_at
"""


@pytest.mark.parametrize("segment_entries", [250_000, 3])
def test_imported_history_keeps_its_dates(cli, tmp_path, segment_entries):
    history = [
        event("run.started", at="2025-05-01T10:00:00Z"),
        event("check.done", at="2025-05-02T10:00:00Z", suite="golden", passed=False),
        event("run.finished", at="2025-05-03T10:00:00Z", outcome="delivered"),
    ]
    (tmp_path / "old.jsonl").write_text("\n".join(map(json.dumps, history)))
    cli("import", tmp_path / "old.jsonl")
    with closing(SqliteLog(cli.ledger)) as log, Database(log, FileSizes(segment_entries)) as cut:
        assert cut.rows(MISDATED) == []

    assert cli.sql("SELECT DISTINCT day(occurred_at) AS day FROM band_changes") == [{"day": 2}]
    assert cli.sql("SELECT DISTINCT year(occurred_at) AS year FROM risks") == [{"year": 2025}]
    assert cli.sql(MISDATED) == []
    then = cli("explain", "r", "--as-of", "2025-05-02T12:00:00Z", "--format", "json").json()
    assert then["first_signal"]["at"].startswith("2025-05-02")
    assert (then["standing"]["state"], then["standing"]["band"]) == ("running", "high")


def test_the_released_ledger_is_dated_the_same_way(cli):
    shutil.copytree(ROOT / "tests/product/ledgers/format-1/ledger", cli.ledger)
    assert cli.sql("SELECT 1 FROM entries WHERE cause IS NOT NULL LIMIT 1")
    assert cli.sql(MISDATED) == []


def test_segments_that_other_sql_made_are_rebuilt(story, monkeypatch):
    story.add("run.started")
    story.add("band.changed", from_band="low", to_band="high")
    current = manifest.read_sql

    def misdating(name):
        return current(name).replace("e.cause IS NULL,", "true,")

    query = "SELECT count(DISTINCT occurred_at) FROM entries"
    with monkeypatch.context() as patch:
        patch.setattr("tallystick.queries.projection.read_sql", misdating)
        patch.setattr(manifest, "read_sql", misdating)
        patch.setattr(manifest, "_layout", manifest._layout.__wrapped__)
        assert story.rows(query) == [(2,)]
    assert story.rows(query) == [(1,)]


def test_reviews_handed_in_together_have_no_load(cli):
    runs = [f"r{number}" for number in range(12)]
    cli.append([event("run.finished", run, outcome="delivered") for run in runs])
    cli.append([event("verdict.given", run, wrong=False, by="ann") for run in runs[1:]])
    cli.append([event("verdict.given", runs[0], wrong=False, by="ann")])
    loads = cli.sql("SELECT load, audits FROM reviewers ORDER BY load NULLS LAST")
    assert loads == [{"load": "light", "audits": 1}, {"load": None, "audits": 11}]
