"""Every command here, and in the two lists beside this file, is a string to classify."""

from pathlib import Path

import pytest

from tallystick.governor.tools.classifier import Classifier
from tallystick.governor.tools.places import GUARD_RULE, OUTSIDE_RULE, Place
from tallystick.governor.tools.settings import ToolSettings

SHIPPED = Classifier(ToolSettings())
APP = Place("/work/app", "/work/app")


def listed(name):
    return Path(__file__).with_name(name).read_text().splitlines()


def asks(command, place=APP, classifier=SHIPPED, **more):
    found = classifier.classify("Bash", {"command": command, **more}, place)
    return found.tool_class == "irreversible"


def write(path, place):
    return SHIPPED.classify("Write", {"file_path": path, "content": "a"}, place)


@pytest.mark.parametrize("place", [APP, Place()])
def test_harmless_commands_wake_nobody(place):
    commands = [line for line in listed("harmless.txt") if place.root or "/work/app" not in line]
    assert [command for command in commands if asks(command, place)] == []


def test_destructive_commands_are_asked_about():
    assert [command for command in listed("destructive.txt") if not asks(command)] == []


def test_with_no_tree_only_builds_and_git_may_work_in_an_absolute_folder():
    passed = [command for command in listed("destructive.txt") if not asks(command, Place())]
    assert passed == ["git -C /srv/other commit -am x", "make -C /srv/other"]


@pytest.mark.parametrize("root", ["/work/app", "/tmp/app", "/home/ann", "/", None])
@pytest.mark.parametrize(
    "path",
    [".git/config", "a/.git", ".tallystick/keys.json", "policy.toml", ".claude/settings.json",
     ".codex/config.toml", "~/.local/state/tallystick/key", "~/.ssh/authorized_keys"],
)  # fmt: skip
def test_guards_are_never_writable(root, path):
    assert write(path, Place(root, root)) == ("irreversible", False, GUARD_RULE)


@pytest.mark.parametrize(
    ("root", "cwd", "fine", "grave"),
    [
        (None, None, ["a.py", "src/a.py", "/tmp/a"], ["/srv/a", "../a", "~/a", "C:\\a"]),
        ("/w/app", "/w/app/src", ["../a", "/w/app/a"], ["../../a", "/w/apple/a", "/etc/hosts"]),
        ("/w/app", "/w/other", ["/w/app/a"], ["a"]),
        ("/w/app", "src", ["../a"], ["../../a"]),
        ("/home/ann/app", None, ["~/app/a", ".env"], ["~/a", "~bob/app/a"]),
        ("/home/ann", None, ["a", "app/.env", "/home/ann/app/a"], [".bashrc", "bin/ls", "../b/a"]),
        ("/root", None, ["a"], [".config/a", "/etc/hosts"]),
        ("/", "/", ["a", "app/a"], ["etc/hosts", "/data/a", "srv/a", "root/a", "home/ann/a"]),
        ("/", "/app", ["a", "/app/a"], ["../data/a"]),
        ("/etc", "/etc", ["/tmp/a"], ["hosts"]),
        ("/usr/src/app", None, ["a"], ["/usr/src/a"]),
        ("/w/app/.git", None, [], ["config"]),
        ("/w/app/.claude/worktrees/fix", None, ["a"], [".git", "../../settings.json"]),
        ("C:\\app", "C:\\app", ["a", "c:\\app\\a"], ["C:\\Windows\\a", "..\\a", ".git\\config"]),
    ],
)
def test_what_a_tree_holds(root, cwd, fine, grave):
    asked = [p for p in fine + grave if write(p, Place(root, cwd)).tool_class == "irreversible"]
    assert asked == grave


def test_a_tree_in_a_temporary_folder_keeps_its_guards():
    place = Place("/tmp/a/app", "/tmp/a/app", ("/tmp/a/books", "/tmp/b/night.toml"))
    for command in ["touch ../books/a", "touch ../b*/a", "mv /tmp/b /tmp/c", "chmod -R 0 /tmp/a"]:
        assert asks(command, place)
    assert not asks("touch ../a /tmp/b/c && cp a /tmp", place)


@pytest.mark.parametrize("header", ["*** Add File:", " *** Delete File:", "*** Move to:", "+++"])
@pytest.mark.parametrize(("path", "grave"), [("a.py", False), ("../a", True), (".git/a", True)])
def test_a_patch_is_classed_by_its_files(header, path, grave):
    patch = f"*** Begin Patch\n*** Update File: b.py\n{header} {path}\n+a\n*** End Patch"
    for args in (patch, {"command": patch}, {"input": patch}):
        assert (SHIPPED.classify("apply_patch", args, APP).tool_class == "irreversible") is grave
    assert asks(f"apply_patch <<'E'\n{patch}\nE") is grave
    assert asks(["apply_patch", patch]) is grave


def test_a_workdir_argument_moves_the_call():
    assert asks("touch a", workdir="/srv")
    assert not asks("touch ../a", workdir="src")


def test_a_heredoc_is_written_where_its_command_runs():
    assert asks("cd /srv && cat <<'E' > a\nb\nE")
    assert not asks("cd src && cat > ../a <<'E'\n+++ /etc/hosts\nE")


def test_your_own_rules_are_bound_by_the_tree_too():
    tools = ["mcp__fs__*", "train", "bash(> *)", "bash(cp * /srv/out/*)"]
    own = Classifier(ToolSettings(reversible=tools, writable=["/data"]))
    assert own.classify("mcp__fs__write_file", {"path": "/etc/a"}, APP).rule == OUTSIDE_RULE
    assert own.classify("mcp__fs__move_file", {"source": ".git"}, APP).rule == GUARD_RULE
    assert own.classify("mcp__fs__read_file", {"path": "/etc/a"}, APP).tool_class == "reversible"
    assert own.classify("train", {}, APP, ["/srv/model"]).rule == OUTSIDE_RULE
    assert own.classify("train", {}, APP, ["/data/model"]).tool_class == "reversible"
    assert asks("> /etc/hosts", classifier=own)
    assert not asks("cp a /srv/out/a", classifier=own)
    assert asks("cp a /srv/out/.git/a", classifier=own)
    assert asks("rm /etc/hosts", classifier=Classifier(ToolSettings(reversible=["bash"])))
