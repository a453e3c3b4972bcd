"""Private files stay out of the repository, and `redact` reaches what did get in."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.supervisor.site import WAIT, sh
from tests.supervisor.test_campaign import outcomes, plan
from tests.supervisor.test_git import ONE_FORK, spoils, suite
from tests.support import eventually

TOKEN = "ghp_" + "a1B2" * 9
TEXT = "correct horse"
"""A secret that looks like ordinary text."""


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def objects(git_dir):
    words = ["git", f"--git-dir={git_dir}", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.check_output(words).decode(errors="replace")


def copies(site):
    """Every place that holds TEXT, but for the files at the top of the user's tree."""
    files = [f for f in site.tree.glob("*/**/*") if f.is_file() and TEXT.encode() in f.read_bytes()]
    stores = [site.tree / ".git", *site.tree.glob(".git/tallystick/store")]
    return files + [store for store in stores if TEXT in objects(store)]


def test_private_files_reach_checks_and_forks_but_not_git_and_outlast_a_rollback(site):
    site.commit({"value": "good", ".gitignore": ".env.local\n"})
    private = [".env", "by_mode", "by_content.py", "closed/file", ".env.local"]
    site.write({name: f"private {name}\n" for name in private} | {".env.example": "A="})
    site.write({"by_content.py": f"private = '{TOKEN}'"})
    (site.tree / "by_mode").chmod(0o600)
    (site.tree / "closed").chmod(0o700)
    sees = f"cat {' '.join(private)} && ls -l by_mode | grep -q '^-rw-------'"

    damage = "echo bad > value; echo private new > id_rsa; echo private rotated > .env"
    command = spoils(damage, f"{sees} && echo private fork > fork.key")
    site.run(command, suites=suite(f"{sees} && grep good value"), compute=ONE_FORK)

    assert "private" not in objects(site.tree / ".git")
    assert site.files_at("delivered") == {"value", ".gitignore", ".env.example"}
    kept = [site.read(name) for name in ("value", "id_rsa", ".env", "fork.key")]
    assert kept == ["good", "private new", "private rotated", "private fork"]
    assert (site.tree / "by_mode").stat().st_mode & 0o777 == 0o600
    assert site.cli("bisect", "r", "--format", "json").json()["last_good"] == "c0"
    git = site.tree / ".git"
    ours = [git / "tallystick", *git.glob("tallystick/logs/*"), *git.glob("objects/pack/*")]
    assert [path for path in ours if path.stat().st_mode & 0o077] == []


def test_a_umask_of_077_does_not_make_source_private(site):
    os.umask(0o077)
    site.write({"src/old.py": "1", ".env": "private"})
    site.run(sh("echo 2 > src/new.py"))
    assert site.files_at("delivered") == {"src/old.py", "src/new.py"}


def test_a_secret_does_not_smuggle_a_protected_file_into_a_check(site):
    site.refused(sh(f"mkdir api; echo {TOKEN} > api/skip"), suites=suite("test -e api/skip"))


def test_a_campaign_gets_private_files_and_redact_reaches_its_folder(site):
    site.write({".env": f"A={TEXT}", "notes": TEXT})
    file = plan(site, {"a": "cat .env && cp notes out"})
    assert outcomes(site, file, 0) == {"a": "delivered"}
    assert "A=" not in objects(site.tree / ".git")
    assert (site.tree / "c.jobs").stat().st_mode & 0o077 == 0
    assert site.tree / "c.jobs/a/job.log" in copies(site)

    site.cli("redact", "--containing", TEXT)

    assert copies(site) == []
    site.git("fsck", "--full")
    assert site.git("-C", "c.jobs/a/tree", "status", "--short", "-uno") == ""


def test_redact_reaches_packed_checkpoints_and_fork_logs_from_any_folder(site, monkeypatch):
    site.commit({"value": "good"})
    site.write({"notes": f"first\n{TEXT}\n", "dropped": "the user's"})
    dangling = site.git("hash-object", "-w", "dropped")
    (site.tree / "dropped").unlink()
    command = spoils("echo bad > value", "cat notes; echo more >> notes")
    site.run(command, suites=suite("grep good value"), compute=ONE_FORK)
    site.git("gc", "-q")
    assert len(copies(site)) == 3
    monkeypatch.chdir(site.folder)

    site.cli("redact", "--containing", TEXT)

    assert copies(site) == [] and TEXT in site.read("notes")
    assert site.git("show", "refs/tallystick/r/delivered:notes") == "first\n[secret]\nmore"
    assert site.git("cat-file", "blob", dangling) == "the user's"
    site.git("fsck", "--full")
    site.git("gc", "-q")
    monkeypatch.chdir(site.tree)
    assert site.cli("bisect", "r", "--format", "json").json()["paths"] == ["value"]


def test_redact_names_a_repository_that_it_cannot_find(site, monkeypatch):
    """As for a run that an earlier release supervised, with neither a note nor a store."""
    site.write({"notes": TEXT})
    site.run(["true"])
    shutil.rmtree(site.tree / ".git/tallystick")
    monkeypatch.setenv("TALLYSTICK_HOME", str(site.folder / "another"))
    monkeypatch.chdir(site.folder)
    assert "not known here" in site.cli("redact", "--containing", TEXT, code=1).err
    monkeypatch.chdir(site.tree)
    site.cli("redact", "--containing", TEXT)
    assert copies(site) == []


def test_redact_names_the_users_own_history(site):
    site.commit({"notes": TEXT})
    site.run(["true"])
    assert "your own commits" in site.cli("redact", "--containing", TEXT, code=1).err
    assert site.git("show", "HEAD:notes") == TEXT


def test_redacting_an_event_empties_the_logs_of_its_run(site):
    assert outcomes(site, plan(site, {"a": "echo printed"}), 0) == {"a": "delivered"}
    [end] = site.cli.sql("SELECT id FROM entries WHERE type = 'run.finished'")
    site.cli("redact", end["id"])
    assert site.read("c.jobs/a/job.log") == ""


@pytest.mark.parametrize("which", [("--run", "r"), ("--before", "now")])
def test_redacting_a_run_deletes_its_checkpoints(site, which):
    site.commit({"value": "good"})
    site.run(sh(f"echo {TEXT} > notes"))
    site.cli("redact", *which)
    assert copies(site) == [] and site.git("for-each-ref", "refs/tallystick") == ""
    site.git("fsck", "--full")


def test_redact_fails_beside_a_live_run_and_the_run_is_picked_up_afterwards(site):
    site.write({"notes": TEXT})
    event = """printf '{"type": "action.done", "tool": "t", "output": "%s"}\\n' "$(cat notes)" """
    command = sh(f'[ -e "$OUT/go" ] || {event} >> "$TALLYSTICK_EVENTS"; {WAIT}')
    run = site.start(command)
    eventually(lambda: site.entries("action.done"))
    assert "run.jsonl: not erased" in site.cli("redact", "--containing", TEXT, code=1).err
    run.options.interruption.signal = signal.SIGTERM
    assert run.result().outcome == "interrupted"
    (site.tree / "notes").unlink()

    site.cli("redact", "--containing", TEXT)

    assert copies(site) == []
    site.release()
    site.run(command)
