"""`policy suggest`, on a fleet whose reviewers have answered."""

import re
import tomllib
from itertools import count

import pytest

from tests.support import event

NAMES = count()


def reviewed(call, *decisions):
    """A run for each decision. A call is a command, or a tool with its arguments."""
    tool, args = ("Bash", {"command": call}) if isinstance(call, str) else call
    for decision in decisions:
        run = f"r{next(NAMES)}"
        yield event("action.proposed", run, action="a", tool=tool, args=args, cwd="/srv/app")
        if decision:
            edit = {"args": {"command": "true"}} if decision == "edit" else {}
            yield event("review.decided", run, action="a", decision=decision, reviewer="a", **edit)


def always(*calls):
    return [one for call in calls for one in reviewed(call, *["approve"] * 3)]


def suggested(cli, *options):
    text = cli("policy", "suggest", *options).out
    return text, tomllib.loads(text).get("tools", {}).get("reversible", [])


def test_the_rules_save_what_they_say_and_nothing_that_was_refused(cli, tmp_path):
    history = [
        *always("python report.py --daily", "ls && ./lint.sh | tail -3", "rm -r build", "./x.sh"),
        *reviewed("python report.py --daily", None),
        *reviewed("python report.py --weekly", "approve", "approve"),
        *reviewed("cd sub && rm  -r 'build'", "reject"),
        *reviewed("./x.sh", "edit"),
        *(e for n in range(3) for e in reviewed(("mcp__docs__find", {"q": n}), "approve")),
        *(e for n in range(3) for e in reviewed(("refund", {"usd": n}), "approve")),
        *reviewed(("refund", {"usd": 900}), "reject"),
    ]
    cli.append(history)
    text, rules = suggested(cli)
    assert rules == ["Bash(python report.py --daily)", "Bash(./lint.sh)", "mcp__docs__find"]
    assert re.findall(r"saves (\d+); approved (\d+)", text) == [("4", "3"), ("3", "3"), ("3", "3")]
    assert "saved 10 of 24 requests" in text
    assert "Bash(python report.py --weekly)" in suggested(cli, "--min-approvals", "2")[1]

    (tmp_path / "policy.toml").write_text(text)
    cli("policy", "set", tmp_path / "policy.toml", "--fleet", "next")
    cli.append([one | {"fleet": "next"} for one in history if one["type"] == "action.proposed"])
    assert cli.sql("select count(*) as n from inbox where fleet = 'next'") == [{"n": 24 - 10}]
    assert suggested(cli, "--fleet", "next")[1] == []


def test_no_rule_is_broader_than_its_evidence(cli):
    cli.append(
        always(
            "rm *.log",
            "rm 'a b'",
            "rm $name",
            "python - <<END\nprint(1)\nEND",
            "cat plan.sql | ./apply.sh",
            "python",
            "sbatch train.sh",
            "cp a .git/config",
            ("*", {}),
            ("Bash(rm *)", {}),
            ("pay", {"usd": 1}),
        )
    )
    assert suggested(cli)[1] == []


@pytest.mark.parametrize("word", ["'#]é'", r"'a\b'", "'(x)'"])
def test_a_command_stays_text(cli, word):
    cli.append(always(f"./run {word}", "./run '\x1b[2J'"))
    text, rules = suggested(cli)
    assert "\x1b" not in text
    assert rules == [f"Bash(./run {word[1:-1]})"]


def test_a_refusal_that_was_erased_counts_against_every_command(cli):
    cli.append([*always("./lint.sh"), *(refusal := [*reviewed("./other.sh", "reject")])])
    assert suggested(cli)[1] == ["Bash(./lint.sh)"]
    cli("redact", "--run", refusal[0]["run"], "--note", "private")
    assert suggested(cli)[1] == []
