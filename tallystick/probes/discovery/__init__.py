"""Reads a repository for its test suites, and for the files that decide whether they pass."""

import re
from dataclasses import dataclass
from pathlib import Path

from tallystick.probes.discovery import builds, javascript, python
from tallystick.probes.discovery.repository import Files, Suite

__all__ = ["Project", "Suite", "discover"]

_FINDERS = (python.suites, javascript.suites, builds.cargo, builds.go, builds.maven, builds.gradle)
_LANGUAGES = {
    "Python": r"\.py$",
    "JavaScript": r"\.[cm]?[jt]sx?$",
    "Rust": r"\.rs$",
    "Go": r"\.go$",
    "Java or Kotlin": r"\.(?:java|kt)$",
    "C or C++": r"\.(?:c|cc|cpp)$",
    "C#": r"\.cs$",
    "Fortran": r"\.[fF](?:90)?$",
    "PHP": r"\.php$",
    "Ruby": r"\.rb$",
    "Julia": r"\.jl$",
    "R": r"\.R$",
}


@dataclass(frozen=True)
class Project:
    root: Path
    suites: dict[str, Suite]
    """By name. The first is `tests`, which every band asks for."""
    protected: list[str]
    python: str | None
    """If the project has Python code, its interpreter: a path from the root, or a name on PATH."""
    unchecked: list[str]
    """Sentences on what the suites will not show."""

    @property
    def commands(self) -> dict[str, dict[str, str]]:
        """The suites, as a policy's tables."""
        return {
            name: {"command": suite.command, "must_pass": "at_end"}
            | ({"junit": suite.junit} if suite.junit else {})
            for name, suite in self.suites.items()
        }


def discover(folder: Path) -> Project | None:
    """None outside a git repository. It runs no test, and installs nothing."""
    if (files := Files.around(folder)) is None:
        return None
    found = [suite for finder in _FINDERS for suite in finder(files)]
    found += builds.make(files, found)
    suites: dict[str, Suite] = {}
    for suite in sorted(found, key=lambda suite: len(Path(suite.folder).parts)):
        label = re.sub(r"\W+", "-", suite.folder or suite.runner, flags=re.ASCII).strip("-").lower()
        names = ("tests", f"tests-{label}", f"tests-{label}-{len(suites)}")
        suites[next(name for name in names if name not in suites)] = suite
    has_python = bool(files.named(_LANGUAGES["Python"]))
    return Project(
        files.root,
        suites,
        list(dict.fromkeys(pattern for suite in found for pattern in suite.protected)),
        python.interpreter(files, "") if has_python else None,
        [*dict.fromkeys(note for suite in found for note in suite.notes), *_untested(files, found)],
    )


def _untested(files: Files, suites: list[Suite]) -> list[str]:
    notes = []
    for language, pattern in _LANGUAGES.items():
        folders = [suite.folder for suite in suites if suite.language in (language, None)]
        left = [p for p in files.named(pattern) if not any(map(Path(p).is_relative_to, folders))]
        if left:
            more = f" and {len(left) - 1} more" if left[1:] else ""
            notes.append(f"No suite tests this {language} code: {left[0]}{more}.")
    return notes
