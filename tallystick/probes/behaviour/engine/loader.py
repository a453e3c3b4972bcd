"""Imports the project from one tree only, whatever is installed, and traces watched functions."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib.machinery as machinery
import importlib.util
import marshal
import os
import sys
import types
import zlib
from collections.abc import Sequence
from typing import Any

from .equivalence import is_inert

hits: set[int] = set()
"""The marks that the running program has passed."""
comparisons: dict[int, list[Any]] = {}
"""The latest operands of each traced comparison."""


def mark(unit: int, line: int, column: int = 0) -> int:
    return unit << 32 | line << 10 | column & 1023


def unit_of(mark: int) -> int:
    return mark >> 32


def line_of(mark: int) -> int:
    return mark >> 10 & 0x3FFFFF


def _operand(mark: int, side: int, value: Any) -> Any:
    comparisons.setdefault(mark, [None, None])[side] = value
    return value


def _call(name: str, *arguments: int | ast.expr) -> ast.Call:
    values = [ast.Constant(a) if isinstance(a, int) else a for a in arguments]
    return ast.Call(ast.Name(name, ast.Load()), values, [])


class _Tracer(ast.NodeTransformer):
    """Marks each statement and branch of one function, and reports what it compares."""

    def __init__(self, unit: int, detailed: bool) -> None:
        self._unit, self._detailed = unit, detailed

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            if block and isinstance(block, list) and not isinstance(node, ast.ClassDef):
                marked: list[ast.stmt] = []
                for statement in block:
                    hit = ast.Expr(_call("__probe_hit__", mark(self._unit, statement.lineno)))
                    pair = [ast.copy_location(hit, statement), statement]
                    marked += reversed(pair) if is_inert(statement) else pair
                setattr(node, field, marked)
        return node

    def _branch(self, node: ast.expr) -> ast.expr:
        hit = _call("__probe_hit__", mark(self._unit, node.lineno, node.col_offset + 1))
        return ast.copy_location(ast.BoolOp(ast.Or(), [hit, node]), node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        node.values[1:] = map(self._branch, node.values[1:])
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        node.body, node.orelse = self._branch(node.body), self._branch(node.orelse)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if self._detailed and not isinstance(node.ops[0], (ast.Is, ast.IsNot)):
            site = mark(self._unit, node.lineno, node.col_offset)
            node.left = _call("__probe_operand__", site, 0, node.left)
            node.comparators[0] = _call("__probe_operand__", site, 1, node.comparators[0])
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node


class Project:
    """A finder for the project's modules. It never reads bytecode, which may be stale."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.root = os.path.join(settings["root"], "")
        self._cache: str = settings["code_cache"]
        self._watched: dict[str, list[tuple[int, int, bool]]] = settings["watched"]
        self._own = set(settings["top_level"])
        self._files = {self.root + path for path in settings["python_files"]}
        self.sources = {self.root + path for path in settings["sources"]}
        roots = [os.path.normpath(self.root + folder) for folder in settings["import_roots"]]
        self._others = [os.path.join(tree, "") for tree in settings["trees"]]
        self._roots = roots
        scripts = [self.root + folder for folder in settings["script_folders"]]
        sys.path[:] = [*roots[:1], *map(self._own_copy, sys.path), *roots[1:], *scripts]
        for name in [name for name in sys.modules if name.partition(".")[0] in self._own]:
            del sys.modules[name]
        vars(builtins).update(__probe_hit__=hits.add, __probe_operand__=_operand)
        sys.meta_path.insert(0, self)

    def _own_copy(self, path: str) -> str:
        """An editable install points at the working tree, which must not stand in for this one."""
        real = os.path.realpath(path)
        if "site-packages" in real or f"{real}/".startswith(self.root):
            return real if real in self._files else path
        for tree in self._others:
            if f"{real}/".startswith(tree) and not real.startswith(
                os.path.realpath(sys.base_prefix) + "/lib/"
            ):
                return os.path.normpath(self.root + real[len(tree) :])
        return path

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        if path is None and name in self._own:
            spec = machinery.PathFinder.find_spec(name, self._roots)
            if spec is None:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        else:
            finders = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec is None or not spec.has_location or spec.origin is None:
            return spec
        own = self._own_copy(spec.origin)
        if own not in self._files:
            if own != spec.origin and own.endswith(".py") and not os.path.exists(own):
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            return spec
        return importlib.util.spec_from_file_location(name, own, loader=_Loader(name, own, self))

    def code(self, path: str, source: bytes) -> types.CodeType:
        watched = self._watched.get(path[len(self.root) :], [])
        key = f"{os.path.basename(path)}-{zlib.crc32(os.fsencode(path) + source):x}"
        cached = os.path.join(self._cache, key)
        with contextlib.suppress(OSError, EOFError, ValueError), open(cached, "rb") as stream:
            code: types.CodeType = marshal.loads(stream.read())
            return code
        tree = _traced(ast.parse(source, path), watched) if watched else source
        code = compile(tree, path, "exec", dont_inherit=True)
        with contextlib.suppress(OSError), open(cached, "wb") as output:
            output.write(marshal.dumps(code))
        return code

    def modules(self) -> list[types.ModuleType]:
        loaded = [m for m in list(sys.modules.values()) if type(m) is types.ModuleType]
        return [module for module in loaded if vars(module).get("__file__") in self.sources]

    def owns(self, thing: Any) -> bool:
        """Whether a class or function was defined in the project's source."""
        module = sys.modules.get(getattr(thing, "__module__", None) or "")
        if getattr(module, "__file__", None) in self.sources:
            return True
        members = vars(thing).values() if isinstance(thing, type) else ()
        methods = (member for member in members if type(member) is types.FunctionType)
        return any(method.__code__.co_filename in self.sources for method in methods)


def _traced(module: ast.Module, watched: list[tuple[int, int, bool]]) -> ast.Module:
    units = {line: (unit, detailed) for line, unit, detailed in watched}
    for node in list(ast.walk(module)):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.lineno in units:
            if any("jit" in ast.unparse(decorator) for decorator in node.decorator_list):
                continue  # a compiler would refuse the marks
            body = ast.Module(node.body, [])
            _Tracer(*units[node.lineno]).visit(body)
            node.body = body.body
            ast.fix_missing_locations(node)
    return module


class _Loader(machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, project: Project) -> None:
        super().__init__(name, path)
        self._project = project

    def get_code(self, fullname: str) -> types.CodeType:
        return self._project.code(self.path, self.get_data(self.path))
