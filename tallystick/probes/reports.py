"""Reads what a test runner reports: JUnit XML, or what a runner without it prints."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple
from xml.etree import ElementTree

from tallystick.ledger.errors import InputError

Status = Literal["passed", "failed", "skipped"]


class Case(NamedTuple):
    group: str
    """The class, module, package or file, as the runner names it."""
    name: str
    status: Status

    @property
    def title(self) -> str:
        return ".".join(filter(None, (self.group, self.name)))


def read_junit(files: Iterable[Path]) -> list[Case]:
    """The cases themselves: tools disagree on what the totals of nested suites mean."""
    cases = []
    for file in files:
        try:
            root = ElementTree.fromstring(file.read_bytes().lstrip(b" \t\r\n"))
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(f"{file.name} is not JUnit XML: {error}") from None
        for case in root.iterfind(".//{*}testcase"):
            status: Status = "passed"
            if case.find("{*}failure") is not None or case.find("{*}error") is not None:
                status = "failed"
            elif case.find("{*}skipped") is not None or case.get("status") == "notrun":
                status = "skipped"
            cases.append(Case(case.get("classname", ""), case.get("name", ""), status))
    return cases


_STATUS: dict[str, Status] = {
    **dict.fromkeys(("pass", "passed", "ok"), "passed"),
    **dict.fromkeys(("fail", "failed", "error", "unexpected", "not ok"), "failed"),
    **dict.fromkeys(("skip", "skipped", "ignored", "expected"), "skipped"),
    **dict.fromkeys(("pending", "todo", "disabled"), "skipped"),
}
_CARGO = re.compile(
    r"^test (.+?)(?: \(line \d+\))?(?: - should panic)? \.\.\. (ok|FAILED|ignored)", re.MULTILINE
)
# A docstring, or what the test prints, may stand between a test's name and its status.
_UNITTEST = re.compile(
    r"^(\w+) \(([\w.]+?)(?:\.\1)?\)(?:\n.*)? \.\.\. (?:(?!\w+ \([\w.]+\)).*\n)*?"
    r"(ok$|FAIL$|ERROR$|skipped|expected|unexpected)",
    re.MULTILINE,
)


def read_printed(output: str) -> list[Case]:
    """The cases in what `go test -json`, `jest --json`, `cargo test` or `unittest -v` printed.

    Any other output has none.
    """
    cases = [Case("", name, _STATUS[word.lower()]) for name, word in _CARGO.findall(output)]
    cases += [
        Case(group, name, _STATUS[word.lower()]) for name, group, word in _UNITTEST.findall(output)
    ]
    for line in output.splitlines():
        if line.startswith("{"):
            try:
                cases += list(_in_json(json.loads(line)))
            except (ValueError, LookupError, TypeError, AttributeError):
                continue  # A test printed it.
    return cases


def _in_json(line: dict[str, Any]) -> Iterator[Case]:
    if "Test" in line and line["Action"] in _STATUS:
        yield Case(str(line.get("Package", "")), str(line["Test"]), _STATUS[line["Action"]])
    for file in line.get("testResults", []):
        for test in file["assertionResults"]:
            yield Case(" ".join(test["ancestorTitles"]), test["title"], _STATUS[test["status"]])
