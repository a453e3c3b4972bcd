import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tallystick.cli.main import COMMANDS
from tests.support import event, ndjson, require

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


def test_one_append_loads_no_heavy_library(tmp_path):
    words = ["-X", "importtime", "-m", "tallystick", "--ledger", tmp_path / "ledger", "append"]
    given = ndjson([event("action.done", tool="bash", args="pytest")])
    done = subprocess.run([sys.executable, *words], input=given, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "tallystick.governor.decide" in loaded
    assert not loaded & {"river", "scipy", "numpy", "duckdb", "polars", "kafka"}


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


def test_an_argument_may_look_like_an_option(cli):
    cli.append([event("run.started", "-1"), event("run.started", "--x")])
    assert cli("pause", "-1", "--note", "-h").out == "run -1: paused\n"
    assert cli("pause", "--", "--x").out == "run --x: paused\n"
    assert cli.sql("-- the answer\nselect 1 as a where 1=1") == [{"a": 1}]
    assert "not a number from 0" in cli("settle", "r", "a", "--usd", "-1", code=2).err


def test_an_option_may_stand_before_or_after_a_subcommand(cli, tmp_path):
    cli.append([event("run.started")])
    for words in ("audit --format json", "audit --format json list", "audit list --format json"):
        assert cli(*words.split()).json() == []
    cli("audit", "--fleet", "absent", "list", code=1)
    for words in (
        ["--ledger", tmp_path / "absent", "list"],
        ["list", "--ledger", tmp_path / "absent"],
    ):
        assert "there is no ledger" in cli("token", *words, code=1).err


def test_wrong_usage_cannot_drive_the_terminal(cli):
    assert "\x1b" not in cli("report", "\x1b[2J", code=2).err


def test_ctrl_c_exits_with_130(cli, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr("tallystick.ledger.events.event_schema", interrupt)
    assert cli("schema", code=130).err == ""


def test_a_closed_pipe_is_quiet(cli):
    reader, writer = os.pipe()
    os.close(reader)
    with cli.spawn("schema", stdout=writer, stderr=subprocess.PIPE) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def shell_options(shell, home):
    require(shutil.which(shell), shell)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {"cwd": home, "env": {"PATH": path, "HOME": str(home), "TERM": "xterm"}, "timeout": 120}


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes_commands_flags_and_choices(shell, tmp_path):
    options = shell_options(shell, tmp_path)
    setup = "autoload -U compinit; compinit -u\n" if shell == "zsh" else ""
    (tmp_path / f".{shell}rc").write_text(f'{setup}eval "$(tallystick completion {shell})"\n')
    keyboard, terminal = pty.openpty()
    numbers = "--rate 1% --days 1 --task-minutes 1 --review-seconds 1"
    os.write(keyboard, f"tallystick pla\t{numbers} --form\tj\t> out; exit\n".encode())
    try:
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
        subprocess.run([shell, "-i"], start_new_session=True, check=True, **streams, **options)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert json.loads((tmp_path / "out").read_text())["tasks"] == 299


def test_fish_completes_subcommands_and_files(tmp_path):
    (tmp_path / "mine.toml").touch()
    script = (
        "tallystick completion fish | source; "
        "complete -C 'tallystick policy ch'; complete -C 'tallystick policy check mi'"
    )
    options = shell_options("fish", tmp_path)
    done = subprocess.run(["fish", "-c", script], capture_output=True, text=True, **options)
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["check", "mine.toml"]
