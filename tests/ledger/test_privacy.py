"""Only its owner can read what holds a ledger's data."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, Cli, event


@pytest.fixture(autouse=True)
def no_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_HOME", str(tmp_path / "state" / "home"))
    usual = os.umask(0)
    yield
    os.umask(usual)


def open_to_others(folder):
    return [str(path) for path in folder.rglob("*") if path.stat().st_mode & 0o077]


def test_all_that_is_made_is_private_whatever_the_umask(cli, ledger, tmp_path):
    cli.append([event("message.sent", speaker="user", text="hello")])
    cli.sql("SELECT * FROM contents")
    cli("backup", tmp_path / "backup")
    cli("export", "--output", tmp_path / "bundle.jsonl")
    assert {"log.db-wal", "manifest.json"} <= {path.name for path in tmp_path.rglob("*")}
    assert open_to_others(tmp_path) == []


@pytest.mark.parametrize("shared", [False, True])
def test_a_released_ledger_is_tightened_when_its_owner_opens_it(tmp_path, shared):
    old = shutil.copytree(ROOT / "tests/product/ledgers/format-1/ledger", tmp_path / "old")
    (old / "cache").mkdir(exist_ok=True)
    (old / "cache" / "state.db").touch()
    if shared:
        (old / "notes.txt").touch()
    for path in [old, *old.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)
    Cli(old)("verify")
    assert open_to_others(tmp_path) == ([str(old), str(old / "notes.txt")] if shared else [])


@pytest.mark.parametrize(
    "step", ["backup.open_file", "backup.hide_from_git", "backup.open_private"]
)
def test_a_killed_backup_leaves_no_keys_and_can_be_run_again(cli, tmp_path, step):
    cli.append([event("run.started")])
    target = tmp_path / "backup"
    script = f"""if True:
        import os, sys
        from tallystick.cli.main import main
        from tallystick.ledger.store import backup
        {step} = lambda *_: os.kill(os.getpid(), 9)
        main(sys.argv[1:])
    """
    words = cli.words(["backup", target])
    assert subprocess.run([sys.executable, "-c", script, *words], check=False).returncode == -9
    assert not list(target.rglob("*keys*"))
    cli("backup", target)
    assert "not an empty folder" in cli("backup", target, code=2).err
    Cli(target).append([event("run.started", "next")])
