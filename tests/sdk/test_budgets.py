import math

import pytest

import tallystick
from tallystick.ledger._times import parse_time
from tallystick.streams._folder import FolderLedger
from tests.sdk.support import agent, field

NOBODY_ASKED = '[gate]\nmode = "none"\n[budget]\n'

# Forked after the imports, which would otherwise be paid for by each of them.
RACE = """
    import multiprocessing
    import tallystick.streams._writer

    def spend(start, answered):
        run = tallystick.Ledger(sys.argv[1]).run()
        start.wait()
        try:
            run.call(answered.wait, {}, tool="train", estimate_usd=float(sys.argv[3]))
        except tallystick.DeniedError as denial:
            answered.wait()
            sys.exit(3 if denial.code == "over_budget" else 1)

    tallystick.Ledger
    context, count = multiprocessing.get_context("fork"), int(sys.argv[2])
    barriers = context.Barrier(count, timeout=100), context.Barrier(count, timeout=100)
    racers = [context.Process(target=spend, args=barriers) for _ in range(count)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    print(*sorted(racer.exitcode for racer in racers))
"""


@pytest.mark.parametrize(
    ("caps", "processes", "usd", "allowed"),
    [("fleet_usd = 1.00", 10, 0.30, 3), ("fleet_usd = 100\nrun_usd = 60", 2, 60, 1)],
)
def test_processes_that_race_never_pass_a_cap(cli, policy, caps, processes, usd, allowed):
    cli("policy", "set", policy(NOBODY_ASKED + caps))
    with agent(RACE, cli.ledger, processes, usd) as race:
        exits = race.communicate(timeout=200)[0].split()
    assert exits == ["0"] * allowed + ["3"] * (processes - allowed)
    assert field(cli.ledger, "action.done", "nano_usd") == [round(usd * 1e9)] * allowed


@pytest.mark.parametrize("usd", [math.nan, math.inf, -50])
def test_a_cost_that_is_none_is_refused(sdk, tools, usd):
    ledger = sdk(NOBODY_ASKED + "fleet_usd = 10")
    run = ledger.run()
    with pytest.raises(tallystick.InputError):
        run.usage(usd=usd)
    with pytest.raises(tallystick.InputError):
        run.call(tools.train, {}, estimate_usd=usd)
    assert not tools
    with pytest.raises(tallystick.InputError, match="the estimate was charged"):
        run.call(tools.train, {}, estimate_usd=2, usd=lambda _: usd)
    assert ledger.sql("SELECT sum(usd) FROM spend").item() == 2


def test_the_true_cost_frees_the_rest_of_the_reservation(sdk, tools):
    run = sdk(NOBODY_ASKED + "run_usd = 10").run()
    for _ in range(3):
        run.call(tools.train, {}, estimate_usd=8, usd=lambda _: 1)
    with pytest.raises(tallystick.DeniedError, match="run_usd is 10, of which 3"):
        run.call(tools.train, {}, estimate_usd=8)


def test_a_costly_call_with_no_estimate_is_asked_about(sdk, tools):
    with pytest.raises(tallystick.PendingError, match="no estimate"):
        sdk(NOBODY_ASKED).run(wait=0).call(tools.train, {})


def test_a_period_resets_in_its_own_zone(cli, sdk, tools, monkeypatch):
    now = [parse_time("2026-03-01T14:59:58Z")]
    timed = FolderLedger(cli.ledger, create=True, clock=lambda: now[0])
    monkeypatch.setattr("tallystick._sdk.link.connect", lambda *_, **__: timed)
    caps = 'fleet_usd = 1\nperiod = "day"\nresets_at = "00:00+09:00"'
    run = sdk(NOBODY_ASKED + caps).run()
    run.call(tools.train, {}, estimate_usd=0.9)
    with pytest.raises(tallystick.DeniedError):
        run.call(tools.train, {}, estimate_usd=0.9)
    now[0] = parse_time("2026-03-01T15:00:01Z")
    run.call(tools.train, {}, estimate_usd=0.9)
    assert len(tools) == 2


def test_a_run_that_spent_its_budget_pauses_but_may_deliver(cli, sdk):
    run = sdk("[budget]\nrun_usd = 1").run(wait=0)
    with pytest.raises(tallystick.PendingError, match="paused"):
        run.usage(usd=1.5)
    run.deliver()
    assert field(cli.ledger, "run.finished", "outcome") == ["delivered"]
