import time

import pytest

import tallystick
from tests.sdk.support import background, entries, field
from tests.support import eventually


def fork(branch, directive):
    branch.call(lambda: None, {}, tool="edit")
    return tallystick.ForkResult(True, "same", matches_parent=False)


def test_the_floor_runs_the_users_checks(cli, sdk, tools):
    asked = []
    checks = {"tests": lambda directive: asked.append(directive.trigger) is None}
    with sdk("[checks]\nfloor_steps = 2").run(checks=checks) as run:
        for n in range(5):
            run.call(tools.look, {"n": n})
    assert asked == ["floor", "floor", "final"]
    assert all(field(cli.ledger, "check.done", "directive"))


def test_a_run_without_checks_says_that_it_skipped_them(cli, sdk):
    sdk().run().deliver()
    assert field(cli.ledger, "directive.acknowledged", "status") == ["skipped"]


def test_a_suite_that_the_policy_names_cannot_be_skipped(sdk):
    with pytest.raises(tallystick.DeniedError, match="left out: tests"):
        sdk("[suites.tests]").run().deliver()


def test_a_failed_final_check_stops_delivery_until_it_is_mended(cli, sdk, tools):
    def unit(_):
        assert tools, "nothing was edited"
        return True

    run = sdk("[compute]\npause = false\nthrottle = 1").run(checks={"unit": unit})
    with pytest.raises(tallystick.DeniedError, match="final check failed: unit"):
        run.deliver()
    assert "nothing was edited" in field(cli.ledger, "check.done", "output")[0]
    run.call(tools.edit, {})
    run.deliver()
    assert field(cli.ledger, "run.finished", "outcome") == ["delivered"]


def test_leaving_the_block_with_a_failed_check_fails_the_run(cli, sdk):
    with pytest.raises(tallystick.DeniedError), sdk().run(checks={"tests": lambda _: False}):
        pass
    assert field(cli.ledger, "run.finished", "outcome") == ["failed"]


def test_an_exit_code_is_not_taken_for_a_verdict(sdk):
    with pytest.raises(TypeError, match="bool"):
        sdk().run(checks={"tests": lambda _: 1}).deliver()
    with pytest.raises(TypeError, match="bool"):
        sdk().run().check("tests", 1)


def test_a_check_cannot_chase_its_own_tail(sdk, tools):
    run = sdk().run(checks={"tests": lambda _: bool(run.call(tools.look, {}))})
    with pytest.raises(tallystick.UsageError, match="own tools"):
        run.deliver()


def test_a_paused_run_waits_until_it_is_resumed(cli, sdk, tools):
    run = sdk().run("r")
    run.obey()
    cli("pause", "r")
    call = background(run.call, tools.look, {})
    eventually(lambda: entries(cli.ledger, "directive.acknowledged"))
    assert not tools
    cli("resume", "r")
    assert call.result(120) == "seen"


def test_a_halt_raises_and_ends_the_run(cli, sdk, tools):
    with pytest.raises(tallystick.HaltedError, match="halted by ann"), sdk().run("r") as run:
        run.call(tools.look, {})
        cli("halt", "r", "--reviewer", "ann")
        run.call(tools.look, {})
    assert len(tools) == 1
    assert field(cli.ledger, "run.finished", "outcome") == ["halted"]


def test_outside_the_low_band_a_run_rests_in_proportion_to_its_work(sdk, monkeypatch):
    bands = "[bands]\nmedium_up = 0\nmedium_down = 0\n[compute]\nthrottle = 0.25"
    run, rests = sdk(bands).run(), []
    run.obey()
    time.sleep(0.1)
    monkeypatch.setattr(time, "sleep", rests.append)
    run.obey()
    assert run.status().speed == 0.25
    assert max(rests) >= 0.3


def test_a_supervisor_runs_the_forks_and_adopts_their_result(cli, sdk):
    adopted, checks = [], {"golden": lambda _: bool(adopted)}
    options = {"checks": checks, "fork": fork, "adopt": adopted.append, "wait": 60}
    with sdk(role="supervisor").run("r", **options) as run:
        run.checkpoint("good")
        run.check("golden", True)
        run.checkpoint("bad")
        run.check("golden", False)
        run.obey()
    assert [directive.branch for directive in adopted] == ["r/fork-1"]
    assert field(cli.ledger, "run.forked", "checkpoint") == ["good", "good"]
    assert field(cli.ledger, "run.finished", "outcome") == ["delivered"]


@pytest.mark.parametrize("options", [{}, {"fork": fork, "adopt": print}])
def test_an_agent_cannot_clear_itself(cli, sdk, options):
    run = sdk().run("r", wait=0, **options)
    run.check("golden", False)
    with pytest.raises(tallystick.PendingError, match="paused"):
        run.obey()
    [item] = cli("inbox", "--format", "json").json()
    assert item["choices"]["resume"].startswith("tallystick resume r ")
    cli("resume", "r")
    run.obey()


def test_an_agent_may_try_a_fork_outside_the_low_band(sdk, tools):
    with pytest.raises(tallystick.DeniedError) as denial:
        sdk().run().call(tools.look, {}, tool="tallystick.fork")
    medium = sdk("[bands]\nmedium_up = 0\nmedium_down = 0").run(wait=0)
    assert medium.call(tools.look, {}, tool="tallystick.fork") == "seen"
    assert denial.value.code == "no_forks"
