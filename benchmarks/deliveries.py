"""Wrong deliveries against CPU spent on checks, for scripted refactors with real bugs.

    python -m benchmarks.deliveries --results results.jsonl

The runs are scripted, and go through the real intake and governor, which decide each check, its
seconds of search, and the delivery. Each bug of `benchmarks.regressions` is written at a random
action of one run. For each of those, `--harmless` runs only refactor. Nothing else in a run's trace
tells the two kinds apart.

No search is run again. A search of N seconds is taken to have one core: it finds a bug if the
measured case did within N CPU seconds, and otherwise costs all N. So a harmless edit is never
proved the same, and never raises an alarm. The tests always pass, and cost what one run of them
costs here. Recording them for the probe is charged as one more run. A run that is paused or held
for a person ends there.
"""

import argparse
import itertools
import json
import math
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.regressions import DATA, cpu_to_find, load_trees, read_results
from tallystick.governor.policy.settings import Policy
from tallystick.ledger.decisions import BANDS, DELIVER_TOOL
from tallystick.streams.client.connection import Sender
from tallystick.streams.memory import MemoryFleet
from tallystick.supervisor.checks import _LASTING_CHECKPOINTS

ACTIONS = (20, 100)


def everywhere(seconds, final=None):
    by_band = {band: {"probe_seconds": seconds} for band in BANDS}
    return {**by_band, "final_probe_seconds": final or seconds}


SCHEDULES = {
    "tests alone": None,
    "1 s at every check": everywhere(1),
    "5 s at every check": everywhere(5),
    "30 s at every check": everywhere(30),
    "by band, before delivery too": {"final_probe_seconds": 1},
    "by band, 30 s before delivery (default)": {},
    "only 30 s before delivery": everywhere(0, 30),
}


class Refactor:
    """One scripted run, with the supervisor's part played from measurements."""

    def __init__(self, fleet, name, test_cpu, cpu_to_find):
        self._fleet, self._name = fleet, name
        self._test_cpu, self._cpu_to_find = test_cpu, cpu_to_find
        self._ids, self._sightings = itertools.count(), 0
        self.cpu = test_cpu * ("probe" in fleet.state.rules.policy.suites)
        self.actions = 0

    def _send(self, kind, **data):
        event = {"type": kind, "id": f"{self._name}/{next(self._ids)}", "run": self._name, **data}
        return self._fleet.send(event, sender=Sender("script", role="supervisor"))

    def _check(self, directive, buggy):
        seconds, last = directive.data["probe_seconds"], directive.data["trigger"] == "final"
        found = buggy and self._cpu_to_find <= seconds
        self._sightings = self._sightings + 1 if found else 0
        for suite in directive.data["suites"]:
            result = {"passed": True}
            if suite == "tests":
                self.cpu += self._test_cpu
            elif found:
                self.cpu += self._cpu_to_find
                failed = last or self._sightings >= _LASTING_CHECKPOINTS
                result = {"passed": not failed, "held": last, "findings": {"difference": 1}}
            else:
                self.cpu += seconds
            yield from self._send("check.done", suite=suite, directive=directive.seq, **result)

    def _obey(self, entries, buggy):
        """Carries out the checks that are asked for. False if the run may not go on."""
        for entry in entries:
            kind = entry.type == "directive.issued" and entry.data["kind"]
            if kind in ("pause", "halt"):
                return False
            if kind == "check" and not self._obey(list(self._check(entry, buggy)), buggy):
                return False
        return True

    def is_delivered(self, actions, bug_at):
        self._send("run.started", agent="script", tags={"refactor": True})
        for self.actions in range(1, actions + 1):
            path = f"src/module_{self.actions}.py"
            entries = self._send("action.done", tool="edit_file", args={"path": path}, paths=[path])
            if not self._obey(entries, self.actions >= bug_at):
                return False
        while True:
            entries = self._send("action.proposed", action="deliver", tool=DELIVER_TOOL, args={})
            answer = next(entry.data for entry in entries if entry.type == "gate.decided")
            if answer.get("code") != "needs_check":
                return answer["decision"] == "allow"
            if not self._obey(entries, actions >= bug_at):
                return False


def test_cpu(trees, package, entry, python):
    with tempfile.TemporaryDirectory() as folder:
        trees.base(package, entry, Path(folder))
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([python, "-m", "pytest", "-q"], cwd=folder, capture_output=True, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def play(checks, bugs, harmless, costs):
    """Every schedule gets the same runs and the same draws, each in a fleet with no history."""
    suites = {"tests": {"command": "pytest"}}
    if checks is not None:
        suites["probe"] = {"builtin": "probe"}
    policy = Policy.model_validate({"suites": suites, "checks": checks or {}})
    chance, wrong, held, cpu, lost = random.Random(0), 0, 0, [], []
    for seed, (row, copy) in enumerate(itertools.product(bugs, range(1 + harmless))):
        actions = chance.randint(*ACTIONS)
        bug_at = math.inf if copy else chance.randint(1, actions)
        fleet = MemoryFleet(policy, seed=seed)
        run = Refactor(fleet, "run", costs[row["package"]], cpu_to_find(row))
        delivered = run.is_delivered(actions, bug_at)
        wrong += delivered and not copy
        held += bool(copy) and not delivered
        cpu.append(run.cpu)
        lost += [] if copy else [run.actions - bug_at]
    return wrong, held, sum(cpu) / len(cpu), sum(lost) / len(lost)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--results", type=Path, required=True, help="of benchmarks.regressions bugs")
    add("--harmless", type=int, default=1, help="harmless runs for each bug (default: 1)")
    add("--python", default=sys.executable, help="the interpreter that runs the libraries")
    add("--data", type=Path, default=DATA, help="the folder with cases.json and trees.py")
    args = parser.parse_args()
    trees = load_trees(args.data)
    libraries = json.loads(trees.CASES.read_text())
    bugs = [row for (mode, _), row in sorted(read_results(args.results).items()) if mode == "bugs"]
    packages = sorted({row["package"] for row in bugs})
    costs = {name: test_cpu(trees, name, libraries[name], args.python) for name in packages}
    print("CPU seconds of the tests:", {name: round(cpu, 1) for name, cpu in costs.items()})
    print(f"{len(bugs)} runs with a bug, {len(bugs) * args.harmless} harmless")
    print(f"{'':<42}wrong deliveries  harmless held  CPU s a run  actions after the bug")
    for name, checks in SCHEDULES.items():
        wrong, held, cpu, lost = play(checks, bugs, args.harmless, costs)
        print(f"{name:<42}{wrong:>16}{held:>15}{cpu:>13.1f}{lost:>23.1f}", flush=True)


if __name__ == "__main__":
    main()
