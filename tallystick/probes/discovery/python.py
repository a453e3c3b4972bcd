"""Suites for pytest and unittest."""

import posixpath
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator

from tallystick.probes.discovery.repository import (
    JUNIT,
    Files,
    Suite,
    at,
    is_inside,
    protecting,
    under,
    upwards,
)

_CONFIGURATION = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "tox.ini", "setup.cfg"),
)
_COLLECTED = r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.py$"
_TESTS = _COLLECTED + r"|(?:^|/)tests?\.py$"


def suites(files: Files) -> Iterator[Suite]:
    projects = sorted({"", *files.projects(r"pyproject\.toml|setup\.(?:py|cfg)|pytest\.ini")})
    for folder in projects:
        inner = [posixpath.relpath(p, folder or ".") for p in projects if is_inside(p, folder)]
        settings = "\n".join(files.text(folder, name) for name in _CONFIGURATION)
        pattern = _TESTS + r"|(?:^|/)tests?/.*\.py$" * ("python_files" in settings)
        tests = [p for p in files.named(pattern, folder) if not any(is_inside(p, i) for i in inner)]
        if tests:
            yield _suite(files, folder, tests, settings, inner, projects)


def interpreter(files: Files, folder: str) -> str:
    """The nearest virtual environment's, from the root; or else the one on PATH."""
    for parent in upwards(folder):
        for name in (".venv", "venv", "env", ".env"):
            path = posixpath.join(parent, name, "bin/python")
            if (files.root / path).exists():
                return path
    return "python" if shutil.which("python") else "python3"


def _suite(
    files: Files,
    folder: str,
    tests: list[str],
    settings: str,
    inner: list[str],
    projects: list[str],
) -> Suite:
    python = interpreter(files, folder)
    own = "/" in python
    installed = _has_pytest(str(files.root / python) if own else python)
    program = shlex.quote(posixpath.relpath(python, folder or ".")) if own else python
    texts = [files.text(folder, path) for path in tests]
    plain = "pytest" not in settings and all(
        "TestCase" in text and not re.search(r"(?m)pytest|^def test", text) for text in texts
    )
    notes = []
    if plain and not installed:
        runner, command = "unittest", _unittest(files, folder, program, tests)
    else:
        runner = "pytest"
        start = "pytest" if not (installed or own) and shutil.which("pytest") else ""
        words = [start or f"{program} -m pytest", "-q", f"--junitxml={JUNIT}"]
        words += [shlex.quote(f"--ignore={path}") for path in inner]
        uncollected = [path for path in tests if not re.search(_COLLECTED, path)]
        if uncollected == tests and not re.search("python_files|testpaths", settings):
            words += map(shlex.quote, uncollected)
        command = " ".join(words)
        if not (installed or start):
            notes.append(f"{python} has no pytest, so its suite will fail until you install it.")
    protected = protecting(folder, tests, "test_*.py", "*_test.py", "tests.py")
    if runner == "pytest":
        protected += under("", "conftest.py") + at(folder, *_CONFIGURATION)
    command = f"{_search_path(files, folder, projects, settings)} {command}"
    return Suite(runner, "Python", folder, command, protected, notes=notes)


def _has_pytest(python: str) -> bool:
    asks = "import importlib.util as u; raise SystemExit(not u.find_spec('pytest'))"
    try:
        done = subprocess.run([python, "-c", asks], cwd="/", capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


def _unittest(files: Files, folder: str, program: str, tests: list[str]) -> str:
    """Discovery enters only packages, so it starts in each test folder that is none."""
    packages = {posixpath.dirname(path) for path in files.named(r"__init__\.py$", folder)}
    starts = {
        next(parent for parent in upwards(posixpath.dirname(path)) if parent not in packages - {""})
        for path in tests
    }
    pattern = " -p '*test*.py'" * any(path.endswith("_test.py") for path in tests)
    runs = [
        f"{program} -m unittest discover -v -s {shlex.quote(start or '.')}{pattern} 2>&1"
        for start in sorted(starts)
    ]
    return runs[0] if len(runs) == 1 else f"sh -c {shlex.quote(' && '.join(runs))}"


def _search_path(files: Files, folder: str, projects: list[str], settings: str) -> str:
    """Puts the checked files before an editable install, which points at the working tree."""
    named = re.findall(r"""(?:where|from|python-source|""|^\s*)\s*=[\s\["']*([\w/]+)""", settings)
    roots = []
    for project in (folder, *(p for p in projects if p and p != folder)):
        for name in dict.fromkeys(("src", "lib", *named)):
            source = posixpath.join(project, name)
            names = {re.split(r"[/.]", path)[0] for path in files.named(r"\.py$", source)}
            # Otherwise the folder is itself a package, or it would hide a standard module.
            if names and names.isdisjoint({"__init__", *sys.stdlib_module_names}):
                roots.append(source)
        roots.append(project)
    relative = (posixpath.relpath(root or ".", folder or ".") for root in roots)
    escaped = (re.sub(r'([$`"\\])', r"\\\1", path) for path in relative)
    entries = ":".join("$PWD" if path == "." else f"$PWD/{path}" for path in escaped)
    return f'PYTHONPATH="{entries}${{PYTHONPATH:+:$PYTHONPATH}}"'
