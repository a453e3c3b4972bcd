"""The command line and the SDK through a server, and the mirror that their reads use."""

import shutil
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.http import HttpLedger
from tests.kafka.support import on_kafka
from tests.server.support import serving
from tests.support import Cli, event, eventually, ndjson


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def holds(folder, text):
    return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_night_of_commands_gives_what_the_folder_gives(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_TOKEN", server.token("on-call", "admin"))
    cli, history, table = server.cli, tmp_path / "old.jsonl", tmp_path / "verdicts.csv"
    history.write_text(ndjson([event("run.finished", "old", outcome="delivered")]))
    table.write_text("run,wrong\nold,true\n")
    cli("import", history)
    cli("verdicts", table, "--run-column", "run", "--wrong-column", "wrong")
    cli.append([event("action.proposed", action="a", tool="refund", args={"usd": 5})])
    assert "refund" in cli("inbox").out
    cli("approve", "r", "a")
    cli("pause", "r")
    (tmp_path / "anchor").write_text(cli("seal").out)
    cli("verify", "--anchor", tmp_path / "anchor")
    report = cli("report", "--format", "json").json()
    assert report == server.local("report", "--format", "json").json()
    assert report["fleets"][0]["silent_errors"]["found"] == 1
    assert cli.sql("SELECT DISTINCT reviewer FROM reviews") == [{"reviewer": "on-call"}]


def test_a_redaction_reaches_the_mirror(server, home):
    def redact(cli, seq):
        cli.append([{"id": f"x{seq}", "type": "content.redacted", "entries": [seq]}])

    server.post(
        [event("message.sent", speaker="user", text=t) for t in ("first-word", "last-word")]
    )
    first, last = (row["seq"] for row in server.cli.sql("SELECT seq FROM contents ORDER BY seq"))
    assert holds(home / "mirrors", "first-word")
    redact(server.cli, first)
    assert not holds(home / "mirrors", "first-word")
    redact(server.local, last)
    assert server.cli.sql("FROM contents") == []
    assert not holds(home / "mirrors", "last-word")


def test_a_mirror_that_is_damaged_or_ahead_is_fetched_again(server, home):
    server.post([event("run.started")])
    with closing(HttpLedger(server.url)) as ledger:
        folder, heads = ledger.reader().folder, ledger.reader().heads()
    with closing(sqlite3.connect(folder / "log.db")) as db, db:
        db.execute("UPDATE fleets SET size = size * 2")
    for spoil in (
        lambda: None,
        lambda: (folder / "log.db").write_text("junk"),
        lambda: shutil.rmtree(folder),
    ):
        spoil()
        with closing(HttpLedger(server.url)) as ledger:
            assert ledger.reader().heads() == heads


def test_verify_sees_a_change_at_the_server_that_the_mirror_would_hide(server, home):
    server.post([event("run.started", agent="honest"), event("action.done", tool="t")])
    with closing(HttpLedger(server.url)) as ledger:
        ledger.reader()
    with closing(sqlite3.connect(server.location / "log.db")) as db, db:
        db.execute("UPDATE entries SET body = replace(body, 'honest', 'forged') WHERE seq = 1")
    assert "entry 1" in server.cli("verify", code=1).out


def test_a_server_that_is_down_or_frozen_is_a_clear_error():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert f"cannot reach {url}" in Cli(url)("report", code=1).err
        silent.listen()
        with pytest.raises(LedgerUnavailableError, match="timed out"):
            HttpLedger(url, silence_seconds=0.1).submit([event("run.started")], Sender("me"))
    assert "URL" in Cli("http://127.0.0.1:port")("report", code=2).err


def test_a_busy_server_is_waited_for(server):
    ledger = HttpLedger(server.url, silence_seconds=1)
    with closing(SqliteLog(server.location)) as log, closing(ledger):
        with ThreadPoolExecutor(1) as pool, log.exclusive():
            sending = pool.submit(ledger.submit, [event("run.started")], Sender("me"))
            eventually(lambda: b'route="/health"' in server.service.metrics.page(None))
        assert sending.result()[0].status == "recorded"


def test_a_proxy_in_the_environment_is_not_used(server, monkeypatch):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with closing(HttpLedger(server.url)) as ledger:
            assert ledger.submit([event("run.started")], Sender("me"))[0].status == "recorded"


def test_the_client_loads_no_heavy_library():
    code = "import sys, tallystick.streams.client.http; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"river", "fastapi", "starlette", "duckdb", "polars", "kafka"} & set(loaded)


@on_kafka
def test_it_serves_a_kafka_ledger(kafka_url):
    with serving(kafka_url) as site:
        agent, reviewer = site.token("bot", "agent"), site.token("on-call", "reviewer", "default")
        ask = {"action": "a", "tool": "refund", "args": {"usd": 5}}
        assert site.post([event("action.proposed", **ask)], agent)[-1]["decision"] == "ask"
        [waiting] = site.sql("SELECT action FROM inbox", reviewer)
        review = event("review.decided", action=waiting["action"], decision="approve")
        site.post([review | {"reviewer": "me"}], agent, status=403)
        assert site.post([review], reviewer)[-1]["reviewer"] == "on-call"
        assert site.get("/v1/status", agent, run="r")["requests"] == {"a": {"state": "approved"}}
        assert site.post([event("action.proposed", **ask)], agent)[-1]["decision"] == "allow"
        assert site.sql("SELECT reviewer FROM reviews", reviewer) == [{"reviewer": "on-call"}]
        assert site.get("/health") == {"status": "ok"}
