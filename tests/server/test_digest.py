"""The digest, as a command and at the webhook."""

import json
from datetime import datetime, time, timedelta

import pytest

from tallystick.ledger.times import DAY, format_time, now
from tallystick.server.tokens import state_folder
from tests.server.support import CONSOLE, serving
from tests.support import event, eventually, ndjson


@pytest.fixture
def night(cli):
    earlier = {"at": format_time(now() - 3 * DAY)}
    cli.append(
        [
            event("usage.recorded", "old", usd=100, **earlier),
            event("run.finished", "old", outcome="failed", **earlier),
            event("usage.recorded", "bad", usd=2),
            event("run.finished", "bad", outcome="delivered"),
            event("verdict.given", "bad", wrong=True, by="ann"),
            event("run.finished", "gave-up", outcome="failed", fleet="other"),
            event("action.proposed", "<!here>", action="a", tool="refund"),
        ]
    )
    return cli


def test_it_counts_the_last_day_and_lists_the_gravest_first(night):
    digest = night("digest", "--format", "json").json()
    assert (digest["totals"]["usd"], digest["totals"]["delivered"]) == (2, 1)
    assert [(row["run"], row["why"]) for row in digest["runs"]] == [
        ("<!here>", "waiting"),
        ("bad", "wrong"),
        ("gave-up", "stopped"),
    ]
    assert digest["totals"]["previous"]["delivered"] == 0
    in_part = night("digest", "--since", "2d", "--format", "json").json()["totals"]
    assert in_part["previous"]["usd"] == 100 and in_part["change"]["usd"] is None
    assert "only part of the period before" in night("digest", "--since", "2d").out
    assert "only part" not in night("digest").out
    text = night("digest", "--since", "7d", "--fleet", "default").out
    assert "Spend: $102.00" in text and "- old failed" in text and "gave-up" not in text


def test_a_run_that_delivers_after_its_halt_was_not_stopped(cli):
    delivers = {"outcome": "delivered"}
    cli.append([event("run.started", "defied"), event("run.finished", "obeyed", **delivers)])
    cli.append([event("action.done", "obeyed", tool="read")])
    halts = [event("run.halted", run, reviewer="ann") for run in ("defied", "obeyed")]
    cli.append([*halts, event("run.finished", "defied", **delivers)])
    digest = cli("digest", "--format", "json").json()
    assert {row["run"]: row["why"] for row in digest["runs"]} == {
        "defied": "risky",
        "obeyed": "stopped",
    }
    assert cli.sql("select state, delivered from runs where run = 'defied'") == [
        {"state": "halted", "delivered": True}
    ]


def test_the_policy_of_an_import_sets_the_threshold_for_no_live_run(cli, tmp_path):
    cli.append([event("run.finished", "live", outcome="delivered")])
    (tmp_path / "log.jsonl").write_text(ndjson([event("run.finished", "old", outcome="delivered")]))
    bands = ("medium_down", "medium_up", "high_down", "high_up")
    (tmp_path / "wary.toml").write_text("".join(f"bands.{name} = 0.001\n" for name in bands))
    cli("import", tmp_path / "log.jsonl", "--policy", tmp_path / "wary.toml")
    digest = cli("digest", "--format", "json").json()
    assert [(row["run"], row["why"]) for row in digest["runs"]] == [("old", "risky")]


def test_one_that_is_overdue_is_posted_once_and_covers_the_gap(night, ledger, receiver):
    noted, last = state_folder(ledger) / "digest.txt", datetime.now().astimezone() - timedelta(4)
    noted.parent.mkdir(parents=True, exist_ok=True)
    noted.write_text(last.isoformat())
    in_six_hours = time((datetime.now().hour + 6) % 24)
    with serving(night.ledger, receiver.url, {"digest_at": in_six_hours}):
        eventually(lambda: noted.read_text() != last.isoformat())
    [(_, headers, body)] = receiver.posts
    posted = json.loads(body)
    assert headers["Idempotency-Key"].startswith("digest:") and posted["totals"]["usd"] == 102
    assert f"{CONSOLE}/#/run?fleet=other&run=gave-up" in posted["text"]
    assert "<" not in posted["text"]
