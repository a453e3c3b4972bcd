"""`tallystick judge`, with a command as the judge."""

import json
import threading

import psutil

from tallystick.streams.client.connection import Sender
from tests.judges.support import deliveries, delivery, opinion, shell
from tests.kafka.support import on_kafka
from tests.support import Cli, event, eventually

SCORES = "SELECT run, score FROM staging.opinions ORDER BY run"


def judge(cli, *words, code=0):
    return cli("judge", "--format", "json", *words, code=code).json()


def test_it_judges_each_delivered_run_once_and_blind(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_TOKEN", "a-reviewers-token")
    cli.append(
        [
            *deliveries(3),
            event("verdict.given", "r0", wrong=True, note="the-auditors-note"),
            opinion("r0", 0.9, "other", reason="another-judges-reason"),
            event("run.finished", "gave-up", outcome="failed"),
            event("canary.planted", "bird"),
            *delivery("bird"),
        ]
    )
    seen = tmp_path / "seen"
    script = shell(f"cat >>{seen}; env >{seen}.env; " + """echo '{"score": 0.7, "usd": 0.25}'""")
    assert judge(cli, "--limit", 2, *script)["waiting"] == 1
    assert cli("judge", *script).out == "j gave 1 opinion, for $0.2500.\n"
    assert judge(cli, *script)["opinions"] == 0

    questions = [json.loads(line) for line in seen.read_text().splitlines()]
    assert sorted(question.pop("run") for question in questions) == ["r0", "r1", "r2"]
    assert questions[0] == questions[1] == questions[2]
    assert questions[0]["task"] == "Fix the parser."
    assert "a-reviewers-token" not in seen.with_suffix(".env").read_text()
    assert cli.sql("SELECT opinions, usd FROM judges WHERE judge = 'j'") == [
        {"opinions": 3, "usd": 0.75}
    ]


def test_the_budget_holds_across_calls_in_flight_and_restarts(cli):
    cli.append(deliveries(12))
    words = ["--budget", 0.35, "--cost", 0.1, "--jobs", 8, *shell("echo 0.5")]
    first = judge(cli, *words)
    assert (first["opinions"], first["waiting"], first["out_of_budget"]) == (3, 9, True)
    assert judge(cli, *words)["opinions"] == 0
    assert judge(cli, "--budget", 0.4, *words[2:])["opinions"] == 1
    assert "needs a price" in cli("judge", "--budget", 1, *shell("echo 0.5"), code=2).err


def test_a_failure_is_paid_for_tried_again_and_never_a_score(cli):
    cli.append(deliveries(1))
    broken = ["--cost", 0.1, *shell("echo 0.1; echo 'no disk' >&2; exit 3")]
    assert "it exited with 3: no disk" in cli("judge", *broken, code=1).err
    assert judge(cli, *broken)["passed_over"] == 1
    assert judge(cli, "--retries", 3, *shell("echo 1"))["opinions"] == 1
    assert cli.sql("SELECT opinions, failures, usd FROM judges") == [
        {"opinions": 1, "failures": 3, "usd": 0.3}
    ]


def test_a_call_that_times_out_is_killed_and_charged_in_full(cli, tmp_path):
    cli.append(deliveries(1))
    script = shell(f"sleep 600 & echo $! >>{tmp_path}/pids; wait")
    words = ["--timeout", 0.3, "--budget", 1, "--cost", 1, *script]
    outcome = judge(cli, *words)
    assert (outcome["unpriced_calls"], outcome["out_of_budget"]) == (1, True)
    assert judge(cli, *words)["unpriced_calls"] == 0
    for pid in (tmp_path / "pids").read_text().split() if (tmp_path / "pids").exists() else ():
        eventually(lambda pid=int(pid): has_ended(pid))


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_broken_judge_is_stopped_early(cli):
    cli.append(deliveries(20))
    outcome = judge(cli, "--retries", 0, "--jobs", 1, "--", "yes", code=1)
    assert (outcome["failed"], outcome["waiting"]) == (5, 15)
    assert "cannot run ./absent" in cli("judge", "--", "./absent", code=1).err


def test_following_judges_deliveries_and_the_live_runs_that_their_band_calls_for(
    cli, monkeypatch, ledger
):
    stop = threading.Event()
    monkeypatch.setattr("tallystick.cli.judge.stop_on_signal", lambda: stop)
    cli.append([event("run.started", "calm"), event("check.done", "hot", suite="s", passed=False)])
    assert judge(cli, *shell("echo 0.5"))["opinions"] == 0

    def given():
        records = ledger.reader().records("default")
        return sorted(json.loads(r.body)["run"] for r in records if b'"opinion.given"' in r.body)

    def drive():
        try:
            eventually(given)
            ledger.submit([*delivery("new"), delivery("hot")[1]], Sender("test"))
            eventually(lambda: len(given()) >= 3)
        finally:
            stop.set()

    driver = threading.Thread(target=drive)
    driver.start()
    judge(cli, "--follow", *shell("echo 0.5"))
    driver.join()
    assert given() == ["hot", "hot", "new"]


def test_through_a_server_with_a_reviewers_token(server, monkeypatch):
    agent, reviewer = server.token("bot", "agent"), server.token("ana", "reviewer")
    server.post(deliveries(1), agent)
    monkeypatch.setenv("TALLYSTICK_TOKEN", reviewer)
    assert judge(server.cli, *shell("echo 0.5"))["opinions"] == 1
    assert server.sql(SCORES, reviewer) == [{"run": "r0", "score": 0.5}]


@on_kafka
def test_on_kafka(kafka_url):
    cli = Cli(kafka_url)
    cli.append(deliveries(2))
    assert [judge(cli, *shell("echo 0.5"))["opinions"] for _ in "12"] == [2, 0]
