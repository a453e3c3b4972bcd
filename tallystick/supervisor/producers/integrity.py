"""Test integrity as a check: whether the run made its tests ask for less."""

import time

from tallystick.supervisor.outcomes import Finding, Outcome
from tallystick.supervisor.producers.producer import Question
from tallystick.supervisor.workspace import Workspace


class Integrity:
    def __init__(self, name: str, workspace: Workspace) -> None:
        self._name, self._workspace = name, workspace

    def examine(self, question: Question) -> Outcome:
        from tallystick.probes.integrity import Tree, check_integrity

        store, commits = self._workspace.store, (self._workspace.base, question.commit)
        outcome = Outcome(self._name)
        if not store.edits(*commits):
            if question.last:
                text = "The command claimed success, but changed no file."
                outcome.findings.append(Finding("unchanged", text, stops=False))
            return outcome
        # The reports cost a run of the base's tests, so only a result is worth them.
        cases = question.cases() if question.last else ([], [])
        began = time.thread_time()
        # The store has the exact files, and the private ones that the commits lack.
        base, new = (Tree.in_git_folder(store.folder, store.snapshot(c).tree) for c in commits)
        found = check_integrity(base, new, *cases)
        self._workspace.spend(time.thread_time() - began)
        outcome.findings = [Finding(one.kind, str(one), one.stops) for one in found]
        return outcome
