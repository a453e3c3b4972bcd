import hmac
import json
import re

from tallystick.render.chat import prose
from tests.server.support import CONSOLE, serving
from tests.support import event, eventually


def alerts(receiver, count):
    eventually(lambda: len(receiver.posts) >= count)
    return [json.loads(body) for *_, body in receiver.posts]


def asking(run):
    return event("action.proposed", run, action="a", tool="refund", args={"card": "private"})


def test_a_high_band_an_approval_and_a_budget_are_posted_and_signed(receiver, cli, monkeypatch):
    monkeypatch.setenv("TALLYSTICK_WEBHOOK_SECRET", "shared")
    cli.append([asking("history")])
    with serving(cli.ledger, receiver.url, {"calls": False}) as site:
        site.post([event("check.done", "old", suite="contract", passed=False)], mode="imported")
        site.post([event("check.done", "<!channel>", suite="contract", passed=False)])
        cli.append([asking("waits")])
        policy = {"id": "p", "type": "policy.set", "policy": {"budget": {"run_usd": 1}}}
        site.post([policy, asking("spends") | {"estimate_usd": 2}])
        found = alerts(receiver, 3)
    assert [(alert["type"], alert["run"]) for alert in found] == [
        ("band.changed", "<!channel>"),
        ("approval.requested", "waits"),
        ("budget.exhausted", "spends"),
    ]
    assert "<" not in found[0]["text"]
    for path, headers, body in receiver.posts:
        assert (path, b"private" in body) == ("/hook?key=1", False)
        expected = hmac.new(b"shared", body, "sha256").hexdigest()
        assert headers["Tallystick-Signature"] == f"sha256={expected}"


def test_an_alert_says_which_call_waits_and_where_to_answer_it(receiver, cli):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    commands = [
        "rm -rf /srv/cache",
        f"GITHUB_TOKEN={secret} rm -rf /srv/{'long/' * 400}data",
        "rm -rf /srv/x # ``` <!channel> <https://elsewhere.example|approve>",
    ]
    proposals = [
        event("action.proposed", "a b&c", action=f"{n}", tool="bash", args=command, cwd="/work")
        for n, command in enumerate(commands)
    ]
    with serving(cli.ledger, receiver.url) as site:
        site.post([*proposals, asking("`@everyone") | {"tool": "@channel"}])
        plain, long, odd, other = alerts(receiver, 4)
    assert plain["url"] == f"{CONSOLE}/#/inbox?fleet=default&item={plain['seq']}"
    assert plain["text"].splitlines() == [
        f"Run `a b&amp;c` in fleet `default` waits for an approval: {plain['reason']}",
        *("```", "rm -rf /srv/cache", "```", "in `/work`", plain["url"]),
    ]
    assert secret not in json.dumps(long) and "characters left out" in long["text"]
    assert long["call"]["text"].endswith("long/data") and len(long["text"]) < 1500
    assert (odd["text"].count("```"), "<" in odd["text"]) == (2, False)
    assert other["call"]["text"] == '@channel {"card": "private"}'
    outside_code = re.sub("```.*```|`[^`]*`", "", other["text"], flags=re.DOTALL)
    assert not re.search(r"@\w", outside_code)


def test_no_run_of_backticks_in_a_reason_opens_a_code_block():
    for count in range(1, 12):
        assert "```" not in prose(f"the tool {'`' * count}x is not known")


def test_an_alert_outlasts_an_outage_and_a_restart_and_follows_no_redirect(receiver, cli):
    receiver.statuses = [500, 204, 307]
    with serving(cli.ledger, receiver.url) as site:
        site.post([asking("first"), asking("second")])
        assert [alert["run"] for alert in alerts(receiver, 3)] == ["first", "first", "second"]
    cli.append([asking("meanwhile")])
    with serving(cli.ledger, receiver.url):
        eventually(lambda: b"meanwhile" in receiver.posts[-1][2])
    assert "first" not in [alert["run"] for alert in alerts(receiver, 4)[3:]]
    assert {path for path, *_ in receiver.posts} == {"/hook?key=1"}
