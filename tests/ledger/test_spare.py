"""A ledger with spare links outlasts the removal of its folder."""

import json
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from tallystick.ledger.errors import LedgerError
from tallystick.ledger.store.spare import SpareLinks
from tallystick.streams.client.folder import FolderLedger
from tests.support import event

KILLED = """
import os, pathlib, sys
from tallystick.ledger.store.spare import SpareLinks
from tallystick.ledger.store.sqlite import SqliteLog
log = SqliteLog(pathlib.Path(sys.argv[1]))
with SpareLinks.of(log.folder).kept():
    with log.transaction():
        log.set_meta("note", "in the journal")
    os._exit(0)
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / ".git").mkdir()
    FolderLedger(tmp_path / "ledger", create=True).close()
    return tmp_path / "ledger"


def note(ledger, name):
    with ledger.reader().transaction():
        ledger.reader().set_meta(name, "kept")


def test_writers_old_and_new_share_the_log_that_is_put_back(folder):
    with closing(FolderLedger(folder)) as first, SpareLinks.of(folder).kept():
        note(first, "a")
        shutil.rmtree(folder)
        note(first, "b")
        shutil.rmtree(folder)
        with closing(FolderLedger(folder, create=True)) as second:
            note(second, "c")
        shutil.rmtree(folder)
    with closing(FolderLedger(folder)) as ledger:
        assert [ledger.reader().meta(name) for name in "abc"] == ["kept"] * 3
        assert ledger.keys()
    shutil.rmtree(folder)
    with pytest.raises(LedgerError, match="there is no ledger"):
        FolderLedger(folder)


def test_the_next_command_puts_back_what_a_killed_keeper_left(folder):
    subprocess.run([sys.executable, "-c", KILLED, folder], check=True)
    shutil.rmtree(folder)
    with closing(FolderLedger(folder, create=True)) as ledger:
        assert ledger.reader().meta("note") == "in the journal"
    assert not SpareLinks.of(folder).place.exists()


def test_a_write_says_that_the_ledger_came_back_and_a_second_removal_stands(cli, folder):
    subprocess.run([sys.executable, "-c", KILLED, folder], check=True)
    for told in ("has been put back", "new ledger"):
        shutil.rmtree(folder)
        assert told in cli("append", stdin=json.dumps(event("run.started", "a"))).err


def test_a_redaction_names_the_log_that_a_copy_displaced(cli, folder, tmp_path):
    cli.append([event("run.started", "a", task="confidential")])
    shutil.copytree(folder, tmp_path / "copy")
    subprocess.run([sys.executable, "-c", KILLED, folder], check=True)
    shutil.rmtree(folder)
    (tmp_path / "copy").rename(folder)
    result = cli("redact", "--run", "a", code=1)
    [displaced] = SpareLinks.of(folder).displaced()
    assert f"{displaced}, still holds it" in result.out + result.err
