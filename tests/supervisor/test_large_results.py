"""Results that are too large for a worktree outlast the checks, and come with an adopted fork."""

import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tallystick.supervisor import stand_ins
from tests.supervisor.site import sh
from tests.supervisor.test_git import ONE_FORK, spoils, suite
from tests.support import require

COPIED, MOUNTED = "60M", "2G"
FILL = """set -e; cd "$RESULTS"; truncate -s {size} dump; mkdir r1; echo run > r1/a
ln -s r1 latest; ln -s "$RESULTS/r1" absolute; ln -s ../../input up"""
READ = 'grep run "$RESULTS/r1/a" && test -s "$RESULTS/dump" && grep given "$RESULTS/up"'
INSERT = """import os, sqlite3, sys
database = sqlite3.connect(os.environ["DB"])
database.executescript(f'''pragma journal_mode = wal;
create table if not exists t(n); insert into t values ({sys.argv[1]})''')
assert database.execute("select min(n) from t").fetchone() == (1,)
os._exit(0)  # The rows stay in the journal.
"""


@pytest.fixture(params=[COPIED, MOUNTED, f"{MOUNTED} as a user"])
def size(request, tmp_path, monkeypatch):
    """Each way to stand in for results. A copy must do without a mount."""
    size, _, as_a_user = request.param.partition(" ")
    if size == COPIED:
        monkeypatch.setattr(stand_ins, "_mounting", lambda *_, **__: "false")
        return size
    for layer in "luwv":
        (tmp_path / "trial" / layer).mkdir(parents=True)
    trial = "unshare -rm mount -t overlay -o lowerdir=l,upperdir=u,workdir=w,userxattr overlay v"
    ended = subprocess.run(sh(trial), cwd=tmp_path / "trial", capture_output=True, check=False)
    require(ended.returncode == 0, "overlay mounts in a user namespace")
    if as_a_user:
        real = stand_ins._mounting
        monkeypatch.setattr(
            stand_ins,
            "_mounting",
            lambda *given, as_root: "false" if as_root else real(*given, as_root=False),
        )
    return size


@pytest.fixture
def results(site, monkeypatch):
    site.commit({".gitignore": "out\nmore\n*.db\n", "input": "given"})
    folder = site.tree / "out/it's, a=b"
    folder.mkdir(parents=True)
    monkeypatch.setenv("RESULTS", str(folder))
    return folder


def passed(site):
    return {done["passed"] for done in site.entries("check.done")}


@pytest.mark.parametrize(
    "harm",
    [
        'echo check | tee "$RESULTS/r1/a" "$RESULTS/new" "$RESULTS/dump"',
        'rm -r "$RESULTS" && mkdir "$RESULTS" && test ! -e "$RESULTS/dump"',
        'echo check | tee "$RESULTS/latest/a" "$RESULTS/absolute/a" && grep check "$RESULTS/r1/a"',
        'mv "$RESULTS/r1" "$RESULTS/r2" && cp -r "$RESULTS/r2" mine && echo check > mine/a',
    ],
)
def test_a_check_reads_the_runs_results_and_cannot_change_them(site, results, size, harm):
    site.run(sh(FILL.format(size=size)), suites=suite(f"{READ} && {harm}"))

    assert passed(site) == {True}
    assert {path.name for path in results.iterdir()} == {"dump", "r1", "latest", "absolute", "up"}
    assert (results / "r1/a").read_text() == "run\n"
    assert (results / "dump").stat().st_size > 50_000_000


def test_each_variable_gets_its_stand_in(site, results, size, monkeypatch):
    elsewhere = site.folder / "scratch/more"
    elsewhere.mkdir(parents=True)
    (site.tree / "more").symlink_to(elsewhere)
    for name, path in {"ALL": "out/", "MORE": "more", "DB": "app.db"}.items():
        monkeypatch.setenv(name, f"{site.tree}/{path}")
    files = '"$RESULTS/a" "${ALL}a" "$MORE/a" "$DB"'
    check = f"""set -e; test $(id -u) = {os.getuid()}
for file in {files}; do head -c 3 "$file" | grep run; echo check > "$file"; done"""

    site.run(sh(f"echo run | tee {files}; truncate -s {size} {files}"), suites=suite(check))

    assert passed(site) == {True}
    for file in (results / "a", site.tree / "out/a", elsewhere / "a", site.tree / "app.db"):
        with file.open("rb") as opened:
            assert opened.read(3) == b"run"


def test_a_check_that_fails_on_a_stand_in_says_why(site, results, size):
    said = site.refused(sh(FILL.format(size=size)), suites=suite("echo too hot; exit 3"))
    assert "exit status 3: too hot" in said


def test_a_check_prints_the_paths_of_the_tree(site, results, size):
    check = suite('echo "read $RESULTS/a."; exit 1')
    assert f"read {results}/a." in site.refused(sh(FILL.format(size=size)), suites=check)


def test_a_golden_case_may_print_the_path_of_the_results(site, results, size):
    case = 'echo 1 "$RESULTS"; test ! -e done || where=$RESULTS; echo "${where:-$SAID}" >&2'
    site.commit({"case.sh": f"SAID={shlex.quote(str(results))}\n{case}"})
    site.run(
        sh(f"touch done; {FILL.format(size=size)}"),
        suites={"golden": {"cases": ["sh case.sh"]}},
    )
    assert passed(site) == {True}


def test_a_check_gets_a_database_with_its_journal(site, results, size, monkeypatch):
    monkeypatch.setenv("DB", str(site.tree / "app.db"))
    site.commit({".gitignore": "app.db*\n", "insert.py": INSERT})
    insert = f"{shlex.quote(sys.executable)} insert.py"

    site.run(sh(f"{insert} 1 && truncate -s {size} app.db"), suites=suite(f"{insert} 2"))

    assert passed(site) == {True}
    with closing(sqlite3.connect(site.tree / "app.db")) as database:
        assert database.execute("select * from t").fetchall() == [(1,)]


def test_results_that_keep_an_old_date_are_stood_in_for(site, results, size):
    job = sh(f"{FILL.format(size=size)}; touch -d 2001-01-01 dump r1/a")
    site.run(job, suites=suite('echo check > "$RESULTS/r1/a"'))
    assert (results / "r1/a").read_text() == "run\n"


@pytest.mark.parametrize("size", [MOUNTED], indirect=True)
def test_results_that_are_a_repository_are_stood_in_for(site, results, size):
    site.run(sh(f"{FILL.format(size=1)}; git init -q"), suites=suite('rm "$RESULTS/r1/a"'))
    assert (results / "r1/a").read_text() == "run\n"


@pytest.mark.parametrize("size", [f"{MOUNTED} as a user"], indirect=True)
def test_a_check_can_write_among_results_of_another_group(site, results, size):
    groups = [4343] if os.getuid() == 0 else list(set(os.getgroups()) - {os.getgid()})
    require(groups, "a second group")
    os.chown(results, -1, groups[0])
    site.run(sh(FILL.format(size=size)), suites=suite('touch "$RESULTS/new"'))
    assert passed(site) == {True}


def test_removing_a_stand_in_changes_nothing_that_it_links(tmp_path):
    (tmp_path / "results/closed").mkdir(parents=True)
    (tmp_path / "data").mkdir(mode=0o750)
    (tmp_path / "results/closed/link").symlink_to(tmp_path / "data")
    (tmp_path / "results/closed").chmod(0o555)
    env, folder = {"RESULTS": str(tmp_path / "results")}, tmp_path / "scratch"

    with stand_ins.standing_in([Path("results")], tmp_path, env, folder) as own:
        assert Path(own.env["RESULTS"]).is_relative_to(folder)

    assert not folder.exists() and (tmp_path / "data").stat().st_mode & 0o777 == 0o750


def test_a_check_still_reaches_a_pipe_among_the_results(site, results):
    os.mkfifo(results / "pipe")
    reader = os.open(results / "pipe", os.O_RDWR | os.O_NONBLOCK)
    site.run(sh(FILL.format(size=MOUNTED)), suites=suite('echo hello 1<> "$RESULTS/pipe"'))
    assert os.read(reader, 6) == b"hello\n"
    os.close(reader)


def test_a_check_reads_the_results_where_nothing_can_be_mounted(site, results, monkeypatch):
    refusing = site.folder / "bin/unshare"
    refusing.parent.mkdir()
    refusing.symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", f"{refusing.parent}:{os.environ['PATH']}")
    site.run(sh(FILL.format(size=MOUNTED)), suites=suite(READ))
    assert passed(site) == {True}


def test_a_check_writes_to_results_that_the_policy_links(site, results):
    check = suite('echo check > "$RESULTS/new"')
    site.run(sh(FILL.format(size=COPIED)), suites=check, supervisor={"link": ["out"]})
    assert (results / "new").read_text() == "check\n"


@pytest.mark.parametrize("ignored", ["", "out/"])
def test_adopting_a_fork_brings_results_too_large_for_a_checkpoint(site, ignored):
    site.commit({"value": "good", ".gitignore": ignored})
    work = "mkdir out && cp value out/dump && truncate -s 2M out/dump && touch done"

    site.run(
        spoils(f"echo bad > value; {work}", work),
        suites=suite("grep good value"),
        compute=ONE_FORK,
        supervisor={"max_file_megabytes": 1},
    )

    assert site.read("out/dump").startswith("good")
    [replaced] = site.tree.glob(".git/tallystick/replaced/r/*/out/dump")
    assert replaced.read_text().startswith("bad")
