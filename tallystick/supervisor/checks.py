"""Runs the policy's suites on a checkpoint, and says which of their findings fail it."""

import time
from collections import Counter
from collections.abc import Callable, Sequence

from tallystick.ledger.errors import InputError
from tallystick.probes.reports import Case
from tallystick.render.probe import describe_difference
from tallystick.render.text import counted
from tallystick.supervisor.outcomes import Finding, Outcome
from tallystick.supervisor.producers.golden import Golden
from tallystick.supervisor.producers.integrity import Integrity
from tallystick.supervisor.producers.probe import Probe
from tallystick.supervisor.producers.producer import Producer, Question
from tallystick.supervisor.recorder import Recorder
from tallystick.supervisor.state import digest
from tallystick.supervisor.suites import CommandSuite, SuiteRun, how_it_ended
from tallystick.supervisor.workspace import Workspace

PRODUCERS: dict[str, Callable[[str, Workspace], Producer]] = {
    "integrity": Integrity,
    "golden": Golden,
    "probe": Probe,
}
_LASTING_CHECKPOINTS = 3
"""Work in progress may differ from the base for a while. After so many checks it is a fault."""


class Checker:
    """Runs suites on checkpoints. Not for two threads at once, since it has one workspace.

    One `seed` serves a whole run, so that a longer search finds again what a shorter one did.
    """

    def __init__(self, workspace: Workspace, *, refactor: bool, seed: int) -> None:
        self._workspace, self._refactor, self._seed = workspace, refactor, seed
        self._commands: dict[str, CommandSuite] = {}
        self._producers: dict[str, Producer] = {}
        for name, suite in workspace.policy.suites.items():
            if suite.command:
                self._commands[name] = CommandSuite(name, workspace, refactor=refactor)
            else:
                self._producers[name] = PRODUCERS[suite.builtin or "golden"](name, workspace)
        self._sightings: dict[str, dict[str, set[str]]] = {}
        """For each suite and subject, the checkpoints at which it was found in a row."""
        self._excused: set[str] = set()

    def check(
        self,
        commit: str,
        suites: Sequence[str],
        paths: Sequence[str],
        probe_seconds: float,
        *,
        last: bool,
        fail_fast: bool = False,
        unfinished: bool = False,
    ) -> list[Outcome]:
        """Runs each suite on a checkpoint. With `last`, its files may be delivered.

        With `fail_fast`, no more evidence is bought once a command has failed.
        With `unfinished`, the job is still at work, and may break what must pass only at the end.
        """
        runs = {
            name: self._commands[name].check(commit, paths, last=last)
            for name in suites
            if name in self._commands
        }
        outcomes = [run.outcome for run in runs.values()]
        if fail_fast and any(outcome.fault for outcome in outcomes):
            return outcomes
        settings = self._workspace.policy.suites
        broken = [
            outcome
            for outcome in outcomes
            if unfinished and outcome.fault and settings[outcome.suite].must_pass == "at_end"
        ]
        for outcome in broken:
            outcome.defer()
        question = Question(
            commit, last, self._refactor, probe_seconds, self._seed, lambda: self._cases(runs)
        )
        for name in suites:
            producer = self._producers.get(name)
            if broken and not isinstance(producer, Integrity):
                continue  # Code that is known to be broken differs from the base everywhere.
            if producer and (probe_seconds or not isinstance(producer, Probe)):
                began = time.monotonic()
                outcome = producer.examine(question)
                outcome.seconds = time.monotonic() - began
                outcomes.append(self._judge(outcome, commit, last=last))
        return outcomes

    def _cases(self, runs: dict[str, SuiteRun]) -> tuple[list[Case], list[Case]]:
        """A suite that failed may have stopped early, so its missing tests say nothing."""
        whole = {name: run for name, run in runs.items() if run.cases and not run.outcome.fault}
        before = [case for name in whole for case in self._commands[name].at_base().cases]
        return before, [case for run in whole.values() for case in run.cases]

    def _judge(self, outcome: Outcome, commit: str, *, last: bool) -> Outcome:
        """Any finding that stops fails a result. It fails work in progress only if it lasts."""
        stopping = [finding for finding in outcome.findings if finding.stops]
        earlier = self._sightings.get(outcome.suite, {})
        seen = self._sightings[outcome.suite] = {
            found.subject: {*earlier.get(found.subject, ()), commit}
            for found in stopping
            if found.subject and found.subject not in self._excused
        }
        if not last:
            lasting = {subject for subject, at in seen.items() if len(at) >= _LASTING_CHECKPOINTS}
            stopping = [finding for finding in stopping if finding.subject in lasting]
        if stopping:
            outcome.fault, outcome.held = _summary(stopping), last
        elif outcome.findings:
            outcome.margin = None  # Above 1, it would count as the failure that this is not yet.
        return outcome

    def excuse(self) -> None:
        """A person has let the run go on, so what was found so far will not pause it again."""
        self._excused.update(*self._sightings.values())

    def fingerprint(self, commit: str) -> str:
        """What two attempts must share to agree, beside their behaviour under the probe.

        That is their changes to the protected files, and what the `compare` command prints.
        """
        workspace, printed = self._workspace, None
        edits = workspace.store.edits(workspace.base, commit)
        contract = {path: entry for path, entry in edits.items() if workspace.protected(path)}
        if command := workspace.policy.supervisor.compare:
            workspace.check_out(commit, workspace.pinned(commit))
            ending, printed = workspace.run(command, {}, workspace.policy.compute.fork_minutes)
            if ending.code != 0:
                raise InputError(f"the compare command failed: {how_it_ended(ending)}")
        return digest(contract, printed)[:16]

    def difference(self, one: str, other: str, probe_seconds: float) -> str | None:
        """Why two checkpoints cannot be said to behave alike. None if the policy has no probe."""
        probes = (producer for producer in self._producers.values() if isinstance(producer, Probe))
        if (probe := next(probes, None)) is None:
            return None
        report = probe.compare(one, other, probe_seconds, self._seed)
        if report.failed:
            return f"the probe could not compare them: {'; '.join(report.problems)}"
        return describe_difference(report.differences[0]) if report.differences else None

    def charge(self, recorder: Recorder) -> None:
        cpu_seconds, self._workspace.cpu_seconds = self._workspace.cpu_seconds, 0.0
        recorder.spend("check", cpu_seconds or None)

    def close(self) -> None:
        self._workspace.close()


def _summary(findings: list[Finding]) -> str:
    kinds = Counter(finding.kind for finding in findings)
    if set(kinds) == {"difference"}:
        return counted(len(findings), "difference") + " from the base"
    return f"{counted(len(findings), 'finding')}: {', '.join(kinds).replace('_', ' ')}"
