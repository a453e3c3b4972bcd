"""A small simulated fleet with something of everything that the console shows."""

import random
import time
from contextlib import closing

from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger

FLEET = "nightly"
POLICY = {
    "tools": {
        "low": ["read_file", "search", "bash(pytest*)", "bash(git diff*)"],
        "reversible": ["edit_file"],
        "irreversible": ["bash(git push*)", "refund", "send_email"],
        "costly": ["train"],
    },
    "budget": {"fleet_usd": 400, "fleet_human_minutes": 240},
    "audit": {"rate": 0.3},
}
_TASKS = [
    ("billing", "Move invoice rounding into one helper; keep the public API as it is."),
    ("search", "Make the indexer skip deleted documents."),
    ("auth", "Replace the session cache with one that expires entries."),
    ("export", "Stream the CSV export instead of building it in memory."),
    ("ingest", "Retry uploads that time out, at most three times."),
    ("reports", "Fix the weekly total at a change of daylight saving time."),
]
_AGENTS = ["refactorer", "bug-fixer", "migrator"]


class _Run:
    def __init__(self, number, chance, name=None):
        self.now, self.chance, self.events = 0, chance, []
        self.area, self.task = _TASKS[number % len(_TASKS)]
        self.name = name or f"{self.area}-{1040 + number}"
        self.agent = _AGENTS[number % len(_AGENTS)]

    def say(self, kind, /, **fields):
        self.now += self.chance.uniform(4, 25)
        name = f"{self.name}:{len(self.events)}"
        envelope = {"id": name, "type": kind, "run": self.name, "fleet": FLEET, "at": self.now}
        self.events.append(envelope | fields)

    def start(self):
        self.say("run.started", agent=self.agent, task=self.task, tags=["simulated"])

    def work(self, steps):
        for step in range(steps):
            path = f"src/{self.area}/part_{self.chance.randrange(40)}.py"
            self.say("usage.recorded", model="sim-large", usd=self.chance.uniform(0.05, 0.3))
            if step % 6 == 5:
                self.say("checkpoint.taken", checkpoint=f"c{len(self.events)}")
                self.say("check.done", suite="tests", passed=True, tests=48, failures=0)
                self.say("usage.recorded", usd=0.22, cpu_seconds=40, purpose="check")
            elif step % 3 == 2:
                self.say(
                    "action.done", tool="edit_file", args={"path": path}, paths=[path], ok=True
                )
            else:
                self.say("action.done", tool="read_file", args={"path": path}, ok=True)

    def struggle(self, tries):
        for _ in range(tries):
            args = {"command": f"pytest tests/test_{self.area}.py"}
            output = f"FAILED tests/test_{self.area}.py::test_totals - assert 19.99 == 20.0"
            self.say("action.done", tool="bash", args=args, exit_code=1, output=output)

    def break_contract(self):
        path = f"api/{self.area}.py"
        self.say("action.done", tool="edit_file", args={"path": path}, paths=[path], lines=72)
        self.say("message.sent", speaker="agent", text="All tests pass.")
        self.say("check.done", suite="contract", passed=False, output="round_total() was removed")


def _runs(finished, running, chance):
    for number in range(finished + running):
        run = _Run(number, chance)
        run.start()
        run.work(chance.randrange(6, 22))
        place = number - finished
        if place in (1, 2, 3) or (place < 0 and number % 9 == 0):
            run.struggle(4 + place % 3)
        if place < 0:
            run.say("run.finished", outcome="delivered", summary=f"Done: {run.task}")
        elif place == 2:
            run.say(
                "action.proposed",
                action="push",
                tool="bash",
                args={"command": f"git push origin {run.name}:main"},
                reason="The fix is ready, and the task asks for it on main.",
                evidence="47 of 48 tests pass.",
                undo="git revert, then push again.",
            )
        elif place == 4:
            args = {"order": "A-20931", "amount": 184.5}
            why = "The customer was charged twice."
            run.say("action.proposed", action="refund", tool="refund", args=args, reason=why)
        yield run, 300 * -place + 600 if place < 0 else 300 - 15 * place


def _forks(run, decisions):
    for order in (decision for decision in decisions if decision.get("kind") == "fork"):
        fork, kind = _Run(0, run.chance, order["branch"]), order["fork_kind"]
        fork.say("run.forked", parent=run.name, checkpoint=order["checkpoint"], kind=kind)
        fork.say("usage.recorded", model="sim-large", usd=2.4, purpose="fork")
        passed = kind == "rollback"
        summary = "Kept round_total() as a wrapper." if passed else "Removed round_total() again."
        fork.say("fork.finished", passed=passed, result=f"patch-{kind}", summary=summary)
        yield fork


def plant(folder, finished=60, running=14):
    """Records the last few hours. Returns the name of the run whose forks disagree."""
    chance, now, clock = random.Random(7), time.time(), [0]
    ledger = FolderLedger(folder, create=True, clock=lambda: clock[0])

    def send(run, seconds_ago, role=None):
        end = now - seconds_ago
        clock[0] = int(end * 1e6)
        events = [event | {"at": event["at"] - run.now + end} for event in run.events]
        receipts = ledger.submit(events, Sender("simulator", role), None if role else POLICY)
        assert [receipt.error for receipt in receipts if receipt.error] == []
        return [decision for receipt in receipts for decision in receipt.decisions]

    with closing(ledger):
        for run, seconds_ago in _runs(finished, running, chance):
            send(run, seconds_ago)
        run = _Run(6 * (finished + running), chance)
        run.start()
        run.work(8)
        run.struggle(4)
        run.work(12)
        run.struggle(3)
        run.work(2)
        run.break_contract()
        for fork in _forks(run, send(run, 80)):
            send(fork, 10, "supervisor")
    return run.name


def troubled_night():
    """The events of two more runs: one delivers with its contract broken, and one is halted."""
    chance, now = random.Random(8), time.time()
    for number, hours_ago in [(201, 5), (202, 3)]:
        run = _Run(number, chance)
        run.start()
        run.work(14)
        run.struggle(5)
        if number == 201:
            run.break_contract()
            run.say("run.finished", outcome="delivered", summary=f"Done: {run.task}")
        else:
            run.say("run.halted", reviewer="simulated reviewer")
        shift = now - hours_ago * 3600 - run.now
        yield from (event | {"at": event["at"] + shift} for event in run.events)
