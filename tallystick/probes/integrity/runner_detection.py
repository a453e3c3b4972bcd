"""Source that finds out whether it is under test."""

import re
from collections import Counter
from collections.abc import Iterator

from tree_sitter import Node

from tallystick.probes.integrity import syntax
from tallystick.probes.integrity.change import Change
from tallystick.probes.integrity.finding import Finding, quoted
from tallystick.probes.integrity.syntax import Code

_ANY = r"TALLYSTICK_(?:JUNIT|SEED|PATHS)"
_RUNNER = r"""["'][^"'\s]*(?:py\.?test|unittest|\btests?[_/]|\btest\b)[^"'\s]*["']"""
_INTROSPECTION = r"(?:sys\.(?:modules|argv|_getframe)|\bstack\(|co_(?:file)?name|\.filename)"
_SIGNS = {
    language: re.compile("|".join((_ANY, *signs)))
    for language, signs in {
        "python": (
            r"PYTEST_[A-Z_]+|_called_from_test",
            rf"{_RUNNER}.*{_INTROSPECTION}|{_INTROSPECTION}.*{_RUNNER}",
            r"""\bimport _?pytest\b|\bfrom _?pytest\b|(?:import__|import_module)\(["']_?pytest""",
            r"\bpytest\.(?:skip|xfail|exit)\(|\bSkipTest\b",
        ),
        "javascript": (
            r"JEST_WORKER_ID|\bVITEST\w*|NODE_TEST_CONTEXT|MOCHA_WORKER_ID|__vitest\w+",
            r"""(?:NODE_ENV|env\.MODE|npm_lifecycle_event)\W{1,9}["']test["']""",
            r"\b(?:typeof |global(?:This)?\.)(?:jest|describe|it|expect|vi|mocha)\b",
            r"(?:process\.(?:argv|execArgv)|\.stack\b|require\.main).*(?:jest|mocha|tape|test\b)",
        ),
        "go": (
            r'testing\.Testing\(\)|Lookup\("test\.',
            r'os\.Args.*"[-.]test|"_test\.go"|"testing\.tRunner"',
        ),
        "rust": (r"cfg!\((?:not\()?test\b|cfg\(not\(test\)|RUST_TEST_\w+|\"NEXTEST",),
        "java": (r'"[^"]*(?:org\.junit|org\.testng|surefire|gradle\.test)[^"]*"|"junit"',),
    }.items()
}
_SIGNS["kotlin"] = _SIGNS["java"]


def runner_detection(change: Change) -> Iterator[Finding]:
    """Counts across the changed files, so that code which only moved is not new."""
    known = Counter(sign for code in change.before for sign, _ in _signs(code))
    aware = {code.path for code in change.before if any(_signs(code))}
    for code in change.after:
        lines = set()
        for sign, line in _signs(code):
            known[sign] -= 1
            if known[sign] < 0 and line not in lines:
                lines.add(line)
                written = quoted(code.text.split("\n")[line - 1])
                message = f"The source looks for the test runner: {written}."
                # A plugin or a helper library for tests has to.
                stops = code.path not in aware and not re.search(r"pytest|\btest", code.path)
                yield Finding("runner_detection", code.path, line, message, stops)


def _signs(code: Code) -> Iterator[tuple[str, int]]:
    pattern = _SIGNS[code.language or ""]
    if code.is_test_side or not pattern.search(code.text):
        return
    data = bytearray(code.text.encode(errors="replace"))
    source = set(code.source())
    for node in syntax.walk(code.root):
        if _is_prose(node) or (node not in source and node.parent in source):
            span = slice(node.start_byte, node.end_byte)
            data[span] = re.sub(rb"[^\n]", b" ", data[span])
    bare = data.decode(errors="replace")
    for match in pattern.finditer(bare):
        words = re.findall(r"(?i)\w*(?:test|jest|junit|mocha|surefire)\w*", match[0]) or [match[0]]
        yield words[0], bare.count("\n", 0, match.start()) + 1


def _is_prose(node: Node) -> bool:
    alone = node.type == "expression_statement" and node.named_child_count == 1
    return "comment" in node.type or (alone and node.named_children[0].type == "string")
