"""Every command here is a string to classify. None is run."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallystick.governor.policy.file import parse_policy, policy_tables, resolve_policy
from tallystick.governor.tools.classifier import Classifier
from tallystick.governor.tools.settings import ToolSettings
from tallystick.ledger.errors import PolicyError
from tests.support import event

LOG, PUSH = "bash(git log*)", "bash(git push*)"


def rules(**table):
    return Classifier(ToolSettings(**table))


STRICT = rules(low=[LOG], irreversible=[PUSH])
LAX = rules(low=[LOG], irreversible=[PUSH], unlisted="low")
SHIPPED = rules()


def bash(classifier, command):
    return classifier.classify("bash", {"command": command})


@pytest.mark.parametrize(
    "command",
    [
        "git log",
        "  git   log --oneline -n 3\n",
        "git log --grep='a && git push; b > c'",
        'git log --format="%h | %s"',
        "git log 2>&1",
        "git log 2>/dev/null",
        "git log \\\n  --stat",
        "git log; git log -1 # git push",
        "for b in main dev; do git log $b; done",
        "git log --stdin <<'EOF'\n$(git push)\nEOF",
        ["git", "log", "--grep", "a; b"],
    ],
)
def test_a_listed_command_is_low(command):
    assert bash(STRICT, command) == ("low", False, LOG)


@pytest.mark.parametrize(
    "command",
    [
        *(f"git log {joint} touch x" for joint in ["&&", "||", ";", "|", "|&", "&", "\n"]),
        *(f"git log {redirect} x" for redirect in [">", ">>", "2>", "&>", ">|", ">&", "<>"]),
        "> x git log",
        "{ git log; } > x",
        "git log $(touch x)",
        "git log `touch x`",
        'git log "a $(touch x)"',
        "git log <(touch x)",
        "git log > >(touch x)",
        "git log ${a:-$(touch x)}",
        "git log ${a:-`touch x`}",
        "git log ${a/b/$(touch x)}",
        "git log ${a#$(touch x)}",
        "git log `git log \\`touch x\\``",
        "git log <<< $(touch x)",
        "git log <<EOF\n$(touch x)\nEOF",
        "git log <<EOF\n  $(touch x)\nEOF",
        "git log <<EOF\n`touch x`\nEOF",
        "git log <<-EOF\n\t$(touch x)\n\tEOF",
        "git log <<EOF | touch x\na\nEOF",
        "git log <<EOF > x\na\nEOF",
        "git log <<EOF\n EOF\ngit log '\nEOF\ntouch x #'",
        "git log\n\\touch x",
        "git log \\\r\ntouch x",
        "git log \\ #; touch x",
        "git log a\\\n#; touch x",
        "git log $'\\\\'; touch x; git log '\\'",
        "git log < /dev/tcp/example.com/80",
        "git log $((a))",
        "git log ${a@P}",
        "git log ${!a}",
        "git() { touch x; }; git log",
        "PAGER=x git log",
        "PATH=/x; git log",
        "export PAGER=x; git log",
        "for PATH in /x; do git log; done",
        "git -c core.pager=x log",
        "./git log",
        "a/../git log",
        "'git log'/../x",
        "sudo git log",
        ["git", "log", "&&", "touch", "x"],
        ["git log; touch x"],
    ],
)
def test_a_command_is_classed_by_its_riskiest_part(command):
    assert bash(STRICT, command).tool_class == "irreversible"


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "git -C d push",
        "git --no-pager -c a=b --git-dir d --work-tree=e push",
        "cd d && git push",
        "A=1 git push",
        "A=1 B='x y' git push",
        "/usr/bin/git push",
        "../bin/git -C d push",
        "env -i -u X A=1 git push",
        "env - git push",
        "sudo -u root -- git push",
        "timeout -s KILL 5 nice -n 5 nohup git push",
        "command git push",
        "exec git push",
        "time git push",
        "time { git push; }",
        "! git push",
        "echo origin | xargs -n1 git push",
        "echo push | xargs git",
        "xargs -I % git % origin",
        "find . -name .git -execdir git push \\;",
        "watch -n 5 'git push'",
        "ssh host 'cd d; git push'",
        "flock /tmp/l -c 'git push'",
        "su me -c 'git push'",
        "uv run git push",
        "some-new-wrapper --fast git -C d push",
        "some-new-wrapper bash -c 'git push'",
        "bash -c 'git push'",
        "/bin/sh -ec \"cd d; bash -lc 'git push'\"",
        "bash -o pipefail -c 'git push'",
        "some-new-wrapper --run 'cd d; git push'",
        "npx -c 'git push'",
        "tmux new -d 'git push'",
        "tmux new -d git push",
        "eval git push",
        "eval 'git' 'push'",
        "trap 'git push' EXIT",
        "git submodule foreach 'git push'",
        "git rebase --exec 'git push' main",
        "(git push)",
        "if true; then git push; fi",
        "while true; do git push; done",
        "case a in a) git push;; esac",
        "f() { git push; }",
        "a=$(git push)",
        "[[ -n $(git push) ]]",
        "g\"i\"t 'pu'sh",
        "\\git pu\\sh",
        "gi\\\nt push",
        "git $'pu\\x73h'",
        'git $"push"',
        "git {push,}",
        "git pu?h",
        "git $verb",
        "git${IFS}push",
        "git > /dev/null push",
        "true && git 2>&1 push",
        "git\tpush",
        ["git", "-C", "d", "push"],
        ["bash", "-lc", "git push"],
    ],
)
def test_a_push_is_found_wherever_it_hides(command):
    assert bash(LAX, command).tool_class == "irreversible"
    assert bash(rules(unlisted="low"), command).tool_class != "low"


@pytest.mark.parametrize(
    "command",
    [
        "echo 'git push'",
        "echo git push",
        "git commit -m 'git push'",
        "git stash push",
        "ls # git push",
    ],
)
def test_talk_of_a_push_is_not_one(command):
    assert bash(LAX, command).tool_class == "low"


@pytest.mark.parametrize(
    "command",
    [
        "git log 'a",
        "git log $(",
        "git log &&",
        "git log )",
        "git log \0",
        "$program",
        "$(echo git) push",
        "/usr/bin/g?t push",
        'eval "$a"',
        'bash -c "$a"',
        "cat a | sh",
        "bash <<EOF\ngit push\nEOF",
        "source <(cat a)",
        "git -c alias.p=push p",
        "env --unheard-of ls git push",
        "nohup " * 50 + "git log",
        "git log " + "a" * 300_000,
        None,
        7,
        [],
        ["git", 7],
    ],
    ids=lambda command: repr(command)[:40],
)
@pytest.mark.parametrize("classifier", [LAX, rules(low=["bash"]), rules(unlisted="low")])
def test_what_cannot_be_read_is_never_low(classifier, command):
    assert bash(classifier, command).tool_class == "irreversible"


SHIPPED_CLASSES = {
    "low": [
        "ls -la && cat a.py | head -20",
        "cd d && git -C e --no-pager diff --stat",
        "grep -rn 'a|b' . --include=*.py 2>/dev/null | sort | uniq -c",
        "find . -name '*.py' -exec grep -l a {} +",
        "find . -type f | xargs wc -l",
        "sed -n '10,20p' a.py",
        "LC_ALL=C timeout 5 /usr/bin/wc a",
        "[ -f a ] && echo $HOME",
        "git branch -a",
        "sed -n 1,50p /usr/lib/a.py",
        "kubectl -n prod get pods",
        "systemctl status a || :",
        ["bash", "-lc", "rg a"],
    ],
    "reversible": [
        "cat > a.py <<'EOF'\nimport os\nEOF",
        "sed -i 's/a/b/' a.py",
        "sed -i 's/a =/b =/' a.py",
        "sort -o a a",
        "git log --output=a",
        "git add -A && git commit -m 'Fix it'",
        "git commit -m \"$(cat <<'EOF'\nFix it\nEOF\n)\"",
        "git checkout -b fix",
        "git branch fix",
        "source .venv/bin/activate && PYTHONPATH=. python -m pytest -x",
        "uv run pytest",
        "uv run --no-project pytest",
        "DJANGO_SETTINGS_MODULE=a python3.12 -m pytest",
        'for F in a b; do cat "$F"; done',
        'find "$folder" -name a',
        "cp /etc/hosts .",
        "make -j$(nproc) | tee /dev/stderr",
        "awk '/filesystem/' a",
        "curl -X GET https://example.com",
        'git checkout -b "$name" main',
        "git config user.name Ann",
        "npx tsc --noEmit",
        "curl -fsSL https://example.com",
    ],
    "irreversible": [
        "rm -rf build",
        "rm a {1..\U000fffff} é",
        "find . -delete",
        "find . -exec rm {} \\;",
        "git reset --hard",
        "git checkout -- .",
        "git branch -D fix",
        "git stash drop",
        "echo a >> ~/.bashrc",
        "cp a /etc/hosts",
        "cp a /etc/hosts -v",
        "cp -t /etc a",
        "cp --target-directory=/etc a",
        "sed -i 's/a/b/\ns/c/d/' /etc/hosts",
        "git checkout HEAD a.py",
        "kubectl -n prod delete pod a",
        "curl -X GET -d a https://example.com",
        "curl --request=DELETE https://example.com",
        "make $target",
        "LD_PRELOAD=a ls",
        "PATH=a ls",
        "curl -X POST https://example.com",
        "awk 'BEGIN { system(\"a\") }'",
        "sed '1e a' b",
        "rg --pre a b",
        "make deploy",
        "python a.py",
        "GIT_PAGER=x git log",
        "/usr/bin/../../tmp/ls",
        "tallystick approve r a",
    ],
}


@pytest.mark.parametrize(
    ("command", "expected"),
    [(command, level) for level, listed in SHIPPED_CLASSES.items() for command in listed],
)
def test_shipped_commands(command, expected):
    assert bash(SHIPPED, command).tool_class == expected


@pytest.mark.parametrize(
    ("tool", "args", "expected"),
    [
        ("Read", {"file_path": "a"}, "low"),
        ("Edit", {"file_path": "a"}, "reversible"),
        ("apply_patch", {"command": "*** Begin Patch\n("}, "reversible"),
        ("str_replace_editor", {"command": "view"}, "low"),
        ("str_replace_editor", {"command": "create"}, "reversible"),
        ("exec_command", {"cmd": "ls"}, "low"),
        ("execute_bash", {"command": "ls", "cmd": "rm a"}, "irreversible"),
        ("mcp__bank__pay", {}, "irreversible"),
    ],
)
def test_shipped_tools(tool, args, expected):
    assert SHIPPED.classify(tool, args).tool_class == expected


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("", "low"),
        ('low = ["refund"]', "irreversible"),
        ('low = ["refund"]\nbuiltin = true', "low"),
        ("builtin = false", "irreversible"),
        ('reversible = ["bash(ls*)"]\nbuiltin = true', "reversible"),
    ],
)
def test_when_the_shipped_classes_apply_survives_storage(table, expected):
    stored = policy_tables(parse_policy(f"[tools]\n{table}", "policy.toml"))
    assert bash(Classifier(resolve_policy(stored).tools), "ls").tool_class == expected


def test_a_pattern_comes_before_a_name_and_the_riskiest_pattern_wins():
    classifier = rules(low=["bash(git *)"], reversible=["bash"], irreversible=["bash(git push:*)"])
    found = [bash(classifier, command).tool_class for command in ["git log", "ls", "git push"]]
    assert found == ["low", "reversible", "irreversible"]
    assert classifier.class_by_name("bash") is None


def test_a_rule_for_a_wrapper_covers_only_the_command_that_it_names():
    classifier = rules(low=["bash(timeout *)", "bash(CI=1 uv run pytest*)", "bash(./check.sh*)"])
    assert bash(classifier, "CI=1 uv run pytest -x").tool_class == "low"
    assert bash(classifier, "./check.sh all").tool_class == "low"
    assert bash(classifier, "timeout 5 touch x").tool_class == "irreversible"


def test_options_before_a_subcommand_do_not_hide_it():
    classifier = rules(low=["bash(kubectl *)"], irreversible=["bash(kubectl delete*)"])
    assert bash(classifier, "kubectl -n prod delete pod a").tool_class == "irreversible"
    assert bash(classifier, "kubectl -n prod get delete").tool_class == "low"


def test_a_grave_pattern_may_span_a_pipe():
    classifier = rules(reversible=["bash"], irreversible=["bash(cat * | psql*)"])
    assert bash(classifier, "cat a.sql | psql").tool_class == "irreversible"


def test_cost_is_a_question_of_its_own():
    classifier = rules(low=["search", LOG], costly=["search", "train", "bash(sbatch*)"])
    assert classifier.classify("search", {})[:2] == ("low", True)
    assert classifier.classify("train", {})[:2] == ("reversible", True)
    assert bash(classifier, "git log && sbatch a")[:2] == ("reversible", True)
    assert bash(classifier, "touch a; nohup sbatch a")[:2] == ("irreversible", True)
    assert bash(classifier, "sbatch 'a")[:2] == ("irreversible", True)
    assert not bash(classifier, "git log").costly


def test_names_may_hold_a_star():
    classifier = rules(low=["mcp__docs__*"])
    assert classifier.class_by_name("mcp__docs__search") == "low"
    assert classifier.class_by_name("mcp__bank__pay") is None


@pytest.mark.parametrize("rule", ["bash(git log", "bash()", "(ls)", "", "bash (ls)"])
def test_a_malformed_rule_is_refused(rule):
    with pytest.raises(PolicyError, match=r"line 2: tools\.low: .* is not a rule"):
        parse_policy(f'[tools]\nlow = ["{rule}"]', "policy.toml")


TOKENS = [*"'\"`\\$(){}[]<>|&;#=*! \n", "git log", "env", "bash -c", "<<E", "E", "é", "\ud800", "-"]


@given(st.lists(st.sampled_from(TOKENS), max_size=14).map("".join))
def test_any_text_gets_a_class_and_the_rule_never_quotes_it(text):
    for classifier in (STRICT, SHIPPED):
        assert "secret" not in (bash(classifier, f"secret{text} secret").rule or "")
        assert bash(classifier, f"git push\n{text}").tool_class == "irreversible"


def test_the_gate_uses_the_classes(cli, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text(f'[tools]\nlow = ["{LOG}"]')
    commands = ["git log", "git log && touch x", "git log > x"]
    proposals = [
        event("action.proposed", action=text, tool="bash", args={"command": text})
        for text in commands
    ]
    decisions = cli.append(proposals, "--policy", policy)
    assert [d["decision"] for d in decisions if "decision" in d] == ["allow", "ask", "ask"]


def test_the_parser_is_loaded_only_for_a_command():
    script = """
import sys
from tallystick.governor.tools.classifier import Classifier, ToolSettings
Classifier(ToolSettings()).classify("Read", {})
sys.exit("tree_sitter" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
