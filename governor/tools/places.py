"""Where a write lands, worked out from the text of its path. No file system is consulted."""

import posixpath
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from tallystick.governor.tools.shell import UNKNOWN

GUARD_RULE = "builtin:writes-guard-file"
OUTSIDE_RULE = "builtin:writes-outside-tree"
UNKNOWN_RULE = "builtin:writes-unknown-path"
PLACE_RULES = (GUARD_RULE, OUTSIDE_RULE, UNKNOWN_RULE)

_UNNAMED_TREE = "/\1/tree"
"""Stands for a tree that nobody has named. Only a relative path leads into it."""
_LONGEST_PATH = 4096
_HOME = re.compile(r"/(?:root|(?:home|Users|[A-Z]:/Users)/[^/]+)(?=/|$)")
_TEMPORARY = re.compile(r"(?:/private)?/(?:tmp|var/tmp|var/folders|dev/shm)(?:/|$)")
_STREAM = re.compile(r"/dev/(?:null|stdout|stderr|tty|fd/[12])")
_SYSTEM = re.compile(
    r"(?:/private)?/(?:etc|s?bin|lib\w*|boot|dev|proc|sys|run|System|Library|[A-Z]:/Windows"
    r"|usr(?:/local)?/(?:s?bin|lib\w*|etc|include))(?:/|$)"
    r"|/(?:usr(?:/local|/share)?|var(?:/lib|/log|/spool)?|opt|srv|home|Users)$"
    rf"|{_HOME.pattern}/\.[^/]*$"
)
"""These are never a working tree, whatever a run says."""
_SHARED = re.compile(r"/(?:usr|var|opt|srv|mnt|media|snap|nix|Volumes|Applications)(?:/|$)")
_HOME_SETTINGS = re.compile(rf"{_HOME.pattern}/(?:\.|(?:bin|Library|AppData)(?:/|$))")
_GLOB = re.compile(r"[*?[]")
_HOST_FOLDERS = (".claude", ".codex", ".gemini", ".openhands")
_GUARD_NAMES = (".git", ".tallystick", ".mcp.json", ".claude.json", ".ssh", *_HOST_FOLDERS)
_POLICY_NAMES = ("policy.toml", "tallystick.toml")
_HOST_NOTES = re.compile(r"\.claude/(?:plans/[^/]+|projects/[^/]+/memory/[^/]+|claude)\.md$")


class Write(NamedTuple):
    path: str
    whole: bool = False
    """It also moves or changes everything under the path."""
    incidental: bool = False
    """It is whatever a build, a test or git leaves in the folder that it runs in."""


class Place(NamedTuple):
    """Where a call runs."""

    root: str | None = None
    cwd: str | None = None
    guards: tuple[str, ...] = ()
    """Paths that govern the run, besides those that are known by name."""


def within(folder: str, path: str) -> str:
    """`path`, as seen from `folder`."""
    path = re.sub(r"^([A-Za-z]):/", lambda drive: f"/{drive[0].upper()}", path.replace("\\", "/"))
    return path if path.startswith(("/", "~")) else posixpath.join(folder, path)


class Tree:
    """A run's working tree, with the other folders in which a write can be undone."""

    def __init__(self, place: Place, writable: tuple[str, ...] = ()) -> None:
        named = within(_UNNAMED_TREE, place.root or place.cwd or ".")
        home = _HOME.match(named)
        self._home = home[0] if home else "/home/~"
        self._root = self._absolute("/", named)
        # A relative `cwd` starts from the root, unless the root was taken from it.
        moved = place.root and place.cwd != place.root and place.cwd
        self._cwd = self._absolute(self._root, moved or ".")
        self._guards = [self._absolute(self._root, guard).lower() for guard in place.guards]
        self._writable = [self._absolute(self._root, folder) for folder in writable]

    def objection(self, write: Write) -> str | None:
        """The rule that makes the write irreversible, if any does."""
        if UNKNOWN in write.path or len(write.path) > _LONGEST_PATH:
            return UNKNOWN_RULE
        path = self._absolute(self._cwd, write.path)
        if _STREAM.fullmatch(path) and not write.whole:
            return None
        if self._is_guard(path, write.whole):
            return GUARD_RULE
        if _TEMPORARY.match(path) or any(_is_under(path, folder) for folder in self._writable):
            return None
        return None if self._holds(path, write) else OUTSIDE_RULE

    def from_top(self, path: str) -> str:
        """The path as patterns see it: from the top of the tree, if it lies in a project's."""
        whole = self._absolute(self._cwd, path)
        if self._root == "/" or _HOME.fullmatch(self._root):
            return path if self._cwd == self._root else whole
        inside = whole.removeprefix(f"{self._root}/")
        return path if inside.startswith("/\1") else inside

    def _absolute(self, folder: str, path: str) -> str:
        path = within(folder, path)
        if path.startswith("~"):
            user, _, rest = path.partition("/")
            path = f"{self._home if user == '~' else '/home/' + user}/{rest}"
        return posixpath.normpath("/" + path.lstrip("/"))

    def _holds(self, path: str, write: Write) -> bool:
        root = self._root
        if root == _UNNAMED_TREE and write.incidental and not path.startswith("/\1"):
            return path != "/" and not (_SYSTEM.match(path) or _HOME_SETTINGS.match(path))
        if not _is_under(path, root) or _SYSTEM.match(root):
            return False
        if root != "/" and not _HOME.fullmatch(root):
            return True
        # A whole disk or home is no project: what belongs to the system or the user stays out.
        if _SYSTEM.match(path) or _HOME_SETTINGS.match(path):
            return False
        if root != "/":
            return True
        if _SHARED.match(path) or _GLOB.search(posixpath.dirname(path)[1:].partition("/")[0]):
            return False
        if self._cwd == "/":
            return not write.path.startswith(("/", "~")) and not _HOME.match(path)
        return _is_under(path, self._cwd)

    def _is_guard(self, path: str, whole: bool) -> bool:
        """Names are compared in lower case, as some file systems compare them."""
        path, root = path.lower(), self._root.lower()
        names, top = _names(path), _names(root)
        if whole and len(names) <= len(top) and _may_match(names, top):
            return True
        # Hosts and forks keep working trees deep inside their own folders.
        exempt = len(top) - 2 if _is_under(path, root) else 0
        for guard in map(_names, self._guards):
            reaches = whole or len(names) >= len(guard)
            if reaches and len(guard) > exempt and _may_match(names, guard):
                return True
        if _HOST_NOTES.search(path):
            return False
        own = "/".join(names[max(exempt, 0) :])
        own = re.sub(r"\.(?:claude|codex)/worktrees/(?=[^/]+)", "", own)
        if ".local/state/tallystick" in own:
            return True
        if any(_may_be(name, guard) for name in own.split("/") for guard in _GUARD_NAMES):
            return True
        last = names[-1] if names else ""
        may_be_policy = names[:-1] == top or not _GLOB.search(last)
        return may_be_policy and any(_may_be(last, name) for name in _POLICY_NAMES)


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name]


def _is_under(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _may_match(patterns: list[str], names: list[str]) -> bool:
    """Whether two paths may agree as far as the shorter goes."""
    return all(map(_may_be, patterns, names))


def _may_be(pattern: str, name: str) -> bool:
    """As in a shell, only a pattern that starts with a dot matches a name that does."""
    if pattern == name:
        return True
    hidden = name.startswith(".") and not pattern.startswith(".")
    return not hidden and bool(_GLOB.search(pattern)) and fnmatchcase(name, pattern)
