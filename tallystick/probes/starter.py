"""The commented policy that `init` writes, fitted to a project."""

from importlib.resources import files
from pathlib import Path

import tomli_w

from tallystick.governor.policy.globs import PathPatterns
from tallystick.ledger.errors import UsageError
from tallystick.probes.discovery import Project

_EXAMPLE_PATHS = 'protected = ["api/**", "tests/golden/**"]\n'
_EXAMPLE_SUITE = "# [suites.tests]"
_INTEGRITY = """[suites.integrity]
# Tests that were skipped, dropped, weakened or special-cased hold a delivery for a person.
builtin = "integrity"
"""
_PROBE = """[suites.probe]
# Runs the old and the new Python code on inputs that no test has.
builtin = "probe"
"""
_GOLDEN = """# Commands, in any language, that must print and write what they do at the base.
# [suites.golden]
# cases = ["./simulate --steps 100"]
"""


def write_starter(path: Path, project: Project | None) -> None:
    text = files("tallystick.probes").joinpath("starter.toml").read_text(encoding="utf-8")
    if project and has_checks(project):
        text = _fitted(text, project, protected_paths(project, path))
    try:
        with path.open("xb") as file:
            file.write(text.encode(errors="replace"))
    except FileExistsError:
        raise UsageError(f"{path} exists; name another file") from None


def has_checks(project: Project) -> bool:
    return bool(project.suites or project.python)


def protected_paths(project: Project, policy: Path) -> list[str]:
    """The tests and their configuration, the policy itself, and golden files where they exist."""
    patterns = list(project.protected)
    if (path := policy.resolve()).is_relative_to(project.root):
        patterns.append(f"/{path.relative_to(project.root)}")
    golden = "tests/golden"
    if (project.root / golden).is_dir() and not PathPatterns(patterns).matches(f"{golden}/a"):
        patterns.append(f"{golden}/**")
    return patterns


def _fitted(starter: str, project: Project, protected: list[str]) -> str:
    """The starter, with the project's own paths and tables in place of the examples."""
    head, _, _ = starter.partition(_EXAMPLE_SUITE)
    head = head.replace(_EXAMPLE_PATHS, tomli_w.dumps({"protected": protected}))
    return head + "\n".join(_tables(project))


def _tables(project: Project) -> list[str]:
    """The TOML tables that turn on each check which fits the project."""
    tables = []
    for name, keys in project.commands.items():
        tables.append(f"[suites.{name}]\n" + "".join(_key(*pair) for pair in keys.items()))
    return [*tables, _INTEGRITY, *[_PROBE] * bool(project.python), _GOLDEN]


def _key(name: str, value: str) -> str:
    """As a literal string where it can be, since a command is full of double quotes."""
    plain = value.isprintable() and "'" not in value
    return f"{name} = '{value}'\n" if plain else tomli_w.dumps({name: value})
