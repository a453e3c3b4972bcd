"""The worktrees in which checks run, and the CPU time that they use."""

import os
import secrets
import shlex
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tallystick.governor.policy.globs import PathPatterns
from tallystick.governor.policy.settings import Policy
from tallystick.supervisor.jobs import CancelledError, JobExit, run_shell
from tallystick.supervisor.named_paths import written
from tallystick.supervisor.relocation import redirected
from tallystick.supervisor.stand_ins import standing_in
from tallystick.supervisor.store import Snapshot, Store
from tallystick.supervisor.worktrees import Worktree, remove_worktrees


class Workspace:
    """Where one thread checks the checkpoints of one run. `base` is the run's first."""

    def __init__(
        self,
        store: Store,
        policy: Policy,
        base: str,
        scratch: Path,
        env: dict[str, str],
        cancelled: Callable[[], bool],
    ) -> None:
        self.store, self.policy, self.base = store, policy, base
        self.scratch, self._env, self.cancelled = scratch, env, cancelled
        self.protected = PathPatterns(policy.contract.protected).matches
        self.folder = scratch / f"check-{secrets.token_hex(4)}"
        self._worktree = Worktree(store, self.folder, policy.supervisor.link, env)
        self._other = Worktree(store, Path(f"{self.folder}-other"), policy.supervisor.link, env)
        self.cpu_seconds = 0.0
        """Used since it was last charged."""

    def pinned(self, commit: str) -> Snapshot:
        """A checkpoint's files, with the protected ones as they are in the base."""
        store = self.store
        return store.overlay(store.snapshot(commit), store.snapshot(self.base), self.protected)

    @cached_property
    def _base_time(self) -> int:
        return self.store.time_of(self.base)

    def _is_withheld(self, path: str) -> bool:
        """Whether an ignored path is protected, and may have changed since the base."""
        if not self.protected(path):
            return False
        with suppress(OSError):
            status = (self.store.repository.root / path).lstat()
            return not stat.S_ISREG(status.st_mode) or status.st_ctime >= self._base_time
        return True

    def check_out(self, commit: str, files: Snapshot | None = None) -> Path:
        """Resets `folder` to a checkpoint, or to `files`."""
        self._worktree.check_out(commit, files, self._is_withheld)
        return self.folder

    def check_out_beside(self, commit: str) -> Path:
        """A second folder, for a check that needs two versions at once."""
        self._other.check_out(commit, None, self._is_withheld)
        return self._other.folder

    def run(
        self, command: str, env: dict[str, str], minutes: float, errors: Path | None = None
    ) -> tuple[JobExit, str]:
        """Runs a shell command in `folder`. Also returns its standard output.

        With `errors`, its standard error goes to that file.
        """
        root, began = self.store.repository.root, time.thread_time()
        if errors:
            errors.write_bytes(b"")
            command = f"exec 2>{shlex.quote(str(errors))}\n{command}"
        results = written(root, self.folder, self._env, self._base_time)
        moved = redirected(self._env, root, self.folder)
        with standing_in(results, root, moved, Path(f"{self.folder}-results")) as own:
            self.cpu_seconds += time.thread_time() - began if results else 0.0
            ending, printed = run_shell(
                own.wrap(command), self.folder, own.env | env, self.scratch, minutes, self.cancelled
            )
        self.spend(ending.cpu_seconds or 0.0)
        if errors and results:
            errors.write_bytes(os.fsencode(own.restored(os.fsdecode(errors.read_bytes()))))
        return replace(ending, log=own.restored(ending.log)), own.restored(printed)

    def spend(self, cpu_seconds: float) -> None:
        """Notes the cost of some work, and gives up if the check was cancelled meanwhile."""
        self.cpu_seconds += cpu_seconds
        if self.cancelled():
            raise CancelledError

    def close(self) -> None:
        for folder in (self.folder, self._other.folder):
            remove_worktrees(self.store.repository, folder)
