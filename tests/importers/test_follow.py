import json
import signal
import subprocess
from contextlib import closing

import pytest

from tallystick.importers.collect import Collector
from tallystick.importers.follow import Follower
from tallystick.importers.record import Recorder
from tallystick.importers.run import Event
from tallystick.importers.spool import Spool
from tallystick.importers.summary import Summary
from tallystick.streams.client.connection import Sender
from tallystick.streams.prices import Prices
from tests.importers.logs import (
    TOTALS,
    claude,
    claude_call,
    claude_result,
    codex_count,
    codex_meta,
    mini,
    write,
)
from tests.support import eventually, ndjson


class Watch:
    def __init__(self, folder, collector, ledger, word):
        self.log = folder / "a.jsonl"
        self.summary = collector.summary
        self._follower = Follower(collector, [str(folder / word)])
        self._recorder = Recorder(collector, ledger, Sender("me", mode="imported"), None)

    def add(self, text, path=None):
        with (path or self.log).open("a") as file:
            file.write(text)

    def poll(self):
        self._follower.poll()
        self._recorder.record()

    def stop(self):
        self._follower.stop()
        self._recorder.record()


@pytest.fixture(params=["", "a.jsonl"], ids=["folder", "file"])
def watch(request, tmp_path, ledger):
    (folder := tmp_path / "logs").mkdir()
    with closing(Collector(Summary(print), "default", Prices())) as collector:
        yield Watch(folder, collector, ledger, request.param)


def counted(cli):
    [row] = cli.sql(TOTALS)
    return row["runs"], row["tools"], row["calls"], row["input"]


def test_lines_that_arrive_in_pieces_are_read_whole(cli, watch):
    text = ndjson([claude_call("m1", "c1"), claude_result("c1"), claude("m2", 5)])
    watch.poll()
    for start in range(0, len(text), 97):
        watch.add(text[start : start + 97])
        watch.poll()
    assert counted(cli) == (1, 1, 2, 15)
    watch.add(text[:50])
    watch.stop()
    assert not watch.summary.refused
    assert "0 new events" in cli("import", "-", stdin=text).out


@pytest.mark.parametrize("rotation", ["rename", "truncate"])
def test_a_rotated_log_goes_on(cli, watch, tmp_path, rotation):
    watch.add(ndjson([codex_meta("a"), codex_count(1, 1)]))
    watch.poll()
    watch.add(ndjson([codex_count(3, 2)]))
    if rotation == "rename":
        watch.log.rename(tmp_path / "old")
    else:
        watch.poll()
        watch.log.write_text("")
    watch.add(ndjson([codex_count(7, 4), codex_count(15, 8), codex_count(31, 16)]))
    watch.poll()
    watch.stop()
    assert counted(cli) == (1, 0, 5, 31)
    assert not watch.summary.refused


@pytest.mark.parametrize("indent", [None, 2])
def test_a_document_that_is_rewritten_is_one_run(cli, watch, indent):
    for log in (mini("a", status=None), mini("ab", status=None), mini("abc")):
        text = json.dumps(log, indent=indent)
        for written in (text[:200], text):
            watch.log.write_text(written)
            watch.poll()
    watch.stop()
    assert counted(cli) == (1, 3, 3, 300)
    assert not watch.summary.refused


def test_a_call_that_is_still_running_is_counted_on_stopping(cli, watch):
    watch.add(ndjson([claude_call("m1", "c1")]))
    watch.poll()
    watch.stop()
    assert counted(cli) == (1, 1, 1, 10)


def test_a_file_that_is_refused_whole_takes_no_place_among_the_lines_of_another():
    with closing(Spool()) as spool:
        spool.add("growing", [Event(b"first", b"", None)], 1)
        spool.add("damaged", [Event(b"untrusted", b"", None)], 1)
        spool.discard("damaged")
        spool.add("growing", [Event(b"second", b"", None)], 2)
        [unit] = spool.ordered()
        assert list(spool.events(unit)) == [(1, b"first"), (2, b"second")]


def test_the_command_follows_until_it_is_stopped(cli, ledger, tmp_path):
    def entries():
        return sum(head.size for head in ledger.reader().heads())

    log = write(tmp_path / "a.jsonl", [claude("m1", 1)])
    with cli.spawn("import", log, "--follow", stdout=subprocess.PIPE) as process:
        try:
            size = eventually(entries)
            with log.open("a") as file:
                file.write(ndjson([claude("m2", 2)]))
            eventually(lambda: entries() > size)
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert counted(cli) == (1, 0, 2, 3)


def test_a_pipe_is_followed_to_its_end(cli):
    cli("import", "-", "--follow", stdin=ndjson([claude_call("m1", "c1")]))
    assert counted(cli) == (1, 1, 1, 10)
