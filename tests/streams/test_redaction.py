"""Redacted text neither survives nor returns."""

import json
import sqlite3
from contextlib import closing, contextmanager, nullcontext

import pytest

import tallystick
from tallystick.hooks.handler import Handler
from tallystick.importers.run import Event
from tallystick.importers.spool import Spool
from tallystick.ledger import times
from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.ledger.store import sqlite
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tests.ledger.secret_shapes import BODY
from tests.server.support import serving
from tests.support import Cli, event, ndjson

TEXT, TOKEN = "Ada Quill, 12 Elm Road", f"ghp_{BODY}"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def said(text=f"to {TEXT}.", run="r", **fields):
    return event("message.sent", run, speaker="user", text=text, **fields)


def holding(folder, text=TEXT):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path.name for path in files if text.encode() in path.read_bytes()]


@contextmanager
def being_read(folder):
    """Another program holds the log as it is now, and no redaction waits long for it."""
    with pytest.MonkeyPatch.context() as patch, closing(sqlite3.connect(folder / "log.db")) as db:
        patch.setattr(sqlite, "_READERS_WAIT_MS", 10)
        db.execute("BEGIN")
        db.execute("SELECT count(*) FROM entries").fetchall()
        yield


def redaction():
    return {"id": "erase", "type": "content.redacted", "entries": [1]}


@pytest.mark.parametrize("served", [False, True])
def test_a_retry_beside_an_open_reader_fails_until_the_text_is_gone(cli, tmp_path, served):
    cli.append([said()])
    with serving(cli.ledger) if served else nullcontext() as site:
        redactor = Cli(site.url) if served else cli
        with being_read(cli.ledger):
            for _ in range(2):
                assert "redact again" in redactor("redact", "--containing", TEXT, code=1).err
        # A server's own next write may finish the erasure, and then the last retry finds nothing.
        redactor("redact", "--containing", TEXT, code=None if served else 0)
        assert not holding(tmp_path)
    cli("verify")


def test_the_next_write_finishes_an_erasure_that_a_reader_held_up(cli):
    cli.append([said()])
    with closing(FolderLedger(cli.ledger)):  # Else the reader, last to close, empties the journal.
        with being_read(cli.ledger):
            cli("redact", "--run", "r", code=1)
        cli.append([said("later")])
        assert not holding(cli.ledger)


def test_a_reader_holds_up_the_redaction_alone_among_those_that_share_a_commit(cli):
    cli.append([said()])
    with closing(FolderLedger(cli.ledger)) as ledger, being_read(cli.ledger):
        group = [ledger.writer.admit([one], Sender("ann")) for one in (said("hi"), redaction())]
        [neighbour], [held_up] = ledger.commit(group)
    assert (neighbour.status, neighbour.error) == ("recorded", None)
    assert held_up.status == "recorded"
    assert "redact again" in held_up.error


@pytest.mark.parametrize("command", [["append"], ["import", "-"]])
def test_a_piped_redaction_fails_each_time_that_a_reader_holds_it_up(cli, command):
    cli.append([said()])
    with being_read(cli.ledger):
        for _ in range(2):
            failure = cli(*command, stdin=ndjson([redaction()]), code=1).err
            assert "line 1: " in failure
            assert "redact again" in failure
    cli(*command, stdin=ndjson([redaction()]))
    assert not holding(cli.ledger)


def test_a_posted_redaction_fails_each_time_that_a_reader_holds_it_up(cli):
    cli.append([said()])
    with serving(cli.ledger) as site:
        with being_read(cli.ledger):
            for _ in range(2):
                [line] = site.post([redaction()], status=409)
                assert (line["type"], line["line"], line["id"]) == ("event.unfinished", 1, "erase")
                assert "redact again" in line["error"]
        assert site.post([redaction()]) == []
        assert not holding(cli.ledger)


def test_a_redaction_on_the_folder_reaches_a_mirror_of_its_server(cli, home):
    cli.append([said()])
    with serving(cli.ledger) as site:
        Cli(site.url).sql("SELECT seq FROM contents")
        assert holding(home)
        cli("redact", "--containing", TEXT)
        assert not holding(home)
        assert Cli(site.url).sql("SELECT seq FROM contents") == []


def outage(patch, *, after_recording=False):
    submit = FolderLedger.submit

    def down(*arguments):
        if after_recording:
            submit(*arguments)
        raise LedgerUnavailableError("the line is down")

    patch.setattr(FolderLedger, "submit", down)


@pytest.mark.parametrize("answer_lost", [False, True])
def test_a_spool_holds_no_secret_and_its_events_count_once(cli, home, monkeypatch, answer_lost):
    with tallystick.Ledger(cli.ledger) as ledger:
        run = ledger.run(f"job {TOKEN}")
        with monkeypatch.context() as patch:
            outage(patch, after_recording=answer_lost)
            run.message(f"use {TOKEN}")
        assert holding(home, "use [secret]")
        assert not holding(home, BODY)
        ledger.flush()
    assert not list(home.glob("spool/*/*"))
    assert len(cli.sql("SELECT run FROM runs")) == 1
    assert len(cli.sql("SELECT seq FROM contents WHERE type = 'message.sent'")) == 1


def test_a_redaction_reaches_the_spool_of_a_living_agent(cli, tmp_path, monkeypatch):
    with tallystick.Ledger(cli.ledger) as ledger:
        run = ledger.run("r")
        with monkeypatch.context() as patch:
            outage(patch)
            run.message(f"to {TEXT}")
            run.observe("address", TEXT)
            run.message("something else")
        assert "2 of its events" in cli("redact", "--containing", TEXT).out
        assert not holding(tmp_path)
        ledger.flush()
    assert not holding(tmp_path)
    assert holding(cli.ledger, "something else")
    assert len(cli.sql("SELECT seq FROM entries WHERE run = 'r' AND role = 'agent'")) == 4


def test_a_hooks_spool_is_scrubbed_redacted_and_sent(cli, home):
    cli.append([said("first")])
    with serving(cli.ledger) as site:
        settings = {"state": str(home / "hooks" / "a"), "mode": "live", "fleet": "default"}
        settings |= {"agent": "codex", "url": site.url}
        call = {"session_id": "s", "hook_event_name": "UserPromptSubmit"}
        for prompt in (f"use {TOKEN}", TEXT):
            Handler(settings | {"url": f"{site.url}/gone"}, call | {"prompt": prompt}).answer()
        assert holding(home, "use [secret]")
        assert not holding(home, BODY)
        cli("redact", "--containing", TEXT)
        assert not holding(home)
        Handler(settings, call | {"prompt": "back"}).answer()
    assert all(path.name.startswith("session-") for path in home.glob("hooks/a/*"))
    assert len(cli.sql("SELECT seq FROM entries WHERE run = 's' AND type = 'message.sent'")) == 3


def test_an_imports_spool_is_unreadable_on_disk():
    data = json.dumps(said(TOKEN)).encode()
    with closing(Spool()) as spool:
        spool.add("log", [Event(data, data, None)], 1)
        assert list(spool.events(spool.ordered()[0])) == [(1, data)]
        spool._file.seek(0)
        assert BODY.encode() not in spool._file.read()


@pytest.mark.parametrize("what", [("--containing", TEXT), ("--run", "r")])
def test_an_event_from_another_machines_spool_comes_without_redacted_content(cli, what):
    cli.append([said()])
    before = times.format_time(times.now())
    cli("redact", *what)
    cli.append([said(at=before), said("unrelated", "other", at=before), said("since then")])
    assert not holding(cli.ledger)
    assert holding(cli.ledger, "unrelated")
    assert holding(cli.ledger, "since then")
    assert len(cli.sql("SELECT seq FROM entries WHERE type = 'message.sent'")) == 4
    cli("verify")


def test_redact_fails_until_no_backup_or_bundle_holds_the_text(cli, tmp_path):
    backup, bundle = Cli(tmp_path / "backup"), tmp_path / "bundle.jsonl"
    cli.append([said("harmless")])
    cli("backup", tmp_path / "earlier")
    cli.append([said()])
    cli("backup", backup.ledger)
    cli("export", "--output", bundle)
    for _ in range(2):
        complaint = cli("redact", "--containing", TEXT, code=1).err
        assert f"backup {backup.ledger} still" in complaint
        assert f"bundle {bundle} still" in complaint
        assert "earlier" not in complaint
    cli("export", "--output", bundle)
    backup("redact", "--containing", TEXT)
    assert not holding(tmp_path)


def test_a_closed_ledger_is_redacted_without_forking_its_tree(cli, ledger):
    cli.append([said(), said("kept", id="kept")])
    log = ledger.reader()
    kept = log.find("default", "kept").seq
    with log.transaction():
        log.set_meta("closed", "it moved to kafka://elsewhere/name")
    seal = cli("seal").out
    cli("redact", "--containing", TEXT)
    assert not holding(cli.ledger)
    assert cli("seal").out == seal
    assert "1 redacted" in cli("verify").out

    with log.transaction():
        log.erase("default", [kept])
        log.set_meta("erasure/forged", log.erasures()[0].replace("[1]", f"[{kept}]"))
    assert "no entry redacts it" in cli("verify", code=1).out
