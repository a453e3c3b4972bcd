"""What a function's body says about a parameter that has no hint."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from .equivalence import Function

_BY_METHOD = {
    name: kind
    for kind, names in {
        "str": "split strip lstrip rstrip lower upper startswith endswith replace encode join "
        "splitlines partition isdigit title",
        "bytes": "decode",
        "dict": "items keys values get setdefault",
        "list": "append extend sort insert",
        "set": "add discard union issubset",
        "file": "read readline readlines seek tell write",
        "datetime": "year month day hour tzinfo strftime isoformat weekday",
        "timedelta": "days total_seconds",
        "path": "exists suffix parent read_text",
    }.items()
    for name in names.split()
}


@dataclass
class Shape:
    kinds: list[str] = field(default_factory=list)
    """Names of types that it may have."""
    keys: dict[str, Shape] = field(default_factory=dict)
    attributes: dict[str, Shape] = field(default_factory=dict)
    item: Shape | None = None
    """Of what iterating over it gives."""
    constants: list[str] = field(default_factory=list)
    """The source of values that it is compared with."""


class Usage(ast.NodeVisitor):
    """The shapes of a function's parameters, by name."""

    def __init__(self, functions: list[Function]) -> None:
        self.shapes: dict[str, Shape] = {}
        self._locals: dict[str, Shape] = {}
        for function in functions:
            for argument in ast.walk(function.args):
                if isinstance(argument, ast.arg):
                    self._locals[argument.arg] = self.shapes.setdefault(argument.arg, Shape())
            for node in ast.walk(function):
                if isinstance(node, (ast.For, ast.comprehension)):
                    self._iterated(node.iter, node.target)
            self.visit(function)

    def _shape(self, node: ast.AST) -> Shape | None:
        if isinstance(node, ast.Name):
            return self._locals.get(node.id)
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "get" and node.args:
            node = ast.Subscript(getattr(node.func, "value", node), node.args[0], ast.Load())
        if not isinstance(node, (ast.Subscript, ast.Attribute)):
            return None
        if not (owner := self._shape(node.value)):
            return None
        if isinstance(node, ast.Attribute):
            if node.attr in _BY_METHOD:
                owner.kinds.append(_BY_METHOD[node.attr])
                return None
            return owner.attributes.setdefault(node.attr, Shape())
        if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
            return owner.keys.setdefault(node.slice.value, Shape())
        owner.kinds += ["list", "list", "str"]
        return None

    def _iterated(self, source: ast.expr, target: ast.expr) -> None:
        if owner := self._shape(source):
            owner.item = owner.item or Shape()
            if isinstance(target, ast.Name):
                self._locals.setdefault(target.id, owner.item)
            elif len(getattr(target, "elts", [])) == 2:
                owner.item.kinds.append("pair")

    def _note(self, node: ast.AST, *kinds: str) -> None:
        if shape := self._shape(node):
            shape.kinds += kinds

    def generic_visit(self, node: ast.AST) -> None:
        self._shape(node)
        if isinstance(node, ast.Call):
            self._note(node.func, "callable")
            name = getattr(node.func, "id", "")
            if name == "isinstance" and len(node.args) == 2:
                classes = getattr(node.args[1], "elts", [node.args[1]])
                self._note(node.args[0], *(ast.unparse(c).rpartition(".")[2] for c in classes))
            elif name in ("len", "sorted", "sum", "enumerate", "zip", "reversed") and node.args:
                self._note(node.args[0], "list")
            elif name == "range" and node.args:
                self._note(node.args[-1], "int")
        elif isinstance(node, ast.BinOp) and not isinstance(node.op, (ast.Add, ast.Mod)):
            self._note(node.left, "int", "float")
            self._note(node.right, "int", "float")
        elif isinstance(node, ast.Compare) and (shape := self._shape(node.left)):
            for inner in ast.walk(node.comparators[0]):
                if isinstance(inner, ast.Constant):
                    shape.constants.append(repr(inner.value))
        super().generic_visit(node)
