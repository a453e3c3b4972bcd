import math

import pytest

import tallystick
from tallystick.ledger.times import parse_time
from tallystick.streams.client.folder import FolderLedger
from tests.sdk.support import agent, entries, field

NOBODY_ASKED = '[gate]\nmode = "none"\n[budget]\n'

# Forked after the imports, which would otherwise be paid for by each of them.
RACE = """
    import multiprocessing
    import tallystick.streams.writer

    def spend(fleet, usd, start, answered):
        run = tallystick.Ledger(sys.argv[1], fleet=fleet).run()
        start.wait()
        try:
            run.call(answered.wait, {}, tool="train", estimate_usd=usd)
        except tallystick.DeniedError as denial:
            answered.wait()
            sys.exit(3 if denial.code == "over_budget" else 1)

    tallystick.Ledger
    context = multiprocessing.get_context("fork")
    for race in sys.argv[2:]:
        fleet, count, usd = race.split()
        barriers = [context.Barrier(int(count), timeout=100) for _ in range(2)]
        args = fleet, float(usd), *barriers
        racers = [context.Process(target=spend, args=args) for _ in range(int(count))]
        for racer in racers:
            racer.start()
        for racer in racers:
            racer.join()
        print(*sorted(racer.exitcode for racer in racers), flush=True)
"""


def test_processes_that_race_never_pass_a_cap(cli, policy):
    caps = {"many": "fleet_usd = 1.00", "two": "fleet_usd = 100\nrun_usd = 60"}
    for fleet, cap in caps.items():
        cli("policy", "set", policy(NOBODY_ASKED + cap), "--fleet", fleet)
    with agent(RACE, cli.ledger, "many 10 0.30", "two 2 60") as race:
        exits = race.communicate(timeout=200)[0].splitlines()
    assert exits == ["0 0 0 3 3 3 3 3 3 3", "0 3"]
    spent = [[e.data["nano_usd"] for e in entries(cli.ledger, "action.done", f)] for f in caps]
    assert spent == [[300_000_000] * 3, [60_000_000_000]]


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
    monkeypatch.setattr("tallystick.sdk.link.connect", lambda *_, **__: timed)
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
