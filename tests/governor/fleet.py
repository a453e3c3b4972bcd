"""A fleet in memory with a clock of its own, for given-when-then tests of the governor."""

import jsonschema

from tallystick.governor.policy.file import resolve_policy
from tallystick.governor.status import status
from tallystick.ledger.decisions import DELIVER_TOOL, decision_schema
from tallystick.ledger.errors import StaleAnswerError
from tallystick.ledger.times import MINUTE, parse_time
from tallystick.streams.client.connection import Sender
from tallystick.streams.memory import MemoryFleet
from tests.support import event

TOOLS = {"low": ["read"], "reversible": ["edit"], "irreversible": ["push"], "costly": ["train"]}
SCHEMA = decision_schema()


class Fleet:
    def __init__(self, seed=0, **tables):
        self.memory = MemoryFleet(resolve_policy({"tools": TOOLS, **tables}), seed=seed)
        self.now = parse_time("2026-03-01T00:00:00Z")
        self.log = []

    def _keep(self, entries):
        self.log += entries
        return [entry.as_decision() for entry in entries if entry.cause]

    def send(self, type, run="r", role=None, mode="live", **fields):
        sender, due = Sender("test", role, mode), [] if mode == "imported" else self.wait(0)
        try:
            return due + self._keep(self.memory.send(event(type, run, **fields), self.now, sender))
        except StaleAnswerError as error:
            return [*due, {"type": "event.refused", "error": str(error)}]

    def wait(self, minutes):
        self.now += round(minutes * MINUTE)
        return self._keep(self.memory.tick(self.now))

    def set_policy(self, **tables):
        change = {
            "id": f"p{len(self.log)}",
            "type": "policy.set",
            "policy": {"tools": TOOLS, **tables},
        }
        return self._keep(self.memory.send(change, self.now)) + self.wait(0)

    def propose(self, action, tool, run="r", **fields):
        [answer] = of(
            "gate.decided", self.send("action.proposed", run, action=action, tool=tool, **fields)
        )
        return answer

    def answer(self, *arguments, **fields):
        return self.propose(*arguments, **fields)["decision"]

    def deliver(self, diff="abc", run="r", action="deliver"):
        return self.propose(action, DELIVER_TOOL, run, args={"diff": diff})

    def review(self, action, decision="approve", run="r", **fields):
        return self.send(
            "review.decided", run, action=action, decision=decision, reviewer="x", **fields
        )

    def work(self, steps, run="r"):
        calls = ({"tool": "read", "ok": True, "args": {"n": len(self.log)}} for _ in range(steps))
        return [d for call in calls for d in self.send("action.done", run, **call)]

    def alarm(self, run="r"):
        return self.send("check.done", run, suite="golden", passed=False)

    def status(self, run="r"):
        return status(self.memory.state, self.memory.state.runs[run], lambda seq: {"args": seq})

    def open(self, kind, run="r"):
        return [d for d in self.status(run)["directives"] if d["kind"] == kind]

    def assert_decisions_fit_the_schema(self):
        for entry in {entry.type: entry for entry in self.log if entry.cause}.values():
            flat = {"type": entry.type, "run": entry.run, "reason": entry.reason, **entry.data}
            jsonschema.Draft202012Validator(SCHEMA).validate(flat)


def of(type, decisions):
    return [decision for decision in decisions if decision["type"] == type]


def kinds(decisions):
    return [directive["kind"] for directive in of("directive.issued", decisions)]
