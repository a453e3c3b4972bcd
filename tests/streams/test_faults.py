"""The real write path under crashes, duplicates, reordering, a full disk and damaged caches."""

import json
import pickle
import random
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tallystick.governor.policy.compiled import Rules
from tallystick.governor.policy.settings import Policy
from tallystick.ledger.errors import LedgerError, LedgerUnavailableError
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.ledger.times import MINUTE
from tallystick.operations.verification import verify_log
from tallystick.server.tokens import Tokens
from tallystick.streams import fleets, sequencer
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.fleets import SnapshotLimits, Transaction
from tallystick.streams.replay import compare
from tests.streams.workload import POLICY, workload
from tests.support import ROOT, event, ndjson

OWNER = Sender("test")


def entries(log):
    return [json.loads(r.body) for head in log.heads() for r in log.records(head.fleet)]


def assert_sound(log, acknowledged):
    """Every acknowledged event is there once, the log verifies, and it replays the same."""
    stored = Counter(entry["id"] for entry in entries(log) if "fingerprint" in entry)
    assert set(stored.values()) == {1}
    assert set(acknowledged) <= set(stored)
    verified, problems = verify_log(log)
    assert problems + [problem for fleet in verified for problem in fleet.problems] == []
    assert [compare(log, head).difference for head in log.heads()] == [None] * len(verified)


class CrashError(Exception):
    pass


def crash(*_, **__):
    raise CrashError


@pytest.mark.filterwarnings("ignore:the clock is", "ignore:rebuilding the cache")
@pytest.mark.parametrize("seed", range(4))
def test_seeded_simulation_of_writers_that_crash_repeat_and_reorder(seed, tmp_path, monkeypatch):
    limits = SnapshotLimits(every=60, on_close=10, runs_a_commit=1 + seed)
    rng, folder, now = random.Random(seed), tmp_path / "ledger", [10**15]
    writers = [
        FolderLedger(folder, create=True, clock=lambda: now[0], limits=limits) for _ in range(3)
    ]
    pending, answers = list(workload(seed, 900, fleets=("a", "b"), reviews=True)), {}
    sent, stale = [], set()
    while pending:
        now[0] += rng.choice([1, 1, 1, 3, 40, -30]) * MINUTE
        batch = [
            pending.pop(rng.randrange(min(len(pending), 6))) for _ in pending[: rng.randint(1, 12)]
        ]
        repeats = rng.sample(sent, min(len(sent), 2))
        which, fault = rng.randrange(3), rng.random()
        with monkeypatch.context() as patch:
            if fault < 0.15:
                before_commit = [
                    (Transaction, "flush"),
                    (SqliteLog, "insert"),
                    (sequencer, "govern"),
                ]
                patch.setattr(*rng.choice([*before_commit, (fleets.Fleets, "save_due")]), crash)
            try:
                receipts = writers[which].submit(batch + repeats, OWNER, POLICY)
            except CrashError:
                pending = batch + pending
                continue
        sent += batch
        for receipt in receipts:
            if receipt.status == "refused":
                assert (receipt.code, receipt.id in answers) == ("conflict", False), receipt
                stale.add(receipt.id)
                continue
            assert answers.setdefault(receipt.id, receipt.decisions) == receipt.decisions
        if fault > 0.9:
            writers[which].close()
            writers[which] = FolderLedger(folder, clock=lambda: now[0], limits=limits)
        elif fault > 0.88:
            shutil.rmtree(folder / "cache", ignore_errors=True)
    assert len(answers.keys() | stale) == 900
    assert_sound(writers[0].reader(), answers)
    kinds = {entry["type"] for entry in entries(writers[0].reader())}
    assert {"clock.ticked", "band.changed", "approval.resolved", "audit.drawn"} <= kinds
    for writer in writers:
        writer.close()


def test_a_writer_killed_at_a_random_moment_fifty_times(tmp_path):
    folder = tmp_path / "ledger"
    command = [sys.executable, "-m", "tests.streams.killer", "kill", folder, "50"]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    acknowledged = printed.split()
    assert len({name.split("-")[0] for name in acknowledged}) == 50
    with closing(SqliteLog(folder)) as log:
        assert_sound(log, acknowledged)


def test_two_processes_append_to_one_tree(cli, tmp_path):
    batches = [[event("action.done", run, tool="t") for _ in range(100)] for run in "ab"]
    writers = [
        cli.spawn("append", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) for _ in batches
    ]
    for pair in zip(*batches, strict=True):
        for writer, sent in zip(writers, pair, strict=True):
            writer.stdin.write(ndjson([sent]).encode())
            writer.stdin.flush()
    for writer in writers:
        writer.communicate()
        assert writer.returncode == 0
    with closing(SqliteLog(cli.ledger)) as log:
        assert len(log.heads()) == 1
        assert_sound(log, [sent["id"] for batch in batches for sent in batch])


def test_saturated_writers_take_turns(tmp_path):
    folder = tmp_path / "ledger"
    command = [sys.executable, "-m", "tests.streams.killer", "race", folder, "4"]
    subprocess.run(command, cwd=ROOT, check=True)
    with closing(SqliteLog(folder)) as log:
        order = [entry["run"] for entry in entries(log) if entry["type"] == "action.done"]
    # By the time that the first writer has finished, none of the others is starved.
    first_done = min(max(n for n, run in enumerate(order) if run == name) for name in set(order))
    assert min(Counter(order[: first_done + 1])[name] for name in set(order)) >= 20


def test_a_full_disk_loses_nothing_and_says_so(ledger):
    acknowledged = [r.id for r in ledger.submit(list(workload(1, 50)), OWNER, POLICY)]
    database = ledger.reader()._writer
    database.execute("PRAGMA max_page_count = 1")
    later = list(workload(2, 300))
    with pytest.raises(LedgerUnavailableError, match=r"disk is full.*acknowledged is safe"):
        ledger.submit(later, OWNER)
    database.execute("PRAGMA max_page_count = 1000000")
    receipts = ledger.submit(later, OWNER)
    assert {receipt.status for receipt in receipts} == {"recorded"}
    assert_sound(ledger.reader(), acknowledged + [receipt.id for receipt in receipts])


def test_a_file_that_the_system_will_not_grow(cli):
    import resource

    cli.append(list(workload(1, 20)))
    limit = (cli.ledger / "log.db").stat().st_size + 50_000
    writer = cli.spawn(
        "append",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    out, err = writer.communicate(ndjson(workload(2, 2000)))
    assert writer.returncode == 1
    assert "can be sent again" in err
    assert "Traceback" not in err
    with closing(SqliteLog(cli.ledger)) as log:
        assert_sound(log, [json.loads(line)["cause"] for line in out.splitlines()])


def test_nothing_is_acknowledged_into_a_deleted_ledger(ledger):
    ledger.submit([event("run.started")], OWNER)
    shutil.rmtree(ledger.folder)
    with pytest.raises(LedgerError, match="deleted or replaced"):
        ledger.submit([event("run.started", "lost")], OWNER)


def test_a_clock_that_jumps_back_neither_reorders_nor_revives(tmp_path):
    now = [10**15]
    with closing(FolderLedger(tmp_path, create=True, clock=lambda: now[0])) as ledger:
        proposal = event("action.proposed", action="a", tool="refund")
        approval = event("review.decided", action="a", decision="approve", reviewer="x")
        ledger.submit([proposal, approval], OWNER, {"gate": {"approval_minutes": 5}})
        now[0] += 6 * MINUTE
        ledger.status("default", "r")
        now[0] -= 600 * MINUTE
        with pytest.warns(RuntimeWarning, match="clock is 600 minutes behind"):
            [again] = ledger.submit([proposal | {"id": "again"}], OWNER)
        assert again.decisions[-1]["decision"] == "ask"
        times = [entry["recorded_at"] for entry in entries(ledger.reader())]
        assert times == sorted(times)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.filterwarnings("ignore:rebuilding the cache")
@pytest.mark.parametrize("damage", ["delete", "garbage", "forged fleet", "forged run"])
def test_a_damaged_or_forged_snapshot_changes_no_answer(cli, tmp_path, damage):
    def append(batch):
        with closing(FolderLedger(cli.ledger, create=True, limits=SnapshotLimits(100))) as ledger:
            ledger.submit(batch, OWNER)

    events = list(workload(3, 500))
    append(events[:400])
    [snapshot] = (cli.ledger / "cache").glob("state-*.db")
    sprung = tmp_path / "sprung"
    if damage == "delete":
        shutil.rmtree(cli.ledger / "cache")
    elif damage == "garbage":
        snapshot.write_bytes(random.Random(0).randbytes(20_000))
    else:
        with closing(sqlite3.connect(snapshot)) as db, db:
            forged = bytes(32) + pickle.dumps(Trap(sprung))
            db.execute(f"UPDATE {damage.split()[1]}s SET state = ?", (forged,))
    append(events[400:])
    assert not sprung.exists()
    with closing(SqliteLog(cli.ledger)) as log:
        assert_sound(log, [sent["id"] for sent in events])


def test_deleting_every_cache_changes_no_query(cli):
    cli.append(list(workload(4, 400)))
    queries = [f"select * from {view} order by all" for view in ("runs", "audits", "silent_errors")]
    before = [cli.sql(query) for query in queries]
    shutil.rmtree(cli.ledger / "cache")
    assert [cli.sql(query) for query in queries] == before
    assert "came out the same" in cli("replay").out


def test_idle_runs_leave_memory(tmp_path, request):
    ledger = FolderLedger(tmp_path, create=True, limits=SnapshotLimits(every=100))
    request.addfinalizer(ledger.close)
    for n in range(40):
        ledger.submit([event("run.started", f"run-{n}-{m}") for m in range(20)], OWNER)
    runs = ledger.writer._fleets._loaded["default"].runs
    assert len(runs.hot) + len(runs._warm) <= 140
    assert ledger.status("default", "run-0-0")["state"] == "running"


def test_an_older_writer_refuses_a_fleet_of_a_newer_governor(tmp_path, monkeypatch):
    with monkeypatch.context() as newer, closing(FolderLedger(tmp_path, create=True)) as ledger:
        ledger.submit([event("run.started")], OWNER)
        newer.setattr(sequencer, "GOVERNOR_VERSION", 99)
        newer.setattr("tallystick.governor.evolve.GOVERNOR_VERSION", 99)
        ledger.submit([event("run.started", "s")], OWNER)
    with closing(FolderLedger(tmp_path)) as ledger:
        with pytest.raises(LedgerError, match="governor version 99"):
            ledger.submit([event("run.started", "t")], OWNER)
        assert not verify_log(ledger.reader())[0][0].problems


def test_an_older_writer_refuses_a_policy_with_a_newer_setting(cli, monkeypatch):
    later = {"governor": 1, "policy": {"gate": {"quorum": 2}}}
    with monkeypatch.context() as newer:
        newer.setattr(sequencer, "_policy", lambda rules: later)
        newer.setattr("tallystick.governor.evolve.rules_from_tables", lambda _: Rules(Policy()))
        cli.append([event("run.started")])
    refused = cli("append", stdin=ndjson([event("run.started", "s")]), code=1)
    assert "does not know (gate.quorum)" in refused.err
    assert cli.sql("select run from runs") == [{"run": "r"}]


def test_a_backup_taken_beside_a_writer_restores(cli, ledger, tmp_path):
    events = list(workload(5, 300))
    answers = ledger.submit(events[:200], OWNER, POLICY)
    (tmp_path / "anchor").write_text(cli("seal").out)
    assert "verified" in cli("backup", tmp_path / "backup").out
    assert "not an empty folder" in cli("backup", tmp_path / "backup", code=2).err
    ledger.submit(events[200:], OWNER)

    with closing(FolderLedger(tmp_path / "backup")) as restored:
        again = restored.submit(events, OWNER)
        assert [r.decisions for r in again[:200]] == [r.decisions for r in answers]
        assert Counter(r.status for r in again) == {"duplicate": 200, "recorded": 100}
    type(cli)(tmp_path / "backup")("verify", "--anchor", tmp_path / "anchor")
    assert (tmp_path / "backup" / "keys.json").stat().st_mode & 0o077 == 0


def test_a_backup_is_hidden_from_git_and_as_closed_as_its_ledger(cli, tmp_path):
    cli.append([event("run.started")])
    subprocess.run(["git", "init", "-q", tmp_path / "tree"], check=True)
    cli("backup", tmp_path / "tree/open")
    cli("token", "create", "night", "--role", "agent")
    assert "tokens are not copied" in cli("backup", tmp_path / "tree/closed").err
    assert Tokens(tmp_path / "tree/open").by_hash() is None
    assert Tokens(tmp_path / "tree/closed").by_hash() == {}
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path / "tree") == b""


def test_a_backup_without_keys_reads_but_does_not_write(cli, tmp_path):
    cli.append([event("run.started")])
    cli("backup", tmp_path / "audit", "--without-keys")
    auditor = type(cli)(tmp_path / "audit")
    auditor("verify")
    assert auditor.sql("select run from runs") == [{"run": "r"}]
    assert "keys" in auditor("append", stdin=ndjson([event("run.started")]), code=1).err
