"""Programs, the probe's inputs: tuples of Python statements that stand on their own."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .literals import MODULES

Program = tuple[str, ...]

# fmt: off
_BINARY = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>", "matmul": "@",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_BUILTINS = "len iter next str repr bool int float complex bytes abs round reversed format"
SYNTAX = {
    **{f"__{name}__": f"{{0}} {sign} ({{1}})" for name, sign in (_BINARY | _COMPARISONS).items()},
    **{f"__r{name}__": f"({{1}}) {sign} {{0}}" for name, sign in _BINARY.items()},
    **{f"__i{name}__": f"{{0}} {sign}= {{1}}" for name, sign in _BINARY.items()},
    **{f"__{name}__": f"{name}({{all}})" for name in _BUILTINS.split()},
    **dict.fromkeys(
        ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__getnewargs__"),
        "pickle.loads(pickle.dumps({0}))",
    ),
    "__getitem__": "{0}[{1}]", "__missing__": "{0}[{1}]", "__setitem__": "{0}[{1}] = {2}",
    "__delitem__": "del {0}[{1}]", "__contains__": "({1}) in {0}", "__call__": "{0}({rest})",
    "__neg__": "-{0}", "__pos__": "+{0}", "__invert__": "~{0}", "__divmod__": "divmod({all})",
    "__hash__": "len({{{0}, copy.copy({0})}})", "__copy__": "copy.copy({0})",
    "__deepcopy__": "copy.deepcopy({0})", "__getattr__": "getattr({all})",
    "__setattr__": "setattr({all})", "__delattr__": "delattr({all})",
    "__index__": "operator.index({0})",
    **dict.fromkeys(("__enter__", "__exit__"), "with {0} as entered:\n    entered"),
}
"""How users write each special method."""
# fmt: on


def method_call(receiver: str, name: str, arguments: Sequence[str]) -> str:
    rest = ", ".join(arguments)
    if name not in SYNTAX:
        return f"{receiver}.{name}({rest})"
    everything = ", ".join([receiver, *arguments])
    return SYNTAX[name].format(receiver, *arguments, "0", "0", all=everything, rest=rest)


class Site(NamedTuple):
    """An expression in a statement, and where its bytes lie."""

    start: int
    end: int
    node: Any


class Statement:
    """A parsed statement: the names that it binds and reads, and the places to mutate."""

    def __init__(self, text: str) -> None:
        self.node = ast.parse(text).body[0]
        self.binds: set[str] = set()
        self.reads: set[str] = set()
        self.members: set[str] = set()
        """The attributes and keyword arguments that it names."""
        self.is_import = isinstance(self.node, (ast.Import, ast.ImportFrom))
        self.is_expression = isinstance(self.node, ast.Expr)
        self.values: list[Site] = []
        self.calls: list[Site] = []
        self._bytes = text.encode()
        self._lines = [0, *(match.end() for match in re.finditer(b"\n", self._bytes))]
        self._visit(self.node, False)

    def _visit(self, node: Any, fixed: bool) -> None:
        """`fixed` says that the node is not to be replaced."""
        if isinstance(node, ast.Name):
            (self.binds if isinstance(node.ctx, ast.Store) else self.reads).add(node.id)
        elif isinstance(node, (ast.Attribute, ast.keyword)):
            self.members.add(node.attr if isinstance(node, ast.Attribute) else node.arg or "")
        elif isinstance(node, ast.alias):
            self.binds.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            self.binds.add(node.name)
        elif isinstance(node, ast.JoinedStr):
            self.reads |= {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}
            return
        if isinstance(node, ast.Call):
            self.calls.append(self.site(node))
        loaded = not isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
        if (
            isinstance(node, ast.expr)
            and loaded
            and not fixed
            and not isinstance(node, ast.Starred)
        ):
            self.values.append(self.site(node))
        if isinstance(getattr(node, "operand", node), ast.Constant) or isinstance(node, ast.Name):
            return
        for child in ast.iter_child_nodes(node):
            is_receiver = isinstance(node, (ast.Attribute, ast.Subscript)) and child is node.value
            is_whole = isinstance(node, ast.Expr) or (
                isinstance(node, ast.Assign)
                and isinstance(child, ast.Call)
                and not _is_standard(child)
            )
            is_callee = isinstance(node, ast.Call) and child is node.func
            self._visit(
                child,
                is_callee or is_whole or (is_receiver and not isinstance(child, ast.Constant)),
            )

    def site(self, node: Any) -> Site:
        start = self._lines[node.lineno - 1] + node.col_offset
        return Site(start, self._lines[node.end_lineno - 1] + node.end_col_offset, node)

    def text(self, node: Any) -> str:
        start, end, _ = self.site(node)
        return self._bytes[start:end].decode()

    def renamed(self, names: dict[str, str]) -> str:
        text = self._bytes
        found = [
            self.site(n) for n in ast.walk(self.node) if isinstance(n, ast.Name) and n.id in names
        ]
        for start, end, node in sorted(found, key=lambda site: -site.start):
            text = text[:start] + names[node.id].encode() + text[end:]
        return text.decode()

    def replaced(self, site: Site, text: str) -> str:
        return self._bytes[: site.start].decode() + text + self._bytes[site.end :].decode()


def _is_standard(call: ast.Call) -> bool:
    return ast.unparse(call.func).partition(".")[0] in {*MODULES, "set", "list", "range", "iter"}


@functools.lru_cache(maxsize=30_000)
def parsed(text: str) -> Statement:
    return Statement(text)


def is_valid(program: Iterable[str]) -> bool:
    try:
        for text in program:
            parsed(text)
    except (SyntaxError, ValueError, IndexError, RecursionError, MemoryError):
        return False
    return True


def sliced(program: Sequence[str], last: int, most: int = 25) -> Program:
    """The statement at `last`, after those that make or may change the objects that it uses."""
    imported = {name for text in program if parsed(text).is_import for name in parsed(text).binds}
    needed = set(parsed(program[last]).reads)
    kept = [program[last]]
    for text in reversed(program[:last]):
        statement = parsed(text)
        touches = (statement.reads & needed) - imported - MODULES
        touches = {name for name in touches if name not in _BUILTIN_NAMES}
        if statement.binds & needed or (touches and len(kept) < most and _may_change(statement)):
            kept.append(text)
            if isinstance(statement.node, ast.Assign):
                needed -= statement.binds
            needed |= statement.reads
    return tuple(reversed(kept))


_BUILTIN_NAMES = frozenset(dir(__import__("builtins")))


def _may_change(statement: Statement) -> bool:
    if not isinstance(statement.node, ast.Expr):
        return True
    call = statement.node.value
    return isinstance(call, ast.Call) and getattr(call.func, "id", None) not in _BUILTIN_NAMES


def tidied(program: Sequence[str]) -> Program:
    """The program with its imports first, once each, and only those that it uses."""
    used = set().union(*(parsed(text).reads for text in program))
    imports = [t for t in program if parsed(t).is_import and parsed(t).binds & used]
    return (*dict.fromkeys(imports), *(text for text in program if not parsed(text).is_import))


def fresh_name(program: Iterable[str]) -> str:
    text = " ".join(program)
    return next(name for n in range(10_000) if (name := f"x{n}") not in text)


def as_source(program: Sequence[str]) -> str:
    """The program as a person would type it, with the imports that workers supply."""
    bound = set().union(*(parsed(text).binds for text in program))
    used = set().union(*(parsed(text).reads for text in program))
    imports = [f"import {module}" for module in sorted((used & MODULES) - bound)]
    return "\n".join([*imports, *(ast.unparse(parsed(text).node) for text in program)])
