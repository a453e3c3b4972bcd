"""What a restarted supervisor needs and the ledger does not hold. It lives in the git folder."""

import hashlib
import re
import secrets
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, PrivateAttr, ValidationError

from tallystick.ledger.errors import InputError
from tallystick.ledger.files import write_durably

_FILE = "run.json"
# A socket's path holds about 100 bytes, and ours add up to 45 to the temporary folder's.
_LONGEST_TEMP = 55

Phase = Literal["start", "work", "crashed", "deliver"]
"""The job is to be started, lives, awaits the governor's answer to a crash, or ended well."""


class JobProgress(BaseModel):
    """The saved progress of one job: the run's own, or a fork's."""

    job: str | None = None
    attempts: int = 0
    reported_cpu_seconds: float = 0.0
    reported_gpu_seconds: float = 0.0
    reported_tree: str | None = None
    gave_up: bool = False
    """Whether this attempt has told the SDK that it failed."""


class ForkState(BaseModel):
    """The saved state of one fork."""

    directive: dict[str, Any]
    progress: JobProgress = JobProgress()
    commit: str | None = None
    completed: bool = False
    """Whether its command ran to the end, so that adopting it leaves nothing to do."""
    over: bool = False


class SupervisorState(BaseModel):
    """The saved state of one supervised run."""

    key: str
    """Stands for the ledger, fleet, folder and command: the same again picks the run up."""
    run: str
    scratch: Path
    phase: Phase = "start"
    progress: JobProgress = JobProgress()
    crash: tuple[str, str] | None = None
    branches: dict[str, ForkState] = {}
    terminated: bool = False
    added_checks: dict[str, Any] | None = None
    """What `--refactor` added to the policy. The run stays a refactor when it is picked up."""
    seed: int = Field(default_factory=lambda: secrets.randbits(31))

    _folder: Path = PrivateAttr()
    _lock: Any = PrivateAttr()
    _saving: Any = PrivateAttr(default_factory=threading.Lock)

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def findings_file(self) -> Path:
        """What the latest check found, for the job and its forks."""
        return self._folder / "findings.txt"

    def claim(self, folder: Path) -> bool:
        """Locks the run's folder.

        False if a living supervisor has the run. The kernel lets go when that one dies.
        """
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder, self._lock = folder, FileLock(folder / "lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release()

    def save(self) -> None:
        with self._saving:
            write_durably(self._folder / _FILE, self.model_dump_json().encode(), mode=0o600)

    def forget(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    @classmethod
    def all_in(cls, runs: Path) -> dict[Path, Self]:
        found = {}
        for file in sorted(runs.glob(f"*/{_FILE}")):
            try:
                found[file.parent] = cls.model_validate_json(file.read_bytes())
            except FileNotFoundError:
                continue  # That run has just ended.
            except ValidationError:
                raise InputError(
                    f"{file} is damaged, so its run cannot be picked up. Remove that folder to "
                    "go on; the run's checkpoints stay under refs/tallystick/"
                ) from None
        return found


def open_log(path: Path) -> BinaryIO:
    """Opens a job's log for appending. Only the user can read it."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.touch(mode=0o600)
    return path.open("ab")


def make_scratch() -> Path:
    """A private folder for sockets and worktrees, outside the tree that is being watched."""
    short = len(tempfile.gettempdir().encode()) <= _LONGEST_TEMP
    return Path(tempfile.mkdtemp(prefix="tallystick-", dir=None if short else "/tmp")).resolve()


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def slug(name: str) -> str:
    """A name that is safe as a file and as a ref, and that no other name shares."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:80]
    return safe if safe == name else f"{safe}-{digest(name)[:8]}"
