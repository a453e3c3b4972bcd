"""Points Python's editable installs at the worktree of a check, a fork or a campaign's job.

This folder is first on their PYTHONPATH, so any Python 3 runs this file as it starts.
"""

import os
import sys

_TREES = os.environ.get("TALLYSTICK_TREES", "").split("\n")
"""The user's tree, then each worktree that was made from the one before."""


def _moved(path: str) -> str:
    for tree in reversed(_TREES):
        if tree and (path + "/").startswith(tree + "/"):
            moved = _TREES[-1] + path[len(tree) :]
            installed = "site-packages" in path or path.startswith((sys.prefix, sys.base_prefix))
            return path if installed and not os.path.lexists(moved) else moved
    return path


def _redirect() -> None:
    here = __file__.rpartition("/")[0]
    sys.path[:] = [_moved(path) for path in sys.path if path != here]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # The import hooks that setuptools installs.
            for package, path in getattr(module, "MAPPING", {}).items():
                module.MAPPING[package] = _moved(path)
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(_moved, paths)


def _run_the_one_that_this_hides() -> None:
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    _redirect()
    _run_the_one_that_this_hides()
