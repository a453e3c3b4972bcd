"""`redact --before`, and the policy key that does the same by itself."""

import json
import time

import pytest

from tallystick.ledger.times import DAY, format_time, now
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.pipeline import submit_batches
from tallystick.streams.retention import last_sweep
from tests.support import event, shared

FIGURES = "SELECT * EXCLUDE (entries) FROM fleets JOIN silent_errors USING (fleet) ORDER BY fleet"


def run(name, days_ago, *, finished=True, **where):
    when = where | {"at": format_time(now() - days_ago * DAY)}
    return [
        event("run.started", name, task=f"task of {name}", **when),
        event("action.done", name, tool="ls", output=f"printed by {name}", usd=1, **when),
        *[event("run.finished", name, outcome="delivered", summary="done", **when)] * finished,
    ]


def with_content(cli):
    return [row["run"] for row in cli.sql("SELECT DISTINCT run FROM contents ORDER BY run")]


@pytest.fixture
def aged(cli):
    long_running = [*run("long", 50, finished=False), *run("long", 2)[2:]]
    cli.append([*run("old", 40), *run("open", 40, finished=False), *run("new", 3), *long_running])
    cli.append(run("elsewhere", 40, fleet="other"))
    return cli


def test_only_runs_that_finished_before_lose_their_content_and_every_figure_stays(aged):
    aged.append([event("verdict.given", "old", wrong=True, by="ann", note="a private remark")])
    figures = aged.sql(FIGURES)
    assert "1 run that ended" in aged("redact", "--before", "30d", "--fleet", "default").out
    assert with_content(aged) == ["elsewhere", "long", "new", "open"]
    assert "kept the content of 1 run" in aged("redact", "--before", "30d").err
    assert with_content(aged) == ["long", "new", "open"]
    assert aged.sql(FIGURES) == figures
    aged("verify")
    stored = b"".join(path.read_bytes() for path in aged.ledger.glob("log.db*"))
    assert b"printed by new" in stored
    assert b"printed by old" not in stored and b"private remark" not in stored

    entries = aged.sql("SELECT count(*) FROM entries")
    assert "No run" in aged("redact", "--before", "30d").out
    assert aged.sql("SELECT count(*) FROM entries") == entries
    aged("redact", "--before", "30d", "--run", "new", code=2)
    aged("redact", "--before", "a while", code=2)


def test_a_late_bill_spares_no_run_and_an_abandoned_one_goes_once_it_is_halted(aged):
    aged.append([event("usage.recorded", "old", usd=1)])
    aged("halt", "open", "--fleet", "default")
    assert aged("redact", "--before", "30d").err == ""
    assert with_content(aged) == ["long", "new"]


def test_a_session_goes_with_its_subagents_and_no_import_brings_it_back(cli):
    logs = [shared("formats/claude-code")]
    cli("import", *logs)
    assert "kept the content of 4 runs" in cli("redact", "--before", "now").err
    cli("import", *logs, "--finished")
    figures = cli.sql(FIGURES)
    assert cli("redact", "--before", "now").err == ""
    cli("import", *logs, "--finished")
    assert (with_content(cli), cli.sql(FIGURES)) == ([], figures)


def test_a_canary_goes_with_its_original_and_a_fork_stays_with_its_root(cli):
    long_ago = {"at": format_time(now() - 40 * DAY)}
    cli.append(
        [
            *run("old", 40),
            event("canary.planted", "copy", copy_of="old"),
            *run("copy", 0),
            event("run.forked", "abandoned", parent="old", checkpoint="c", **long_ago),
            event("action.done", "abandoned", tool="ls", output="x", **long_ago),
            *run("root", 40, finished=False),
            event("run.forked", "fork", parent="root", checkpoint="c", **long_ago),
            event("fork.finished", "fork", passed=True, summary="mended", **long_ago),
        ]
    )
    cli("redact", "--before", "30d")
    assert with_content(cli) == ["fork", "root"]


def test_a_backup_that_still_holds_it_is_named(aged, tmp_path):
    aged("backup", tmp_path / "saved")
    assert "saved still holds it" in aged("redact", "--before", "30d", code=1).err


def test_the_policy_erases_by_itself_once_a_day(aged, tmp_path):
    printed = last_sweep(str(aged.ledger))
    assert "all content is kept" in aged("redact", "--expired").out
    assert not printed.exists()
    (tmp_path / "policy.toml").write_text("[retention]\ncontent_days = 30\n")
    aged("policy", "set", tmp_path / "policy.toml")
    deadline = time.monotonic() + 60
    while "1 run that ended" not in printed.read_text():
        assert time.monotonic() < deadline, printed.read_text()
        time.sleep(0.05)
    assert with_content(aged) == ["elsewhere", "long", "new", "open"]
    aged.append(run("late", 40))
    assert "1 run that ended" in printed.read_text()


def test_a_stream_that_never_ends_still_has_its_content_expire(ledger, monkeypatch):
    sweeps = []
    monkeypatch.setattr("tallystick.streams.retention.sweep_if_due", sweeps.append)
    monkeypatch.setattr(ledger, "_tend_at", 0)
    batches = [(None, [json.dumps(event("run.started", "a")).encode()])]
    list(submit_batches(ledger, batches, Sender("owner"), {"retention": {"content_days": 30}}))
    assert sweeps == [str(ledger.folder.resolve())]
    ledger.close()
