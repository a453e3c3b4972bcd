"""Drives the detectors through the real intake and governor, in memory."""

from contextlib import closing

from tallystick.governor.policy.settings import Policy
from tallystick.ledger.entry import Entry
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.memory import MemoryFleet
from tests.support import event


def stored(cli):
    with closing(FolderLedger(cli.ledger)) as ledger:
        return [Entry.decode(record.body) for record in ledger.reader().records("default")]


class Fleet:
    def __init__(self, seed=0, mode="live", **tables):
        self.memory = MemoryFleet(Policy.model_validate(tables), seed=seed)
        self.sender = Sender("test", mode=mode)
        self.runs = 0

    def start(self, agent="a", **fields):
        self.runs += 1
        run = Run(self, f"r{self.runs}")
        run.send("run.started", agent=agent, **fields)
        return run

    @property
    def detectors(self):
        return self.memory.state.detectors


class Run:
    def __init__(self, fleet, name):
        self.fleet, self.name, self.entries = fleet, name, []

    def send(self, type, **fields):
        sent = event(type, self.name, **fields)
        self.entries += self.fleet.memory.send(sent, sender=self.fleet.sender)
        return sent["id"]

    def act(self, tool="step", **fields):
        return self.send("action.done", tool=tool, **fields)

    def shell(self, command, exit_code=0, **fields):
        return self.act("bash", args={"command": command}, exit_code=exit_code, **fields)

    def say(self, text):
        return self.send("message.sent", speaker="agent", text=text)

    def finish(self, outcome="delivered", **fields):
        self.send("run.finished", outcome=outcome, **fields)
        return self

    @property
    def detectors(self):
        return self.fleet.memory.state.runs[self.name].detectors

    @property
    def risk(self):
        return self.detectors.risk

    @property
    def findings(self):
        return {finding.signal: finding for finding in self.detectors.findings()}

    @property
    def changes(self):
        return [entry for entry in self.entries if entry.type == "band.changed"]

    @property
    def bands(self):
        return [entry.data["to_band"] for entry in self.changes]
