"""Suites for the build tools that run tests: Cargo, Go, Maven, Gradle and make."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator

from tallystick.probes.discovery.repository import (
    Files,
    Suite,
    at,
    is_inside,
    missing,
    protecting,
    under,
)

_JVM_TESTS = r"(?:^|/)src/(?:test|\w+Test)/"
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


def _outermost(folders: list[str], includes: Callable[[str], bool]) -> list[str]:
    """Leaves out the projects that one above them builds."""
    return [f for f in folders if not any(is_inside(f, o) and includes(o) for o in folders)]


def _unprotected(manifest: str) -> str:
    return f"{manifest} is not protected, because the code may need a new dependency."


def cargo(files: Files) -> Iterator[Suite]:
    crates = files.projects(r"Cargo\.toml")
    for folder in _outermost(crates, lambda outer: "[workspace" in files.text(outer, "Cargo.toml")):
        protected = protecting(folder, files.named(r"(?:^|/)tests(?:/|\.rs$)", folder))
        protected += at(folder, ".cargo/config*")
        notes = [_unprotected("Cargo.toml"), *missing("cargo")]
        if any("#[test]" in files.text(folder, p) for p in files.named(r"src/.*\.rs$", folder)):
            notes.append("Tests inside Rust source files cannot be protected.")
        command = "cargo test --workspace --no-fail-fast"
        yield Suite("cargo", "Rust", folder, command, protected, notes=notes)


def go(files: Files) -> Iterator[Suite]:
    for folder in files.projects(r"go\.mod"):
        if files.named(r"_test\.go$", folder):
            protected = under(folder, "*_test.go", "testdata")
            yield Suite("go", "Go", folder, "go test -json ./...", protected, notes=missing("go"))


def maven(files: Files) -> Iterator[Suite]:
    modules = files.projects(r"pom\.xml")
    for folder in _outermost(modules, lambda outer: "<module>" in files.text(outer, "pom.xml")):
        report = "**/target/surefire-reports/TEST-*.xml"
        yield from _jvm(files, folder, "Maven", ("mvnw", "mvn"), "-B test", report, "pom.xml")


def gradle(files: Files) -> Iterator[Suite]:
    for folder in _outermost(
        files.projects(r"(?:build|settings)\.gradle(?:\.kts)?"), lambda _: True
    ):
        if not files.text(folder, "pom.xml"):
            programs, report = ("gradlew", "gradle"), "**/build/test-results/**/TEST-*.xml"
            words = "--no-daemon --continue test"
            yield from _jvm(files, folder, "Gradle", programs, words, report, "The Gradle build")


def _jvm(
    files: Files,
    folder: str,
    runner: str,
    programs: tuple[str, str],
    words: str,
    report: str,
    manifest: str,
) -> Iterator[Suite]:
    wrapper, program = programs
    tests = (re.match(rf".*?{_JVM_TESTS}", path) for path in files.named(_JVM_TESTS, folder))
    protected = sorted({posixpath.join(folder, match[0], "**") for match in tests if match})
    if not protected:
        return
    notes = [_unprotected(manifest)]
    if (path := files.root / folder / wrapper).is_file():
        program = f"./{wrapper}" if os.access(path, os.X_OK) else f"sh {wrapper}"
        protected += at(folder, wrapper)
    else:
        notes += missing(program)
    protected += at(folder, ".mvn/**") * (runner == "Maven")
    junit = posixpath.join(folder, report)
    yield Suite(runner, "Java or Kotlin", folder, f"{program} {words}", protected, junit, notes)


def make(files: Files, found: list[Suite]) -> list[Suite]:
    """Only where no suite was found, since a `test` target mostly calls one of those runners."""
    suites: list[Suite] = []
    for folder in files.projects("|".join(_MAKEFILES)):
        name = next(name for name in _MAKEFILES if (files.root / folder / name).is_file())
        targets = re.findall(
            r"(?m)^(?:[\w-]+ +)*(tests?|check)(?: +[\w-]+)* *:(?!=)", files.text(folder, name)
        )
        taken = any(s.folder == folder or is_inside(s.folder, folder) for s in found)
        if not targets or taken or any(is_inside(folder, s.folder) for s in suites):
            continue
        command = f"make {max(targets)}"
        tests = files.named(r"(?:^|/)(?:tests?/|test[_.-][^/]*$)|_tests?\.\w+$", folder)
        protected = protecting(folder, tests) + at(folder, *_MAKEFILES)
        notes = [f"`{command}` writes no report, so only its exit status counts.", *missing("make")]
        suites.append(Suite("make", None, folder, command, protected, notes=notes))
    return suites
