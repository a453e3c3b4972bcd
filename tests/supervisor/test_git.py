"""Checks see the bytes that the job left and rollbacks restore them, however git is set up."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.supervisor.site import sh
from tests.support import Cli

ONE_FORK = {"forks": ["retry"]}


def suite(command):
    return {"tests": {"command": command}}


def spoils(damage, fork="echo 1 > mended"):
    return sh(f'if [ -z "$TALLYSTICK_FORK" ]; then {damage}; else {fork}; fi')


def diff(site, old="refs/tallystick/r/c0"):
    return site.git("diff", "--name-only", old, "refs/tallystick/r/delivered").split()


def library(site):
    folder = site.folder / "library"
    site.git("init", "-q", str(folder))
    (folder / "code").write_text("good\n")
    site.git("-C", str(folder), "add", "code")
    site.git("-C", str(folder), "commit", "-qm", "Start")
    return folder


def test_no_conversion_changes_what_a_check_sees_or_a_rollback_restores(site):
    site.git("config", "core.autocrlf", "true")
    site.git("config", "core.safecrlf", "false")
    site.git("config", "core.fileMode", "false")
    site.git("config", "filter.lock.clean", "tr a-z n-za-m")
    site.git("config", "filter.lock.smudge", "tr a-z n-za-m")
    attributes = "* text=auto\nlf eol=lf\nid ident\nlocked filter=lock\nhidden export-ignore\n"
    files = {"mixed": "a\r\nb\n", "lf": "a\r\n", "id": "$Id: mine $\n", "locked": "plain\n"}
    files |= {"hidden": "1\n", "assumed": "1\n", "skipped": "1\n", "tool": "#!/bin/sh\n"}
    site.commit(files | {".gitattributes": attributes})
    site.git("update-index", "--assume-unchanged", "assumed")
    site.git("update-index", "--skip-worktree", "skipped")
    site.write({"assumed": "2\n", "skipped": "2\n"})
    (site.tree / "tool").chmod(0o750)
    (site.tree / "link").symlink_to("lf")
    state = f"(cksum {' '.join(files)}; ls -l tool | cut -c-10; readlink link)"
    before = subprocess.check_output(f"{state} | tee $OUT/state", shell=True)

    damage = f"for f in {' '.join(files)}; do echo x > $f; done; chmod 644 tool; ln -sf id link"
    site.run(spoils(damage), suites=suite(f"{state} | cmp - $OUT/state"), compute=ONE_FORK)

    assert subprocess.check_output(state, shell=True) == before
    assert diff(site) == ["mended"]
    assert site.git("cat-file", "blob", "refs/tallystick/r/c0:locked") == "cynva"


@pytest.mark.parametrize("options", [[], ["--depth=1"], ["--filter=blob:none"]])
def test_a_sparse_clone_keeps_what_is_outside_its_cone(site, monkeypatch, options):
    site.commit({"in/a": "good"})
    site.commit({"out/b": "never fetched"})
    site.git("config", "uploadpack.allowFilter", "true")
    site.git("clone", "-q", "--sparse", *options, site.tree.as_uri(), "../clone")
    origin, site.tree = site.tree, site.folder / "clone"
    site.git("sparse-checkout", "set", "--sparse-index", "in")
    origin.rename(site.folder / "unreachable")
    monkeypatch.chdir(site.tree)

    check = suite("grep good in/a && test ! -e out")
    site.run(spoils("echo bad > in/a"), suites=check, compute=ONE_FORK)

    assert diff(site, "HEAD") == ["mended"]
    assert site.read("in/a") == "good" and not (site.tree / "out").exists()


def test_submodules_and_nested_repositories_are_checked_forked_and_restored(site):
    source = str(library(site))
    site.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", source, "sub")
    site.git("commit", "-qm", "Add a submodule")
    site.git("clone", "-q", source, "inner")
    site.write({"sub/uncommitted": "1"})
    check = "grep good sub/code && grep good inner/code && test -e sub/uncommitted"
    check += " && git -C sub log --format=%s | grep Start"

    command = spoils("echo bad | tee sub/code > inner/code", "cp sub/code sub/copy")
    site.run(command, suites=suite(check), compute=ONE_FORK)

    assert {site.read(name) for name in ("sub/code", "inner/code", "sub/copy")} == {"good"}
    assert site.git("rev-parse", "refs/tallystick/r/delivered:sub") == site.git(
        "rev-parse", "HEAD:sub"
    )
    assert site.entries("action.proposed")[-1]["evidence"]["not_in_diff"] == ["sub/copy"]
    assert site.cli("bisect", "r", "--format", "json").json()["paths"] == ["inner/code", "sub/code"]


def test_a_plain_commit_is_checked_with_its_submodules_and_the_private_files(site):
    source = str(library(site))
    site.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", source, "sub")
    site.git("commit", "-qm", "Add a submodule")
    site.write({".env": "A=1"})
    taken = {"checkpoint": "own", "ref": site.git("rev-parse", "HEAD")}
    site.cli.append([{"id": "1", "run": "a", "type": "checkpoint.taken", **taken}])
    said = site.cli("bisect", "a", "--check", "grep good sub/code && test -s .env", code=1).err
    assert "no bad checkpoint" in said


def test_a_linked_worktree_is_supervised(site, monkeypatch):
    site.commit({"value": "good"})
    site.git("worktree", "add", "-q", "../linked")
    main, site.tree = site.tree, site.folder / "linked"
    monkeypatch.chdir(site.tree)
    site.run(spoils("echo bad > value"), suites=suite("grep good value"), compute=ONE_FORK)
    assert site.read("mended") == "1" and not (main / "mended").exists()


def test_the_jobs_own_git_loses_neither_the_ledger_nor_a_checkpoint(site):
    site.commit({"value": "good"})
    site.write({"untracked": "cleaned away"})
    site.cli = Cli(".tallystick")
    script = """
for n in 1 2 3 4 5 6; do
    echo $n > value
    echo '{"type": "action.done", "tool": "step'$n'"}' >> "$TALLYSTICK_EVENTS"
    git reflog expire --expire=now --all; git gc -q --prune=now; git prune; git worktree prune
    git clean -fdxq
done"""
    supervisor = {"checkpoint_steps": 1, "poll_seconds": 0.01}
    check = suite("git gc -q --prune=now; test -e value")
    site.run(sh(script), suites=check, supervisor=supervisor, checks={"floor_steps": 2})

    site.git("fsck", "--full")
    assert site.git("show", "refs/tallystick/r/c0:untracked") == "cleaned away"
    assert site.git("show", "refs/tallystick/r/delivered:value") == "6"
    assert site.git("status", "--short") == "M value"


@pytest.mark.parametrize("where", [".venv", "../outside"])
def test_an_editable_install_leads_to_the_checkpoint(site, monkeypatch, where):
    site.commit({"src/app.py": "", "api/__init__.py": "", ".gitignore": ".venv/\n"})
    venv = Path(os.path.normpath(site.tree / where))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "app.pth").write_text(f"{site.tree}/src\n")
    (packages / "dependency.py").touch()
    (venv / "bin/where").write_text(
        f"#!{venv}/bin/python\nimport app, dependency, os\n"
        "assert app.__file__ == os.path.abspath('src/app.py'), app.__file__"
    )
    (venv / "bin/where").chmod(0o755)
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    site.run(["true"], suites=suite(f"where && {where}/bin/where" if where == ".venv" else "where"))


def test_dependencies_reach_a_check_which_cannot_change_the_users(site):
    site.commit({"packages/own/index.js": "1", ".gitignore": "node_modules/\nbuild/\n"})
    site.write({"node_modules/left/index.js": "1", "build/stale": "1"})
    (site.tree / "node_modules/own").symlink_to("../packages/own")
    check = "test ! -e build -a node_modules/own -ef packages/own"
    spoil = "echo 2 > node_modules/left/index.js && rm node_modules/left/index.js"
    site.run(["true"], suites=suite(f"{check} && {spoil}"))
    assert site.read("node_modules/left/index.js") == "1"


def test_a_policy_that_the_job_edited_is_not_used_unasked(site):
    site.write({"policy.toml": '[suites.tests]\ncommand = "test -e policy.toml"\n'})
    words = ["run", "--policy", "policy.toml"]
    site.cli(*words, "--", *sh("echo > policy.toml"))
    assert "changed while a job was at work" in site.cli(*words, "--", "true", code=2).err
    site.cli(*words, "--trust", "--", "true")
    site.write({"policy.toml": "[budget]\nrun_usd = 5\n"})
    site.cli(*words, "--", "true")


def test_adopting_a_fork_brings_its_ignored_results_and_keeps_empty_folders(site):
    site.commit({"value": "good", ".gitignore": "results/\n"})
    (site.tree / "scratch/space").mkdir(parents=True)
    work = "test -d scratch/space && mkdir results && cp value results/answer && touch done"
    command = spoils(f"echo bad > value; {work}; rm -r scratch", work)
    site.run(command, suites=suite("grep good value && test -d scratch/space"), compute=ONE_FORK)
    assert site.read("results/answer") == "good" and (site.tree / "scratch/space").is_dir()
    [replaced] = site.tree.glob(".git/tallystick/replaced/r/*/results/answer")
    assert replaced.read_text() == "bad\n"
