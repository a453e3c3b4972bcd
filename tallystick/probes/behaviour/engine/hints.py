"""Type hints, read as text, so that those which cannot be evaluated serve too."""

from __future__ import annotations

import ast
import builtins
import functools
import re
from typing import NamedTuple

from .literals import MODULES


class Hint(NamedTuple):
    name: str
    arguments: tuple[tuple[Hint, ...], ...] = ()
    """Each argument, as its alternatives."""


@functools.cache
def alternatives(text: str) -> tuple[Hint, ...]:
    """The members of a union. A `Literal`'s are named `=` and their source."""
    try:
        return _read(ast.parse(re.sub(r"~|ForwardRef", "", text), mode="eval").body)
    except (SyntaxError, ValueError):
        return ()


def _read(node: ast.expr) -> tuple[Hint, ...]:
    if isinstance(node, ast.BinOp):
        return _read(node.left) + _read(node.right)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return alternatives(node.value)
    if isinstance(node, ast.Constant) and node.value is Ellipsis:
        return (Hint(""),)
    if not isinstance(node, ast.Subscript):
        return (Hint(ast.unparse(node).rpartition(".")[2].replace("NoneType", "None")),)
    name = _read(node.value)[0].name
    inner = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if name == "Literal":
        return tuple(Hint(f"={ast.unparse(value)}") for value in inner)
    if name in ("Union", "Optional", "Annotated"):
        members = inner[:1] if name == "Annotated" else inner
        return sum(map(_read, members), ()) + (Hint("None"),) * (name == "Optional")
    return (Hint(name, tuple(map(_read, inner))),)


_COLLECTIONS = {"list", "tuple", "set", "frozenset", "range", "dict", "str", "bytes"}
_ACCEPTS = {
    **{name: {name} for name in "none str list tuple dict datetime timedelta decimal path".split()},
    "int": {"int", "bool"},
    "bool": {"int", "bool"},
    "float": {"int", "bool", "float"},
    "bytes": {"bytes", "bytearray"},
    "set": {"set", "frozenset"},
    "date": {"date", "datetime"},
    "pathlike": {"path"},
    "callable": {"lambda"},
    "mapping": {"dict", "mappingproxytype"},
    "sequence": {"list", "tuple", "range", "str", "bytes"},
    "iterable": {*_COLLECTIONS, "iter", "stringio", "bytesio", "textiowrapper", "mappingproxytype"},
}
_PLAIN = {"none", "bool", "int", "float", "str", "bytes", "list", "tuple", "set", "dict"}
_KNOWN = set().union(*_ACCEPTS.values(), {"slice", "time", "fraction"})


def kind_of(node: ast.expr) -> str:
    """The type that an expression plainly has, in lower case."""
    if isinstance(node, ast.UnaryOp):
        return kind_of(node.operand)
    if isinstance(node, ast.Constant):
        return type(node.value).__name__.lower().removesuffix("type")
    if isinstance(node, ast.Name):
        return "lambda" if callable(vars(builtins).get(node.id)) else ""
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func)
        standard = name.partition(".")[0] in MODULES or name in vars(builtins)
        return name.rpartition(".")[2].lower() if standard else ""
    return type(node).__name__.lower()


def admits(hints: tuple[Hint, ...], node: ast.expr) -> bool:
    """False only if an expression is plainly not of the hinted type."""
    return not hints or kind_of(node) not in _KNOWN or any(_admits(hint, node) for hint in hints)


def are_plain(hints: tuple[Hint, ...]) -> bool:
    """Whether each value of these types can be written as a literal."""
    return bool(hints) and all(hint.name.lower() in _PLAIN for hint in hints)


def _admits(hint: Hint, node: ast.expr) -> bool:
    name = hint.name.lower()
    if name.startswith("="):
        return hint.name[1:] == ast.unparse(node)
    if name not in _ACCEPTS:
        return True
    if kind_of(node) not in _ACCEPTS[name]:
        return False
    if not hint.arguments or name == "callable":
        return True
    if isinstance(node, ast.Call) and node.args:
        node = node.args[0]
    if isinstance(node, ast.Dict):
        keys_fit = all(admits(hint.arguments[0], key) for key in node.keys if key)
        return keys_fit and all(admits(hint.arguments[-1], value) for value in node.values)
    if isinstance(node, ast.Constant):
        return admits(hint.arguments[0], ast.Constant(0) if kind_of(node) == "bytes" else node)
    items = getattr(node, "elts", [])
    if name == "tuple" and hint.arguments[-1] != (Hint(""),):
        return len(items) == len(hint.arguments) and all(map(admits, hint.arguments, items))
    return all(admits(hint.arguments[0], item) for item in items)
