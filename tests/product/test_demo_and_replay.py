import json
import shlex
import shutil
import time
from itertools import count

import pytest

from tallystick.governor.rules import bands
from tallystick.lab import demo as simulation
from tallystick.ledger import times
from tests.support import Cli, event

pytestmark = pytest.mark.xdist_group("demo")


@pytest.fixture
def demo(demo_ledger, tmp_path):
    shutil.copytree(demo_ledger, tmp_path / "demo")
    return Cli(tmp_path / "demo")


def test_the_demo_is_declared_simulated_and_shows_the_governor_at_work(demo, demo_report):
    assert "Simulated" in demo_report
    assert "95% interval" in demo_report
    seen = {row["type"] for row in demo.sql("select distinct type from entries")}
    assert {"band.changed", "forks.resolved", "approval.requested", "verdict.given"} <= seen
    demo("verify")


def test_the_demo_names_a_run_whose_alarm_and_forks_are_worth_reading(demo, demo_report):
    program, *words = shlex.split(demo_report.splitlines()[-1])
    assert (program, words[0]) == ("tallystick", "explain")
    story = demo(*words).out
    # The ledger's key draws the checks, so the run may or may not have left the high band.
    assert "(peak high)" in story or "; high band" in story
    assert "Redid the work" in story
    assert "; 0 steps" not in story


def test_replay_gives_the_same_decisions_and_notices_other_ones(demo, monkeypatch):
    [result] = demo("replay", "--format", "json").json()
    [counted] = demo.sql("select count(*) as n from entries where body->>'role' = 'governor'")
    assert (result["decisions"], result["difference"]) == (counted["n"], None)
    monkeypatch.setattr(bands, "NOTICEABLE", 0.5)
    assert "now leads to" in demo("replay", code=1).out


def test_replay_under_another_policy_writes_nothing_and_states_its_limit(demo, tmp_path):
    policy = tmp_path / "strict.toml"
    policy.write_text("[bands]\nmedium_up = 0.2\nmedium_down = 0.1\n[checks]\nfloor_steps = 5\n")
    before = demo("seal").out
    result = demo("replay", "--policy", policy, "--format", "json", "--plot", tmp_path / "a.png")
    [trial] = result.json()
    recorded, replayed = trial["recorded"], trial["replayed"]
    [flagged] = demo.sql("select count(distinct run) as n from band_changes")
    assert flagged["n"] == recorded["flagged"] < replayed["flagged"] == len(trial["flagged"])
    assert recorded["runs"] == replayed["runs"] == 120  # Forks are not runs.
    assert recorded["checks"] < replayed["checks"]
    assert "cannot know what an intervention would have changed" in result.err
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert demo("seal").out == before


def test_replay_counts_the_reviews_that_imported_calls_would_have_needed(cli, tmp_path):
    calls = [event("action.done", tool="bash", args={"command": c}) for c in ("ls", "git push")]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, calls)))
    cli("import", tmp_path / "log.jsonl")
    (tmp_path / "p.toml").write_text(
        '[tools]\nirreversible = ["bash(git push*)"]\nunlisted = "low"'
    )
    assert "approvals asked" in cli("replay", "--policy", tmp_path / "p.toml").out
    [trial] = cli("replay", "--policy", tmp_path / "p.toml", "--format", "json").json()
    assert (trial["recorded"]["approvals_asked"], trial["replayed"]["approvals_asked"]) == (0, 1)


def test_fit_and_calibrate_never_pool_simulated_runs_with_real_ones(demo, tmp_path):
    real = Cli(tmp_path / "real")
    for cli in (demo, real):
        for run in map(str, range(20)):
            done = event("action.done", run, tool="read_file")
            cli.append([done, event("run.finished", run, outcome="delivered")])
    for words in (["lab", "fit"], ["calibrate", "--high", "5%"]):
        result = demo(*words)
        assert result.out == real(*words).out
        assert "left out 120 simulated runs" in result.err
        assert "Simulated" in demo(*words, "--fleet", "demo").err


def test_an_interrupted_demo_is_finished_by_running_it_again(cli, monkeypatch):
    send, batches = simulation._send, count()

    def interrupted(*arguments):
        if next(batches) == 90:
            raise KeyboardInterrupt
        return send(*arguments)

    monkeypatch.setattr(simulation, "_send", interrupted)
    assert "same command finishes" in cli("demo", code=130).err
    next_day = times.now() + 24 * 60 * times.MINUTE
    monkeypatch.setattr(time, "time_ns", lambda: next_day * 1000)
    result = cli("demo")
    assert "Finishing the interrupted" in result.err
    assert "95% interval" in result.out
    [runs] = cli.sql("select count(*) as n, sum(delivered::int) as done from runs where run = root")
    assert runs["n"] == 120 and runs["done"] > 100
    assert "already has" in cli("demo").err


def test_the_demo_adds_nothing_to_a_real_fleet_of_its_name(cli):
    cli.append([event("run.started", fleet="demo")])
    assert "not the simulated one" in cli("demo", code=2).err
