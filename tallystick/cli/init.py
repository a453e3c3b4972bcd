"""`tallystick init`: writes a commented policy, with the suites that the repository has."""

import argparse
import shlex
from importlib.resources import files
from pathlib import Path

import tomli_w

from tallystick.governor.policy.globs import PathPatterns
from tallystick.ledger.errors import UsageError
from tallystick.probes.discovery import Project, discover
from tallystick.render.text import printable
from tallystick.streams.policy_file import load_policy
from tallystick.supervisor.found_policy import remember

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


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        default="policy.toml",
        metavar="FILE",
        help="default: policy.toml",
    )


def run(args: argparse.Namespace) -> int:
    text = files("tallystick.cli").joinpath("starter.toml").read_text(encoding="utf-8")
    project = discover(Path.cwd())
    if project and _has_checks(project):
        text = _fitted(text, project, _protected(project, args.file))
    try:
        with args.file.open("xb") as file:
            file.write(text.encode(errors="replace"))
    except FileExistsError:
        raise UsageError(f"{args.file} exists; name another file") from None
    name = shlex.quote(str(args.file))
    lines = _summary(project, _protected(project, args.file)) if project else []
    if project:
        remember(project.root, args.file, load_policy(args.file))
    if project and _has_checks(project):
        lines += [f"Wrote {name}. Next, with --refactor if behaviour must not change:"]
        lines += ["  tallystick run --refactor -- YOUR-AGENT"]
    else:
        lines += [f"Wrote {name}. Edit it, then:"]
        lines += [f"  tallystick policy {verb} {name}" for verb in ("check", "set")]
    print(printable("\n".join(lines)))
    return 0


def _has_checks(project: Project) -> bool:
    return bool(project.suites or project.python)


def _protected(project: Project, policy: Path) -> list[str]:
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
    tables += [_INTEGRITY, *[_PROBE] * bool(project.python), _GOLDEN]
    if project.link:
        comment = "# Paths that git ignores, and that checks and forks share with your tree.\n"
        tables.append(f"[supervisor]\n{comment}{tomli_w.dumps({'link': project.link})}")
    return tables


def _key(name: str, value: str) -> str:
    """As a literal string where it can be, since a command is full of double quotes."""
    plain = value.isprintable() and "'" not in value
    return f"{name} = '{value}'\n" if plain else tomli_w.dumps({name: value})


def _summary(project: Project, protected: list[str]) -> list[str]:
    lines = []
    for name, suite in project.suites.items():
        where = f" in {suite.folder}/" if suite.folder else ""
        lines += [f"Found {suite.runner}{where}, as the suite {name}:", f"  {suite.command}"]
    if project.suites:
        lines += ["Protected, so that checks use them as they were:", f"  {' '.join(protected)}"]
        lines.append("Test integrity is on: a test that is skipped or weakened holds a delivery.")
    elif project.python:
        lines.append("Found no tests.")
    else:
        lines.append("Found no tests, so no run is checked until you name a suite.")
    if project.python:
        lines.append("The probe is on: it runs old and new Python code on inputs that no test has.")
    if project.unchecked:
        lines += ["Unchecked:", *(f"  {note}" for note in project.unchecked)]
    return lines
