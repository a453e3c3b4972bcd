"""The same agent on each kind of ledger, and under a supervisor."""

import subprocess
import sys

import tallystick
from tests.sdk.support import background, entries, field, waiting
from tests.server.support import serving
from tests.support import ROOT, Cli


def refund_with_an_edit(location, policy, tools):
    cli = Cli(location)
    with tallystick.Ledger(location, policy=policy) as ledger:
        with ledger.run("r", checks={"tests": lambda _: True}) as run:
            call = background(run.call, tools.refund, {"usd": 30}, action="a", estimate_usd=1)
            waiting(ledger, "r")
            assert '{"usd": 30}' in cli("inbox").out
            cli("approve", "r", "a", "--args", '{"usd": 20}')
            assert call.result(120) == "paid"
        assert ledger.sql("SELECT outcome, usd FROM runs").rows() == [("delivered", 1)]
    assert tools == [("refund", {"usd": 20})]


def test_over_http(cli, policy, tools):
    with serving(cli.ledger) as site:
        refund_with_an_edit(site.url, policy(), tools)


def test_on_kafka(kafka_url, policy, tools):
    refund_with_an_edit(kafka_url, policy(), tools)


def test_under_a_supervisor_the_agent_joins_its_run(cli, tmp_path, monkeypatch, capfd):
    """The job is the first example, as it stands."""
    tree = tmp_path / "tree"
    subprocess.run(["git", "init", "-q", tree], check=True)
    job = [sys.executable, ROOT / "examples" / "first_agent.py"]
    monkeypatch.chdir(tree)

    def approve(ledger):
        [action] = waiting(ledger, "r")
        review = {"run": "r", "action": action, "decision": "approve", "reviewer": "ada"}
        ledger.append([{"type": "review.decided", **review}])

    with tallystick.Ledger(cli.ledger, role="reviewer") as ledger:
        ledger.flush()
        background(approve, ledger)
        cli("run", "--name", "r", "--", *job)
    assert "refunded 30 USD" in capfd.readouterr().out
    assert [entry.run for entry in entries(cli.ledger, "run.started")] == ["r"]
    assert {"read_file", "refund"} <= set(field(cli.ledger, "action.done", "tool"))
    assert field(cli.ledger, "run.finished", "outcome") == ["delivered"]
