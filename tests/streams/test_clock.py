"""Wrong clocks, on the real write path, with the views asked whether they agree."""

import shutil
from contextlib import closing

import pytest

from tallystick.governor.rules import clock as clock_rules
from tallystick.ledger.entry import Entry
from tallystick.ledger.times import MINUTE, format_time, parse_time, to_datetime
from tallystick.queries.database import Database
from tallystick.streams import replay, sequencer
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tests.support import Cli, event

pytestmark = pytest.mark.filterwarnings("ignore:the clock is")

HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY
NOON = parse_time("2026-03-10T12:00:00Z")
POLICY = {"budget": {"fleet_usd": 10, "period": "day"}, "tools": {"low": ["read"]}}


class Site:
    def __init__(self, folder):
        self.folder, self.now, self.probes = folder, NOON, 0
        self.ledger = FolderLedger(folder, create=True, clock=lambda: self.now)

    def at(self, offset):
        self.now = NOON + offset
        return self

    def send(self, kind, run="r", **fields):
        [receipt] = self.ledger.submit([event(kind, run, **fields)], Sender("test"), POLICY)
        assert receipt.status == "recorded", receipt
        return receipt.decisions

    def ask(self, action="a"):
        return self.send("action.proposed", action=action, tool="refund")[-1]["decision"]

    def approve(self, action="a"):
        assert self.ask(action) == "ask"
        self.send("review.decided", action=action, decision="approve", reviewer="ann")

    def requests(self):
        return {a: r["state"] for a, r in self.ledger.status("default", "r")["requests"].items()}

    def spend(self, usd):
        self.send("usage.recorded", "spender", usd=usd)

    def rows(self, sql):
        with Database(self.ledger.reader()) as database:
            database.rows(f"CREATE MACRO now() AS TIMESTAMPTZ '{format_time(self.now)}'")
            return [tuple(row.values()) for row in database.rows(sql)]

    def spent(self):
        """What the view says before the next write, once the gate has said the same."""
        [(shown,)] = self.rows("SELECT coalesce(spent, 0) FROM budgets")
        self.probes += 1
        call = {"action": "big", "tool": "read", "estimate_usd": 99}
        reason = self.send("action.proposed", f"probe{self.probes}", **call)[-1]["reason"]
        assert f"of which {shown:g} is spent" in reason
        return shown

    def entries(self, kind):
        entries = (Entry.decode(r.body) for r in self.ledger.reader().records("default"))
        return [entry for entry in entries if entry.type == kind]

    def reopen(self):
        self.ledger.close()
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        self.ledger = FolderLedger(self.folder, clock=lambda: self.now)


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "ledger")
    yield site
    with closing(site.ledger):
        reader = site.ledger.reader()
        assert replay.compare(reader, reader.heads()[0]).difference is None
    Cli(site.folder)("verify")


@pytest.mark.parametrize(("ahead", "born_ahead"), [(YEAR, False), (YEAR, True), (3 * DAY, False)])
def test_deadlines_and_caps_recover_from_one_write_far_ahead(site, ahead, born_ahead):
    if not born_ahead:
        site.spend(6)
    site.at(ahead).spend(1)
    site.at(HOUR).approve()
    assert site.ask("b") == "ask"
    assert site.spent() == (1 if born_ahead else 7)
    assert site.rows("SELECT expires_at FROM inbox") == [(to_datetime(NOON + 25 * HOUR),)]
    site.reopen()
    assert site.at(13 * HOUR - 1).requests() == {"a": "approved", "b": "waiting"}
    assert site.at(13 * HOUR).requests() == {"b": "waiting"}
    assert site.at(25 * HOUR).requests() == {}
    for day in (2, 3, 4):
        assert site.at(day * DAY).spent() == 0
        site.spend(day)
    assert site.spent() == 4


def test_what_was_written_far_ahead_is_dated_by_the_entry_before_it(site):
    site.spend(6)
    site.at(YEAR).spend(1)
    site.ask()
    site.at(HOUR).spend(2)
    today = to_datetime(NOON)
    assert site.rows("SELECT day, sum(usd) FROM daily_spend GROUP BY day") == [(today.date(), 9)]
    lapses = to_datetime(NOON + DAY)
    assert site.rows("SELECT waiting_since, expires_at FROM inbox") == [(today, lapses)]
    assert site.at(DAY - 1).requests() == {"a": "waiting"}
    assert site.at(DAY).requests() == {}


def test_a_run_delivered_far_ahead_counts_in_its_true_period(site):
    site.send("run.started")
    site.at(YEAR).send("run.finished", outcome="delivered")
    site.send("run.started", "later")
    site.at(HOUR).send("run.finished", "later", outcome="delivered")
    site.at(2 * HOUR).send("verdict.given", wrong=False)
    noon, one = to_datetime(NOON), to_datetime(NOON + HOUR)
    times = "SELECT started_at, last_event_at, finished_at, delivered_at FROM runs JOIN audits"
    assert site.rows(f"{times} USING (run) ORDER BY run") == [(noon, one, one, one), (noon,) * 4]


def test_nothing_that_expired_revives(site):
    site.approve()
    site.at(YEAR).spend(1)
    assert site.at(MINUTE).ask() == "ask"


@pytest.mark.parametrize("born_ahead", [False, True])
def test_an_approval_given_far_ahead_is_not_good_a_month_later(site, born_ahead):
    if not born_ahead:
        site.spend(1)
    site.at(YEAR).approve()
    assert site.at(30 * DAY).ask() == "ask"


def test_silence_and_overdue_reservations_are_noticed_on_time(site):
    site.spend(1)
    site.at(YEAR).spend(1)
    site.at(HOUR).send("run.started", "quiet")
    site.send("action.proposed", action="a", tool="read", estimate_usd=1)
    for kind, run, due in [("run.silent", "quiet", 90), ("reservation.overdue", "r", 420)]:
        site.at(due * MINUTE - 1).requests()
        site.at(due * MINUTE).requests()
        assert [e.written_at for e in site.entries(kind) if e.run == run] == [site.now]


def test_a_ledger_frozen_by_a_writer_that_kept_the_last_time_recovers(site, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(sequencer.clock, "step", lambda state, wall: None)
        site.spend(1)
        site.at(YEAR).spend(1)
        site.at(HOUR).approve()
        site.spend(9)
    site.reopen()
    assert site.at(30 * DAY).ask() == "ask"
    assert site.spent() == 0
    assert site.ledger.status("default", "spender")["state"] == "running"


@pytest.mark.parametrize("behind", [13 * HOUR, 3 * DAY, YEAR])
def test_a_clock_that_is_behind_for_a_while_resets_no_cap(site, behind):
    site.spend(6)
    site.at(-behind).spend(1)
    assert site.at(-behind + 2 * HOUR).spent() == 7
    assert site.at(3 * HOUR).spent() == 7
    assert site.at(12 * HOUR).spent() == 0


def test_midnight_twice_over_resets_a_cap_once(site):
    site.spend(5)
    site.at(12 * HOUR + 5 * MINUTE).spend(3)
    site.at(12 * HOUR - 5 * MINUTE).spend(1)
    assert site.at(12 * HOUR + 10 * MINUTE).spent() >= 4
    assert site.at(36 * HOUR).spent() == 0


def test_steps_back_do_not_lengthen_an_approval(site):
    site.approve()
    for _ in range(2):
        assert site.at(5 * HOUR).requests() == {"a": "approved"}
        site.at(0).requests()
        site.at(4 * HOUR).requests()
        site.at(-HOUR).requests()
    assert site.at(3 * HOUR).requests() == {}


@pytest.mark.parametrize("skew", [clock_rules.JITTER // 2, 20 * MINUTE])
def test_writers_that_take_turns_with_skewed_clocks_raise_no_alarm(site, skew):
    site.approve()
    for turn in range(1, 41):
        site.at(turn * MINUTE // 6 - turn % 2 * skew).send("message.sent", speaker="agent", text="")
    assert site.entries("run.silent") == []
    assert site.at(12 * HOUR - MINUTE).requests() == {"a": "approved"}
    assert site.at(12 * HOUR).requests() == {}


def test_an_events_own_time_moves_no_deadline_and_no_period(site):
    site.approve()
    site.send("usage.recorded", usd=6, at=format_time(NOON + YEAR))
    assert (site.spent(), site.requests()) == (6, {"a": "approved"})
    assert (site.at(DAY).spent(), site.requests()) == (0, {})
