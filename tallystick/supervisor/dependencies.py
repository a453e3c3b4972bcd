"""What a tree's code needs and no checkpoint holds: dependencies, and local credentials."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tallystick.probes.discovery.javascript import is_built_for_workspace
from tallystick.supervisor import privacy
from tallystick.supervisor.git import Repository, fields

_FOLDERS = {"bower_components", "vendor", "deps", "Pods", ".bundle", ".yarn"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_BUILD_MARKS = ("CACHEDIR.TAG", "CMakeCache.txt", "build.ninja", "config.status")
_ENVIRONMENT_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")
_IN_AN_INSTALLATION = re.compile(
    r"(?:.*?/)??(?:node_modules(?=/|$)|\.?v?env$)|.+?(?=/pyvenv\.cfg$|/conda-meta/)"
)
"""Matches the folder. A path that ends with the folder's name is a symbolic link."""
_INSTALLED_IN_PLACE = re.compile(r"(?:\.(?:so|dylib|egg-info)|(?:^|/)(?:_version\.py|\.pnp\.\w+))$")
_SEARCHED_BYTES = 1 << 20


def needed_from(
    repository: Repository, env: Mapping[str, str], installations: Iterable[str] | None
) -> Iterator[str]:
    """The paths to give a worktree, with the `installations` that its checkpoint leaves out.

    None is for a plain commit, which lacks all the installations and private files that git sees.
    """
    listing = ["ls-files", "-zo", "--exclude-standard"]
    paths = {path.rstrip("/") for path in fields(repository.git(*listing, "-i", "--directory"))}
    if installations is None:
        untracked = fields(repository.git(*listing))
        paths.update(path.rstrip("/") for path in untracked)
        installations = installations_among(repository, untracked)
    paths.update(installations, _active(repository.root, env))
    habit, given = privacy.closed_by_habit(()), "\0"
    for path in sorted(paths, key=lambda path: f"{path}/"):
        if not path.startswith(given):
            with suppress(OSError):
                if _is_needed(repository.root, path, habit):
                    given = f"{path}/"
                    yield path


def installations_among(repository: Repository, untracked: Iterable[str]) -> set[str]:
    """The installations that git neither ignores nor tracks any part of."""
    folders = {found[0] for path in untracked if (found := _IN_AN_INSTALLATION.match(path))}
    return {
        folder
        for folder in folders
        if is_installation(repository.root / folder)
        and not repository.git("ls-files", "--", f":(literal){folder}")
    }


def _active(root: Path, env: Mapping[str, str]) -> Iterator[str]:
    """The environments in the tree that `env` activates. Git lists none in an ignored folder."""
    folders = [Path(env[name]) for name in _ENVIRONMENT_VARIABLES if env.get(name)]
    folders += [Path(entry).parent for entry in env.get("PATH", "").split(os.pathsep)]
    for folder in folders:
        real = Path(os.path.realpath(root / folder))
        if root in real.parents and is_installation(real):
            yield str(real.relative_to(root))


def _is_needed(root: Path, path: str, habit: bool) -> bool:
    source = root / path
    if (
        privacy.has_private_name(path)
        or _INSTALLED_IN_PLACE.search(path)
        or is_dependency_folder(source)
        or _is_generated_module(source)
        or is_built_for_workspace(root, path)
    ):
        return True
    status = source.stat()
    return (
        source.is_file()
        and status.st_size <= _SEARCHED_BYTES
        and (
            privacy.has_private_mode(status.st_mode, habit=habit)
            or privacy.holds_secret(source.read_bytes())
        )
    )


def _is_generated_module(source: Path) -> bool:
    is_module = source.suffix == ".py" or (source / "__init__.py").is_file()
    return is_module and source.with_name("__init__.py").is_file()


def is_installation(folder: Path) -> bool:
    """Whether it is a Python or conda environment, or `node_modules`."""
    marked = any(os.path.lexists(folder / mark) for mark in _ENVIRONMENT_MARKS)
    return marked or (folder.name == "node_modules" and folder.is_dir())


def is_dependency_folder(folder: Path) -> bool:
    return is_installation(folder) or (folder.name in _FOLDERS and folder.is_dir())


def is_build_folder(folder: Path) -> bool:
    """Whether it is a cache or a build system's folder."""
    return any(os.path.lexists(folder / mark) for mark in _BUILD_MARKS)


def last_installed(folder: Path) -> list[int]:
    """Times that change when a package is added to a dependency folder, or removed."""
    places = [folder, *folder.glob("*"), *folder.glob("lib/*/site-packages")]
    return [place.lstat().st_mtime_ns for place in places]
