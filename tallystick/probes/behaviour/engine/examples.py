"""Programs read from source text: the bodies of tests, and the examples in docstrings."""

from __future__ import annotations

import ast
import copy
import doctest
import re
from collections.abc import Iterator

from .equivalence import Function, is_inert
from .layout import Tree
from .programs import Program, is_valid, parsed, sliced, tidied

_TEST_TOOLS = re.compile(r"\b(pytest|mock\w*|Mock|MagicMock|patch|monkeypatch|freeze\w*|capsys)\b")
_TEST_MODULES = re.compile(r"(^|\.)(tests?|conftest|test_\w+|pytest|unittest|mock|hypothesis)\b")
_FIXTURES = {"tmp_path": "pathlib.Path('.')", "tmpdir": "pathlib.Path('.')"}


class _Observations(ast.NodeTransformer):
    """Turns assertions into plain expressions, and drops what belongs to the test runner."""

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        test = node.test.operand if isinstance(node.test, ast.UnaryOp) else node.test
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Eq, ast.Is)):
            return self._expressions([test.left, *test.comparators])
        return self._expressions([test])

    def visit_Expr(self, node: ast.Expr) -> list[ast.stmt]:
        call = node.value
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "").startswith(
            ("assert", "raises")
        ):
            if "raises" in ast.unparse(call.func).lower() and len(call.args) > 1:
                return self._expressions([ast.Call(call.args[1], call.args[2:], call.keywords)])
            return self._expressions(call.args[:2])
        return self._expressions([call])

    def _expressions(self, nodes: list[ast.expr]) -> list[ast.stmt]:
        kept: list[ast.stmt] = [
            ast.Expr(self.visit(node))
            for node in nodes
            if any(isinstance(inner, ast.Name) for inner in ast.walk(node))
            and not _TEST_TOOLS.search(ast.unparse(node))
        ]
        return kept or [ast.Pass()]

    def visit_With(self, node: ast.With) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        header = " ".join(ast.unparse(item) for item in node.items)
        return node.body if _TEST_TOOLS.search(header) or re.search("self|raises", header) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if getattr(node.value, "id", None) == "self":
            return ast.Name(f"self_{node.attr.lstrip('_')}", node.ctx)
        return self.generic_visit(node)

    def visit_Await(self, node: ast.Await) -> ast.AST:
        run = ast.parse("asyncio.run", mode="eval").body
        return ast.Call(run, [self.visit(node.value)], [])

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node


def _statements(body: list[ast.stmt]) -> list[str]:
    found = []
    for node in body:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            module = getattr(node, "module", None) or ""
            for alias in node.names:
                if not getattr(node, "level", 0) and not _TEST_MODULES.search(module or alias.name):
                    found.append(f"from {module} " * bool(module) + f"import {ast.unparse(alias)}")
        elif not is_inert(node):
            text = ast.unparse(ast.fix_missing_locations(node))
            if not _TEST_TOOLS.search(text) and len(text) < 8000 and is_valid([text]):
                found.append(text)
    return found


def _observed(body: list[ast.stmt]) -> list[str]:
    module = ast.Module(copy.deepcopy(body), [])
    return _statements(_Observations().visit(module).body)


def pieces(setup: list[str], body: list[str]) -> Iterator[Program]:
    """A short program for each statement of `body` that calls or shows something."""
    whole = [*setup, *body]
    for n in range(len(setup), len(whole)):
        statement = parsed(whole[n])
        if not statement.is_import and (statement.calls or not statement.binds):
            yield tidied(sliced(whole, n))


class TestFile:
    """The tests of one file as programs, with their helpers and simple fixtures written in."""

    def __init__(self, tree: Tree, path: str) -> None:
        module = tree.syntax(path)
        self._functions: dict[str, tuple[Function, ast.ClassDef | None]] = {}
        shared = []
        for node in module.body:
            if isinstance(node, ast.ClassDef) and "Test" in ast.unparse(node).partition(":")[0]:
                for member in node.body:
                    if isinstance(member, (ast.FunctionDef, ast.AsyncFunctionDef)):
                        self._functions.setdefault(member.name, (member, node))
            elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
                self._functions[node.name] = (node, None)
                if not node.name.startswith("test"):
                    shared.append(node)
            else:
                shared += [node]  # type: ignore[list-item]
        self._shared = [text for text in _statements([*shared]) if parsed(text).binds]
        self.tests = [name for name in self._functions if name.startswith("test")]

    def programs(self, name: str, arguments: dict[str, str]) -> Iterator[Program]:
        if name not in self._functions:
            return
        function, owner = self._functions[name]
        setup = []
        for member in owner.body if owner else []:
            if isinstance(member, ast.FunctionDef) and member.name.lower().startswith("setup"):
                setup += _observed(member.body)
        for parameter in (argument.arg for argument in function.args.args):
            if parameter in _FIXTURES or parameter in arguments:
                setup.append(f"{parameter} = {_FIXTURES.get(parameter) or arguments[parameter]}")
            elif parameter in self._functions:
                setup += self._fixture(parameter)
        body = _observed(function.body)[:80]
        if is_valid(setup):
            yield from pieces(self._needed([*setup, *body]) + setup, body)

    def _fixture(self, name: str) -> list[str]:
        lines: list[str] = []
        for node in self._functions[name][0].body:
            value = getattr(node, "value", None)
            given = value.value if isinstance(value, ast.Yield) else value
            if given and (isinstance(node, ast.Return) or isinstance(value, ast.Yield)):
                return [*lines, f"{name} = {ast.unparse(given)}"]
            lines += _observed([node])
        return []

    def _needed(self, statements: list[str]) -> list[str]:
        read = set().union(*(parsed(text).reads for text in statements))
        for _ in range(3):
            needed = [text for text in self._shared if parsed(text).binds & read]
            read = read.union(*(parsed(text).reads for text in needed))
        return needed


def doctest_statements(text: str) -> list[str]:
    """The statements of a text's `>>>` examples and fenced Python blocks."""
    try:
        sources = [example.source for example in doctest.DocTestParser().get_examples(text)]
    except ValueError:
        sources = re.findall(r">>> (.*)", text)
    sources += re.findall(r"```py(?:thon)?\n(.*?)```", text, re.DOTALL)
    found = []
    for source in sources:
        try:
            found += _observed(ast.parse(source).body)
        except (SyntaxError, ValueError):
            continue
    return found[:150]
