"""Stands a copy in for the run's large results while a check runs, and drops what it writes."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from tallystick.supervisor.named_paths import can_be_copied, is_in_use
from tallystick.supervisor.private_copies import copy_path
from tallystick.supervisor.relocation import moved_variables

_MOST_BYTES, _MOST_FILES = 10**9, 20_000
_SHARE_OF_FREE_SPACE = 0.25
_LAYERS = "lowerdir=lower,upperdir=upper,workdir=work,index=off"
"""Relative names, since a mount's options cannot hold every path."""


class _Mount(NamedTuple):
    """A copy-on-write view of the tree in `folder`, where `stand_in` stands for `source`."""

    folder: Path
    stand_in: Path
    source: Path


class StandIns:
    """The stand-ins of one command, and the variables that lead to them."""

    def __init__(self, root: Path, env: Mapping[str, str]) -> None:
        self._root, self.env = root, dict(env)
        self._mounts: list[_Mount] = []
        self._as_root = False

    def wrap(self, command: str) -> str:
        """The shell command that runs `command` with the mounts, which no other process sees."""
        return _mounting(command, self._mounts, as_root=self._as_root) if self._mounts else command

    def add(self, path: Path, folder: Path) -> None:
        """Makes a view of the tree in `folder`, with its own `path`, and leads variables there.

        A copy comes first. A mount has no limit of size, but not every command can work in one.
        """
        source, view = path.resolve(), folder / "view"
        above = self._root if source.is_relative_to(self._root) else source.parent
        inner = source.relative_to(above)
        view.mkdir(parents=True)
        room = int(shutil.disk_usage(folder).free * _SHARE_OF_FREE_SPACE)
        if can_be_copied(source, min(_MOST_BYTES, room), _MOST_FILES):
            copy_path(str(inner), above, view)
            _link_the_rest(above, view, inner)
        elif not self._mount(above, _Mount(folder, view / inner, source)):
            return

        def move(named: str) -> str:
            real = Path(os.path.realpath(named))
            if not (named.startswith("/") and real.is_relative_to(source)):
                return named
            return str(view / real.relative_to(above)) + "/" * named.endswith("/")

        self.env |= moved_variables(self.env, move)

    def _mount(self, above: Path, mount: _Mount) -> bool:
        """False if the system does not allow it, or if it would hide something."""
        if is_in_use(mount.source) or _holds_a_mount(mount.source):
            return False
        (mount.folder / "lower").symlink_to(above)
        for layer in ("upper", "work"):
            (mount.folder / layer).mkdir()
        for as_root in (True, False):
            trial = ["/bin/sh", "-c", _mounting(":", [*self._mounts, mount], as_root=as_root)]
            if not subprocess.run(trial, env=self.env, capture_output=True, check=False).returncode:
                self._mounts.append(mount)
                self._as_root = as_root
                return True
        return False


def _mounting(command: str, mounts: Sequence[_Mount], *, as_root: bool) -> str:
    """A user who is not root is made root for the mounts, and is then given their own ids back."""
    options = f"{_LAYERS},{'redirect_dir=on' if as_root else 'userxattr'}"
    steps = [
        f"(cd {shlex.quote(str(mount.folder))} && mount -n -t overlay -o {options} overlay view)"
        for mount in mounts
    ]
    # For absolute links in a folder. Not for a file, whose journal would be left beside the user's.
    steps += [
        shlex.join(["mount", "-n", "--bind", str(mount.stand_in), str(mount.source)])
        for mount in mounts
        if mount.source.is_dir()
    ]
    user = "" if as_root else f"unshare --map-user={os.getuid()} --map-group={os.getgid()}"
    steps.append(f'exec {user} /bin/sh -c "$1"')
    unshare = ["unshare", "--mount", "--propagation=slave", *["--map-root-user"] * (not as_root)]
    return shlex.join(["exec", *unshare, "/bin/sh", "-c", " && ".join(steps), "sh", command])


@contextmanager
def standing_in(
    paths: Iterable[Path], root: Path, env: Mapping[str, str], scratch: Path
) -> Iterator[StandIns]:
    """`paths` are from the top of the tree."""
    stand_ins = StandIns(root, env)
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        for number, path in enumerate(paths):
            stand_ins.add(root / path, Path(folder, str(number)))
        yield stand_ins


def _link_the_rest(above: Path, view: Path, inner: Path) -> None:
    """So that `..` and relative links lead from the copy where they did from the original."""
    for part in (inner, *inner.parents[:-1]):
        for child in (above / part.parent).iterdir():
            if child.name != part.name:
                (view / part.parent / child.name).symlink_to(child)


def _holds_a_mount(folder: Path) -> bool:
    """An overlay would hide its files."""
    mounts = psutil.disk_partitions(all=True)
    return any(Path(mount.mountpoint).is_relative_to(folder) for mount in mounts)
