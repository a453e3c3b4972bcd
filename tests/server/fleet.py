"""A small simulated fleet with something of everything that the console shows."""

import random
import time

from tallystick.streams._connection import Sender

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
    def __init__(self, name, number, start, chance):
        self.name, self.now, self.chance, self.events = name, start, chance, []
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


def plant(ledger, finished=60, running=14):
    """Returns the name of the run whose forks disagree."""
    chance, now = random.Random(7), time.time()

    def send(run, role=None):
        receipts = ledger.submit(run.events, Sender("simulator", role), None if role else POLICY)
        assert [r.error for r in receipts if r.error] == []
        return [d for r in receipts if r.status == "recorded" for d in r.decisions]

    for number in range(finished + running):
        over = number < finished
        run = _Run(None, number, now - (chance.uniform(4000, 30000) if over else 1500), chance)
        run.start()
        run.work(chance.randrange(6, 22))
        place = number - finished
        if place in (1, 2, 3) or (over and number % 9 == 0):
            run.struggle(4 + place % 3)
        if over:
            run.say("run.finished", outcome="delivered", summary=f"Done: {run.task}")
        elif place == 2:
            args = {"command": f"git push origin {run.name}:main"}
            why = "The fix is ready, and the task asks for it on main."
            run.say(
                "action.proposed",
                action="push",
                tool="bash",
                args=args,
                reason=why,
                evidence="47 of 48 tests pass.",
                undo="git revert, then push again.",
            )
        elif place == 6:
            args = {"order": "A-20931", "amount": 184.5}
            run.say(
                "action.proposed",
                action="refund",
                tool="refund",
                args=args,
                reason="The customer was charged twice.",
            )
        send(run)

    run = _Run(None, 6 * (finished + running), now - 2000, chance)
    run.start()
    run.work(30)
    run.struggle(3)
    run.work(2)
    run.break_contract()
    forks = [d for d in send(run) if d.get("kind") == "fork"]
    for order in forks:
        fork = _Run(order["branch"], 0, run.now, chance)
        fork.say(
            "run.forked",
            parent=run.name,
            checkpoint=order["checkpoint"] or "start",
            kind=order["fork_kind"],
        )
        fork.say("usage.recorded", model="sim-large", usd=2.4, purpose="fork")
        passed = order["fork_kind"] == "rollback"
        summary = "Kept round_total() as a wrapper." if passed else "Removed round_total() again."
        fork.say("fork.finished", passed=passed, result=order["fork_kind"], summary=summary)
        send(fork, "supervisor")
    return run.name
