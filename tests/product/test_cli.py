import subprocess
import sys

import pytest

from tallystick.cli.main import COMMANDS
from tests.support import event, ndjson

NAMES = [name for group in COMMANDS.values() for name in group]


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "tallystick", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()
    }
    assert "click" in loaded
    assert not loaded & {"river", "duckdb", "polars", "pydantic", "kafka"}
    assert all(name in done.stdout for name in NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_every_command_explains_itself(cli, name):
    assert cli(name, "--help").out.startswith(f"Usage: tallystick {name} ")


def test_wrong_usage_exits_with_2(cli):
    assert "'report'" in cli("reprot", code=2).err
    assert "a ledger is a folder" in cli("report", "--ledger", "ftp://x", code=2).err


@pytest.mark.parametrize(
    "words", [["report"], ["sql", "select 1"], ["verify"], ["seal"], ["replay"]]
)
def test_reading_makes_no_ledger(cli, words):
    assert "there is no ledger" in cli(*words, code=1).err
    assert not cli.ledger.exists()


def test_the_ledger_is_the_option_then_the_variable_then_the_default(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "words", lambda words: list(words))
    line = ndjson([event("run.started")])
    cli("append", stdin=line)
    monkeypatch.setenv("TALLYSTICK_LEDGER", "from variable")
    cli("append", stdin=line)
    cli("append", "--ledger", "from option?#", stdin=line)
    made = {path.parent.name for path in tmp_path.glob("*/log.db")}
    assert made == {".tallystick", "from variable", "from option?#"}
