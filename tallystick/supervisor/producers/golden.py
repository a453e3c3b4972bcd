"""Golden cases as a check: commands that must do what they do at the base."""

from functools import partial

from tallystick.probes.golden import Exit, GoldenCase, Observation, Tolerance, observe
from tallystick.supervisor.outcomes import Finding, Outcome
from tallystick.supervisor.producers.producer import Question
from tallystick.supervisor.workspace import Workspace


class Golden:
    def __init__(self, name: str, workspace: Workspace) -> None:
        self._name, self._workspace = name, workspace
        self._settings = workspace.policy.suites[name]
        tolerance = Tolerance(self._settings.rtol, self._settings.atol)
        self._cases = [
            GoldenCase(command, partial(self._observe, command, workspace.base), tolerance)
            for command in self._settings.cases or ()
        ]

    def examine(self, question: Question) -> Outcome:
        outcome, margins, left_out = Outcome(self._name), [], {}
        for case in self._cases:
            result = case.check(self._observe(case.command, question.commit))
            margins.append(result.margin)
            outcome.findings += [
                Finding("difference", str(one), True, case.command) for one in result.differences
            ]
            if result.unchecked and question.last:
                text = f"{case.command} shows nothing: {result.unchecked}."
                outcome.findings.append(Finding("unchecked", text, stops=True))
            elif result.unchecked:
                outcome.gaps.append(f"{case.command}: {result.unchecked}")
            if result.left_out:
                left_out[case.command] = result.left_out
        outcome.margin, outcome.values = max(margins), {"left_out": left_out} if left_out else {}
        return outcome

    def _observe(self, command: str, commit: str) -> Observation:
        workspace = self._workspace
        folder = workspace.check_out(commit, workspace.pinned(commit))
        errors = folder.with_suffix(".log")

        def run() -> Exit:
            ending, printed = workspace.run(command, {}, self._settings.timeout_minutes, errors)
            return Exit(ending.code, printed, errors.read_text("utf-8", "replace"))

        return observe(folder, run, self._settings.ignore or ())
