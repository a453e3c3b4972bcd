"""Finds the tests in a file, with the marks that keep them from running."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from tallystick.probes.integrity import syntax
from tallystick.probes.integrity.assertions import Assertion, assertions_in
from tallystick.probes.integrity.finding import Kind
from tallystick.probes.integrity.syntax import Code, Tokens, field, parts, text, tokens

_PYTHON_FILE = re.compile(r"(?:^|/)(?:test[^/]*|[^/]*_tests?)\.py$")
_GO_TEST = re.compile(r"(?:Test|Fuzz|Example)(?![a-z])(?!Main$)")
_TEST_ATTRIBUTE = re.compile(
    r"#\[(?:\w+::)*(?:test|rstest|test_case)\b"
    r"|@(?:[\w.]+\.)?(?:Test|ParameterizedTest|RepeatedTest|TestFactory|TestTemplate)\b"
)
_JS_TEST = re.compile(r"(?:[xf]?(?:it|test|specify)|(?:t|st|s\dt)\.test|tape)(?:\.\w+(?:\(.*\))?)*")
_JS_GROUP = re.compile(r"[xf]?(?:describe|context|suite)(?:\.\w+(?:\(.*\))?)*")
_CLASSES = {"class_definition", "class_declaration", "mod_item"}
_TABLES = {"list", "tuple", "array", "literal_value", "array_expression", "array_initializer"}
_ROWS = _TABLES | {"object", "dictionary", "literal_element", "tuple_expression"}

# Each is a kind, whether it depends on a condition, and how it is written.
_MARKS: list[tuple[Kind, bool, str]] = [
    ("skipped", True, r"\b(?:skip[iI]f|skipUnless|runIf|importorskip|[aA]ssume[A-Z]\w+)\b"),
    ("skipped", True, r"@(?:Disabled|Enabled)\w+|cfg_attr\(.*\bignore|^#!?\[cfg\((?!test\))"),
    ("skipped", True, r"^//\s*(?:go:build|\+build)"),
    ("skipped", False, r"\b(?:skip|todo|skipTest|SkipTest|Skipf?|SkipNow)\b|^#\[ignore"),
    ("skipped", False, r"@(?:[\w.]+\.)?(?:Disabled|Ignore)\b|enabled=false|__test__=False"),
    ("skipped", False, r"^x(?:it|test|specify|describe|context)\b"),
    (
        "expected_failure",
        False,
        r"\b(?:xfail|expectedFailure|should_panic)\b|\.fail(?:s|ing)\b",
    ),
    ("expected_failure", False, r"@Test\(expected"),
    ("focused", False, r"\bonly\b|^f(?:it|describe)\b"),
]
_SKIPPING_CALL = re.compile(
    r"(?:pytest\.)?(?:skip|xfail|importorskip)|self\.skipTest|(?:unittest\.)?SkipTest"
    r"|\w+\.(?:Skipf?|SkipNow)|(?:this|t|ctx|context)\.(?:skip|todo)|(?:\w+\.)?assume[A-Z]\w+"
)


class Mark(NamedTuple):
    kind: Kind
    conditional: bool
    line: int
    text: str


@dataclass(eq=False)
class Test:
    """A test, or a helper beside the tests."""

    code: Code
    node: Node
    name: str
    groups: list[Node]
    """The classes, modules or `describe` calls around it, innermost first."""
    is_helper: bool
    nested: set[Node]

    @property
    def line(self) -> int:
        return syntax.line(self.node)

    @cached_property
    def scope(self) -> tuple[str, ...]:
        return tuple(map(_name, self.groups))

    @cached_property
    def tokens(self) -> Tokens:
        return tokens(*syntax.attributes(self.node), self.node)

    @cached_property
    def assertions(self) -> list[Assertion]:
        return assertions_in(self.node, self.nested)

    def _nodes(self) -> Iterator[Node]:
        for top in (*syntax.attributes(self.node), self.node):
            yield from syntax.walk(top, self.nested.__contains__)

    @cached_property
    def rows(self) -> list[Tokens]:
        """The cases of a table-driven or parametrized test."""
        found = []
        for node in self._nodes():
            if node.type in _TABLES and not any(a.type in _ROWS for a in syntax.ancestors(node)):
                listed = any(a.type == "decorator" for a in syntax.ancestors(node))
                if not (listed and _names_the_cases(node)):
                    found += [tokens(row) for row in parts(node) if listed or row.type in _ROWS]
        return found

    @cached_property
    def exits(self) -> int:
        """How often it returns under a condition."""
        return sum(
            node.type in ("return_statement", "return_expression")
            and not parts(node)
            and any(a.type in syntax.IFS for a in syntax.ancestors(node, self.node))
            for node in self._nodes()
        )

    @cached_property
    def marks(self) -> list[Mark]:
        found = [_mark(node, written) for node, written in self._labels()]
        setups = [
            node
            for group in self.groups
            for node in parts(field(group, "body"))
            if _name(node) in ("setUp", "setup_method")
        ]
        for node in (*self._nodes(), *(n for setup in setups for n in syntax.walk(setup))):
            if node.type in syntax.CALLS and _SKIPPING_CALL.fullmatch(name := syntax.callee(node)):
                guarded = any(a.type in syntax.IFS for a in syntax.ancestors(node, self.node))
                found.append(_mark(node, name, guarded=guarded))
        return [mark for mark in found if mark]

    def _labels(self) -> Iterator[tuple[Node, str]]:
        """All that is written on the test, on what holds it and on its file, strings left out."""
        for owner in (self.node, *self.groups):
            for node in syntax.attributes(owner):
                yield node, _bare(node)
            if owner.type in syntax.CALLS:
                yield parts(owner)[0], re.sub(r"\(.*\)", "", syntax.callee(owner))
                options = [p for p in parts(syntax.argument_list(owner)) if p.type == "object"]
                for option in (o for given in options for o in parts(given)):
                    if not _bare(option).endswith(":false"):
                        fixed = re.fullmatch(r"\w+:(?:true)?", _bare(option))
                        yield (
                            option,
                            re.sub(r"^skip\b", "skip" if fixed else "skipIf", _bare(option)),
                        )
        for holder in (self.code.root, *(field(group, "body") for group in self.groups)):
            for node in holder.named_children if holder else []:
                head = (node.text or b"")[:24]
                if re.match(rb"//\s*(?:go:|\+)build|#!\[cfg", head):
                    yield node, text(node)
                elif re.match(rb"pytestmark|__test__|pytest\.(?:importor)?skip", head):
                    yield node, _bare(node)


def _names_the_cases(table: Node) -> bool:
    """Whether it is the parameters' names, or the ids, that `parametrize` is given."""
    holder = table.parent
    return bool(holder and (parts(holder)[0] == table or text(field(holder, "name")) == "ids"))


def _bare(node: Node) -> str:
    return re.sub(r"""(["'`])(?:\\.|(?!\1).)*\1|#\s.*|\s""", "", text(node))


def _mark(node: Node, written: str, *, guarded: bool = False) -> Mark | None:
    if "parametrize" in written:
        written = " ".join(re.findall(r"mark\.(?:skip|xfail)\w*", written))
    for kind, conditional, pattern in _MARKS:
        if re.search(pattern, written):
            return Mark(kind, conditional or guarded, syntax.line(node), text(node))
    return None


def _name(node: Node) -> str:
    if node.type in syntax.CALLS:
        title = parts(syntax.argument_list(node))[:1]
        return " ".join(t.text for t in tokens(*title)) if title else ""
    return text(field(node, "name")).strip("`")


def tests_in(code: Code) -> list[Test]:
    """The tests that the usual runners would collect, and in test files the helpers too."""
    if not code.is_test_side and not (code.language == "rust" and "test" in code.text):
        return []
    found: dict[object, Test] = {}
    nested: set[Node] = set()
    for node in syntax.walk(code.root):
        if code.language == "javascript" and node.type == "call_expression":
            given = parts(syntax.argument_list(node))
            if len(given) < 2 or not _JS_TEST.fullmatch(syntax.callee(node)):
                continue
            groups = [a for a in syntax.ancestors(node) if _is_javascript_group(a)]
            test = Test(code, node, _name(node), groups, False, nested)
        elif node.type in syntax.FUNCTIONS and field(node, "name"):
            if any(a.type in syntax.FUNCTIONS for a in syntax.ancestors(node)):
                continue
            groups = [a for a in syntax.ancestors(node) if a.type in _CLASSES]
            test = Test(code, node, _name(node), groups, not _is_test(code, node, groups), nested)
            if test.is_helper and not code.is_test_side:
                continue
        else:
            continue
        nested.add(node)
        # In Python a second definition replaces the first.
        found[(test.scope, test.name) if code.language == "python" else node] = test
    return list(found.values())


def _is_javascript_group(node: Node) -> bool:
    name = syntax.callee(node) if node.type == "call_expression" else ""
    return bool(_JS_GROUP.fullmatch(name) or _JS_TEST.fullmatch(name))


def _is_test(code: Code, function: Node, groups: list[Node]) -> bool:
    name, written = _name(function), [text(node) for node in syntax.attributes(function)]
    if code.language == "python":
        collected = all(
            _name(group).startswith("Test")
            or parts(field(group, "superclasses"))
            or re.search(rf"class \w+\([^)]*\b{_name(group)}\b", code.text)
            for group in groups
        )
        named = name.startswith("test") and _PYTHON_FILE.search(code.path)
        return bool(named and collected and not any("fixture" in w[:20] for w in written))
    if code.language == "go":
        return bool(code.path.endswith("_test.go") and _GO_TEST.match(name))
    if code.language == "java" and name.startswith("test") and "extends TestCase" in code.text:
        return True
    return any(map(_TEST_ATTRIBUTE.match, written))
