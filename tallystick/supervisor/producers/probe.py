"""The behaviour probe as a check: old code against new, on inputs that no test has."""

from dataclasses import asdict

from tallystick.probes.behaviour.compare import compare
from tallystick.probes.behaviour.report import Report
from tallystick.probes.behaviour.trees import project_python
from tallystick.render.probe import describe_difference
from tallystick.supervisor.outcomes import Finding, Outcome
from tallystick.supervisor.producers.producer import Question
from tallystick.supervisor.workspace import Workspace

_PROSE = (".md", ".rst")


class Probe:
    def __init__(self, name: str, workspace: Workspace) -> None:
        self._name, self._workspace = name, workspace
        self._latest: tuple[tuple[str, str], float, Report] | None = None

    def examine(self, question: Question) -> Outcome:
        base, must_keep = self._workspace.base, question.refactor
        report = self.compare(base, question.commit, question.probe_seconds, question.seed)
        outcome = Outcome(self._name, gaps=_gaps(report))
        outcome.findings = [
            Finding("difference", describe_difference(one), must_keep, one.function)
            for one in report.differences
        ]
        outcome.findings += [
            Finding("api", f"{one.path}: the public name {one.name} was {one.change}", stops=False)
            for one in report.api_changes
            if one.change != "added"
        ]
        if must_keep and question.last and not report.differences and self._is_blind(report):
            text = "Nothing shows that behaviour was kept: the changes could not be compared."
            outcome.findings.append(Finding("unchecked", text, stops=True))
        outcome.values = {
            "differences": [asdict(one) for one in report.differences],
            "unreached": report.unreached,
            "inputs": report.inputs,
        }
        return outcome

    def compare(self, old: str, new: str, seconds: float, seed: int) -> Report:
        """A search of the same two checkpoints is repeated only to make it longer."""
        if self._latest and self._latest[0] == (old, new) and self._latest[1] >= seconds:
            return self._latest[2]
        workspace = self._workspace
        if not workspace.store.edits(old, new):
            return Report()
        root, python = workspace.store.repository.root, workspace.policy.suites[self._name].python
        report = compare(
            workspace.check_out_beside(old),
            workspace.check_out(new),
            python=str(root / python)
            if python and "/" in python
            else python or project_python(root),
            seconds=seconds,
            seed=seed,
            cache=workspace.scratch / "probe",
            cancelled=workspace.cancelled,
            installed_from=[root],
        )
        workspace.spend(report.cpu_seconds)
        self._latest = None if report.failed else ((old, new), seconds, report)
        return report

    def _is_blind(self, report: Report) -> bool:
        """Whether the probe failed, or ran no changed code and there is no other suite."""
        if report.failed:
            return True
        suites = self._workspace.policy.suites.values()
        compared = report.equivalent or set(report.changed) - set(report.unreached)
        return bool(_gaps(report)) and not compared and all(suite.builtin for suite in suites)


def _gaps(report: Report) -> list[str]:
    gaps = list(report.problems)
    gaps += [f"{name}: {why}" for name, why in report.unreached_reasons.items()]
    gaps += [
        f"{name}: no input reached line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"
        for name, lines in report.unreached_lines.items()
    ]
    others = (path for path in report.not_compared if not path.endswith(_PROSE))
    return gaps + [f"{path}: the probe compares only Python" for path in others]
