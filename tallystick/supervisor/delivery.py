"""Asks the gate to deliver one checkpoint, and asks again when the answer may have changed."""

import hashlib
import os
import time

from tallystick.governor.policy.globs import PathPatterns
from tallystick.ledger.decisions import DELIVER_TOOL
from tallystick.render.text import counted
from tallystick.streams.client.proposals import gate_answer, worth_proposing_again
from tallystick.supervisor.context import RunContext
from tallystick.supervisor.git import fields
from tallystick.supervisor.recorder import OWN_PREFIX, Json, Recorder, storable
from tallystick.supervisor.watcher import Checkpoint

_REASK_SECONDS = 120
_MOST_PATCH_LINES = 5000
_MOST_PATCH_CHARACTERS = 300_000
_FILES_LISTED = 200


class Delivery:
    """The request to deliver a run's result."""

    def __init__(
        self, context: RunContext, recorder: Recorder, base: str, result: Checkpoint
    ) -> None:
        self._context, self._recorder, self._base, self.result = context, recorder, base, result
        store = context.store
        trees = store.snapshot(base).tree, store.snapshot(result.commit).tree
        # The raw diff names each file's contents by hash, and no git setting changes it.
        diff = store.objects.git("diff-tree", "-r", "-z", "--no-renames", *trees)
        self._hash = hashlib.sha256(os.fsencode(diff)).hexdigest()
        self.action = f"{OWN_PREFIX}deliver-{self._hash[:12]}"
        self.changes = store.changes(base, result.commit)
        self.undo = f"git diff --binary {result.commit} {base} | git apply"
        self.answer: Json | None = None
        self._asked_at = 0.0

    @property
    def allowed(self) -> bool:
        """Whether the gate has allowed it.

        `outcome_unknown` is an `allow` that an earlier supervisor did not live to act on.
        """
        answer = self.answer or {}
        return answer.get("decision") == "allow" or answer.get("code") == "outcome_unknown"

    def should_ask(self, status: Json) -> bool:
        if self.answer is None or time.monotonic() - self._asked_at > _REASK_SECONDS:
            return True
        return worth_proposing_again(self.answer, status["state"], status["requests"])

    def ask(self) -> None:
        protected = PathPatterns(self._context.policy.contract.protected).matches
        contract = {storable(path): n for path, n in self.changes.items() if protected(path)}
        decisions = self._recorder.record(
            "action.proposed",
            action=self.action,
            tool=DELIVER_TOOL,
            args={"diff_sha256": self._hash},
            reason=f"the command ended well, with {counted(len(self.changes), 'file')} changed",
            evidence=self._evidence(),
            undo=self.undo,
            paths=list(contract)[:_FILES_LISTED] or None,
            lines=sum(contract.values()) or None,
        )
        self.answer = gate_answer(decisions)
        self._asked_at = time.monotonic()

    def _evidence(self) -> Json:
        evidence: Json = {
            "show": f"git diff {self._base} {self.result.commit}",
            "files": list(self.changes)[:_FILES_LISTED],
        }
        git, commits = self._context.repository.git, (self._base, self.result.commit)
        shown = fields(git("diff-tree", "-r", "-z", "--name-only", *commits))
        if hidden := sorted(self.changes.keys() - shown):
            evidence["not_in_diff"] = hidden[:_FILES_LISTED]
        lines = {path: self.changes.get(path, 0) for path in shown}
        patch = (
            git("diff-tree", "-p", *commits) if sum(lines.values()) <= _MOST_PATCH_LINES else None
        )
        if patch is None or len(patch) > _MOST_PATCH_CHARACTERS:
            patch, too_large = self._smallest_files(lines)
            evidence["too_large"] = [storable(path) for path in too_large[:_FILES_LISTED]]
        return evidence | {"diff": patch}

    def _smallest_files(self, lines: dict[str, int]) -> tuple[str, list[str]]:
        """The diff of as many files as fit, and the others. A lock file then hides no edit."""
        git, commits = self._context.repository.git, (self._base, self.result.commit)
        patches, room = {}, _MOST_PATCH_CHARACTERS
        for path in sorted(lines, key=lines.__getitem__)[:_FILES_LISTED]:
            if lines[path] > _MOST_PATCH_LINES:
                break
            patch = git("diff-tree", "-p", *commits, "--", f":(top,literal){path}") + "\n"
            if len(patch) <= room:
                patches[path], room = patch, room - len(patch)
        return "".join(map(patches.__getitem__, sorted(patches))), sorted(lines.keys() - patches)
