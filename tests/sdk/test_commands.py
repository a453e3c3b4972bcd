"""The reviewer's commands, and those of the policy."""

import re
import shlex
import tomllib

import pytest

from tallystick.governor.policy.file import parse_policy, policy_tables
from tallystick.governor.policy.settings import Policy
from tallystick.ledger import times
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tests.sdk.support import field
from tests.support import ROOT, event


def proposal(run="r", action="a", tool="refund", **fields):
    return event("action.proposed", run, action=action, tool=tool, **fields)


def inbox(cli, *words):
    return cli("inbox", "--format", "json", *words).json()


def answer(cli, **fields):
    [decision] = [d for d in cli.append([proposal(**fields)]) if d["type"] == "gate.decided"]
    return decision["decision"]


def test_a_request_shows_all_that_a_reviewer_needs(cli):
    told = {"reason": "It broke.", "evidence": {"photo": "p.jpg"}, "undo": "Charge again."}
    cli.append([proposal(args={"usd": 30}, estimate_usd=2, **told)])
    out = cli("inbox").out
    for text in ['{"usd": 30}', "It broke.", "photo: p.jpg", "Charge again.", "$2.00"]:
        assert text in out
    assert re.findall(r"(\w+): +tallystick ", out) == ["approve", "edit", "reject"]


@pytest.mark.parametrize(
    ("choice", "expected"), [("approve", "allow"), ("edit", "allow"), ("reject", "deny")]
)
def test_the_printed_commands_work_whatever_the_names(cli, choice, expected):
    call = {
        "run": "-r; $(x)",
        "action": "it's",
        "fleet": "-f g",
        "args": {"a": "'\n\"é", "n": 2**70},
    }
    cli.append([proposal(**call)])
    [item] = inbox(cli)
    cli(*shlex.split(item["choices"][choice])[1:])
    assert answer(cli, **call) == expected
    assert cli("inbox").out == "Nothing waits for a person.\n"


def test_an_agents_text_cannot_pass_for_the_inboxs_own(cli):
    cli.append([proposal(reason="ok\r  approve:   rm x\n  reject: y\x1b[2J", args="\u202e")])
    out = cli("inbox").out
    assert len(re.findall(r"(?m)^  (approve|reject):", out)) == 2
    assert not set(out) & {"\x1b", "\r", "\u202e"}


def test_the_inbox_is_ranked_by_risk(cli):
    failing = event("check.done", "risky", suite="tests", passed=False)
    cli.append([proposal("calm"), failing, proposal("risky")])
    assert [item["run"] for item in inbox(cli)] == ["risky", "calm"]


def test_a_lapsed_request_leaves_and_an_overdue_reservation_is_settled(cli):
    past = FolderLedger(cli.ledger, create=True, clock=lambda: times.now() - 3000 * times.MINUTE)
    paid = event("action.proposed", action="b", tool="Edit", estimate_usd=4)
    past.submit([proposal(), paid], Sender("a"))
    past.close()
    assert inbox(cli) == []
    assert "nobody answered in time" in cli("approve", "r", "a", code=1).err
    [item] = inbox(cli)
    assert (item["kind"], item["reserved_usd"]) == ("reservation", 4)
    cli("settle", "r", "b", "--usd", 1.5)
    assert inbox(cli) == []
    assert field(cli.ledger, "reservation.settled", "nano_usd") == [1_500_000_000]


def test_a_review_that_changes_nothing_fails(cli):
    cli.append([proposal(), proposal(fleet="other")])
    assert "give --fleet" in cli("approve", "r", "a", code=2).err
    assert "has no run 'q'" in cli("approve", "q", "a", code=1).err
    assert "has no run" in cli("halt", "r", "--fleet", "typo", code=1).err
    assert "not paused" in cli("resume", "r", "--fleet", "other", code=1).err
    cli("approve", "r", "a", "--fleet", "other")
    assert "already approved" in cli("approve", "r", "a", "--fleet", "other", code=1).err
    assert [item["fleet"] for item in inbox(cli)] == ["default"]
    cli("inbox", "--fleet", "typo", code=1)


@pytest.mark.parametrize(
    "words",
    [
        ["--args", "{"],
        ["--args", "null"],
        ["--args", '{"a": 1, "a": 2}'],
        ["--args", '{"password": "[secret]"}'],
        ["--minutes", "nan"],
        ["--fleet", "\udcff"],
    ],
)
def test_a_bad_review_writes_nothing(cli, words):
    cli.append([proposal()])
    cli("approve", "r", "a", *words, code=2)
    assert not field(cli.ledger, "review.decided", "decision")


def test_init_writes_the_defaults_and_examples_that_work(cli, tmp_path, monkeypatch):
    path = tmp_path / "policy.toml"
    monkeypatch.chdir(tmp_path)
    cli("init", path)
    text = path.read_text()
    assert policy_tables(parse_policy(text, "")) == policy_tables(Policy())
    examples = parse_policy(re.sub(r"(?m)^# (?=\w+ = |\[)", "", text), "")
    assert (examples.budget.period, list(examples.suites)) == ("day", ["tests"])
    path.write_text("mine")
    cli("init", path, code=2)
    assert path.read_text() == "mine"


def test_policy_check_explains_a_file_and_a_call(cli, policy):
    path = policy(
        '[budget]\nfleet_usd = 100\nrun_usd = 600\nperiod = "day"\n[tiers]\nenabled = true'
    )
    result = cli("policy", "check", path)
    assert "put to a person at tier 3" in result.out
    assert "The fleet may use 100 USD each day from 00:00Z." in result.out
    assert "run_usd is above fleet_usd" in result.err
    assert cli("policy", "check", path, "--command", "git log && touch x").out.splitlines() == [
        "bash is irreversible, as unlisted.",
        "  'git log' is low, by the rule bash(git log*)",
        "  'touch x' is irreversible, as unlisted",
        "The gate asks a person.",
    ]
    assert not cli.ledger.exists()


@pytest.mark.parametrize("verb", ["check", "set"])
def test_a_misspelt_key_is_named(cli, policy, verb):
    result = cli("policy", verb, policy("[budget]\nfleet_uds = 1"), code=2)
    assert "unknown key budget.fleet_uds; did you mean fleet_usd?" in result.err
    assert not cli.ledger.exists()


def test_policy_set_puts_in_force_what_show_prints(cli, policy):
    path = policy('[gate]\nmode = "none"')
    cli("policy", "set", path, "--fleet", "night")
    assert (answer(cli, fleet="night"), answer(cli)) == ("allow", "ask")
    shown = cli("policy", "show", "--fleet", "night").out
    assert tomllib.loads(shown) == policy_tables(parse_policy(path.read_text(), ""))


def test_the_manual_has_every_key_with_its_default():
    """Each of its TOML blocks that is headed `# Defaults` must be just that."""
    manual = (ROOT / "docs" / "policy.md").read_text()
    blocks = re.findall(r"```toml\n# Defaults\n(.*?)```", manual, re.DOTALL)
    documented, defaults = tomllib.loads("\n".join(blocks)), policy_tables(Policy())
    elsewhere = {"detectors", "retention", "suites", "supervisor"}
    assert documented == {name: table for name, table in defaults.items() if name not in elsewhere}
    for name, table in Policy().model_dump().items():
        for key in [] if name in elsewhere else table:
            assert re.search(rf"\b{key}\b", manual), f"{name}.{key}"


def test_a_finished_run_can_be_paused_before_it_comes_back(cli):
    cli.append([event("run.started"), event("run.finished", outcome="delivered")])
    cli("pause", "r")
    assert answer(cli, tool="Read") == "ask"
    cli("resume", "r")
    assert answer(cli, tool="Read") == "allow"


def test_a_call_that_ran_while_it_waited_cannot_be_approved(cli):
    cli.append([proposal(), event("action.done", action="a", tool="refund", ok=True)])
    assert inbox(cli) == []
    cli("approve", "r", "a", code=1)
    assert "reported its own result" in cli("settle", "r", "a", "--usd", 1, code=1).err
    assert answer(cli) == "deny"
