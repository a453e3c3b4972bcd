"""Suites for npm's test script, with a report from Jest, Vitest, Mocha or Node's own runner."""

import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tallystick.ledger.errors import InputError
from tallystick.probes.discovery.repository import (
    JUNIT,
    Files,
    Suite,
    at,
    is_inside,
    missing,
    protecting,
    under,
    upwards,
)

_TESTS = (
    r"(?:^|/)(?:(?:tests?|__tests__|specs?)/.*|test|test-[^/]*|.*[._-](?:test|spec))\.[cm]?[jt]sx?$"
)
_OPTIONS = {
    "vitest": f"--run --reporter=default --reporter=junit --outputFile.junit={JUNIT}",
    "jest": "--ci --watchAll=false --json",
    "mocha": f"--reporter xunit --reporter-option output={JUNIT}",
}
_CONFIGURATION = {
    "vitest": ("vitest.*", "vite.config.*"),
    "jest": ("jest.*", "setupTests.*"),
    "mocha": (".mocharc*",),
}
_NODE_REPORT = (
    'NODE_OPTIONS="$NODE_OPTIONS --test-reporter=spec --test-reporter-destination=stdout'
    ' --test-reporter=junit --test-reporter-destination=\\"$TALLYSTICK_JUNIT\\""'
)


def suites(files: Files) -> Iterator[Suite]:
    covered: list[str] = []
    for folder in files.projects(r"package\.json"):
        package = _package(files, folder)
        if any(is_inside(folder, outer) for outer in covered):
            continue
        if suite := _suite(files, folder, package):
            covered += [folder] * _is_workspace(files.root / folder)
            yield suite


def _package(files: Files, folder: str) -> dict[str, Any]:
    path = posixpath.join(folder, "package.json")
    try:
        package = json.loads(files.text(folder, "package.json"))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}") from None
    tables = ("scripts", "dependencies", "devDependencies")
    if not isinstance(package, dict) or any(
        not isinstance(package.get(t, {}), dict) for t in tables
    ):
        raise InputError(f"{path}: it, its scripts and its dependencies must be JSON objects")
    return package


def is_built_for_workspace(root: Path, path: str) -> bool:
    """Whether an ignored path holds a file by which a package of a workspace is imported."""
    folders = [root / folder for folder in upwards(posixpath.dirname(path))]
    package = next((one for one in folders if (one / "package.json").is_file()), root)
    outer = folders[folders.index(package) + 1 :]
    if not any(_is_workspace(folder) for folder in outer):
        return False
    manifest = _manifest(package)
    entries = _strings([manifest.get(key) for key in ("main", "module", "types", "bin", "exports")])
    return any((package / entry).is_relative_to(root / path) for entry in entries)


def _is_workspace(folder: Path) -> bool:
    return "workspaces" in _manifest(folder) or (folder / "pnpm-workspace.yaml").is_file()


def _manifest(folder: Path) -> dict[str, Any]:
    """Empty if it is absent or broken, as it may be while a job is at work."""
    try:
        manifest = json.loads((folder / "package.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return manifest if isinstance(manifest, dict) else {}


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def _suite(files: Files, folder: str, package: dict[str, Any]) -> Suite | None:
    scripts, tests = package.get("scripts", {}), files.named(_TESTS, folder)
    needs = package.get("dependencies", {}) | package.get("devDependencies", {})
    script = str(scripts.get("test", "")).strip()
    if script and "no test specified" not in script:
        # Its pretest and posttest scripts are kept for a build, and left out for lint or an audit.
        builds = re.search(r"build|compile|tsc|generate", str(scripts.get("pretest", "")))
        start, dashes = "npm test --silent" + " --ignore-scripts" * (not builds), " --"
        if alias := re.fullmatch(r"(?:(?:npm|pnpm|yarn) run|pnpm|yarn) ([\w:.-]+)", script):
            script = str(scripts.get(alias[1], ""))
            start = start if builds else f"npm run --silent {alias[1]}"
            dashes += " --" * bool(builds)
    elif tests and (script := next((runner for runner in _OPTIONS if runner in needs), "")):
        start, dashes = f"npx --no-install {script}", ""
    elif any("node:test" in files.text(folder, path) for path in tests):
        start, script, dashes = "node --test", "node --test", ""
    else:
        return None
    runner, command, notes = _with_report(script, start, dashes)
    protected = protecting(folder, tests, "*.test.*", "*.spec.*", "*_test.*", "*-test.*")
    protected += under(folder, "__snapshots__", "__mocks__") * (runner in ("jest", "vitest"))
    protected += at(folder, "package.json", ".npmrc", *_CONFIGURATION.get(runner, ()))
    members = [p for p in files.projects(r"package\.json") if is_inside(p, folder)]
    modules = (posixpath.join(p, "node_modules") for p in (*upwards(folder), *members))
    if needs and not any((files.root / path).is_dir() for path in modules):
        absent = posixpath.join(folder, "node_modules")
        notes.append(f"{absent} is missing, so its suite will fail until you install it.")
    if members or folder:
        built = [path.rstrip("/") for path in files.ignored]
        if first := next((p for p in built if is_built_for_workspace(files.root, p)), None):
            notes.append(
                f"Checks get build output such as {first} as it is in your tree, "
                "unless the test script builds it again."
            )
    notes += missing(start.split()[0])
    return Suite(runner, "JavaScript", folder, f"CI=true {command}", protected, notes=notes)


def _with_report(script: str, start: str, dashes: str) -> tuple[str, str, list[str]]:
    """The runner, the command and any note. Options reach only a script's last command."""
    last = re.split(r"&&|\|\||[;|]", script)[-1]
    if re.search(r"\b(?:node|tsx)\b.* --test(?!\S)", script) and "--test-reporter" not in script:
        return "node --test", f"{_NODE_REPORT} {start}", []
    found = re.search(r"(?:^|[\s/])_?(vitest|jest|mocha|react-scripts test)(?:\.js)?(?!\S)", last)
    if found:
        runner = found[1] if found[1] in _OPTIONS else "jest"
        return runner, f"{start}{dashes} {_OPTIONS[runner]}", []
    return "npm", start, [f"`{start}` writes no report, so only its exit status counts."]
