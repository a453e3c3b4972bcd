"""What the driver knows of the project: what can be called, with what, and what is public."""

from __future__ import annotations

import ast
import collections
import re
from typing import Any

from .catalog import Parameter
from .changes import Changes, Version, names_in
from .layout import is_private
from .literals import MODULES
from .programs import SYNTAX, Program, parsed
from .usage import Shape, Usage

_TYPE_TESTS = {
    "isinstance",
    "type",
    "hasattr",
    "callable",
    "fspath",
    "Path",
    "TypeError",
    "AttributeError",
}

Variables = dict[str, tuple[str, list[str], list[str]]]
"""For each variable of a program that has run: its class, some keys, and its public attributes."""


class Knowledge:
    def __init__(
        self, changes: Changes, catalog: dict[str, Any], records: list[dict[str, Any]]
    ) -> None:
        self.functions: dict[str, Any] = catalog["functions"]
        self.classes: dict[str, Any] = catalog["classes"]
        self._imports: dict[str, tuple[str, str]] = catalog["imports"]
        self._changes = changes
        self._by_name = {key.partition(":")[2]: key for key in sorted(self._imports, reverse=True)}
        self._packages = {key.partition(":")[0].partition(".")[0] for key in self._imports}
        self._withheld = {
            f"{changes.trees[0].module(path)}:{name}"
            for path in changes.paths
            for name in changes.outline(0, path).defined - changes.outline(1, path).bindings.keys()
            if changes.outline(0, path).withholds(name)
        }
        """Names that are gone from a module whose `__all__` never offered them."""
        self.polymorphic: set[str] = set()
        """The watched functions that ask what type a value has."""
        self.minds_nan = False
        self.shapes: dict[str, dict[str, Shape]] = {}
        """How each watched function uses its parameters."""
        for unit in reversed(changes.units):
            nodes = [node for one in (unit.old, unit.new) if one for node in one.nodes]
            name, mentioned = (
                unit.version.name.rpartition(".")[2],
                set().union(*map(names_in, nodes)),
            )
            self.shapes[name] = Usage(nodes).shapes
            if mentioned & _TYPE_TESTS:
                self.polymorphic.add(name)
            self.minds_nan |= any(re.search(r"(^|is|_)(nan|finite)", word) for word in mentioned)
            if mentioned & _TYPE_TESTS and not unit.distance:  # so may whatever passes values on
                self.polymorphic.update(u.version.name.rpartition(".")[2] for u in changes.units)
        near = [*changes.units[: changes.changed], *changes.helpers]
        nodes = [node for unit in near for one in (unit.old, unit.new) if one for node in one.nodes]
        named = sorted(set().union(*map(names_in, nodes)))
        self.mentioned = [key for name in named if (key := self.class_named(name))]
        """The classes that the changed code names."""
        self.objects: list[tuple[str, str, str]] = catalog["objects"]
        """The module, name and class of each public object that a module holds."""
        self.seen: dict[tuple[str, str], list[str]] = collections.defaultdict(list)
        """Arguments from the tests by function and parameter. The function "" stands for any."""
        for record in records:
            for function, parameter, text in record["arguments"]:
                for place in ((function, parameter), ("", parameter)):
                    if (
                        len(text) < 2000
                        and len(self.seen[place]) < 60
                        and text not in self.seen[place]
                    ):
                        self.seen[place].append(text)

    def key(self, version: Version) -> str:
        """`module:name` of a function, or of a method's class."""
        owner = version.name.rpartition(".")[0] or version.name
        return f"{self._changes.trees[0].module(version.path)}:{owner}"

    def importing(self, key: str) -> tuple[str, str]:
        """The statement that imports a function or class, and the name that it then has."""
        module, name = self._imports.get(key) or key.split(":")
        return f"from {module} import {name.partition('.')[0]}", name

    def with_public_imports(self, program: Program) -> Program:
        """Imports from private modules, which may be rearranged freely, go by the public name."""
        return tuple(map(self._public_import, program))

    def _public_import(self, text: str) -> str:
        node = parsed(text).node
        if not isinstance(node, ast.ImportFrom) or not is_private(node.module or ""):
            return text
        alias = node.names[0]
        if not (home := self._imports.get(f"{node.module}:{alias.name}")):
            return text
        bound = alias.asname or alias.name
        return f"from {home[0]} import {home[1]}" + f" as {bound}" * (bound != home[1])

    def import_of(self, name: str, module: str) -> str | None:
        """What an example in `module` means by a name that it does not define."""
        key = f"{module}:{name}"
        if key in self._imports:
            return f"from {module} import {name}"
        if name in self._packages:
            return f"import {name}"
        if name in self._by_name and name not in dir(__import__("builtins")):
            return f"from {self._by_name[name].partition(':')[0]} import {name}"
        for version in (unit.old for unit in self._changes.units if unit.old):
            if self._changes.trees[0].module(version.path) == module:
                if name in self._changes.outline(0, version.path).bindings:
                    return f"from {module} import {name}"
        return None

    def class_named(self, name: str) -> str | None:
        return self._resolve(self._by_name.get(name, ""), self.classes)

    def _resolve(self, key: str, among: dict[str, Any]) -> str | None:
        if key in among or key not in self._imports:
            return key if key in among else None
        name, home = key.partition(":")[2], self._imports[key]
        return next(
            (k for k in among if k.endswith(f":{name}") and self._imports.get(k) == home), None
        )

    def subclasses(self, key: str) -> list[str]:
        return [name for name, about in self.classes.items() if key in about["bases"]]

    def classes_with(self, members: set[str]) -> list[str]:
        """The project's classes whose objects have all of these."""
        return [
            key
            for key, about in self.classes.items()
            if about["own"] and members <= {*about["members"], *(p[0] for p in about["parameters"])}
        ]

    def signature(
        self, call: ast.Call, program: Program, variables: Variables
    ) -> tuple[str, list[Parameter]]:
        """The name and parameters of what a call calls, as far as they can be told."""
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        key = self._by_name.get(name, "")
        if isinstance(call.func, ast.Attribute):
            receiver = getattr(call.func.value, "id", "")
            if receiver in MODULES and receiver not in variables:
                return name, []  # the standard library's, whatever the project has of that name
            owner = variables[receiver][0] if receiver in variables else self.class_named(receiver)
            owners = [owner] if owner in self.classes else [] if key else list(self.classes)
            for owner in owners:
                if member := self.classes[owner]["members"].get(name):
                    return name, [Parameter(*one) for one in member[1]]
        else:
            for node in (parsed(text).node for text in program):
                if isinstance(node, ast.ImportFrom) and node.names[0].name == name:
                    key = f"{node.module}:{name}"
        if found := self._resolve(key, self.functions):
            return name, [Parameter(*one) for one in self.functions[found]]
        if found := self._resolve(key, self.classes):
            return "__init__", [Parameter(*one) for one in self.classes[found]["parameters"]]
        return name, []

    def uses_private_names(self, program: Program) -> bool:
        return any(map(self._is_private, program))

    def _is_private(self, text: str) -> bool:
        node = parsed(text).node
        if isinstance(node, ast.ImportFrom):
            key = f"{node.module}:{node.names[0].name}"
            return key in self._withheld or is_private(
                ".".join(self._imports.get(key) or key.split(":"))
            )
        if isinstance(node, ast.Import):
            return is_private(node.names[0].name)
        if isinstance(node, (ast.ClassDef, ast.FunctionDef)):
            return False
        return "vars" in parsed(text).reads or any(map(_is_internal, parsed(text).members))


def _is_internal(member: str) -> bool:
    public = ("__name__", "__class__", "__init__", "__import__")
    in_syntax = member in SYNTAX and "pickle" not in SYNTAX[member] and member != "__hash__"
    return member.startswith("_") and not in_syntax and member not in public
