"""A real git repository, a real ledger, and ways to supervise commands in them."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil
import tomli_w

from tallystick.governor.policy.file import resolve_policy
from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.streams.client.connection import Sender
from tallystick.supervisor.campaign import Campaign
from tallystick.supervisor.context import RunSpec
from tallystick.supervisor.jobs import LocalLauncher
from tallystick.supervisor.plans import load_plan
from tallystick.supervisor.runs import SupervisorOptions, supervise
from tests.support import NO_SURPRISES, event, eventually

IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]

CLIENT = """
import json, os, socket
def ask(request):
    with socket.socket(socket.AF_UNIX) as s:
        s.connect(os.environ["TALLYSTICK_SOCKET"])
        s.sendall(json.dumps(request).encode() + b"\\n")
        return json.loads(s.makefile().readline())
def send(type, **fields):
    return ask({"submit": [{"type": type, **fields}]})["receipts"][0]
"""


def sh(script):
    return ["sh", "-c", script]


def python(script):
    """A job that has `ask` and `send` to speak to its supervisor."""
    return [sys.executable, "-S", "-c", CLIENT + script]


def alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def frozen(pid):
    return psutil.Process(pid).status() == psutil.STATUS_STOPPED


def entries(ledger, type, run=None, fleet="default"):
    """Each as one dict of its data, content, role and run."""
    found = []
    for record in ledger.reader().records(fleet, content=True):
        entry = Entry.decode(record.body)
        if entry.type == type and run in (None, entry.run):
            envelope = {"run": entry.run, "role": entry.role, "seq": entry.seq, "why": entry.reason}
            found.append(envelope | entry.data | (open_content(record.content) or {}))
    return found


@dataclass
class Background:
    future: object
    said: list
    options: SupervisorOptions

    def result(self):
        return self.future.result(timeout=200)

    def says(self, words):
        def found():
            ended = self.future.done()
            heard = any(words in line for line in self.said)
            assert heard or not ended, (self.result(), self.said)
            return heard

        return eventually(found)


class Site:
    def __init__(self, folder, cli, ledger):
        self.folder, self.cli, self.ledger = folder, cli, ledger
        self.tree = folder / "tree"
        self.tree.mkdir()
        self.git("init", "-q", "-b", "main")
        self._threads, self._started = ThreadPoolExecutor(), []

    def close(self):
        for background in self._started:
            background.options.interruption.signal = 2
        self._threads.shutdown()

    def git(self, *words):
        command = ["git", *IDENTITY, *words]
        return subprocess.check_output(command, cwd=self.tree).decode(errors="replace").strip()

    def write(self, files):
        for name, text in files.items():
            (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            (self.tree / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-qm", "Add files")

    def read(self, name):
        return (self.tree / name).read_text().strip()

    def files_at(self, checkpoint):
        listing = self.git("ls-tree", "-rz", "--name-only", f"refs/tallystick/r/{checkpoint}")
        return set(listing.split("\0")[:-1])

    def tables(self, **tables):
        tables["supervisor"] = {"poll_seconds": 0.1} | tables.get("supervisor", {})
        checks = tables.get("checks", {})
        calm = {band: none | checks.get(band, {}) for band, none in NO_SURPRISES.items()}
        tables["checks"] = checks | calm
        return tables

    def policy(self, **tables):
        (self.folder / "policy.toml").write_text(tomli_w.dumps(self.tables(**tables)))
        return self.folder / "policy.toml"

    def words(self, command, options=(), **tables):
        return ["run", "--name", "r", "--policy", self.policy(**tables), *options, "--", *command]

    def run(self, command, *options, code=0, **tables):
        """`tallystick run`, to its end, as the run `r`. Nobody is there to answer it."""
        tables["supervisor"] = {"wait_minutes": 0} | tables.get("supervisor", {})
        return self.cli(*self.words(command, options, **tables), code=code)

    def refused(self, command, **tables):
        """What a run says when the gate denies it, with no pause and no forks in between."""
        said = self.run(command, code=1, compute={"pause": False}, **tables).err
        assert "not delivered: the final check failed" in said
        return said

    def start(self, command, refactor=False, **tables):
        """The run `r` in a thread, so that the test can play the person."""
        spec = RunSpec(command, self.tree, "r", refactor=refactor)

        def launch_in(scratch):
            return LocalLauncher(scratch).ready()

        return self._start(lambda at, say: supervise(at, spec, launch_in, say), tables)

    def start_campaign(self, file, **tables):
        plan, jobs = load_plan(file), self.tree / "c.jobs"
        return self._start(lambda at, say: Campaign(at, plan, self.tree, jobs, say).run(), tables)

    def _start(self, work, tables):
        policy, said = resolve_policy(self.tables(**tables)), []
        options = SupervisorOptions(
            self.ledger, str(self.ledger.folder), "default", "test", policy, True
        )
        future = self._threads.submit(work, options, said.append)
        self._started.append(Background(future, said, options))
        return self._started[-1]

    def review(self, type, run="r", **fields):
        sent = event(type, run, reviewer="ada", **fields)
        [receipt] = self.ledger.submit([sent], Sender("ada", "reviewer"))
        assert receipt.status == "recorded"

    def entries(self, type, run=None):
        return entries(self.ledger, type, run)

    def directives(self, kind):
        return [d for d in self.entries("directive.issued") if d["kind"] == kind]

    def pids(self, count=1):
        """Those that the job appended to $OUT/pids."""
        file = self.folder / "pids"
        eventually(lambda: file.exists() and file.read_text().count("\n") >= count)
        return list(map(int, file.read_text().split()))

    def release(self):
        """Ends a job's `WAIT`."""
        (self.folder / "go").touch()

    def leftovers(self):
        worktrees = self.git("worktree", "list", "--porcelain").count("worktree ") - 1
        return worktrees + len(list(self.tree.glob(".git/tallystick/runs/*")))


WAIT = 'until [ -e "$OUT/go" ]; do sleep 0.05; done'
PID = 'echo $$ >> "$OUT/pids"'
