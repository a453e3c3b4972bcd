"""Stands a copy in for the run's large results while a check runs, and drops what it writes."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tallystick.supervisor.named_paths import can_be_copied, is_all_ours, is_in_use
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
        self._origins: dict[str, str] = {}

    def wrap(self, command: str) -> str:
        """The shell command that runs `command` with the mounts, which no other process sees."""
        return _mounting(command, self._mounts, as_root=self._as_root) if self._mounts else command

    def restored(self, text: str) -> str:
        """What a command printed, with the paths that it would have printed without stand-ins."""
        for moved in sorted(self._origins, key=len, reverse=True):
            text = text.replace(moved, self._origins[moved])
        return text

    def add(self, path: Path, folder: Path) -> None:
        """Makes a view of the tree in `folder`, with its own `path`, and leads variables there.

        A copy comes first. A mount has no limit of size, but not every command can work in one.
        """
        source, view = path.resolve(), folder / "view"
        above = self._root if source.is_relative_to(self._root) else source.parent
        inner = source.relative_to(above)
        view.mkdir(parents=True)
        room = min(_MOST_BYTES, int(shutil.disk_usage(folder).free * _SHARE_OF_FREE_SPACE))
        if can_be_copied(source, room, _MOST_FILES):
            copy_path(str(inner), above, view)
            _add_the_rest(above, view, inner, room)
        elif not self._mount(above, _Mount(folder, view / inner, source)):
            return

        def move(named: str) -> str:
            real = Path(os.path.realpath(named))
            if not (named.startswith("/") and real.is_relative_to(source)):
                return named
            moved = str(view / real.relative_to(above))
            self._origins[moved] = named.rstrip("/")
            return moved + "/" * named.endswith("/")

        self._origins[str(view)] = str(above)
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
            # A user's mount cannot copy a file or folder of another owner or group to change it.
            if (as_root or is_all_ours(mount.source, above)) and not subprocess.run(
                trial, env=self.env, capture_output=True, check=False
            ).returncode:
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
    # The run may be making the folder anew just now.
    steps += [
        f"(mount -n --bind {shlex.join(map(str, (mount.stand_in, mount.source)))} 2>/dev/null || :)"
        for mount in mounts
        if mount.source.is_dir()
    ]
    user = "" if as_root else f"unshare --map-user={os.getuid()} --map-group={os.getgid()}"
    steps.append(f'exec {user} /bin/sh -c "$1"')
    unshare = ["unshare", "--mount", "--propagation=slave", *["--map-root-user"] * (not as_root)]
    return shlex.join(["exec", *unshare, "/bin/sh", "-c", " && ".join(steps), "sh", command])


@contextmanager
def standing_in(
    paths: Iterable[Path], root: Path, env: Mapping[str, str], folder: Path
) -> Iterator[StandIns]:
    """`paths` are from the top of the tree. `folder` holds their stand-ins meanwhile."""
    stand_ins = StandIns(root, env)
    try:
        for number, path in enumerate(paths):
            with suppress(OSError):  # What cannot be read cannot be stood in for.
                stand_ins.add(root / path, folder / f"named{number}")
        yield stand_ins
    finally:
        _remove(folder)


def _remove(top: Path) -> None:
    """`TemporaryDirectory` would change modes through links, in Python before 3.11.8."""
    for parent, names, _ in os.walk(top):
        for folder in (Path(parent, name) for name in names):
            if not folder.is_symlink():
                with suppress(OSError):
                    folder.chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)


def _add_the_rest(above: Path, view: Path, inner: Path, room: int) -> None:
    """Links all else, so that `..` and relative links lead where they did from the original.

    Files that are named after the copy, as a database's journal is, are copied with it.
    """
    for part in (inner, *inner.parents[:-1]):
        for child in (above / part.parent).glob("*"):
            place = view / part.parent / child.name
            if child.name == part.name:
                continue
            is_companion = part == inner and child.name.startswith(inner.name) and child.is_file()
            if is_companion and can_be_copied(child, room, 1):
                with suppress(FileNotFoundError):
                    shutil.copy2(child, place)
            else:
                place.symlink_to(child)


def _holds_a_mount(folder: Path) -> bool:
    """An overlay would hide its files."""
    mounts = psutil.disk_partitions(all=True)
    return any(Path(mount.mountpoint).is_relative_to(folder) for mount in mounts)
