"""The writer's commit: what intake hands it, and what one damaged fleet may cost."""

import pickle
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from tallystick.ledger.errors import DamagedFleetError
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.fleets import SnapshotLimits
from tallystick.streams.writer import Tick
from tests.server.support import serving
from tests.support import NO_SURPRISES, event, ndjson

OWNER = Sender("test")
CUT = "UPDATE entries SET body = substr(body, 1, 40) WHERE id = 'first-a'"
DAMAGE = {
    "cut": CUT,
    "missing": "DELETE FROM entries WHERE id = 'first-a'",
    "head": "UPDATE fleets SET frontier = x'00' WHERE name = 'a'",
}
FIRST = [event("run.started", id=f"first-{fleet}", fleet=fleet) for fleet in "ab"]


def damaged(folder, statement, limits=None):
    with closing(FolderLedger(folder, create=True, limits=limits)) as ledger:
        ledger.submit(FIRST, OWNER)
    with closing(sqlite3.connect(folder / "log.db")) as db, db:
        assert db.execute(statement).rowcount == 1


def calls(fleets):
    return [event("action.done", fleet=fleet, tool="ls") for fleet in fleets]


def test_a_submission_can_come_from_another_process(ledger):
    sent = [event("action.proposed", action="a", tool="pay", args={"usd": 1.10}), b"{"]
    submission = ledger.writer.admit(sent, OWNER, {"tools": {"low": ["pay"]}})
    [[asked, broken]] = ledger.writer.commit([pickle.loads(pickle.dumps(submission))])
    assert (asked.decisions[-1]["tool_class"], broken.code) == ("low", "invalid")


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_fleet_costs_a_batch_only_its_own_events(tmp_path, kind):
    damaged(tmp_path, DAMAGE[kind])
    sent = calls("abab")
    with closing(FolderLedger(tmp_path)) as ledger:
        assert [r.code for r in ledger.submit(sent, OWNER)] == ["damaged", None] * 2
        assert [r.status for r in ledger.submit(sent, OWNER)] == ["refused", "duplicate"] * 2
        with pytest.raises(DamagedFleetError, match="tallystick verify"):
            ledger.submit([*calls("a"), b"{"], OWNER)


def test_so_does_damage_that_a_snapshot_hides_until_an_event_is_repeated(tmp_path):
    damaged(tmp_path, CUT, SnapshotLimits(on_close=1))
    with closing(FolderLedger(tmp_path)) as ledger:
        receipts = ledger.submit([*FIRST, *calls("b")], OWNER)
    assert [r.code or r.status for r in receipts] == ["damaged", "duplicate", "recorded"]


def test_append_and_the_server_name_the_lines_of_the_damaged_fleet(cli):
    damaged(cli.ledger, CUT)
    refused = cli("append", stdin=ndjson(calls("bab")), code=1)
    assert "line 2: fleet a" in refused.err and "line 3" not in refused.err
    assert "line 2: fleet a" in cli("append", stdin=ndjson(calls("aa")), code=1).err
    with serving(cli.ledger) as site:
        lines = site.post(calls("a" * 200 + "b"), status=500)
    assert [line["code"] for line in lines if line["type"] == "event.refused"] == ["damaged"] * 200
    steps = "SELECT count(*) AS n FROM entries WHERE fleet = 'b' AND type = 'action.done'"
    assert cli.sql(steps) == [{"n": 3}]


def test_a_snapshot_made_over_several_commits_holds_each_run_as_it_ends_up(tmp_path):
    limits = SnapshotLimits(every=200, on_close=10**6, runs_a_commit=2)
    policy = {"id": "p", "type": "policy.set", "policy": {"checks": NO_SURPRISES}}
    with closing(FolderLedger(tmp_path, create=True, limits=limits)) as ledger:
        ledger.submit([policy], OWNER)
        steps, prepared = Counter(), set()
        while not steps or not (fleet := ledger.writer._fleets._loaded["default"]).saved_at:
            run = f"r{steps.total() * 7 % 23 % 20}"
            ledger.submit([event("action.done", run, tool="ls")], OWNER)
            steps[run] += 1
            prepared |= ledger.writer._fleets._loaded["default"].runs._ready.keys()
        _, runs, tree = ledger.writer._fleets._snapshots.load("default")
        assert len(prepared) >= 16 and tree.size == fleet.tree.size > 200
        assert {run: runs[run].step for run in steps} == steps


@pytest.mark.parametrize(
    "args",
    [
        {"argv": ["docker", "login", "-u", "me", "-p", "hunter2x9"]},
        {"dbPw": "hunter2x9"},
        {"text": "pa\x1b[1mssword=hunter2x9"},
    ],
)
def test_content_is_masked_though_its_json_shows_no_sign_of_a_secret(ledger, args):
    [receipt] = ledger.submit([event("action.done", tool="t", args=args)], OWNER)
    content = ledger.reader().find("default", receipt.id).content
    assert b"[secret]" in content and b"hunter2x9" not in content


def test_a_tick_opens_only_the_fleets_that_are_due_or_that_another_process_wrote(
    tmp_path, monkeypatch
):
    now, opened, tree = [10**15], [], SqliteLog.tree
    with (
        closing(FolderLedger(tmp_path, create=True, clock=lambda: now[0])) as ledger,
        closing(FolderLedger(tmp_path, clock=lambda: now[0])) as other,
    ):
        ledger.submit(calls("abcd"), OWNER)
        now[0] += 10
        ledger.writer.commit([Tick()])
        other.submit(calls("c"), OWNER)
        monkeypatch.setattr(SqliteLog, "tree", lambda log, f: opened.append(f) or tree(log, f))
        ledger.writer.commit([Tick()])
        assert opened == ["a", "c"]
        now[0] += 10**12
        ledger.writer.commit([Tick()])
        silent = "SELECT count(*) FROM entries WHERE CAST(body AS TEXT) LIKE '%run.silent%'"
        assert ledger.reader().select(silent) == [(4,)]
